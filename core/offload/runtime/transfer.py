"""Copies and fills as tasks: the driver's own where it has one, else NumPy's on the host."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from offload.backend import Pointer, Stream
from offload.runtime.allocator import Allocation
from offload.runtime.layout import Layout
from offload.runtime.timeline import Task

if TYPE_CHECKING:
    from offload.runtime.device import Device

HostArray = np.ndarray[Any, Any]


class Region(NamedTuple):
    """The elements of an Array."""

    device: Device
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


class _Exported:
    def __init__(self, region: Region, address: int) -> None:
        layout = region.layout
        self._allocation = region.allocation
        self.__array_interface__ = {
            "version": 3,
            "data": (address + layout.offset, region.allocation.memory.read_only),
            "shape": layout.shape,
            "strides": layout.strides,
            "typestr": layout.dtype.str,  # "descr" would turn a record's padding into fields
        }


class Plan(NamedTuple):
    task: Task
    on_host: bool


def plan_copy(destination: Region | HostArray, source: Region | HostArray, on: Device) -> Plan:
    """A copy between equal shapes and dtypes, for a stream of the device `on`."""

    def through_host(_: Stream) -> None:
        store(destination, fetch(source))

    context = on._use().context

    def as_seen(side: Region | HostArray) -> Region | HostArray:
        view = side.host_view() if isinstance(side, Region) and side.device is not on else None
        return side if view is None else view

    destination, source = as_seen(destination), as_seen(source)
    kinds = [isinstance(side, Region) for side in (destination, source)]

    def is_direct(side: Region | HostArray) -> bool:
        if isinstance(side, Region):
            is_peer = all(kinds) and context.copies_between_devices
            is_near = side.device is on or (is_peer and side.device.platform is on.platform)
            return is_near and side.layout.is_dense
        return side.flags.c_contiguous

    if not (any(kinds) and is_direct(destination) and is_direct(source)):
        return Plan(through_host, on_host=True)

    def direct(stream: Stream) -> None:
        if not isinstance(source, Region):
            assert isinstance(destination, Region)
            stream.write(destination.pointer, source.ctypes.data, source.nbytes)
        elif not isinstance(destination, Region):
            stream.read(destination.ctypes.data, source.pointer, destination.nbytes)
        elif source.allocation is destination.allocation or not stream.copy(
            destination.pointer, source.pointer, source.layout.nbytes
        ):
            on._finish(stream)
            through_host(stream)

    # A driver touches pageable memory when it is asked to, and not when the stream gets there.
    return Plan(direct, on_host=not all(kinds))


def plan_fill(destination: Region, value: HostArray, on: Device) -> Plan:
    layout = destination.layout

    is_direct = destination.device is on and layout.is_dense

    def fill(stream: Stream) -> None:
        if not (is_direct and stream.fill(destination.pointer, value.tobytes(), layout.size)):
            on._finish(stream)
            store(destination, np.broadcast_to(value, layout.shape))

    return Plan(fill, on_host=not is_direct)


def fetch(source: Region | HostArray) -> HostArray:
    if not isinstance(source, Region):
        return source
    if (view := source.host_view()) is not None:
        return view
    layout = source.layout
    first, end = layout.span()
    span = np.empty(end - first, np.uint8)
    start = Pointer(source.allocation.memory, first)
    source.device._run(lambda stream: stream.read(span.ctypes.data, start, span.size))
    return np.ndarray(layout.shape, layout.dtype, span, layout.offset - first, layout.strides)


def store(destination: Region | HostArray, data: HostArray) -> None:
    view = destination.host_view() if isinstance(destination, Region) else destination
    if view is not None:
        view[...] = data
        return
    assert isinstance(destination, Region)
    layout, memory = destination.layout, destination.allocation.memory
    forwards = tuple(slice(None, None, -1 if stride < 0 else 1) for stride in layout.strides)
    dense = np.ascontiguousarray(data[forwards])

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

    destination.device._run(write_rows)
