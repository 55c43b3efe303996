"""Selection by a mask. Each work-item counts what its stretch keeps, and later copies that."""

from typing import Any

import numpy as np

from offload.errors import LaunchError
from offload.runtime.places import Place
from offload_compiler.algorithms import views
from offload_compiler.algorithms.blocks import cumsum_into
from offload_compiler.algorithms.operands import ANY, NUMBERS, ORDERED, SERIAL, Job, fetch
from offload_compiler.algorithms.segments import count_stretches, own_stretch
from offload_compiler.algorithms.views import Data
from offload_compiler.api.bits import popcount, trailing_zeros
from offload_compiler.api.dynamo import untraced
from offload_compiler.api.intrinsics import global_id
from offload_compiler.api.kernel import kernel

_MOST_STRETCHES = 1 << 18
_BATCH = 12


@kernel(checked=False)
def _pack(mask: Any, words: Any) -> None:
    word, first = np.uint64(0), global_id() * 64
    for bit in range(min(64, len(mask) - first)):
        word |= np.uint64(mask[first + bit] != 0) << np.uint64(bit)
    words[global_id()] = word


@kernel(options=SERIAL, checked=False)
def _count(words: Any, counts: Any) -> None:
    total = 0
    for index in range(*own_stretch(len(words))):
        total += int(popcount(words[index]))
    counts[global_id()] = total


@kernel(options=SERIAL, checked=False)
def _keep(words: Any, data: Any, ends: Any, out: Any) -> None:
    """With no `data`, it keeps the indices."""
    place, end = int(ends[global_id() - 1]) if global_id() > 0 else 0, ends[global_id()]
    for number in range(*own_stretch(len(words))):
        word = words[number]
        stop = place + int(popcount(word))
        # A batch may run past `stop`, where the next word will overwrite it. That is cheaper than
        # a loop whose length cannot be predicted.
        while place < stop and place + _BATCH <= end:
            batch = out[place:]
            for at in range(_BATCH):
                word = _keep_lowest(word, number, data, batch, at)
            place += _BATCH
        for at in range(place, stop):
            word = _keep_lowest(word, number, data, out, at)
        place = stop


def _keep_lowest(word: Any, number: Any, data: Any, out: Any, at: Any) -> Any:
    bit = int(trailing_zeros(word)) & 63
    if data is None:
        out[at] = number * 64 + bit
    else:
        out[at] = data[number * 64 :][bit]
    return word & (word - 1)


@kernel(checked=False)
def _take_along(data: Any, indices: Any, out: Any) -> None:
    outer, place, inner = global_id(0), global_id(1), global_id(2)
    out[outer, place, inner] = data[outer, indices[place], inner]


@kernel
def _unravel(flat: Any, stride: Any, extent: Any, out: Any) -> None:
    out[global_id()] = flat[global_id()] // stride % extent


def _as_bits(job: Job, mask: Data) -> Data:
    """Walking the bits that are set takes no branch for each element."""
    words = job.scratch(-(-len(mask) // 64), np.uint64)
    if mask.dtype.kind in "mM":
        mask = views.reinterpret(mask, np.int64)
    if isinstance(mask, np.ndarray) and mask.dtype.kind == "b":  # NumPy has an instruction for it
        packed, words[-1] = np.packbits(mask, bitorder="little"), 0
        words.view(np.uint8)[: len(packed)] = packed
    else:
        job.run(_pack, len(words), mask, words)
    return words


def _select(job: Job, mask: Data, data: Data | None) -> Data:
    dtype = np.int64 if data is None else data.dtype
    if not len(mask):
        return job.result(0, dtype)
    if job.is_recorded:
        raise LaunchError(
            "the size of a mask's selection depends on the data, which a queue that is capturing "
            "cannot record; use np.where(), or assign one value to a[mask]"
        )
    words = _as_bits(job, mask)
    stretches = count_stretches(job, len(mask), _MOST_STRETCHES)
    ends = job.scratch(stretches, np.int64)
    job.run(_count, stretches, words, ends)
    if isinstance(ends, np.ndarray):
        ends = ends.cumsum()
    else:
        cumsum_into(job, ends, ends)
    out = job.result(int(fetch(ends[-1:])[0]), dtype)
    job.run(_keep, stretches, words, data, ends, out)
    return out


@untraced
def compress(mask: Any, a: Any, *, axis: int | None = None, on: Place = None) -> Any:
    """The elements of `a` where `mask` is true, flat; or with `axis`, those slices along it."""
    job = Job("ol.compress", a, on)
    data, kept = job.take(a, ANY), job.take(mask, NUMBERS)
    along = None if axis is None else job.axes(axis, data.shape)[0]
    wanted = [data.shape, (data.size,)] if along is None else [(data.shape[along],)]
    if kept.shape not in wanted:
        raise job.refuse(
            f"needs a mask of shape {wanted[0]} for an array of shape {data.shape}"
            f"{'' if along is None else f' along axis {along}'}, not {kept.shape}"
        )
    if job.suits_numpy(data) and isinstance(kept, np.ndarray):
        return job.give(data.compress(kept.ravel(), along))
    kept = job.reshape(kept, (kept.size,))
    if along is None:
        return job.give(_select(job, kept, job.reshape(data, (data.size,))))
    indices = _select(job, kept, None)
    out = job.result((*data.shape[:along], len(indices), *data.shape[along + 1 :]), data.dtype)
    columns = job.columns(out, (along,))
    job.run(_take_along, columns.shape, job.columns(data, (along,)), indices, columns)
    return job.give(out)


@untraced
def nonzero(mask: Any, *, on: Place = None) -> tuple[Any, ...]:
    """The indices where `mask` is true, as `np.nonzero` gives them: an array for each axis."""
    job = Job("ol.nonzero", mask, on)
    kept = job.take(mask, ORDERED)
    if not kept.ndim:
        raise job.refuse("takes an array with at least one axis, not the shape ()")
    if job.suits_numpy(kept):
        return tuple(job.give(np.ascontiguousarray(indices)) for indices in kept.nonzero())
    flat = _select(job, job.reshape(kept, (kept.size,)), None)
    if kept.ndim == 1:
        return (job.give(flat),)
    results, stride = [], 1
    for extent in reversed(kept.shape):
        results.append(job.result(len(flat), np.int64))
        job.run(_unravel, len(flat), flat, stride, extent, results[-1])
        stride *= extent
    return tuple(map(job.give, reversed(results)))
