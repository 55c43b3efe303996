"""Operations on integers and bools, in terms of those that `offload.backend.lowered` has."""

from collections.abc import Callable, Sequence

from offload_compiler import ir
from offload_compiler.gpu.printing.soft_floats import wide_product
from offload_compiler.ir.expression import Expression
from offload_compiler.ir.types import BOOL, F32, I32, I64, U32

Native = Callable[..., Expression]
"""Emits the operation in hand as it is, on these arguments."""

_LOGICAL = frozenset({"and", "or", "xor", "not", "eq", "ne"})


def on_integers(name: str, args: Sequence[Expression], native: Native) -> Expression:
    x, y, type = args[0], args[-1], args[0].type
    if name in ir.OVERFLOW_TESTS:
        return _overflows(name.removesuffix("_overflows"), x, y)
    if type.bits < 32 and not (type.is_bool and name in _LOGICAL):
        return _widened(name, args)
    match name:
        case "neg":
            return 0 - x
        case "abs":
            return (x < 0).choose(-x, x)
        case "min" | "max":
            return (y < x if name == "min" else y > x).choose(y, x)
        case "shl" | "shr":
            return native(x, y & type.bits - 1)
        case "floordiv" | "mod":
            return _divided(name, x, y, native)
        case "mul_high":
            return wide_product(x, y)[0]
        case "trailing_zeros":
            return (~x & x - 1).apply("popcount")
        case "popcount" | "leading_zeros" if type is not U32:
            low = x.to(U32).apply(name)
            if type.bits == 32:
                return low.to(type)
            high = (x.bits >> 32).to(U32).apply(name)
            return (high + (low if name == "popcount" else high.eq(32).choose(low, 0))).to(type)
    return native(*args)


def outside(x: Expression, bounds: ir.Bounds) -> Expression:
    if bounds.low > x.type.max or bounds.high < x.type.min:
        return x.like(0).eq(0)
    return (x < max(bounds.low, x.type.min)) | (x > min(bounds.high, x.type.max))


def _widened(name: str, args: Sequence[Expression]) -> Expression:
    type = args[0].type
    x, *rest = (arg.to(I32 if type.is_signed else U32) for arg in args)
    if name in ("shl", "shr"):
        rest = [rest[0] & type.bits - 1]
    elif name == "trailing_zeros":
        x |= 1 << type.bits
    elif name in ("popcount", "leading_zeros"):
        x &= (1 << type.bits) - 1
    result = x.apply(name, *rest)
    if name in ir.COMPARISONS:
        return result
    result -= (32 - type.bits) * (name == "leading_zeros")
    return (result & 1 if type.is_bool else result).to(type)


def _divided(name: str, x: Expression, y: Expression, native: Native) -> Expression:
    if isinstance(known := y.known, int) and known > 0 and known.bit_count() == 1:
        return x & known - 1 if name == "mod" else x >> known.bit_length() - 1
    if name == "mod":
        return y.eq(0).choose(0, x - x.apply("floordiv", y) * y)
    if not x.type.is_signed:
        return y.eq(0).choose(0, native(x, y.apply("max", 1)))
    # For opposite signs, the floor is one less than minus (|x| - 1) // |y|.
    is_negative = ((x ^ y) < 0) & x.ne(0) & y.ne(0)
    size = (abs(x).bits - is_negative.to(x.bits.type)).apply("floordiv", abs(y).bits)
    return is_negative.choose(~size, size).to(x.type)


def _overflows(name: str, x: Expression, y: Expression) -> Expression:
    type = x.type
    if name == "shl":
        count = y.bits.apply("min", type.bits - 1).to(type)
        return (x << count >> count).ne(x) | count.ne(y) & x.ne(0)
    if name != "mul":  # adding a negative number, and only that, makes the result smaller
        has_fallen = x + y < x if name == "add" else x - y > x
        return has_fallen ^ (y < 0) if type.is_signed else has_fallen
    if type.bits < 64:
        return (x.to(I64) * y.to(I64)).ne((x * y).to(I64)).to(BOOL)
    # A wrapped product is off by a multiple of 2**64, which even float32 can tell.
    return abs(x.to(F32) * y.to(F32) - (x * y).to(F32)) >= 2.0**62
