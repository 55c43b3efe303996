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
        return np.asarray(_Exported(self, address))


class _Exported:
    def __init__(self, region: Region, address: int) -> None:
        layout = region.layout
        self._allocation = region.allocation
        self.__array_interface__ = {
            "version": 3,
            "data": (address + layout.offset, region.allocation.memory.read_only),
            "shape": layout.shape,
            "strides": layout.strides,
            "typestr": layout.dtype.str,
            "descr": layout.dtype.descr,
        }


class Plan(NamedTuple):
    task: Task
    on_host: bool


def plan_copy(destination: Region | HostArray, source: Region | HostArray, on: Device) -> Plan:
    """A copy between equal shapes and dtypes, for a stream of the device `on`."""

    def through_host(_: Stream) -> None:
        _store(destination, _fetch(source))

    def is_direct(side: Region | HostArray) -> bool:
        if isinstance(side, Region):
            return side.device is on and side.layout.is_dense
        return side.flags.c_contiguous

    if not (is_direct(destination) and is_direct(source)):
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

    return Plan(direct, on_host=False)


def plan_fill(destination: Region, value: HostArray, on: Device) -> Plan:
    layout = destination.layout

    def fill(stream: Stream) -> None:
        is_direct = destination.device is on and layout.is_dense
        if not (is_direct and stream.fill(destination.pointer, value.tobytes(), layout.size)):
            on._finish(stream)
            _store(destination, np.broadcast_to(value, layout.shape))

    return Plan(fill, on_host=False)


def _fetch(source: Region | HostArray) -> HostArray:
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


def _store(destination: Region | HostArray, data: HostArray) -> None:
    view = destination.host_view() if isinstance(destination, Region) else destination
    if view is not None:
        view[...] = data
        return
    assert isinstance(destination, Region)
    dense = np.ascontiguousarray(data)

    def write_runs(stream: Stream) -> None:
        address = dense.ctypes.data
        for offset, size in destination.layout.runs():
            stream.write(Pointer(destination.allocation.memory, offset), address, size)
            address += size

    destination.device._run(write_runs)
