"""A chunk's own copy of an array whose atomics are privatised.

Atomics on the copy need no lock. It starts as the operation's identity, and is added to the array
when the chunk ends. Whether there is a copy is decided then too: the array must be dense, small
beside the work, and apart from the other arguments.
"""

import functools
from collections.abc import Callable, Iterator
from contextlib import contextmanager

from offload_compiler import ir
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.arithmetic import literal, register_type
from offload_compiler.llvm.builder import Operand
from offload_compiler.llvm.scalar import index
from offload_host.emit.frame import Frame
from offload_host.emit.work_item import Position, WorkItemLowering
from offload_host.plan.atomics import identity

_LARGEST_BYTES = 1 << 22


def _privatised(kernel: ir.Kernel) -> dict[ir.ArrayParameter, ir.Op]:
    """The arrays that may have a copy, and one of the atomics on each."""
    atomics = (op for op in ir.operations([kernel.function.body]) if op.name == "atomic")
    by_base = {op.args[0]: op for op in atomics if op.access.hint == "privatised"}
    bases = {array: kernel.function.params[array.position] for array in kernel.arrays}
    return {array: by_base[base] for array, base in bases.items() if base in by_base}


@contextmanager
def own_copies(frame: Frame, kernel: ir.Kernel, weight: int) -> Iterator[None]:
    """Around the whole variant. `weight`: about how many atomics a work-item does."""
    b, given = frame.b, list(frame.params)
    per_unit = functools.reduce(functools.partial(b.binary, "mul"), frame.group, index(weight))
    work = b.binary("mul", b.binary("sub", frame.end, frame.begin), per_unit)
    work = work if frame.group else b.binary("mul", work, frame.form.lanes)
    mergers = [_copy(frame, kernel, *pair, given, work) for pair in _privatised(kernel).items()]
    yield
    for merge in mergers:
        merge()


def _copy(
    frame: Frame,
    kernel: ir.Kernel,
    array: ir.ArrayParameter,
    op: ir.Op,
    params: list[Operand],
    work: Operand,
) -> Callable[[], None]:
    """Returns what merges the copy, and frees it."""
    b, element, original = frame.b, op.element, params[array.position]
    nothing = literal(element, identity(op.access.atomic, element))
    count, conditions = index(1), []
    for extent, stride in reversed(array.axes(params)):
        is_dense = b.compare("eq", stride, b.binary("mul", count, element.size))
        conditions.append(b.binary("or", is_dense, b.compare("eq", extent, 1)))
        count = b.binary("mul", count, extent)
    limit = b.intrinsic("umin", work, index(_LARGEST_BYTES // element.size))
    conditions.append(b.compare("ule", count, limit))
    start, end = _span(b, array, params)
    for first, last in (_span(b, other, params) for other in kernel.arrays if other != array):
        is_before, is_after = b.compare("ule", last, start), b.compare("uge", first, end)
        conditions.append(b.binary("or", is_before, is_after))

    block, null = b.variable(llvm.POINTER), llvm.constant(llvm.POINTER, 0)
    b.set(block, null)
    with b.when(functools.reduce(functools.partial(b.binary, "and"), conditions)):
        b.set(block, b.call("malloc", llvm.POINTER, [b.binary("mul", count, element.size)]))
    copy = b.get(block)
    has_copy = frame.has_copy[op.args[0]] = b.compare("ne", copy, null)
    frame.params[array.position] = b.select(has_copy, copy, original)
    with b.when(has_copy), b.counting(index(0), count) as number:
        b.store(nothing, b.offset(copy, number, element.size))

    def merge() -> None:
        lowering = WorkItemLowering(frame, kernel, Position((), ()))
        with b.when(has_copy):
            with b.counting(index(0), count) as number:
                value = b.load(register_type(element), b.offset(copy, number, element.size))
                with b.when(b.compare("ne", lowering.bits_of(value), lowering.bits_of(nothing))):
                    lowering.locked(op, b.offset(original, number, element.size), [value])
            b.call("free", llvm.VOID, [copy])

    return merge


def _span(b: llvm.Builder, array: ir.ArrayParameter, params: list[Operand]) -> list[Operand]:
    """The address of its first byte, and of the one after its last."""
    address = b.convert("ptrtoint", params[array.position], llvm.I64)
    ends = [address, b.binary("add", address, array.itemsize)]
    for extent, stride in array.axes(params):
        reach = b.binary("mul", b.intrinsic("usub.sat", extent, index(1)), stride)
        sides = (b.intrinsic(name, reach, index(0)) for name in ("smin", "smax"))
        ends = [b.binary("add", *pair) for pair in zip(ends, sides, strict=True)]
    return ends
