"""Finding and describing OpenCL's devices."""

import ctypes
import functools
import os
import sys
from pathlib import Path
from typing import Any

import pyopencl as cl

from offload import system
from offload.backend import DeviceDescription, Unavailable
from offload_opencl.images import ARCH

_ROUNDS_EXACTLY = cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT
_PCI_BUS_INFO = 0x410F
_EXTENSIONS = {
    "int64 atomics": ("cl_khr_int64_base_atomics", "cl_khr_int64_extended_atomics"),
    "subgroups": ("cl_khr_subgroup_shuffle", "cl_khr_subgroup_ballot"),
}
_FACTS = {
    "vendor": "vendor",
    "vendor_id": "vendor_id",
    "driver_version": "driver_version",
    "compute_units": "max_compute_units",
    "clock_mhz": "max_clock_frequency",
    "address_bits": "address_bits",
    "max_allocation_bytes": "max_mem_alloc_size",
    "cache_bytes": "global_mem_cache_size",
    "il_versions": "il_version",
}


def find() -> list[Any]:
    """GPUs first."""
    # PoCL's default method vectorises some loops with barriers wrongly.
    os.environ.setdefault("POCL_WORK_GROUP_METHOD", "loops")
    try:
        platforms = cl.get_platforms()
    except cl.Error as error:
        raise Unavailable(f"no OpenCL driver loads ({error})") from None
    found = [device for platform in platforms for device in _devices_of(platform)]
    usable = [d for d in found if "SPIR-V" in _ask(d, "il_version", "") and d.address_bits == 64]
    if not usable:
        names = ", ".join(f"{device.name} ({device.platform.name})" for device in found) or "none"
        raise Unavailable(f"no OpenCL device takes SPIR-V; found: {names}")
    return sorted(usable, key=lambda device: not device.type & cl.device_type.GPU)


def _devices_of(platform: Any) -> list[Any]:
    try:
        return list(platform.get_devices())
    except cl.Error:  # a driver whose hardware is not there
        return []


def _ask(holder: Any, name: str, otherwise: Any) -> Any:
    """Older drivers refuse the newer questions."""
    try:
        return getattr(holder, name)
    except (cl.Error, AttributeError):
        return otherwise


def has_fine_grained_memory(device: Any) -> bool:
    wanted = cl.device_svm_capabilities.FINE_GRAIN_BUFFER
    return bool(_ask(device, "svm_capabilities", 0) & wanted)


def is_intels_for_cpus(device: Any) -> bool:
    return bool(device.type & cl.device_type.CPU) and "Intel" in device.platform.vendor


def build_options(device: Any) -> list[str]:
    can_be_exact = device.single_fp_config & _ROUNDS_EXACTLY
    return ["-cl-fp32-correctly-rounded-divide-sqrt"] if can_be_exact else []


def lacks(device: Any) -> frozenset[str]:
    extensions = set(device.extensions.split())
    has = {name: extensions.issuperset(needed) for name, needed in _EXTENSIONS.items()}
    has["float64"] = bool(_ask(device, "double_fp_config", 0))
    # A CPU's instructions are exact, though Intel's driver does not say so.
    is_exact = device.single_fp_config & _ROUNDS_EXACTLY or device.type & cl.device_type.CPU
    has["float32 subnormals"] = bool(device.single_fp_config & cl.device_fp_config.DENORM)
    has["exact float32"] = bool(is_exact and has["float32 subnormals"])
    return frozenset(name for name, present in has.items() if not present)


def describe(device: Any) -> DeviceDescription:
    details = {name: _ask(device, query, None) for name, query in _FACTS.items()}
    x, y, z = device.max_work_item_sizes[:3]
    return DeviceDescription(
        name=device.name.strip(),
        kind="cpu" if device.type & cl.device_type.CPU else "gpu",
        arch=ARCH,
        memory_bytes=device.global_mem_size,
        max_group_size=min(device.max_work_group_size, 1024),
        identity=_pci_address(device),
        details={**details, "driver": device.platform.name},
        max_group_shape=(z, y, x),
        max_group_counts=((1 << 31) - 1,) * 3,
        max_work_items=(1 << 31) - 1,
        max_shared_bytes=device.local_mem_size,
        lacks=lacks(device),
    )


def _pci_address(device: Any) -> str | None:
    if (bus := _ask(device, "pci_bus_id_nv", None)) is not None:
        domain, slot = _ask(device, "pci_domain_id_nv", 0), _ask(device, "pci_slot_id_nv", 0) >> 3
        return f"{domain:04x}:{bus:02x}:{slot:02x}"
    if (place := _ask(device, "topology_amd", None)) is not None:
        return f"0000:{place.bus & 0xFF:02x}:{place.device:02x}"
    if "cl_khr_pci_bus_info" in device.extensions.split():  # which pyopencl does not ask for
        numbers, handle = (ctypes.c_uint32 * 4)(), ctypes.c_void_p(device.int_ptr)
        size = ctypes.c_size_t(ctypes.sizeof(numbers))
        if library().clGetDeviceInfo(handle, _PCI_BUS_INFO, size, numbers, None) == 0:
            return "{:04x}:{:02x}:{:02x}".format(*numbers)
    return None


@functools.cache
def library() -> ctypes.CDLL:
    """Through pyopencl's own module, which may have brought a loader with it."""
    module = Path(sys.modules["pyopencl._cl"].__file__ or "")
    if system.IS_WINDOWS:  # where a module does not pass on what it imports
        module = next(module.parents[1].glob("pyopencl.libs/opencl*.dll"), Path("OpenCL.dll"))
    return ctypes.CDLL(str(module))
