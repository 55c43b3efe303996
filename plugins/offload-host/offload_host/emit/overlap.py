"""Whether a launch's arrays overlap, judged by the stretches of memory that they span."""

import functools
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.uses import users_of
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand, constant
from offload_compiler.llvm.scalar import index


def are_disjoint(
    b: llvm.Builder, kernel: ir.Kernel, params: Sequence[Operand], positions: Sequence[int]
) -> Operand:
    """Whether the arrays at these positions overlap no other that the kernel uses."""
    users, pointers = users_of(kernel.function), kernel.function.params
    used = (array for array in kernel.arrays if users[pointers[array.position]])
    spans = {array.position: _span(b, array, params) for array in used}
    conditions = [
        b.binary(
            "or", b.compare("ule", last, spans[own][0]), b.compare("uge", first, spans[own][1])
        )
        for own in positions
        for other, (first, last) in spans.items()
        if other > own or other not in positions
    ]
    return all_of(b, conditions)


def all_of(b: llvm.Builder, conditions: Sequence[Operand]) -> Operand:
    return functools.reduce(functools.partial(b.binary, "and"), conditions, constant(llvm.I1, 1))


def _span(b: llvm.Builder, array: ir.ArrayParameter, params: Sequence[Operand]) -> list[Operand]:
    """The address of its first byte, and of the one after its last."""
    address = b.convert("ptrtoint", params[array.position], llvm.I64)
    ends = [address, b.binary("add", address, array.itemsize)]
    for extent, stride in array.axes(params):
        reach = b.binary("mul", b.intrinsic("usub.sat", extent, index(1)), stride)
        sides = (b.intrinsic(name, reach, index(0)) for name in ("smin", "smax"))
        ends = [b.binary("add", *pair) for pair in zip(ends, sides, strict=True)]
    return ends
