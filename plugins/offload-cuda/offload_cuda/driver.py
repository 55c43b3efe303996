"""CUDA through NVIDIA's bindings, in each device's primary context, which other libraries share."""

import ctypes
import functools
import re
from collections.abc import Callable, Sequence
from typing import Any

from offload.backend import Borrowed, Context, DeviceDescription, Driver, Member, dlpack
from offload.backend.gpu_driver import DriverError, GpuContext, GpuStream, Kernel, Owned
from offload.errors import ImageError, LaunchError, printable
from offload_cuda import devices, ptx
from offload_cuda.api import Result, check, cu
from offload_cuda.functions import API

_LOG_SIZE = 1 << 14
_VARIABLE = re.compile(
    rb"^\s*(?:\.\w+\s+)?\.(?:global|const)\s[^;=\[]*?([A-Za-z_][\w$]*)\s*[;=\[]", re.MULTILINE
)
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


class CudaContext(GpuContext):
    def __init__(self, index: int) -> None:
        # With no concurrent access, the host may not touch managed memory while any kernel runs.
        has_managed = bool(devices.attribute(index, "CONCURRENT_MANAGED_ACCESS"))
        super().__init__(API, (dlpack.CUDA, index), has_managed)
        self.has_cooperative_launch = bool(devices.attribute(index, "COOPERATIVE_LAUNCH"))
        self._device = check(cu.cuDeviceGet(index))
        self._context = check(cu.cuDevicePrimaryCtxRetain(self._device))
        self.handle = int(self._context)

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        check(cu.cuCtxPushCurrent(self._context))
        try:
            return function(*args)
        finally:
            cu.cuCtxPopCurrent()

    def _ask(self, function: Callable[..., Any], *args: Any) -> Any:
        return check(self.call(function, *args))

    def load(self, member: Member) -> Owned:
        code = ptx.for_driver(member.data) if member.kind == "ptx" else bytes(member.data)
        log, option = bytearray(_LOG_SIZE), cu.CUjit_option
        options = [option.CU_JIT_ERROR_LOG_BUFFER, option.CU_JIT_ERROR_LOG_BUFFER_SIZE_BYTES]
        image = ctypes.create_string_buffer(code, len(code))
        try:
            handle = self._ask(
                cu.cuModuleLoadDataEx, ctypes.addressof(image), 2, options, [log, _LOG_SIZE]
            )
        except DriverError as error:
            if error.is_sticky:
                raise
            raise ImageError(_refusal(member, error, log)) from None
        return self.own(API.unload, handle, member)

    def variable_names(self, module: Owned) -> Sequence[str]:
        if module.member and module.member.kind == "ptx":
            return [name.decode() for name in _VARIABLE.findall(module.member.data)]
        return super().variable_names(module)

    def group_sizes(self, kernel: Kernel, shared_bytes: int) -> tuple[int, int]:
        function = kernel.function
        allowed = _Attribute.CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES
        if shared_bytes > self._ask(cu.cuFuncGetAttribute, allowed, function):
            try:  # past 48 KiB, a kernel has to ask
                self._ask(cu.cuFuncSetAttribute, function, allowed, shared_bytes)
            except DriverError as error:
                raise LaunchError(
                    f"with its own shared memory, the kernel has no room for {shared_bytes:,} "
                    f"more bytes ({error})"
                ) from None
        return super().group_sizes(kernel, shared_bytes)

    def borrow_stream(self, stream: Any) -> GpuStream | None:
        borrowed = super().borrow_stream(stream)
        if borrowed and int(self._ask(cu.cuStreamGetCtx, borrowed.handle)) != self.handle:
            raise LaunchError("this stream is not of this device's primary context; make one there")
        return borrowed

    def borrow(self, array: Any) -> Borrowed:
        if hasattr(array, "__dlpack__"):
            return super().borrow(array)
        interface = array.__cuda_array_interface__
        if interface.get("stream") == 0:
            raise LaunchError("__cuda_array_interface__ does not allow the stream 0; give 1 or 2")
        # With no stream named, wait for the legacy default one: PyCUDA names none, and its
        # uploads from pageable memory may return before they have arrived.
        find_stream = functools.partial(self.stream_of, array)
        borrowed = dlpack.from_interface(interface, array)
        return borrowed._replace(ready=find_stream().record(), find_stream=find_stream)

    def close(self) -> None:
        try:
            super().close()
        finally:
            cu.cuDevicePrimaryCtxRelease(self._device)


def _refusal(member: Member, error: DriverError, log: bytearray) -> str:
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
