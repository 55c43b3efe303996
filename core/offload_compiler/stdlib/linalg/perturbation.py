"""The derivatives of eigenvalues and singular values, and of their vectors.

A matrix is factorised with no derivative. What it differs by from its frozen self is zero in
value, and has all of its derivatives. Perturbation theory adds the effect of that, to as high an
order as is being taken, in steps that are smooth.

Equal values have no order and no vectors of their own. They take those that the innermost
derivative gives them, so that they follow the side on which the argument grows. Reverse mode knows
no such side, so there a gradient through their vectors is nan.
"""

from typing import Any

import numpy as np

from offload_compiler.stdlib.linalg.basics import (
    adjoint,
    product,
    scale_of,
    square,
    unknown_if_moving,
)
from offload_compiler.stdlib.linalg.jacobi import diagonalise
from offload_compiler.stdlib.primitives import derivative_order, forward_only, slope


def _noise(values: Any) -> Any:
    return 8 * len(values) * np.finfo(values.dtype).eps * scale_of(values)


def _ties(values: Any, kind: Any) -> Any:
    """For each of the sorted values, the first that cannot be told from it in a result."""
    groups, noise = np.zeros(len(values), np.int64), _noise(values)
    for k in range(1, len(values)):
        gap = max(noise, np.finfo(kind).eps * abs(values[k]))
        groups[k] = groups[k - 1] if abs(values[k] - values[k - 1]) <= gap else k
    return groups


def _breaking_ties(rates: Any, groups: Any) -> Any:
    """The rotation within each group that makes `rates` diagonal there, and ascending."""
    values, turns, _ = diagonalise(np.where(groups[:, None] == groups, rates, 0))
    order = np.argsort(values)
    return turns[:, order[np.argsort(groups[order])]]


def doubt_ties(vectors: Any, values: Any, change: Any, kind: Any) -> None:
    groups, moved = _ties(values, kind), np.sum(change)
    for k in range(len(values)):
        is_tied = groups[k] != k or (k + 1 < len(values) and groups[k + 1] == k)
        for row in range(len(vectors) if is_tied else 0):
            vectors[row, k] += forward_only(vectors[row, k] + moved)


def _subspaces(values: Any, change: Any, groups: Any) -> Any:
    """Each group's columns span an invariant subspace of diag(values) + change (Bloch's way)."""
    count = len(values)
    basis = np.eye(count, dtype=change.dtype)
    for _ in range(derivative_order()):
        pushed = product(change, basis)
        within = product(basis, np.where(groups[:, None] == groups, pushed, 0))
        for row, column in np.ndindex(count, count):
            if groups[row] != groups[column]:
                gap = values[column] - values[row]
                basis[row, column] = (pushed[row, column] - within[row, column]) / gap
    return basis


def _eigenvectors(values: Any, change: Any, groups: Any) -> tuple[Any, Any, Any]:
    """Of diag(values) + change; then the changes of the values, and the doubt of each column.

    Ties are broken for one derivative. The doubt makes a higher one nan where that is not enough.
    """
    basis = _subspaces(values, change, groups)
    pushed, shifts, doubts = product(change, basis), np.zeros_like(values), np.zeros_like(values)
    for column in range(len(values)):
        total = values.dtype.type(0)
        for row in range(len(values)):
            total += square(basis[row, column])
            if derivative_order() > 1 and row != column and groups[row] == groups[column]:
                residue = unknown_if_moving(pushed[row, column])
                doubts[column] += residue.real + residue.imag
        for row in range(len(values)):
            basis[row, column] /= np.sqrt(total)
        shifts[column] = pushed[column, column].real
    return basis, shifts, doubts


def eigenpairs(values: Any, vectors: Any, change: Any, kind: Any) -> tuple[Any, Any]:
    groups = _ties(values, kind)
    rates = product(adjoint(vectors), product(slope(change), vectors))
    aligned = product(vectors, _breaking_ties(rates, groups))
    turned = product(adjoint(aligned), product(change, aligned))
    basis, shifts, doubts = _eigenvectors(values, turned, groups)
    if derivative_order() > 2:
        shifts += doubts
    return values + shifts, product(aligned, basis) + doubts


def _of_gram(stretched: Any, moved: Any) -> Any:
    """How the columns' products with each other change, when `moved` is added to them."""
    half = product(adjoint(stretched + moved / 2), moved)
    return half + adjoint(half)


def singular_triples(left: Any, values: Any, right: Any, change: Any, kind: Any) -> Any:
    """The directions of U, the columns of U * s, V, and the doubt of each."""
    scale = scale_of(values)  # so that squares stay within range
    sizes = np.where(values > _noise(values), values / scale, 0)
    groups, change, stretched = _ties(sizes, kind), change / scale, left * sizes
    # Values that are zero grow with what the change adds outside the range.
    heading, span = product(slope(change), right), np.where(sizes > 0, left, 0)
    outside = heading - product(span, product(adjoint(span), heading))
    half = product(adjoint(np.where(sizes > 0, stretched, outside)), heading)
    turns = _breaking_ties(-half - adjoint(half), groups)
    stretched, aligned = product(stretched, turns), product(right, turns)

    moved = product(change, aligned)
    basis, _, doubts = _eigenvectors(sizes * sizes, _of_gram(stretched, moved), groups)
    columns = product(stretched + moved, basis)
    directions, noise = columns.copy(), _noise(sizes) * scale_of(heading)
    for k in range(len(sizes)):
        if sizes[k] == 0:
            growth = slope(columns[:, k])
            directions[:, k] = np.where(np.any(np.abs(growth) > noise), growth, 0)
            is_fixed_by_the_others = k == len(left) - 1 and not np.iscomplexobj(left)
            if derivative_order() > 1 and not is_fixed_by_the_others:
                doubts[k] += unknown_if_moving(np.sum(np.abs(columns[:, k])))
    return directions, columns * scale, product(aligned, basis), doubts


def inverse_factors(left: Any, values: Any, right: Any, change: Any, is_kept: Any) -> Any:
    """L and R such that the pseudo-inverse of the kept part is R @ adjoint(L). Ties do no harm."""
    scale = scale_of(values)
    sizes, groups = values / scale, is_kept.astype(np.int64)
    stretched, moved = left * sizes, product(change / scale, right)
    basis = _subspaces(sizes * sizes, _of_gram(stretched, moved), groups)
    basis[:] = np.where(is_kept, basis / sizes, 0)
    columns = product(stretched + moved, basis)
    gram = product(adjoint(columns), columns)
    for k in range(len(gram)):
        gram[k, k] += not is_kept[k]
    return columns, product(product(right, basis), np.linalg.inv(gram)) / scale
