"""What every target computes exactly in an instruction or two, and a GPU's estimates.

The bodies are for Python.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np

from offload_compiler.api import bits
from offload_compiler.stdlib.primitives import primitive


@primitive
def sqrt(x: Any) -> Any:
    return np.sqrt(x)


@primitive
def floor(x: Any) -> Any:
    return np.floor(x)


@primitive
def ceil(x: Any) -> Any:
    return np.ceil(x)


@primitive
def trunc(x: Any) -> Any:
    return np.trunc(x)


@primitive
def rint(x: Any) -> Any:
    return np.rint(x)


@primitive
def copysign(x: Any, y: Any) -> Any:
    return np.copysign(x, y)


@primitive
def fma(x: Any, y: Any, z: Any) -> Any:
    return bits.fma(x, y, z)


@primitive
def polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """By Horner's rule with `fma`. The constant term comes first."""
    result = type(x)(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        result = fma(result, x, coefficient)
    return result


@primitive
def is_constant(x: Any) -> bool:
    return False


@primitive
def exp2_estimate(x: Any) -> Any:
    return np.exp2(x)


@primitive
def log2_estimate(x: Any) -> Any:
    return np.log2(x)


@primitive
def sin_estimate(x: Any) -> Any:
    return np.sin(x)


@primitive
def cos_estimate(x: Any) -> Any:
    return np.cos(x)


@primitive
def sqrt_estimate(x: Any) -> Any:
    return np.sqrt(x)


@primitive
def reciprocal_estimate(x: Any) -> Any:
    return 1 / x
