"""Sorts on the host. NumPy's vector quicksort beats a radix sort, but is unstable and serial."""

import itertools
from concurrent.futures import Executor, ThreadPoolExecutor
from typing import Any

import numpy as np

from offload_compiler.algorithms.operands import Job
from offload_compiler.algorithms.radix import radix_sort, rank_range
from offload_compiler.algorithms.ranks import rank
from offload_compiler.api.intrinsics import global_id
from offload_compiler.api.kernel import kernel

HostArray = np.ndarray[Any, Any]

_LEAST_FOR_A_THREAD = 1 << 17
_THREADS_TO_SORT_TWICE = 4


def _quicksort(job: Job, keys: HostArray, *, may_change: bool = False) -> HostArray:
    result = keys if may_change else keys.copy()
    threads = min(job.threads, len(keys) // _LEAST_FOR_A_THREAD)
    if threads <= 1:
        result.sort()
        return result
    cuts = [len(keys) * n // threads for n in range(threads)]
    with ThreadPoolExecutor(threads) as pool:  # NumPy sorts without the GIL
        if threads < _THREADS_TO_SORT_TWICE:
            for start, cut in itertools.pairwise(cuts):
                result[start:].partition(cut - start)
        list(pool.map(np.ndarray.sort, shares := np.split(result, cuts[1:])))
        return result if threads < _THREADS_TO_SORT_TWICE else _merge(pool, shares)


def _merge(pool: Executor, shares: list[HostArray]) -> HostArray:
    """By regular sampling: each thread takes one range of keys from every share, and sorts that."""
    count = len(shares)
    sample = np.sort(np.concatenate([share[:: len(share) // count**2 + 1] for share in shares]))
    splitters = sample[np.arange(1, count) * len(sample) // count]
    ranges = list(zip(*(np.split(s, s.searchsorted(splitters)) for s in shares), strict=True))
    ends = np.cumsum([sum(map(len, pieces)) for pieces in ranges])
    result = np.empty(ends[-1], sample.dtype)

    def finish(pieces: tuple[HostArray, ...], out: HostArray) -> None:
        np.concatenate(pieces, out=out).sort()

    list(pool.map(finish, ranges, np.split(result, ends[:-1])))
    return result


def sort_keys(job: Job, keys: HostArray) -> HostArray:
    result = _quicksort(job, keys)
    if keys.dtype.kind == "f" and len(keys):
        # Only among zeros and among nans can one tell equal keys apart. Restore their order.
        zero = keys.dtype.type(0)
        first = result.searchsorted(zero)
        if first + 1 < len(keys) and result[first + 1] == zero:
            result[first : result.searchsorted(zero, "right")] = keys[keys == zero]
        if result[-1] != result[-1]:
            nans = keys[keys != keys]
            result[-len(nans) :] = nans
    return result


@kernel(checked=False)
def _pack(keys: Any, least: Any, dropped: Any, index_bits: Any, packed: Any) -> None:
    i = global_id()
    packed[i] = (rank(keys[i]) - least) >> dropped << index_bits | np.uint64(i)


@kernel(checked=False)
def _find_ties(packed: Any, index_bits: Any, is_tied: Any) -> None:
    i = global_id()
    own = packed[i] >> index_bits
    before = i > 0 and packed[i - 1] >> index_bits == own
    is_tied[i] = before or (i + 1 < len(packed) and packed[i + 1] >> index_bits == own)


@kernel(checked=False)
def _unpack(packed: Any, mask: Any) -> None:
    packed[global_id()] &= mask


def sort_indices(job: Job, keys: HostArray, least: np.uint64, bits: int) -> HostArray:
    """Sorts words of a key's leading bits and then its index, which makes any sort stable."""
    length = len(keys)
    index_bits = length.bit_length()
    dropped = max(bits + index_bits - 64, 0)
    packed = np.empty(length, np.uint64)
    job.run(_pack, length, keys, least, np.uint64(dropped), np.uint64(index_bits), packed)
    packed = _quicksort(job, packed, may_change=True)
    is_tied = np.empty(length if dropped else 0, bool)
    job.run(_find_ties, len(is_tied), packed, np.uint64(index_bits), is_tied)
    job.run(_unpack, length, packed, np.uint64((1 << index_bits) - 1))
    order = packed.view(np.int64)
    if len(places := np.flatnonzero(is_tied)):  # the dropped bits decide among those
        indices = order[places]
        tied = keys[indices]
        if not (tied[:-1] <= tied[1:]).all():
            result = np.empty_like(tied), np.empty_like(indices)
            radix_sort(job, (tied, indices), result, *rank_range(job, tied))
            order[places] = result[1]
    return order
