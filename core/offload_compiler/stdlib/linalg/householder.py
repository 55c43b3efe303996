"""The QR factorisation by Householder's reflections, with LAPACK's signs."""

from typing import Any, NamedTuple

import numpy as np

from offload_compiler.stdlib.linalg.basics import divided, length, size, unknown_if_moving
from offload_compiler.stdlib.primitives import derivative_order


class QRResult(NamedTuple):
    Q: Any
    R: Any


def _reflect(block: Any, below: Any, weight: Any) -> None:
    """In the plane whose normal is 1 and then `below`."""
    for column in block.T:
        along = column[0]
        for k in range(len(below)):
            along += below[k].conjugate() * column[k + 1]
        along *= weight
        column[0] -= along
        for k in range(len(below)):
            column[k + 1] -= along * below[k]


def _factorise(work: Any, width: Any) -> Any:
    """Leaves R in the upper triangle, and returns so many columns of Q."""
    count = min(work.shape)
    weights, is_negated = np.zeros(count, work.dtype), np.zeros(count, np.bool_)
    for k in range(count):
        top, below = work[k, k], work[k + 1 :, k]
        rest = abs(top.imag)
        for x in below:
            rest += size(x)
        # LAPACK leaves a finished column alone, which would drop the tangents below its top.
        # Reflecting it, and then turning its sign back, gives the same values.
        if rest != 0 or (derivative_order() and top != 0):
            diagonal = -np.copysign(length(work[k:, k]), top.real)
            ratio = divided(top, diagonal)
            weights[k], work[k, k], is_negated[k] = 1 - ratio, diagonal, rest == 0
            for row in range(len(below)):
                below[row] = divided(below[row], diagonal) / (ratio - 1)
        elif derivative_order():
            weights[k] = unknown_if_moving(rest)
            work[k, k] += weights[k]
        else:
            continue
        _reflect(work[k:, k + 1 :], below, weights[k].conjugate())
    turns = np.eye(len(work), width, dtype=work.dtype)
    for k in range(count - 1, -1, -1):
        if derivative_order() and is_negated[k]:
            turns[k, k] = -1
            for column in range(k, work.shape[1]):
                work[k, column] = -work[k, column]
        _reflect(turns[k:, k:], work[k + 1 :, k], weights[k])
    return turns


def qr(a: Any, mode: str) -> Any:
    height = len(a) if mode == "complete" else min(a.shape)
    turns = _factorise(a, height)
    triangle = np.triu(a[:height])
    return triangle if mode == "r" else QRResult(turns, triangle)


def completed(columns: Any, width: Any) -> Any:
    """So many orthonormal columns, which begin with the directions of these, unless one is 0."""
    work = columns.copy()
    basis = _factorise(work, width)
    for k in range(work.shape[1]):
        if work[k, k].real < 0:
            for row in range(len(basis)):
                basis[row, k] = -basis[row, k]
    return basis
