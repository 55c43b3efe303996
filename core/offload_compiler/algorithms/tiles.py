"""For GPUs: a cumulative sum and a stable radix sort, with a group for each tile of the array.

A group reads and writes its tile with neighbours on neighbouring elements, and turns it in shared
memory so that each work-item has a run of its own.
"""

from typing import Any

import numpy as np

from offload_compiler.algorithms.operands import Job, accumulator_type, fetch
from offload_compiler.algorithms.ranks import Pair, rank
from offload_compiler.algorithms.views import Data
from offload_compiler.api.intrinsics import (
    atomic_add,
    barrier,
    global_id,
    global_size,
    group_id,
    group_max,
    group_min,
    group_scan,
    group_sum,
    local_id,
    shared,
)
from offload_compiler.api.kernel import kernel

GROUP, RUN = 256, 8
TILE = GROUP * RUN
DIGIT_BITS = 8
"""A group has a work-item for each digit."""

_HALF_BITS = DIGIT_BITS // 2
_HALVES = 1 << _HALF_BITS
_BANKS = 32
_ORIGIN_BITS = 16
_MOST_SEARCHERS = 1 << 10


def _padded(index: Any) -> Any:
    """So that the runs of a warp's work-items start in different banks of shared memory."""
    return index + index // _BANKS


def _tile_count(length: int) -> int:
    return -(-length // TILE)


def _launch(job: Job, launched: Any, groups: int, *args: Any) -> None:
    launched.over(groups * GROUP, group=GROUP, on=job.place)(*args)


@kernel(checked=False)
def _sum_tiles(data: Any, totals: Any) -> None:
    total = totals.dtype.type(0)
    for step in range(RUN):
        if (index := group_id() * TILE + step * GROUP + local_id()) < len(data):
            total += totals.dtype.type(data[index])
    total = group_sum(total)
    if local_id() == 0:
        totals[group_id()] = total


@kernel(checked=False)
def _scan_tiles(data: Any, totals: Any, out: Any) -> None:
    """`totals` holds the cumulative sum at the end of each tile."""
    kind, start, mine = totals.dtype.type, group_id() * TILE, local_id()
    tile, ends = shared(TILE + TILE // _BANKS, kind), shared(GROUP, kind)
    for step in range(RUN):
        at = step * GROUP + mine
        tile[_padded(at)] = kind(data[start + at]) if start + at < len(data) else kind(0)
    barrier()
    running = kind(0)
    for step in range(RUN):
        running += tile[_padded(mine * RUN + step)]
        tile[_padded(mine * RUN + step)] = running
    ends[mine] = group_scan(running)
    barrier()
    before = totals[group_id() - 1] if group_id() > 0 else kind(0)
    for step in range(RUN):
        at = step * GROUP + mine
        if start + at < len(data):
            within = tile[_padded(at)] + (ends[at // RUN - 1] if at >= RUN else kind(0))
            out[start + at] = before + within


def cumsum_into(job: Job, data: Data, out: Data) -> None:
    tiles = _tile_count(len(data))
    totals = job.scratch(tiles, accumulator_type(out.dtype))
    if tiles > 1:
        own = job.scratch(tiles, totals.dtype)
        _launch(job, _sum_tiles, tiles, data, own)
        cumsum_into(job, own, totals)
    _launch(job, _scan_tiles, tiles, data, totals, out)


@kernel(checked=False)
def _find_extremes(keys: Any, extremes: Any) -> None:
    low, high = np.uint64(2**64 - 1), np.uint64(0)
    for step in range(-(-len(keys) // global_size())):
        if (index := step * global_size() + global_id()) < len(keys):
            low, high = min(low, rank(keys[index])), max(high, rank(keys[index]))
    low, high = group_min(low), group_max(high)
    if local_id() == 0:
        extremes[0, group_id()], extremes[1, group_id()] = low, high


def extreme_ranks(job: Job, keys: Data) -> tuple[Any, Any]:
    extremes = job.scratch((2, min(_tile_count(len(keys)), _MOST_SEARCHERS)), np.uint64)
    _launch(job, _find_extremes, extremes.shape[1], keys, extremes)
    lows, highs = fetch(extremes)
    return lows.min(), highs.max()


def _digit(key: Any, least: Any, shift: Any) -> Any:
    return np.uint32((rank(key) - least) >> (shift & 63)) & (GROUP - 1)


@kernel(checked=False)
def _count(keys: Any, least: Any, shift: Any, counts: Any) -> None:
    """They are listed by digit, and then by tile."""
    own = shared(GROUP, np.uint32)
    own[local_id()] = 0
    barrier()
    for step in range(RUN):
        if (index := group_id() * TILE + step * GROUP + local_id()) < len(keys):
            atomic_add(own, _digit(keys[index], least, shift), 1)
    barrier()
    counts[local_id() * (len(counts) // GROUP) + group_id()] = own[local_id()]


def _sort_by_half(entries: Any, counters: Any, shift: Any) -> None:
    """Stably, by four bits. There is a counter for each of their values and each work-item."""
    mine = local_id()
    own = [entries[_padded(mine * RUN + step)] for step in range(RUN)]
    for half in range(_HALVES):
        counters[_padded(half * GROUP + mine)] = 0
    for step in range(RUN):
        counters[_padded((own[step] >> shift & _HALVES - 1) * GROUP + mine)] += 1
    barrier()
    total = np.int32(0)
    for step in range(_HALVES):
        total += counters[_padded(mine * _HALVES + step)]
    before = group_scan(total) - total
    for step in range(_HALVES):
        count = counters[_padded(mine * _HALVES + step)]
        counters[_padded(mine * _HALVES + step)] = before
        before += count
    barrier()
    for step in range(RUN):
        at = _padded((own[step] >> shift & _HALVES - 1) * GROUP + mine)
        entries[_padded(counters[at])] = own[step]
        counters[at] += 1
    barrier()


@kernel(checked=False)
def _move(source: Any, target: Any, least: Any, shift: Any, ends: Any) -> None:
    """An entry is a key's digit and its place in the tile. Those past the end sort last."""
    keys, start, mine = source[0], group_id() * TILE, local_id()
    entries, shifts = shared(TILE + TILE // _BANKS, np.uint32), shared(GROUP, np.int64)
    counters = shared(_HALVES * (GROUP + GROUP // _BANKS), np.uint16)
    length = min(len(keys) - start, TILE)
    for step in range(RUN):
        at = step * GROUP + mine
        digit = _digit(keys[start + at], least, shift) if at < length else np.uint32(GROUP - 1)
        entries[_padded(at)] = digit << _ORIGIN_BITS | np.uint32(at)
    barrier()
    for half in range(2):
        _sort_by_half(entries, counters, np.uint32(_ORIGIN_BITS + half * _HALF_BITS))
    for step in range(RUN):  # the last with each digit says how far they all move
        if (at := step * GROUP + mine) < length:
            digit = entries[_padded(at)] >> _ORIGIN_BITS
            if at + 1 == length or entries[_padded(at + 1)] >> _ORIGIN_BITS != digit:
                shifts[digit] = ends[digit * (len(ends) // GROUP) + group_id()] - (at + 1)
    barrier()
    for step in range(RUN):
        if (at := step * GROUP + mine) < length:
            entry = entries[_padded(at)]
            place, index = at + shifts[entry >> _ORIGIN_BITS], start + (entry & TILE - 1)
            target[0][place] = keys[index]
            if source[1] is not None:
                target[1][place] = source[1][index]
            elif target[1] is not None:
                target[1][place] = index


def radix_sort(job: Job, source: Pair, result: Pair, least: np.uint64, bits: int) -> None:
    length, passes = len(source[0]), -(-bits // DIGIT_BITS)
    tiles = _tile_count(length)
    spare: Any = tuple(
        a if a is None or passes == 1 else job.scratch(length, a.dtype) for a in result
    )
    counts, ends = job.scratch(GROUP * tiles, np.int32), job.scratch(GROUP * tiles, np.int64)
    for number in range(passes):
        target, shift = result if (passes - number) % 2 else spare, np.uint64(number * DIGIT_BITS)
        _launch(job, _count, tiles, source[0], least, shift, counts)
        cumsum_into(job, counts, ends)
        _launch(job, _move, tiles, source, target, least, shift, ends)
        source = target
