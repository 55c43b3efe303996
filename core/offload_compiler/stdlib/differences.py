"""NumPy's differences and integrals of samples, in the kernel language."""

from typing import Any

import numpy as np

from offload_compiler.stdlib.primitives import Count, normalised, typed

__all__ = ["diff", "trapezoid"]


def _neighbours(a: Any, axis: int) -> tuple[Any, Any]:
    """All but the first along an axis, and all but the last."""
    ahead = (slice(None),) * axis
    return a[(*ahead, slice(1, None))], a[(*ahead, slice(-1))]


def _apart(a: Any, axis: int) -> Any:
    later, earlier = _neighbours(a, axis)
    return later != earlier if a.dtype.kind == "b" else later - earlier


def _as_an_end(end: Any, a: Any, axis: int) -> Any:
    return end if np.ndim(end) else np.full((*a.shape[:axis], 1, *a.shape[axis + 1 :]), end)


def diff(a: Any, n: Count = 1, axis: Any = -1, prepend: Any = None, append: Any = None) -> Any:
    a = typed(a)
    axis = normalised(axis, a.ndim)
    if n < 0:
        raise ValueError("the order of a difference cannot be negative")
    if n == 0:
        return a
    if prepend is not None or append is not None:
        before = () if prepend is None else (_as_an_end(prepend, a, axis),)
        after = () if append is None else (_as_an_end(append, a, axis),)
        a = np.concatenate((*before, a, *after), axis)
    if n == 1:
        return _apart(a, axis)
    differences = _apart(a, axis)
    for _ in range(min(n - 1, differences.shape[axis])):
        earlier = _neighbours(differences, axis)[1]
        earlier[...] = _apart(differences, axis)
        differences = earlier
    return differences.copy()


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0, axis: Any = -1) -> Any:
    y = typed(y)
    axis = normalised(axis, y.ndim)
    if x is not None:
        dx = np.diff(x, axis=0 if np.ndim(x) == 1 else axis - y.ndim)
        if dx.ndim == 1 and axis < y.ndim - 1:
            dx = dx[(slice(None), *(None,) * (y.ndim - 1 - axis))]
    later, earlier = _neighbours(y, axis)
    return np.sum(dx * (later + earlier) / 2.0, axis)
