"""Exact remainders of floats with their floor division, and true division of Python ints."""

import math
from typing import Any

import numpy as np

from offload_compiler.api.kernel import function
from offload_compiler.stdlib.math.floats import pick
from offload_compiler.stdlib.math.primitives import copysign, floor, fma, trunc


def _largest_quotient(x: Any) -> Any:
    """Below this a rounded quotient is the true one, or one more."""
    return pick(x, 2.0**22, 2.0**51)


def _reduce(a: Any, b: Any, quotient: Any) -> Any:
    rest = fma(-quotient, b, a)
    return rest + b if rest < 0 else rest


@function(inline=False)
def _reduce_in_steps(a: Any, b: Any) -> Any:
    if not (a < math.inf and b > 0):
        return type(a)(math.nan)
    while a >= b:
        multiple = b
        while multiple * _largest_quotient(a) <= a:
            multiple *= _largest_quotient(a)
        a = _reduce(a, multiple, trunc(a / multiple))
    return a


def fmod(x: Any, y: Any) -> Any:
    a, b = abs(x), abs(y)
    quotient = trunc(a / b)
    rest = a if a < b else _reduce(a, b, quotient)
    if not quotient < _largest_quotient(x):
        rest = _reduce_in_steps(a, b)
    return copysign(rest, x)


def _is_across(rest: Any, y: Any) -> Any:
    """Whether a remainder from truncation has the wrong sign for one from flooring."""
    return rest != 0 and (y < 0) != (rest < 0)


def remainder(x: Any, y: Any) -> Any:
    rest = fmod(x, y)
    return rest + y if _is_across(rest, y) else copysign(rest, y)


def floor_divide(x: Any, y: Any) -> Any:
    rest = fmod(x, y)
    quotient = (x - rest) / y
    if _is_across(rest, y):
        quotient -= 1
    whole = floor(quotient)
    if quotient - whole > 0.5:
        whole += 1
    return x / y if y == 0 else copysign(quotient, x / y) if quotient == 0 else whole


@function(inline=False)
def _divide_by_steps(a: Any, b: Any) -> Any:
    """To 56 bits, the last of which tells whether anything is left, so that one rounding does."""
    divisor = np.uint64(abs(b))
    quotient, rest, scale = np.uint64(abs(a)) // divisor, np.uint64(abs(a)) % divisor, 1.0
    while quotient < 1 << 55:
        quotient, rest, scale = quotient + quotient, rest + rest, scale * 0.5
        if rest >= divisor:
            quotient, rest = quotient + 1, rest - divisor
    return float(quotient | np.uint64(rest != 0)) * (scale if (a < 0) == (b < 0) else -scale)


def divide_integers(a: Any, b: Any) -> Any:
    quotient = float(a) / float(b)
    may_round = (a > 1 << 53) | (a < -(1 << 53)) | (b > 1 << 53) | (b < -(1 << 53))
    if may_round & (a != 0) & (b != 0):
        quotient = _divide_by_steps(a, b)
    return quotient
