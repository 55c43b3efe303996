"""Reductions and running totals, whose results stay on the device."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from offload.errors import LaunchError
from offload.runtime.array import Array
from offload_compiler.algorithms import reduce, scan
from offload_compiler.algorithms.arrays.registry import (
    NoKernel,
    delivered,
    implements,
    need_numbers,
    new_array,
    numbers,
)
from offload_compiler.algorithms.operands import ORDERED, Axis, Job, sum_type

Axes = tuple[int, ...]


def _axes(a: Array, axis: Axis) -> Axes:
    if axis is None or (not a.ndim and axis in (0, -1)):
        return tuple(range(a.ndim))
    if isinstance(axis, list | bool):
        raise LaunchError(f"axis= takes an integer or a tuple of them, not {axis!r}")
    return tuple(sorted(normalize_axis_tuple(axis, a.ndim)))


def _folded(job: Job, a: Array, axes: Axes, keepdims: bool, fold: Callable[..., Any]) -> Any:
    """`fold` takes the data and `axis=` as `ol.sum` does."""
    result = fold(job.take(a, ORDERED), None if len(axes) == a.ndim else axes)
    result = result if isinstance(result, Array) else job.device.array(result)
    kept = [1 if axis in axes else extent for axis, extent in enumerate(a.shape)]
    return result.reshape(kept) if keepdims else result


def _for_total(a: Array, dtype: Any) -> tuple[Any, np.dtype[Any]]:
    """The array, converted unless the kernels may do so as they read it; and the result's type."""
    need_numbers(wanted := sum_type(a.dtype) if dtype is None else np.dtype(dtype))
    return (a if np.can_cast(a.dtype, wanted) else a.astype(wanted)), wanted


@implements(np.sum, beats_numpy=True)
def _sum(
    job: Job,
    a: Any,
    axis: Axis = None,
    dtype: Any = None,
    out: Any = None,
    keepdims: bool = False,
    initial: Any = None,
) -> Any:
    a, dtype = _for_total(numbers(job, a), _wide_enough(a, dtype, out))

    def fold(data: Any, along: Axis) -> Any:
        return reduce.total(job, data, along, None, sum_type(dtype))

    total = _folded(job, a, _axes(a, axis), keepdims, fold).astype(dtype, copy=False)
    return delivered(job, total if initial is None else total + dtype.type(initial), out, "unsafe")


def _wide_enough(a: Any, dtype: Any, out: Any) -> Any:
    """NumPy adds in the type of `out`, if that is the wider."""
    return np.result_type(a, out) if dtype is None and out is not None else dtype


@implements(np.prod, beats_numpy=True)
def _prod(
    job: Job, a: Any, axis: Axis = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    a, dtype = _for_total(numbers(job, a), _wide_enough(a, dtype, out))

    def fold(data: Any, along: Axis) -> Any:
        return reduce.product(job, data, along, sum_type(dtype))

    total = _folded(job, a, _axes(a, axis), keepdims, fold)
    return delivered(job, total.astype(dtype, copy=False), out, "unsafe")


def _extreme(op: np.ufunc) -> Callable[..., Any]:
    def extreme(
        job: Job,
        a: Any,
        axis: Axis = None,
        out: Any = None,
        keepdims: bool = False,
        initial: Any = None,
    ) -> Any:
        a = numbers(job, a)
        start = None if initial is None else a.dtype.type(initial)

        def fold(data: Any, along: Axis) -> Any:
            return reduce.extreme(job, data, along, None, start, op)

        return delivered(job, _folded(job, a, _axes(a, axis), keepdims, fold), out, "unsafe")

    return extreme


_min = implements(np.min, np.amin, beats_numpy=True)(_extreme(np.minimum))
_max = implements(np.max, np.amax, beats_numpy=True)(_extreme(np.maximum))


@implements(np.any)
def _any(job: Job, a: Any, axis: Axis = None, out: Any = None, keepdims: bool = False) -> Any:
    truth = numbers(job, a).astype(bool, copy=False)
    return _max(job, truth, axis, out, keepdims, None if truth.size else False)


@implements(np.all)
def _all(job: Job, a: Any, axis: Axis = None, out: Any = None, keepdims: bool = False) -> Any:
    truth = numbers(job, a).astype(bool, copy=False)
    return _min(job, truth, axis, out, keepdims, None if truth.size else True)


@implements(np.count_nonzero)
def _count_nonzero(job: Job, a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return _sum(job, numbers(job, a).astype(bool, copy=False), axis, keepdims=keepdims)


@implements(np.ptp, beats_numpy=True)
def _ptp(job: Job, a: Any, axis: Axis = None, *, keepdims: bool = False) -> Any:
    return _max(job, a, axis, None, keepdims) - _min(job, a, axis, None, keepdims)


def _index_of(is_least: bool) -> Callable[..., Any]:
    def find(
        job: Job, a: Any, axis: int | None = None, out: Any = None, *, keepdims: bool = False
    ) -> Any:
        a = numbers(job, a)
        axes = _axes(a, axis if axis is None else normalize_axis_index(axis, max(a.ndim, 1)))

        def fold(data: Any, along: Any) -> Any:
            return reduce.find(job, data, along and along[0], None, None, is_least)

        return delivered(job, _folded(job, a, axes, keepdims, fold), out)

    return find


implements(np.argmin, beats_numpy=True)(_index_of(is_least=True))
implements(np.argmax, beats_numpy=True)(_index_of(is_least=False))


def _count(a: Array, axis: Axis) -> int:
    axes = range(a.ndim) if axis is None else normalize_axis_tuple(axis, a.ndim)
    return math.prod(a.shape[each] for each in axes)


@implements(np.mean, beats_numpy=True)
def _mean(
    job: Job, a: Any, axis: Axis = None, dtype: Any = None, out: Any = None, keepdims: bool = False
) -> Any:
    a = numbers(job, a)
    result = np.dtype(dtype or (float if a.dtype.kind in "biu" else a.dtype))
    working = np.float32 if dtype is None and result.char == "e" else result
    mean = _sum(job, a, axis, working, None, keepdims) / _count(a, axis)
    return delivered(job, mean.astype(result, copy=False), out, "unsafe")


@implements(np.var, beats_numpy=True)
def _var(
    job: Job,
    a: Any,
    axis: Axis = None,
    dtype: None = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float | None = None,
) -> Any:
    if dtype is not None or (ddof and correction is not None):
        raise NoKernel
    deviations = numbers(job, a) - _mean(job, a, axis, keepdims=True)
    squares = np.square(abs(deviations) if deviations.dtype.kind == "c" else deviations)
    freedom = max(_count(squares, axis) - float(ddof or correction or 0), 0)
    return delivered(job, _sum(job, squares, axis, keepdims=keepdims) / freedom, out, "unsafe")


@implements(np.std, beats_numpy=True)
def _std(
    job: Job,
    a: Any,
    axis: Axis = None,
    dtype: None = None,
    out: Any = None,
    ddof: float = 0,
    keepdims: bool = False,
    *,
    correction: float | None = None,
) -> Any:
    variance = _var(job, a, axis, dtype, None, ddof, keepdims, correction=correction)
    return delivered(job, np.sqrt(variance), out, "unsafe")


@implements(np.linalg.norm)
def _norm(job: Job, x: Any, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    x = numbers(job, x)
    sizes = abs(x if x.dtype.kind in "fc" else x.astype(float))
    is_of_vectors = isinstance(axis, int) or (axis is None and x.ndim == 1)
    if (ord is None and axis is None) or (is_of_vectors and ord in (None, 2)):
        return np.sqrt(_sum(job, np.square(sizes), axis, keepdims=keepdims))
    if not is_of_vectors or ord not in (1, np.inf) or not x.size:
        raise NoKernel
    return (_sum if ord == 1 else _max)(job, sizes, axis, keepdims=keepdims)


def _running(job: Job, op: np.ufunc, a: Any, axis: int | None, dtype: Any) -> Any:
    a, dtype = _for_total(numbers(job, a), dtype)
    a = a.reshape(-1) if axis is None or not a.ndim else a
    axis = normalize_axis_index(axis or 0, a.ndim)
    if not a.size:
        return job.device.empty(a.shape, dtype)
    if op is not np.add:
        return scan.scan(op, a.astype(dtype, copy=False), axis=axis).astype(dtype, copy=False)
    a = a if sum_type(a.dtype) == sum_type(dtype) else a.astype(dtype)
    return scan.cumsum(a, axis=axis if a.ndim > 1 else None).astype(dtype, copy=False)


def _register_running(op: np.ufunc, classic: Any, standard: Any) -> None:
    @implements(classic, beats_numpy=op is np.add)
    def running(job: Job, a: Any, axis: Any = None, dtype: Any = None, out: Any = None) -> Any:
        return delivered(job, _running(job, op, a, axis, dtype), out, "unsafe")

    @implements(standard)
    def cumulative(
        job: Job, x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: bool = False
    ) -> Any:
        if axis is None and x.ndim > 1:
            raise LaunchError("an array of several axes needs axis=")
        totals = _running(job, op, x, axis, dtype)
        if not include_initial:
            return totals
        shape = list(totals.shape)
        shape[axis or 0] = 1
        return np.concatenate([new_array(job, shape, totals.dtype, op.identity), totals], axis or 0)


_register_running(np.add, np.cumsum, np.cumulative_sum)
_register_running(np.multiply, np.cumprod, np.cumulative_prod)
_REDUCTIONS: dict[Any, Any] = {np.add: _sum, np.multiply: _prod, np.minimum: _min, np.maximum: _max}
_REDUCTIONS |= {np.logical_and: _all, np.logical_or: _any}


@implements(np.ufunc.reduce, beats_numpy=True)
def _reduce(
    job: Job, ufunc: Any, array: Any, *, axis: Axis = 0, out: Any = None, keepdims: bool = False
) -> Any:
    if ufunc not in _REDUCTIONS:
        raise NoKernel
    return _REDUCTIONS[ufunc](
        job, array, axis, out=None if out is None else out[0], keepdims=keepdims
    )


@implements(np.ufunc.accumulate)
def _accumulate(job: Job, ufunc: Any, array: Any, *, axis: int = 0) -> Any:
    if not array.ndim:
        raise LaunchError("cannot accumulate on an array with no axes")
    if ufunc not in (np.add, np.multiply, np.minimum, np.maximum):
        raise NoKernel
    if ufunc.identity is None and array.dtype.kind == "c":
        raise NoKernel
    return _running(job, ufunc, array, axis, array.dtype if ufunc.identity is None else None)
