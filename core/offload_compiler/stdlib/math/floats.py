"""The layout of floats, and sums and products with their rounding errors."""

from typing import Any

import numpy as np

from offload_compiler.api.bits import bitcast
from offload_compiler.stdlib.math.primitives import fma


def pick(x: Any, single: Any, double: Any) -> Any:
    """By the precision of `x`, at compile time."""
    return single if isinstance(x, np.float32) else double


def fraction_bits(x: Any) -> Any:
    return pick(x, 23, 52)


def bits_of(x: Any) -> Any:
    return bitcast(x, pick(x, np.int32, np.int64))


def power_of_two(exponent: Any, like: Any) -> Any:
    """For exponents of normal numbers."""
    return bitcast((exponent + pick(like, 127, 1023)) << fraction_bits(like), type(like))


def scale(x: Any, exponent: Any) -> Any:
    """x * 2**exponent, in two steps so that it overflows and underflows as it should."""
    half = exponent >> 1
    return x * power_of_two(half, x) * power_of_two(exponent - half, x)


def nearest_multiple(x: Any, factor: float) -> tuple[Any, Any]:
    """x * factor rounded to a whole number, as a float and as an integer. It must be small."""
    shifter = type(x)(pick(x, 1.5 * 2**23, 1.5 * 2**52))  # adding this leaves no fraction
    shifted = fma(x, factor, shifter)
    return shifted - shifter, bits_of(shifted) - bits_of(shifter)


def at_most(x: Any, limit: float) -> Any:
    """Keeps nan."""
    return type(x)(limit) if x > limit else x


def at_least(x: Any, limit: float) -> Any:
    return type(x)(limit) if x < limit else x


def two_sum(a: Any, b: Any) -> tuple[Any, Any]:
    total = a + b
    from_b = total - a
    return total, (a - (total - from_b)) + (b - from_b)


def ordered_sum(larger: Any, smaller: Any) -> tuple[Any, Any]:
    total = larger + smaller
    return total, smaller - (total - larger)


def two_product(a: Any, b: Any) -> tuple[Any, Any]:
    product = a * b
    return product, fma(a, b, -product)
