"""The buffer that a launch on a GPU allocates from: how large it is, and how many may share it.

It comes from the caching allocator, so a queue uses it again, and arrays can have it back.
A kernel's facts have a forecast. Its `blocks` are those whose size follows from the launch: each
the prologue's word for that size, how many a work-item holds at once, and whether all of them do.
It `is_complete` if there are no others.
"""

import math
import weakref
from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np

from offload.backend import Pointer, Stream, gpu_abi
from offload.errors import OutOfMemoryError
from offload.runtime.allocator import Allocation
from offload.runtime.state import DeviceState, Placement

_LEAST, _LARGEST = 1 << 22, 1 << 36
_FOR_ANY_LAUNCH, _FOR_A_RESIDENT, _FOR_A_BYTE_GIVEN = 3 << 26, 1 << 13, 32
"""A guess at what the data may need. Only the resident work-items' part of it is in use at once."""
_RESIDENTS_OF_A_UNIT, _LEAST_PART = 2048, 1 / 8
_USUAL_UNITS, _WAVES = 64, 2
"""A part of a launch should fill the device so many times."""
_USUAL_SHARE, _LARGEST_SHARE = 1 / 4, 3 / 4
"""Of the device's memory. The second is for a launch that is known to need more."""
_MOST_PARTS_IN_DOUBT = 256
_NO_BLOCKS = np.zeros(gpu_abi.ARENA_FIRST_BLOCK, np.uint8)

_of_captures: weakref.WeakKeyDictionary[object, Allocation] = weakref.WeakKeyDictionary()
_ceilings: weakref.WeakKeyDictionary[DeviceState, int] = weakref.WeakKeyDictionary()
"""What fitted after a larger one did not. Failing is too slow to do at every launch."""


class Need(NamedTuple):
    """Bytes for each work-item."""

    sure: int
    possible: int
    is_complete: bool

    @classmethod
    def of(
        cls, forecast: Mapping[str, Any], words: Mapping[Any, int], device: DeviceState
    ) -> "Need":
        sure = possible = 2 * gpu_abi.ARENA_ALLOWANCE
        for word, count, is_sure in forecast["blocks"]:
            # One that can never fit is left to fail in the kernel, which knows its line.
            if 0 <= words[word] <= _LARGEST_SHARE * device.description.memory_bytes:
                size = (count + 1) * (words[word] * 5 // 4 + gpu_abi.ARENA_OVERHEAD)
                sure, possible = sure + size * is_sure, possible + size
        return cls(sure, possible, forecast["is_complete"])

    def most_at_once(self, arena: Pointer, work_items: int) -> int:
        room = (arena.size - gpu_abi.ARENA_FIRST_BLOCK) // (1 if self.is_complete else 2)
        in_doubt = max(room // self.possible, work_items // _MOST_PARTS_IN_DOUBT)
        return max(min(room // self.sure, in_doubt), 1)


def reserve(on: Placement, need: Need, work_items: int, group: int, given: int) -> Allocation:
    """`group`: how many work-items cannot be parted. `given`: the bytes of the arguments."""
    device, timeline = on
    size = _size(device, need, work_items, group, given)
    capture = timeline and timeline.own_capture()
    if capture is not None and (kept := _of_captures.get(capture)) and kept.bin[0] >= size:
        return kept
    allocation = _allocate(device, size)
    allocation.claim(timeline)
    if capture is not None:  # its graph keeps what it uses
        _of_captures[capture] = allocation
    return allocation


def _size(device: DeviceState, need: Need, work_items: int, group: int, given: int) -> int:
    if (chosen := device.session.settings.arena_size) is not None:
        return min(max(chosen, _LEAST), _LARGEST)
    units: Any = device.description.details.get("compute_units", _USUAL_UNITS)
    residents = min(work_items, units * _RESIDENTS_OF_A_UNIT)
    wanted = need.possible * min(work_items, _WAVES * residents)
    if not need.is_complete:
        in_use = int(given * max(residents / work_items, _LEAST_PART))
        wanted = (
            2 * wanted + _FOR_ANY_LAUNCH + _FOR_A_RESIDENT * residents + _FOR_A_BYTE_GIVEN * in_use
        )
    memory = device.description.memory_bytes
    usual = min(_power_of_two(wanted), int(_USUAL_SHARE * memory), _ceilings.get(device, _LARGEST))
    least = min(_power_of_two(need.possible * group), int(_LARGEST_SHARE * memory))
    return min(max(usual, least, _LEAST), _LARGEST)


def _power_of_two(size: int) -> int:
    return 1 << math.ceil(math.log2(size + gpu_abi.ARENA_FIRST_BLOCK))


def _allocate(device: DeviceState, size: int) -> Allocation:
    """Less may well be enough, unless the user asked for it."""
    while True:
        try:
            return device.use().allocator.allocate(size, "device")
        except OutOfMemoryError:
            if size <= _LEAST or device.session.settings.arena_size is not None:
                raise
            size = _ceilings[device] = max(size // 2, _LEAST)


def clear(stream: Stream, arena: Pointer) -> None:
    if not stream.fill(arena, bytes(gpu_abi.WORD), _NO_BLOCKS.size // gpu_abi.WORD):
        stream.write(arena, _NO_BLOCKS.ctypes.data, _NO_BLOCKS.size)
