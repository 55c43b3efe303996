"""Gauss's and Cholesky's eliminations, and what follows from them."""

import math
from typing import Any, NamedTuple

import numpy as np

from offload_compiler.stdlib.linalg.basics import size
from offload_compiler.stdlib.primitives import derivative_order, frozen


class SlogdetResult(NamedTuple):
    sign: Any
    logabsdet: Any


def _exchange(matrix: Any, first: int, second: int, start: int, is_wanted: Any) -> None:
    """By selection, so that every index stays a constant, and the matrix in registers."""
    for k in range(start, matrix.shape[1]):
        upper, lower = matrix[first, k], matrix[second, k]
        matrix[first, k], matrix[second, k] = (lower, upper) if is_wanted else (upper, lower)


def _triangulate(a: Any, b: Any) -> tuple[Any, Any]:
    """With partial pivoting. Returns whether the exchanges were odd, and whether a pivot is 0."""
    is_odd = is_singular = False
    for column in range(len(a)):
        for row in range(column + 1, len(a)):
            is_larger = bool(size(a[row, column]) > size(a[column, column]))
            _exchange(a, column, row, column, is_larger)
            _exchange(b, column, row, 0, is_larger)
            is_odd = is_odd != is_larger
        pivot = a[column, column]
        is_singular = is_singular or bool(pivot == 0)
        inverse = _reciprocal(pivot)
        for row in range(column + 1, len(a)):
            factor = a[row, column] * inverse
            for k in range(column + 1, len(a)):
                a[row, k] -= factor * a[column, k]
            for k in range(b.shape[1]):
                b[row, k] -= factor * b[column, k]
    return is_odd, is_singular


def _reciprocal(pivot: Any) -> Any:
    return 1 / pivot if pivot != 0 else pivot


def solve(a: Any, b: Any) -> Any:
    """`b` becomes the solution. Returns whether the matrix is singular."""
    _, is_singular = _triangulate(a, b)
    for row in range(len(a) - 1, -1, -1):
        inverse = _reciprocal(a[row, row])
        for k in range(b.shape[1]):
            rest = b[row, k]
            for column in range(row + 1, len(a)):
                rest -= a[row, column] * b[column, k]
            b[row, k] = rest * inverse
    return is_singular


def invert_two_by_two(a: Any, b: Any) -> Any:
    """As `solve`, for the identity. Cramer's rule is as accurate at this size, and divides once."""
    along, across = a[0, 0] * a[1, 1], a[0, 1] * a[1, 0]
    determinant, limits = along - across, np.finfo(a.dtype)
    # Only the elimination can tell a singular matrix, or take one whose products leave the range.
    least = (size(along) + size(across)) * (16 * limits.eps) + limits.tiny / limits.eps
    if not least < size(determinant) < limits.max * limits.eps:
        return solve(a, b)
    inverse = 1 / determinant
    b[0, 0], b[0, 1] = a[1, 1] * inverse, (0 - a[0, 1]) * inverse
    b[1, 0], b[1, 1] = (0 - a[1, 0]) * inverse, a[0, 0] * inverse
    return False


def _triangulate_smoothly(a: Any) -> Any:
    """The product of the diagonal then has the determinant's derivatives, whatever the rank.

    Complete pivoting meets a zero only when all that is left is zero, and that is not divided by.
    """
    is_odd, count = False, len(a)
    for k in range(count - 1):
        best_row = best_column = k
        for row in range(k, count):
            for column in range(k, count):
                if size(a[row, column]) > size(a[best_row, best_column]):
                    best_row, best_column = row, column
        if a[best_row, best_column] == 0:
            _contract(a[k:, k:], a.copy()[k:, k:])
            break
        _exchange(a, k, best_row, k, True)
        _exchange(a.T, k, best_column, k, True)
        is_odd = is_odd != ((best_row != k) != (best_column != k))
        for row in range(k + 1, count):
            factor = a[row, k] / a[k, k]
            for column in range(k + 1, count):
                a[row, column] -= factor * a[k, column]
    return is_odd


def _contract(block: Any, given: Any) -> None:
    """Leaves on the diagonal the determinant and then ones, by Bird's method with no division."""
    count = len(block)
    for _ in range(count - 1):
        trace = block.dtype.type(0)
        for row in range(count - 1, -1, -1):
            diagonal = block[row, row]
            for column in range(row, count):
                total = trace * given[row, column]
                for k in range(row + 1, count):
                    total -= block[row, k] * given[k, column]
                block[column, row] = total  # the lower triangle is free, and the row is still read
            for column in range(row + 1, count):
                block[row, column] = block[column, row]
            trace += diagonal
    for k in range(1, count):
        block[k, k] = 1


def _times_power_of_two(x: Any, exponent: Any) -> Any:
    if np.iscomplexobj(x):
        return type(x)(math.ldexp(x.real, exponent), math.ldexp(x.imag, exponent))
    return math.ldexp(x, exponent)


def det(a: Any) -> Any:
    is_odd = _triangulate_smoothly(a) if derivative_order() else _triangulate(a, a[:, :0])[0]
    # The exponents are summed apart, so that no product leaves the range on the way.
    product, total = a.dtype.type(-1 if is_odd else 1), 0
    for k in range(len(a)):
        fraction, exponent = _split(a[k, k])
        product, total = product * fraction, total + exponent
    return _times_power_of_two(product, total) + 0


def _split(x: Any) -> tuple[Any, Any]:
    if not (derivative_order() or np.iscomplexobj(x)):
        return math.frexp(x)
    _, exponent = math.frexp(size(frozen(x) if derivative_order() else x))
    return _times_power_of_two(x, -exponent), exponent


def slogdet(a: Any) -> Any:
    is_odd, is_singular = _triangulate(a, a[:, :0])
    sign, total = a.dtype.type(-1 if is_odd else 1), a.dtype.type(0).real
    for k in range(len(a)):
        pivot = a[k, k]
        if np.iscomplexobj(a):
            sign *= pivot / abs(pivot)
        elif pivot < 0:
            sign = -sign
        total += math.log(abs(pivot))
    if is_singular:
        return SlogdetResult(a.dtype.type(0), type(total)(-math.inf))
    return SlogdetResult(sign, total)


def cholesky(a: Any) -> Any:
    """In place. Returns whether the matrix is not positive definite."""
    has_failed = False
    for column in range(len(a)):
        for row in range(column, len(a)):
            for k in range(column):
                a[row, column] -= a[row, k] * a[column, k].conjugate()
        square = a[column, column].real
        has_failed = has_failed or bool(square <= 0)
        a[column, column] = root = np.sqrt(square)
        for row in range(column + 1, len(a)):
            a[row, column], a[column, row] = a[row, column] / root, 0
    return has_failed


def matrix_power(base: Any, n: Any) -> Any:
    if n < 0:
        if base.dtype.kind not in ("f", "c") or base.itemsize == 2:
            raise ValueError("a negative power that is not a constant takes float32 or float64")
        base[:] = np.linalg.inv(base)
    product, left, is_first = np.eye(len(base), dtype=base.dtype), abs(n), True
    while left:
        if left & 1:  # the identity's zeros would make nan of inf
            product[:], is_first = base if is_first else product @ base, False
        if left := left >> 1:
            base[:] = base @ base
    return product
