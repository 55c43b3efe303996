"""NumPy's functions that are short compositions of its others, in the kernel language.

The interpreter runs NumPy's own. What is refused here, or fails, is reported at the user's call.
"""

from typing import Any

import numpy as np

from offload_compiler.library.arrays import is_before

__all__ = [
    "allclose",
    "append",
    "argsort",
    "array_equal",
    "ascontiguousarray",
    "average",
    "column_stack",
    "concatenate",
    "cumprod",
    "diag",
    "diff",
    "fill_diagonal",
    "hstack",
    "isclose",
    "linspace",
    "median",
    "nanmax",
    "nanmean",
    "nanmin",
    "nansum",
    "ndim",
    "polyval",
    "roll",
    "shape",
    "size",
    "stack",
    "vstack",
]


def shape(a: Any) -> Any:
    return np.asarray(a).shape if isinstance(a, (np.ndarray, tuple, list)) else ()


def ndim(a: Any) -> Any:
    return len(shape(a))


def size(a: Any, axis: Any = None) -> Any:
    return np.asarray(a).size if axis is None else shape(a)[axis]


def ascontiguousarray(a: Any, dtype: Any = None) -> Any:
    a = np.asarray(a, dtype)
    is_dense, step = True, a.itemsize
    for extent, stride in zip(a.shape[::-1], a.strides[::-1], strict=True):
        is_dense, step = is_dense and (extent == 1 or stride == step), step * extent
    return a if is_dense else a.copy()


def linspace(start: Any, stop: Any, num: Any = 50, endpoint: Any = True) -> Any:
    steps, zero = np.arange(num), (start + stop) * np.True_ * 0.0
    step = (stop - start) / max(num - 1 if endpoint else num, 1)
    values = steps.astype(zero.dtype) * step + start
    return np.where((steps == num - 1) & (steps > 0) & bool(endpoint), stop, values)


def diag(v: Any) -> Any:
    v = np.asarray(v)
    if v.ndim == 1:
        return np.where(np.eye(len(v), dtype=bool), v, v.dtype.type(0))
    diagonal = np.empty(min(v.shape), v.dtype)
    for k in range(len(diagonal)):
        diagonal[k] = v[k, k]
    return diagonal


def fill_diagonal(a: Any, val: Any) -> None:
    rows, columns = a.shape
    for k in range(min(rows, columns)):
        a[k, k] = val[k % len(val)] if ndim(val) else val


def diff(a: Any) -> Any:
    a = np.asarray(a)
    return a[..., 1:] != a[..., :-1] if a.dtype.kind == "b" else a[..., 1:] - a[..., :-1]


def roll(a: Any, shift: Any) -> Any:
    (length,) = shape(a)
    return np.asarray(a)[(np.arange(length) - shift) % max(length, 1)]


def _place(target: Any, start: Any, part: Any) -> Any:
    if part.shape[1:] != target.shape[1:]:
        raise ValueError("the arrays differ along another axis than the one that joins them")
    target[start : start + len(part)] = part


def concatenate(arrays: Any, axis: Any = 0) -> Any:
    parts = [np.asarray(a) for a in arrays]
    axis, others = axis % parts[0].ndim, [np.swapaxes(part, 0, axis) for part in parts]
    sizes = [len(part) for part in others]
    dtype = np.array([part.dtype.type(0) for part in parts]).dtype
    made = np.empty((*parts[0].shape[:axis], sum(sizes), *parts[0].shape[axis + 1 :]), dtype)
    turned = np.swapaxes(made, 0, axis)
    _ = [_place(turned, sum(sizes[:k]), others[k]) for k in range(len(parts))]  # unrolled
    return made


def _line(a: Any) -> Any:
    return np.array(a).ravel() if ndim(a) else np.array([a])


def append(arr: Any, values: Any) -> Any:
    return concatenate((_line(arr), _line(values)))


def stack(arrays: Any, axis: Any = 0) -> Any:
    return np.concatenate([np.expand_dims(a, axis) for a in arrays], axis)


def vstack(tup: Any) -> Any:
    return np.concatenate([a if ndim(a) > 1 else _line(a)[None] for a in tup])


def hstack(tup: Any) -> Any:
    return np.concatenate([a if ndim(a) else _line(a) for a in tup], int(ndim(tup[0]) > 1))


def column_stack(tup: Any) -> Any:
    return np.concatenate([a if ndim(a) > 1 else _line(a)[:, None] for a in tup], 1)


def argsort(a: Any, kind: Any = None) -> Any:
    """Stable, whatever the kind."""
    a = np.asarray(a)
    (length,) = a.shape
    order = np.empty(length, np.int64)
    for k in range(length):
        at = k
        while at > 0 and is_before(a[k], a[order[at - 1]]):
            order[at] = order[at - 1]
            at -= 1
        order[at] = k
    return order


def cumprod(a: Any) -> Any:
    products = _line(a).astype(np.sum(a).dtype).copy()
    for k in range(1, len(products)):
        products[k] *= products[k - 1]
    return products


def median(a: Any) -> Any:
    ordered = np.sort(a if ndim(a) == 1 else _line(a))
    if (length := len(ordered)) == 0 or np.isnan(ordered[-1]):
        return np.nan
    return np.mean((ordered[(length - 1) // 2], ordered[length // 2]))


def average(a: Any, *, weights: Any = None) -> Any:
    if weights is None:
        return np.mean(a)
    if (total := np.sum(weights)) == 0:
        raise ZeroDivisionError("the weights add up to zero")
    return np.sum(np.multiply(a, weights)) / total


def nansum(a: Any, axis: Any = None) -> Any:
    return np.sum(np.where(np.isnan(a), False, a), axis)


def nanmean(a: Any, axis: Any = None) -> Any:
    total = nansum(a, axis)
    return total / np.sum(~np.isnan(a), axis).astype((total / 1).dtype)


def nanmin(a: Any) -> Any:
    return np.min(a) if np.all(np.isnan(a)) else np.min(np.asarray(a)[~np.isnan(a)])


def nanmax(a: Any) -> Any:
    return np.max(a) if np.all(np.isnan(a)) else np.max(np.asarray(a)[~np.isnan(a)])


def isclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    b = np.multiply(b, 1.0) if ndim(b) else b * 1.0
    is_near = (np.abs(np.subtract(a, b)) <= atol + rtol * np.abs(b)) & np.isfinite(b)
    return is_near | np.equal(a, b) | (np.isnan(a) & np.isnan(b) & equal_nan)


def allclose(a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: Any = False) -> Any:
    return bool(np.all(isclose(a, b, rtol, atol, equal_nan)))


def array_equal(a1: Any, a2: Any) -> Any:
    return shape(a1) == shape(a2) and bool(np.all(np.equal(a1, a2)))


def polyval(p: Any, x: Any) -> Any:
    total = np.multiply(x, 0) + np.asarray(p)[0]
    for coefficient in np.asarray(p)[1:]:
        total = total * x + coefficient
    return total
