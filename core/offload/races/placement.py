"""How a launch's arrays lie in memory. The fast path has the same tests, in native code."""

from collections.abc import Hashable, Sequence
from typing import Any, NamedTuple

import numpy as np

from offload.runtime.array import REGION

_MOST_WORK = 1000
_ROOM = 1 << 50
"""Between the addresses that are given to arrays that are apart."""


class Footing(NamedTuple):
    """Where an array lies."""

    memory: Hashable
    """None for the host's, where `start` is an address."""
    start: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]
    itemsize: int

    @classmethod
    def of(cls, array: Any) -> "Footing":
        if isinstance(array, np.ndarray):
            start = array.__array_interface__["data"][0]
            return cls(None, start, array.shape, array.strides, array.itemsize)
        _, allocation, (dtype, shape, strides, offset) = getattr(array, REGION)
        memory = allocation.memory
        if memory.host_address is not None:
            return cls(None, memory.host_address + offset, shape, strides, dtype.itemsize)
        if type(memory.handle) is int:
            return cls("device", memory.handle + offset, shape, strides, dtype.itemsize)
        return cls(id(memory.handle), offset, shape, strides, dtype.itemsize)

    def span(self) -> tuple[int, int]:
        low = high = self.start
        for extent, stride in zip(self.shape, self.strides, strict=True):
            if extent == 0:
                return 0, 0
            if stride < 0:
                low += (extent - 1) * stride
            else:
                high += (extent - 1) * stride
        return low, high + self.itemsize

    def has_elements_apart(self) -> bool:
        """Whether that is plain to see."""
        reach = self.itemsize
        for stride, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent > 1:
                if stride < reach:
                    return 0 in self.shape
                reach += (extent - 1) * stride
        return True

    def overlaps(self, other: "Footing") -> bool:
        """Whether they may share a byte. Two fields of the same records do not."""
        (low, high), (least, end) = self.span(), other.span()
        if not (low < end and least < high and self.memory == other.memory):
            return False
        try:
            return np.shares_memory(_Phantom(self), _Phantom(other), max_work=_MOST_WORK)  # type: ignore[arg-type]
        except np.exceptions.TooHardError:
            return True

    def index_at(self, offset: int) -> tuple[int, ...]:
        """Of an element at that distance from the first."""
        index = [0] * len(self.shape)
        offset += self.start - self.span()[0]
        for axis in sorted(range(len(index)), key=lambda n: -abs(self.strides[n])):
            extent, stride = self.shape[axis], self.strides[axis]
            steps = min(offset // abs(stride), extent - 1) if stride else 0
            index[axis] = extent - 1 - steps if stride < 0 else steps
            offset -= steps * abs(stride)
        return tuple(index)


class _Phantom:
    """An array for NumPy to reason about. Its memory is never read."""

    def __init__(self, array: Footing) -> None:
        self.__array_interface__ = {
            "version": 3,
            "data": (_ROOM + array.start, True),
            "shape": array.shape,
            "strides": array.strides,
            "typestr": f"V{array.itemsize}",
        }


def relative_starts(arrays: Sequence[Footing]) -> list[int]:
    """Addresses that keep how they overlap, and nothing else of where they are."""
    starts, spans = [0] * len(arrays), [array.span() for array in arrays]
    blocks: list[list[int]] = []
    end = 0
    for number in sorted(range(len(arrays)), key=lambda n: (str(arrays[n].memory), spans[n])):
        is_with_last = blocks and arrays[blocks[-1][0]].memory == arrays[number].memory
        if not is_with_last or spans[number][0] >= end:
            blocks.append([])
            end = 0
        blocks[-1].append(number)
        end = max(end, spans[number][1])
    for block in blocks:
        for number in block:
            starts[number] = (min(block) + 1) * _ROOM + arrays[number].start - spans[block[0]][0]
    return starts
