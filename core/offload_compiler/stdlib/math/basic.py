"""Classification, signs, extremes and other functions that need no approximation."""

import math
from typing import Any

from offload_compiler.api.bits import bitcast
from offload_compiler.stdlib.math.floats import bits_of, pick
from offload_compiler.stdlib.math.primitives import copysign, fma, sqrt


def fabs(x: Any) -> Any:
    return abs(x)


def isnan(x: Any) -> Any:
    return x != x


def isinf(x: Any) -> Any:
    return abs(x) == math.inf


def isfinite(x: Any) -> Any:
    return abs(x) < math.inf


def signbit(x: Any) -> Any:
    return bits_of(x) < 0


def sign(x: Any) -> Any:
    return type(x)(1) if x > 0 else type(x)(-1) if x < 0 else abs(x)


def square(x: Any) -> Any:
    return x * x


def minimum(x: Any, y: Any) -> Any:
    return x if x < y or x != x else y


def maximum(x: Any, y: Any) -> Any:
    return x if x > y or x != x else y


def fmin(x: Any, y: Any) -> Any:
    return x if x < y or y != y else y


def fmax(x: Any, y: Any) -> Any:
    return x if x > y or y != y else y


def clip(x: Any, low: Any, high: Any) -> Any:
    return minimum(maximum(x, low), high)


def degrees(x: Any) -> Any:
    return x * (180 / math.pi)


def radians(x: Any) -> Any:
    return x * (math.pi / 180)


def nextafter(x: Any, toward: Any) -> Any:
    bits = bits_of(x)
    step = bitcast(bits + 1 if (x < toward) == (x > 0) else bits - 1, type(x))
    from_zero = copysign(type(x)(pick(x, 2.0**-149, 5e-324)), toward)
    return (from_zero if x == 0 else step) if x < toward or x > toward else toward if x == x else x


def integer_power(base: Any, exponent: Any) -> Any:
    result = type(base)(1)
    while exponent > 0:
        result *= base if exponent & 1 else type(base)(1)
        base *= base
        exponent >>= 1
    return result


def hypot(x: Any, y: Any) -> Any:
    return hypot_of_3(x, y, None)


def hypot_of_3(x: Any, y: Any, z: Any) -> Any:
    largest = fmax(abs(x), abs(y)) if z is None else fmax(fmax(abs(x), abs(y)), abs(z))
    far, shift = pick(x, (2.0**50, 2.0**-90), (2.0**480, 2.0**-600))
    kind = type(x)
    # Squares of very large or very small numbers would leave the range.
    down = kind(shift) if largest > far else kind(1 / shift) if largest < 1 / far else kind(1)
    up = kind(1 / shift) if largest > far else kind(shift) if largest < 1 / far else kind(1)
    total = fma(x * down, x * down, square(y * down))
    if z is not None:
        total = fma(z * down, z * down, total)
    return largest if largest == math.inf else sqrt(total) * up
