"""NumPy's statistics that are compositions of its reductions, in the kernel language."""

from typing import Any

import numpy as np

from offload_compiler.library.composed import flat, ndim

__all__ = [
    "average",
    "bincount",
    "corrcoef",
    "cov",
    "digitize",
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
    "trapezoid",
]


def median(a: Any) -> Any:
    ordered = np.sort(flat(a))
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


def nanprod(a: Any, axis: Any = None) -> Any:
    return np.prod(np.where(np.isnan(a), True, a), axis)


def nanvar(a: Any, *, ddof: Any = 0) -> Any:
    known = np.asarray(a)[~np.isnan(a)]
    return np.var(known, ddof=ddof) if len(known) > ddof else np.nan


def nanstd(a: Any, *, ddof: Any = 0) -> Any:
    return np.sqrt(nanvar(a, ddof=ddof))


def nanmedian(a: Any) -> Any:
    ordered, count = np.sort(flat(a)), np.count_nonzero(~np.isnan(a))
    return np.mean((ordered[(count - 1) // 2], ordered[count // 2])) if count else np.nan


def _refuse_only_nan(a: Any) -> None:
    if np.all(np.isnan(a)):
        raise ValueError("the array has nothing but nan")


def nanargmin(a: Any) -> Any:
    _refuse_only_nan(a := np.asarray(a))
    return np.argmin(np.where(np.isnan(a), np.inf, a) if a.dtype.kind == "f" else a)


def nanargmax(a: Any) -> Any:
    _refuse_only_nan(a := np.asarray(a))
    return np.argmax(np.where(np.isnan(a), -np.inf, a) if a.dtype.kind == "f" else a)


def quantile(a: Any, q: Any) -> Any:
    ordered, share = np.sort(flat(a)), np.asarray(q) if ndim(q) else q * 1.0
    if not np.all((share >= 0) & (share <= 1)):
        raise ValueError("a quantile lies between 0 and 1, and a percentile between 0 and 100")
    position = share * (len(ordered) - 1)
    below, past = np.int64(position), position % 1
    low, high = ordered[below], ordered[np.minimum(below + 1, len(ordered) - 1)]
    between = np.where(past < 0.5, low + (high - low) * past, high - (high - low) * (1 - past))
    return np.where(np.isnan(ordered[-1]), np.nan, between)


def percentile(a: Any, q: Any) -> Any:
    return quantile(a, (np.asarray(q) if ndim(q) else q) / 100)


def nanquantile(a: Any, q: Any) -> Any:
    known = flat(a)[~np.isnan(flat(a))].copy()
    return quantile(known, q) if len(known) else np.multiply(q, np.nan)


def nanpercentile(a: Any, q: Any) -> Any:
    return nanquantile(a, (np.asarray(q) if ndim(q) else q) / 100)


def nancumsum(a: Any) -> Any:
    return np.cumsum(flat(np.where(np.isnan(a), False, a)))


def nancumprod(a: Any) -> Any:
    return np.cumprod(np.where(np.isnan(a), True, a))


def _variables(m: Any, rowvar: Any) -> Any:
    return np.atleast_2d(m) if rowvar or ndim(m) == 1 else np.asarray(m).T


def cov(m: Any, y: Any = None, rowvar: Any = True, bias: Any = False, ddof: Any = None) -> Any:
    rows = _variables(m, rowvar)
    if y is not None:
        rows = np.vstack((rows, _variables(y, rowvar)))
    centred = (rows * np.float64(1)).copy()
    centred -= np.mean(centred, 1).copy()[:, None]
    freedom = max(rows.shape[1] - ((0 if bias else 1) if ddof is None else ddof), 0)
    matrix = (centred @ np.conjugate(centred).T / freedom).copy()
    return matrix[0, 0] if ndim(m) == 1 and y is None else matrix


def corrcoef(x: Any, y: Any = None, rowvar: Any = True) -> Any:
    if ndim(matrix := cov(x, y, rowvar)) == 0:
        return matrix / matrix
    spreads = np.sqrt(np.diag(matrix)).copy()
    return np.clip(matrix / spreads[:, None] / spreads, -1, 1)


def trapezoid(y: Any, x: Any = None, dx: Any = 1.0) -> Any:
    y = np.asarray(y)
    return np.sum((dx if x is None else np.diff(x)) * (y[..., 1:] + y[..., :-1]) / 2.0, -1)


def bincount(x: Any, weights: Any = None, minlength: Any = 0) -> Any:
    (length,) = (x := np.asarray(x)).shape
    if np.any(x < 0) or (weights is not None and len(weights) != length):
        raise ValueError("bincount() takes no negative numbers, and a weight for each or none")
    size = max(int(x.max()) + 1 if length else 0, minlength)
    counts = np.zeros(size, np.int64 if weights is None else np.float64)
    for k in range(length):
        counts[x[k]] += 1 if weights is None else weights[k]
    return counts


def digitize(x: Any, bins: Any, right: Any = False) -> Any:
    bins = np.asarray(bins)
    rises = np.all(bins[1:] >= bins[:-1])
    if not (rises or np.all(bins[1:] <= bins[:-1])):
        raise ValueError("the bins must rise or fall")
    rising = bins[:: 1 if rises else -1]
    found = np.searchsorted(rising, x, "left" if right else "right")
    return np.where(rises, found, len(bins) - found)
