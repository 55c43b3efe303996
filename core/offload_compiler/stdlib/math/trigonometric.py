"""Sine, cosine and tangent: x = k π/2 + r, with polynomials in r."""

import math
from typing import Any

from offload_compiler.stdlib.math import coefficients as c
from offload_compiler.stdlib.math.floats import nearest_multiple, pick, two_product, two_sum
from offload_compiler.stdlib.math.large_angles import reduce_large
from offload_compiler.stdlib.math.primitives import fma, polynomial


def _reduce(x: Any) -> tuple[Any, Any, Any]:
    """k, and r as a sum of two floats."""
    first, second, third = pick(x, c.HALF_PI_32, c.HALF_PI_64)
    whole, quadrant = nearest_multiple(x, 2 / math.pi)
    product, product_low = two_product(whole, type(x)(-second))
    r, r_low = two_sum(fma(whole, -first, x), product)
    r_low = fma(whole, -third, r_low + product_low)
    if not abs(x) < pick(x, 2.0**15, 2.0**30):
        quadrant, r, r_low = reduce_large(x)
    return quadrant, r, r_low


def _sine_in_quadrant(quadrant: Any, r: Any, r_low: Any) -> Any:
    square = r * r
    sine = r + fma(r * square, polynomial(square, pick(r, c.SIN_32, c.SIN_64)), r_low)
    cosine = fma(square, polynomial(square, pick(r, c.COS_32, c.COS_64)), type(r)(1))
    result = cosine if quadrant & 1 else sine
    return -result if quadrant & 2 else result


def sin(x: Any) -> Any:
    result = _sine_in_quadrant(*_reduce(x))
    return x if x == 0 else result


def cos(x: Any) -> Any:
    quadrant, r, r_low = _reduce(x)
    return _sine_in_quadrant(quadrant + 1, r, r_low)


def tan(x: Any) -> Any:
    quadrant, r, r_low = _reduce(x)
    square = r * r
    tail = polynomial(square, pick(x, c.TAN_32, c.TAN_64))
    tangent = r + fma(r * square, tail, fma(r_low, square, r_low))
    return x if x == 0 else -1 / tangent if quadrant & 1 else tangent
