"""A stable radix sort. On the host, a thread counts the digits of a stretch, and later moves it."""

from typing import Any

import numpy as np

from offload_compiler.algorithms import tiles
from offload_compiler.algorithms.blocks import cumsum_into
from offload_compiler.algorithms.operands import SERIAL, Job, fetch
from offload_compiler.algorithms.ranks import Pair, rank
from offload_compiler.algorithms.segments import count_stretches, own_stretch
from offload_compiler.algorithms.views import Data
from offload_compiler.api.intrinsics import global_id
from offload_compiler.api.kernel import kernel

DIGIT_BITS = 11


def _digit(key: Any, least: Any, shift: Any, count: Any) -> Any:
    return np.int64((rank(key) - least) >> (shift & 63)) & (count - 1)


@kernel(options=SERIAL, checked=False)
def _find_extremes(keys: Any, least: Any, greatest: Any) -> None:
    low, high = np.uint64(2**64 - 1), np.uint64(0)
    for index in range(*own_stretch(len(keys))):
        low, high = min(low, rank(keys[index])), max(high, rank(keys[index]))
    least[global_id()], greatest[global_id()] = low, high


@kernel(options=SERIAL, checked=False)
def _count(keys: Any, least: Any, shift: Any, table: Any) -> None:
    counts = table[global_id()]
    for digit in range(len(counts)):
        counts[digit] = 0
    for index in range(*own_stretch(len(keys))):
        counts[_digit(keys[index], least, shift, len(counts))] += 1


@kernel
def _list_by_digit(table: Any, listed: Any) -> None:
    digit, stretch = global_id(0), global_id(1)
    listed[digit * len(table) + stretch] = table[stretch, digit]


@kernel(options=SERIAL, checked=False)
def _move(source: Any, target: Any, least: Any, shift: Any, table: Any, ends: Any) -> None:
    places, keys = table[global_id()], source[0]
    for digit in range(len(places)):
        places[digit] = ends[digit * len(table) + global_id()] - places[digit]
    for index in range(*own_stretch(len(keys))):
        digit = _digit(keys[index], least, shift, len(places))
        place = places[digit]
        places[digit] = place + 1
        target[0][place] = keys[index]
        if source[1] is not None:
            target[1][place] = source[1][index]
        elif target[1] is not None:
            target[1][place] = index


def _stretches(job: Job, length: int) -> int:
    return count_stretches(job, length, most=0)


def _extreme_ranks(job: Job, keys: Data) -> tuple[Any, Any]:
    stretches = _stretches(job, len(keys))
    lows, highs = job.scratch(stretches, np.uint64), job.scratch(stretches, np.uint64)
    job.run(_find_extremes, stretches, keys, lows, highs)
    return fetch(lows).min(), fetch(highs).max()


def rank_range(job: Job, keys: Data) -> tuple[np.uint64, int]:
    """The least rank, and the number of bits in which the ranks differ. Only those need sorting."""
    least, greatest = (_extreme_ranks if job.threads else tiles.extreme_ranks)(job, keys)
    return least, max(int(greatest - least).bit_length(), 1)


def radix_sort(job: Job, source: Pair, result: Pair, least: np.uint64, bits: int) -> None:
    if not job.threads:
        tiles.radix_sort(job, source, result, least, bits)
        return
    length = len(source[0])
    passes = -(-bits // min(DIGIT_BITS, max(length.bit_length(), 4)))
    width = -(-bits // passes)
    spare: Any = tuple(
        a if a is None or passes == 1 else job.scratch(length, a.dtype) for a in result
    )
    stretches, digits = _stretches(job, length), 1 << width
    table = job.scratch((stretches, digits), np.int64)
    ends = job.scratch(table.size, np.int64)
    for number in range(passes):
        target, shift = result if (passes - number) % 2 else spare, np.uint64(number * width)
        job.run(_count, stretches, source[0], least, shift, table)
        job.run(_list_by_digit, (digits, stretches), table, ends)
        cumsum_into(job, ends, ends)
        job.run(_move, stretches, source, target, least, shift, table, ends)
        source = target
