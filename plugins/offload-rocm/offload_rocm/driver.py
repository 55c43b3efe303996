"""ROCm through HIP, whose memory and streams PyTorch and CuPy share."""

import contextlib
import ctypes
import os
import weakref
from collections.abc import Sequence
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
from offload.errors import ImageError
from offload_rocm import devices
from offload_rocm.api import CONSTANTS, HipError, check, library, output
from offload_rocm.stream import HipStream, Kernel

_WORD = 4
"""An atomic on a byte touches the whole word around it."""


class RocmDriver(Driver):
    def __init__(self) -> None:
        self._count = devices.initialise()

    def devices(self) -> Sequence[DeviceDescription]:
        return [devices.describe(index) for index in range(self._count)]

    def open(self, index: int) -> Context:
        return HipContext(index)

    def locate(self, array: Any) -> int:
        return int(array.__dlpack_device__()[1])


class _Module:
    def __init__(self, handle: int) -> None:
        self.handle = handle


class HipContext(Context):
    copies_between_devices = True

    def __init__(self, index: int) -> None:
        self.hip = library()
        self.handle, self.dlpack_device = index, (dlpack.ROCM, index)
        has_managed = devices.attribute(index, "ManagedMemory")
        self.memory_kinds = frozenset({"device", "pinned", *["managed"] * bool(has_managed)})
        self._pinned: set[int] = set()
        self._events: list[int] = []
        self._idle_events: list[int] = []
        self._unloaders: list[Any] = []
        self._process = os.getpid()
        self._arrivals: HipStream | None = None
        """Other libraries make it wait for their work on the arrays that they hand over."""

    def call(self, function: Any, *args: Any) -> None:
        """With this device current, and the thread's own left as it was."""
        if (current := output(ctypes.c_int, self.hip.hipGetDevice)) == self.handle:
            check(function(*args))
            return
        check(self.hip.hipSetDevice(self.handle))
        try:
            check(function(*args))
        finally:
            self.hip.hipSetDevice(current)

    def get(self, kind: Any, function: Any, *args: Any) -> Any:
        """`call`, for a function whose first parameter is for its result."""
        result = kind()
        self.call(function, ctypes.byref(result), *args)
        return result.value

    def free(self, function: Any, handle: int) -> None:
        """A lost context has freed everything, and a forked child must not touch the driver."""
        try:
            if os.getpid() == self._process:
                self.call(function, handle)
        except HipError as error:
            if not error.is_sticky:
                raise

    def new_marker(self) -> Marker:
        try:
            event = self._idle_events.pop()
        except IndexError:
            self._events.append(event := self.get(ctypes.c_void_p, self.hip.hipEventCreate))
        return Marker(event, self._idle_events.append)

    def allocate(self, size: int, kind: str) -> Memory:
        hip, size = self.hip, size + -size % _WORD
        if kind == "device":
            return Memory(self.get(ctypes.c_void_p, hip.hipMalloc, size))
        if kind == "managed":
            flags = CONSTANTS["hipMemAttachGlobal"]
            address = self.get(ctypes.c_void_p, hip.hipMallocManaged, size, flags)
        else:
            flags = CONSTANTS["hipHostMallocPortable"] | CONSTANTS["hipHostMallocMapped"]
            self._pinned.add(address := self.get(ctypes.c_void_p, hip.hipHostMalloc, size, flags))
        return Memory(address, address)

    def release(self, memory: Memory) -> None:
        is_pinned = memory.handle in self._pinned
        self._pinned.discard(memory.handle)
        self.free(self.hip.hipHostFree if is_pinned else self.hip.hipFree, memory.handle)

    def load(self, member: Member) -> _Module:
        code = bytes(member.data)
        try:
            handle = self.get(ctypes.c_void_p, self.hip.hipModuleLoadData, code)
        except HipError as error:
            if error.is_sticky:
                raise
            version = member.details.get("version", "5")
            raise ImageError(
                f"HIP refuses the code object for {member.arch}: {error}"
                + "; version 6 needs ROCm 6.4 or later" * (version == "6")
                + "; AMD_LOG_LEVEL=1 shows why"
            ) from None
        module = _Module(handle)
        # HIP reads the code lazily, so it is kept until the module is gone.
        unload = weakref.finalize(
            module, lambda _: self.free(self.hip.hipModuleUnload, handle), code
        )
        unload.atexit = False
        self._unloaders = [*(old for old in self._unloaders if old.alive), unload]
        return module

    def find_kernel(self, module: _Module, name: str) -> Kernel:
        return Kernel(self._find(self.hip.hipModuleGetFunction, module.handle, name), module)

    def find_variable(self, module: _Module, name: str) -> tuple[Memory, int]:
        size = ctypes.c_size_t()
        address = self._find(self.hip.hipModuleGetGlobal, ctypes.byref(size), module.handle, name)
        return Memory(address), size.value

    def _find(self, function: Any, *args: Any) -> int:
        try:
            return int(self.get(ctypes.c_void_p, function, *args[:-1], args[-1].encode()))
        except HipError as error:
            if error.code == CONSTANTS["hipErrorNotFound"]:
                raise LookupError(args[-1]) from None
            raise

    def group_sizes(self, kernel: Kernel, shared_bytes: int) -> tuple[int, int]:
        threads = CONSTANTS["HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK"]
        most = self.get(ctypes.c_int, self.hip.hipFuncGetAttribute, threads, kernel.function)

        def resident(size: int) -> int:
            occupancy = self.hip.hipModuleOccupancyMaxActiveBlocksPerMultiprocessor
            return size * int(
                self.get(ctypes.c_int, occupancy, kernel.function, size, shared_bytes)
            )

        # Of the sizes that fill a compute unit best, one near 256 balances load the best.
        sizes = [size for size in (256, 128, 512, 64, 1024) if size <= most] or [most]
        return max(sizes, key=resident), most

    def create_stream(self) -> HipStream:
        flags = CONSTANTS["hipStreamNonBlocking"]
        return HipStream(
            self, self.get(ctypes.c_void_p, self.hip.hipStreamCreateWithFlags, flags), None
        )

    def borrow_stream(self, stream: Any) -> Stream | None:
        handle = stream_address(stream)
        return None if handle is None else HipStream(self, handle, owner=[stream])

    def borrow(self, array: Any) -> Borrowed:
        arrivals = self._arrivals = self._arrivals or self.create_stream()
        return dlpack.import_tensor(array, arrivals.handle)._replace(ready=arrivals.record())

    def lend(self, array: Borrowed) -> int:
        return int(array.pointer.memory.handle + array.pointer.offset)

    def close(self) -> None:
        with contextlib.ExitStack() as steps:
            for unload in self._unloaders:
                steps.callback(unload)
            for event in self._events:
                steps.callback(self.free, self.hip.hipEventDestroy, event)
            if self._arrivals is not None:
                steps.callback(self._arrivals.close)
