"""The derivatives of the math functions whose code is an approximation, or works on bits.

Each takes the function's result `y` and then its arguments, and gives the partial derivative by
each argument. The other functions are differentiated as they are written.
"""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

_LN2, _LN10, _ERF = math.log(2), math.log(10), 2 / math.sqrt(math.pi)

RULES: dict[str, Callable[..., tuple[Any, ...]]] = {}


def _rule(*names: str) -> Callable[[Any], Any]:
    def register(function: Any) -> Any:
        RULES.update(dict.fromkeys(names or [function.__name__], function))
        return function

    return register


@_rule()
def power(y: Any, x: Any, p: Any) -> Any:
    zero = type(y)(0)
    return (zero if p == 0 and x == 0 else p * x ** (p - 1)), (zero if x == 0 else y * math.log(x))


@_rule()
def log_of_2(y: Any, x: Any, base: Any) -> Any:
    return 1 / (x * math.log(base)), -y / (base * math.log(base))


@_rule()
def atan2(y: Any, rise: Any, run: Any) -> Any:
    length = math.hypot(rise, run)
    return run / length / length, -rise / length / length


@_rule()
def hypot(y: Any, a: Any, b: Any) -> Any:
    return _share(a, y), _share(b, y)


@_rule()
def hypot_of_3(y: Any, a: Any, b: Any, c: Any) -> Any:
    return _share(a, y), _share(b, y), _share(c, y)


def _share(side: Any, length: Any) -> Any:
    return type(length)(0) if length == 0 else side / length


@_rule("fmod", "remainder")
def _remainder(y: Any, x: Any, divisor: Any) -> Any:
    return 1.0, np.rint((y - x) / divisor)


def _digamma(x: Any) -> Any:
    total = type(x)(0)
    if x <= 0:
        total, x = -math.pi / math.tan(math.pi * (x - np.rint(x))), 1 - x
    while x < 12:
        total, x = total - 1 / x, x + 1
    series = 0.0
    for coefficient in (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12):
        series = (series + coefficient) / (x * x)
    return total + math.log(x) - 0.5 / x - series


@_rule()
def sinc(y: Any, x: Any) -> Any:
    t = (math.pi * x) ** 2  # near zero, the exact form cancels
    near = x * math.pi**2 * (-1 / 3 + t * (1 / 30 + t * (-1 / 840 + t * (1 / 45360 - t / 3991680))))
    return (near if t < 0.02 else (math.cos(math.pi * x) - y) / x,)


RULES.update(
    gamma=lambda y, x: (y * _digamma(x),),
    lgamma=lambda y, x: (_digamma(x),),
    logaddexp=lambda y, a, b: (math.exp(a - y), math.exp(b - y)),
    sqrt=lambda y, x: (0.5 / y,),
    exp=lambda y, x: (y,),
    exp2=lambda y, x: (y * _LN2,),
    expm1=lambda y, x: (math.exp(x),),
    log=lambda y, x: (1 / x,),
    log2=lambda y, x: (1 / (x * _LN2),),
    log10=lambda y, x: (1 / (x * _LN10),),
    log1p=lambda y, x: (1 / (1 + x),),
    cbrt=lambda y, x: (1 / (3 * y * y),),
    sin=lambda y, x: (math.cos(x),),
    cos=lambda y, x: (-math.sin(x),),
    tan=lambda y, x: (1 + y * y,),
    asin=lambda y, x: (1 / math.sqrt((1 - x) * (1 + x)),),
    acos=lambda y, x: (-1 / math.sqrt((1 - x) * (1 + x)),),
    atan=lambda y, x: (1 / (1 + x * x),),
    sinh=lambda y, x: (math.cosh(x),),
    cosh=lambda y, x: (math.sinh(x),),
    tanh=lambda y, x: ((1 - y) * (1 + y) if abs(x) < 1 else _far_tanh(math.exp(-2 * abs(x))),),
    asinh=lambda y, x: (1 / math.hypot(x, 1),),
    acosh=lambda y, x: (1 / (math.sqrt(x - 1) * math.sqrt(x + 1)),),
    atanh=lambda y, x: (1 / ((1 - x) * (1 + x)),),
    erf=lambda y, x: (_ERF * math.exp(-x * x),),
    erfc=lambda y, x: (-_ERF * math.exp(-x * x),),
    sign=lambda y, x: (0.0,),
    signbit=lambda y, x: (0.0,),
    floor_divide=lambda y, x, divisor: (0.0, 0.0),
    nextafter=lambda y, x, toward: (1.0, 0.0),
)


def _far_tanh(decay: Any) -> Any:
    """Where tanh is near 1, its distance from 1 has lost its digits."""
    return 4 * decay / ((1 + decay) * (1 + decay))
