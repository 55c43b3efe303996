"""What every target computes exactly in an instruction or two, and a GPU's estimates.

The bodies are for Python.
"""

from collections.abc import Callable, Sequence
from typing import Any, TypeVar

import numpy as np

from offload_compiler.api import bits
from offload_compiler.api.callables import mark_intrinsic

F = TypeVar("F", bound=Callable[..., Any])


def _primitive(function: F) -> F:
    mark_intrinsic(function, f"primitive.{function.__name__}")
    return function


@_primitive
def sqrt(x: Any) -> Any:
    return np.sqrt(x)


@_primitive
def floor(x: Any) -> Any:
    return np.floor(x)


@_primitive
def ceil(x: Any) -> Any:
    return np.ceil(x)


@_primitive
def trunc(x: Any) -> Any:
    return np.trunc(x)


@_primitive
def rint(x: Any) -> Any:
    return np.rint(x)


@_primitive
def copysign(x: Any, y: Any) -> Any:
    return np.copysign(x, y)


@_primitive
def fma(x: Any, y: Any, z: Any) -> Any:
    return bits.fma(x, y, z)


@_primitive
def polynomial(x: Any, coefficients: Sequence[float]) -> Any:
    """By Horner's rule with `fma`. The constant term comes first."""
    result = type(x)(coefficients[-1])
    for coefficient in coefficients[-2::-1]:
        result = fma(result, x, coefficient)
    return result


@_primitive
def is_constant(x: Any) -> bool:
    return False


@_primitive
def exp2_estimate(x: Any) -> Any:
    return np.exp2(x)


@_primitive
def log2_estimate(x: Any) -> Any:
    return np.log2(x)


@_primitive
def sin_estimate(x: Any) -> Any:
    return np.sin(x)


@_primitive
def cos_estimate(x: Any) -> Any:
    return np.cos(x)


@_primitive
def sqrt_estimate(x: Any) -> Any:
    return np.sqrt(x)


@_primitive
def reciprocal_estimate(x: Any) -> Any:
    return 1 / x
