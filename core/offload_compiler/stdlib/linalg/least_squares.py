"""What follows from the singular values that are not negligible. `kind` is the results' type."""

from typing import Any

import numpy as np

from offload_compiler.stdlib.linalg import perturbation
from offload_compiler.stdlib.linalg.basics import adjoint, product, square
from offload_compiler.stdlib.linalg.jacobi import decompose
from offload_compiler.stdlib.linalg.spectra import change_of, singular_values, still, upright
from offload_compiler.stdlib.primitives import derivative_order


def _above(values: Any, share: Any) -> Any:
    """Which are more than this share of the greatest."""
    if values.itemsize < 8:  # the shares that suit float64 would keep float32's rounding errors
        share = max(share, 2 * len(values) * np.finfo(values.dtype).eps)
    is_kept = np.empty(len(values), np.bool_)
    for k in range(len(values)):
        is_kept[k] = values[k] > values.dtype.type(share) * values[0]
    return is_kept


def _inverse_factors(a: Any, share: Any) -> Any:
    """L and R such that the pseudo-inverse is R @ adjoint(L); the singular values; the rank."""
    tall = upright(a)
    left, values, right = decompose(still(tall))
    is_kept = _above(values, share)
    if derivative_order():
        left, right = perturbation.inverse_factors(left, values, right, change_of(tall), is_kept)
    else:
        right[:] = np.where(is_kept, right / values, 0)
    if len(a) < a.shape[1]:
        left, right = right, left
    return left, right, values, np.count_nonzero(is_kept)


def matrix_rank(a: Any, tol: Any, rtol: Any, kind: Any) -> Any:
    _, values, _ = decompose(still(upright(a)))
    if tol is not None:
        return np.sum(values.astype(kind) > tol)
    return np.sum(_above(values, max(a.shape) * np.finfo(kind).eps if rtol is None else rtol))


def pinv(a: Any, share: Any, kind: Any) -> Any:
    left, right, _, _ = _inverse_factors(
        a, max(a.shape) * np.finfo(kind).eps if share is None else share
    )
    return product(right, adjoint(left))


def lstsq(a: Any, b: Any, rcond: Any, kind: Any) -> Any:
    epsilon, (height, width) = np.finfo(a.real.dtype).eps, a.shape
    share = epsilon * max(height, width) if rcond is None else type(epsilon)(rcond)
    left, right, values, rank = _inverse_factors(a.copy(), share if 0 < share < 1 else epsilon / 2)
    if derivative_order():
        values = singular_values(a, kind)
    sides = b if b.ndim == 2 else b[:, None]
    solution = product(right, product(adjoint(left), sides))
    fitted, residuals = product(a, solution), np.zeros(sides.shape[1], kind)
    for k in range(len(residuals)):
        residuals[k] = np.sum(square(sides[:, k] - fitted[:, k]))
    kept = len(residuals) if rank == width < height else 0
    return solution if b.ndim == 2 else solution[:, 0], residuals[:kept], np.int32(rank), values
