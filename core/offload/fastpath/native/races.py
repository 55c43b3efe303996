"""Whether a launch is like one that `offload.races` has admitted.

A launch has two hashes. The first is of what a general verdict rests on: which arrays are one and
the same, and the integers' signs. The second adds sizes, overlaps and the scalars that decide.
"""

from typing import Any

import numpy as np

from offload.fastpath import layout
from offload.fastpath.layout import ACCESSED, ADMITTED, INPUT, MOST_WORDS, WORD
from offload.fastpath.native.objects import BODY, ITEMS
from offload_compiler.api.native import at, c_call, words_at

_MULTIPLIER = 0x9E3779B97F4A7C15 - (1 << 64)
_NEIGHBOURS = 4
"""A hash may lie in any of so many places."""


def is_admitted(plan: Any, grid: int, first: int, given: int, count: int, keywords: int) -> bool:
    """`first`: the address of the arguments' words. `given`: the binding, and the arguments."""
    if plan.admit == 0:
        return True
    general, overlaps = _of_arrays(plan, first)
    general = _mix(_of_signs(plan, first, general), _size_class(plan, grid))
    if overlaps == 0 and _is_kept(plan, general):
        return True
    sizes = _of_sizes(plan, grid, first, _mix(general, overlaps))
    if _is_kept(plan, _of_values(plan, first, sizes)):
        return True
    answer = c_call("PyObject_Vectorcall", plan.admit, given, count, keywords)
    c_call("Py_DecRef", answer)
    if answer == 0 or answer == plan.none:
        return False
    is_general = answer == plan.true and overlaps == 0
    _keep(plan, general if is_general else _of_values(plan, first, sizes))
    return True


def _mix(hashed: Any, word: Any) -> Any:
    product = (hashed ^ word) * _MULTIPLIER + 1
    return product ^ ((product >> 32) & 0xFFFFFFFF)


def _is_kept(plan: Any, hashed: Any) -> bool:
    for step in range(_NEIGHBOURS):
        if words_at(plan.admitted)[(hashed + step) & (ADMITTED - 1)] == hashed | 1:
            return True
    return False


def _keep(plan: Any, hashed: Any) -> None:
    place = hashed + (hashed >> 32) % _NEIGHBOURS
    for step in range(_NEIGHBOURS):
        if words_at(plan.admitted)[(hashed + step) & (ADMITTED - 1)] == 0:
            place = hashed + step
            break
    words_at(plan.admitted)[place & (ADMITTED - 1)] = hashed | 1


def _extent(grid: int, axis: int) -> Any:
    return c_call("PyLong_AsLongLong", words_at(words_at(grid + ITEMS)[0] + ITEMS)[axis])


def _rank(grid: int) -> Any:
    return words_at(words_at(grid + ITEMS)[0] + BODY)[0]


def _size_class(plan: Any, grid: int) -> Any:
    count = np.int64(1)
    for axis in range(_rank(grid)):
        count *= _extent(grid, axis)
    return np.int64(count > 1) + np.int64(count >= plan.large)


def _of_signs(plan: Any, first: int, hashed: Any) -> Any:
    for number in range(plan.input_count):
        each = at(plan.inputs + number * INPUT.itemsize, INPUT)
        if each.sign_bit:
            word = words_at(first)[each.position]
            hashed = _mix(hashed, 2 if word & each.sign_bit else 1 if word else 0)
    return hashed


def _of_values(plan: Any, first: int, hashed: Any) -> Any:
    for number in range(plan.input_count):
        each = at(plan.inputs + number * INPUT.itemsize, INPUT)
        if each.decides:
            hashed = _mix(_mix(hashed, number), words_at(first)[each.position])
    return hashed


def _of_sizes(plan: Any, grid: int, first: int, hashed: Any) -> Any:
    for axis in range(_rank(grid)):
        hashed = _mix(hashed, _extent(grid, axis))
    for number in range(plan.array_count):
        array = _array(plan, number)
        for place in range(2 * array.rank):
            hashed = _mix(hashed, words_at(first)[array.position + 1 + place])
    return hashed


def _array(plan: Any, number: int) -> Any:
    return at(plan.arrays + number * ACCESSED.itemsize, ACCESSED)


def _of_arrays(plan: Any, first: int) -> tuple[Any, Any]:
    """A hash of those that are given twice; and one of all other overlaps, or 0 for none."""
    twins, overlaps, words = np.int64(0), np.int64(0), words_at(first)
    for number in range(plan.array_count):
        array = _array(plan, number)
        if not array.is_written:
            continue
        if not _has_elements_apart(array, first):
            overlaps = _mix(overlaps, number) | 1
        low, high = _span(array, first)
        for place in range(plan.array_count):
            other = _array(plan, place)
            if other.is_written and place >= number:
                continue
            least, end = _span(other, first)
            if low < end and least < high and _share_a_buffer(plan, array, other, first):
                pair = 1 + number * plan.array_count + place
                if _are_twins(array, other, first):
                    twins = _mix(twins, pair)
                elif not _are_interleaved(array, other, first):
                    distance = words[array.position] - words[other.position]
                    overlaps = _mix(_mix(overlaps, pair), distance) | 1
    return twins, overlaps


def _span(array: Any, first: int) -> tuple[Any, Any]:
    words = words_at(first + array.position * WORD)
    low, high = words[0], words[0] + array.itemsize
    for axis in range(1, 1 + array.rank):
        if words[axis] == 0:
            return np.int64(0), np.int64(0)
        reach = (words[axis] - 1) * words[axis + array.rank]
        low, high = low + min(reach, 0), high + max(reach, 0)
    return low, high


def _has_elements_apart(array: Any, first: int) -> bool:
    words = words_at(first + array.position * WORD)
    for axis in range(1, 1 + array.rank):
        reach, stride = array.itemsize, abs(words[axis + array.rank])
        for other in range(1, 1 + array.rank):
            step = abs(words[other + array.rank])
            if other != axis and step <= stride:
                reach += max(words[other] - 1, 0) * step
        if words[axis] > 1 and stride < reach:
            return False
    return True


def _share_a_buffer(plan: Any, array: Any, other: Any, first: int) -> bool:
    buffers = words_at(first + MOST_WORDS * WORD)
    is_by_address = plan.place != layout.ON_OPENCL_QUEUE
    return bool(is_by_address or buffers[array.position] == buffers[other.position])


def _are_interleaved(array: Any, other: Any, first: int) -> bool:
    """As two columns are, or two fields: each has its own part of every period."""
    period = _period(other, first, _period(array, first, np.int64(0)))
    if period == 0:
        return False
    ahead = (words_at(first)[array.position] - words_at(first)[other.position]) % period
    return bool(other.itemsize <= ahead <= period - array.itemsize)


def _period(array: Any, first: int, period: Any) -> Any:
    """The greatest common divisor of that and its strides."""
    for axis in range(1, 1 + array.rank):
        stride = abs(words_at(first)[array.position + axis + array.rank])
        while stride:
            period, stride = stride, period % stride
    return period


def _are_twins(array: Any, other: Any, first: int) -> bool:
    if array.rank != other.rank or array.itemsize != other.itemsize:
        return False
    for place in range(1 + 2 * array.rank):
        if words_at(first)[array.position + place] != words_at(first)[other.position + place]:
            return False
    return True
