"""Of real symmetric matrices, by Jacobi's rotations, in the kernel language."""

from typing import Any, NamedTuple

import numpy as np

__all__ = ["eigh", "eigvalsh"]

MOST_SWEEPS = 40
"""Each about squares the error, so only a matrix with inf or nan takes them all."""


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


def rotate_columns(matrix: Any, p: int, q: int, cosine: Any, sine: Any) -> None:
    for k in range(len(matrix)):
        left, right = matrix[k, p], matrix[k, q]
        matrix[k, p], matrix[k, q] = cosine * left - sine * right, sine * left + cosine * right


def _sweep(matrix: Any, vectors: Any) -> bool:
    """Returns whether anything was left to rotate."""
    has_turned, rounding = False, np.finfo(matrix.dtype).eps / 4
    for p in range(len(matrix)):
        for q in range(p + 1, len(matrix)):
            first, second, off = matrix[p, p], matrix[q, q], matrix[p, q]
            if not abs(off) <= rounding * np.sqrt(abs(first)) * np.sqrt(abs(second)):
                half_gap = second / 2 - first / 2
                tangent = off / (half_gap + np.copysign(np.hypot(half_gap, off), half_gap))
                cosine = 1 / np.sqrt(1 + tangent * tangent)
                rotate_columns(matrix, p, q, cosine, tangent * cosine)
                rotate_columns(matrix.T, p, q, cosine, tangent * cosine)
                rotate_columns(vectors, p, q, cosine, tangent * cosine)
                matrix[p, p], matrix[q, q] = first - tangent * off, second + tangent * off
                matrix[p, q] = matrix[q, p] = 0
                has_turned = True
    return has_turned


def eigh(a: Any) -> Any:
    """Like NumPy's, it reads only the lower triangle."""
    rows, columns = np.shape(a)
    if rows != columns:
        raise ValueError("the matrix is not square")
    matrix = ((np.tril(a) + np.tril(a, -1).T) * 1.0).copy()
    vectors, sweeps = np.eye(rows, dtype=matrix.dtype), 0
    while _sweep(matrix, vectors):
        if (sweeps := sweeps + 1) == MOST_SWEEPS:
            raise ValueError("the eigenvalues did not converge; the matrix may hold inf or nan")
    values = np.diag(matrix)
    order = np.argsort(values)
    return EighResult(values[order].copy(), vectors[:, order].copy())


def eigvalsh(a: Any) -> Any:
    return eigh(a).eigenvalues
