"""A vector in registers that gathers the atomics on one element of a thread's copy.

Each lane adds to its own part, and the parts join the copy when the variant returns. Else every
vector would fold its lanes, and then wait for the last one's store.
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.ir.types import I8
from offload_compiler.llvm.arithmetic import literal, register_type
from offload_compiler.llvm.builder import Operand
from offload_compiler.llvm.scalar import index
from offload_host.emit.collectives import reduce_tree
from offload_host.emit.frame import Frame
from offload_host.emit.vectors import Vectors
from offload_host.emit.work_item import WorkItemLowering
from offload_host.plan.atomics import identity

_MOST = 4
"""For one array. More would take the registers that the kernel needs."""


def _element_of(op: ir.Op, kernel: ir.Kernel, array: ir.ArrayParameter) -> int | None:
    """Its index, if that is a constant and the array is a line of such elements."""
    if array.rank != 1 or op.element.size != array.itemsize:
        return None
    at, ((extent, stride),) = ir.Address.of(op), array.axes(kernel.function.params)
    if list(at.extents) != [extent]:
        return None
    match at.offset, *at.indices:
        case ir.Const(value=0), ir.Const(value=number) if number >= 0:
            is_own_stride = at.strides[0] is stride or _is_constant(at.strides[0], array.itemsize)
            return int(number) if is_own_stride else None
    return None


def _is_constant(value: ir.Value, number: int) -> bool:
    return isinstance(value, ir.Const) and value.value == number


def start(frame: Frame, kernel: ir.Kernel, array: ir.ArrayParameter, first: ir.Op) -> list[int]:
    """Gives the elements that have one. `first` is one of the atomics on the array."""
    base, type, lanes = first.args[0], first.element, frame.schedule.lanes
    atomics = (op for op in ir.operations([kernel.function.body]) if op.name == "atomic")
    found = {_element_of(op, kernel, array) for op in atomics if op.args[0] is base}
    numbers = sorted(n for n in found if n is not None and lanes > 1)[:_MOST]
    for number in numbers:
        held = frame.accumulators[base, number] = frame.b.variable(register_type(type).times(lanes))
        frame.b.set(held, literal(type, identity(first.access.atomic, type), lanes))
    return numbers


def gather(v: Vectors, op: ir.Op, done: str) -> None:
    """Goes on at `done` if one has taken the terms."""
    frame, kernel, b, at = v.scalar.frame, v.scalar.kernel, v.b, ir.Address.of(op)
    own = (each for each in kernel.arrays if kernel.function.params[each.position] is at.base)
    number = next((_element_of(op, kernel, array) for array in own), None)
    if number is None or (held := frame.accumulators.get((at.base, number))) is None:
        return
    kind, type, (value,) = op.access.atomic, op.element, at.operands
    if op.access.overflow is not None and not (type.bits == 64 and v.ranges.fits(value, I8)):
        return  # such terms could fill it
    is_inside = b.compare("ugt", v.operand(at.extents[0]), number)
    with b.when(b.binary("and", frame.has_copy[at.base], is_inside)):
        new = v.arithmetic.apply(kind, type, [old := b.get(held), v.vector(value)])
        b.set(held, new if v.mask is None else b.select(v.mask, new, old))
        b.branch(done)


def finish(
    lowering: WorkItemLowering, first: ir.Op, numbers: Sequence[int], copy: Operand, count: Operand
) -> None:
    b, type = lowering.b, first.element
    lowering.values[first.args[0]] = copy
    for number in numbers:
        parts = b.get(lowering.frame.accumulators[first.args[0], number])
        with b.when(b.compare("ugt", count, number)):
            total = reduce_tree(lowering.arithmetic, first.access.atomic, type, [parts])
            lowering.unlocked(first, b.offset(copy, index(number), type.size), [total])
