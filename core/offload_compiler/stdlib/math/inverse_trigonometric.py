"""Inverse sine, cosine and tangent."""

import math
from typing import Any

from offload_compiler.stdlib.math import coefficients as c
from offload_compiler.stdlib.math.basic import signbit
from offload_compiler.stdlib.math.floats import pick
from offload_compiler.stdlib.math.primitives import copysign, fma, polynomial, sqrt


def _quarter_turns_minus(turns: int, angle: Any) -> Any:
    high, low, _ = pick(angle, c.HALF_PI_32, c.HALF_PI_64)
    return turns * high - (angle - turns * low)


def _small_asin(x: Any) -> Any:
    """asin(x) up to ½, and beyond that acos(|x|) / 2."""
    is_small = abs(x) <= 0.5
    square = x * x if is_small else 0.5 - 0.5 * abs(x)
    root = sqrt(square)
    sine = abs(x) if is_small else root
    return fma(sine * square, polynomial(square, pick(x, c.ASIN_32, c.ASIN_64)), sine)


def asin(x: Any) -> Any:
    angle = _small_asin(x)
    return copysign(angle if abs(x) <= 0.5 else _quarter_turns_minus(1, 2 * angle), x)


def acos(x: Any) -> Any:
    angle = _small_asin(x)
    if abs(x) <= 0.5:
        return _quarter_turns_minus(1, copysign(angle, x))
    return 2 * angle if x > 0 else _quarter_turns_minus(2, 2 * angle)


def _first_quadrant(rise: Any, run: Any) -> Any:
    is_steep = rise > run
    slope = (run if is_steep else rise) / (rise if is_steep else run)
    if rise == run:  # zeros and infinities have no quotient
        slope = type(rise)(rise != 0)
    square = slope * slope
    angle = fma(slope * square, polynomial(square, pick(rise, c.ATAN_32, c.ATAN_64)), slope)
    if slope == 1:
        angle = type(rise)(math.pi / 4)
    return _quarter_turns_minus(1, angle) if is_steep else angle


def atan(x: Any) -> Any:
    return copysign(_first_quadrant(abs(x), type(x)(1)), x)


def atan2(y: Any, x: Any) -> Any:
    angle = _first_quadrant(abs(y), abs(x))
    if signbit(x) and not (x == 0 and y != 0) and not (abs(y) == math.inf and x > -math.inf):
        angle = _quarter_turns_minus(2, angle)
    return copysign(angle, y)
