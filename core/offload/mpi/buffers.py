"""An array as a buffer for MPI: its own memory where that is safe, and otherwise a dense copy."""

import enum
import functools
from typing import Any, NoReturn

import numpy as np

from offload.backend import Borrowed, dlpack
from offload.errors import LaunchError
from offload.runtime.array import Array, region_of
from offload.runtime.host_arrays import HostArray
from offload.runtime.state import placement_of
from offload.runtime.submit import submit
from offload.runtime.transfer import Region


class Use(enum.Enum):
    READ = "is sent"
    WRITE = "is received, every element of it"
    UPDATE = "may be sent, and any part of it received"
    PATCH = "has a part of it received, while the program goes on using the rest"


class Staged:
    """A dense copy on the host, in pinned memory if the array's device has any."""

    def __init__(self, array: Array | HostArray, use: Use) -> None:
        self._array, self.use = array, use
        self._copy: Any
        if isinstance(array, np.ndarray) or "pinned" not in array.device.memory_kinds:
            self._copy = self.memory = np.empty(array.shape, array.dtype)
        else:
            self._copy = array.device.empty(array.shape, array.dtype, memory="pinned")
            self.memory = np.asarray(self._copy)
        if use is not Use.WRITE:
            _assign(self._copy, array)
        self._before = self.memory.copy() if use is Use.PATCH else None

    def keep_from(self, received: int) -> None:
        """A message of so many bytes leaves the rest of the array as it is."""
        if received < self.memory.nbytes:
            _bytes_of(self.memory)[received:] = self._current_bytes()[received:]

    def _current_bytes(self) -> HostArray:
        _assign(current := np.empty_like(self.memory), self._array)
        return _bytes_of(current)

    def deliver(self) -> None:
        if self._before is not None:
            ours = _bytes_of(self.memory)
            np.copyto(ours, self._current_bytes(), where=ours == _bytes_of(self._before))
        if self.use is not Use.READ:
            _assign(self._array, self._copy)

    def deliver_or_spoil(self) -> None:
        """Where nothing can be raised, an error is left for whoever reads the array next."""
        try:
            self.deliver()
        except Exception as error:
            if not isinstance(array := self._array, Array):
                raise
            uses, queue = [(region_of(array).allocation, True)], array.device.queue()
            submit(placement_of(queue), functools.partial(_fail, error), uses, on_host=True)


class _OnDevice:
    """mpi4py reads any GPU's address from CUDA's interface."""

    def __init__(self, array: Array) -> None:
        self._array = array
        lent = Borrowed(region_of(array).pointer, array.dtype, array.shape, array.strides, array)
        self.__cuda_array_interface__ = {**dlpack.interface_of(lent), "stream": None}


def as_buffer(array: Array | HostArray, use: Use, reaches: frozenset[int], *, waits: bool) -> Any:
    """Something that mpi4py takes, or a Staged. `reaches`: the kinds of GPU that MPI can read.

    Unless the call `waits` anyway, a receive does not wait here for the queued work that reads.
    """
    if isinstance(array, np.ndarray):
        _check_writable(array, use, not array.flags.writeable)
        return array if array.flags.c_contiguous else Staged(array, use)
    region = region_of(array)
    if any(timeline.own_capture() for timeline in list(region.device.session.timelines)):
        raise LaunchError("a graph cannot hold a call of MPI; call it between two graphs")
    _check_writable(array, use, region.allocation.memory.read_only)
    if not array.size:
        return np.empty(array.shape, array.dtype)
    kind, _ = region.device.context.dlpack_device or (None, 0)
    is_reached = region.allocation.memory.host_address is not None or kind in reaches
    is_busy = use is not Use.READ and not waits and _is_being_read(region)
    if is_busy or not (is_reached and region.layout.is_dense):
        return Staged(array, use)
    region.allocation.await_access(use is not Use.READ)
    view = region.host_view()
    return _OnDevice(array) if view is None else view


def _check_writable(array: Array | HostArray, use: Use, is_read_only: bool) -> None:
    if is_read_only and use is not Use.READ:
        raise LaunchError(f"cannot receive into a read-only array of {array.shape}; pass a copy")


def _is_being_read(region: Region) -> bool:
    return any(ticket > line.completed for line, ticket in list(region.allocation.reads.items()))


def _bytes_of(dense: HostArray) -> HostArray:
    return dense.reshape(-1).view(np.uint8)


def _assign(destination: Array | HostArray, source: Array | HostArray) -> None:
    if isinstance(destination, Array):
        destination.copy_from(source)
    elif isinstance(source, Array):
        source.copy_to(destination)
    else:
        destination[...] = source


def _fail(error: Exception, stream: object) -> NoReturn:
    raise error
