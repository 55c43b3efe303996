"""NumPy's tests of a whole array, in the kernel language."""

from typing import Any

import numpy as np

from offload_compiler.stdlib.primitives import typed

__all__ = ["allclose", "array_equal", "iscomplexobj", "isrealobj"]


def iscomplexobj(x: Any) -> bool:
    return bool(typed(x).dtype.kind == "c")


def isrealobj(x: Any) -> bool:
    return not iscomplexobj(x)


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return bool(np.all(np.isclose(a, b, rtol, atol, equal_nan)))


def array_equal(a1: Any, a2: Any, equal_nan: Any = False) -> Any:
    if np.ndim(a1) != np.ndim(a2) or np.shape(a1) != np.shape(a2):
        return False
    a, b = typed(a1), typed(a2)
    return bool(np.all((a == b) | ((a != a) & (b != b))) if equal_nan else np.all(a == b))
