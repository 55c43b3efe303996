"""The context and the stream of a driver in the manner of CUDA's, given a table of its calls."""

import contextlib
import ctypes
import functools
import math
import os
import threading
import weakref
from abc import abstractmethod
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from offload.backend import Member, addresses, dlpack
from offload.backend.addresses import Marker, address_of, launch_sizes
from offload.backend.driver import (
    AsynchronousStream,
    Borrowed,
    Context,
    DirectLaunch,
    Grid,
    Memory,
    Pointer,
)
from offload.backend.formats import elf
from offload.errors import BackendError, LaunchError

Function = Callable[..., Any]

_WORD = 4
"""An atomic on a byte touches the whole word around it."""
_LARGEST_PITCH = (1 << 31) - 1
_NOT_FOUND = 500
_DEFAULT_STREAMS = {dlpack.CUDA: 1, dlpack.ROCM: 0}


class DriverError(BackendError):
    code: Any = None
    is_sticky = False
    """Whether every later call in the process fails the same way."""


class Api(NamedTuple):
    """Each takes what its namesake in CUDA does, less any flags, and raises on failure."""

    allocate: Mapping[str, Function]
    """By the kind of memory."""
    free: Function
    free_host: Function
    host_register: Function
    host_unregister: Function
    prefetch: Function
    """Takes an address, a size, a device's index or None for the host, and a stream."""
    memcpy: Function
    memcpy_rows: Function
    """Takes an address, its pitch, the host's address, a row's size, their number and a stream."""
    memset: Mapping[int, Function]
    """By the size of its unit."""
    get_function: Function
    get_global: Function
    unload: Function
    most_threads: Function
    occupancy: Function
    launch: Function
    launch_cooperative: Function
    create_stream: Function
    destroy_stream: Function
    synchronize_stream: Function
    synchronize_context: Function
    wait_event: Function
    create_event: Function
    destroy_event: Function
    record_event: Function
    is_reached: Function
    synchronize_event: Function
    milliseconds: Function
    begin_capture: Function
    end_capture: Function
    """Gives the executable graph."""
    launch_graph: Function
    destroy_graph: Function
    direct: Callable[[], Sequence[int]]
    """The addresses of a DirectLaunch's three functions."""


class Owned:
    """A module, a graph or a stream, which is destroyed when this is dropped."""

    def __init__(self, handle: Any, member: Member | None) -> None:
        self.handle, self.member = handle, member


class Kernel(NamedTuple):
    function: Any
    module: Owned


class GpuContext(Context):
    copies_between_devices = has_addresses = True
    capturing = threading.RLock()
    """Held during a capture, which a wait for a whole context would break: on HIP, for any."""

    def __init__(self, api: Api, dlpack_device: tuple[int, int], has_managed: bool) -> None:
        self.api, self.dlpack_device, self.index = api, dlpack_device, dlpack_device[1]
        self.memory_kinds = frozenset({"device", "pinned", *["managed"] * has_managed})
        self._pinned: set[int] = set()
        self._events: list[Any] = []
        self._idle_events: list[Any] = []
        self._owned: dict[object, tuple[Function, Any, object]] = {}
        self._is_closed = False
        self._process = os.getpid()
        self.default_stream = GpuStream(self, _DEFAULT_STREAMS[dlpack_device[0]])
        self._arrivals: GpuStream | None = None
        """Other libraries make it wait for their work on the arrays that they hand over."""

    @abstractmethod
    def call(self, function: Function, *args: Any) -> Any:
        """With this context current, and the thread's own left as it was."""

    def free(self, function: Function, handle: Any, *kept_until_then: object) -> None:
        """A lost context has freed everything, and a forked child must not touch the driver."""
        try:
            if os.getpid() == self._process:
                self.call(function, handle)
        except DriverError as error:
            if not error.is_sticky:
                raise

    def own(self, destroy: Function, handle: Any, member: Any = None, code: object = None) -> Owned:
        owned, key = Owned(handle, member), object()
        self._owned[key] = destroy, handle, code
        weakref.finalize(owned, self._destroy, key).atexit = False
        return owned

    def _destroy(self, key: object) -> None:
        """Once. It takes no lock, since the collector may call it from under any other."""
        try:
            if (owned := self._owned.pop(key, None)) is not None:
                self.free(*owned)
        except DriverError:
            if not self._is_closed:  # by another thread meanwhile, which has freed everything
                raise

    def new_marker(self) -> Marker:
        try:
            event = self._idle_events.pop()
        except IndexError:
            self._events.append(event := self.call(self.api.create_event))
        return Marker(event, self._idle_events.append)

    def allocate(self, size: int, kind: str) -> Memory:
        address = int(self.call(self.api.allocate[kind], size + -size % _WORD))
        if kind == "pinned":
            self._pinned.add(address)
        return Memory(address, None if kind == "device" else address)

    def release(self, memory: Memory) -> None:
        is_pinned = memory.handle in self._pinned
        self._pinned.discard(memory.handle)
        self.free(self.api.free_host if is_pinned else self.api.free, memory.handle)

    def pin(self, host_address: int, size: int) -> bool:
        try:
            self.call(self.api.host_register, host_address, size)
        except DriverError as error:
            raise _refusal(error, "to pin this memory, which may be pinned already") from None
        return True

    def unpin(self, host_address: int) -> None:
        self.free(self.api.host_unregister, host_address)

    def find_kernel(self, module: Owned, name: str) -> Kernel:
        return Kernel(self._find(self.api.get_function, module, name), module)

    def find_variable(self, module: Owned, name: str) -> tuple[Memory, int]:
        address, size = self._find(self.api.get_global, module, name)
        return Memory(int(address)), int(size)

    def variable_names(self, module: Owned) -> Sequence[str]:
        assert module.member is not None
        symbols = elf.ElfFile(module.member.data).symbols(elf.SHT_SYMTAB)
        names = (name for name, symbol in symbols if symbol.type == elf.STT_OBJECT)
        # The rest are kernels' descriptors, and what the compiler has added.
        return [n for n in names if n.isidentifier() and not n.startswith(("__hip_", "__oclc_"))]

    def _find(self, function: Function, module: Owned, name: str) -> Any:
        try:
            return self.call(function, module.handle, name.encode())
        except DriverError as error:
            if error.code == _NOT_FOUND:
                raise LookupError(name) from None
            raise

    def group_sizes(self, kernel: Kernel, shared_bytes: int) -> tuple[int, int]:
        most = int(self.call(self.api.most_threads, kernel.function))
        # Of the sizes that fill a compute unit best, one near 256 balances load the best.
        sizes = [size for size in (256, 128, 512, 64, 1024, 32) if size <= most] or [most]
        return max(sizes, key=lambda n: n * self.resident_groups(kernel, n, shared_bytes)), most

    def resident_groups(self, kernel: Kernel, group_size: int, shared_bytes: int) -> int:
        return int(self.call(self.api.occupancy, kernel.function, group_size, shared_bytes))

    def create_stream(self) -> "GpuStream":
        handle = int(self.call(self.api.create_stream))
        return GpuStream(self, handle, self.own(self.api.destroy_stream, handle))

    def begin_capture(self) -> "GpuStream":
        stream = self.create_stream()
        self.capturing.acquire()
        try:
            self.call(self.api.begin_capture, stream.handle)
        except BaseException:
            self.capturing.release()
            raise
        return stream

    def borrow_stream(self, stream: Any) -> "GpuStream | None":
        handle = addresses.stream_address(stream)
        return None if handle is None else GpuStream(self, handle, stream)

    def borrow(self, array: Any) -> Borrowed:
        arrivals = self._arrivals = self._arrivals or self.create_stream()
        return dlpack.import_tensor(array, arrivals.handle)._replace(
            ready=arrivals.record(), find_stream=functools.partial(self.stream_of, array)
        )

    def stream_of(self, array: Any) -> "GpuStream":
        """DLPack does not say which stream an array's library uses. CUDA's protocols may."""
        if hasattr(array, "__cuda_stream__"):
            handle = addresses.stream_address(array)
        else:
            handle = getattr(array, "__cuda_array_interface__", {}).get("stream")
        return GpuStream(self, int(handle), array) if handle else self.default_stream

    def consumer_stream(self, stream: int | None) -> "GpuStream":
        if not stream or stream == self.default_stream.handle:
            return self.default_stream
        return _ConsumerStream(self, stream)

    def lend(self, array: Borrowed) -> int:
        return address_of(array.pointer)

    def close(self) -> None:
        with contextlib.ExitStack() as steps:
            steps.callback(setattr, self, "_is_closed", True)
            for key in list(self._owned):
                steps.callback(self._destroy, key)
            for event in self._events:
                steps.callback(self.free, self.api.destroy_event, event)


class GpuStream(AsynchronousStream):
    context: GpuContext
    has_direct_launch = True

    def __init__(self, context: GpuContext, handle: int, owner: object = None) -> None:
        """The driver's stream lasts for as long as its `owner` does."""
        self.handle, self._owner = handle, owner
        self.context, self._api, self._call = context, context.api, context.call

    def _queue(self, function: Function, *args: Any) -> None:
        self._call(function, *args, self.handle)

    def write(self, destination: Pointer, host_address: int, size: int) -> None:
        self._queue(self._api.memcpy, address_of(destination), host_address, size)

    def read(self, host_address: int, source: Pointer, size: int) -> None:
        self._queue(self._api.memcpy, host_address, address_of(source), size)

    def copy(self, destination: Pointer, source: Pointer, size: int) -> bool:
        self.write(destination, address_of(source), size)  # addresses tell where they are
        return True

    def write_rows(
        self, first: Pointer, pitch: int, host_address: int, size: int, count: int
    ) -> bool:
        if pitch <= _LARGEST_PITCH:
            self._queue(self._api.memcpy_rows, address_of(first), pitch, host_address, size, count)
        return pitch <= _LARGEST_PITCH

    def fill(self, destination: Pointer, pattern: bytes, count: int) -> bool:
        """A pattern that no memset takes is set once, piece by piece, and then doubled."""
        first, size = address_of(destination), len(pattern)
        if (unit := addresses.fill_unit(first, pattern, count)) is not None:
            self._queue(self._api.memset[unit[0]], first, *unit[1:])
            return True
        piece = math.gcd(first, size, _WORD)
        for at in range(0, size, piece):
            value = int.from_bytes(pattern[at : at + piece], "little")
            self._queue(self._api.memset[piece], first + at, value, 1)
        for done in (size << n for n in range((count - 1).bit_length())):
            self._queue(self._api.memcpy, first + done, first, min(done, size * count - done))
        return True

    def prefetch(self, first: Pointer, size: int, to_host: bool) -> None:
        where = None if to_host else self.context.index
        self._queue(self._api.prefetch, address_of(first), size, where)

    def launch(self, kernel: Kernel, grid: Grid, arguments: Sequence[Any]) -> None:
        self._launch(self._api.launch, kernel, grid, arguments)

    def launch_cooperative(self, kernel: Kernel, grid: Grid, arguments: Sequence[Any]) -> None:
        self._launch(self._api.launch_cooperative, kernel, grid, arguments)

    def _launch(self, launch: Function, kernel: Kernel, grid: Grid, arguments: Any) -> None:
        block, sizes = addresses.pack_arguments(arguments), launch_sizes(grid)
        try:
            self._call(launch, kernel.function, *sizes, self.handle, ctypes.addressof(block))
        except DriverError as error:
            raise _refusal(error, f"groups of {grid.group}") from None

    def direct_launch(self, kernel: Kernel, grid: Grid) -> DirectLaunch:
        launch, get_current, set_current = self._api.direct()
        leading = (int(kernel.function), *launch_sizes(grid), self.handle)
        return DirectLaunch(launch, get_current, set_current, self.context.handle, leading)

    def end_capture(self) -> Owned:
        try:
            graph = self._call(self._api.end_capture, self.handle)
        finally:
            self.context.capturing.release()
        return self.context.own(self._api.destroy_graph, graph)

    def launch_graph(self, graph: Owned) -> None:
        self._queue(self._api.launch_graph, graph.handle)

    def record(self) -> Marker:
        marker = self.context.new_marker()
        marker.stream = self._owner
        self._queue(self._api.record_event, marker.event)
        return marker

    def wait(self, marker: Marker) -> None:
        self._call(self._api.wait_event, self.handle, marker.event, 0)

    def done(self, marker: Marker) -> bool:
        return bool(self._api.is_reached(marker.event))

    def synchronize(self, marker: Marker) -> None:
        self._call(self._api.synchronize_event, marker.event)

    def finish(self) -> None:
        self._queue(self._api.synchronize_stream)

    def seconds_between(self, first: Marker, second: Marker) -> float:
        return float(self._call(self._api.milliseconds, first.event, second.event)) / 1e3

    def close(self) -> None:
        self._owner = None


class _ConsumerStream(GpuStream):
    """Its library may have destroyed it, as CuPy does, so the host waits for all in its place."""

    def finish(self) -> None:
        with self.context.capturing:
            self._call(self._api.synchronize_context)

    def record(self) -> Marker:
        self.finish()
        return self.context.default_stream.record()

    def wait(self, marker: Marker) -> None:
        self.synchronize(marker)


def _refusal(error: DriverError, what: str) -> Exception:
    return error if error.is_sticky else LaunchError(f"the driver refuses {what}: {error}")
