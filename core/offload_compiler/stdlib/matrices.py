"""NumPy's functions on the diagonals and the triangles of a matrix, in the kernel language."""

from typing import Any

import numpy as np

from offload_compiler.stdlib.primitives import Count, flat, last_diagonal, refuse, typed

__all__ = [
    "diag",
    "diagonal",
    "fill_diagonal",
    "trace",
    "tri",
    "tril",
    "tril_indices",
    "triu",
    "triu_indices",
]


def diagonal(a: Any, offset: Count = 0, axis1: Any = 0, axis2: Any = 1) -> Any:
    if np.ndim(a) < 2:
        refuse("an array with fewer than two axes")
    turned = np.moveaxis(a, (axis1, axis2), (-2, -1))
    offset = max(offset, -turned.shape[-2])
    return last_diagonal(turned[..., max(-offset, 0) :, max(offset, 0) :])


def trace(a: Any, offset: Count = 0, axis1: Any = 0, axis2: Any = 1, dtype: Any = None) -> Any:
    return np.sum(diagonal(a, offset, axis1, axis2), -1, dtype)


def diag(v: Any, k: Count = 0) -> Any:
    if (v := typed(v)).ndim == 2:
        return diagonal(v, k)
    if v.ndim != 1:
        refuse("an array that has neither one axis nor two", "use np.diagonal()")
    made = np.zeros((len(v) + abs(k), len(v) + abs(k)), v.dtype)
    for at in range(len(v)):
        made[at + max(-k, 0), at + max(k, 0)] = v[at]
    return made


def fill_diagonal(a: Any, val: Any) -> None:
    if np.ndim(a) < 2:
        refuse("an array with fewer than two axes")
    if a.ndim > 2 and min(a.shape) != max(a.shape):
        raise ValueError("with more than two axes, all must be as long")
    values = flat(np.array(val, a.dtype))
    for k in range(min(a.shape) if len(values) else 0):
        a[(k,) * a.ndim] = values[k % len(values)]


def _is_below(rows: int, columns: int, k: int) -> Any:
    """Whether each place is on the diagonal `k` or below it."""
    return np.arange(columns) - np.arange(rows)[:, None] <= k


def tri(N: Count, M: Count = None, k: Count = 0, dtype: Any = float) -> Any:
    return np.array(_is_below(N, N if M is None else M, k), dtype)


def _last_two(m: Any) -> tuple[int, int]:
    if m.ndim == 0:
        refuse("a number")
    return (len(m), len(m)) if m.ndim == 1 else m.shape[-2:]


def tril(m: Any, k: Count = 0) -> Any:
    m = typed(m)
    return np.where(_is_below(*_last_two(m), k), m, typed(0, m.dtype))


def triu(m: Any, k: Count = 0) -> Any:
    m = typed(m)
    return np.where(_is_below(*_last_two(m), max(k, -(1 << 62)) - 1), typed(0, m.dtype), m)


def tril_indices(n: Count, k: Count = 0, m: Count = None) -> Any:
    return np.nonzero(tri(n, m, k, np.bool_))


def triu_indices(n: Count, k: Count = 0, m: Count = None) -> Any:
    return np.nonzero(~tri(n, m, max(k, -(1 << 62)) - 1, np.bool_))
