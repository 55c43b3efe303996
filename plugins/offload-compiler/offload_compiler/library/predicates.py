"""NumPy's tests of what kind of number something is, in the kernel language."""

from typing import Any

import numpy as np

__all__ = ["iscomplex", "iscomplexobj", "isneginf", "isposinf", "isreal", "isrealobj", "isscalar"]


def iscomplex(x: Any) -> Any:
    return np.imag(x) != 0


def isreal(x: Any) -> Any:
    return np.imag(x) == 0


def iscomplexobj(x: Any) -> bool:
    return bool(np.sum(x).dtype.kind == "c")


def isrealobj(x: Any) -> bool:
    return not iscomplexobj(x)


def isscalar(element: Any) -> bool:
    return not (element is None or isinstance(element, (np.ndarray, tuple, list, set, dict)))


def isposinf(x: Any) -> Any:
    return np.equal(x, np.inf)


def isneginf(x: Any) -> Any:
    return np.equal(x, -np.inf)
