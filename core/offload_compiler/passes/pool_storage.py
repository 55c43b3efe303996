"""Give private and shared arrays that variables choose among one pool, and hold offsets into it.

    %a = storage<16>                     %pool = storage<32>
    %b = storage<16>
    loop (%old = %a, %new = %b)          loop (%old = 0, %new = 16)
      store %new, 0, ...                   store %pool, %new, ...
      next %new, %old                      next %new, %old

Each evaluation of `ol.private` is a new array. An earlier one can be alive only in a parameter of
an enclosing loop, so one slot more than there are such parameters always leaves one free.

No pointer to such memory is then a variable. That matters beyond loops: a private address differs
between work-items where its offset does not, and Intel's OpenCL driver loses a shared address that
is chosen at run time and kept across a barrier.
"""

import math
from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.pointers import pointer_flows
from offload_compiler.analysis.reachability import reachable
from offload_compiler.ir.types import I64, PRIVATE, SHARED
from offload_compiler.passes.rewrite import Rewriter

_ALIGNMENT = 8


class _Slots(NamedTuple):
    """Where one `storage` op may put its array."""

    offsets: list[int]
    rivals: list[ir.Value]
    """The loop parameters that may hold an array that it made earlier."""


def pool_storage(kernel: ir.Kernel) -> ir.Kernel:
    """All calls that take or return such arrays must be inlined first."""
    flows = list(_flows(kernel.function))
    return _Pooler(kernel.function, flows).kernel(kernel) if flows else kernel


def has_array_variables(function: ir.Function) -> bool:
    """Whether it is decided at run time which private or shared array some value is."""
    calls = (op for op in ir.operations([function.body]) if op.name == "call")
    return any(_flows(function)) or any(_is_local(v) for op in calls for v in op.results)


def _is_local(value: ir.Value) -> bool:
    return value.type is PRIVATE or value.type is SHARED


def _flows(function: ir.Function) -> Iterator[tuple[ir.Value, ir.Value]]:
    """Each variable that holds an array, with each value that is assigned to it."""
    for statement in ir.walk([function.body]):
        yield from (pair[::-1] for pair in pointer_flows(statement) if _is_local(pair[1]))


def _allocations(
    statements: Sequence[ir.Statement], carried: Sequence[ir.Value] = ()
) -> Iterator[tuple[ir.Op, Sequence[ir.Value]]]:
    """Each `storage` op, with the parameters of the loops around it."""
    for statement in statements:
        if isinstance(statement, ir.Loop):
            yield from _allocations(statement.body, [*carried, *statement.params])
        elif isinstance(statement, ir.Block):
            yield from _allocations(statement.body, carried)
        elif isinstance(statement, ir.Op) and statement.name == "storage":
            yield statement, carried


class _Pooler(Rewriter):
    def __init__(self, function: ir.Function, flows: list[tuple[ir.Value, ir.Value]]) -> None:
        super().__init__()
        self._pools: dict[ir.Value, ir.Storage] = {}
        self._slots: dict[ir.Op, _Slots] = {}
        holders: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
        related: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
        for variable, value in flows:
            holders[value].append(variable)
            related[value].append(variable)
            related[variable].append(value)
        for op, carried in _allocations([function.body]):
            if op.result in related:
                if op.result not in self._pools:
                    pool = ir.Storage(0, op.storage.unit)
                    self._pools |= dict.fromkeys(reachable([op.result], related.__getitem__), pool)
                # As in CUDA, a shared array belongs to its place in the code.
                private = [op.result] if op.result.type is PRIVATE else []
                may_hold = set(reachable(private, holders.__getitem__))
                self._reserve(op, [param for param in carried if param in may_hold])
        for variable in related:  # one that is never assigned, whose uses fail before they read
            self._pools.setdefault(variable, ir.Storage(_ALIGNMENT, 1))

    def _reserve(self, op: ir.Op, rivals: list[ir.Value]) -> None:
        pool, size = self._pools[op.result], op.storage.size + -op.storage.size % _ALIGNMENT
        self._slots[op] = _Slots([pool.size + n * size for n in range(len(rivals) + 1)], rivals)
        pool.size += size * (len(rivals) + 1)
        pool.unit = math.gcd(pool.unit, op.storage.unit)

    def type(self, value: ir.Value) -> ir.Type:
        return I64 if value in self._pools else value.type

    def value(self, value: ir.Value) -> ir.Value:
        if isinstance(value, ir.Const) and value in self._pools:  # a variable has no array yet
            return ir.Const(I64, 0)
        return super().value(value)

    def op(self, op: ir.Op) -> None:
        builder = self.builder
        if op in self._slots:
            self.values[op.result] = self._free_slot(self._slots[op])
        elif op.name in ir.ACCESSES and (array := op.args[0]) in self._pools:
            start, offset, *rest = self.all(op.args)
            base = builder.op("storage", type=array.type, info=self._pools[array])
            if op.name != "locate":  # its result stays relative to the array
                offset = builder.op("add", start, offset)
            results = [result.type for result in op.results]
            self.define(op.results, builder.emit(op.name, [base, offset, *rest], results, op.info))
        else:
            super().op(op)

    def _free_slot(self, slots: _Slots) -> ir.Value:
        op = self.builder.op
        chosen: ir.Value = ir.Const(I64, slots.offsets[-1])
        for offset in reversed(slots.offsets[:-1]):
            slot = ir.Const(I64, offset)
            is_free: ir.Value = ir.Const(ir.types.BOOL, True)
            for rival in self.all(slots.rivals):
                is_free = op("and", is_free, op("ne", rival, slot, type=ir.types.BOOL))
            chosen = op("select", is_free, slot, chosen)
        return chosen
