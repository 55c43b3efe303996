"""The functions of `math`, `cmath` and NumPy whose derivatives kernels use too."""

import cmath
import math
from typing import Any

import numpy as np

from offload_compiler.algorithms.elementwise.ufunc import elementwise
from offload_compiler.gradients.primitives import NoRule
from offload_compiler.gradients.rules.algebra import (
    cast,
    conj,
    dtype_of,
    is_complex,
)
from offload_compiler.gradients.rules.arithmetic import over
from offload_compiler.gradients.rules.declaring import (
    Function,
    modelled,
)
from offload_compiler.gradients.rules.elementwise import by_partials, declare, everywhere
from offload_compiler.stdlib.math.derivatives import RULES

for _name in "sqrt cbrt exp exp2 expm1 log1p sin cos tan atan sinh cosh".split():  # noqa: SIM905
    by_partials(everywhere(_name), RULES[_name])
for _name in ("atanh", "erf", "erfc", "gamma", "lgamma"):
    by_partials(everywhere(_name), RULES[_name])
by_partials(everywhere("tanh"), lambda y, x: (1 / np.cosh(x)) ** 2)


def _logarithm(name: str, base: float) -> None:
    """It divides, so that x * log(x) has a gradient in a Gaussian's far tails."""

    def rate(change: Any, x: Any, result: Any) -> Any:
        quotient = over(change, cast(x, dtype_of(result)))
        return quotient if base == math.e else quotient / math.log(base)

    declare(
        everywhere(name),
        1,
        lambda g, wanted, result, x: (rate(g, conj(x), result),),
        lambda tangents, result, x: rate(tangents[0], x, result),
        [0],
    )


_logarithm("log", math.e)
_logarithm("log2", 2)
_logarithm("log10", 10)


def _inverse(name: str, slope: Function) -> None:
    """On a branch cut, only the result tells the side."""
    of_real = RULES[name]
    by_partials(everywhere(name), lambda y, x: 1 / slope(y) if is_complex(y) else of_real(y, x))


_inverse("asin", np.cos)
_inverse("acos", lambda y: -np.sin(y))
_inverse("asinh", np.cosh)
_inverse("acosh", np.sinh)


@modelled(math.log, cmath.log)
def _log_to_base(x: Any, base: Any, /) -> Any:
    return np.log(x + 0j) / np.log(base + 0j)


by_partials(
    [np.arctan2, math.atan2],
    lambda y, rise, run: RULES["atan2"](None, rise, run)[0],
    lambda y, rise, run: RULES["atan2"](None, rise, run)[1],
)
by_partials(
    [np.logaddexp],
    lambda y, a, b: RULES["logaddexp"](None, a, b)[0],
    lambda y, a, b: RULES["logaddexp"](None, a, b)[1],
)


@modelled(np.logaddexp2)
def _logaddexp2(x1: Any, x2: Any, /) -> Any:
    return np.logaddexp(x1 * math.log(2), x2 * math.log(2)) / math.log(2)


_SINC = RULES["sinc"]


@elementwise
def _sinc_slope(y: Any, x: Any) -> Any:
    return _SINC(y, x)[0]


def _of_sinc(y: Any, x: Any) -> Any:
    if is_complex(x):
        raise NoRule("sinc() of a complex number has no gradient", "write it with np.sin")
    return _sinc_slope(y, x)


by_partials([np.sinc], _of_sinc)
