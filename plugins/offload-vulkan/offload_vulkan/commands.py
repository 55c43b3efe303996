"""Launches, copies and fills as Vulkan's commands, for a stream or for a graph."""

import ctypes
import functools
import struct
from abc import abstractmethod
from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from offload.backend import Grid, Pointer, Stream
from offload.errors import LaunchError
from offload_vulkan import abi
from offload_vulkan import structures as s
from offload_vulkan.api import Device, Owned
from offload_vulkan.devices import PhysicalDevice
from offload_vulkan.memory import Buffer, Buffers
from offload_vulkan.pipelines import COMPUTE_STAGE, OURS, STORAGE_BUFFER, UNIFORM_BUFFER, Kernel

ALL_COMMANDS, _HOST = 0x10000, 0x4000
_READS, _WRITES, _COMPUTE = 0x8000, 0x10000, 1
_ORDER = s.MemoryBarrier(srcAccessMask=_WRITES, dstAccessMask=_READS | _WRITES)
_ORDER_ADDRESS = ctypes.addressof(_ORDER)
_PUSHED = (abi.PUSHED_WORDS - abi.FIRST_PARAMETER) * abi.WORD
_WORD, _NO_OVERFLOW = struct.Struct("<Q"), bytes(abi.WORD)
_LARGEST_PATTERN = 1 << 16

Place = tuple[int, int]
"""A VkBuffer, and an offset in it."""


class Resources(NamedTuple):
    device: Device
    physical: PhysicalDevice
    buffers: Buffers


class Staged(NamedTuple):
    """Bytes of the host's memory that the device can reach."""

    buffer: Buffer
    offset: int

    @property
    def place(self) -> Place:
        return self.buffer.owned.handle, self.offset

    @property
    def host_address(self) -> int:
        return (self.buffer.host_address or 0) + self.offset


def _word(argument: Any) -> bytes:
    if isinstance(argument, Pointer):
        return _WORD.pack(argument.memory.handle + argument.offset)
    if hasattr(argument, "tobytes"):
        return bytes(argument.tobytes().ljust(abi.WORD, b"\0"))
    return _WORD.pack((argument or 0) % (1 << 64))


def _along_xyz(axes: Sequence[int]) -> tuple[int, ...]:
    return (*axes[::-1], 1, 1)[:3]


class Commands(Stream):
    """Each operation ends with a barrier, so that they run in order and the host sees them."""

    def __init__(self, resources: Resources) -> None:
        self.device, self.physical, self.buffers = resources
        self.vk = self.device.vk

    @abstractmethod
    def run(self, record: Callable[..., object], *args: Any) -> None:
        """Call `record` with a command buffer and these. What it returns is kept while in use."""

    @abstractmethod
    def stage(self, size: int) -> Staged:
        """Within `record`: room that lasts until its commands have run."""

    def barrier(self, commands: int) -> None:
        later = ALL_COMMANDS | _HOST
        self.vk.CmdPipelineBarrier(
            commands, ALL_COMMANDS, later, 0, 1, _ORDER_ADDRESS, 0, None, 0, None
        )

    def transfer(self, commands: int, destination: Place, source: Place, size: int) -> None:
        region = s.BufferCopy(srcOffset=source[1], dstOffset=destination[1], size=size)
        self.vk.call("CmdCopyBuffer", commands, source[0], destination[0], 1, region)

    def copy(self, destination: Pointer, source: Pointer, size: int) -> bool:
        if size:
            self.run(self.transfer, *map(self.buffers.locate, (destination, source)), size)
        return True

    def fill(self, destination: Pointer, pattern: bytes, count: int) -> bool:
        if count:
            self.run(self._fill, self.buffers.locate(destination), pattern, count)
        return True

    def _fill(self, commands: int, first: Place, pattern: bytes, count: int) -> None:
        """What is no repeated word is copied once, and then doubled."""
        (buffer, offset), size, word = first, len(pattern) * count, (pattern * 4)[:4]
        if offset % 4 == size % 4 == 0 and pattern * 4 == word * len(pattern):
            self.vk.CmdFillBuffer(commands, buffer, offset, size, int.from_bytes(word, "little"))
            return
        start = pattern * min(count, max(_LARGEST_PATTERN // len(pattern), 1))
        ctypes.memmove((staged := self.stage(done := len(start))).host_address, start, done)
        self.transfer(commands, first, staged.place, done)
        while done < size:
            self.barrier(commands)
            self.transfer(commands, (buffer, offset + done), first, min(done, size - done))
            done *= 2

    def launch(self, kernel: Kernel, grid: Grid, arguments: Sequence[Any]) -> None:
        if kernel.shader is OURS:
            self.direct_launch(kernel, grid)(b"".join(map(_word, arguments)))
        elif grid.shared_bytes:
            raise LaunchError("a shader declares its own shared memory; leave out shared_bytes")
        else:
            pipeline = kernel.pipeline(_along_xyz(grid.group or ()))
            self.run(
                self._dispatch_foreign, kernel, pipeline, _along_xyz(grid.group_counts), arguments
            )

    def direct_launch(self, kernel: Kernel, grid: Grid) -> Callable[[bytes], None]:
        pipeline, counts = (
            kernel.pipeline(_along_xyz(grid.group or ())),
            _along_xyz(grid.group_counts),
        )
        return functools.partial(self.run, self._dispatch, kernel, pipeline, counts)

    def _dispatch(
        self, commands: int, kernel: Kernel, pipeline: int, counts: Sequence[int], words: bytes
    ) -> Kernel:
        vk, overflow = self.vk, _NO_OVERFLOW
        if rest := words[_PUSHED:]:
            buffer, offset = self.stage(len(rest))
            ctypes.memmove((buffer.host_address or 0) + offset, rest, len(rest))
            overflow = _WORD.pack(buffer.address + offset)
        pushed = kernel.addresses + overflow + words[:_PUSHED].ljust(_PUSHED, b"\0")
        vk.CmdBindPipeline(commands, _COMPUTE, pipeline)
        vk.CmdPushConstants(commands, kernel.layout.handle, COMPUTE_STAGE, 0, len(pushed), pushed)
        vk.CmdDispatch(commands, *counts)
        return kernel

    def _dispatch_foreign(
        self,
        commands: int,
        kernel: Kernel,
        pipeline: int,
        counts: Sequence[int],
        given: Sequence[Any],
    ) -> object:
        bindings, layout = kernel.shader.bindings, kernel.layout.handle
        pushed, copies = bytearray(kernel.pushed_bytes), list[tuple[Place, Buffer]]()
        for argument, value in zip(kernel.shader.pushed, given[len(bindings) :], strict=True):
            start = argument.offset or 0
            pushed[start : start + argument.size] = _word(value)[: argument.size]
        places = [
            self._bindable(b.is_uniform, a, copies) for b, a in zip(bindings, given, strict=False)
        ]
        for original, copy in copies:
            self.transfer(commands, (copy.owned.handle, 0), original, copy.size)
            self.barrier(commands)
        self.vk.CmdBindPipeline(commands, _COMPUTE, pipeline)
        pool = self._bind(commands, kernel, places) if bindings else None
        if pushed:
            self.vk.CmdPushConstants(commands, layout, COMPUTE_STAGE, 0, len(pushed), bytes(pushed))
        self.vk.CmdDispatch(commands, *counts)
        for original, copy in copies:
            self.barrier(commands)
            self.transfer(commands, original, (copy.owned.handle, 0), copy.size)
        return kernel, pool, copies

    def _bindable(self, is_uniform: bool, array: Any, copies: list[tuple[Place, Buffer]]) -> Any:
        """An array that does not start where a buffer can be bound gets a copy."""
        limits, kind = self.physical.properties, "Uniform" if is_uniform else "Storage"
        largest = limits[f"max{kind}BufferRange"]
        if not isinstance(array, Pointer) or not 0 < array.size <= largest:
            raise LaunchError(f"a shader's buffer takes an array of 1 to {largest:,} bytes")
        buffer, offset = place = self.buffers.locate(array)
        if offset % limits[f"min{kind}BufferOffsetAlignment"]:
            copies.append((place, copy := self.buffers.new(array.size, "device")))
            buffer, offset = copy.owned.handle, 0
        return s.DescriptorBufferInfo(buffer=buffer, offset=offset, range=array.size)

    def _bind(self, commands: int, kernel: Kernel, places: Sequence[Any]) -> Owned:
        device, count = self.device, len(kernel.set_layouts)
        kinds = (STORAGE_BUFFER, UNIFORM_BUFFER)
        sizes = [s.DescriptorPoolSize(type=kind, descriptorCount=len(places)) for kind in kinds]
        room = s.array_of(s.DescriptorPoolSize, sizes)
        pool = device.create(
            "DescriptorPool",
            s.DescriptorPoolCreateInfo(maxSets=count, poolSizeCount=2, pPoolSizes=room),
        )
        layouts = s.array_of(ctypes.c_uint64, [each.handle for each in kernel.set_layouts])
        wanted = s.DescriptorSetAllocateInfo(
            descriptorPool=pool.handle, descriptorSetCount=count, pSetLayouts=layouts
        )
        device.call("AllocateDescriptorSets", wanted, sets := (ctypes.c_uint64 * count)())
        writes = [
            s.WriteDescriptorSet(
                dstSet=sets[binding.set],
                dstBinding=binding.number,
                descriptorCount=1,
                descriptorType=kinds[binding.is_uniform],
                pBufferInfo=place,
            )
            for binding, place in zip(kernel.shader.bindings, places, strict=True)
        ]
        device.call(
            "UpdateDescriptorSets", len(writes), s.array_of(s.WriteDescriptorSet, writes), 0, None
        )
        self.vk.call(
            "CmdBindDescriptorSets",
            commands,
            _COMPUTE,
            kernel.layout.handle,
            0,
            count,
            sets,
            0,
            None,
        )
        return pool

    def new_pool(self, flags: int) -> Owned:
        wanted = s.CommandPoolCreateInfo(flags=flags, queueFamilyIndex=self.physical.family_index)
        return self.device.create("CommandPool", wanted)

    def new_command_buffer(self, pool: Owned) -> int:
        wanted = s.CommandBufferAllocateInfo(commandPool=pool.handle, commandBufferCount=1)
        self.device.call("AllocateCommandBuffers", wanted, made := ctypes.c_void_p())
        return made.value or 0


class Graph(NamedTuple):
    commands: int
    kept: list[object]


class Capture(Commands):
    """Records a command buffer that can be submitted any number of times."""

    _IS_SIMULTANEOUS, _STAGING = 0x4, 1 << 16

    def __init__(self, resources: Resources) -> None:
        super().__init__(resources)
        pool = self.new_pool(0)
        self._graph = Graph(self.new_command_buffer(pool), [pool])
        self._next: Staged | None = None
        start = s.CommandBufferBeginInfo(flags=self._IS_SIMULTANEOUS)
        self.vk.call("BeginCommandBuffer", self._graph.commands, start)

    def run(self, record: Callable[..., object], *args: Any) -> None:
        self._graph.kept.append(record(self._graph.commands, *args))
        self.barrier(self._graph.commands)

    def stage(self, size: int) -> Staged:
        if self._next is None or self._next.offset + size > self._next.buffer.size:
            self._next = Staged(self.buffers.new(max(size, self._STAGING), "pinned"), 0)
            self._graph.kept.append(self._next.buffer)
        staged = self._next
        self._next = staged._replace(offset=staged.offset + size + -size % abi.WORD)
        return staged

    def write(self, destination: Pointer, host_address: int, size: int) -> None:
        raise NotImplementedError

    def read(self, host_address: int, source: Pointer, size: int) -> None:
        raise NotImplementedError

    def end_capture(self) -> Graph:
        self.vk.call("EndCommandBuffer", self._graph.commands)
        return self._graph
