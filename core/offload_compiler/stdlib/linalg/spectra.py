"""Eigenvalues of Hermitian matrices, and singular values. `kind` is the type of the results."""

from typing import Any, NamedTuple

import numpy as np

from offload_compiler.stdlib.linalg import perturbation
from offload_compiler.stdlib.linalg.basics import adjoint, mirrored
from offload_compiler.stdlib.linalg.householder import completed
from offload_compiler.stdlib.linalg.jacobi import decompose, diagonalise
from offload_compiler.stdlib.primitives import derivative_order, frozen


class EighResult(NamedTuple):
    eigenvalues: Any
    eigenvectors: Any


class SVDResult(NamedTuple):
    U: Any
    S: Any
    Vh: Any


def still(a: Any) -> Any:
    """What to factorise."""
    return frozen(a) if derivative_order() else a


def change_of(a: Any) -> Any:
    """Zero, with the derivatives of `a`."""
    return a - frozen(a)


def upright(a: Any) -> Any:
    return a if len(a) >= a.shape[1] else adjoint(a)


def eigh(given: Any, is_upper: bool, kind: Any) -> Any:
    """Like NumPy's, it reads one triangle."""
    a = mirrored(adjoint(given) if is_upper else given)
    unordered, turns, has_converged = diagonalise(still(a))
    if not has_converged:
        raise np.linalg.LinAlgError(
            "the eigenvalues did not converge; the matrix may hold inf or nan"
        )
    order = np.argsort(unordered)
    values, vectors = unordered[order], turns[:, order]
    if derivative_order():
        values, vectors = perturbation.eigenpairs(values, vectors, change_of(a), kind)
        perturbation.doubt_ties(vectors, still(values), change_of(a), kind)
    for k in range(len(a) if np.iscomplexobj(a) else 0):  # LAPACK's begin with a real number
        if (first := vectors[0, k]) != 0:
            vectors[:, k] *= first.conjugate() / abs(first)
    return EighResult(values, vectors)


def eigvalsh(a: Any, is_upper: bool, kind: Any) -> Any:
    return eigh(a, is_upper, kind).eigenvalues


def _of_upright(a: Any, width: Any, kind: Any) -> Any:
    """With so many columns of U. Reflections complete it where values are zero or missing."""
    left, values, right = decompose(still(a))
    if not derivative_order():
        return completed(left, width), values, right
    directions, columns, moved, doubts = perturbation.singular_triples(
        left, values, right, change_of(a), kind
    )
    basis = completed(directions, width)
    for k in range(len(values)):
        values[k] += change_of(np.sum(np.conjugate(basis[:, k]) * columns[:, k]).real)
        if derivative_order() > 2:
            values[k] += doubts[k]
        basis[:, k] += doubts[k]
    return basis, values, moved + doubts


def singular_values(a: Any, kind: Any) -> Any:
    if derivative_order():
        return _of_upright(upright(a), min(a.shape), kind)[1]
    return decompose(upright(a))[1]


def svd(a: Any, full_matrices: Any, kind: Any) -> Any:
    width = max(a.shape) if full_matrices else min(a.shape)
    left, values, right = _of_upright(upright(a), width, kind)
    if derivative_order():
        perturbation.doubt_ties(left, still(values), change_of(a), kind)
        perturbation.doubt_ties(right, still(values), change_of(a), kind)
    if len(a) >= a.shape[1]:
        return SVDResult(left, values, adjoint(right))
    return SVDResult(right, values, adjoint(left))
