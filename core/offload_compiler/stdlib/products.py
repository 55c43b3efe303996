"""NumPy's products that are compositions of simpler ones, in the kernel language."""

from typing import Any

import numpy as np

from offload_compiler.stdlib.joining import with_axes
from offload_compiler.stdlib.primitives import typed

__all__ = ["inner", "kron"]


def inner(a: Any, b: Any) -> Any:
    a, b = typed(a), typed(b)
    if a.ndim == 0 or b.ndim == 0:
        return a * b
    return np.dot(a, b if b.ndim == 1 else np.swapaxes(b, -1, -2))


def kron(a: Any, b: Any) -> Any:
    if np.ndim(a) == 0 or np.ndim(b) == 0:
        return typed(a) * typed(b)
    axes = max(np.ndim(a), np.ndim(b))
    left, right = with_axes(a, axes), with_axes(b, axes)
    blocks = left[(slice(None), None) * axes] * right[(None, slice(None)) * axes]
    return blocks.reshape(tuple(left.shape[k] * right.shape[k] for k in range(axes)))
