"""The orders of `np.linalg.norm` beyond the Euclidean, in the kernel language.

Each takes the elements' magnitudes, as floats.
"""

from typing import Any

import numpy as np


def of_vectors(sizes: Any, order: Any, axis: Any) -> Any:
    kind = np.sum(sizes).dtype.type
    if order == np.inf:
        return np.max(sizes, axis)
    if order == -np.inf:
        return np.min(sizes, axis)
    if order == 0:
        return np.sum(sizes != 0, axis).astype(kind)
    if order == 1:
        return np.sum(sizes, axis)
    return np.sum(sizes ** kind(order), axis) ** (1 / kind(order))


def of_a_matrix(sizes: Any, order: Any) -> Any:
    """For the orders 1 and inf, of either sign."""
    sums = np.sum(sizes, 0 if abs(order) == 1 else 1)
    return np.max(sums) if order > 0 else np.min(sums)
