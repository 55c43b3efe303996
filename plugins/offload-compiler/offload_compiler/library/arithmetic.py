"""NumPy's ufuncs that are one expression in its others, in the kernel language."""

from typing import Any

import numpy as np

__all__ = ["divmod", "float_power", "lcm", "reciprocal"]


def divmod(x1: Any, x2: Any, /) -> Any:
    return np.floor_divide(x1, x2), np.remainder(x1, x2)


def float_power(x1: Any, x2: Any, /) -> Any:
    return np.power(np.multiply(x1, np.float64(1)), x2)


def lcm(x1: Any, x2: Any, /) -> Any:
    return np.abs(x1 // np.maximum(np.gcd(x1, x2), 1) * x2)


def reciprocal(x: Any, /) -> Any:
    if np.result_type(x).kind in ("b", "i", "u"):
        raise TypeError("the reciprocal of an integer is an integer; write 1 / x")
    return np.divide(1, x)
