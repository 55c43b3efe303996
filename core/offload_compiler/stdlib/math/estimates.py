"""What `math="fast"` uses on a GPU, whose hardware estimates these. Only float32 differs."""

import math
from typing import Any

from offload_compiler.stdlib.math import coefficients as c
from offload_compiler.stdlib.math import (
    error_function,
    exponential,
    logarithm,
    primitives,
    trigonometric,
)
from offload_compiler.stdlib.math.floats import at_most, pick
from offload_compiler.stdlib.math.power import power as precise_power
from offload_compiler.stdlib.math.primitives import (
    copysign,
    cos_estimate,
    exp2_estimate,
    is_constant,
    log2_estimate,
    polynomial,
    reciprocal_estimate,
    rint,
    sin_estimate,
    sqrt_estimate,
)

_LN2, _LOG10_2 = math.log(2), math.log10(2)


def _is_single(x: Any) -> Any:
    return pick(x, True, False)


def sqrt(x: Any) -> Any:
    return sqrt_estimate(x) if _is_single(x) else primitives.sqrt(x)


def exp(x: Any) -> Any:
    return exp2_estimate(x * (1 / _LN2)) if _is_single(x) else exponential.exp(x)


def exp2(x: Any) -> Any:
    return exp2_estimate(x) if _is_single(x) else exponential.exp2(x)


def log(x: Any) -> Any:
    return log2_estimate(x) * _LN2 if _is_single(x) else logarithm.log(x)


def log2(x: Any) -> Any:
    return log2_estimate(x) if _is_single(x) else logarithm.log2(x)


def log10(x: Any) -> Any:
    return log2_estimate(x) * _LOG10_2 if _is_single(x) else logarithm.log10(x)


def sin(x: Any) -> Any:
    return sin_estimate(x) if _is_single(x) else trigonometric.sin(x)


def cos(x: Any) -> Any:
    return cos_estimate(x) if _is_single(x) else trigonometric.cos(x)


def tan(x: Any) -> Any:
    if _is_single(x):
        return sin_estimate(x) * reciprocal_estimate(cos_estimate(x))
    return trigonometric.tan(x)


def erf(x: Any) -> Any:
    if not _is_single(x):
        return error_function.erf(x)
    below = reciprocal_estimate(polynomial(x * x, c.ERF_BELOW_32))
    ratio = abs(x) * polynomial(x * x, c.ERF_ABOVE_32) * below
    return copysign(type(x)(1) if abs(x) > c.ERF_RATIO_END else at_most(ratio, 1.0), x)


def power(x: Any, y: Any) -> Any:
    if not _is_single(x) or (is_constant(y) and (y == 1 or y == 2 or y == 3 or y == 4 or y == -1)):
        return precise_power(x, y)
    is_whole = rint(y) == y
    size = exp2_estimate(y * log2_estimate(abs(x) if is_whole else x))
    is_odd = is_whole & (rint(0.5 * y) != 0.5 * y)
    return type(x)(1) if y == 0 else copysign(size, x) if is_odd else size
