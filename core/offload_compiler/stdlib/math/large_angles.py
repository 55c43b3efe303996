"""Payne and Hanek's reduction, for angles so large that π/2 is needed to hundreds of digits."""

import math
from typing import Any

import numpy as np

from offload_compiler.api.bits import bitcast
from offload_compiler.api.kernel import function
from offload_compiler.stdlib.math import coefficients as c
from offload_compiler.stdlib.math.floats import (
    bits_of,
    fraction_bits,
    ordered_sum,
    pick,
    two_product,
    two_sum,
)
from offload_compiler.stdlib.math.primitives import fma

_WORDS = tuple(map(np.uint64, c.TWO_OVER_PI))
_PIECE = 21
"""Bits that any float holds exactly."""


def _window(start: Any) -> Any:
    """64 bits of 2/π, from a position in the table."""
    word, shift = start >> 6, np.uint64(start & 63)
    return _WORDS[word] << shift | _WORDS[word + 1] >> 1 >> (63 - shift)


def _high_product(a: Any, b: Any) -> Any:
    a_high, a_low, b_high, b_low = a >> 32, a & 0xFFFFFFFF, b >> 32, b & 0xFFFFFFFF
    middle = a_high * b_low + (a_low * b_low >> 32)
    other = a_low * b_high + (middle & 0xFFFFFFFF)
    return a_high * b_high + (middle >> 32) + (other >> 32)


@function(inline=False)
def reduce_large(x: Any) -> tuple[Any, Any, Any]:
    """The quadrant of x, and the angle within it as a sum of two floats."""
    kind, bits = type(x), bits_of(abs(x))
    if not abs(x) < math.inf:
        return type(bits)(0), kind(math.nan), kind(0)
    digits = np.uint64(bits & (1 << fraction_bits(x)) - 1 | 1 << fraction_bits(x))
    exponent = int(bits >> fraction_bits(x)) - pick(x, 150, 1075)

    # The bits of 2/π ahead of these only add whole turns.
    start = exponent + 62
    first, second, third = _window(start), _window(start + 64), _window(start + 128)
    lower = digits * second + _high_product(digits, third)
    upper = digits * first + _high_product(digits, second) + np.uint64(lower < digits * second)
    quadrant = type(bits)((upper + (1 << 61)) >> 62)
    upper, lower = upper << 2 | lower >> 62, lower << 2

    weight = kind(2.0**-_PIECE)
    turn, turn_low = kind(bitcast(upper, np.int64) >> 64 - _PIECE) * weight, kind(0)
    for _ in range(5):
        upper, lower = upper << _PIECE | lower >> 64 - _PIECE, lower << _PIECE
        weight *= 2.0**-_PIECE
        turn, error = two_sum(turn, kind(upper >> 64 - _PIECE) * weight)
        turn_low += error
    half_pi, half_pi_low, _ = pick(x, c.HALF_PI_32, c.HALF_PI_64)
    angle, error = two_product(turn, kind(half_pi))
    angle, error = ordered_sum(angle, fma(turn_low, half_pi, fma(turn, half_pi_low, error)))
    return (-quadrant, -angle, -error) if x < 0 else (quadrant, angle, error)
