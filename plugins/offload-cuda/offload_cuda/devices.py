"""Finding and describing NVIDIA's devices."""

import ctypes

from cuda import bindings

from offload.backend import DeviceDescription, Unavailable
from offload.errors import BackendError
from offload_cuda.api import LIBRARY, Result, check, cu

_NO_GPU = (Result.CUDA_ERROR_NO_DEVICE, Result.CUDA_ERROR_STUB_LIBRARY)
_DETAILS = {
    "compute_units": "MULTIPROCESSOR_COUNT",
    "subgroup_size": "WARP_SIZE",
    "max_work_items_per_unit": "MAX_THREADS_PER_MULTIPROCESSOR",
    "cache_bytes": "L2_CACHE_SIZE",
}
_NVIDIA = 0x10DE


def initialise() -> int:
    """Returns the number of devices."""
    try:
        (status,) = cu.cuInit(0)
    except RuntimeError as error:  # the bindings' way to say that libcuda is missing
        raise Unavailable(f"NVIDIA's driver does not load: {_why_unloaded(error)}") from None
    if status in _NO_GPU:
        raise Unavailable(f"NVIDIA's driver finds no GPU ({status.name})")
    check((status,))
    major = driver_version()[0]
    if major < int(bindings.__version__.partition(".")[0]):
        raise BackendError(
            f"cuda-bindings {bindings.__version__} is too new for this CUDA {major} driver; run "
            f'pip install "cuda-bindings<{major + 1}", or upgrade the driver'
        )
    return int(check(cu.cuDeviceGetCount()))


def _why_unloaded(error: Exception) -> str:
    """The bindings say that the library is missing whatever the loader told them."""
    try:
        ctypes.CDLL(LIBRARY)
    except OSError as reason:
        return f"{reason}; install or repair it"
    return " ".join(str(error).split())


def driver_version() -> tuple[int, int]:
    number = check(cu.cuDriverGetVersion())
    return number // 1000, number % 1000 // 10


def attribute(index: int, name: str) -> int:
    which = getattr(cu.CUdevice_attribute, f"CU_DEVICE_ATTRIBUTE_{name}")
    return int(check(cu.cuDeviceGetAttribute(which, check(cu.cuDeviceGet(index)))))


def describe(index: int) -> DeviceDescription:
    def along_axes(name: str) -> tuple[int, int, int]:
        z, y, x = (attribute(index, f"{name}_{axis}") for axis in "ZYX")
        return z, y, x

    device = check(cu.cuDeviceGet(index))
    major, minor = (attribute(index, f"COMPUTE_CAPABILITY_{part}") for part in ("MAJOR", "MINOR"))
    place = [attribute(index, f"PCI_{part}_ID") for part in ("DOMAIN", "BUS", "DEVICE")]
    memory_bytes = int(check(cu.cuDeviceTotalMem(device)))
    return DeviceDescription(
        name=check(cu.cuDeviceGetName(256, device)).partition(b"\0")[0].decode(errors="replace"),
        kind="gpu",
        arch=f"sm_{major}{minor}",
        memory_bytes=memory_bytes,
        max_group_size=attribute(index, "MAX_THREADS_PER_BLOCK"),
        identity="{:04x}:{:02x}:{:02x}".format(*place),
        details={
            "vendor": "NVIDIA",
            "vendor_id": _NVIDIA,
            "driver_version": "{}.{}".format(*driver_version()),
            "clock_mhz": attribute(index, "CLOCK_RATE") // 1000,
            "memory_clock_mhz": attribute(index, "MEMORY_CLOCK_RATE") // 1000,
            **{key: attribute(index, name) for key, name in _DETAILS.items()},
        },
        max_group_shape=along_axes("MAX_BLOCK_DIM"),
        max_group_counts=along_axes("MAX_GRID_DIM"),
        max_shared_bytes=attribute(index, "MAX_SHARED_MEMORY_PER_BLOCK_OPTIN"),
    )
