"""Calls of the system's Vulkan loader, through ctypes."""

import ctypes
import os
import weakref
from collections.abc import Callable
from typing import Any

from offload import system
from offload.backend import Unavailable
from offload.errors import BackendError

_LIBRARY = "vulkan-1.dll" if system.IS_WINDOWS else "libvulkan.so.1"
_TYPES = {"p": ctypes.c_void_p, "i": ctypes.c_uint32, "q": ctypes.c_uint64}
_RESULTS = {"r": ctypes.c_int32, "v": None, "q": ctypes.c_uint64}
SIGNATURES = {
    name: signature
    for signature, names in {
        "r:ppp": "CreateInstance EnumeratePhysicalDevices AllocateCommandBuffers "
        "AllocateDescriptorSets",
        "v:pp": "DestroyInstance DestroyDevice GetPhysicalDeviceProperties2 "
        "GetPhysicalDeviceFeatures2 GetPhysicalDeviceMemoryProperties",
        "v:ppp": "GetPhysicalDeviceQueueFamilyProperties",
        "r:pppp": "EnumerateDeviceExtensionProperties CreateDevice CreateBuffer AllocateMemory "
        "CreateSemaphore CreateQueryPool CreateCommandPool CreateShaderModule CreatePipelineLayout "
        "CreateDescriptorSetLayout CreateDescriptorPool",
        "v:pqp": "DestroyBuffer FreeMemory DestroySemaphore DestroyQueryPool DestroyCommandPool "
        "DestroyShaderModule DestroyPipelineLayout DestroyDescriptorSetLayout DestroyPipeline "
        "DestroyDescriptorPool GetBufferMemoryRequirements",
        "r:p": "DeviceWaitIdle EndCommandBuffer",
        "r:pp": "BeginCommandBuffer",
        "v:piip": "GetDeviceQueue",
        "r:pqqq": "BindBufferMemory",
        "r:pqqqip": "MapMemory",
        "q:pp": "GetBufferDeviceAddress",
        "r:pqippp": "CreateComputePipelines",
        "v:pipip": "UpdateDescriptorSets",
        "r:pipq": "QueueSubmit",
        "r:ppq": "WaitSemaphores",
        "r:pqp": "GetSemaphoreCounterValue",
        "r:pqiiqpqi": "GetQueryPoolResults",
        "v:piq": "CmdBindPipeline",
        "v:piqiipip": "CmdBindDescriptorSets",
        "v:pqiiip": "CmdPushConstants",
        "v:piii": "CmdDispatch",
        "v:piiiipipip": "CmdPipelineBarrier",
        "v:pqqip": "CmdCopyBuffer",
        "v:pqqqi": "CmdFillBuffer",
        "v:pqii": "CmdResetQueryPool",
        "v:piqi": "CmdWriteTimestamp",
    }.items()
    for name in names.split()
}
"""The result, and then the parameters: a pointer, 32 bits or 64 bits each."""
_BRIEF = ("Cmd", "BeginCommandBuffer", "EndCommandBuffer", "GetSemaphoreCounterValue")
"""These keep the GIL, since handing it over takes longer than they do."""

TIMEOUT, _DEVICE_LOST = 2, -4
_OUT_OF_MEMORY = (-1, -2, -5, -10, -1000069000)
_ERRORS = {-3: "INITIALIZATION_FAILED", -6: "LAYER_NOT_PRESENT", -7: "EXTENSION_NOT_PRESENT"}
_ERRORS |= {-8: "FEATURE_NOT_PRESENT", -9: "INCOMPATIBLE_DRIVER", -13: "UNKNOWN"}


def check(status: int, name: str) -> int:
    if status in _OUT_OF_MEMORY:
        raise MemoryError(f"vk{name} has run out of memory")
    if status == _DEVICE_LOST:
        raise BackendError(
            f"Vulkan has lost the device, in vk{name}: a kernel may have run past the system's "
            "time limit, or used a bad address; start again, in a new process or `with ol.init()`"
        )
    if status < 0:
        raise BackendError(f"vk{name} fails with VK_ERROR_{_ERRORS.get(status, status)}")
    return status


def loader() -> Callable[[int | None, bytes], int | None]:
    """Its vkGetInstanceProcAddr."""
    try:
        find = ctypes.CDLL(_LIBRARY).vkGetInstanceProcAddr
    except OSError as error:
        raise Unavailable(f"Vulkan's loader does not load ({error})") from None
    find.restype, find.argtypes = ctypes.c_void_p, (ctypes.c_void_p, ctypes.c_char_p)
    return find


class Functions:
    """Those of an instance or a device, as attributes with no `vk`. None checks its result."""

    def __init__(self, find: Callable[[Any, bytes], int | None], handle: int | None) -> None:
        self._find, self._handle = find, handle

    def __getattr__(self, name: str) -> Any:
        result, _, params = SIGNATURES[name].partition(":")
        make = ctypes.PYFUNCTYPE if name.startswith(_BRIEF) else ctypes.CFUNCTYPE
        if not (address := self._find(self._handle, f"vk{name}".encode())):
            raise Unavailable(f"Vulkan's loader is older than 1.2, and has no vk{name}")
        vars(self)[name] = make(_RESULTS[result], *map(_TYPES.__getitem__, params))(address)
        return vars(self)[name]

    def call(self, name: str, *args: Any) -> Any:
        """Checked. A structure or a number of ctypes is passed by its address."""
        given = (ctypes.byref(a) if hasattr(a, "_b_base_") else a for a in args)
        result = getattr(self, name)(*given)
        return check(result, name) if SIGNATURES[name][0] == "r" else result

    def listed(self, name: str, type: Any, *args: Any) -> list[Any]:
        self.call(name, *args, count := ctypes.c_uint32(), None)
        self.call(name, *args, count, items := (type * count.value)())
        return list(items[: count.value])

    def of_device(self, device: int) -> "Functions":
        address = self._find(self._handle, b"vkGetDeviceProcAddr") or 0
        kind = ctypes.CFUNCTYPE(ctypes.c_void_p, ctypes.c_void_p, ctypes.c_char_p)
        return Functions(kind(address), device)


class Owned:
    """One of a device's objects, which is destroyed when this is dropped."""

    def __init__(self, handle: int, needs: object) -> None:
        self.handle, self.needs = handle, needs


class Device:
    """A VkDevice, and the objects that are still to be destroyed with it."""

    def __init__(self, vk: Functions, handle: int) -> None:
        self.vk, self.handle, self._process = vk, handle, os.getpid()
        self._owned: dict[object, tuple[str, int]] = {}

    def call(self, name: str, *args: Any) -> Any:
        return self.vk.call(name, self.handle, *args)

    def create(self, kind: str, info: Any, needs: object = None) -> Owned:
        creates = "AllocateMemory" if kind == "Memory" else f"Create{kind}"
        self.call(creates, info, None, made := ctypes.c_uint64())
        return self.own(kind, made.value, needs)

    def own(self, kind: str, handle: int, needs: object = None) -> Owned:
        owned, key = Owned(handle, needs), object()
        self._owned[key] = "FreeMemory" if kind == "Memory" else f"Destroy{kind}", handle
        weakref.finalize(owned, self._destroy, key).atexit = False
        return owned

    def _destroy(self, key: object) -> None:
        """Once. It takes no lock, since the collector may call it from under any other."""
        if (owned := self._owned.pop(key, None)) is not None and os.getpid() == self._process:
            self.call(*owned, None)

    def close(self) -> None:
        self.vk.DeviceWaitIdle(self.handle)  # a lost device is idle too
        for key in list(self._owned)[::-1]:
            self._destroy(key)
        self.call("DestroyDevice", None)
