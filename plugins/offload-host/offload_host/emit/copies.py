"""A thread's own copy of an array whose atomics are privatised.

Atomics on the copy need no lock. It starts as the operation's identity, and is added to the array
when the variant returns, which it puts off by taking further chunks until the copy has paid. There
is one if the array is dense, small beside the thread's share of the work, and apart from the other
arguments.
"""

import functools
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.arithmetic import literal, register_type
from offload_compiler.llvm.builder import Operand
from offload_compiler.llvm.scalar import index
from offload_host import abi
from offload_host.emit import accumulators
from offload_host.emit.chunks import Chunks
from offload_host.emit.frame import Frame
from offload_host.emit.overlap import all_of, are_disjoint
from offload_host.emit.work_item import Position, WorkItemLowering
from offload_host.plan.atomics import identity

_LARGEST_BYTES = 1 << 22
_ATOMICS_PER_ELEMENT = 64
"""After so many, filling and merging a copy is little beside the work."""
_WIDEST_LOCK = 16
"""In bytes, on the CPUs that have more than the narrowest vectors."""


class _Copy(NamedTuple):
    elements: Operand
    """0 if the array got none."""
    merge: Callable[[], None]
    """Frees it too."""


def _privatised(kernel: ir.Kernel) -> dict[ir.ArrayParameter, ir.Op]:
    """The arrays that may have a copy, and one of the atomics on each."""
    atomics = (op for op in ir.operations([kernel.function.body]) if op.name == "atomic")
    by_base = {op.args[0]: op for op in atomics if op.access.hint == "privatised"}
    bases = {array: kernel.function.params[array.position] for array in kernel.arrays}
    return {array: by_base[base] for array, base in bases.items() if base in by_base}


@contextmanager
def own_copies(frame: Frame, kernel: ir.Kernel, weight: int) -> Iterator[None]:
    """Around the whole variant. `weight`: about how many atomics a work-item does."""
    if not (privatised := _privatised(kernel)):
        yield
        return
    b, given, chunks = frame.b, list(frame.params), Chunks(frame)
    sizes = frame.group or [index(frame.schedule.lanes)]
    per_unit = functools.reduce(functools.partial(b.binary, "mul"), sizes, index(max(weight, 1)))
    work = b.binary("mul", chunks.share(), per_unit)
    copies = [_copy(frame, kernel, *pair, given, work) for pair in privatised.items()]
    chunks.start()
    yield
    elements = functools.reduce(functools.partial(b.binary, "add"), (c.elements for c in copies))
    chunks.repeat_for(b.binary("udiv", b.binary("mul", elements, _ATOMICS_PER_ELEMENT), per_unit))
    for copy in copies:
        copy.merge()


def _copy(
    frame: Frame,
    kernel: ir.Kernel,
    array: ir.ArrayParameter,
    op: ir.Op,
    params: list[Operand],
    work: Operand,
) -> _Copy:
    b, element, original = frame.b, op.element, params[array.position]
    nothing = literal(element, identity(op.access.atomic, element))
    count, conditions = index(array.itemsize // element.size), []
    for extent, stride in reversed(array.axes(params)):
        is_dense = b.compare("eq", stride, b.binary("mul", count, element.size))
        conditions.append(b.binary("or", is_dense, b.compare("eq", extent, 1)))
        count = b.binary("mul", count, extent)
    limit = b.intrinsic("umin", work, index(_LARGEST_BYTES // element.size))
    conditions.append(b.compare("ule", count, limit))
    conditions.append(are_disjoint(b, kernel, params, [array.position]))

    block, null = b.variable(llvm.POINTER), llvm.constant(llvm.POINTER, 0)
    b.set(block, null)
    with b.when(all_of(b, conditions)):
        b.set(block, b.call("malloc", llvm.POINTER, [b.binary("mul", count, element.size)]))
    copy = b.get(block)
    has_copy = frame.has_copy[op.args[0]] = b.compare("ne", copy, null)
    frame.originals[op.args[0]] = original
    frame.params[array.position] = b.select(has_copy, copy, original)
    with b.when(has_copy), b.counting(index(0), count) as number:
        b.store(nothing, b.offset(copy, number, element.size))

    gathered = accumulators.start(frame, kernel, array, op)

    def merge() -> None:
        with b.when(has_copy):
            lowering = _Merging(frame, kernel, Position((), ()))
            accumulators.finish(lowering, op, gathered, copy, count)
            is_plain = array.itemsize == element.size and op.access.overflow is None
            _merge(lowering, op, copy, original, count, may_widen=is_plain)
            b.call("free", llvm.VOID, [copy])

    return _Copy(b.select(has_copy, count, index(0)), merge)


class _Merging(WorkItemLowering):
    def fault(self, site: int, words: Sequence[Operand]) -> None:
        """It goes on, since the variant is on its way out already."""
        with self.b.when(self.b.compare("eq", self.b.get(self.frame.status), abi.DONE)):
            self.record_fault(site, words)
            self.b.set(self.frame.status, abi.FAULTED)


def _merge(
    lowering: _Merging,
    op: ir.Op,
    copy: Operand,
    original: Operand,
    count: Operand,
    *,
    may_widen: bool,
) -> None:
    """With locks, since other launches may be at the array too. A wide one costs no more."""
    b, element, size = lowering.b, op.element, op.element.size
    type, nothing = register_type(element), identity(op.access.atomic, element)
    width = (
        _WIDEST_LOCK // size if may_widen and lowering.frame.schedule.level.vector_bits > 128 else 0
    )
    whole, done = llvm.integer(8 * _WIDEST_LOCK), b.variable(llvm.I64)
    head, finished = b.label(), b.label()
    b.set(done, 0)
    b.start(head)
    b.branch_if(b.compare("uge", number := b.get(done), count), finished)
    source, target = (b.offset(start, number, size) for start in (copy, original))
    if width:
        is_aligned = b.compare(
            "eq", b.binary("urem", b.convert("ptrtoint", target, llvm.I64), _WIDEST_LOCK), 0
        )
        end = b.binary("add", number, width)
        with b.when(b.binary("and", is_aligned, b.compare("ule", end, count))):
            b.set(done, end)
            values = b.load(type.times(width), source)
            unused = b.reinterpret(literal(element, nothing, width), whole)
            b.branch_if(b.compare("eq", b.reinterpret(values, whole), unused), head)
            b.start(retry := b.label())
            old = b.reload(values.type, target)
            new = lowering.arithmetic.apply(op.access.atomic, element, [old, values])
            expected, wanted = b.reinterpret(old, whole), b.reinterpret(new, whole)
            found = b.compare_and_swap(target, expected, wanted, "monotonic")
            b.branch_if(b.compare("ne", found, expected), retry, likely=False)
            b.branch(head)
    b.set(done, b.binary("add", number, 1))
    value = b.load(type, source)
    with b.when(b.compare("ne", *map(lowering.bits_of, (value, literal(element, nothing))))):
        lowering.locked(op, target, [value])
    b.branch(head)
    b.start(finished)
