"""Vulkan through the system's loader: the devices that have buffer addresses."""

import ctypes
import itertools
import struct
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

from offload.backend import (
    Context,
    DeviceDescription,
    Driver,
    Grid,
    Member,
    Memory,
    Pointer,
    Unavailable,
    is_python_kernel,
    lowered,
    spirv_words,
)
from offload.errors import BackendError
from offload_vulkan import abi, api, architectures, devices, pipelines, spirv, trials
from offload_vulkan import structures as s
from offload_vulkan.commands import Capture, Resources
from offload_vulkan.memory import Buffer, Buffers
from offload_vulkan.pipelines import OURS, Kernel
from offload_vulkan.printer import print_module
from offload_vulkan.shaders import Shader, shaders_in
from offload_vulkan.stream import Queue, VulkanStream

_MOST_QUEUES, _USUAL_GROUP = 4, 256


class VulkanDriver(Driver):
    def __init__(self) -> None:
        find, instance = api.loader(), ctypes.c_void_p()
        program = s.ApplicationInfo(pEngineName=b"offload", apiVersion=devices.VERSION_1_3)
        try:
            wanted = s.InstanceCreateInfo(pApplicationInfo=program)
            api.Functions(find, None).call("CreateInstance", wanted, None, instance)
        except BackendError as error:
            raise Unavailable(f"no Vulkan driver loads ({error})") from None
        self._instance, self._vk = instance.value or 0, api.Functions(find, instance.value)
        self._open: set[VulkanContext] = set()
        self._is_closed = False
        try:
            self._devices = devices.find(self._vk, self._instance)
        except BaseException as error:
            self.close()
            if isinstance(error, BackendError):  # as when no driver finds its hardware
                raise Unavailable(f"Vulkan lists no device ({error})") from None
            raise

    def devices(self) -> Sequence[DeviceDescription]:
        return [device.describe() for device in self._devices]

    def open(self, index: int) -> Context:
        physical, made = self._devices[index], ctypes.c_void_p()
        count = min(physical.family.queueCount, _MOST_QUEUES)
        queues = s.DeviceQueueCreateInfo(
            queueFamilyIndex=physical.family_index,
            queueCount=count,
            pQueuePriorities=s.array_of(ctypes.c_float, [1.0] * count),
        )
        wanted = s.DeviceCreateInfo(
            pNext=physical.features.links[0],
            queueCreateInfoCount=1,
            pQueueCreateInfos=queues,
            enabledExtensionCount=len(physical.extensions),
            ppEnabledExtensionNames=s.array_of(
                ctypes.c_char_p, [*map(str.encode, physical.extensions)]
            ),
        )
        self._vk.call("CreateDevice", physical.handle, wanted, None, made)
        device = api.Device(self._vk.of_device(made.value or 0), made.value or 0)
        try:
            context = VulkanContext(device, physical, count, self)
        except BaseException:
            device.close()
            raise
        self._open.add(context)
        return context

    def forget(self, context: "VulkanContext") -> None:
        self._open.discard(context)
        if self._is_closed:
            self.close()

    def close(self) -> None:
        """A context that another library still has a view of keeps the instance until it closes."""
        self._is_closed = True
        if not self._open:
            self._vk.call("DestroyInstance", self._instance, None)


class _Module(NamedTuple):
    owned: api.Owned
    shaders: dict[str, Shader]
    constants: Buffer | None


class VulkanContext(Context):
    has_addresses = compiles_each_group = True

    def __init__(
        self,
        device: api.Device,
        physical: devices.PhysicalDevice,
        queue_count: int,
        driver: VulkanDriver,
    ) -> None:
        self._device, self._physical, self._driver = device, physical, driver
        self._buffers, self.handle = Buffers(device, physical), device.handle
        self._resources = Resources(device, physical, self._buffers)
        self.memory_kinds = self._buffers.kinds
        queues = []
        for number in range(queue_count):
            device.call("GetDeviceQueue", physical.family_index, number, made := ctypes.c_void_p())
            queues.append(Queue(made.value or 0, threading.Lock()))
        self._queues = itertools.cycle(queues)
        alarm = self.allocate(abi.WORD, "pinned")
        self._alarm = ctypes.c_uint32.from_address(alarm.host_address or 0)
        self._alarm.value = 0
        self._own = self.create_stream()
        self._common = self._uploaded(bytes(abi.TWO) + struct.pack("2Q", 2, alarm.handle))
        declared = physical.lacks()
        self._lacks = declared | trials.failed("float64" not in declared, self._try)

    def describe(self, listed: DeviceDescription) -> DeviceDescription:
        return listed._replace(arch=architectures.without(self._lacks), lacks=self._lacks)

    def _try(self, module: lowered.Module, table: Any) -> None:
        kernel = self.find_kernel(self._load_ours(print_module(module, frozenset())), "trials")
        there = Pointer(self.allocate(table.nbytes, "device"), 0)
        self._own.write(there, table.ctypes.data, table.nbytes)
        self._own.launch(kernel, Grid((trials.COUNT,), (trials.COUNT,)), [there])
        self._own.read(table.ctypes.data, there, table.nbytes)
        self.release(there.memory)

    def _uploaded(self, data: bytes) -> Buffer:
        source, buffer = (self._buffers.new(len(data), kind) for kind in ("pinned", "device"))
        ctypes.memmove(source.host_address or 0, data, len(data))
        self._own.run(
            self._own.transfer, (buffer.owned.handle, 0), (source.owned.handle, 0), len(data)
        )
        self._own.finish()
        return buffer

    def allocate(self, size: int, kind: str) -> Memory:
        return self._buffers.allocate(max(size, 1), kind)

    def release(self, memory: Memory) -> None:
        self._buffers.release(memory)

    def load(self, member: Member) -> _Module:
        module = spirv.parse(member.data)
        if is_python_kernel(member):
            return self._load_ours(module)
        pipelines.check_foreign(module, self._physical)
        return _Module(pipelines.create_module(self._device, module), shaders_in(module), None)

    def _load_ours(self, module: spirv.Module) -> _Module:
        names, constants = (
            (spirv_words.text(w[2:]) for w in module.each("EntryPoint")),
            abi.constants_of(module),
        )
        owned = pipelines.create_module(
            self._device, pipelines.with_exact_modes(module, self._physical)
        )
        return _Module(
            owned, dict.fromkeys(names, OURS), self._uploaded(constants) if constants else None
        )

    def find_kernel(self, module: _Module, name: str) -> Kernel:
        kernel = Kernel(self._device, self._physical, module.owned, name, module.shaders[name])
        kernel.layout.needs = constants = module.constants
        kernel.addresses = struct.pack(
            "2Q", constants.address if constants else 0, self._common.address
        )
        return kernel

    def required_group(self, kernel: Kernel) -> tuple[int, int, int] | None:
        x, y, z = kernel.shader.group
        is_fixed = all(size.constant is None for size in (x, y, z))
        return (z.default, y.default, x.default) if is_fixed else None

    def group_sizes(self, kernel: Kernel, shared_bytes: int) -> tuple[int, int]:
        most = self._physical.properties["maxComputeWorkGroupInvocations"]
        return min(_USUAL_GROUP, most), most

    def create_stream(self) -> VulkanStream:
        return VulkanStream(self._resources, next(self._queues), self._alarm)

    def begin_capture(self) -> Capture:
        return Capture(self._resources)

    def close(self) -> None:
        self._device.close()
        self._driver.forget(self)
