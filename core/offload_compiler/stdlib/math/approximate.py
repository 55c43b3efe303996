"""What `math="fast"` uses in place of the functions of the same names. Only float32 differs."""

import math
from typing import Any

from offload_compiler.stdlib.math import coefficients as c
from offload_compiler.stdlib.math import error_function, logarithm
from offload_compiler.stdlib.math.floats import at_most, pick
from offload_compiler.stdlib.math.primitives import copysign, fma, polynomial


def erf(x: Any) -> Any:
    """One ratio of polynomials, with no branch."""
    if pick(x, False, True):
        return error_function.erf(x)
    ratio = abs(x) * polynomial(x * x, c.ERF_ABOVE_32) / polynomial(x * x, c.ERF_BELOW_32)
    return copysign(type(x)(1) if abs(x) > c.ERF_RATIO_END else at_most(ratio, 1.0), x)


def log(x: Any) -> Any:
    """Subnormals and special values are a branch, where the precise one selects."""
    if pick(x, True, False) and 2.0**-126 <= x < math.inf:
        k, f = logarithm.split_normal(x)
        return fma(k, c.LN2_32[0], fma(f * f, polynomial(f, c.LOG_32), f))
    return logarithm.log(x)
