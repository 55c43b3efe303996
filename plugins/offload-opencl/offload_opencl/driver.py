"""OpenCL through pyopencl: the devices that take SPIR-V."""

import functools
import threading
from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
import pyopencl as cl

from offload.backend import (
    Borrowed,
    Context,
    DeviceDescription,
    Driver,
    Member,
    Memory,
    Pointer,
    Stream,
    is_python_kernel,
)
from offload.backend.quiet import ignoring
from offload.errors import ImageError, LaunchError
from offload_opencl import devices, private_arrays, variables
from offload_opencl.stream import Kernel, OpenCLStream, Variable, translated

_WORD = 4
"""An atomic on a byte touches the whole word around it."""


class OpenCLDriver(Driver):
    def __init__(self) -> None:
        self._devices = devices.find()
        self._contexts: dict[int, Any] = {}

    def devices(self) -> Sequence[DeviceDescription]:
        return [devices.describe(device) for device in self._devices]

    def open(self, index: int) -> Context:
        if index not in self._contexts:
            self._contexts[index] = cl.Context([self._devices[index]])
        return OpenCLContext(self._contexts[index], self._devices[index])

    def locate(self, array: Any) -> int:
        """A device that is not in use yet takes over the array's context."""
        if not hasattr(array, "base_data"):
            raise LaunchError(f"a pyopencl {type(array).__name__} has no dtype; pass an Array")
        device = (array.queue.device if array.queue else None) or array.context.devices[0]
        if device not in self._devices:
            raise LaunchError(f"this array is on {device.name}, which does not take SPIR-V")
        self._contexts.setdefault(index := self._devices.index(device), array.context)
        return index


class _Module(NamedTuple):
    program: Any
    member: Member
    variables: dict[str, int]


class OpenCLContext(Context):
    def __init__(self, context: Any, device: Any) -> None:
        self.handle, self.device = context, device
        if devices.has_fine_grained_memory(device):
            self.memory_kinds = frozenset({"device", "pinned", "managed"})

    def allocate(self, size: int, kind: str) -> Memory:
        size += -size % _WORD
        if size > self.device.max_mem_alloc_size:
            raise MemoryError
        with translated():
            if kind == "device":
                return Memory(cl.Buffer(self.handle, cl.mem_flags.READ_WRITE, size))
            block = cl.fsvm_empty(self.handle, size, np.uint8, alignment=128)
            return Memory(block, block.ctypes.data)

    def release(self, memory: Memory) -> None:
        """pyopencl frees it with the last reference, which another library may hold."""

    def load(self, member: Member) -> _Module:
        code, sizes = bytes(member.data), dict[str, int]()
        if not is_python_kernel(member):
            code, sizes = variables.add_accessors(member.data)
        elif devices.is_intels_for_cpus(self.device):
            code = private_arrays.keep_in_order(member.data)
        options = devices.build_options(self.device)
        with translated(ImageError), ignoring(cl.CompilerWarning):
            return _Module(cl.Program(self.handle, code).build(options), member, sizes)

    def find_kernel(self, module: _Module, name: str) -> Kernel:
        make = functools.partial(cl.Kernel, module.program, name)
        try:
            native = make()
        except cl.Error:
            raise LookupError(name) from None
        is_ours = is_python_kernel(module.member)
        listed = () if is_ours else module.member.parameters.get(name) or ()
        shared = [position for position, p in enumerate(listed) if p.kind == "shared"]
        return Kernel(native, threading.Lock(), is_ours, shared, make)

    def find_variable(self, module: _Module, name: str) -> tuple[Memory, int]:
        size = module.variables[name]
        pull, push = (self.find_kernel(module, n) for n in variables.accessors(name))
        return Memory(Variable(self.allocate(size, "device").handle, pull, push)), size

    def variable_names(self, module: _Module) -> Sequence[str]:
        return list(module.variables)

    def resident_groups(self, kernel: Kernel, group_size: int, shared_bytes: int) -> int | None:
        """A CPU's core runs one group at a time. OpenCL has no such question for a GPU."""
        return 1 if self.device.type & cl.device_type.CPU else None

    def group_sizes(self, kernel: Kernel, shared_bytes: int) -> tuple[int, int]:
        most = kernel.native.get_work_group_info(
            cl.kernel_work_group_info.WORK_GROUP_SIZE, self.device
        )
        return min(most, 1024 if self.device.type & cl.device_type.CPU else 256), most

    def create_stream(self) -> Stream:
        timed = cl.command_queue_properties.PROFILING_ENABLE
        with translated():
            return OpenCLStream(cl.CommandQueue(self.handle, self.device, timed))

    def borrow_stream(self, stream: Any) -> Stream | None:
        if not isinstance(stream, cl.CommandQueue):
            return None
        self._check_context(stream.context, "queue")
        if stream.properties & cl.command_queue_properties.OUT_OF_ORDER_EXEC_MODE_ENABLE:
            raise LaunchError("this pyopencl queue runs out of order; make one that does not")
        return OpenCLStream(stream)

    def borrow(self, array: Any) -> Borrowed:
        self._check_context(array.context, "array")
        buffer = array.base_data if array.size else self.allocate(_WORD, "device").handle
        if not isinstance(buffer, cl.MemoryObjectHolder):
            raise LaunchError("this pyopencl array is not in a buffer; use the default allocator")
        ready = None
        if array.queue is not None:
            ready = cl.enqueue_marker(array.queue, wait_for=array.events)
            array.queue.flush()
        elif array.events:
            cl.wait_for_events(array.events)
        pointer = Pointer(Memory(buffer), array.offset)
        theirs = None if array.queue is None else functools.partial(OpenCLStream, array.queue)
        return Borrowed(pointer, array.dtype, array.shape, array.strides, array, ready, theirs)

    def consumer_stream(self, stream: int | None) -> OpenCLStream:
        return OpenCLStream(self._lending_queue)

    def lend(self, array: Borrowed) -> Any:
        from pyopencl.array import Array

        memory, offset, _ = array.pointer
        if not isinstance(memory.handle, cl.MemoryObjectHolder):
            return None
        # Views of the result keep its allocator, and that keeps ours from reusing the buffer.
        allocate = _Allocator(self.handle, array.owner)
        layout = {"data": memory.handle, "offset": offset, "strides": array.strides}
        return Array(self._lending_queue, array.shape, array.dtype, allocator=allocate, **layout)

    @functools.cached_property
    def _lending_queue(self) -> Any:
        return cl.CommandQueue(self.handle, self.device)

    def _check_context(self, context: Any, what: str) -> None:
        if context != self.handle:
            raise LaunchError(
                f"this pyopencl {what} has a context of its own; make it in device.handle"
            )


class _Allocator(NamedTuple):
    context: Any
    owner: object

    def __call__(self, size: int) -> Any:
        return cl.Buffer(self.context, cl.mem_flags.READ_WRITE, size)
