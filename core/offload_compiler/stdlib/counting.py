"""NumPy's functions that treat arrays as sets, or count them into bins, in the kernel language."""

from typing import Any

import numpy as np

from offload_compiler.stdlib.primitives import Count, flag, flat, refuse, typed

__all__ = [
    "bincount",
    "digitize",
    "histogram",
    "intersect1d",
    "isin",
    "setdiff1d",
    "union1d",
    "unique",
]

_FEW_TESTS = 64
"""More are sorted, and searched by bisection."""


def _differ(a: Any, b: Any, equal_nan: Any) -> Any:
    return a != b and not (equal_nan and a != a and b != b)


def unique(
    ar: Any,
    return_index: Any = False,
    return_inverse: Any = False,
    return_counts: Any = False,
    *,
    equal_nan: Any = True,
) -> Any:
    wants_index = flag(return_index, "return_index")
    wants_inverse = flag(return_inverse, "return_inverse")
    wants_counts = flag(return_counts, "return_counts")
    line, count = flat(ar), 0
    values = np.array(line)
    values.sort()
    if wants_index or wants_inverse:
        order = np.argsort(line)
        firsts, inverse = np.empty_like(order), np.empty_like(order)
    if wants_counts:
        counts = np.zeros(len(values), np.int64)
    for k, value in enumerate(values):
        if count == 0 or _differ(value, values[count - 1], equal_nan):
            values[count] = value
            if wants_index:
                firsts[count] = order[k]
            count += 1
        if wants_inverse:
            inverse[order[k]] = count - 1
        if wants_counts:
            counts[count - 1] += 1
    results = (
        values[:count],
        *((firsts[:count],) if wants_index else ()),
        *((inverse.reshape(np.shape(ar)),) if wants_inverse else ()),
        *((counts[:count],) if wants_counts else ()),
    )
    return results if len(results) > 1 else results[0]


def _is_among(element: Any, tests: Any) -> Any:
    if np.ndim(element) == 0:
        return np.any(tests == element)
    if tests.dtype.kind == element.dtype.kind != "c" and len(tests) > _FEW_TESTS:
        ordered = np.sort(tests)
        return ordered[np.minimum(np.searchsorted(ordered, element), len(tests) - 1)] == element
    return np.any(element[..., None] == tests, -1)


def isin(element: Any, test_elements: Any, assume_unique: Any = False, invert: Any = False) -> Any:
    return _is_among(typed(element), flat(test_elements)) ^ bool(invert)


def union1d(ar1: Any, ar2: Any) -> Any:
    return unique(np.append(ar1, ar2))


def intersect1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    values, others = unique(ar1), flat(ar2)
    return typed(values[isin(values, others)], np.result_type(values, others))


def setdiff1d(ar1: Any, ar2: Any, assume_unique: Any = False) -> Any:
    values = np.array(flat(ar1)) if assume_unique else unique(ar1)
    return values[~isin(values, ar2)]


def bincount(x: Any, weights: Any = None, minlength: Count = 0) -> Any:
    if np.ndim(x) != 1 or typed(x).dtype.kind not in ("b", "i", "u"):
        refuse("anything but one axis of integers", "use .ravel() or .astype(int)")
    x = typed(x, np.int64)
    if weights is not None and (np.ndim(weights) != 1 or np.iscomplexobj(weights)):
        refuse("weights= but as one axis of real numbers")
    if np.any(x < 0) or minlength < 0 or (weights is not None and len(weights) != len(x)):
        raise ValueError("bincount() takes no negative numbers, and a weight for each or none")
    size = max(min(int(x.max()), 1 << 62) + 1 if len(x) else 0, minlength)
    counts = np.zeros(size, np.int64 if weights is None else np.float64)
    for k in range(len(x)):
        counts[x[k]] += 1 if weights is None else np.float64(weights[k])
    return counts


def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    if np.iscomplexobj(x) or np.iscomplexobj(bins):
        refuse("complex numbers", "take their .real or abs()")
    if np.ndim(bins) != 1:
        refuse("bins that have not one axis")
    bins = typed(bins)
    rises = not np.any(bins[1:] < bins[:-1])
    if not rises and np.any(bins[1:] > bins[:-1]):
        raise ValueError("the bins must rise or fall")
    rising = bins[:: 1 if rises else -1]
    found = np.searchsorted(rising, x, "left" if flag(right, "right") else "right")
    return np.where(rises, found, len(bins) - found)


def _even_edges(values: Any, count: int, ends: Any) -> Any:
    if ends is not None:
        low, high = ends[0] * 1.0, ends[1] * 1.0
    elif len(values):
        low, high = values.min() * 1.0, values.max() * 1.0
    else:
        low, high = typed(0, np.result_type(values, 1.0)), typed(1, np.result_type(values, 1.0))
    if count < 1 or not (low <= high and np.isfinite(low) and np.isfinite(high)):
        raise ValueError("histogram() needs a bin, and a finite range that does not fall")
    margin, kind = 0.5 if low == high else 0.0, np.result_type(low, high, values)
    edges = np.array(np.linspace(low - margin, high + margin, count + 1), kind)
    if np.any(edges[1:] <= edges[:-1]):
        raise ValueError("there are too many bins for this range")
    return edges


def histogram(
    a: Any, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    if np.iscomplexobj(a):
        refuse("complex numbers", "take their .real or abs()")
    if isinstance(bins, str):
        refuse("a rule's name as bins=", "give their number, or their edges")
    if np.ndim(bins) > 1 or (np.ndim(bins) == 0 and typed(bins).dtype.kind not in ("i", "u")):
        refuse("bins= but as an integer or a line of edges")
    values = flat(a)
    edges = np.array(bins) if np.ndim(bins) else _even_edges(values, int(bins), range)
    if not np.all(edges[1:] >= edges[:-1]):
        raise ValueError("the edges of the bins must rise, and none may be nan")
    if weights is not None and np.shape(weights) != np.shape(a):
        raise ValueError("weights must have the shape of the array")
    shares = None if weights is None else flat(weights)
    kind = np.dtype(np.int64) if shares is None else shares.dtype
    totals = np.zeros(
        max(len(edges) - 1, 0),
        np.result_type(kind, np.float64) if kind.kind in ("f", "c") else kind,
    )
    for k, value in enumerate(values):
        if len(totals) and edges[0] <= value <= edges[-1]:  # the last bin holds both its edges
            at = min(np.searchsorted(edges, value, "right"), len(totals)) - 1
            totals[at] += 1 if shares is None else shares[k]
    counts = typed(totals, kind)
    if flag(density, "density"):
        return counts / typed(np.diff(edges), np.float64) / counts.sum(), edges
    return counts, edges
