"""An OpenCL command queue."""

import ctypes
import functools
import operator
import threading
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from offload.backend import (
    AsynchronousStream,
    DirectEnqueue,
    Grid,
    Memory,
    Pointer,
)
from offload.errors import BackendError, LaunchError, printable
from offload_opencl.devices import library

_OUT_OF_MEMORY = (
    cl.status_code.MEM_OBJECT_ALLOCATION_FAILURE,
    cl.status_code.OUT_OF_HOST_MEMORY,
    cl.status_code.INVALID_BUFFER_SIZE,
)


@contextmanager
def translated(kind: type[Exception] = BackendError) -> Iterator[None]:
    try:
        yield
    except cl.Error as error:
        if getattr(error, "code", None) in _OUT_OF_MEMORY:
            raise MemoryError(str(error)) from None
        raise kind(f"OpenCL: {printable(' '.join(str(error).split()))[:4000]}") from None


class Kernel(NamedTuple):
    native: Any
    lock: threading.Lock
    """A kernel holds its arguments, so one thread launches it at a time."""
    takes_offsets: bool
    shared_positions: Sequence[int]
    make_another: Callable[[], Any]


class Variable(NamedTuple):
    """OpenCL gives no access to one, so kernels of ours copy it to and from a buffer."""

    buffer: Any
    pull: Kernel
    push: Kernel


class OpenCLStream(AsynchronousStream):
    has_direct_launch = True

    def __init__(self, queue: Any) -> None:
        self.handle, self.context = queue, queue.context
        self._own_copy = functools.lru_cache(64)(operator.call)
        self._transfers: deque[Any] = deque()
        """pyopencl waits for a transfer when its event is dropped, so they are kept until done."""

    def write(self, destination: Pointer, host_address: int, size: int) -> None:
        self._transfer(destination, _host(host_address, size), size)

    def read(self, host_address: int, source: Pointer, size: int) -> None:
        self._transfer(_host(host_address, size), source, size)

    def copy(self, destination: Pointer, source: Pointer, size: int) -> bool:
        self._transfer(destination, source, size)
        return True

    def write_rows(
        self, first: Pointer, pitch: int, host_address: int, size: int, count: int
    ) -> bool:
        if not isinstance(first.memory.handle, cl.MemoryObjectHolder):
            return False
        row, column = divmod(first.offset, pitch)
        if column + size > pitch:
            return False
        places = {"buffer_origin": (column, row), "host_origin": (0, 0), "region": (size, count)}
        pitches = {"buffer_pitches": (pitch,), "host_pitches": (size,)}
        self._enqueue(first.memory.handle, _host(host_address, size * count), **places, **pitches)
        return True

    def fill(self, destination: Pointer, pattern: bytes, count: int) -> bool:
        buffer, size = destination.memory.handle, len(pattern)
        is_power_of_two = size <= 128 and size.bit_count() == 1 and destination.offset % size == 0
        if not (is_power_of_two and isinstance(buffer, cl.MemoryObjectHolder)):
            return False
        with translated():
            unit = np.frombuffer(pattern, np.uint8)
            cl.enqueue_fill_buffer(self.handle, buffer, unit, destination.offset, size * count)
        return True

    def launch(self, kernel: Kernel, grid: Grid, arguments: Sequence[Any]) -> None:
        assert grid.group is not None
        values: list[Any] = []
        afterwards: list[Callable[[], object]] = []
        with translated(LaunchError):
            for argument in arguments:
                if isinstance(argument, Pointer):
                    values += self._pointer(argument, kernel.takes_offsets, afterwards)
                else:
                    values.append(np.int64(argument) if isinstance(argument, int) else argument)
            if kernel.shared_positions and not grid.shared_bytes:
                raise LaunchError("this kernel takes local memory; give over() its shared_bytes")
            for position in kernel.shared_positions:
                values.insert(position, cl.LocalMemory(grid.shared_bytes))
            shape = [
                count * size for count, size in zip(grid.group_counts, grid.group, strict=True)
            ]
            self._run(kernel, shape[::-1], grid.group[::-1], values)
            for step in afterwards:
                step()
            self.handle.flush()

    def direct_launch(self, kernel: Kernel, grid: Grid) -> DirectEnqueue:
        own = self._own_copy(kernel.make_another)
        set_argument, enqueue, flush = _entry_points()
        return DirectEnqueue(set_argument, enqueue, flush, self.handle.int_ptr, own.int_ptr, own)

    def record(self) -> Any:
        with translated():
            marker = cl.enqueue_marker(self.handle)
            self.handle.flush()
        return marker

    def wait(self, marker: Any) -> None:
        with translated():
            cl.enqueue_barrier(self.handle, wait_for=[marker])

    def done(self, marker: Any) -> bool:
        if (status := marker.command_execution_status) < cl.command_execution_status.COMPLETE:
            raise BackendError(
                f"OpenCL has given up queued work, with the status {status}: a kernel may have run "
                "past the system's time limit, or used a bad address"
            )
        return bool(status == cl.command_execution_status.COMPLETE)

    def synchronize(self, marker: Any) -> None:
        with translated():
            marker.wait()

    def finish(self) -> None:
        with translated():
            self.handle.finish()

    def seconds_between(self, first: Any, second: Any) -> float | None:
        try:
            return float(second.profile.end - first.profile.end) / 1e9
        except cl.Error:  # another library's queue, made without profiling
            return None

    def _run(self, kernel: Kernel, shape: Any, group: Any, values: Sequence[Any]) -> None:
        with kernel.lock:
            for position, value in enumerate(values):
                kernel.native.set_arg(position, value)
            cl.enqueue_nd_range_kernel(self.handle, kernel.native, shape, group)

    def _pointer(self, at: Pointer, takes_offset: bool, afterwards: list[Any]) -> list[Any]:
        handle, offset = at.memory.handle, at.offset
        if isinstance(handle, Variable):
            self._run(handle.pull, (1,), None, [handle.buffer])
            afterwards.append(
                functools.partial(self._run, handle.push, (1,), None, [handle.buffer])
            )
            handle = handle.buffer
        if isinstance(handle, np.ndarray):
            return [cl.SVM(handle), np.int64(offset)] if takes_offset else [cl.SVM(handle[offset:])]
        if takes_offset:
            return [handle, np.int64(offset)]
        if not (offset and at.size):
            return [handle]
        if offset % (self.handle.device.mem_base_addr_align // 8) == 0:
            return [handle.get_sub_region(offset, at.size)]
        # A foreign kernel cannot be pointed to the middle of a buffer, so it gets a copy.
        copy = Pointer(Memory(cl.Buffer(self.handle.context, cl.mem_flags.READ_WRITE, at.size)), 0)
        original = Pointer(Memory(handle), offset)
        self._transfer(copy, original, at.size)
        afterwards.insert(0, functools.partial(self._transfer, original, copy, at.size))
        return [copy.memory.handle]

    def _transfer(self, destination: Any, source: Any, size: int) -> None:
        """Each side is a Pointer or the host's bytes."""
        sides, options, variable = [], {}, None
        for role, side in (("dst", destination), ("src", source)):
            handle = side.memory.handle if isinstance(side, Pointer) else side
            if isinstance(handle, Variable):
                self._run(handle.pull, (1,), None, [handle.buffer])
                variable, handle = handle if role == "dst" else variable, handle.buffer
            if not isinstance(handle, np.ndarray):
                options[f"{role}_offset"] = side.offset
            elif isinstance(side, Pointer):
                handle = handle[side.offset : side.offset + size]
            sides.append(handle)
        if len(options) == 2:
            with translated():
                cl.enqueue_copy(self.handle, *sides, byte_count=size, **options)
        else:
            self._enqueue(*(sides if options else map(cl.SVM, sides)), **options)
        if variable is not None:
            self._run(variable.push, (1,), None, [variable.buffer])

    def _enqueue(self, destination: Any, source: Any, **options: Any) -> None:
        with translated():
            event = cl.enqueue_copy(self.handle, destination, source, is_blocking=False, **options)
            self.handle.flush()
        self._transfers.append(event)
        for _ in range(2):  # any thread may be here, so take one out before looking at it
            try:
                oldest = self._transfers.popleft()
            except IndexError:
                break
            if not self.done(oldest):
                self._transfers.append(oldest)


def _host(address: int, size: int) -> Any:
    return np.frombuffer(memoryview((ctypes.c_char * size).from_address(address)), np.uint8)


@functools.cache
def _entry_points() -> list[int]:
    names = ("clSetKernelArg", "clEnqueueNDRangeKernel", "clFlush")
    return [ctypes.cast(library()[name], ctypes.c_void_p).value or 0 for name in names]
