"""Hyperbolic functions and their inverses."""

import math
from typing import Any

from offload_compiler.stdlib.math.exponential import exp_parts, expm1
from offload_compiler.stdlib.math.floats import at_most, pick, scale
from offload_compiler.stdlib.math.logarithm import log1p
from offload_compiler.stdlib.math.primitives import copysign, fma, sqrt

_LN2 = math.log(2)
_FLAT = 20.0
"""Beyond this, exp(-x) is lost beside exp(x)."""


def _half_exp(x: Any) -> Any:
    """exp(x) / 2, which is finite a little longer than exp(x)."""
    near_one, exponent = exp_parts(x)
    return scale(near_one, exponent - 1)


def sinh(x: Any) -> Any:
    if abs(x) > _FLAT:
        return copysign(_half_exp(abs(x)), x)
    e = expm1(abs(x))
    return copysign(0.5 * (e + e / (e + 1)), x)


def cosh(x: Any) -> Any:
    half = _half_exp(abs(x))
    return half + 0.25 / half


def tanh(x: Any) -> Any:
    e = expm1(2 * at_most(abs(x), _FLAT))
    return copysign(e / (e + 2), x)


def _is_huge(x: Any) -> Any:
    """Whether 1 is lost beside x², so that the inverses are log(2x)."""
    return x > pick(x, 2.0**24, 2.0**53)


def asinh(x: Any) -> Any:
    a = abs(x)
    excess = a + a * a / (1 + sqrt(fma(a, a, type(x)(1))))
    result = log1p(a if _is_huge(a) else excess)
    return copysign(result + _LN2 if _is_huge(a) else result, x)


def acosh(x: Any) -> Any:
    above = x - 1
    excess = above + sqrt(fma(above, above, 2 * above))
    result = log1p(x if _is_huge(x) else excess)
    return type(x)(math.nan) if x < 1 else result + _LN2 if _is_huge(x) else result


def atanh(x: Any) -> Any:
    a = abs(x)
    ratio = a / (1 - a)
    result = 0.5 * log1p(2 * fma(a, ratio, a) if a < 0.5 else 2 * ratio)
    return copysign(result, x)
