"""Finding and describing AMD's devices."""

import ctypes
from typing import Any

from offload.backend import DeviceDescription, Unavailable
from offload.backend.gpu_driver import DriverError
from offload_rocm import api
from offload_rocm.api import CONSTANTS, check, library, output

_NO_GPU = (CONSTANTS["hipErrorNoDevice"], CONSTANTS["hipErrorInvalidDevice"])
_DETAILS = {
    "compute_units": "MultiprocessorCount",
    "subgroup_size": "WarpSize",
    "max_work_items_per_unit": "MaxThreadsPerMultiProcessor",
    "cache_bytes": "L2CacheSize",
}
_AMD = 0x1002


def initialise() -> int:
    """Returns the number of devices."""
    hip = library()
    try:
        check(hip.hipInit(0))
        return int(output(ctypes.c_int, hip.hipGetDeviceCount))
    except DriverError as error:
        if error.code in _NO_GPU:
            raise Unavailable(f"HIP finds no GPU ({error})") from None
        raise


def attribute(index: int, name: str) -> int:
    which = CONSTANTS[f"hipDeviceAttribute{name}"]
    return int(output(ctypes.c_int, library().hipDeviceGetAttribute, which, index))


def describe(index: int) -> DeviceDescription:
    def along_axes(name: str) -> tuple[int, int, int]:
        z, y, x = (attribute(index, name + axis) for axis in "ZYX")
        return z, y, x

    def text(function: Any) -> str:
        return str(output(ctypes.c_char * 256, function, 256, index).decode(errors="replace"))

    hip, properties = library(), ctypes.create_string_buffer(api.PROPERTIES_SIZE)
    check(hip.hipGetDevicePropertiesR0600(properties, index))
    arch = properties.raw[api.ARCH_NAME_OFFSET :].partition(b"\0")[0].decode()
    version = output(ctypes.c_int, hip.hipRuntimeGetVersion)
    return DeviceDescription(
        name=text(hip.hipDeviceGetName) or f"AMD {arch.partition(':')[0]}",
        kind="gpu",
        arch=arch,
        memory_bytes=output(ctypes.c_size_t, hip.hipDeviceTotalMem, index),
        max_group_size=attribute(index, "MaxThreadsPerBlock"),
        identity=text(hip.hipDeviceGetPCIBusId).partition(".")[0].lower(),
        details={
            "vendor": "AMD",
            "vendor_id": _AMD,
            "driver_version": f"{version // 10_000_000}.{version // 100_000 % 100}",
            "clock_mhz": attribute(index, "ClockRate") // 1000,
            "memory_clock_mhz": attribute(index, "MemoryClockRate") // 1000,
            **{key: attribute(index, name) for key, name in _DETAILS.items()},
        },
        max_group_shape=along_axes("MaxBlockDim"),
        max_group_counts=along_axes("MaxGridDim"),
        max_work_items=(1 << 32) - 1,
        max_shared_bytes=attribute(index, "MaxSharedMemoryPerBlock"),
    )
