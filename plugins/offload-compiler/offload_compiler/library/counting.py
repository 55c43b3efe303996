"""NumPy's functions that treat arrays as sets, or count them into bins, in the kernel language."""

from typing import Any

import numpy as np

from offload_compiler.library.composed import flat, ndim

__all__ = ["histogram", "intersect1d", "setdiff1d", "union1d"]


def union1d(ar1: Any, ar2: Any) -> Any:
    return np.unique(np.append(ar1, ar2))


def intersect1d(ar1: Any, ar2: Any) -> Any:
    values = np.unique(ar1)
    common = np.result_type(values.dtype, np.asarray(ar2).dtype)
    return values[np.isin(values, ar2)].copy().astype(common)


def setdiff1d(ar1: Any, ar2: Any) -> Any:
    values = np.unique(ar1)
    return values[~np.isin(values, ar2)].copy()


def _even_edges(values: Any, count: Any, ends: Any) -> Any:
    kind = (values[:0].sum() * 1.0).dtype
    if ends is not None:
        low, high = ends[0] * 1.0, ends[1] * 1.0
    else:
        low, high = (values.min() * 1.0, values.max() * 1.0) if len(values) else (0.0, 1.0)
    if count < 1 or not (low <= high and np.isfinite(low) and np.isfinite(high)):
        raise ValueError("histogram() needs a bin, and a finite range that does not fall")
    margin = 0.5 if low == high else 0.0
    return np.linspace(low - margin, high + margin, count + 1).astype(kind).copy()


def histogram(a: Any, bins: Any = 10, range: Any = None) -> Any:
    values = flat(a)
    edges = np.array(bins) if ndim(bins) else _even_edges(values, bins, range)
    if np.any(edges[1:] < edges[:-1]):
        raise ValueError("the edges of the bins must rise")
    counts = np.zeros(len(edges) - 1, np.int64)
    for value in values:
        if edges[0] <= value <= edges[-1]:  # the last bin holds both its edges
            counts[min(np.searchsorted(edges, value, "right"), len(counts)) - 1] += 1
    return counts, edges
