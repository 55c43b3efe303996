"""Intrinsics on the bits of numbers. They work in plain Python too."""

import math
from fractions import Fraction
from typing import Any

import numpy as np

from offload_compiler.api.intrinsics import intrinsic


@intrinsic
def bitcast(value: Any, dtype: Any) -> Any:
    """The number of another type, of the same size, that has the same bits."""
    return np.asarray(value).view(dtype)[()]


def _pattern(value: Any) -> tuple[int, int]:
    """An integer's bits as an unsigned number, and how many there are."""
    width = 8 * getattr(value, "itemsize", 8)
    return int(value) % (1 << width), width


@intrinsic
def popcount(value: Any) -> int:
    """The number of bits that are set, in two's complement."""
    return _pattern(value)[0].bit_count()


@intrinsic
def leading_zeros(value: Any) -> int:
    """The zero bits above the highest set one. For 0, the type's width."""
    pattern, width = _pattern(value)
    return width - pattern.bit_length()


@intrinsic
def trailing_zeros(value: Any) -> int:
    """The zero bits below the lowest set one. For 0, the type's width."""
    pattern, width = _pattern(value)
    return (pattern & -pattern).bit_length() - 1 if pattern else width


@intrinsic
def fma(x: Any, y: Any, z: Any) -> Any:
    """`x * y + z`, rounded once. It is `math.fma`, for Pythons before 3.13 too."""
    typed = [type(value) for value in (x, y, z) if isinstance(value, np.floating)]
    kind: Any = np.result_type(*typed).type if typed else float
    a, b, c = (float(kind(value)) for value in (x, y, z))
    if not (math.isfinite(a) and math.isfinite(b)) or a == 0 or b == 0:
        return kind(a * b + c)
    if not math.isfinite(c):
        return kind(c)
    exact = Fraction(a) * Fraction(b) + Fraction(c)
    try:
        nearest = float(exact)
    except OverflowError:
        return kind(math.inf if exact > 0 else -math.inf)
    is_even = not bitcast(nearest, np.int64) & 1
    if kind not in (float, np.float64) and nearest != exact and is_even:
        # Rounding to odd first keeps the second rounding right.
        nearest = math.nextafter(nearest, math.inf if exact > nearest else -math.inf)
    return kind(nearest)
