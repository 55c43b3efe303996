"""ROCm through HIP, whose memory and streams PyTorch and CuPy share."""

import ctypes
from collections.abc import Callable, Sequence
from typing import Any

from offload.backend import Context, DeviceDescription, Driver, Member, dlpack
from offload.backend.gpu_driver import DriverError, GpuContext, Owned
from offload.errors import ImageError
from offload_rocm import devices
from offload_rocm.api import check, library, output
from offload_rocm.functions import api


class RocmDriver(Driver):
    def __init__(self) -> None:
        self._count = devices.initialise()

    def devices(self) -> Sequence[DeviceDescription]:
        return [devices.describe(index) for index in range(self._count)]

    def open(self, index: int) -> Context:
        return HipContext(index)

    def locate(self, array: Any) -> int:
        return int(array.__dlpack_device__()[1])


class HipContext(GpuContext):
    def __init__(self, index: int) -> None:
        super().__init__(
            api(), (dlpack.ROCM, index), bool(devices.attribute(index, "ManagedMemory"))
        )
        self.has_cooperative_launch = bool(devices.attribute(index, "CooperativeLaunch"))
        self.handle, self._hip = index, library()

    def call(self, function: Callable[..., Any], *args: Any) -> Any:
        if (current := output(ctypes.c_int, self._hip.hipGetDevice)) == self.handle:
            return function(*args)
        check(self._hip.hipSetDevice(self.handle))
        try:
            return function(*args)
        finally:
            self._hip.hipSetDevice(current)

    def load(self, member: Member) -> Owned:
        code = bytes(member.data)
        try:
            handle = self.call(output, ctypes.c_void_p, self._hip.hipModuleLoadData, code)
        except DriverError as error:
            if error.is_sticky:
                raise
            version = member.details.get("version", "5")
            raise ImageError(
                f"HIP refuses the code object for {member.arch}: {error}"
                + "; version 6 needs ROCm 6.4 or later" * (version == "6")
                + "; AMD_LOG_LEVEL=1 shows why"
            ) from None
        # HIP reads the code lazily, so it is kept until the module is gone.
        return self.own(self.api.unload, handle, member, code)
