"""Buffers with addresses. Small ones share an allocation, since a device may allow only 4,096."""

import ctypes
import threading
from collections import defaultdict
from typing import NamedTuple

from offload.backend import Memory, Pointer
from offload_vulkan import structures as s
from offload_vulkan.api import Device, Owned
from offload_vulkan.devices import PhysicalDevice

_LOCAL, _VISIBLE, _COHERENT, _CACHED = 1, 2, 4, 8
_ORDINARY = _LOCAL | _VISIBLE | _COHERENT | _CACHED
_NEEDS_AND_WISHES = {
    "device": (_LOCAL, _LOCAL),
    "pinned": (_VISIBLE | _COHERENT, _VISIBLE | _COHERENT | _CACHED),
    "managed": (_ORDINARY, _ORDINARY),
}
_USAGE = 0x1 | 0x2 | 0x10 | 0x20 | 0x20000
"""Both ends of a copy, a uniform and a storage buffer, and one with an address."""
_WITH_ADDRESS, _WHOLE = 0x2, (1 << 64) - 1
_ALIGNMENT, _LARGEST_SHARED, _PIECES = 256, 1 << 20, 16


class Buffer(NamedTuple):
    """It is freed when it is dropped."""

    owned: Owned
    size: int
    address: int
    host_address: int | None


class Buffers:
    def __init__(self, device: Device, physical: PhysicalDevice) -> None:
        self._device, self._largest = device, physical.largest_buffer
        listed = physical.memory.memoryTypes[: physical.memory.memoryTypeCount]
        self._types = {kind: _choices(listed, *flags) for kind, flags in _NEEDS_AND_WISHES.items()}
        self.kinds = frozenset(kind for kind, choices in self._types.items() if choices)
        self._lock = threading.RLock()  # the garbage collector may free a block at any moment
        self._holders: dict[int, tuple[Buffer, tuple[int, str] | None]] = {}
        """By the address of each piece in use: its buffer, and its size and kind if it shares."""
        self._free = defaultdict[tuple[int, str], dict[Buffer, list[int]]](dict)

    def new(self, size: int, kind: str) -> Buffer:
        if size > self._largest:
            raise MemoryError
        device, needs = self._device, s.MemoryRequirements()
        buffer = device.create("Buffer", s.BufferCreateInfo(size=size, usage=_USAGE))
        device.call("GetBufferMemoryRequirements", buffer.handle, needs)
        if not (choices := [n for n in self._types[kind] if needs.memoryTypeBits >> n & 1]):
            raise MemoryError
        wanted = s.MemoryAllocateInfo(
            pNext=s.MemoryAllocateFlagsInfo(flags=_WITH_ADDRESS),
            allocationSize=needs.size,
            memoryTypeIndex=choices[0],
        )
        buffer.needs = memory = device.create("Memory", wanted)
        device.call("BindBufferMemory", buffer.handle, memory.handle, 0)
        mapped = ctypes.c_void_p()
        if kind != "device":
            device.call("MapMemory", memory.handle, 0, _WHOLE, 0, mapped)
        address = device.call(
            "GetBufferDeviceAddress", s.BufferDeviceAddressInfo(buffer=buffer.handle)
        )
        return Buffer(buffer, size, address, mapped.value)

    def allocate(self, size: int, kind: str) -> Memory:
        size += -size % _ALIGNMENT
        with self._lock:
            if size > _LARGEST_SHARED:
                buffer, offset, bin = self.new(size, kind), 0, None
            else:
                free = self._free[bin := (size, kind)]
                while not free:
                    count = max(_PIECES, _LARGEST_SHARED // _PIECES // size)
                    free[self.new(count * size, kind)] = list(range(0, count * size, size))[::-1]
                buffer, offsets = free.popitem()
                offset = offsets.pop()
                if offsets:
                    free.setdefault(buffer, []).extend(offsets)
            self._holders[buffer.address + offset] = buffer, bin
        return Memory(buffer.address + offset, buffer.host_address and buffer.host_address + offset)

    def release(self, memory: Memory) -> None:
        with self._lock:
            buffer, bin = self._holders.pop(memory.handle)
            if bin is not None:
                offsets = self._free[bin].setdefault(buffer, [])
                offsets.append(memory.handle - buffer.address)
                if len(offsets) * bin[0] == buffer.size:
                    del self._free[bin][buffer]

    def locate(self, pointer: Pointer) -> tuple[int, int]:
        """Its VkBuffer, and its offset in that."""
        buffer = self._holders[address := pointer.memory.handle][0]
        return buffer.owned.handle, address - buffer.address + pointer.offset


def _choices(types: list[s.Structure], needed: int, wished: int) -> list[int]:
    """The closest to the wish first."""
    flags = [each.propertyFlags for each in types]
    fitting = [n for n, own in enumerate(flags) if own & needed == needed and not own & ~_ORDINARY]
    return sorted(
        fitting, key=lambda n: (flags[n] & wished != wished, (flags[n] ^ wished).bit_count())
    )
