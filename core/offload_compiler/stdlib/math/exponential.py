"""Exponentials: x = k ln 2 + r, with a polynomial in r."""

from typing import Any

from offload_compiler.stdlib.math import coefficients as c
from offload_compiler.stdlib.math.floats import (
    at_least,
    at_most,
    nearest_multiple,
    ordered_sum,
    pick,
    power_of_two,
    scale,
    two_sum,
)
from offload_compiler.stdlib.math.primitives import fma, polynomial


def _clamp(x: Any) -> Any:
    """Past these, every result is zero or infinite."""
    return at_most(at_least(x, pick(x, -110.0, -760.0)), pick(x, 110.0, 760.0))


def _reduce(x: Any) -> tuple[Any, Any, Any]:
    """k, and r as an exact part and a small correction."""
    high, low = pick(x, c.LN2_32, c.LN2_64)
    whole, exponent = nearest_multiple(x, c.LOG2_E_64[0])
    return exponent, fma(whole, -high, x), whole * -low


def _tail(r: Any) -> Any:
    return polynomial(r, pick(r, c.EXP_32, c.EXP_64))


def _expm1_near_zero(r: Any) -> Any:
    return fma(r * r, _tail(r), r)


def exp_parts(x: Any) -> tuple[Any, Any]:
    """exp(x) as a number near 1 and an exponent of 2."""
    exponent, high, low = _reduce(_clamp(x))
    return 1 + _expm1_near_zero(high + low), exponent


def precise_exp_parts(x: Any, x_low: Any) -> tuple[Any, Any]:
    """The same for x + x_low, to little more than half an ulp."""
    clamped = _clamp(x)
    exponent, high, low = _reduce(clamped)
    r, r_low = two_sum(high, low + x_low if clamped == x else low)
    total, error = ordered_sum(type(x)(1), r)
    return total + (error + fma(r * r, _tail(r), fma(r_low, r, r_low))), exponent


def exp(x: Any) -> Any:
    return scale(*exp_parts(x))


def exp2(x: Any) -> Any:
    x = at_most(at_least(x, pick(x, -160.0, -1100.0)), pick(x, 160.0, 1100.0))
    whole, exponent = nearest_multiple(x, 1.0)
    high, low = pick(x, c.LN2_32, c.LN2_64)
    return scale(1 + _expm1_near_zero(fma(x - whole, high, (x - whole) * low)), exponent)


def expm1(x: Any) -> Any:
    exponent, high, low = _reduce(at_most(at_least(x, -40.0), pick(x, 89.0, 710.0)))
    r = high + low
    near = high + fma(r * r, _tail(r), low)
    half = power_of_two(exponent - 1, x)  # the whole power may overflow where the result does not
    return x if x == 0 else near if exponent == 0 else 2 * fma(half, near, half - 0.5)
