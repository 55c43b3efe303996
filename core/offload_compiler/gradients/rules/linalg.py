"""Solutions, inverses, determinants and triangular factors, of stacks of matrices."""

import contextlib
import math
from typing import Any

import numpy as np

from offload_compiler.gradients.primitives import RESULT, NoRule, Wanted
from offload_compiler.gradients.rules.algebra import adjoint, as_array, conj, is_complex, real
from offload_compiler.gradients.rules.declaring import constant, modelled, plain, primitive

constant(np.linalg.matrix_rank)


def diagonal(matrices: Any) -> Any:
    return np.diagonal(matrices, 0, -2, -1)


def diagonal_matrix(values: Any) -> Any:
    return np.where(np.eye(values.shape[-1], dtype=bool), values[..., None], 0)


def mirrored(matrices: Any, is_upper: bool = False) -> Any:
    """What one triangle stands for."""
    beside = np.triu(matrices, 1) if is_upper else np.tril(matrices, -1)
    return beside + adjoint(beside) + diagonal_matrix(real(diagonal(matrices)))


def folded(g: Any, is_upper: bool = False) -> Any:
    """The adjoint of `mirrored`."""
    both = g + adjoint(g)
    beside = np.triu(both, 1) if is_upper else np.tril(both, -1)
    return beside + diagonal_matrix(real(diagonal(g)))


@plain
def noise_in(values: Any) -> Any:
    """Of eigenvalues or singular values: how far rounding may have moved them."""
    sizes = np.abs(np.asarray(values))
    eps = np.finfo(sizes.dtype).eps
    return 8 * sizes.shape[-1] * eps * sizes.max(-1, keepdims=True, initial=0)


def _solved_tangent(tangents: Any, x: Any, a: Any, b: Any) -> Any:
    (da, db), is_vector = tangents, b.ndim == 1
    rest = 0 if db is None else db[:, None] if is_vector else db
    rest = rest if da is None else rest - da @ (x[..., None] if is_vector else x)
    found = np.linalg.solve(a, rest)
    return found[..., 0] if is_vector else found


@primitive(np.linalg.solve, needs=lambda wanted: [0] + [RESULT] * wanted[0], jvp=_solved_tangent)
def _of_solve(g: Any, wanted: Wanted, x: Any, a: Any, b: Any, /) -> Any:
    is_vector = b.ndim == 1
    by_b = np.linalg.solve(adjoint(a), g[..., None] if is_vector else g)
    by_a = -by_b @ adjoint(x[..., None] if is_vector else x) if wanted[0] else None
    return by_a, by_b[..., 0] if is_vector else by_b


@primitive(np.linalg.inv, needs=[RESULT], jvp=lambda tangents, y, a: -y @ tangents[0] @ y)
def _of_inv(g: Any, wanted: Wanted, inverse: Any, a: Any, /) -> Any:
    return (-adjoint(inverse) @ g @ adjoint(inverse),)


@modelled(np.linalg.tensorsolve)
def _tensorsolve(a: Any, b: Any, /) -> Any:
    return np.linalg.solve(a.reshape(b.size, b.size), np.ravel(b)).reshape(a.shape[b.ndim :])


@modelled(np.linalg.tensorinv)
def _tensorinv(a: Any, /, ind: int = 2) -> Any:
    inverse = np.linalg.inv(a.reshape(math.prod(a.shape[:ind]), -1))
    return inverse.reshape(a.shape[ind:] + a.shape[:ind])


@plain
def _regularising(a: Any) -> tuple[Any, int]:
    """A small matrix whose multiples make `a` regular, and its rank. That is mostly 0."""
    a = np.asarray(a)
    a = np.where(np.isfinite(a), a, 0)
    rows = np.abs(a).max(-1, keepdims=True, initial=0)
    rows += rows == 0
    columns = np.abs(a / rows).max(-2, keepdims=True, initial=0)
    scales = rows * (columns + (columns == 0))
    least = np.finfo(a.dtype).eps ** (1 / 3)
    with contextlib.suppress(np.linalg.LinAlgError):
        if np.all(np.abs(np.linalg.inv(a / scales)) < 1 / least):
            return None, 0
    left, values, right = np.linalg.svd(a / scales)
    is_small = values < least
    shift = (left * (4 * least * is_small)[..., None, :]).astype(a.dtype) @ right
    return shift * scales, int(is_small.sum(-1).max(initial=0))


def _adjugate(a: Any) -> Any:
    """Along a matrix of rank r it is a polynomial of degree r, and so its own mean on a circle."""
    shift, rank = _regularising(a)
    found = 0
    for k in range(rank + 1):
        shifted = a + shift * np.exp(2j * np.pi * k / (rank + 1)) if rank else a
        found = found + np.linalg.det(shifted)[..., None, None] * np.linalg.inv(shifted)
    return (found if is_complex(a) else real(found)) / (rank + 1)


def _det_tangent(tangents: Any, result: Any, a: Any) -> Any:
    return np.sum(_adjugate(a).mT * tangents[0], (-2, -1))


@primitive(np.linalg.det, needs=[0], jvp=_det_tangent)
def _of_det(g: Any, wanted: Wanted, result: Any, a: Any, /) -> Any:
    return (as_array(g)[..., None, None] * adjoint(_adjugate(a)),)


@primitive(np.linalg.slogdet)
def _of_slogdet(g: Any, wanted: Wanted, result: Any, a: Any, /) -> Any:
    (by_sign, by_log), sign = g, result[0]
    if np.any(sign == 0):
        raise NoRule("slogdet() of a singular matrix has no gradient", "use np.linalg.det")
    factor = 0.0 if by_log is None else by_log
    if by_sign is not None and is_complex(a):
        factor = factor + 1j * (by_sign * conj(sign)).imag
    return (as_array(factor)[..., None, None] * adjoint(np.linalg.inv(a)),)


def _lower_half(matrices: Any) -> Any:
    return np.tril(matrices, -1) + diagonal_matrix(real(diagonal(matrices)) / 2)


@primitive(np.linalg.cholesky, needs=[RESULT])
def _of_cholesky(g: Any, wanted: Wanted, factor: Any, a: Any, /, *, upper: bool = False) -> Any:
    lower, g = (adjoint(factor), adjoint(g)) if upper else (factor, g)
    half = np.linalg.solve(adjoint(lower), _lower_half(adjoint(lower) @ g))
    return (folded(np.linalg.solve(adjoint(lower), adjoint(half)), upper),)


def _of_tall_qr(by_q: Any, by_r: Any, q: Any, r: Any) -> Any:
    sizes = abs(diagonal(r))
    if np.any(sizes <= noise_in(sizes)):
        raise NoRule("qr() has no gradient where its columns are dependent", "use np.linalg.svd")
    mixed = r @ adjoint(np.triu(by_r)) - adjoint(by_q) @ q
    return adjoint(np.linalg.solve(r, adjoint(by_q + q @ mirrored(mixed))))


@primitive(np.linalg.qr)
def _of_qr(g: Any, wanted: Wanted, result: Any, a: Any, /, mode: str = "reduced") -> Any:
    count = min(a.shape[-2:])
    if mode == "raw" or (mode == "complete" and a.shape[-2] > count):
        raise NoRule(f"qr() has no gradient with mode={mode!r}", "use mode='reduced'")
    (by_q, by_r), (q, r) = ((None, g), np.linalg.qr(a)) if mode == "r" else (g, result)
    by_q = np.zeros_like(q) if by_q is None else by_q
    by_r = np.zeros_like(r) if by_r is None else by_r
    rest = by_r[..., count:]
    by_q = by_q + a[..., count:] @ adjoint(rest)
    first = _of_tall_qr(by_q, by_r[..., :count], q, r[..., :count])
    return (np.concatenate([first, q @ rest], -1),)


def _pseudo_inverse(a: Any, cutoff: Any) -> Any:
    return np.linalg.pinv(a, cutoff)


@primitive(_pseudo_inverse)
def _of_pseudo_inverse(g: Any, wanted: Wanted, p: Any, a: Any, /, cutoff: Any) -> Any:
    """At a constant rank."""
    outside, unreached = adjoint(g) @ p, p @ adjoint(g)
    outside, unreached = outside @ adjoint(p), adjoint(p) @ unreached
    found = outside - a @ (p @ outside) + unreached - unreached @ p @ a
    return (found - adjoint(p) @ g @ adjoint(p),)


@plain
def _cuts_only_noise(a: Any, cutoff: Any) -> bool:
    values = np.linalg.svdvals(np.asarray(a))
    is_cut = values <= np.asarray(cutoff)[..., None] * values[..., :1]
    return not np.any(is_cut & (values > noise_in(values)))


def _truncated_inverse(a: Any, cutoff: Any) -> Any:
    if _cuts_only_noise(a, cutoff):
        return _pseudo_inverse(a, cutoff)
    left, values, right = np.linalg.svd(a, full_matrices=False)
    is_kept = values > as_array(cutoff)[..., None] * values[..., :1]
    return adjoint(right) @ (np.where(is_kept, 1 / values, 0)[..., None] * adjoint(left))


@modelled(np.linalg.pinv)
def _pinv(a: Any, /, rcond: Any = None, hermitian: bool = False, *, rtol: Any = 1e-15) -> Any:
    if hermitian:
        a = mirrored(a)
    usual = max(a.shape[-2:]) * np.finfo(a.dtype).eps if rtol is None else rtol
    return _truncated_inverse(a, usual if rcond is None else rcond)


@modelled(np.linalg.lstsq)
def _lstsq(a: Any, b: Any, /, rcond: Any = None) -> Any:
    eps = np.finfo(np.result_type(a, b, 1.0)).eps
    cutoff = eps * max(a.shape) if rcond is None else eps if rcond < 0 else rcond
    x = _truncated_inverse(a, cutoff) @ b
    misses = (a @ x - b).reshape(len(b), -1)
    has_residuals = a.shape[0] > a.shape[1] == np.linalg.matrix_rank(a, rtol=cutoff)
    residuals = np.sum(real(misses * conj(misses)), 0) if has_residuals else None
    return x, residuals, None, np.linalg.svdvals(a)


@modelled(np.linalg.cond)
def _cond(x: Any, /, p: Any = None) -> Any:
    if p in (None, 2, -2):
        values = np.linalg.svdvals(x)
        return (values[..., 0] / values[..., -1]) ** (-1 if p == -2 else 1)
    return np.linalg.matrix_norm(x, ord=p) * np.linalg.matrix_norm(np.linalg.inv(x), ord=p)
