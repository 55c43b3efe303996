"""Where a math function has a root or a pole, and so a slope that is not finite.

Each takes what its rule in `derivatives.py` does. A slope that only overflows is no singularity.
"""

import math
from collections.abc import Callable
from typing import Any

from offload_compiler.stdlib.math.derivatives import joined

PROBLEM = "the gradient is zero times infinity at this root or pole, which has no one value"
CURE = (
    "keep the argument off that point, as sqrt(x + 1e-300) does, or write the formula without it, "
    "such as x ** 1.5 for x * sqrt(x)"
)


def _at_zero(y: Any, x: Any) -> Any:
    return x == 0


def _at_one(y: Any, x: Any) -> Any:
    return x * x == 1


def _at_i(y: Any, x: Any) -> Any:
    return x * x == -1


def _of_gamma(y: Any, x: Any) -> Any:
    return x <= 0 and abs(y) == math.inf


OF_ANY_NUMBER: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["sqrt", "log", "log10"], _at_zero),
    **dict.fromkeys(["asin", "acos", "acosh", "atanh"], _at_one),
}
OF_A_COMPLEX_NUMBER: dict[str, Callable[..., Any]] = OF_ANY_NUMBER | {"atan": _at_i, "asinh": _at_i}


def _of_parts(test: Callable[..., Any]) -> Callable[..., Any]:
    return lambda u, v, x, y: test(joined(u, v), joined(x, y))


SINGULARITIES: dict[str, Callable[..., Any]] = {
    **OF_ANY_NUMBER,
    **{f"complex_{name}": _of_parts(test) for name, test in OF_A_COMPLEX_NUMBER.items()},
    "cbrt": _at_zero,
    "log2": _at_zero,
    "log1p": lambda y, x: x == -1,
    "gamma": _of_gamma,
    "lgamma": _of_gamma,
    "atan2": lambda y, rise, run: (rise == 0) & (run == 0),
    "log_of_2": lambda y, x, base: x == 0 or base == 0 or base == 1,
    "power": lambda y, x, p: x == 0 and p < 1 and p != 0,
    "complex_power": lambda u, v, x, y, p, q: x == 0 and y == 0 and p < 1,
    # A rule of the user's own comes as such a factor.
    "chain": lambda y, factor, tangent: not abs(factor) < math.inf,
}


def is_at_an_end(x: Any) -> Any:
    """A pole's infinity stands for a zero, as in cbrt(1 / x)."""
    return (x == 0) | (abs(x) == math.inf)


def takes_a_high_root(exponent: Any) -> Any:
    return (abs(exponent) < 1) & (exponent != 0) & (abs(exponent) != 0.5)


HIGH_ROOTS: dict[str, Callable[..., Any]] = {
    **dict.fromkeys(["cbrt", "log", "log2", "log10"], lambda y, x: is_at_an_end(x)),
    "log1p": lambda y, x: is_at_an_end(1 + x),
    "log_of_2": lambda y, x, base: is_at_an_end(x),
    "power": lambda y, x, p: is_at_an_end(x) & takes_a_high_root(p),
}
"""A square root of what has a slope of zero is at worst a corner. These may have any slope there,
as cbrt(x ** 3) and exp(log(x ** 3) / 3) show, so only an argument that is constant adds nothing."""
WITH_POLES = frozenset(
    ["log", "log2", "log10", "log1p", "log_of_2", "atanh", "gamma", "lgamma", "power"]
    + [f"complex_{name}" for name in ("log", "log10", "atan", "atanh", "power")]
)
