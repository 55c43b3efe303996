"""The methods that a driver must have. Import the vendor's library here, and nowhere earlier."""

import ctypes
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from offload.backend import (
    Context,
    DeviceDescription,
    Driver,
    Grid,
    Member,
    Memory,
    Pointer,
    Stream,
)
from offload.errors import LaunchError

from . import images

CAPACITY = 1 << 30


class AcmeDriver(Driver):
    def __init__(self, arch: str) -> None:
        self._arch = arch

    def devices(self) -> Sequence[DeviceDescription]:
        return [DeviceDescription("Simulated acme", "cpu", self._arch, CAPACITY)]

    def open(self, index: int) -> Context:
        return AcmeContext()


class AcmeContext(Context):
    def allocate(self, size: int, kind: str) -> Memory:
        if size > CAPACITY:
            raise MemoryError
        return Memory(np.empty(size, np.uint8))

    def release(self, memory: Memory) -> None:
        """NumPy frees the block by itself."""

    def load(self, member: Member) -> dict[str, images.Kernel]:
        return images.parse(member.data)[1]

    def find_kernel(self, module: dict[str, images.Kernel], name: str) -> images.Kernel:
        return module[name]

    def create_stream(self) -> Stream:
        return AcmeStream()


class AcmeStream(Stream):
    """It finishes each operation at once. For hardware with queues, derive AsynchronousStream."""

    def write(self, destination: Pointer, host_address: int, size: int) -> None:
        ctypes.memmove(_bytes(destination, size).ctypes.data, host_address, size)

    def read(self, host_address: int, source: Pointer, size: int) -> None:
        ctypes.memmove(host_address, _bytes(source, size).ctypes.data, size)

    def launch(self, kernel: images.Kernel, grid: Grid, arguments: Sequence[Any]) -> None:
        size, stack = 4 * math.prod(grid.shape), list[Any]()
        if any(a is None or (isinstance(a, Pointer) and a.size < size) for a in arguments):
            raise LaunchError(f"each array needs a float32 for each of {grid.shape} work-items")
        values = [_bytes(a, size).view("f4") if isinstance(a, Pointer) else a for a in arguments]
        for step in kernel.steps:
            if step in images.OPERATIONS:
                stack[-2:] = [getattr(np, step)(*stack[-2:])]
            else:
                stack.append(values[int(step)])
        values[-1][:] = stack[0]


def _bytes(pointer: Pointer, size: int) -> Any:
    return pointer.memory.handle[pointer.offset : pointer.offset + size]
