"""A stable radix sort. Each work-item counts the digits of one stretch, and later moves it."""

from typing import Any

import numpy as np

from offload.errors import LaunchError
from offload.runtime.places import Place
from offload_compiler.language.bits import bitcast
from offload_compiler.language.intrinsics import global_id, global_size
from offload_compiler.language.kernel import kernel
from offload_compiler.library.algorithms.operands import Data, Job
from offload_compiler.library.algorithms.scan import scan_into

_MOST_DIGIT_BITS = 11
_LEAST_STRETCH = 1 << 13
_STRETCHES_ON_A_GPU = 1 << 12
_SERIAL = {"host": {"lanes": 1}}


def _rank(key: Any) -> Any:
    """An unsigned integer in the keys' order, with nan last and the zeros equal."""
    if isinstance(key, np.floating):
        bits = np.int64(bitcast(key, _signed_like(key)))
        size = bits & np.iinfo(_signed_like(key)).max
        key = (
            np.int64(np.iinfo(_signed_like(key)).max) if key != key else -size if bits < 0 else size
        )
    return np.uint64(key) ^ 1 << 63 if isinstance(key, np.signedinteger) else np.uint64(key)


def _signed_like(key: Any) -> Any:
    return (
        np.int16
        if isinstance(key, np.float16)
        else np.int32
        if isinstance(key, np.float32)
        else np.int64
    )


def _stretch(length: int) -> tuple[int, int]:
    size = -(-length // global_size())
    return global_id() * size, min((global_id() + 1) * size, length)


def _digit(key: Any, least: Any, shift: Any, counts: Any) -> Any:
    return np.int64((_rank(key) - least) >> (shift & 63)) & (len(counts) - 1)


@kernel(options=_SERIAL, checked=False)
def _find_extremes(keys: Any, least: Any, greatest: Any) -> None:
    low, high = np.uint64(2**64 - 1), np.uint64(0)
    for index in range(*_stretch(len(keys))):
        low, high = min(low, _rank(keys[index])), max(high, _rank(keys[index]))
    least[global_id()], greatest[global_id()] = low, high


@kernel(options=_SERIAL, checked=False)
def _count_digits(keys: Any, least: Any, shift: Any, table: Any) -> None:
    counts = table[global_id()]
    for digit in range(len(counts)):
        counts[digit] = 0
    for index in range(*_stretch(len(keys))):
        counts[_digit(keys[index], least, shift, counts)] += 1


@kernel
def _list_by_digit(table: Any, listed: Any) -> None:
    digit, stretch = global_id(0), global_id(1)
    listed[digit * len(table) + stretch] = table[stretch, digit]


@kernel(options=_SERIAL, checked=False)
def _move(source: Any, target: Any, least: Any, shift: Any, table: Any, ends: Any) -> None:
    """`source` and `target` are keys and values. The values may be None."""
    places, keys = table[global_id()], source[0]
    for digit in range(len(places)):
        places[digit] = ends[digit * len(table) + global_id()] - places[digit]
    for index in range(*_stretch(len(keys))):
        digit = _digit(keys[index], least, shift, places)
        place = places[digit]
        places[digit] = place + 1
        target[0][place] = keys[index]
        if source[1] is not None:
            target[1][place] = source[1][index]


def sort(keys: Any, values: Any = None, *, on: Place = None) -> Any:
    """The keys in rising order, nan last, as a new array; with `values`, both in that order.

    Equal keys keep their order.
    """
    job = Job("sort", keys, on)
    source = (job.flat(keys), None if values is None else job.flat(values, numbers_only=False))
    shapes = [
        np.shape(a) if isinstance(a, list | tuple) else a.shape
        for a in (keys, values)
        if a is not None
    ]
    if len(shapes[0]) != 1 or shapes[0] != shapes[-1]:
        listed = " and ".join(map(str, shapes))
        raise LaunchError(f"ol.sort() takes keys with one axis and as many values, not {listed}")
    length = len(source[0])
    result = tuple(None if a is None else job.result(length, a.dtype) for a in source)
    if length:
        _sort_into(job, source, result)
    job.finish()
    return result[0] if values is None else result


def _sort_into(job: Job, source: tuple[Any, Any], result: tuple[Data | None, ...]) -> None:
    device, length = job.device, len(source[0])
    most = device.info.get("threads", _STRETCHES_ON_A_GPU)
    stretches = min(most, -(-length // _LEAST_STRETCH))

    def for_each_stretch(body: Any, *args: Any) -> None:
        body.over(stretches, on=job.place)(*args)

    # Only the bits in which the keys differ need sorting.
    lows, highs = device.empty(stretches, np.uint64), device.empty(stretches, np.uint64)
    for_each_stretch(_find_extremes, source[0], lows, highs)
    least = lows.numpy().min()
    bits = max(int(highs.numpy().max() - least).bit_length(), 1)
    passes = -(-bits // min(_MOST_DIGIT_BITS, max(length.bit_length(), 4)))
    width = -(-bits // passes)

    table = device.empty((stretches, 1 << width), np.int64)
    ends = device.empty(table.size, np.int64)
    spare = tuple(a if a is None or passes == 1 else device.empty(length, a.dtype) for a in source)
    for number in range(passes):
        target, shift = result if (passes - number) % 2 else spare, np.uint64(number * width)
        for_each_stretch(_count_digits, source[0], least, shift, table)
        _list_by_digit.over((1 << width, stretches), on=job.place)(table, ends)
        scan_into(job, ends, ends)
        for_each_stretch(_move, source, target, least, shift, table, ends)
        source = (target[0], target[1])
