"""Finding and describing Vulkan's devices."""

import ctypes
import itertools
import os
from collections.abc import Sequence
from typing import Any

from offload.backend import DeviceDescription, Unavailable
from offload.errors import SettingsError, did_you_mean
from offload_vulkan import architectures
from offload_vulkan import structures as s
from offload_vulkan.api import Functions

VERSION_1_2, VERSION_1_3 = 1 << 22 | 2 << 12, 1 << 22 | 3 << 12
FLOAT_ATOMICS, RECONVERGENCE = "VK_EXT_shader_atomic_float", "VK_KHR_shader_maximal_reconvergence"
PRETEND = "OFFLOAD_VULKAN_LACKS"

_DISCRETE, _CPU = 2, 4
_GRAPHICS, _COMPUTE = 1, 2
_BASIC_BALLOT_AND_SHUFFLE = 0x1 | 0x8 | 0x10
_REQUIRED = ("shaderInt64", "timelineSemaphore", "bufferDeviceAddress", "vulkanMemoryModel")
_FEATURES = {
    "float64": ("shaderFloat64",),
    "int64 atomics": ("shaderBufferInt64Atomics", "shaderSharedInt64Atomics"),
    "float32 atomics": ("shaderBufferFloat32AtomicAdd",),
    "small integers": (
        "storageBuffer8BitAccess",
        "storageBuffer16BitAccess",
        "shaderInt8",
        "shaderInt16",
    ),
}
_COSTLY = ("bufferDeviceAddressCaptureReplay", "bufferDeviceAddressMultiDevice")
_VENDORS = {0x1002: "AMD", 0x10DE: "NVIDIA", 0x8086: "Intel", 0x13B5: "Arm", 0x5143: "Qualcomm"}
_VENDORS |= {0x106B: "Apple", 0x1010: "Imagination", 0x14E4: "Broadcom", 0x10005: "Mesa"}


class Chain:
    """Structures that one call fills, read as one. A field that none has is 0."""

    def __init__(self, *kinds: Any) -> None:
        self.links = [kind() for kind in kinds if kind]
        for link, following in itertools.pairwise(self.links):
            link.pNext = ctypes.addressof(following)

    def __getitem__(self, name: str) -> Any:
        return next((getattr(link, name) for link in self.links if hasattr(link, name)), 0)

    def switch_off(self, names: Sequence[str]) -> None:
        for link, name in itertools.product(self.links, names):
            if hasattr(link, name):
                setattr(link, name, 0)


class PhysicalDevice:
    def __init__(self, vk: Functions, handle: int) -> None:
        self.handle, self.properties = handle, Chain(s.PhysicalDeviceProperties2)
        vk.call("GetPhysicalDeviceProperties2", handle, self.properties.links[0])
        self.name: str = self.properties["deviceName"].decode(errors="replace")
        self.problem = "it is older than Vulkan 1.2"
        if self.properties["apiVersion"] >= VERSION_1_2:
            self._examine(vk)

    def _examine(self, vk: Functions) -> None:
        handle, is_newer = self.handle, self.properties["apiVersion"] >= VERSION_1_3
        listed = vk.listed(
            "EnumerateDeviceExtensionProperties", s.ExtensionProperties, handle, None
        )
        offered = {each.extensionName.decode() for each in listed}
        self.extensions = sorted(offered & {FLOAT_ATOMICS, RECONVERGENCE})
        self._has_bus = "VK_EXT_pci_bus_info" in offered
        self.properties = Chain(
            s.PhysicalDeviceProperties2,
            s.PhysicalDeviceVulkan11Properties,
            s.PhysicalDeviceVulkan12Properties,
            is_newer and s.PhysicalDeviceVulkan13Properties,
            self._has_bus and s.PhysicalDevicePCIBusInfoPropertiesEXT,
        )
        self.features = Chain(
            s.PhysicalDeviceFeatures2,
            s.PhysicalDeviceVulkan11Features,
            s.PhysicalDeviceVulkan12Features,
            is_newer and s.PhysicalDeviceVulkan13Features,
            FLOAT_ATOMICS in offered and s.PhysicalDeviceShaderAtomicFloatFeaturesEXT,
            RECONVERGENCE in offered and s.PhysicalDeviceShaderMaximalReconvergenceFeaturesKHR,
        )
        """All are switched on, for other compilers' shaders."""
        vk.call("GetPhysicalDeviceProperties2", handle, self.properties.links[0])
        vk.call("GetPhysicalDeviceFeatures2", handle, self.features.links[0])
        self._pretended = _pretended()
        given_up = (name for each in self._pretended for name in _FEATURES.get(each, ()))
        self.features.switch_off([*_COSTLY, *given_up])
        self.memory = s.PhysicalDeviceMemoryProperties()
        vk.call("GetPhysicalDeviceMemoryProperties", handle, self.memory)
        families = vk.listed(
            "GetPhysicalDeviceQueueFamilyProperties", s.QueueFamilyProperties, handle
        )
        computing = [(n, each) for n, each in enumerate(families) if each.queueFlags & _COMPUTE]
        missing = [name for name in _REQUIRED if not self.features[name]]
        missing += ["a queue that computes"] * (not computing)
        self.problem = f"it lacks {' and '.join(missing)}" if missing else ""
        if computing:  # one that also draws is shared with the desktop
            self.family_index, self.family = min(
                computing, key=lambda f: f[1].queueFlags & _GRAPHICS
            )

    @property
    def is_software(self) -> bool:
        return bool(self.properties["deviceType"] == _CPU)

    @property
    def largest_buffer(self) -> int:
        most: int = self.properties["maxMemoryAllocationSize"]
        return min(most, self.properties["maxBufferSize"] or most)

    @property
    def identity(self) -> str:
        p = self.properties
        if self._has_bus:
            return f"{p['pciDomain']:04x}:{p['pciBus']:02x}:{p['pciDevice']:02x}"
        return bytes(p["deviceUUID"]).hex()

    def lacks(self) -> frozenset[str]:
        """By its own account. Opening it shows more."""
        p = self.properties
        has = {name: all(map(self.features.__getitem__, f)) for name, f in _FEATURES.items()}
        operations, widest = p["subgroupSupportedOperations"], p["maxSubgroupSize"]
        has["subgroups"] = not _BASIC_BALLOT_AND_SHUFFLE & ~operations
        has["subgroups"] &= max(widest, p["subgroupSize"]) <= 64
        for width in (32, 64)[: 1 + has["float64"]]:  # unless promised, they may go at any time
            has[f"float{width} subnormals"] = bool(p[f"shaderDenormPreserveFloat{width}"])
        return frozenset(name for name, is_there in has.items() if not is_there) | self._pretended

    def describe(self) -> DeviceDescription:
        p, heaps = self.properties, self.memory.memoryHeaps[: self.memory.memoryHeapCount]
        version, lacks = p["apiVersion"], self.lacks()
        return DeviceDescription(
            name=self.name,
            kind="cpu" if self.is_software else "gpu",
            arch=architectures.without(lacks),
            memory_bytes=max(heap.size for heap in heaps if heap.flags & 1),
            max_group_size=min(p["maxComputeWorkGroupInvocations"], 1024),
            identity=self.identity,
            details={
                "vendor": _VENDORS.get(p["vendorID"], "unknown"),
                "vendor_id": p["vendorID"],
                "driver": p["driverName"].decode(errors="replace"),
                "driver_version": p["driverInfo"].decode(errors="replace"),
                "api_version": f"{version >> 22}.{version >> 12 & 0x3FF}.{version & 0xFFF}",
                "subgroup_size": p["subgroupSize"],
                "max_allocation_bytes": self.largest_buffer,
            },
            max_group_shape=tuple(p["maxComputeWorkGroupSize"])[::-1],
            max_group_counts=tuple(p["maxComputeWorkGroupCount"])[::-1],
            max_work_items=(1 << 31) - 1,
            max_shared_bytes=p["maxComputeSharedMemorySize"],
            lacks=lacks,
        )


def _pretended() -> frozenset[str]:
    names = frozenset(filter(None, map(str.strip, os.environ.get(PRETEND, "").split(","))))
    known = (*architectures.FEATURES, "subgroups")
    for name in sorted(names.difference(known)):
        raise SettingsError(f"{PRETEND} names {name!r}; {did_you_mean(name, known)}")
    return names


def find(vk: Functions, instance: int) -> list[PhysicalDevice]:
    """Cards first, and software last. Of two drivers for one card, the first."""
    handles = vk.listed("EnumeratePhysicalDevices", ctypes.c_void_p, instance)
    found, usable = (
        [PhysicalDevice(vk, handle) for handle in handles],
        dict[object, PhysicalDevice](),
    )
    for device in found:
        if not device.problem:
            usable.setdefault((device.identity, device.is_software and device.name), device)
    if not usable:
        reasons = "; ".join(f"{device.name}: {device.problem}" for device in found)
        raise Unavailable(f"no Vulkan device can be used; {reasons or 'there is none'}")
    return sorted(
        usable.values(), key=lambda d: (d.is_software, d.properties["deviceType"] != _DISCRETE)
    )
