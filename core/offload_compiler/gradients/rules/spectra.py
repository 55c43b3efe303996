"""Eigenvalues, singular values and their vectors.

Equal values have no vectors of their own. A function that treats them alike is smooth all the
same, and gets its gradient; any other is refused. So is one that depends on a complex vector's
phase, which is LAPACK's choice.
"""

from typing import Any

import numpy as np

from offload_compiler.gradients.primitives import NOTES, RESULT, NoRule, Wanted
from offload_compiler.gradients.rules.algebra import adjoint, conj, is_complex, real, total
from offload_compiler.gradients.rules.declaring import modelled, plain, primitive
from offload_compiler.gradients.rules.linalg import (
    diagonal,
    diagonal_matrix,
    folded,
    mirrored,
    noise_in,
)

_AT_TIES = (
    "these eigenvalues or singular values are equal, and the gradient cannot be told from them",
    "use the values without their vectors and treat equal ones alike, or part them a little",
)
_OTHER_PART = {"values": "vectors", "vectors": "values"}
_PHASE = (
    "the result depends on the phase of a complex eigenvector or singular vector",
    "fix the phase yourself, for example by dividing by one element",
)


def _gaps(values: Any) -> Any:
    """Each column's value less each row's."""
    return values[..., None, :] - values[..., None]


@plain
def _ties(values: Any) -> Any:
    """A mask of pairs, whose diagonal is true."""
    return np.abs(_gaps(np.asarray(values))) <= noise_in(values)[..., None]


@plain
def _has_ties(values: Any) -> bool:
    return int(_ties(values).sum()) > int(values.size)


def _over_gaps(matrices: Any, values: Any) -> Any:
    ties = _ties(values)
    return np.where(ties, 0, matrices / np.where(ties, 1, _gaps(values)))


@plain
def _check_alike(g: Any, values: Any) -> None:
    """Equal values may have cotangents that differ as much as their rounding explains."""
    if g is None or not _has_ties(values):
        return
    g, values = np.asarray(g), np.asarray(values)
    eps, size = np.finfo(values.dtype).eps, np.abs(values).max(-1)[..., None, None]
    slack = eps**0.5 * np.abs(g).max(-1)[..., None, None]
    slack = slack + np.abs(_gaps(values)) / (size + (size == 0)) / eps**0.75
    if np.any(_ties(values) & (np.abs(_gaps(g)) > slack)):
        raise NoRule(*_AT_TIES)
    _note_use("values", values, (_ties(values).sum(-1) > 1) & (g != 0))


def _note_use(part: str, values: Any, is_used: Any) -> None:
    """Equal values and their vectors may come from two calls, and be no better for that."""
    if (notes := NOTES.get()) is None or not np.any(is_used):
        return
    own = np.unique(np.abs(np.asarray(values)[is_used]))
    noise = float(np.max(noise_in(values)))
    for others in (others for other, others in notes if other == _OTHER_PART[part]):
        if np.any(
            np.searchsorted(others, own - noise) < np.searchsorted(others, own + noise, "right")
        ):
            raise NoRule(*_AT_TIES, even_for_zero=True)
    notes.append((part, own))


@plain
def _check_vectors(turns: Any, used: Any, vectors: Any, values: Any, by_values: Any) -> None:
    """`turns` is how the result changes as the vectors turn among themselves.

    Where values are equal, a function of their whole subspace is fine. One that also uses the
    values, as exp(A) does, has a term that its cotangents no longer show.
    """
    turns, used, ties = np.asarray(turns), np.asarray(used), _ties(values)
    slack = np.finfo(turns.dtype).eps ** 0.5 * np.abs(used).max((-2, -1), keepdims=True, initial=0)
    is_turned = ties & (np.abs(turns) > slack)
    is_tied = ties.sum(-1) > 1
    if np.any(diagonal(is_turned) & ~is_tied):
        raise NoRule(*_PHASE)
    if np.any(is_turned):
        raise NoRule(*_AT_TIES)
    # log(A) multiplies the vectors of the identity by zero, so that they seem unused.
    is_same = np.sum(_gaps(np.asarray(values)) == 0, -1) > 1
    _note_use("vectors", values, (is_tied & np.any(used, -2)) | is_same)
    if by_values is not None:
        may_hide = (np.asarray(by_values) != 0) | np.any(np.asarray(vectors) == 0, -2)
        if np.any((is_tied & np.any(used, -2)) | (is_same & may_hide)):
            raise NoRule(*_AT_TIES, even_for_zero=True)


def _skew(matrices: Any) -> Any:
    return (matrices - adjoint(matrices)) / 2


def _unknown_at_ties(tangents: Any, values: Any) -> Any:
    """Only what uses those vectors is lost, and not the values."""
    if not _has_ties(values):
        return tangents
    return np.where(np.sum(_ties(values), -1)[..., None, :] > 1, np.nan, tangents)


def _phase_rates(vectors: Any, tangents: Any, pivots: Any) -> Any:
    """What keeps real the one element of each vector that LAPACK makes so."""
    element, rate = [np.take_along_axis(each, pivots, -2) for each in (vectors, tangents)]
    return 1j * (rate / element).imag


# Hermitian matrices


def _aligned(rates: Any, values: Any) -> Any:
    """The turn within each group of equal values that parts them, in order, as `rates` acts."""
    ties = _ties(values)
    apart = np.argmax(ties, -1) * 4 * np.linalg.norm(rates, axis=(-2, -1))[..., None]
    return np.linalg.eigh(np.where(ties, rates, 0) + diagonal_matrix(apart))[1]


def _value_rates(rates: Any, values: Any) -> Any:
    if _has_ties(values):
        turn = _aligned(rates, values)
        rates = adjoint(turn) @ rates @ turn
    return real(diagonal(rates))


def _is_upper(triangle: str) -> bool:
    return triangle.upper() == "U"


def _eigh_tangent(tangents: Any, result: Any, a: Any, UPLO: str = "L") -> Any:
    values, vectors = result
    rates = adjoint(vectors) @ mirrored(tangents[0], _is_upper(UPLO)) @ vectors
    moved = vectors @ _over_gaps(rates, values)
    if is_complex(a):
        pivots = np.full((*values.shape[:-1], 1, values.shape[-1]), -_is_upper(UPLO))
        moved = moved - vectors * _phase_rates(vectors, moved, pivots)
    return _value_rates(rates, values), _unknown_at_ties(moved, values)


@primitive(np.linalg.eigh, jvp=_eigh_tangent)
def _of_eigh(g: Any, wanted: Wanted, result: Any, a: Any, /, UPLO: str = "L") -> Any:
    (by_values, by_vectors), (values, vectors) = g, result
    found = _of_eigvalsh(by_values, wanted, values, a, UPLO)[0] if by_values is not None else None
    if by_vectors is None:
        return (found,)
    turns = _skew(adjoint(vectors) @ by_vectors)
    _check_vectors(turns, by_vectors, vectors, values, by_values)
    whole = vectors @ _over_gaps(turns, values) @ adjoint(vectors)
    return (total([found, folded(whole, _is_upper(UPLO))]),)


def _with_eigenvalues(a: Any, weights: Any) -> Any:
    """The matrix that has the eigenvectors of `a`. It is smooth where they are not."""
    vectors = np.linalg.eigh(a)[1]
    return (vectors * weights[..., None, :]) @ adjoint(vectors)


def _weighted_tangent(tangents: Any, result: Any, a: Any, weights: Any) -> Any:
    (da, dweights), (values, vectors) = tangents, np.linalg.eigh(a)
    rates = adjoint(vectors) @ (np.zeros_like(a) if da is None else da) @ vectors
    found = _over_gaps(rates * _gaps(weights), values)
    if dweights is not None and _has_ties(values):
        turn = _aligned(rates, values)
        found = found + (turn * dweights[..., None, :]) @ adjoint(turn)
    elif dweights is not None:
        found = found + diagonal_matrix(dweights)
    return vectors @ found @ adjoint(vectors)


@primitive(_with_eigenvalues, needs=[0, 1], jvp=_weighted_tangent)
def _of_weighted(g: Any, wanted: Wanted, result: Any, a: Any, weights: Any, /) -> Any:
    values, vectors = np.linalg.eigh(a)
    if wanted[0] and _has_ties(values):
        raise NoRule(_AT_TIES[0], "take the second derivative with ol.jvp")
    rates = adjoint(vectors) @ g @ vectors
    return vectors @ _over_gaps(rates * _gaps(weights), values) @ adjoint(vectors), diagonal(rates)


def _eigvalsh_tangent(tangents: Any, result: Any, a: Any, UPLO: str = "L") -> Any:
    values, vectors = np.linalg.eigh(mirrored(a, _is_upper(UPLO)))
    return _value_rates(adjoint(vectors) @ mirrored(tangents[0], _is_upper(UPLO)) @ vectors, values)


@primitive(np.linalg.eigvalsh, jvp=_eigvalsh_tangent)
def _of_eigvalsh(g: Any, wanted: Wanted, values: Any, a: Any, /, UPLO: str = "L") -> Any:
    _check_alike(g, values)
    return (folded(_with_eigenvalues(mirrored(a, _is_upper(UPLO)), g), _is_upper(UPLO)),)


# Any square matrix


@plain
def _check_independent(vectors: Any) -> None:
    vectors = np.asarray(vectors)
    if vectors.size and np.any(np.linalg.cond(vectors) > np.finfo(vectors.dtype).eps ** -0.45):
        raise NoRule(
            "this matrix has too few eigenvectors, so its eigenvalues have no gradient",
            "use its trace, its determinant or its powers",
        )


def _eig_tangent(tangents: Any, result: Any, a: Any) -> Any:
    values, vectors = result
    _check_independent(vectors)
    if _has_ties(values):
        raise NoRule(_AT_TIES[0], "use reverse mode, or np.linalg.eigh")
    rates = np.linalg.solve(vectors, tangents[0] @ vectors)
    moved = vectors @ _over_gaps(rates, values)
    moved = moved - vectors * real(np.sum(conj(vectors) * moved, -2, keepdims=True))
    if is_complex(vectors):
        pivots = np.argmax(abs(vectors) * (vectors.imag == 0), -2, keepdims=True)
        moved = moved - vectors * _phase_rates(vectors, moved, pivots)
    return diagonal(rates), moved


@primitive(np.linalg.eig, needs=[RESULT], jvp=_eig_tangent)
def _of_eig(g: Any, wanted: Wanted, result: Any, a: Any, /) -> Any:
    (by_values, by_vectors), (values, vectors) = g, result
    _check_independent(vectors)
    _check_alike(by_values, values)
    inner = None if by_values is None else diagonal_matrix(by_values)
    if by_vectors is not None:
        turns = adjoint(vectors) @ by_vectors
        turns = turns - adjoint(vectors) @ (vectors * real(diagonal(turns))[..., None, :])
        _check_vectors(turns, by_vectors, vectors, values, 0 if by_values is None else by_values)
        inner = total([inner, _over_gaps(turns, conj(values))])
    return (np.linalg.solve(adjoint(vectors), inner @ adjoint(vectors)),)


@modelled(np.linalg.eigvals)
def _eigvals(a: Any, /) -> Any:
    values = np.linalg.eig(a)[0]
    return np.take_along_axis(values, _order_of_eigvals(a, values), -1)


@plain
def _order_of_eigvals(a: Any, values: Any) -> Any:
    """LAPACK may find them in another order when it finds no vectors."""
    alone, values = np.linalg.eigvals(np.asarray(a)), np.asarray(values)
    order = np.broadcast_to(np.arange(values.shape[-1]), values.shape)
    if np.all(np.abs(alone - values) <= noise_in(values)):
        return order
    return np.argmin(np.abs(alone[..., None] - values[..., None, :]), -1)


# Singular values


def _thin_svd(a: Any, by_values: bool = True) -> Any:
    """Without `by_values`, the rule only notes whether the values are used."""
    return np.linalg.svd(a, full_matrices=False)


def _is_null(values: Any) -> Any:
    return values <= noise_in(values)


def _over_sums(matrices: Any, values: Any) -> Any:
    sums = values[..., None, :] + values[..., None]
    is_null = sums <= 2 * noise_in(values)[..., None]
    return np.where(is_null, 0, matrices / np.where(is_null, 1, sums))


def _inverses(values: Any) -> Any:
    return np.where(_is_null(values), 0, 1 / values)[..., None, :]


def _svd_tangent(tangents: Any, result: Any, a: Any, by_values: bool = True) -> Any:
    left, values, right, da = result[0], result[1], adjoint(result[2]), tangents[0]
    rates = adjoint(left) @ da @ right
    common, opposed = _over_gaps(rates - _skew(rates), values), _over_sums(_skew(rates), values)
    dleft = left @ (common + opposed) + (da @ right - left @ rates) * _inverses(values)
    dright = right @ (common - opposed)
    dright = dright + (adjoint(da) @ left - right @ adjoint(rates)) * _inverses(values)
    if is_complex(a):
        both, moved = np.concatenate([right, left], -2), np.concatenate([dright, dleft], -2)
        phases = _phase_rates(both, moved, np.argmax(both.imag == 0, -2, keepdims=True))
        dleft, dright = dleft - left * phases, dright - right * phases
    dleft, dright = [
        np.where(_is_null(values)[..., None, :], np.nan, _unknown_at_ties(each, values))
        for each in (dleft, dright)
    ]
    return dleft, real(diagonal(rates)) if by_values else None, adjoint(dright)


@primitive(_thin_svd, needs=[RESULT], jvp=_svd_tangent)
def _of_thin_svd(g: Any, wanted: Wanted, result: Any, a: Any, /, by_values: bool = True) -> Any:
    left, values, right = result[0], result[1], adjoint(result[2])
    found = (left * g[1][..., None, :]) @ adjoint(right) if by_values and g[1] is not None else None
    if g[0] is None and g[2] is None:
        return (found,)
    by_left = np.zeros_like(left) if g[0] is None else g[0]
    by_right = np.zeros_like(right) if g[2] is None else adjoint(g[2])
    of_left, of_right = adjoint(left) @ by_left, adjoint(right) @ by_right
    used = np.concatenate([by_left, by_right], -2)
    if np.any(_is_null(values) & np.any(used != 0, -2)):
        raise NoRule(
            "the vectors of a singular value of zero have no gradient",
            "leave those columns out, or use np.linalg.pinv",
        )
    _check_vectors(_skew(of_left + of_right), used, right, values, g[1])
    inner = _over_gaps(_skew(of_left + of_right), values)
    inner = inner + _over_sums(_skew(of_left - of_right), values)
    outer = left @ inner + (by_left - left @ of_left) * _inverses(values)
    beyond = left @ adjoint((by_right - right @ of_right) * _inverses(values))
    return (total([found, outer @ adjoint(right) + beyond]),)


@plain
def _is_simple(a: Any) -> bool:
    values = np.linalg.svdvals(np.asarray(a))
    return not (_has_ties(values) or np.any(_is_null(values)))


@modelled(np.linalg.svdvals)
def _svdvals(x: Any, /) -> Any:
    """Where some are equal or zero, as eigenvalues of [[0, x], [x^H, 0]]."""
    if _is_simple(x):
        return _thin_svd(x)[1]
    tall = x if x.shape[-2] >= x.shape[-1] else adjoint(x)
    rows, count = tall.shape[-2:]
    if rows > _MOST_ROWS:
        return _refused(_thin_svd(x)[1], (_AT_TIES[0], "take the eigenvalues of x.T @ x"))
    lower = np.pad(tall, [(0, 0)] * (x.ndim - 2) + [(count, 0), (0, rows)])
    return np.linalg.eigvalsh(lower)[..., : -count - 1 : -1]


_MOST_ROWS = 2048


def _refused(values: Any, why: tuple[str, str]) -> Any:
    return values.copy()


@primitive(_refused, needs=(), jvp=lambda tangents, result, values, why: np.nan)
def _of_refused(g: Any, wanted: Wanted, result: Any, values: Any, /, why: tuple[str, str]) -> Any:
    raise NoRule(*why)


def _completed(vectors: Any, count: int) -> Any:
    """With the further columns of a square matrix, which span a space but are LAPACK's choice."""
    missing = count - vectors.shape[-1]
    if not missing:
        return vectors
    why = "the further singular vectors have no gradient", "pass full_matrices=False"
    return np.concatenate([vectors, _refused(np.repeat(vectors[..., :1], missing, -1), why)], -1)


@modelled(np.linalg.svd)
def _svd(
    a: Any, /, full_matrices: bool = True, compute_uv: bool = True, hermitian: bool = False
) -> Any:
    if hermitian and compute_uv:
        raise NoRule("svd() has no gradient of its vectors with hermitian=", "use np.linalg.eigh")
    if not compute_uv:
        return _svdvals(mirrored(a) if hermitian else a)
    left, values, right = _thin_svd(a, is_simple := _is_simple(a))
    if not is_simple:
        values = values + _svdvals(a)
    if full_matrices:
        left, right = _completed(left, a.shape[-2]), _completed(right.mT, a.shape[-1]).mT
    return left, values, right
