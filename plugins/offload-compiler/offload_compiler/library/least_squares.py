"""Singular values of real matrices, by Hestenes's rotations, in the kernel language."""

from typing import Any, NamedTuple

import numpy as np

from offload_compiler.library.eigenvalues import MOST_SWEEPS, rotate_columns

__all__ = ["lstsq", "matrix_rank", "pinv", "svd"]


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


def _sweep(columns: Any, turns: Any) -> bool:
    """Returns whether any two columns were not yet at right angles."""
    has_turned, rounding = False, np.finfo(columns.dtype).eps * len(columns)
    for p in range(len(turns)):
        for q in range(p + 1, len(turns)):
            left, right = columns[:, p], columns[:, q]
            first, second, off = left @ left, right @ right, left @ right
            is_noise = min(first, second) <= rounding**4  # the greatest element was made 1
            if not (abs(off) <= rounding * np.sqrt(first * second) or is_noise):
                half_gap = (second - first) / 2
                tangent = off / (half_gap + np.copysign(np.hypot(half_gap, off), half_gap))
                cosine = 1 / np.sqrt(1 + tangent * tangent)
                rotate_columns(columns, p, q, cosine, tangent * cosine)
                rotate_columns(turns, p, q, cosine, tangent * cosine)
                has_turned = True
    return has_turned


def _decompose(a: Any) -> Any:
    """U, s and V, in no order, such that `a == (U * s) @ V.T`."""
    if np.iscomplexobj(a) or not np.all(np.isfinite(a)):
        raise ValueError("the matrix must be real and finite")
    _, width = np.shape(a)
    scale = np.max(np.abs(a)) * 1.0 or 1.0  # so that no square overflows
    columns = (np.asarray(a) / scale).copy()
    turns, sweeps = np.eye(width, dtype=columns.dtype), 0
    while _sweep(columns, turns):
        if (sweeps := sweeps + 1) == MOST_SWEEPS:
            raise ValueError("the singular values did not converge")
    lengths = np.sqrt(np.sum(columns * columns, 0)).copy()
    columns /= np.where(lengths > 0, lengths, 1)
    return columns, (lengths * scale).copy(), turns


def _inverted(values: Any, share: Any) -> Any:
    """Zero for those that are at most this share of the greatest."""
    return np.where(values > share * values.max(), 1 / values, 0).copy()


def _rounding(a: Any, values: Any) -> Any:
    return np.finfo(values.dtype).eps * max(np.shape(a))


def matrix_rank(A: Any, tol: Any = None) -> Any:
    _, values, _ = _decompose(A)
    return np.sum(values > (_rounding(A, values) * values.max() if tol is None else tol))


def pinv(a: Any, rcond: Any = 1e-15) -> Any:
    left, values, right = _decompose(a)
    return (right * _inverted(values, rcond)) @ left.T


def lstsq(a: Any, b: Any, rcond: Any = None) -> Any:
    left, values, right = _decompose(a)
    (height, width), sides = np.shape(a), np.asarray(b)
    share = _rounding(a, values) if rcond is None else rcond
    inverses = _inverted(values, share if share >= 0 else np.finfo(values.dtype).eps)
    solution = ((right * inverses) @ (left.T @ sides)).copy()
    rank, misfit = np.count_nonzero(inverses), (sides - np.asarray(a) @ solution).copy()
    residuals = np.atleast_1d(np.sum(misfit * misfit, 0)).copy()
    kept = len(residuals) if rank == width < height else 0
    return solution, residuals[:kept], np.int32(rank), np.sort(values)[::-1][: min(height, width)]


def svd(a: Any, full_matrices: bool = True, compute_uv: bool = True) -> Any:
    left, values, right = _decompose(a)
    (height, width), order = np.shape(a), np.argsort(-values)
    count = min(height, width)
    if not compute_uv:
        return values[order[:count]].copy()
    # Reflections complete the basis, where singular values are zero or missing.
    padded = np.zeros((height, height if full_matrices else count), left.dtype)
    padded[:, :count] = left[:, order[:count]]
    basis, triangle = np.linalg.qr(padded)
    return SVDResult(
        np.where(np.diag(triangle) < 0, -basis, basis).copy(),
        values[order[:count]].copy(),
        right.T[order[: width if full_matrices else count]].copy(),
    )
