"""More of `np.linalg`, by reflections and by elimination, in the kernel language."""

from typing import Any, NamedTuple

import numpy as np

__all__ = ["matrix_power", "qr", "slogdet"]


class QRResult(NamedTuple):
    Q: Any
    R: Any


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


def _square(a: Any) -> Any:
    rows, columns = np.shape(a)
    if rows != columns:
        raise ValueError("the matrix is not square")
    return np.array(a)


def matrix_power(a: Any, n: int) -> Any:
    base = _square(a)
    if n < 0:
        if base.dtype.kind in ("b", "i", "u"):
            raise ValueError("a negative power takes a matrix of floats in a kernel")
        base[:] = np.linalg.inv(base)
    product, left = np.eye(len(base), dtype=base.dtype), abs(n)
    while left:
        if left & 1:
            product[:] = (product @ base).copy()
        if left := left >> 1:
            base[:] = (base @ base).copy()
    return product


def slogdet(a: Any) -> Any:
    matrix = (_square(a) * 1.0).copy()
    sign, total = matrix.dtype.type(1), np.abs(matrix.dtype.type(0))
    for column in range(len(matrix)):
        best = column + np.argmax(np.abs(matrix[column:, column]))
        if best != column:
            sign = -sign
            for k in range(column, len(matrix)):
                matrix[column, k], matrix[best, k] = matrix[best, k], matrix[column, k]
        if (pivot := matrix[column, column]) == 0:
            return SlogdetResult(pivot, total - np.inf)
        sign, total = sign * (pivot / abs(pivot)), total + np.log(abs(pivot))
        for row in range(column + 1, len(matrix)):
            factor = matrix[row, column] / pivot
            for k in range(column + 1, len(matrix)):
                matrix[row, k] -= factor * matrix[column, k]
    return SlogdetResult(sign, total)


def _reflect(block: Any, below: Any, weight: Any) -> None:
    """In the plane whose normal is 1 and then `below`."""
    for column in block.T:
        along = weight * (column[0] + np.vdot(below, column[1:]))
        column[0] -= along
        for k in range(len(below)):
            column[k + 1] -= along * below[k]


def qr(a: Any) -> Any:
    """By Householder's reflections, with LAPACK's signs."""
    rows, columns = np.shape(a)
    work, count = (np.asarray(a) * 1.0).copy(), min(rows, columns)
    weights, turns = np.zeros(count, work.dtype), np.eye(rows, count, dtype=work.dtype)
    for k in range(count):
        top, below = work[k, k], work[k + 1 :, k]
        if top.imag != 0 or np.any(below != 0):
            scale = np.max(np.abs(work[k:, k]))  # so that no square overflows
            length = -np.copysign(scale * np.linalg.norm(work[k:, k] / scale), top.real)
            weights[k], work[k, k] = (length - top) / length, length
            for row in range(len(below)):
                below[row] /= top - length
            _reflect(work[k:, k + 1 :], below, np.conjugate(weights[k]))
    for k in range(count - 1, -1, -1):
        _reflect(turns[k:, k:], work[k + 1 :, k], weights[k])
    return QRResult(turns, np.triu(work[:count]))
