"""Masks and index arrays. The indices become checked positions, which a kernel then follows."""

import math
import operator
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from offload.errors import LaunchError, ViewError
from offload.runtime.array import Array, layout_of
from offload.runtime.elements import check_writable, with_layout
from offload.runtime.layout import Layout, is_basic
from offload.runtime.platform import adopt
from offload_compiler.algorithms import select, strided, views
from offload_compiler.algorithms.arrays.registry import (
    NoKernel,
    check_out,
    delivered,
    implements,
    resident,
)
from offload_compiler.algorithms.arrays.ufuncs import (
    assign,
    assign_where,
    assigned,
    fitted,
    map_into,
)
from offload_compiler.algorithms.elementwise import loops
from offload_compiler.algorithms.operands import Job
from offload_compiler.api.intrinsics import atomic_add, atomic_max, global_id
from offload_compiler.api.kernel import kernel

_NOWHERE = -(1 << 62)
"""A position that stays outside the array, whatever later indices add to it."""


def _advance(position: Any, index: Any, extent: Any, weight: Any, axis: Any) -> Any:
    at = np.int64(index)
    if not -extent <= at < extent:
        raise IndexError(f"index {at} is out of bounds for axis {axis} with size {extent}")
    return position + (at + extent if at < 0 else at) * weight


def gather(row: Any, position: Any) -> Any:
    return row[position if 0 <= position < len(row) else 0]


def scatter(row: Any, position: Any, value: Any) -> None:
    if 0 <= position < len(row):
        row[position] = value


def add_at(row: Any, position: Any, value: Any) -> None:
    if 0 <= position < len(row):
        atomic_add(row, position, value)


@kernel
def _clear_writers(places: Any, writers: Any) -> None:
    writers[places[global_id()]] = 0


@kernel
def _find_last_writers(places: Any, writers: Any) -> None:
    atomic_max(writers, places[global_id()], writers.dtype.type(global_id()))


@kernel
def _drop_earlier_writers(places: Any, writers: Any, positions: Any) -> None:
    if writers[places[global_id()]] != global_id():
        positions[global_id()] = _NOWHERE


class _Index(NamedTuple):
    values: Any
    axis: int
    """Of the view."""
    named: int
    """The axis that the user means."""


class _Selection(NamedTuple):
    view: Array
    """What the key's integers and slices select."""
    indices: list[_Index]
    picks: tuple[int, ...]
    """The shape that the indices broadcast to."""
    place: int
    """So many of the view's other axes come before those of `picks`."""
    is_of_one_mask: bool

    @property
    def others(self) -> list[int]:
        return sorted({*range(self.view.ndim)} - {index.axis for index in self.indices})

    def around(self, values: Sequence[int], middle: Sequence[int]) -> tuple[int, ...]:
        """The view's extents or strides in the result's order, with `middle` for `picks`."""
        kept = [values[axis] for axis in self.others]
        return (*kept[: self.place], *middle, *kept[self.place :])

    @property
    def shape(self) -> tuple[int, ...]:
        return self.around(self.view.shape, self.picks)


def _parts(key: Any) -> list[Any]:
    """With arrays for all that is not basic."""
    parts = []
    for part in key if isinstance(key, tuple) else (key,):
        if isinstance(part, tuple) or not is_basic(part):
            if (found := adopt(part)) is None:
                found = np.asarray(part)
                found = found if found.size else found.astype(np.intp)
            if (part := found).dtype.kind not in "biu":
                raise ViewError(
                    "only integers, slices, ..., None and arrays of integers or bools are valid "
                    f"indices, not {part.dtype}"
                )
        parts.append(part)
    return parts


def _is_array(part: Any) -> bool:
    return isinstance(part, Array | np.ndarray)


def _is_mask(part: Any) -> bool:
    return _is_array(part) and part.dtype.kind == "b"


def _check_mask(mask: Any, shape: tuple[int, ...], first: int) -> None:
    for axis, extent in enumerate(mask.shape, first):
        if extent != shape[axis] and extent:
            raise ViewError(
                f"boolean index did not match indexed array along axis {axis}; size of axis is "
                f"{shape[axis]} but size of corresponding boolean axis is {extent}"
            )


def _spare_axes(array: Array, parts: list[Any]) -> int:
    used = sum(p.ndim if _is_mask(p) else p is not None and p is not ... for p in parts)
    if used > array.ndim or sum(part is ... for part in parts) > 1:
        raise ViewError(f"too many indices for an array of shape {array.shape}")
    return array.ndim - used


def _select(array: Array, parts: list[Any]) -> _Selection:
    spare, basic = _spare_axes(array, parts), list[Any]()
    indices: list[_Index] = []
    advanced: list[tuple[int, int]] = []  # each one's number among the parts, and its place
    named = axis = 0
    for number, part in enumerate(parts):
        if part is None or part is ... or isinstance(part, slice):
            basic.append(part)
            axis += spare if part is ... else 1
            named += spare if part is ... else part is not None
            continue
        advanced.append((number, axis))
        if not _is_array(part):
            basic.append(part)
            named += 1
            continue
        is_new_axis = _is_mask(part) and not part.ndim
        if _is_mask(part):
            _check_mask(part, array.shape, named)
        for values in np.nonzero(part[None] if is_new_axis else part) if _is_mask(part) else [part]:
            basic.append(None if is_new_axis else slice(None))
            indices.append(_Index(values, axis, named))
            axis, named = axis + 1, named + (not is_new_axis)
    shapes = [index.values.shape for index in indices]
    try:
        picks = np.broadcast_shapes(*shapes)
    except ValueError:
        raise ViewError(
            f"shape mismatch: indexing arrays could not be broadcast together with shapes {shapes}"
        ) from None
    are_adjacent = advanced[-1][0] - advanced[0][0] < len(advanced)
    is_of_one_mask = [*map(_is_mask, filter(_is_array, parts))] == [True]
    place = advanced[0][1] if are_adjacent else 0
    return _Selection(array[tuple(basic)], indices, picks, place, is_of_one_mask)


def _positions(job: Job, chosen: _Selection, start: int, weights: Sequence[int]) -> Any:
    positions: Any = np.int64(start)
    for (values, axis, named), weight in zip(chosen.indices, weights, strict=True):
        advanced = job.device.empty(chosen.picks, np.int64)
        if job.is_recorded:  # a replay goes on after a bad index, which leaves these unset
            advanced[...] = _NOWHERE
        scalars = map(np.int64, (chosen.view.shape[axis], weight, named))
        positions = map_into(job, _advance, advanced, [positions, resident(job, values), *scalars])
    return positions


def _rows(job: Job, chosen: _Selection) -> tuple[Array, Any]:
    """The indexed axes as one last axis, and the positions along it. The rest broadcasts."""
    dtype, shape, strides, offset = layout_of(chosen.view)
    axes = [(shape[axis], strides[axis] * (shape[axis] > 1)) for _, axis, _ in chosen.indices]
    unit = math.gcd(*(stride for _, stride in axes)) or dtype.itemsize
    reaches = [max(extent - 1, 0) * stride // unit for extent, stride in axes]
    start, ones = -sum(min(reach, 0) for reach in reaches), (1,) * len(chosen.picks)
    positions = _positions(job, chosen, start, [stride // unit for _, stride in axes])
    layout = Layout(
        dtype,
        (*chosen.around(shape, ones), sum(map(abs, reaches)) + 1),
        (*chosen.around(strides, (0,) * len(ones)), unit),
        offset - start * unit,
    )
    return with_layout(chosen.view, layout), positions


def _follow(job: Job, function: Any, chosen: _Selection, rows: Any, at: Any, values: Any) -> None:
    """Copies go by words, so that dtypes of one width share their kernels."""
    if not values.size:
        return
    at = at[(..., *[None] * (len(chosen.others) - chosen.place))]
    if function is not add_at:
        rows, values = strided.as_words(rows, values)
        rows, at = rows.swapaxes(-1, -2), at[..., None]
    outputs = 0 if function is gather else ()
    operands = [rows, at, values]
    loops.launch(job, function, "default", values.shape, operands, [1, 0, 0], outputs, False)


@implements(operator.getitem)
def _get(job: Job, array: Array, key: Any) -> Any:
    parts = _parts(key)
    if (
        len(parts) == 1
        and isinstance(mask := parts[0], Array)
        and _is_mask(mask)
        and mask.shape == array.shape != ()
    ):
        return select.compress(resident(job, mask), resident(job, array))
    chosen = _select(resident(job, array), parts)
    result = job.device.empty(chosen.shape, array.dtype)
    _follow(job, gather, chosen, *_rows(job, chosen), result)
    return result


@implements(operator.setitem, beats_numpy=True)
def _set(job: Job, array: Array, key: Any, value: Any) -> None:
    check_out(array, array.shape, job)
    if key is ...:
        assign(job, array, value)
        return
    if job.is_direct:
        raise NoKernel
    check_writable(array)
    parts, source = _parts(key), assigned(job, value, array.dtype)
    source = source[()] if isinstance(source, np.ndarray) else source
    if array.dtype.kind in "biufc" and _assign_by_mask(job, array, parts, source):
        return
    chosen = _select(array, parts)
    values = _values_for(job, chosen, source)
    rows, positions = _rows(job, chosen)
    steps = values.strides[chosen.place : chosen.place + len(chosen.picks)]
    if any(steps) and positions.size > 1 and values.size and not chosen.is_of_one_mask:
        _keep_last_of_each(job, chosen, positions, rows.shape[-1])
    _follow(job, scatter, chosen, rows, positions, values)


def _assign_by_mask(job: Job, array: Array, parts: list[Any], source: Any) -> bool:
    """If the key has one mask, and all that it selects gets the same. Returns whether it did."""
    masks = [number for number, part in enumerate(parts) if _is_array(part)]
    if len(masks) != 1 or not _is_mask(mask := parts[masks[0]]) or not mask.size:
        return False
    before, after = parts[: masks[0]], parts[masks[0] + 1 :]
    if not all(isinstance(part, slice) or part is ... for part in before + after):
        return False
    spare = _spare_axes(array, parts)
    first = sum(spare if part is ... else 1 for part in before)
    if source.ndim > (trailing := array.ndim - first - mask.ndim):
        return False
    _check_mask(mask, array.shape, first)
    target = array[(*before, *[slice(None)] * mask.ndim, *after)]
    assign_where(job, target, resident(job, mask)[(..., *[None] * trailing)], source)
    return True


def _values_for(job: Job, chosen: _Selection, source: Any) -> Any:
    values, dtype = resident(job, source), chosen.view.dtype
    if values.dtype != dtype or views.may_overlap(values, chosen.view):
        values = values.astype(dtype)
    return fitted(values, chosen.shape)


def _keep_last_of_each(job: Job, chosen: _Selection, positions: Array, length: int) -> None:
    """As in NumPy, the last of the values for one element is the one that stays."""
    extents, places = [chosen.view.shape[axis] for _, axis, _ in chosen.indices], positions
    if length > math.prod(extents):  # the positions leave gaps, so number the elements afresh
        length = math.prod(extents)
        weights = [math.prod(extents[n + 1 :]) for n in range(len(extents))]
        places = _positions(job, chosen, 0, weights)
    count = positions.size
    shared = places.reshape(-1), job.device.empty(length, np.int64 if count >> 31 else np.int32)
    job.run(_clear_writers, count, *shared)
    job.run(_find_last_writers, count, *shared)
    job.run(_drop_earlier_writers, count, *shared, positions.reshape(-1))


@implements(np.ufunc.at)
def _at(job: Job, ufunc: Any, a: Any, indices: Any, b: Any) -> None:
    check_out(a, a.shape, job)
    values = resident(job, np.result_type(a, b).type(b) if np.isscalar(b) else b)
    if ufunc is not np.add or a.dtype.char not in "iIlLqQfd" or is_basic(indices):
        raise NoKernel
    if not np.can_cast(values.dtype, a.dtype):
        raise NoKernel
    check_writable(a)
    chosen = _select(a, _parts(indices))
    _follow(job, add_at, chosen, *_rows(job, chosen), _values_for(job, chosen, values))


@implements(np.take)
def _take(job: Job, a: Any, indices: Any, axis: int | None = None, out: Any = None) -> Any:
    a = resident(job, a)
    a = a.reshape(-1) if axis is None or not a.ndim else a
    before = [slice(None)] * normalize_axis_index(axis or 0, a.ndim)
    if (indices := resident(job, indices)).dtype.kind not in "iu":
        raise NoKernel
    return delivered(job, _get(job, a, (*before, indices)), out)


@implements(np.take_along_axis)
def _take_along_axis(job: Job, arr: Any, indices: Any, axis: int | None = -1) -> Any:
    arr, indices = resident(job, arr), resident(job, indices)
    arr, axis = (
        (arr.reshape(-1), 0) if axis is None else (arr, normalize_axis_index(axis, arr.ndim))
    )
    if indices.ndim != arr.ndim:
        raise LaunchError("`indices` and `arr` must have the same number of dimensions")
    if indices.dtype.kind not in "iu":
        raise ViewError("`indices` must be an integer array")
    ranges = np.ix_(*(range(1 if n == axis else extent) for n, extent in enumerate(arr.shape)))
    return arr[(*ranges[:axis], indices, *ranges[axis + 1 :])]


@implements(np.nonzero, beats_numpy=True)
def _nonzero(job: Job, a: Any) -> Any:
    return select.nonzero(a)


@implements(np.flatnonzero)
def _flatnonzero(job: Job, a: Any) -> Any:
    return np.nonzero(a.reshape(-1))[0]
