"""Runs the scalar lowering of an operation for each active lane of a vector, in a loop."""

from offload_compiler import ir
from offload_compiler.analysis.divergence import VARYING
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.arithmetic import memory_type
from offload_compiler.llvm.builder import constant
from offload_host.emit.vectors import Vectors


def lane_by_lane(vectors: Vectors, op: ir.Op, mask: llvm.Operand | None = None) -> None:
    """`mask` picks some of the active lanes, and at least one."""
    b, arithmetic = vectors.b, vectors.arithmetic
    spilled = {}
    for arg in dict.fromkeys(op.args):
        if vectors.lanes.stride(arg) is VARYING:
            spilled[arg] = b.reserve(arg.type.size * vectors.width)
            b.store(arithmetic.to_memory(vectors.operand(arg), arg.type), spilled[arg])
    gathered = {result: b.reserve(result.type.size * vectors.width) for result in op.results}
    for result, buffer in gathered.items():
        b.store(constant(memory_type(result.type).times(vectors.width), 0), buffer)

    pending, again = b.variable(llvm.I64), b.label()
    b.set(pending, b.resize(vectors.bits(mask or vectors.active()), llvm.I64))
    b.start(again)
    left = b.get(pending)
    lane = vectors.scalar.lane = b.intrinsic("cttz", left, constant(llvm.I1, 1))
    whole = {arg: vectors.values[arg] for arg in op.args if not vectors.lanes.is_uniform(arg)}
    for arg, first in whole.items():
        if arg in spilled:
            stored = b.load(memory_type(arg.type), b.offset(spilled[arg], lane, arg.type.size))
            vectors.values[arg] = arithmetic.from_memory(stored, arg.type)
        else:
            step = b.binary("mul", lane, vectors.lanes.stride(arg) or 0)
            vectors.values[arg] = b.binary("add", first, step)
    vectors.scalar.op(op)
    vectors.values.update(whole)
    vectors.scalar.lane = None
    for result, buffer in gathered.items():
        stored = arithmetic.to_memory(vectors.values[result], result.type)
        b.store(stored, b.offset(buffer, lane, result.type.size))
    b.set(pending, left := b.binary("and", left, b.binary("sub", left, 1)))
    b.branch_if(b.compare("ne", left, 0), again)
    for result, buffer in gathered.items():
        stored = b.load(memory_type(result.type).times(vectors.width), buffer)
        vectors.values[result] = arithmetic.from_memory(stored, result.type)
