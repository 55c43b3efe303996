"""NumPy's functions of each element that are short expressions in its others.

They are written for numbers, in the kernel language. The front end maps them over arrays.
"""

from typing import Any

import numpy as np

from offload_compiler.stdlib.primitives import flag, refuse, typed

__all__ = [
    "angle",
    "clip",
    "divmod",
    "float_power",
    "isclose",
    "iscomplex",
    "isneginf",
    "isposinf",
    "isreal",
    "lcm",
    "nan_to_num",
    "reciprocal",
]


def _kind(x: Any) -> Any:
    return np.result_type(x).kind


def divmod(x1: Any, x2: Any, /) -> Any:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


def float_power(x1: Any, x2: Any, /) -> Any:
    kind = np.result_type(x1, x2, np.float64)
    return np.power(typed(x1, kind), typed(x2, kind))


def _unsigned_size(x: Any) -> Any:
    return np.uint64(-np.int64(x)) if x < 0 else np.uint64(x)


def lcm(x1: Any, x2: Any, /) -> Any:
    divisor = np.gcd(x1, x2)
    quotient = _unsigned_size(x1) // max(_unsigned_size(divisor), np.uint64(1))
    return typed(quotient * _unsigned_size(x2), divisor.dtype)


def reciprocal(x: Any, /) -> Any:
    if _kind(x) in ("f", "c"):
        return np.divide(1, x)
    if x == 0:
        raise ZeroDivisionError("the reciprocal of an integer is an integer, and 0 has none")
    return typed(x if x == 1 or x == -1 else x * 0, np.int8 if _kind(x) == "b" else None)


def angle(z: Any, deg: Any = False) -> Any:
    z = typed(z)
    radians = np.arctan2(z.imag if _kind(z) == "c" else 0, z.real)
    return radians * (180 / np.pi) if deg else radians


def _within(end: Any, a: Any, is_lower: bool) -> Any:
    """A Python int beyond all of an integer type clips nothing."""
    if not (type(end) is int and _kind(a) in ("i", "u")):
        return end
    limits = np.iinfo(a.dtype)
    return (
        max(end, limits.min) if is_lower else end if a.dtype.itemsize == 8 else min(end, limits.max)
    )


def clip(a: Any, a_min: Any = None, a_max: Any = None, *, min: Any = None, max: Any = None) -> Any:
    if not ((a_min is None and a_max is None) or (min is None and max is None)):
        refuse("min= or max= beside a_min or a_max", "give each end once")
    a, low, high = typed(a), min if a_min is None else a_min, max if a_max is None else a_max
    raised = a if low is None else np.maximum(a, _within(low, a, True))
    return raised if high is None else np.minimum(raised, _within(high, a, False))


def _finite(x: Any, nan: Any, posinf: Any, neginf: Any) -> Any:
    highest = typed(np.finfo(x.dtype).max if posinf is None else posinf, x.dtype)
    lowest = typed(np.finfo(x.dtype).min if neginf is None else neginf, x.dtype)
    return (
        typed(nan, x.dtype) if x != x else highest if x == np.inf else lowest if x == -np.inf else x
    )


def nan_to_num(
    x: Any, copy: Any = True, nan: Any = 0.0, posinf: Any = None, neginf: Any = None
) -> Any:
    if not flag(copy, "copy"):
        refuse("copy=False", "assign the result: x[...] = np.nan_to_num(x)")
    x = typed(x)
    if _kind(x) == "c":
        parts = [_finite(part, nan, posinf, neginf) for part in (x.real, x.imag)]
        return x.dtype.type(*parts)
    return _finite(x, nan, posinf, neginf) if _kind(x) == "f" else x


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    if _kind(b) not in ("f", "c"):
        b = b * 1.0
    is_near = np.less_equal(abs(a - b), atol + rtol * abs(b)) & np.isfinite(b)
    return is_near | np.equal(a, b) | (np.isnan(a) & np.isnan(b) & bool(equal_nan))


def iscomplex(x: Any) -> Any:
    return np.not_equal(np.imag(x), 0)


def isreal(x: Any) -> Any:
    return np.equal(np.imag(x), 0)


def isposinf(x: Any) -> Any:
    return np.isinf(x) & ~np.signbit(x)


def isneginf(x: Any) -> Any:
    return np.isinf(x) & np.signbit(x)
