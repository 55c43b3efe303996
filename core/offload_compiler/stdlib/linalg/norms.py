"""`np.linalg.norm` of floats. Like NumPy's, it does not scale them, so a square may overflow."""

from typing import Any

import numpy as np

from offload_compiler.stdlib.primitives import derivative_order, slope


def _products(a: Any, b: Any) -> Any:
    return np.real(np.conjugate(a) * b)


def from_a_corner(length: Any, x: Any, axis: Any) -> Any:
    """At zero, a length becomes the distance along the tangent, whose square is as smooth."""
    if derivative_order() < 2:
        return length
    speed = np.sqrt(np.sum(_products(slope(x), slope(x)), axis))
    along = np.sum(_products(slope(x), x), axis) / (speed + (speed == 0))
    return np.where(length == 0, along, length) if np.ndim(length) else length or along


def _greatest(sizes: Any, axis: Any) -> Any:
    return np.max(sizes, axis, initial=0)


def of_vectors(sizes: Any, order: Any, axis: Any) -> Any:
    kind = np.sum(sizes).dtype.type
    if order == np.inf:
        return _greatest(sizes, axis)
    if order == -np.inf:
        return np.min(sizes, axis)
    if order == 0:
        return np.sum(sizes != 0, axis).astype(kind)
    if order == 1:
        return np.sum(sizes, axis)
    return np.sum(sizes ** kind(order), axis) ** (1 / kind(order))


def of_a_matrix(a: Any, order: Any) -> Any:
    if order == "nuc":
        return np.sum(np.linalg.svd(a, compute_uv=False))
    if abs(order) == 2:
        sizes = np.linalg.svd(a, compute_uv=False)
    else:
        sizes = np.sum(np.abs(a), 0 if abs(order) == 1 else 1)
    return _greatest(sizes, None) if order > 0 else np.min(sizes)
