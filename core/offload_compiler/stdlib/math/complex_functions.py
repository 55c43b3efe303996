"""Functions of a complex number, on its two parts. The branch cuts are `cmath`'s."""

import math
from typing import Any

from offload_compiler.stdlib.math.floats import pick

Pair = tuple[Any, Any]


def complex_divide(a: Any, b: Any, c: Any, d: Any, is_pythons: bool) -> Pair:
    """Smith's method. Python divides by the denominator, and NumPy multiplies by its inverse."""
    is_flat = abs(c) >= abs(d)
    larger, smaller = (c, d) if is_flat else (d, c)
    ratio = smaller / larger
    denominator = larger + smaller * ratio
    x, y = (a + b * ratio, b - a * ratio) if is_flat else (a * ratio + b, b * ratio - a)
    if larger == 0:
        return a / abs(c), b / abs(c)
    inverse = 1 / denominator
    return (x / denominator, y / denominator) if is_pythons else (x * inverse, y * inverse)


def complex_sqrt(x: Any, y: Any) -> Pair:
    largest = max(abs(x), abs(y))
    # Scaled by a square, so that nothing leaves the range.
    root = type(x)(0.25 if largest > 1 else pick(x, 2.0**20, 2.0**40))
    a, b = abs(x) * root * root, abs(y) * root * root
    larger = math.sqrt((a + math.hypot(a, b)) / 2) / root
    smaller = abs(y) / (2 * larger) if largest != 0 else largest
    if abs(y) == math.inf:
        return abs(y), y
    return (larger, math.copysign(smaller, y)) if x >= 0 else (smaller, math.copysign(larger, y))


def _times_exp(x: Any, u: Any, v: Any) -> Pair:
    """(u + iv) * exp(x), which may be finite where exp(x) is not."""
    is_large = x > pick(x, 80, 700)
    first = math.exp(x / 2 if is_large else x)
    second = first if is_large else type(x)(1)
    if abs(x) == math.inf and u != u:  # the angle is lost, but not the size
        return first, v if x > 0 else first
    return u * first * second, v if v == 0 else v * first * second


def complex_exp(x: Any, y: Any) -> Pair:
    return _times_exp(x, math.cos(y), math.sin(y))


def complex_log(x: Any, y: Any) -> Pair:
    larger, smaller = max(abs(x), abs(y)), min(abs(x), abs(y))
    size = math.hypot(x, y)
    if 0.71 < size < 1.73:
        return math.log1p((larger - 1) * (larger + 1) + smaller * smaller) / 2, math.atan2(y, x)
    if size == math.inf:
        return math.log(math.hypot(x / 2, y / 2)) + 0.6931471805599453, math.atan2(y, x)
    return math.log(size), math.atan2(y, x)


def complex_log10(x: Any, y: Any) -> Pair:
    u, v = complex_log(x, y)
    return u / 2.302585092994046, v / 2.302585092994046


def complex_power(x: Any, y: Any, p: Any, q: Any) -> Pair:
    zero = type(x)(0)
    if p == 0 and q == 0:
        return zero + 1, zero
    if x == 0 and y == 0:
        return (zero, zero) if p > 0 else (zero * math.nan, zero * math.nan)
    size, angle = math.hypot(x, y), math.atan2(y, x)
    length, phase = math.pow(size, p), angle * p
    if q != 0:
        length, phase = length / math.exp(angle * q), phase + q * math.log(size)
    return length * math.cos(phase), length * math.sin(phase)


def _scaled(part: Any, factor: Any) -> Any:
    """A part that is zero stays so, even beside a nan."""
    return part if part == 0 and factor != factor else part * factor


def complex_sinh(x: Any, y: Any) -> Pair:
    if abs(x) > 20:
        return _times_exp(abs(x), math.cos(y) * math.copysign(0.5, x), math.sin(y) / 2)
    return _scaled(math.sinh(x), math.cos(y)), _scaled(math.sin(y), math.cosh(x))


def complex_cosh(x: Any, y: Any) -> Pair:
    if abs(x) > 20:
        return _times_exp(abs(x), math.cos(y) / 2, math.sin(y) * math.copysign(0.5, x))
    along, across = math.sinh(x), math.sin(y)
    return math.cosh(x) * math.cos(y), _scaled(along, across) if x == 0 else _scaled(across, along)


def complex_tanh(x: Any, y: Any) -> Pair:
    along, across, inverse = math.tanh(x), math.tan(y), 1 / math.cosh(x)
    if (abs(x) == math.inf or x == 0) and across != across:
        return along, across if x == 0 else inverse
    if x != x and y == 0:
        return x, y
    denominator = 1 + (along * across) * (along * across)
    return along * (1 + across * across) / denominator, across / denominator * inverse * inverse


def complex_sin(x: Any, y: Any) -> Pair:
    u, v = complex_sinh(-y, x)
    return v, -u


def complex_cos(x: Any, y: Any) -> Pair:
    return complex_cosh(-y, x)


def complex_tan(x: Any, y: Any) -> Pair:
    u, v = complex_tanh(-y, x)
    return v, -u


# The inverses are from Kahan, "Branch Cuts for Complex Elementary Functions" (1987).


def _is_huge(x: Any, y: Any) -> Any:
    """Whether 1 is lost beside it. The products of roots would overflow there, or give nan."""
    return abs(x) > 2.0**60 or abs(y) > 2.0**60


def _log_of_double(x: Any, y: Any) -> Any:
    return math.log(math.hypot(x / 2, y / 2)) + 1.3862943611198906


def complex_asin(x: Any, y: Any) -> Pair:
    if _is_huge(x, y):
        return math.atan2(x, abs(y)), math.copysign(_log_of_double(x, y), y)
    if x == 0 and y != y:
        return x, y
    (a, b), (c, d) = complex_sqrt(1 - x, -y), complex_sqrt(1 + x, y)
    return math.atan2(x, a * c - b * d), math.asinh(a * d - b * c)


def complex_acos(x: Any, y: Any) -> Pair:
    if _is_huge(x, y):
        return math.atan2(abs(y), x), -math.copysign(_log_of_double(x, y), y)
    if x == 0 and y != y:
        return type(x)(math.pi / 2), y
    (a, b), (c, d) = complex_sqrt(1 - x, -y), complex_sqrt(1 + x, y)
    return 2 * math.atan2(a, c), math.asinh(c * b - d * a)


def complex_acosh(x: Any, y: Any) -> Pair:
    if _is_huge(x, y):
        return _log_of_double(x, y), math.atan2(y, x)
    if x == 0 and y != y:
        return y, type(x)(math.pi / 2)
    (a, b), (c, d) = complex_sqrt(x - 1, y), complex_sqrt(x + 1, y)
    return math.asinh(a * c + b * d), 2 * math.atan2(b, c)


def complex_asinh(x: Any, y: Any) -> Pair:
    u, v = complex_asin(-y, x)
    return v, -u


def complex_atanh(x: Any, y: Any) -> Pair:
    if _is_huge(x, y):
        half, edge = math.hypot(x / 2, y / 2), math.copysign(type(x)(math.pi / 2), y)
        if half == math.inf:
            return math.copysign(type(x)(0), x), edge if y == y else y
        return x / 4 / half / half, edge if half == half else half
    if x == 0 and y != y:
        return x, y
    a, distance = abs(x), math.hypot(1 - abs(x), y)
    real = math.log1p(4 * (a / distance) / distance) / 4
    return math.copysign(real, x), math.atan2(2 * y, (1 - a) * (1 + a) - y * y) / 2


def complex_atan(x: Any, y: Any) -> Pair:
    u, v = complex_atanh(-y, x)
    return v, -u
