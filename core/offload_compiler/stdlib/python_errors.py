"""What Python raises where a kernel's floats give inf or nan, in the kernel language.

Each takes Python's own numbers, and whether a handler is waiting for each class.
"""

import math
from collections.abc import Callable
from typing import Any

_MAY_OVERFLOW = ("exp", "exp2", "expm1", "sinh", "cosh", "pow", "gamma", "lgamma", "ldexp", "fma")


def of_division(divisor: Any) -> None:
    if divisor == 0:
        raise ZeroDivisionError("division by zero")


def of_power(base: float, exponent: float, *, zero: bool, overflow: bool) -> None:
    if zero and base == 0 and -math.inf < exponent < 0:
        raise ZeroDivisionError("zero cannot be raised to a negative power")
    is_finite = base != 0 and math.isfinite(base) and math.isfinite(exponent)
    if overflow and is_finite and math.isinf(abs(base) ** exponent):
        raise OverflowError("a power is out of range")


def of_math(
    name: str, function: Callable[..., float], *args: Any, zero: bool, domain: bool, overflow: bool
) -> None:
    if name == "log" and len(args) == 2:
        if args[0] <= 0 or args[1] <= 0:
            if domain:
                raise ValueError("math domain error")
        elif zero:
            of_division(args[1] - 1)
        return
    result, x = function(*args), args[0]
    is_infinite = math.isinf(result) and all(math.isfinite(arg) for arg in args)
    is_a_pole = name not in _MAY_OVERFLOW or (name == "pow" and x == 0)
    if name in ("gamma", "lgamma"):
        is_a_pole = x <= 0 and x % 1 == 0
    is_undefined = math.isnan(result) and not any(math.isnan(arg) for arg in args)
    if domain and (is_undefined or (is_infinite and is_a_pole)):
        raise ValueError("math domain error")
    if overflow and is_infinite and not is_a_pole:
        raise OverflowError("math range error")
