"""NumPy's functions on how an array lies in memory, in the kernel language."""

from typing import Any

import numpy as np

from offload_compiler.stdlib.joining import with_axes

__all__ = ["ascontiguousarray"]


def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    a = with_axes(np.asarray(a, dtype), 1)
    is_dense, step = True, a.itemsize
    for extent, stride in zip(a.shape[::-1], a.strides[::-1], strict=True):
        is_dense, step = is_dense and (extent == 1 or stride == step), step * extent
    return a if is_dense else a.copy()
