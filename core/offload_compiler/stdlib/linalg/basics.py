"""Steps that several of the factorisations take."""

import math
from typing import Any

import numpy as np

from offload_compiler.stdlib.primitives import chain, derivative_order, frozen


def size(x: Any) -> Any:
    """Within a factor of two of `abs`, with no root."""
    return abs(x.real) + abs(x.imag) if np.iscomplexobj(x) else abs(x)


def square(x: Any) -> Any:
    """Of the magnitude."""
    return x.real * x.real + x.imag * x.imag if np.iscomplexobj(x) else x * x


def divided(x: Any, real: Any) -> Any:
    """A complex division would form the reciprocal, which may overflow."""
    return type(x)(x.real / real, x.imag / real) if np.iscomplexobj(x) else x / real


def adjoint(a: Any) -> Any:
    return np.conjugate(a).T if np.iscomplexobj(a) else a.T


def product(a: Any, b: Any) -> Any:
    """`a @ b` in plain loops, which compile faster."""
    made = np.empty((len(a), b.shape[1]), a.dtype)
    for row in range(len(a)):
        for column in range(b.shape[1]):
            total = a.dtype.type(0)
            for k in range(len(b)):
                total += a[row, k] * b[k, column]
            made[row, column] = total
    return made


def mirrored(a: Any) -> Any:
    """The Hermitian matrix that has this lower triangle, in place."""
    for row in range(len(a)):
        a[row, row] = a[row, row].real
        for column in range(row):
            a[column, row] = a[row, column].conjugate()
    return a


def scale_of(a: Any) -> Any:
    """A power of two near the greatest element. Dividing by it keeps squares within range."""
    greatest = a.dtype.type(0).real
    for at in np.ndindex(a.shape):
        greatest = max(greatest, abs(a[at].real), abs(a[at].imag))
    _, exponent = math.frexp(frozen(greatest) if derivative_order() else greatest)
    return math.ldexp(type(greatest)(1), exponent - 1)


def length(vector: Any) -> Any:
    scale = scale_of(vector)
    total = type(scale)(0)
    for x in vector:
        total += square(divided(x, scale))
    return scale * np.sqrt(total)


def unknown_if_moving(zero: Any) -> Any:
    """Zero, whose derivatives are nan unless those of the argument are zero too."""
    return chain(math.nan, zero)
