"""Jacobi's rotations for eigenvalues, and Hestenes's for singular values.

They stop wherever an element is zero, so their derivatives mean nothing: see `perturbation.py`.
"""

from typing import Any

import numpy as np

from offload_compiler.stdlib.linalg.basics import divided, length, scale_of, square

_MOST_SWEEPS = 40
"""Each about squares the error, so only a matrix with inf or nan takes them all."""


def _rotation(first: Any, second: Any, off: Any) -> tuple[Any, Any]:
    """The cosine and the tangent that make [[first, off], [conj(off), second]] diagonal."""
    half_gap = second / 2 - first / 2
    tangent = divided(off, half_gap + np.copysign(np.hypot(half_gap, abs(off)), half_gap))
    return 1 / np.sqrt(1 + square(tangent)), tangent


def _rotate_columns(matrix: Any, p: int, q: int, cosine: Any, sine: Any) -> None:
    for k in range(len(matrix)):
        left, right = matrix[k, p], matrix[k, q]
        matrix[k, p] = cosine * left - sine.conjugate() * right
        matrix[k, q] = sine * left + cosine * right


def _sweep(matrix: Any, vectors: Any) -> bool:
    """Returns whether anything was left to rotate."""
    has_turned, rounding = False, np.finfo(matrix.real.dtype).eps / 4
    for p in range(len(matrix)):
        for q in range(p + 1, len(matrix)):
            first, second, off = matrix[p, p].real, matrix[q, q].real, matrix[p, q]
            if not abs(off) <= rounding * np.sqrt(abs(first)) * np.sqrt(abs(second)):
                cosine, tangent = _rotation(first, second, off)
                _rotate_columns(matrix, p, q, cosine, tangent * cosine)
                _rotate_columns(matrix.T, p, q, cosine, tangent.conjugate() * cosine)
                _rotate_columns(vectors, p, q, cosine, tangent * cosine)
                shift = (tangent.conjugate() * off).real
                matrix[p, p], matrix[q, q] = first - shift, second + shift
                matrix[p, q] = matrix[q, p] = 0
                has_turned = True
    return has_turned


def diagonalise(matrix: Any) -> tuple[Any, Any, bool]:
    """Of a Hermitian one: the eigenvalues in no order, the vectors, and whether they converged."""
    vectors, sweeps = np.eye(len(matrix), dtype=matrix.dtype), 0
    while sweeps < _MOST_SWEEPS and _sweep(matrix, vectors):
        sweeps += 1
    values = np.empty(len(matrix), matrix.real.dtype)
    for k in range(len(matrix)):
        values[k] = matrix[k, k].real
    return values, vectors, sweeps < _MOST_SWEEPS


def _sweep_columns(columns: Any, turns: Any) -> bool:
    """Returns whether any two were not yet at right angles."""
    epsilon = np.finfo(columns.real.dtype).eps
    has_turned, rounding = False, epsilon * len(columns)
    for p in range(len(turns)):
        for q in range(p + 1, len(turns)):
            first = second = type(epsilon)(0)
            off = columns.dtype.type(0)
            for row in columns:
                first, second = first + square(row[p]), second + square(row[q])
                off += row[p].conjugate() * row[q]
            is_noise = min(first, second) <= epsilon**4  # the greatest element is about 1
            if not (abs(off) <= rounding * np.sqrt(first) * np.sqrt(second) or is_noise):
                cosine, tangent = _rotation(first, second, off)
                _rotate_columns(columns, p, q, cosine, tangent * cosine)
                _rotate_columns(turns, p, q, cosine, tangent * cosine)
                has_turned = True
    return has_turned


def decompose(columns: Any) -> tuple[Any, Any, Any]:
    """Of a matrix that is not wide: U, s and V, greatest first. A column of U is 0 where s is."""
    scale, (height, width) = scale_of(columns), columns.shape
    for at in np.ndindex(height, width):
        if not np.isfinite(columns[at]):
            raise np.linalg.LinAlgError(
                "the singular values did not converge: the matrix holds inf or nan"
            )
        columns[at] = divided(columns[at], scale)
    turns, sweeps = np.eye(width, dtype=columns.dtype), 0
    while _sweep_columns(columns, turns):
        if (sweeps := sweeps + 1) == _MOST_SWEEPS:
            raise np.linalg.LinAlgError("the singular values did not converge")
    values = np.empty(width, columns.real.dtype)
    for k in range(width):
        span = length(columns[:, k])
        values[k] = span * scale
        for row in range(height if span > 0 else 0):
            columns[row, k] = divided(columns[row, k], span)
    order = np.argsort(-values)
    return columns[:, order], values[order], turns[:, order]
