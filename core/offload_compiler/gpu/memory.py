"""Premises about where a kernel's arrays lie, and what LLVM may then be told of them."""

import itertools
from collections import defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.loops import split_constant
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.analysis.uses import used_values
from offload_compiler.analysis.writes import written_parameters
from offload_compiler.gpu.prologue import Prologue, Word
from offload_compiler.gpu.traits import Traits

_APART = "apart"
_MOST_PAIRS = 64
_VECTOR_SIZES = (16, 8)


class Memory(NamedTuple):
    """Parameters go by their positions."""

    unaliased: frozenset[int] = frozenset()
    multiples: dict[int, int] = {}  # noqa: RUF012
    """For pointers and strides: a power of two that divides each."""
    on_device: frozenset[int] = frozenset()
    """Those with atomics that are neither pinned nor managed."""


def assume_of_memory(kernel: ir.Kernel, traits: Traits, prologue: Prologue) -> Memory:
    """The kernel's calls must have been inlined."""
    if not traits.has_addresses:
        return Memory()
    params, used = kernel.function.params, used_values(kernel.function)
    arrays = [array for array in kernel.arrays if params[array.position] in used]
    multiples = dict(_aligned(kernel, arrays, prologue)) if traits.aligns_vectors else {}
    on_device = _on_device(kernel, prologue) if traits.has_device_atomics else ()
    return Memory(frozenset(_unaliased(kernel, arrays, prologue)), multiples, frozenset(on_device))


def _unaliased(kernel: ir.Kernel, arrays: list[ir.ArrayParameter], prologue: Prologue) -> set[int]:
    written, used = set(written_parameters(kernel.function)), used_values(kernel.function)
    pairs = [p for p in itertools.combinations(arrays, 2) if written & {a.position for a in p}]
    operations = list(ir.operations([kernel.function.body]))
    # LLVM would move the accesses of an unaliased array past what orders them among work-items.
    synchronises = any(
        op.name == "fence"
        or ir.OPS[op.name].effect in (ir.Effect.BARRIER, ir.Effect.EXCHANGE)
        or (op.name == "atomic" and op.result in used)
        for op in operations
    )
    found = {array.position for array in arrays} - (written if synchronises else set())
    if not found or len(pairs) > _MOST_PAIRS or not prologue.may_assume(_APART):
        return set()
    for pair in pairs:
        (start, end), (other_start, other_end) = (_span(array, prologue) for array in pair)
        orders = prologue.step("le", end, other_start), prologue.step("le", other_end, start)
        prologue.assume(_APART, [prologue.step("or", *orders)])
    return found


def _span(array: ir.ArrayParameter, prologue: Prologue) -> tuple[Word, Word]:
    step, constant = prologue.step, prologue.constant
    start, end = array.position, step("add", array.position, constant(array.itemsize))
    for extent, stride in array.axes(range(array.position + 2 * array.rank + 1)):
        reach = step("mul", step("max", step("sub", extent, constant(1)), constant(0)), stride)
        start = step("add", start, step("min", reach, constant(0)))
        end = step("add", end, step("max", reach, constant(0)))
    return start, end


def _aligned(
    kernel: ir.Kernel, arrays: list[ir.ArrayParameter], prologue: Prologue
) -> Iterator[tuple[int, int]]:
    params, runs = kernel.function.params, _runs(kernel)
    for array in arrays:
        name, pointer = f"aligned {array.position}", params[array.position]
        sizes = [size for size in _VECTOR_SIZES for run in runs[pointer] if run.fills(size)]
        if sizes and prologue.may_assume(name):
            strides = [stride for _, stride in array.axes(range(len(params)))][:-1]
            for position in (array.position, *strides):
                rest = prologue.step("and", position, prologue.constant(sizes[0] - 1))
                prologue.assume(name, [prologue.step("eq", rest, prologue.constant(0))])
                yield position, sizes[0]


class _Run(NamedTuple):
    """Accesses at constant distances along a row."""

    offsets: set[int]
    unit: int
    period: int
    """The bytes from one such run to the next, as far as can be told."""

    def fills(self, size: int) -> bool:
        starts = [start for start in self.offsets if start % size == 0]
        is_whole = any(self.offsets.issuperset(range(s, s + size, self.unit)) for s in starts)
        return size > self.unit and self.period % size == 0 and is_whole


def _runs(kernel: ir.Kernel) -> defaultdict[ir.Value, list[_Run]]:
    ranges, columns = ranges_of(kernel), defaultdict[tuple[object, ...], set[int]](set)
    runs: defaultdict[ir.Value, list[_Run]] = defaultdict(list)
    latest: dict[tuple[object, ...], tuple[ir.Address, ir.Value | None, int]] = {}
    for op in ir.operations([kernel.function.body]):
        if op.name in ("load", "store") and (at := ir.Address.of(op)).indices:
            unit = op.element.size
            if ranges[at.strides[-1]] == (unit, unit):
                base, column = split_constant(at.indices[-1], ranges)
                row = [getattr(v, "value", v) for v in (at.base, at.offset, *at.indices[:-1])]
                columns[key := (op.name, base, *row)].add(column)
                latest[key] = at, base, unit
    for key, (at, base, unit) in latest.items():
        least, greatest = ranges[at.extents[-1]]
        period = least if least == greatest else max(columns[key]) + 1
        if base is not None:
            factors = base.source.args if base.source and base.source.name == "mul" else ()
            period = next((f.value for f in factors if isinstance(f, ir.Const)), 1)
        runs[at.base].append(_Run({unit * n for n in columns[key]}, unit, unit * period))
    return runs


def _on_device(kernel: ir.Kernel, prologue: Prologue) -> Iterator[int]:
    updated = {op.args[0] for op in ir.operations([kernel.function.body]) if op.name == "atomic"}
    for position, param in enumerate(kernel.function.params):
        if param in updated and prologue.may_assume(name := f"device memory {position}"):
            prologue.assume(name, [prologue.step("on_device", position)])
            yield position
