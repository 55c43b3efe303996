"""New arrays, and those that rearrange the elements of others: by views and assignments."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from offload.errors import LaunchError
from offload.runtime.elements import view_by
from offload.runtime.layout import as_shape
from offload_compiler.algorithms.arrays.registry import (
    NoKernel,
    delivered,
    implements,
    new_array,
    numbers,
    resident,
)
from offload_compiler.algorithms.operands import Job

_ALL = slice(None)


@implements(np.reshape, beats_numpy=True)
def _reshape(job: Job, a: Any, /, shape: Any, order: str = "C", *, copy: Any = None) -> Any:
    return a.reshape(shape, order=order, copy=copy)


@implements(np.ravel, beats_numpy=True)
def _ravel(job: Job, a: Any, order: str = "C") -> Any:
    return a.ravel(order)


@implements(np.copy)
def _copy(job: Job, a: Any, order: str = "K") -> Any:
    return a.copy(order)


@implements(np.astype, beats_numpy=True)
def _astype(job: Job, x: Any, dtype: Any, /, *, copy: bool = True) -> Any:
    return x.astype(dtype, copy=copy)


@implements(np.real, beats_numpy=True)
def _real(job: Job, val: Any) -> Any:
    return val.real


@implements(np.imag, beats_numpy=True)
def _imag(job: Job, val: Any) -> Any:
    return val.imag


@implements(np.unstack, beats_numpy=True)
def _unstack(job: Job, x: Any, /, *, axis: int = 0) -> Any:
    return tuple(np.moveaxis(x, axis, 0))


@implements(np.broadcast_arrays)
def _broadcast_arrays(job: Job, *args: Any) -> Any:
    arrays = [resident(job, each) for each in args]
    shape = np.broadcast_shapes(*(array.shape for array in arrays))
    return tuple(each if each.shape == shape else np.broadcast_to(each, shape) for each in arrays)


def _register_at_least(function: Any) -> None:
    @implements(function)
    def at_least(job: Job, *arys: Any) -> Any:
        found = tuple(view_by(resident(job, each), function) for each in arys)
        return found if len(found) > 1 else found[0]


def _register_like(function: Any, value: int | None) -> None:
    @implements(function)
    def like(job: Job, a: Any, /, dtype: Any = None, *, shape: Any = None) -> Any:
        form = a.shape if shape is None else shape, a.dtype if dtype is None else dtype
        return job.device.empty(*form) if value is None else new_array(job, *form, value)


for _function in (np.atleast_1d, np.atleast_2d, np.atleast_3d):
    _register_at_least(_function)
for _pair in ((np.empty_like, None), (np.zeros_like, 0), (np.ones_like, 1)):
    _register_like(*_pair)


@implements(np.full_like)
def _full_like(job: Job, a: Any, fill_value: Any, dtype: Any = None, *, shape: Any = None) -> Any:
    full: Any = np.empty_like(resident(job, a), dtype, shape=shape)
    np.copyto(full, fill_value, "unsafe")
    return full


@implements(np.concatenate)
def _concatenate(
    job: Job, arrays: Any, /, axis: int | None = 0, out: Any = None, *, dtype: Any = None
) -> Any:
    parts = [resident(job, each) for each in arrays]
    if axis is None:
        parts, axis = [part.reshape(-1) for part in parts], 0
    if not parts[0].ndim:
        raise LaunchError("zero-dimensional arrays cannot be concatenated")
    axis, shapes = normalize_axis_index(axis, parts[0].ndim), [part.shape for part in parts]
    if len({(len(shape), shape[:axis], shape[axis + 1 :]) for shape in shapes}) > 1:
        raise LaunchError(f"the shapes {shapes} must match, except along axis {axis}")
    dtype = np.result_type(*parts) if dtype is None else dtype
    if not all(np.can_cast(part.dtype, dtype, "same_kind") for part in parts):
        raise NoKernel
    shape = (*shapes[0][:axis], sum(shape[axis] for shape in shapes), *shapes[0][axis + 1 :])
    joined, start = job.device.empty(shape, dtype), 0
    for part in parts:
        joined[(*[_ALL] * axis, slice(start, start := start + part.shape[axis]))] = part
    return delivered(job, joined, out)


@implements(np.stack)
def _stack(job: Job, arrays: Any, axis: int = 0, out: Any = None, *, dtype: Any = None) -> Any:
    parts = [resident(job, each) for each in arrays]
    if len({part.shape for part in parts}) > 1:
        raise LaunchError(f"the shapes {[part.shape for part in parts]} must be the same")
    return _concatenate(job, [np.expand_dims(part, axis) for part in parts], axis, out, dtype=dtype)


@implements(np.vstack)
def _vstack(job: Job, tup: Any) -> Any:
    return _concatenate(job, [np.atleast_2d(resident(job, each)) for each in tup])


@implements(np.hstack)
def _hstack(job: Job, tup: Any) -> Any:
    parts = [np.atleast_1d(resident(job, each)) for each in tup]
    return _concatenate(job, parts, min(parts[0].ndim - 1, 1))


@implements(np.append)
def _append(job: Job, arr: Any, values: Any, axis: int | None = None) -> Any:
    return _concatenate(job, [arr, values], axis)


@implements(np.roll)
def _roll(job: Job, a: Any, shift: Any, axis: Any = None) -> Any:
    rolled = a = resident(job, a)
    if axis is None:
        return _roll(job, a.reshape(-1), shift, 0).reshape(a.shape)
    for steps, along in np.broadcast(shift, axis):
        along = normalize_axis_index(along, a.ndim)
        if a.size and (steps := int(steps) % a.shape[along]):
            rolled = _concatenate(job, np.split(rolled, [-steps], along)[::-1], along)
    return a.copy() if rolled is a else rolled


@implements(np.tile)
def _tile(job: Job, A: Any, reps: Any) -> Any:
    array, counts = resident(job, A), as_shape(reps, "reps")
    rank = max(array.ndim, len(counts))
    counts, extents = ((1,) * (rank - len(each)) + each for each in (counts, array.shape))
    pairs = list(zip(counts, extents, strict=True))
    spread = array.reshape([n for extent in extents for n in (1, extent)])
    tiled = new_array(job, [n for pair in pairs for n in pair], array.dtype, spread)
    return tiled.reshape([count * extent for count, extent in pairs])


@implements(np.repeat)
def _repeat(job: Job, a: Any, repeats: Any, axis: int | None = None) -> Any:
    a = resident(job, a)
    a = a.reshape(-1) if axis is None or not a.ndim else a
    axis = normalize_axis_index(axis or 0, a.ndim)
    before, extent, after = a.shape[:axis], a.shape[axis], a.shape[axis + 1 :]
    if np.ndim(repeats) > 1 or np.size(repeats) not in (1, extent):
        raise LaunchError(f"repeats of shape {np.shape(repeats)} do not suit an axis of {extent}")
    if np.size(repeats) == 1:
        (count,) = as_shape(np.asarray(repeats).item(), "repeats")
        spread = np.expand_dims(a, axis + 1)
        repeated = new_array(job, (*before, extent, count, *after), a.dtype, spread)
        return repeated.reshape(*before, extent * count, *after)
    counts = numbers(job, repeats).astype(np.int64, casting="same_kind" if extent else "unsafe")
    if extent and counts.min() < 0:
        raise LaunchError("repeats may not contain negative values")
    ends = np.cumsum(counts)
    places = np.cumsum(new_array(job, int(ends[-1]) if extent else 0, np.int64, 1))
    return np.take(a, np.searchsorted(ends, places), axis)


@implements(np.diff)
def _diff(
    job: Job, a: Any, n: int = 1, axis: int = -1, prepend: Any = None, append: Any = None
) -> Any:
    if n == 0:
        return a
    if n < 0 or not (a := numbers(job, a)).ndim:
        raise LaunchError(f"diff() needs an axis and an order of 0 or more, not {a.shape} and {n}")
    axis = normalize_axis_index(axis, a.ndim)
    if prepend is not None or append is not None:
        parts = [resident(job, part) for part in (prepend, a, append) if part is not None]
        edge = (*a.shape[:axis], 1, *a.shape[axis + 1 :])
        a = _concatenate(job, [p if p.ndim else np.broadcast_to(p, edge) for p in parts], axis)
    before, subtract = [_ALL] * axis, np.not_equal if a.dtype.kind == "b" else np.subtract
    for _ in range(n):
        a = subtract(a[(*before, slice(1, None))], a[(*before, slice(-1))])
    return a


def _register_triangle(function: Any, keeps: np.ufunc) -> None:
    @implements(function)
    def triangle(job: Job, m: Any, k: int = 0) -> Any:
        if (m := numbers(job, m)).ndim < 2:
            raise NoKernel
        rows, columns = (job.device.array(np.arange(extent)) for extent in m.shape[-2:])
        k = max(min(k, len(columns)), -len(rows))
        return np.where(keeps(columns, rows[:, None] + k), m, m.dtype.type(0))


_register_triangle(np.tril, np.less_equal)
_register_triangle(np.triu, np.greater_equal)


@implements(np.meshgrid)
def _meshgrid(job: Job, *xi: Any, indexing: str = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        raise NoKernel
    places = list(range(len(xi)))
    places[:2] = places[:2][:: -1 if indexing == "xy" else 1]
    lines = [
        resident(job, line).reshape([line.size if n == place else 1 for n in range(len(xi))])
        for line, place in zip(map(np.ravel, xi), places, strict=True)
    ]
    return tuple(grid.copy() for grid in _broadcast_arrays(job, *lines))
