"""NumPy's functions on the diagonals and the triangles of a matrix, in the kernel language."""

from typing import Any

import numpy as np

__all__ = ["diag", "diagonal", "tri", "tril_indices", "triu_indices"]


def diagonal(a: Any, offset: Any = 0) -> Any:
    """A copy, where NumPy gives a view that cannot be written."""
    rows, columns = np.shape(a)
    first_row, first_column = max(-offset, 0), max(offset, 0)
    found = np.empty(max(min(rows - first_row, columns - first_column), 0), np.asarray(a).dtype)
    for k in range(len(found)):
        found[k] = a[first_row + k, first_column + k]
    return found


def diag(v: Any, k: Any = 0) -> Any:
    if (v := np.asarray(v)).ndim > 1:
        return diagonal(v, k)
    made = np.zeros((len(v) + abs(k), len(v) + abs(k)), v.dtype)
    for at in range(len(v)):
        made[at + max(-k, 0), at + max(k, 0)] = v[at]
    return made


def tri(N: Any, M: Any = None, k: Any = 0, dtype: Any = float) -> Any:
    return np.tril(np.ones((N, N if M is None else M), dtype), k)


def tril_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(tri(n, m, k, np.bool_))


def triu_indices(n: Any, k: Any = 0, m: Any = None) -> Any:
    return np.nonzero(~tri(n, m, k - 1, np.bool_))
