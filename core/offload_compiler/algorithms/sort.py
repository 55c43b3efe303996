"""Stable sorts, of a whole array or of each segment."""

from collections.abc import Callable
from typing import Any

import numpy as np

from offload.runtime.places import Place
from offload_compiler.algorithms import host_sort, segments, views
from offload_compiler.algorithms.operands import ANY, ORDERED, SERIAL, Job
from offload_compiler.algorithms.radix import DIGIT_BITS, radix_sort, rank_range
from offload_compiler.algorithms.ranks import rank
from offload_compiler.algorithms.views import Data
from offload_compiler.api.dynamo import untraced
from offload_compiler.api.intrinsics import global_id
from offload_compiler.api.kernel import kernel

_SHORT_SEGMENT = 64
_FEW_TO_ORDER = 2048


@kernel(options=SERIAL, checked=False)
def _order_by_insertion(keys: Any, offsets: Any, order: Any) -> None:
    start, stop = offsets[global_id()], offsets[global_id() + 1]
    for index in range(start, stop):
        own, place = rank(keys[index]), index
        while place > start and rank(keys[order[place - 1]]) > own:
            order[place] = order[place - 1]
            place -= 1
        order[place] = index


@kernel(checked=False)
def _find_segments(indices: Any, offsets: Any, owners: Any) -> None:
    index, low, high = indices[global_id()], 0, len(offsets) - 1
    while high - low > 1:
        middle = (low + high) >> 1
        low, high = (middle, high) if offsets[middle] <= index else (low, middle)
    owners[global_id()] = low


@kernel(options=SERIAL, checked=False)
def _count_from_origins(order: Any, bounds: Any, origins: Any) -> None:
    for place in range(bounds[global_id()], bounds[global_id() + 1]):
        order[place] -= origins[global_id()]


@kernel(checked=False)
def _gather(data: Any, order: Any, out: Any) -> None:
    out[global_id()] = data[order[global_id()]]


@kernel(checked=False)
def _find_nans(keys: Any, places: Any) -> None:
    key = keys[global_id()]
    places[global_id()] = 2 if key.real != key.real else 1 if key.imag != key.imag else 0


def _in_order(job: Job, data: Data, order: Data, allocate: Callable[..., Data]) -> Data:
    if job.suits_numpy(data):
        return data[order]
    out = allocate(len(order), data.dtype)
    job.run(_gather, len(order), data, order, out)
    return out


def _order_complex(job: Job, keys: Data, order_by: Callable[[Data], Data]) -> Data:
    """By the real parts and then the imaginary ones, where all that hold a nan come last."""
    (real, imaginary), nans = views.complex_parts(keys), job.scratch(len(keys), np.uint8)
    job.run(_find_nans, len(keys), keys, nans)
    order = order_by(imaginary)
    for part in (real, nans):
        order = _in_order(
            job, order, order_by(_in_order(job, part, order, job.scratch)), job.scratch
        )
    return order


def _order(job: Job, keys: Data) -> Data:
    if isinstance(keys, np.ndarray) and len(keys) <= _FEW_TO_ORDER:
        return keys.argsort(kind="stable")
    if not len(keys):
        return job.scratch(0, np.int64)
    if keys.dtype.kind == "c":
        return _order_complex(job, keys, lambda part: _order(job, part))
    least, bits = rank_range(job, keys)
    if isinstance(keys, np.ndarray) and bits > 2 * DIGIT_BITS:
        return host_sort.sort_indices(job, keys, least, bits)
    result = job.scratch(len(keys), keys.dtype), job.scratch(len(keys), np.int64)
    radix_sort(job, (keys, None), result, least, bits)
    return result[1]


def _order_segments(job: Job, keys: Data, offsets: segments.Offsets) -> Data:
    """The indices count from the start of the array."""
    if keys.dtype.kind == "c":
        return _order_complex(job, keys, lambda part: _order_segments(job, part, offsets))
    length, count = len(keys), len(offsets) - 1
    order = job.scratch(length, np.int64)
    if segments.longest(offsets) <= _SHORT_SEGMENT:
        job.run(_order_by_insertion, count, keys, job.upload(offsets), order)
        return order
    # Sort them all, and then, stably, by the number of their segment.
    by_key, owners = _order(job, keys), job.scratch(length, np.uint64)
    job.run(_find_segments, length, by_key, job.upload(offsets), owners)
    result = job.scratch(length, np.uint64), order
    radix_sort(job, (owners, by_key), result, np.uint64(0), count.bit_length())
    return order


def _take_keys(job: Job, keys: Any) -> Data:
    data = job.take(keys, ORDERED)
    if data.ndim != 1:
        raise job.refuse(
            f"takes keys with one axis, not the shape {data.shape}; to sort each row, flatten "
            "them and give offsets="
        )
    return data


@untraced
def argsort(a: Any, *, offsets: Any = None, on: Place = None) -> Any:
    """The indices that sort `a` stably, nan last. They count from the start of their segment."""
    job = Job("ol.argsort", a, on)
    keys = _take_keys(job, a)
    if offsets is None:
        return job.give(_order(job, keys))
    bounds = segments.read_offsets(job, offsets, keys, whole=True)
    order, pieces = _order_segments(job, keys, bounds), segments.cut(bounds, _FEW_TO_ORDER)
    places = job.upload(pieces.bounds), job.upload(pieces.origins)
    job.run(_count_from_origins, len(pieces.origins), order, *places)
    return job.give(order)


@untraced
def sort(keys: Any, values: Any = None, *, offsets: Any = None, on: Place = None) -> Any:
    """The keys in rising order, nan last, as a new array; with `values`, both in that order.

    Equal keys keep their order. With `offsets`, each segment is sorted by itself.
    """
    job = Job("ol.sort", keys, on)
    data, carried = _take_keys(job, keys), None if values is None else job.take(values, ANY)
    if carried is not None and carried.shape != data.shape:
        raise job.refuse(
            f"takes keys with one axis and as many values, not {data.shape} and {carried.shape}"
        )
    result: Any
    is_complex = data.dtype.kind == "c"
    if offsets is None and carried is None and isinstance(data, np.ndarray) and not is_complex:
        return job.give(host_sort.sort_keys(job, data))
    if offsets is not None or job.suits_numpy(data) or is_complex:
        if offsets is None:
            order = _order(job, data)
        else:
            bounds = segments.read_offsets(job, offsets, data, whole=True)
            order = _order_segments(job, data, bounds)
        result = [
            None if a is None else _in_order(job, a, order, job.result) for a in (data, carried)
        ]
    else:
        result = tuple(None if a is None else job.result(len(a), a.dtype) for a in (data, carried))
        if len(data):
            radix_sort(job, (data, carried), result, *rank_range(job, data))
    return job.give(result[0]) if carried is None else tuple(map(job.give, result))
