"""The functions of `math`, `cmath` and NumPy whose derivatives kernels use too."""

import cmath
import math
from typing import Any

import numpy as np

from offload_compiler.algorithms.elementwise.ufunc import elementwise
from offload_compiler.gradients.primitives import RESULT, NoRule, Wanted
from offload_compiler.gradients.rules.algebra import (
    cast,
    conj,
    dtype_of,
    is_complex,
)
from offload_compiler.gradients.rules.arithmetic import over
from offload_compiler.gradients.rules.chain_rule import (
    carried,
    chain,
    give_up_if_strict,
    past_singularity,
    tangent_past_singularity,
)
from offload_compiler.gradients.rules.declaring import (
    Function,
    modelled,
)
from offload_compiler.gradients.rules.elementwise import by_partials, declare, everywhere
from offload_compiler.stdlib.math.derivatives import RULES
from offload_compiler.stdlib.math.singularities import (
    OF_A_COMPLEX_NUMBER,
    SINGULARITIES,
    is_at_an_end,
)

for _name in "exp exp2 expm1 sin cos tan sinh cosh erf erfc gamma lgamma".split():  # noqa: SIM905
    by_partials(everywhere(_name), RULES[_name])
for _name in ("atan", "atanh"):
    by_partials(everywhere(_name), RULES[_name], is_singular=OF_A_COMPLEX_NUMBER[_name])
by_partials(everywhere("sqrt"), RULES["sqrt"], is_singular=lambda y, x: y == 0)
by_partials(everywhere("tanh"), lambda y, x: (1 / np.cosh(x)) ** 2)


def _of_cube_root(g: Any, wanted: Wanted, result: Any, x: Any) -> Any:
    give_up_if_strict(is_at_an_end(result))
    return (past_singularity(result == 0, g, chain(g, _cube_root_slope(result))),)


def _cube_root_tangent(tangents: Any, result: Any, x: Any) -> Any:
    found = carried(tangents[0], _cube_root_slope(result))
    return tangent_past_singularity(is_at_an_end(result), x, tangents[0] == 0, found)


def _cube_root_slope(result: Any) -> Any:
    return RULES["cbrt"](cast(result, dtype_of(result)), None)[0]


declare(everywhere("cbrt"), 1, _of_cube_root, _cube_root_tangent, [RESULT])


def _logarithm(name: str, base: float, pole: int = 0) -> None:
    """It divides, so that x * log(x) has a gradient in a Gaussian's far tails."""

    def from_pole(x: Any) -> Any:
        return x - pole if pole else x

    def rate(change: Any, x: Any, result: Any) -> Any:
        quotient = over(change, cast(from_pole(x), dtype_of(result)))
        return quotient if base == math.e else quotient / math.log(base)

    def vjp(g: Any, wanted: Wanted, result: Any, x: Any) -> Any:
        give_up_if_strict(is_at_an_end(from_pole(x)))
        return (past_singularity(x == pole, g, rate(g, conj(x), result)),)

    def jvp(tangents: Any, result: Any, x: Any) -> Any:
        return tangent_past_singularity(
            is_at_an_end(from_pole(x)), x, True, rate(tangents[0], x, result)
        )

    declare(everywhere(name), 1, vjp, jvp, [0])


_logarithm("log", math.e)
_logarithm("log1p", math.e, -1)
_logarithm("log2", 2)
_logarithm("log10", 10)


def _inverse(name: str, slope: Function) -> None:
    """On a branch cut, only the result tells the side."""
    of_real = RULES[name]
    by_partials(
        everywhere(name),
        lambda y, x: 1 / slope(y) if is_complex(y) else of_real(y, x),
        is_singular=OF_A_COMPLEX_NUMBER[name],
    )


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
    is_singular=SINGULARITIES["atan2"],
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
