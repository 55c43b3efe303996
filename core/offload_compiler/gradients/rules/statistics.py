"""Averages, spreads, quantiles, correlations, histograms, and the forms that skip nans."""

from typing import Any

import numpy as np

from offload_compiler.gradients.primitives import NoRule, Wanted
from offload_compiler.gradients.rules import lengths
from offload_compiler.gradients.rules.algebra import (
    as_array,
    as_reduced,
    as_rows,
    axes_of,
    conj,
    dtype_of,
    passive,
    real,
    shape_of,
    summed_at,
)
from offload_compiler.gradients.rules.declaring import (
    Function,
    constant,
    modelled,
    plain,
    primitive,
)
from offload_compiler.gradients.rules.ordering import stable_order
from offload_compiler.gradients.rules.reductions import mean_of_some

__all__ = ["lengths"]  # whose rules for var and std come before the models here


@modelled(np.average)
def _average(
    a: Any,
    /,
    axis: Any = None,
    weights: Any = None,
    returned: bool = False,
    *,
    keepdims: bool = False,
) -> Any:
    if weights is None:
        mean = np.mean(a, axis, keepdims=keepdims)
        return (mean, None) if returned else mean
    weights = as_array(weights)
    if weights.shape != shape_of(a):
        axes = axes_of(a, axis)
        raised = weights.reshape(weights.shape + (1,) * (a.ndim - len(axes)))
        weights = np.broadcast_to(np.moveaxis(raised, list(range(len(axes))), axes), a.shape)
    scale = np.sum(weights, axis, keepdims=keepdims)
    mean = np.sum(a * weights, axis, keepdims=keepdims) / scale
    return (mean, scale) if returned else mean


def _spread(function: Function, *, skips_nans: bool, is_root: bool) -> None:
    @modelled(function)
    def model(
        a: Any,
        /,
        axis: Any = None,
        dtype: Any = None,
        *,
        ddof: Any = 0,
        keepdims: bool = False,
        where: Any = True,
        mean: Any = None,
        correction: Any = 0,
    ) -> Any:
        kept = np.broadcast_to((a == a) & where if skips_nans else where, shape_of(a))
        centre = mean_of_some(a, axis, keepdims=True, where=kept) if mean is None else mean
        deviations = np.where(kept, a - centre, 0)
        freedom = np.sum(kept, axis, keepdims=keepdims) - ddof - correction
        if is_root:
            return np.linalg.vector_norm(deviations, axis=axis, keepdims=keepdims) / np.sqrt(
                freedom
            )
        return np.sum(real(deviations * conj(deviations)), axis, keepdims=keepdims) / freedom


_spread(np.var, skips_nans=False, is_root=False)
_spread(np.std, skips_nans=False, is_root=True)
_spread(np.nanvar, skips_nans=True, is_root=False)
_spread(np.nanstd, skips_nans=True, is_root=True)


def _without_nans(function: Function, usual: Function, neutral: int) -> None:
    @modelled(function)
    def model(
        a: Any,
        /,
        axis: Any = None,
        dtype: Any = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        options = {"keepdims": True} if keepdims else {}
        options.update({} if initial is None else {"initial": initial})
        return usual(np.where((a == a) & where, a, neutral), axis, **options)


_without_nans(np.nansum, np.sum, 0)
_without_nans(np.nanprod, np.prod, 1)
_without_nans(np.nancumsum, np.cumsum, 0)
_without_nans(np.nancumprod, np.cumprod, 1)


@modelled(np.nanmean)
def _nanmean(
    a: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    return mean_of_some(a, axis, keepdims=keepdims, where=(a == a) & where)


def _quantiles(a: Any, q: Any, axis: Any, method: str, keepdims: bool) -> Any:
    """Every method interpolates between two neighbours in order. Nans are sorted last."""
    rows = as_rows(a := as_array(a), axis)
    order, fractions = stable_order(rows, -1), np.ravel(q)
    counts = np.sum(rows == rows, -1, keepdims=True)
    last = np.maximum(counts - 1, 0)
    if method == "linear":
        positions = last * fractions
    else:
        positions = _positions(counts, passive(fractions, f"q with method={method!r}"), method)
    lower = np.minimum(np.floor(positions).astype(np.intp), np.maximum(last - 1, 0))
    below, above = [
        np.take_along_axis(rows, np.take_along_axis(order, n, -1), -1)
        for n in (lower, np.minimum(lower + 1, last))
    ]
    share = positions - lower
    found = np.moveaxis(below * (1 - share) + above * share, -1, 0)
    return as_reduced(found.reshape(shape_of(q) + rows.shape[:-1]), a, axis, keepdims)


def _positions(counts: Any, fractions: Any, method: Any) -> Any:
    sizes, which = np.unique(np.asarray(counts)[..., 0], return_inverse=True)
    table = [np.quantile(np.arange(max(n, 1.0)), fractions, method=method) for n in sizes]
    return np.array(table)[which.reshape(counts.shape[:-1])]


constant(_positions)


@modelled(np.median, np.nanmedian)
def _median(a: Any, /, axis: Any = None, *, keepdims: bool = False) -> Any:
    return _quantiles(a, 0.5, axis, "linear", keepdims)


@modelled(np.quantile, np.nanquantile)
def _quantile(
    a: Any, q: Any, /, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Any:
    return _quantiles(a, q, axis, method, keepdims)


@modelled(np.percentile, np.nanpercentile)
def _percentile(
    a: Any, q: Any, /, axis: Any = None, *, method: str = "linear", keepdims: bool = False
) -> Any:
    return _quantiles(a, q / 100, axis, method, keepdims)


@modelled(np.cov)
def _cov(
    m: Any,
    y: Any = None,
    /,
    rowvar: bool = True,
    bias: bool = False,
    ddof: Any = None,
    fweights: Any = None,
    aweights: Any = None,
) -> Any:
    tables = [np.atleast_2d(each) for each in (m, y) if each is not None]
    turned = [
        not rowvar and (len(t) != 1 or (t is tables[0] and _turns_one_row(m))) for t in tables
    ]
    x = np.concatenate([t.T if turns else t for t, turns in zip(tables, turned, strict=True)])
    analytic = 1 if aweights is None else as_array(aweights)
    weights = np.ones(x.shape[1]) * analytic * (1 if fweights is None else as_array(fweights))
    scale = np.sum(weights)
    centred = x - np.sum(x * weights, 1, keepdims=True) / scale
    lost = (not bias if ddof is None else ddof) * np.sum(weights * analytic) / scale
    return np.squeeze((centred * weights) @ conj(centred).T / (scale - lost))


@plain
def _turns_one_row(m: Any) -> bool:
    """From NumPy 2.2 on, a table of one row is a row of variables too."""
    return len(shape_of(m)) == 2 and np.lib.NumpyVersion(np.__version__) >= "2.2.0"


@modelled(np.corrcoef)
def _corrcoef(x: Any, y: Any = None, /, rowvar: bool = True) -> Any:
    covariances = np.cov(x, y, rowvar)
    if not covariances.ndim:
        return None
    widths = np.sqrt(real(np.diagonal(covariances)))
    return covariances / widths[:, None] / widths


def _as_indices(x: Any) -> Any:
    """Booleans would be a mask."""
    return x.astype(np.intp) if x.dtype.kind == "b" else x


def _counted_tangent(tangents: Any, result: Any, x: Any, *_: Any, **__: Any) -> Any:
    return summed_at(_as_indices(x), tangents[1], len(result))


@primitive(np.bincount, needs=[0], jvp=_counted_tangent)
def _of_bincount(
    g: Any, wanted: Wanted, result: Any, x: Any, weights: Any = None, /, minlength: int = 0
) -> Any:
    return None, g[_as_indices(x)]


def _edges(a: Any, bins: Any, span: Any, is_rounded: bool = True) -> Any:
    """With `is_rounded` they have the samples' type, which decides for a sample on an edge."""
    if np.ndim(bins):
        return as_array(bins)
    if isinstance(bins, str):
        raise NoRule(f"bins={bins!r} has no gradient", "give their number or their edges")
    low, high = (np.min(a), np.max(a)) if span is None else span
    if low == high:
        low, high = low - 0.5, high + 0.5
    dtype = np.result_type(low, high, dtype_of(a), 1.0) if is_rounded else None
    return np.linspace(low, high, bins + 1, dtype=dtype)


def _bins_of(samples: Any, edges: Any) -> Any:
    """Flat, with one more for what is outside."""
    place, is_inside = 0, True
    for values, bounds in zip(samples, edges, strict=True):
        number = np.searchsorted(bounds, values, "right") - 1 - (values == bounds[-1])
        is_inside = is_inside & (number >= 0) & (number < len(bounds) - 1)
        place = place * (len(bounds) - 1) + number
    return np.where(is_inside, place, -1) + 1


def _counts(samples: Any, edges: Any, density: Any, weights: Any) -> Any:
    if weights is None and not density:
        return None
    shape, places = [len(each) - 1 for each in edges], _bins_of(samples, edges)
    given = np.ones(len(places)) if weights is None else np.ravel(weights)
    counts = summed_at(places, given, int(np.prod(shape)) + 1)[1:].reshape(shape)
    if density:
        counts = counts / np.sum(counts)
        for n, each in enumerate(edges):
            counts = counts / np.diff(each).reshape([-1] + [1] * (len(edges) - 1 - n))
    return counts


@modelled(np.histogram)
def histogram(
    a: Any, /, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    edges = _edges(a, bins, range)
    return _counts([np.ravel(a)], [edges], density, weights), edges


@modelled(np.histogram_bin_edges)
def _bin_edges(a: Any, /, bins: Any = 10, range: Any = None) -> Any:
    return _edges(a, bins, range)


@modelled(np.histogram2d)
def _histogram2d(
    x: Any, y: Any, /, bins: Any = 10, range: Any = None, density: Any = None, weights: Any = None
) -> Any:
    each = bins if hasattr(bins, "__len__") and len(bins) == 2 else (bins, bins)
    spans = (None, None) if range is None else range
    edges = [_edges(x, each[0], spans[0], False), _edges(y, each[1], spans[1], False)]
    return _counts([x, y], edges, density, weights), *edges
