"""The tests of whether a number fits a type, on scalars or on vectors."""

from collections.abc import Callable, Sequence

import numpy as np

from offload_compiler import ir
from offload_compiler.analysis.growth import safe_bounds
from offload_compiler.analysis.ranges import Ranges
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Builder, Operand, constant


def lower(
    b: Builder, op: ir.Op, args: Sequence[Operand], ranges: Ranges, *, is_cpu: bool
) -> Operand:
    type, name = op.args[0].type, op.name.removesuffix("_overflows")
    if op.name == "lies_outside":
        if type.is_float:
            return _float_outside(b, args[0], type, op.bounds)
        return _outside(b, args[0], ranges[op.args[0]], op.bounds)
    if (known := safe_bounds(op)) is not None:
        position, bounds = known
        return _outside(b, args[position], ranges[op.args[position]], bounds)
    left, right = args
    sign = "s" if type.is_signed else "u"
    if name == "shl":
        count = b.intrinsic("umin", right, constant(right.type, type.bits - 1))
        back = b.binary("ashr", b.binary("shl", left, count), count)
        is_all_gone = b.binary("and", b.compare("ne", count, right), b.compare("ne", left, 0))
        return b.binary("or", b.compare("ne", back, left), is_all_gone)
    if is_cpu and not left.type.lanes:  # the instruction sets a flag
        pair = llvm.structure([left.type, llvm.I1])
        both = b.call(f"llvm.{sign}{name}.with.overflow.{left.type.suffix}", pair, args)
        return b.field(both, 1, llvm.I1)
    if name == "mul":
        return _product_overflows(b, left, right, type)
    # Adding a negative number, and only that, makes the result smaller.
    result = b.binary(name, left, right)
    has_fallen = b.compare(sign + ("lt" if name == "add" else "gt"), result, left)
    if ranges.is_nonnegative(op.args[1]):
        return has_fallen
    return b.binary("xor", has_fallen, b.compare("slt", right, 0))


def alarm(b: Builder, test: ir.Op, operand: Callable[[ir.Value], Operand]) -> Operand:
    """True wherever the test is. For a float, one comparison, which its conversion shares."""
    if test.args[0].type.is_float and test.bounds.low == -test.bounds.high - 1:
        return b.compare("uge", b.intrinsic("fabs", operand(test.args[0])), float(-test.bounds.low))
    return operand(test.result)


def _outside(b: Builder, value: Operand, known: tuple[int, int], bounds: ir.Bounds) -> Operand:
    """One comparison. Arithmetic on the bits serves either signedness."""
    low, high = max(bounds.low, known[0]), min(bounds.high, known[1])
    if low > high:
        return constant(llvm.I1.like(value), 1)
    sign = "s" if known[0] < 0 else "u"
    if low == known[0]:
        return b.compare(f"{sign}gt", value, high)
    if high == known[1]:
        return b.compare(f"{sign}lt", value, low)
    return b.compare("ugt", b.binary("sub", value, low), high - low)


def _float_outside(b: Builder, value: Operand, type: ir.Type, bounds: ir.Bounds) -> Operand:
    below = type.dtype.type(bounds.low - 1)
    if int(below) > bounds.low - 1:
        below = np.nextafter(below, type.dtype.type("-inf"))
    too_low = b.compare("ule", value, float(below))
    return b.binary("or", too_low, b.compare("uge", value, float(bounds.high + 1)))


def _product_overflows(b: Builder, left: Operand, right: Operand, type: ir.Type) -> Operand:
    """A wrapped product is off by a multiple of 2**bits, which even float32 can tell."""
    convert = "sitofp" if type.is_signed else "uitofp"
    first, second, wrapped = (
        b.convert(convert, value, llvm.FLOAT)
        for value in (left, right, b.binary("mul", left, right))
    )
    error = b.intrinsic("fabs", b.binary("fsub", b.binary("fmul", first, second), wrapped))
    return b.compare("uge", error, 2.0 ** (type.bits - 2))
