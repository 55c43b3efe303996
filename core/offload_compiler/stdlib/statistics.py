"""NumPy's statistics that are compositions of its reductions, in the kernel language."""

from typing import Any

import numpy as np

from offload_compiler.stdlib.joining import with_axes
from offload_compiler.stdlib.math.primitives import is_constant
from offload_compiler.stdlib.other_forms import from_parts
from offload_compiler.stdlib.primitives import (
    along,
    derivative_order,
    flag,
    flat,
    frozen,
    normalised,
    refuse,
    typed,
)

__all__ = [
    "average",
    "corrcoef",
    "cov",
    "median",
    "nanargmax",
    "nanargmin",
    "nancumprod",
    "nancumsum",
    "nanmax",
    "nanmean",
    "nanmedian",
    "nanmin",
    "nanpercentile",
    "nanprod",
    "nanquantile",
    "nanstd",
    "nansum",
    "nanvar",
    "percentile",
    "quantile",
]


def _can_be_nan(a: Any) -> bool:
    return typed(a).dtype.kind in ("f", "c")


def _middle(ordered: Any, count: int) -> Any:
    """Of the first `count` numbers."""
    if count == 0:
        return np.mean(np.zeros(0, ordered.dtype))
    upper = ordered[count // 2]
    return np.mean(upper) if count % 2 else np.mean((ordered[count // 2 - 1], upper))


def _median(a: Any) -> Any:
    ordered = np.sort(flat(a))
    if _can_be_nan(a) and len(ordered) and np.isnan(ordered[-1]):
        return ordered[-1]
    return _middle(ordered, len(ordered))


def median(a: Any, axis: Any = None, *, overwrite_input: Any = False) -> Any:
    return along(_median, a, axis)


def _nanmedian(a: Any) -> Any:
    return _middle(np.sort(flat(a)), int(np.count_nonzero(a == a)))


def nanmedian(a: Any, axis: Any = None, *, overwrite_input: Any = False) -> Any:
    return along(_nanmedian, a, axis)


def _spread_over(weights: Any, a: Any, axis: Any) -> Any:
    """Weights that lie along some axes, with a length of 1 on the others."""
    axes = [normalised(k, a.ndim) for k in (axis if np.ndim(axis) else (axis,))]
    if weights.ndim != len(axes) or weights.shape != tuple(a.shape[k] for k in axes):
        raise ValueError("the weights must have the shape of the array, or that of its axis")
    return np.moveaxis(with_axes(weights, a.ndim), tuple(range(-len(axes), 0)), tuple(axes))


def average(a: Any, axis: Any = None, weights: Any = None, returned: Any = False) -> Any:
    a = typed(a)
    if weights is None:
        mean = np.mean(a, axis)
        total = typed(a.size / max(np.size(mean), 1), mean.dtype)
    else:
        weights = typed(weights)
        if axis is not None and weights.ndim != a.ndim:
            weights = _spread_over(weights, a, axis)
        elif weights.ndim != a.ndim or weights.shape != a.shape:
            raise TypeError("the weights must have the shape of the array, unless axis= is given")
        kind = np.result_type(a, weights, a.dtype if _can_be_nan(a) else np.float64)
        total = np.sum(weights, axis, kind)
        if np.any(total == 0):
            raise ZeroDivisionError("the weights add up to zero")
        mean = np.sum(typed(a, kind) * typed(weights, kind), axis) / total
    if flag(returned, "returned"):
        return mean, np.full(mean.shape, total) if mean.ndim else total
    return mean


def _without_nan(a: Any, substitute: Any) -> Any:
    a = typed(a)
    return np.where(np.isnan(a), substitute, a) if _can_be_nan(a) else a


def nansum(a: Any, axis: Any = None, dtype: Any = None, *, initial: Any = None) -> Any:
    return np.sum(_without_nan(a, 0), axis, dtype, initial=initial)


def nanprod(a: Any, axis: Any = None, dtype: Any = None, *, initial: Any = None) -> Any:
    return np.prod(_without_nan(a, 1), axis, dtype, initial=initial)


def nancumsum(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumsum(_without_nan(a, 0), axis, dtype)


def nancumprod(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    return np.cumprod(_without_nan(a, 1), axis, dtype)


def nanmean(a: Any, axis: Any = None, dtype: Any = None) -> Any:
    if not _can_be_nan(a):
        return np.mean(a, axis, dtype)
    total = nansum(a, axis, dtype)
    counts = np.count_nonzero(~np.isnan(a), axis)
    return typed(total / typed(counts, np.result_type(total.real, np.float32)), total.dtype)


def _highest(a: Any) -> Any:
    return complex(np.inf, np.inf) if np.iscomplexobj(a) else np.inf


def _nan_if_all_are(a: Any, axis: Any, result: Any) -> Any:
    return np.where(np.all(np.isnan(a), axis), np.nan, result) if _can_be_nan(a) else result


def nanmin(a: Any, axis: Any = None) -> Any:
    return _nan_if_all_are(a, axis, np.min(_without_nan(a, _highest(a)), axis))


def nanmax(a: Any, axis: Any = None) -> Any:
    return _nan_if_all_are(a, axis, np.max(_without_nan(a, -_highest(a)), axis))


def _refuse_only_nan(a: Any, axis: Any) -> None:
    if _can_be_nan(a) and np.size(a) and np.any(np.all(np.isnan(a), axis)):
        raise ValueError("the array has nothing but nan")


def nanargmin(a: Any, axis: Any = None) -> Any:
    _refuse_only_nan(a, axis)
    return np.argmin(_without_nan(a, np.inf), axis)


def nanargmax(a: Any, axis: Any = None) -> Any:
    _refuse_only_nan(a, axis)
    return np.argmax(_without_nan(a, -np.inf), axis)


def _nanvar(a: Any, ddof: Any) -> Any:
    known = a[~np.isnan(a)]
    variance = np.var(known, ddof=ddof)
    return variance if len(known) > ddof else typed(np.nan, variance.dtype)


def nanvar(a: Any, axis: Any = None, *, ddof: Any = 0) -> Any:
    return along(_nanvar, a, axis, ddof) if _can_be_nan(a) else np.var(a, axis, ddof=ddof)


def nanstd(a: Any, axis: Any = None, *, ddof: Any = 0) -> Any:
    return np.sqrt(nanvar(a, axis, ddof=ddof))


def _interpolated(ordered: Any, count: int, q: Any) -> Any:
    """Among the first `count` numbers. A Python float as `q` leaves them their own type."""
    position = (count - 1) * q
    if typed(q).dtype.kind != "f":
        return ordered[position]
    below = np.minimum(np.int64(position), count - 1)
    low, high = ordered[below], ordered[np.minimum(below + 1, count - 1)]
    past = position - (int(below) if type(q) is float else typed(below, position.dtype))
    return np.where(past < 0.5, low + (high - low) * past, high - (high - low) * (1 - past))


def _quantile(a: Any, q: Any) -> Any:
    ordered = np.sort(flat(a))
    if len(ordered) == 0:
        raise IndexError("an empty array has no quantiles")
    between = _interpolated(ordered, len(ordered), q)
    return np.where(np.isnan(ordered[-1]), np.nan, between) if _can_be_nan(a) else between


def _nanquantile(a: Any, q: Any) -> Any:
    count = int(np.count_nonzero(a == a))
    ordered = np.sort(flat(a) if a.size else np.full(1, np.nan, a.dtype))
    return _interpolated(ordered, max(count, 1), q)


def _shares(a: Any, q: Any) -> Any:
    if typed(a).dtype.kind in ("b", "c") or np.iscomplexobj(q):
        refuse("bools or complex numbers", "convert them with .astype(float)")
    shares = typed(q) if np.ndim(q) else q
    if not np.all((shares >= 0) & (shares <= 1)):
        raise ValueError("a quantile lies between 0 and 1, and a percentile between 0 and 100")
    return shares if typed(q).dtype.kind == "f" else typed(shares, np.int64)


def _hundredths(q: Any) -> Any:
    return (typed(q) if np.ndim(q) else q) / 100


def quantile(a: Any, q: Any, axis: Any = None, *, overwrite_input: Any = False) -> Any:
    return along(_quantile, a, axis, _shares(a, q))


def percentile(a: Any, q: Any, axis: Any = None, *, overwrite_input: Any = False) -> Any:
    return quantile(a, _hundredths(q), axis)


def nanquantile(a: Any, q: Any, axis: Any = None, *, overwrite_input: Any = False) -> Any:
    return along(_nanquantile if _can_be_nan(a) else _quantile, a, axis, _shares(a, q))


def nanpercentile(a: Any, q: Any, axis: Any = None, *, overwrite_input: Any = False) -> Any:
    return nanquantile(a, _hundredths(q), axis)


def _variables(m: Any, rowvar: Any, is_second: bool = False) -> Any:
    """One in each row. NumPy never turns a second argument that has one row."""
    if np.ndim(m) > 2:
        refuse("an array with more than two axes")
    rows = with_axes(m, 2)
    return rows if rowvar or np.ndim(m) < 2 or (is_second and len(rows) == 1) else rows.T


def cov(m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None) -> Any:
    rows = _variables(m, flag(rowvar, "rowvar"))
    if y is not None:
        rows = np.vstack((rows, _variables(y, flag(rowvar, "rowvar"), True)))
    if ddof is not None and ddof % 1:
        raise ValueError("ddof must be a whole number")
    centred = np.array(rows, np.result_type(rows, np.float64))
    centred -= np.mean(centred, 1)[:, None]
    freedom = max(rows.shape[1] - ((0 if bias else 1) if ddof is None else int(ddof)), 0)
    matrix = centred @ np.conjugate(centred).T / freedom
    return matrix[0, 0] if is_constant(len(matrix)) and len(matrix) == 1 else matrix


def corrcoef(x: Any, y: Any = None, rowvar: Any = True) -> Any:
    if np.ndim(matrix := cov(x, y, rowvar)) == 0:
        return matrix / matrix
    spreads = np.sqrt(np.diag(matrix).real)
    ratios = matrix / spreads[:, None] / spreads
    if np.iscomplexobj(ratios):
        clipped = from_parts(np.clip(ratios.real, -1, 1), np.clip(ratios.imag, -1, 1))
    else:
        clipped = np.clip(ratios, -1, 1)
    # Clipping only mends the rounding, so it must not take the derivatives away.
    return frozen(clipped) + (ratios - frozen(ratios)) if derivative_order() else clipped
