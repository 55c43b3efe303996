"""The gamma function and its logarithm, `sinc` and `logaddexp`."""

import math
from typing import Any

from offload_compiler.stdlib.math.basic import maximum
from offload_compiler.stdlib.math.exponential import exp
from offload_compiler.stdlib.math.floats import pick, two_sum
from offload_compiler.stdlib.math.logarithm import log, log1p
from offload_compiler.stdlib.math.power import power
from offload_compiler.stdlib.math.primitives import copysign, floor, polynomial, rint
from offload_compiler.stdlib.math.trigonometric import sin

_STIRLING = (1 / 12, -1 / 360, 1 / 1260, -1 / 1680, 1 / 1188, -691 / 360360, 1 / 156)
_ROOT_OF_TAU = math.sqrt(math.tau)
_LOG_ROOT_OF_TAU, _LOG_PI = math.log(_ROOT_OF_TAU), math.log(math.pi)


def _shifted(x: Any) -> tuple[Any, Any, Any]:
    """For x > 0: a y at which Stirling's series holds, and p and s such that
    gamma(x) = sqrt(2 pi) y**(y - 1/2) exp(s - y) / p.
    """
    product, steps = type(x)(1), type(x)(0)
    while x + steps < pick(x, 4, 10):
        product *= x + steps
        steps += 1
    y, lost = two_sum(x, steps)
    return y, product, polynomial(1 / (y * y), _STIRLING) / y + lost * (log(y) - 0.5 / y)


def _sin_pi(x: Any) -> Any:
    whole = rint(x)
    sine = sin((x - whole) * math.pi)
    return sine if whole == 2 * floor(whole / 2) else -sine


def gamma(x: Any) -> Any:
    a = abs(x)
    if a > pick(x, 50, 200) or not a > pick(x, 1e-10, 1e-20):
        if a < 1 or x != x:
            return 1 / x
        is_pole = x < 0 and x == floor(x)
        return x * math.nan if is_pole else x * math.inf if x > 0 else copysign(a * 0, _sin_pi(x))
    if x == floor(x) and a <= pick(x, 14, 23):  # these factorials are exact
        factorial = type(x)(1 if x > 0 else math.nan)
        while a > 2:
            a -= 1
            factorial *= a
        return factorial
    y, product, rest = _shifted(a)
    half = power(y, (y - 0.5) / 2)  # the whole power could overflow where the result does not
    other_half = half * exp(-y) * exp(rest) * _ROOT_OF_TAU / product
    if x > 0:
        return other_half * half
    return x * math.nan if x == floor(x) else math.pi / (a * _sin_pi(x)) / other_half / half


def lgamma(x: Any) -> Any:
    a = abs(x)
    if a == math.inf or (x <= 0 and x == floor(x)):
        return type(x)(math.inf)
    if a < pick(x, 1e-10, 1e-20):
        return -log(a)
    if a < 15:  # where the series' terms would cancel
        return log(abs(gamma(x)))
    y, _, rest = _shifted(a)
    result = (y - 0.5) * (log(y) - 1) + (_LOG_ROOT_OF_TAU - 0.5 + rest)
    return _LOG_PI - log(abs(a * _sin_pi(x))) - result if x < 0 else result


def sinc(x: Any) -> Any:
    return type(x)(1) if x == 0 else sin(math.pi * x) / (math.pi * x)


def logaddexp(x: Any, y: Any) -> Any:
    return x + 0.6931471805599453 if x == y else maximum(x, y) + log1p(exp(-abs(x - y)))
