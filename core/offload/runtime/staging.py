"""Host arrays on a device that cannot reach them: copied in, and back if they are written.

Arrays that overlap share one block on the device, so they overlap there in the same way.
"""

import functools
import itertools
import operator
from collections.abc import Container, Iterable, Mapping

import numpy as np
from numpy.lib.array_utils import byte_bounds

from offload.backend import Pointer, Stream
from offload.backend.target import alignment_of
from offload.errors import LaunchError
from offload.runtime import timing
from offload.runtime.array import Array
from offload.runtime.host_arrays import HostArray, is_swapped
from offload.runtime.layout import Layout
from offload.runtime.state import DeviceState, Placement, finish, state_of
from offload.runtime.transfer import Region, scratch

_ALIGNMENT = 16
_MOST_WORK = 1000
_ARGUMENT_IN = timing.Subject("argument to the device", is_kernel=False)
_ARGUMENT_OUT = timing.Subject("argument to the host", is_kernel=False)


class Block:
    """A stretch of the host's memory, and the arrays within it."""

    def __init__(self, start: int, end: int) -> None:
        self.start, self.end = start, end
        self.arrays: dict[int, HostArray] = {}


class Staging:
    def __init__(
        self, device: DeviceState, arrays: Mapping[int, HostArray], written: Container[int]
    ):
        self.placed: dict[int, Region] = {}
        """What stands in for each array, by its position."""
        self._device = device
        self._written = written
        self._spans: list[tuple[Block, Pointer]] = []
        self._packed: dict[int, HostArray] = {}
        for block in blocks_of(arrays):
            if overlap(block.arrays.values()):
                self._place_span(block)
                continue
            for position, array in block.arrays.items():
                if _is_copied_whole(array):
                    self._place_span(blocks_of({position: array})[0])
                else:
                    self._place_packed(position, array)

    def _place_span(self, block: Block) -> None:
        if not all(is_aligned(array.ctypes.data, array) for array in block.arrays.values()):
            raise LaunchError("arguments that overlap must be aligned on this device; copy them")
        lead = block.start % _ALIGNMENT if len(block.arrays) > 1 else 0
        allocation = scratch(
            self._device, (lead + block.end - block.start,), np.dtype(np.uint8)
        ).allocation
        self._spans.append((block, Pointer(allocation.memory, lead)))
        for position, array in block.arrays.items():
            offset = lead + array.ctypes.data - block.start
            layout = Layout(array.dtype, array.shape, array.strides, offset)
            self.placed[position] = Region(self._device, allocation, layout)

    def _place_packed(self, position: int, array: HostArray) -> None:
        self._packed[position] = array
        self.placed[position] = scratch(self._device, array.shape, array.dtype)

    def copy_in(self, stream: Stream, on: Placement) -> object:
        """Returns what must stay alive until the stream has finished."""
        copies = {position: np.ascontiguousarray(a) for position, a in self._packed.items()}
        writes = [(at, b.start, b.end - b.start) for b, at in self._spans if b.end > b.start]
        writes += [(self.placed[n].pointer, c.ctypes.data, c.nbytes) for n, c in copies.items()]
        for destination, address, size in writes:
            write = operator.methodcaller("write", destination, address, size)
            timing.run(_ARGUMENT_IN, size, on, write, stream)
        return copies

    def copy_back(self, stream: Stream, on: Placement) -> None:
        """Only the written arrays' own elements: another thread may own the bytes between."""
        arrays = {p: a for block, _ in self._spans for p, a in block.arrays.items()} | self._packed
        for position, array in arrays.items():
            if position in self._written and array.size:
                read = functools.partial(self._read, position, array)
                timing.run(_ARGUMENT_OUT, array.nbytes, on, read, stream)

    def _read(self, position: int, array: HostArray, stream: Stream) -> None:
        _, allocation, layout = self.placed[position]
        first, end = layout.span()
        source = Pointer(allocation.memory, first)
        if array.flags.forc and position not in self._packed:
            stream.read(array.ctypes.data, source, array.nbytes)
            return
        span = np.empty(end - first, np.uint8)
        stream.read(span.ctypes.data, source, span.size)
        finish(stream)
        array[...] = np.ndarray(
            array.shape, array.dtype, span, layout.offset - first, layout.strides
        )


def keeps_strides(device: DeviceState, array: Array | HostArray) -> bool:
    """Whether a kernel there is sure to see them, and not those of a dense copy."""
    if is_swapped(array):
        return False
    if device.context.shares_host_memory:
        return True
    return state_of(array.device) is device if isinstance(array, Array) else _is_copied_whole(array)


def _is_copied_whole(array: HostArray) -> bool:
    return is_aligned(array.ctypes.data, array) and _is_compact(array)


def is_aligned(address: int, array: Array | HostArray) -> bool:
    need = alignment_of(array.dtype) or 1
    steps = (stride for stride, n in zip(array.strides, array.shape, strict=True) if n > 1)
    return not array.size or not any(value % min(need, 8) for value in (address, *steps))


def overlap(arrays: Iterable[HostArray]) -> bool:
    try:
        pairs = itertools.combinations(arrays, 2)
        return any(np.shares_memory(a, b, max_work=_MOST_WORK) for a, b in pairs)  # type: ignore[arg-type]
    except np.exceptions.TooHardError:
        return True


def _is_compact(array: HostArray) -> bool:
    """Whether copying its whole span wastes little. Packing would part elements that coincide."""
    start, end = byte_bounds(array)
    return not array.size or end - start <= 2 * array.nbytes or 0 in array.strides


def blocks_of(arrays: Mapping[int, HostArray]) -> list[Block]:
    blocks: list[Block] = []
    bounds = {p: byte_bounds(a) if a.size else (a.ctypes.data,) * 2 for p, a in arrays.items()}
    for position in sorted(arrays, key=bounds.__getitem__):
        start, end = bounds[position]
        if not blocks or start >= blocks[-1].end:
            blocks.append(Block(start, end))
        blocks[-1].end = max(blocks[-1].end, end)
        blocks[-1].arrays[position] = arrays[position]
    return blocks
