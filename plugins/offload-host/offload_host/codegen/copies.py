"""Gives a chunk of work-items its own copy of an array that the kernel only accumulates into.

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
from offload_compiler.passes.dead_code import used_values
from offload_host.codegen.collectives import REDUCTIONS, identity
from offload_host.codegen.work_item import Position, WorkItemLowering
from offload_host.codegen.workspace import Workspace

_LARGEST_BYTES = 1 << 22


def accumulators(kernel: ir.Kernel) -> dict[ir.ArrayParameter, ir.Op]:
    """The arrays that get only atomics of one kind, whose results are unused; and one of each's."""
    statements = list(ir.walk([kernel.function.body]))
    atomics = [op for op in statements if isinstance(op, ir.Op) and op.name == "atomic"]
    if not atomics:
        return {}
    used, found = used_values(kernel.function), {}
    for array in kernel.arrays:
        pointer = kernel.function.params[array.position]
        own = [op for op in atomics if op.args[0] is pointer]
        users = [s for s in statements if pointer in ir.inputs(s)]
        if not own or any(s not in own and getattr(s, "name", "") != "locate" for s in users):
            continue
        kind, element = own[0].info.atomic, own[0].info.element
        is_plain = element.size == array.itemsize and element is not ir.types.F16
        are_alike = all((op.info.atomic, op.info.element) == (kind, element) for op in own)
        if is_plain and are_alike and kind in REDUCTIONS and used.isdisjoint(o.result for o in own):
            found[array] = own[0]
    return found


@contextmanager
def own_copies(workspace: Workspace, kernel: ir.Kernel, weight: int) -> Iterator[None]:
    """Around the whole variant. `weight`: about how many atomics a work-item does."""
    b, given = workspace.b, list(workspace.params)
    per_unit = functools.reduce(functools.partial(b.binary, "mul"), workspace.group, index(weight))
    work = b.binary("mul", b.binary("sub", workspace.end, workspace.begin), per_unit)
    work = work if workspace.group else b.binary("mul", work, workspace.lanes)
    mergers = [
        _copy(workspace, kernel, *pair, given, work) for pair in accumulators(kernel).items()
    ]
    yield
    for merge in mergers:
        merge()


def _copy(
    workspace: Workspace,
    kernel: ir.Kernel,
    array: ir.ArrayParameter,
    op: ir.Op,
    params: list[Operand],
    work: Operand,
) -> Callable[[], None]:
    """Returns what merges the copy, and frees it."""
    b, element, original = workspace.b, op.info.element, params[array.position]
    nothing = literal(element, identity(op.info.atomic, element))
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
    has_copy = workspace.has_copy[op.args[0]] = b.compare("ne", copy, null)
    workspace.params[array.position] = b.select(has_copy, copy, original)
    with b.when(has_copy), b.counting(index(0), count) as number:
        b.store(nothing, b.offset(copy, number, element.size))

    def merge() -> None:
        lowering = WorkItemLowering(workspace, kernel, Position((), ()))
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
