"""CUDA through NVIDIA's bindings, in each device's primary context, which other libraries share."""

import contextlib
import ctypes
import os
import weakref
from collections.abc import Callable, Sequence
from typing import Any

from offload.backend import (
    Borrowed,
    Context,
    DeviceDescription,
    Driver,
    Member,
    Memory,
    Stream,
    dlpack,
)
from offload.backend.addresses import Marker, stream_address
from offload.errors import ImageError, LaunchError, printable
from offload_cuda import devices, ptx
from offload_cuda.api import CudaError, Result, check, cu
from offload_cuda.stream import CudaStream, Kernel

_LOG_SIZE = 1 << 14
_WORD = 4
"""An atomic on a byte touches the whole word around it."""
_NEWEST_PTX = {(12, 6): "8.5", (12, 7): "8.6", (12, 8): "8.7", (12, 9): "8.8"}
_Attribute = cu.CUfunction_attribute


class CudaDriver(Driver):
    def __init__(self) -> None:
        self._count = devices.initialise()

    def devices(self) -> Sequence[DeviceDescription]:
        return [devices.describe(index) for index in range(self._count)]

    def open(self, index: int) -> Context:
        return CudaContext(index)

    def locate(self, array: Any) -> int:
        if hasattr(array, "__dlpack_device__"):
            return int(array.__dlpack_device__()[1])
        if not (address := array.__cuda_array_interface__["data"][0]):
            return 0  # it is empty
        ordinal = cu.CUpointer_attribute.CU_POINTER_ATTRIBUTE_DEVICE_ORDINAL
        status, index = cu.cuPointerGetAttribute(ordinal, int(address))
        if status:
            raise LaunchError(
                f"this {type(array).__name__} is not in CUDA's memory ({status.name})"
            )
        return int(index)


class _Module:
    def __init__(self, handle: Any) -> None:
        self.handle = handle


class CudaContext(Context):
    copies_between_devices = True

    def __init__(self, index: int) -> None:
        self._device = check(cu.cuDeviceGet(index))
        self._context = check(cu.cuDevicePrimaryCtxRetain(self._device))
        self.handle, self.dlpack_device = int(self._context), (dlpack.CUDA, index)
        # With no concurrent access, the host may not touch managed memory while any kernel runs.
        has_managed = devices.attribute(index, "CONCURRENT_MANAGED_ACCESS")
        self.memory_kinds = frozenset({"device", "pinned", *["managed"] * bool(has_managed)})
        self._pinned: set[int] = set()
        self._events: list[Any] = []
        self._idle_events: list[Any] = []
        self._unloaders: list[Any] = []
        self._process = os.getpid()
        self._arrivals: CudaStream | None = None
        """Other libraries make it wait for their work on the arrays that they hand over."""

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        """With this context current, and the thread's own left as it was."""
        check(cu.cuCtxPushCurrent(self._context))
        try:
            return check(function(*args))
        finally:
            cu.cuCtxPopCurrent()

    def free(self, function: Callable[..., Any], handle: Any) -> None:
        """A lost context has freed everything, and a forked child must not touch the driver."""
        try:
            if os.getpid() == self._process:
                self.call(function, handle)
        except CudaError as error:
            if not error.is_sticky:
                raise

    def new_marker(self) -> Marker:
        try:
            event = self._idle_events.pop()
        except IndexError:
            self._events.append(event := self.call(cu.cuEventCreate, 0))
        return Marker(event, self._idle_events.append)

    def allocate(self, size: int, kind: str) -> Memory:
        size += -size % _WORD
        if kind == "device":
            return Memory(int(self.call(cu.cuMemAlloc, size)))
        if kind == "managed":
            anywhere = cu.CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL
            address = int(self.call(cu.cuMemAllocManaged, size, anywhere))
        else:
            flags = cu.CU_MEMHOSTALLOC_PORTABLE | cu.CU_MEMHOSTALLOC_DEVICEMAP
            self._pinned.add(address := int(self.call(cu.cuMemHostAlloc, size, flags)))
        return Memory(address, address)

    def release(self, memory: Memory) -> None:
        is_pinned = memory.handle in self._pinned
        self._pinned.discard(memory.handle)
        self.free(cu.cuMemFreeHost if is_pinned else cu.cuMemFree, memory.handle)

    def load(self, member: Member) -> _Module:
        code = ptx.for_driver(member.data) if member.kind == "ptx" else bytes(member.data)
        log, option = bytearray(_LOG_SIZE), cu.CUjit_option
        options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        image = ctypes.create_string_buffer(code, len(code))
        try:
            handle = self.call(
                cu.cuModuleLoadDataEx, ctypes.addressof(image), 2, options, [log, _LOG_SIZE]
            )
        except CudaError as error:
            if error.is_sticky:
                raise
            raise ImageError(_refusal(member, error, log)) from None
        module = _Module(handle)
        unload = weakref.finalize(module, self.free, cu.cuModuleUnload, handle)
        unload.atexit = False
        self._unloaders = [*(old for old in self._unloaders if old.alive), unload]
        return module

    def find_kernel(self, module: _Module, name: str) -> Kernel:
        function = self._find(cu.cuModuleGetFunction, module, name)
        return Kernel(function, module)

    def find_variable(self, module: _Module, name: str) -> tuple[Memory, int]:
        address, size = self._find(cu.cuModuleGetGlobal, module, name)
        return Memory(int(address)), int(size)

    def _find(self, function: Callable[..., Any], module: _Module, name: str) -> Any:
        try:
            return self.call(function, module.handle, name.encode())
        except CudaError as error:
            if error.code == Result.CUDA_ERROR_NOT_FOUND:
                raise LookupError(name) from None
            raise

    def group_sizes(self, kernel: Kernel, shared_bytes: int) -> tuple[int, int]:
        function = kernel.function
        allowed = _Attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        if shared_bytes > self.call(cu.cuFuncGetAttribute, allowed, function):
            try:  # past 48 KiB, a kernel has to ask
                self.call(cu.cuFuncSetAttribute, function, allowed, shared_bytes)
            except CudaError as error:
                raise LaunchError(
                    f"with its own shared memory, the kernel has no room for {shared_bytes:,} "
                    f"more bytes ({error})"
                ) from None
        threads = _Attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK
        most = int(self.call(cu.cuFuncGetAttribute, threads, function))
        # Of the sizes that fill a multiprocessor best, one near 256 balances load the best.
        sizes = [size for size in (256, 128, 512, 64, 1024, 32) if size <= most] or [most]
        occupancy = cu.cuOccupancyMaxActiveBlocksPerMultiprocessor
        return max(sizes, key=lambda n: n * self.call(occupancy, function, n, shared_bytes)), most

    def create_stream(self) -> CudaStream:
        flags = cu.CUstream_flags.CU_STREAM_NON_BLOCKING
        return CudaStream(self, int(self.call(cu.cuStreamCreate, flags)), None)

    def borrow_stream(self, stream: Any) -> Stream | None:
        if (handle := stream_address(stream)) is None:
            return None
        if int(self.call(cu.cuStreamGetCtx, handle)) != self.handle:
            raise LaunchError("this stream is not of this device's primary context; make one there")
        return CudaStream(self, handle, owner=[stream])

    def borrow(self, array: Any) -> Borrowed:
        if hasattr(array, "__dlpack__"):
            arrivals = self._arrivals = self._arrivals or self.create_stream()
            borrowed = dlpack.import_tensor(array, arrivals.handle)
            return borrowed._replace(ready=arrivals.record())
        interface = array.__cuda_array_interface__
        if (stream := interface.get("stream")) == 0:
            raise LaunchError("__cuda_array_interface__ does not allow the stream 0; give 1 or 2")
        # With no stream named, wait for the legacy default one: PyCUDA names none, and its
        # uploads from pageable memory may return before they have arrived.
        ready = CudaStream(self, int(stream or 1), [array]).record()
        return dlpack.from_interface(interface, array)._replace(ready=ready)

    def lend(self, array: Borrowed) -> int:
        return int(array.pointer.memory.handle + array.pointer.offset)

    def close(self) -> None:
        with contextlib.ExitStack() as steps:
            steps.callback(cu.cuDevicePrimaryCtxRelease, self._device)
            for unload in self._unloaders:
                steps.callback(unload)
            for event in self._events:
                steps.callback(self.free, cu.cuEventDestroy, event)
            if self._arrivals is not None:
                steps.callback(self._arrivals.close)


def _refusal(member: Member, error: CudaError, log: bytearray) -> str:
    what = f"the driver refuses the {member.kind} for {member.arch}"
    if error.code == Result.CUDA_ERROR_UNSUPPORTED_PTX_VERSION:
        major, minor = version = devices.driver_version()
        newest = _NEWEST_PTX.get(version, f"{major - 4}.{minor}")
        return (
            f"{what}: it is PTX {ptx.read(member.data).details['version']}, and this driver, for "
            f"CUDA {major}.{minor}, takes up to {newest}; upgrade the driver, or add a cubin"
        )
    lines = log.partition(b"\0")[0].decode(errors="replace").splitlines()
    return "\n".join([f"{what}: {error}", *map(printable, lines)])
