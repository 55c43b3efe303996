"""From a float to an int64, as `int(x)` converts an index, with the saturation on a cold path."""

from collections.abc import Callable

from offload_compiler import ir
from offload_compiler.ir.types import F32, F64, I64
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand
from offload_host.emit.frame import Frame


def is_truncation(op: ir.Op) -> bool:
    return op.name == "cast" and op.args[0].type in (F32, F64) and op.result.type is I64


def truncate(
    frame: Frame,
    op: ir.Op,
    value: Operand,
    in_any_lane: Callable[[Operand], Operand] = lambda condition: condition,
) -> Operand:
    """A vector goes through 32 bits, which most CPUs convert to far faster."""
    b, usual = frame.b, llvm.I32 if value.type.lanes else llvm.I64
    if frame.schedule.level.arch == "aarch64":  # whose instruction saturates, at any width
        wide = llvm.I64.like(value)
        return b.call(f"llvm.fptosi.sat.{wide.suffix}.{value.type.suffix}", wide, [value])
    result = b.variable(llvm.I64.like(value))
    b.set(result, b.resize(b.convert("fptosi", value, usual), llvm.I64, signed=True))
    is_beyond = b.compare("uge", b.intrinsic("fabs", value), float(1 << usual.bits - 1))
    with b.when(in_any_lane(is_beyond), rarely=True):
        b.set(result, frame.arithmetic.cast(value, op.args[0].type, I64))
    return b.get(result)
