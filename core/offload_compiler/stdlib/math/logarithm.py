"""Logarithms: x = 2**k (1 + f), with 1 + f between √½ and √2."""

import math
from typing import Any

from offload_compiler.api.bits import bitcast
from offload_compiler.stdlib.math import coefficients as c
from offload_compiler.stdlib.math.floats import (
    bits_of,
    fraction_bits,
    ordered_sum,
    pick,
    two_product,
    two_sum,
)
from offload_compiler.stdlib.math.primitives import fma, polynomial

_ROOT_HALF = math.sqrt(0.5)


def _split(x: Any) -> tuple[Any, Any]:
    """k as a float, and f, for a positive x."""
    is_subnormal = x < pick(x, 2.0**-126, 2.0**-1022)
    k, f = split_normal(x * 2.0**54 if is_subnormal else x)
    return k - 54 if is_subnormal else k, f


def split_normal(x: Any) -> tuple[Any, Any]:
    kind, bits = type(x), bits_of(x)
    exponent = (bits - bits_of(kind(_ROOT_HALF))) >> fraction_bits(x)
    near_one = bitcast(bits - (exponent << fraction_bits(x)), kind)
    # Not every CPU converts vectors of 64-bit integers, so the exponent is added to a float's bits.
    shifter = kind(pick(x, 1.5 * 2**23, 1.5 * 2**52))
    return bitcast(bits_of(shifter) + exponent, kind) - shifter, near_one - 1


def _tail(f: Any) -> Any:
    """log(1 + f) - f."""
    if pick(f, True, False):
        return f * f * polynomial(f, c.LOG_32)
    s, half_square = f / (2 + f), 0.5 * f * f
    return fma(s, fma(2 * s * s, polynomial(s * s, c.LOG_64), half_square), -half_square)


def _special(x: Any, usual: Any) -> Any:
    kind = type(x)
    return (
        usual if 0 < x < math.inf else kind(-math.inf) if x == 0 else x if x > 0 else kind(math.nan)
    )


def _natural(k: Any, f: Any, correction: Any) -> Any:
    high, low = pick(f, c.LN2_32, c.LN2_64)
    return fma(k, high, f + fma(k, low, correction))


def log(x: Any) -> Any:
    k, f = _split(x)
    return _special(x, _natural(k, f, _tail(f)))


def log1p(x: Any) -> Any:
    total, error = two_sum(type(x)(1), x)
    k, f = _split(total)
    return x if x == 0 else _special(total, _natural(k, f, _tail(f) + error / total))


def log2(x: Any) -> Any:
    k, f = _split(x)
    high, low = pick(x, c.LOG2_E_32, c.LOG2_E_64)
    return _special(x, k + fma(f, high, fma(_tail(f), high, f * low)))


def log10(x: Any) -> Any:
    k, f = _split(x)
    high, low = pick(x, c.LOG10_E_32, c.LOG10_E_64)
    per_two, per_two_low = pick(x, c.LOG10_2_32, c.LOG10_2_64)
    rest = fma(f, high, fma(_tail(f), high, fma(f, low, k * per_two_low)))
    return _special(x, fma(k, per_two, rest))


def log_of_2(x: Any, base: Any) -> Any:
    """`math.log` with two arguments."""
    return log(x) / log(base)


def precise_log(x: Any) -> tuple[Any, Any]:
    """log(x) as a sum of two floats, for a positive and finite x: 2 atanh(s), s = f / (2 + f)."""
    k, f = _split(x)
    divisor, divisor_low = ordered_sum(type(x)(2), f)
    inverse = 1 / divisor
    s = f * inverse
    s_low = fma(-s, divisor_low, fma(-s, divisor, f)) * inverse

    square, square_low = two_product(s, s)
    cube, cube_low = two_product(square, s)
    cube_low = fma(square_low, s, fma(3 * square, s_low, cube_low))
    third, third_low = pick(x, c.THIRD_32, c.THIRD_64)
    series = polynomial(square, pick(x, c.PRECISE_LOG_32, c.PRECISE_LOG_64))
    factor = type(x)(third) + square * series
    factor_low = fma(square, series, third - factor) + third_low
    tail, tail_low = two_product(cube, factor)
    tail_low = fma(cube, factor_low, fma(cube_low, factor, tail_low))
    half, half_low = ordered_sum(s, tail)

    ln2, ln2_low = pick(x, c.LN2_32, c.LN2_64)
    whole, whole_low = two_product(k, type(x)(ln2))
    total, total_low = two_sum(whole, 2 * half)
    low = fma(2, half_low + (s_low + tail_low), fma(k, ln2_low, whole_low) + total_low)
    return ordered_sum(total, low)
