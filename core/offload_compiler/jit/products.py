"""Matrix products go to NumPy's library, in the form that costs it least."""

import math
from typing import Any

import numpy as np

_LARGE = 4096
_SAFE_FACTORS = 1e-8, 1e8
"""Within these, where a product is scaled hardly matters to its range."""


def multiply(left: Any, right: Any) -> Any:
    """A stack times one matrix is one product, where NumPy would make one for each."""
    are_plain = type(left) is np.ndarray and type(right) is np.ndarray
    is_stack = are_plain and left.ndim > 2 and right.ndim == 2 and left.flags.c_contiguous
    if not (is_stack and left.shape[-1] == len(right)):
        return left @ right
    rows = left.reshape(math.prod(left.shape[:-1]), len(right))
    return (rows @ right).reshape(*left.shape[:-1], right.shape[1])


def multiply_scaled(first: Any, second: Any, right: Any) -> Any:
    """`first * second @ right`. A factor is applied to the result, if that is the smaller."""
    factor, left = (first, second) if type(second) is np.ndarray else (second, first)
    is_worthwhile = (
        type(left) is type(right) is np.ndarray
        and isinstance(factor, int | float | np.floating)
        and left.size >= _LARGE
        and _SAFE_FACTORS[0] <= abs(float(factor)) <= _SAFE_FACTORS[1]
        and left.dtype.char in "fdFD"
        and np.result_type(left, factor) == left.dtype == right.dtype
        and left.ndim >= 2
        and right.ndim in (1, 2)
        and (right.ndim == 1 or right.shape[1] <= 2 * len(right))
    )
    if not is_worthwhile:
        return multiply(first * second, right)
    with np.errstate(over="ignore", invalid="ignore"):
        product = multiply(left, right)
        limits, greatest = np.finfo(product.dtype), abs(product).max(initial=0)
    if (
        not limits.tiny / limits.eps**2 < greatest < np.inf
    ):  # the factor might have kept it in range
        return multiply(first * second, right)
    product *= factor
    return product
