"""Copies and fills as plain values: the driver's own where it has one, else NumPy's on the host."""

import ctypes
import sys
from typing import Any, NamedTuple

import numpy as np

from offload.backend import Pointer, Stream
from offload.runtime.allocator import Allocation, Loan
from offload.runtime.host_arrays import HostArray, is_swapped
from offload.runtime.layout import Layout
from offload.runtime.state import DeviceState, finish

_BYTES_PER_SECOND = 1e9
"""A cautious guess, for telling which copies are brief."""
_ALL_MEMORY: Any = memoryview((ctypes.c_char * sys.maxsize).from_address(1))
_NOTHING = np.dtype([])


class Region(NamedTuple):
    """The elements of an Array."""

    device: DeviceState
    allocation: Allocation
    layout: Layout

    @property
    def pointer(self) -> Pointer:
        return Pointer(self.allocation.memory, self.layout.offset)

    def host_view(self) -> HostArray | None:
        """The same memory as a NumPy array that keeps it alive, if the host can reach it."""
        if (address := self.allocation.memory.host_address) is None:
            return None
        return np.asarray(_Exported(self, address)).view(self.layout.dtype)

    def brief_view(self) -> HostArray:
        """`host_view` at a fifth of the cost, for a caller that keeps the memory alive itself."""
        dtype, shape, strides, offset = self.layout
        address = self.allocation.memory.host_address + offset  # type: ignore[operator]
        return np.ndarray(shape, dtype, _ALL_MEMORY, address - 1, strides)

    def may_overlap(self, other: "Region") -> bool:
        """Another library's view of a block has a Memory of its own, so then addresses tell."""
        ours, theirs = self.allocation.memory, other.allocation.memory
        if ours is theirs:
            return True
        if self.device is not other.device or not self.device.context.has_addresses:
            return bool(ours.handle is theirs.handle)
        (first, end), (start, stop) = self.layout.span(), other.layout.span()
        return bool(first - stop < theirs.handle - ours.handle < end - start)

    def unowned(self) -> "Region":
        """For a command, which must not keep its block from being reused."""
        if isinstance(self.allocation, Loan):
            return self
        return Region(self.device, Loan(self.allocation.memory, None), self.layout)


def model_of(layout: Layout) -> HostArray:
    """For NumPy to make views of. Its elements have no bytes, so that none is ever read."""
    return np.ndarray(layout.shape, _NOTHING, _ALL_MEMORY, sys.maxsize // 2, layout.strides)


def address_of(array: HostArray) -> int:
    return array.__array_interface__["data"][0]  # type: ignore[no-any-return]


def scratch(device: DeviceState, shape: tuple[int, ...], dtype: np.dtype[Any]) -> Region:
    """Memory that no queued work uses."""
    layout = Layout.dense(shape, dtype)
    allocation = device.use().allocator.allocate(layout.nbytes, "device")
    allocation.claim(None)
    return Region(device, allocation, layout)


class _Exported:
    def __init__(self, region: Region, address: int) -> None:
        layout = region.layout
        self.base = region.allocation
        resources = region.device.resources
        if resources is not None and not resources.context.shares_host_memory:
            resources.allocator.host_views[self] = region.allocation.memory
        self.__array_interface__ = {
            "version": 3,
            "data": (address + layout.offset, region.allocation.memory.read_only),
            "shape": layout.shape,
            "strides": layout.strides,
            "typestr": layout.dtype.str,  # "descr" would turn a record's padding into fields
        }


class Copy(NamedTuple):
    """Between equal shapes and dtypes."""

    destination: Region | HostArray
    source: Region | HostArray
    is_direct: bool
    """Whether the stream can be asked to do it."""
    seconds: float

    @classmethod
    def plan(cls, destination: Any, source: Any, on: DeviceState) -> "Copy":
        def as_seen(side: Region | HostArray) -> Region | HostArray:
            if not isinstance(side, Region):
                return side
            view = None if side.device is on else side.host_view()
            return side.unowned() if view is None else view

        def is_direct(side: Region | HostArray) -> bool:
            if isinstance(side, Region):
                is_peer = all(kinds) and on.context.copies_between_devices
                is_near = side.device is on or (is_peer and side.device.plugin is on.plugin)
                return is_near and side.layout.is_dense
            return side.flags.c_contiguous and not is_swapped(side)

        sides = as_seen(destination), as_seen(source)
        kinds = [isinstance(side, Region) for side in sides]
        size = source.layout.nbytes if isinstance(source, Region) else source.nbytes
        return cls(*sides, any(kinds) and all(map(is_direct, sides)), size / _BYTES_PER_SECOND)

    @property
    def is_within_devices(self) -> bool:
        return self.is_direct and all(isinstance(side, Region) for side in self[:2])

    def transfer(self) -> tuple[str, int]:
        """What a profile calls it, and its bytes."""
        into, out_of = map(_device_of, self[:2])
        goal = "the host" if into is None else "another device" if out_of else "the device"
        name = "copy" if into is out_of else f"copy to {goal}"
        return name, round(self.seconds * _BYTES_PER_SECOND)

    def __call__(self, stream: Stream) -> None:
        destination, source, is_direct, _ = self
        if is_direct and isinstance(destination, Region) and not isinstance(source, Region):
            stream.write(destination.pointer, source.ctypes.data, source.nbytes)
        elif is_direct and isinstance(source, Region) and not isinstance(destination, Region):
            stream.read(destination.ctypes.data, source.pointer, destination.nbytes)
        elif not self.record(stream):
            finish(stream)
            store(destination, fetch(source))

    def record(self, stream: Stream) -> bool:
        destination, source = self[:2]
        return (
            self.is_direct
            and isinstance(destination, Region)
            and isinstance(source, Region)
            and not source.may_overlap(destination)
            and stream.copy(destination.pointer, source.pointer, source.layout.nbytes)
        )


def _device_of(side: Region | HostArray) -> DeviceState | None:
    if isinstance(side, Region) and side.allocation.memory.host_address is None:
        return side.device
    return None


class Fill(NamedTuple):
    destination: Region
    value: HostArray
    is_direct: bool

    @property
    def seconds(self) -> float:
        return self.destination.layout.nbytes / _BYTES_PER_SECOND

    def transfer(self) -> tuple[str, int]:
        return "fill", self.destination.layout.nbytes

    def __call__(self, stream: Stream) -> None:
        if not self.record(stream):
            finish(stream)
            store(self.destination, self.value)

    def record(self, stream: Stream) -> bool:
        region, value, is_direct = self
        return is_direct and stream.fill(region.pointer, value.tobytes(), region.layout.size)


class Prefetch(NamedTuple):
    region: Region
    to_host: bool

    def __call__(self, stream: Stream) -> None:
        first, end = self.region.layout.span()
        stream.prefetch(Pointer(self.region.allocation.memory, first), end - first, self.to_host)

    def record(self, stream: Stream) -> bool:
        return False


def fetch(source: Region | HostArray) -> HostArray:
    if not isinstance(source, Region):
        return source
    if (view := source.host_view()) is not None:
        return view
    layout = source.layout
    first, end = layout.span()
    span = np.empty(end - first, np.uint8)
    start = Pointer(source.allocation.memory, first)
    source.device.run(lambda stream: stream.read(span.ctypes.data, start, span.size))
    return np.ndarray(layout.shape, layout.dtype, span, layout.offset - first, layout.strides)


def store(destination: Region | HostArray, data: HostArray) -> None:
    if not isinstance(destination, Region):
        destination[...] = data
        return
    if destination.allocation.memory.host_address is not None:
        destination.brief_view()[...] = data
        return
    layout, memory = destination.layout, destination.allocation.memory
    forwards = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in layout.strides)
    dense = np.ascontiguousarray(np.broadcast_to(data, layout.shape)[forwards], layout.dtype)

    def write_rows(stream: Stream) -> None:
        address = dense.ctypes.data
        for offset, pitch, size, count in layout.view(forwards).rows():
            first = Pointer(memory, offset)
            if (
                count == 1
                or pitch < size
                or not stream.write_rows(first, pitch, address, size, count)
            ):
                for row in range(count):
                    stream.write(Pointer(memory, offset + row * pitch), address + row * size, size)
            address += size * count

    destination.device.run(write_rows)
