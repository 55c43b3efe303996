"""The derivatives of the math functions whose code is an approximation, or works on bits.

Each takes the function's results and then its arguments, and gives, for each result in turn, the
partial derivative by each argument. The other functions are differentiated as they are written.
A rule is itself differentiated for a second derivative, so that must not cancel either.
Those that use only NumPy also serve whole arrays, in `gradients/rules/`.
"""

import cmath
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from offload_compiler.stdlib.math.floats import pick
from offload_compiler.stdlib.math.primitives import polynomial

_LN2, _LN10, _ERF = math.log(2), math.log(10), 2 / math.sqrt(math.pi)
_SINC = tuple((-1) ** k * 2 * k / math.factorial(2 * k + 1) for k in range(1, 12))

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
    length = np.hypot(rise, run)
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
    series = type(x)(0)
    for coefficient in (1 / 12, -691 / 32760, 1 / 132, -1 / 240, 1 / 252, -1 / 120, 1 / 12):
        series = (series + coefficient) / (x * x)
    return total + math.log(x) - 0.5 / x - series


@_rule()
def sinc(y: Any, x: Any) -> Any:
    t = (math.pi * x) ** 2  # near zero, the exact form cancels
    cosine = math.cos(math.pi * (x - 2 * np.rint(x / 2)))
    return (x * math.pi**2 * polynomial(t, _SINC) if t < 1 else (cosine - y) / x,)


@_rule()
def frexp(fraction: Any, exponent: Any, x: Any) -> Any:
    return math.ldexp(type(x)(1), -int(exponent)), 0.0


def _logistic(x: Any) -> Any:
    decay = np.exp(np.where(x < 0, x, -x))
    return np.where(x < 0, decay, 1) / (1 + decay)


def _one_less_square(x: Any) -> Any:
    """The product keeps its digits near 1, and the derivative of the difference near 0."""
    return np.where(abs(x) < 0.5, 1 - x * x, (1 - x) * (1 + x))


RULES.update(
    gamma=lambda y, x: (y * _digamma(x),),
    lgamma=lambda y, x: (_digamma(x),),
    logaddexp=lambda y, a, b: (_logistic(a - b), _logistic(b - a)),
    sqrt=lambda y, x: (0.5 / y,),
    exp=lambda y, x: (y,),
    exp2=lambda y, x: (y * _LN2,),
    expm1=lambda y, x: (np.exp(x),),
    log=lambda y, x: (1 / x,),
    log2=lambda y, x: (1 / (x * _LN2),),
    log10=lambda y, x: (1 / (x * _LN10),),
    log1p=lambda y, x: (1 / (1 + x),),
    cbrt=lambda y, x: (1 / (3 * y * y),),
    sin=lambda y, x: (np.cos(x),),
    cos=lambda y, x: (-np.sin(x),),
    tan=lambda y, x: (1 + y * y,),
    asin=lambda y, x: (1 / np.sqrt(_one_less_square(x)),),
    acos=lambda y, x: (-1 / np.sqrt(_one_less_square(x)),),
    atan=lambda y, x: (1 / (1 + x * x),),
    sinh=lambda y, x: (np.cosh(x),),
    cosh=lambda y, x: (np.sinh(x),),
    tanh=lambda y, x: (1 - y * y if abs(x) < 1 else _far_tanh(math.exp(-2 * abs(x))),),
    asinh=lambda y, x: (1 / np.hypot(x, 1),),
    acosh=lambda y, x: (1 / (np.sqrt(x - 1) * np.sqrt(x + 1)),),
    atanh=lambda y, x: (1 / _one_less_square(x),),
    erf=lambda y, x: (_ERF * math.exp(-x * x),),
    erfc=lambda y, x: (-_ERF * math.exp(-x * x),),
    sign=lambda y, x: (0.0,),
    signbit=lambda y, x: (0.0,),
    floor_divide=lambda y, x, divisor: (0.0, 0.0),
    nextafter=lambda y, x, toward: (1.0, 0.0),
    ldexp=lambda y, x, count: (math.ldexp(type(x)(1), count), 0.0),
    modf=lambda fraction, whole, x: (1.0, 0.0),
    round_to_decimals=lambda y, x, scale, is_fraction: (0.0, 0.0, 0.0),
)


def _far_tanh(decay: Any) -> Any:
    """Where tanh is near 1, its distance from 1 has lost its digits."""
    return 4 * decay / ((1 + decay) * (1 + decay))


# A function of a complex number takes its two parts, and gives two.


def joined(x: Any, y: Any) -> Any:
    return pick(x, np.complex64, np.complex128)(x, y)


def _holomorphic(derivative: Callable[[Any, Any], Any]) -> Any:
    def rule(u: Any, v: Any, x: Any, y: Any) -> Any:
        factor = derivative(joined(u, v), joined(x, y))
        return factor.real, -factor.imag, factor.imag, factor.real

    return rule


def _of_complex_tanh(x: Any, y: Any) -> Any:
    if abs(x) < 1:
        return 1 / cmath.cosh(joined(x, y)) ** 2
    return _far_tanh(cmath.exp(joined(x, y) * math.copysign(2, -x)))


def _of_complex_asin(x: Any, y: Any) -> Any:
    """On a branch cut, the sign of a zero tells the side."""
    if abs(x) + abs(y) < 0.5:
        return 1 / cmath.sqrt(1 - joined(x, y) ** 2)
    return 1 / (cmath.sqrt(joined(1 - x, -y)) * cmath.sqrt(joined(1 + x, y)))


def _of_complex_acosh(x: Any, y: Any) -> Any:
    return 1 / (cmath.sqrt(joined(x - 1, y)) * cmath.sqrt(joined(x + 1, y)))


@_rule()
def complex_power(u: Any, v: Any, x: Any, y: Any, p: Any, q: Any) -> Any:
    base, exponent, zero = joined(x, y), joined(p, q), joined(type(x)(0), 0)
    a = zero if base == 0 and exponent == 0 else exponent * base ** joined(p - 1, q)
    b = zero if base == 0 else joined(u, v) * cmath.log(base)
    return a.real, -a.imag, b.real, -b.imag, a.imag, a.real, b.imag, b.real


RULES.update(
    complex_sqrt=_holomorphic(lambda w, z: 0.5 / w),
    complex_exp=_holomorphic(lambda w, z: w),
    complex_log=_holomorphic(lambda w, z: 1 / z),
    complex_log10=_holomorphic(lambda w, z: (1 / _LN10) / z),
    complex_sin=_holomorphic(lambda w, z: cmath.cos(z)),
    complex_cos=_holomorphic(lambda w, z: -cmath.sin(z)),
    complex_tan=_holomorphic(lambda w, z: _of_complex_tanh(-z.imag, z.real)),
    complex_sinh=_holomorphic(lambda w, z: cmath.cosh(z)),
    complex_cosh=_holomorphic(lambda w, z: cmath.sinh(z)),
    complex_tanh=_holomorphic(lambda w, z: _of_complex_tanh(z.real, z.imag)),
    complex_asin=_holomorphic(lambda w, z: _of_complex_asin(z.real, z.imag)),
    complex_acos=_holomorphic(lambda w, z: -_of_complex_asin(z.real, z.imag)),
    complex_atan=_holomorphic(lambda w, z: 1 / _one_less_square(joined(-z.imag, z.real))),
    complex_asinh=_holomorphic(lambda w, z: _of_complex_asin(-z.imag, z.real)),
    complex_acosh=_holomorphic(lambda w, z: _of_complex_acosh(z.real, z.imag)),
    complex_atanh=_holomorphic(lambda w, z: 1 / _one_less_square(z)),
)
