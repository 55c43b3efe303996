"""The methods that a driver must have. Import the vendor's library here, and nowhere earlier."""

import ctypes
from collections.abc import Sequence
from typing import Any, NamedTuple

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

from . import images, machine

CAPACITY = 1 << 30
ALIGNMENT = 64


class Kernel(NamedTuple):
    address: int
    module: Any
    """Kept, since it owns the code."""


class AcmeDriver(Driver):
    def __init__(self, arch: str) -> None:
        self._arch = arch

    def devices(self) -> Sequence[DeviceDescription]:
        lacks = frozenset({"subgroups"})
        return [DeviceDescription("Simulated acme", "cpu", self._arch, CAPACITY, lacks=lacks)]

    def open(self, index: int) -> Context:
        return AcmeContext()


class AcmeContext(Context):
    def allocate(self, size: int, kind: str) -> Memory:
        if size > CAPACITY:
            raise MemoryError
        block = np.empty(size + ALIGNMENT, np.uint8)
        return Memory(block[-block.ctypes.data % ALIGNMENT :])

    def release(self, memory: Memory) -> None:
        """NumPy frees the block by itself."""

    def load(self, member: Member) -> dict[str, Kernel]:
        _, names, code = images.parse(member.data)
        module = machine.load(code)
        return {name: Kernel(module.get_function_address(name), module) for name in names}

    def find_kernel(self, module: dict[str, Kernel], name: str) -> Kernel:
        return module[name]

    def create_stream(self) -> Stream:
        return AcmeStream()


class AcmeStream(Stream):
    """It finishes each operation at once. For hardware with queues, derive AsynchronousStream."""

    def write(self, destination: Pointer, host_address: int, size: int) -> None:
        ctypes.memmove(_address(destination), host_address, size)

    def read(self, host_address: int, source: Pointer, size: int) -> None:
        ctypes.memmove(host_address, _address(source), size)

    def launch(self, kernel: Kernel, grid: Grid, arguments: Sequence[Any]) -> None:
        assert grid.group is not None  # the core runs whole groups here
        values = [_for_c(argument) for argument in arguments]
        function = ctypes.CFUNCTYPE(None, *map(type, values))(kernel.address)
        machine.run(lambda: function(*values), grid.group_counts, grid.group)


def _address(pointer: Pointer) -> int:
    return int(pointer.memory.handle.ctypes.data + pointer.offset)


def _for_c(argument: Any) -> Any:
    if isinstance(argument, np.generic):
        return np.ctypeslib.as_ctypes(np.array(argument))
    if isinstance(argument, int):
        return ctypes.c_int64(argument)
    return ctypes.c_void_p(None if argument is None else _address(argument))
