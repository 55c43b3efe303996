"""Devices. Step 3 of laziness: a context is created at a device's first use."""

from __future__ import annotations

import os
import sys
import weakref
from collections.abc import Mapping, Sequence
from types import MappingProxyType
from typing import TYPE_CHECKING, Any, NamedTuple, NoReturn

import numpy as np

from offload.backend import AsynchronousStream, Context, DeviceDescription, Driver, Stream
from offload.errors import BackendError, LaunchError, OutOfMemoryError, describe, did_you_mean
from offload.runtime.allocator import Allocator
from offload.runtime.array import Array
from offload.runtime.layout import Layout, as_dtype, as_shape
from offload.runtime.queue import Queue
from offload.runtime.session import Session
from offload.runtime.timeline import Task
from offload.runtime.transfer import HostArray, Region
from offload.trace import traced

if TYPE_CHECKING:
    from numpy.typing import DTypeLike

    from offload.runtime.platform import Platform

_in_use: weakref.WeakSet[Device] = weakref.WeakSet()


class _Resources(NamedTuple):
    context: Context
    allocator: Allocator
    stream: Stream
    """For synchronous work."""


class Device:
    """Found with `ol.device()` or `ol.devices()`."""

    def __init__(
        self,
        platform: Platform,
        session: Session,
        driver: Driver,
        index: int,
        description: DeviceDescription,
    ) -> None:
        self._platform = platform
        self._session = session
        self._driver = driver
        self._index = index
        self._description = description
        self._term = f"{platform.name}:{description.label or index}"
        self._resources: _Resources | None = None
        self._failure: Exception | None = None
        self._idle_fault_boxes: list[Any] = []

    @property
    def name(self) -> str:
        return self._description.name

    @property
    def platform(self) -> Platform:
        return self._platform

    @property
    def kind(self) -> str:
        return self._description.kind

    @property
    def arch(self) -> str:
        return self._description.arch

    @property
    def info(self) -> Mapping[str, Any]:
        """Facts about the device. `info["filter"]` is the term that selects it."""
        description = self._description
        return MappingProxyType(
            {
                "filter": self._term,
                "name": description.name,
                "platform": self._platform.name,
                "kind": description.kind,
                "arch": description.arch,
                "memory_bytes": description.memory_bytes,
                "max_group_size": description.max_group_size,
                "max_group_shape": description.max_group_shape,
                "max_group_counts": description.max_group_counts,
                "max_work_items": description.max_work_items,
                "max_shared_bytes": description.max_shared_bytes,
                "lacks": sorted(description.lacks),
                **description.details,
            }
        )

    @property
    def memory_kinds(self) -> frozenset[str]:
        """Which of "device", "pinned" and "managed" its allocators take."""
        return self._use().context.memory_kinds

    @property
    def handle(self) -> Any:
        """The device's context, as the vendor's library takes it. None on the host."""
        return self._use().context.handle

    @traced("Device.queue")
    def queue(self, stream: Any = None) -> Queue:
        """A new queue. Given another library's stream, its work goes to that stream."""
        context = self._use().context
        if stream is None:
            return Queue(self, context.create_stream())
        if (borrowed := context.borrow_stream(stream)) is None:
            raise LaunchError(f"{self._term} cannot use {stream!r} as a stream")
        return Queue(self, borrowed)

    @traced("Device.empty")
    def empty(
        self, shape: int | Sequence[int], dtype: DTypeLike = float, *, memory: str = "device"
    ) -> Array:
        """An array whose elements are not set."""
        context, allocator, _ = self._use()
        if memory not in context.memory_kinds:
            raise LaunchError(
                f"{self._term} has no {memory!r} memory; "
                + did_you_mean(str(memory), context.memory_kinds)
            )
        layout = Layout.dense(as_shape(shape, "an array's shape"), as_dtype(dtype))
        if layout.nbytes > sys.maxsize // 2:
            raise OutOfMemoryError(f"no device can hold {layout.dtype} {layout.shape}")
        return Array(Region(self, allocator.allocate(layout.nbytes, memory), layout))

    @traced("Device.zeros")
    def zeros(
        self, shape: int | Sequence[int], dtype: DTypeLike = float, *, memory: str = "device"
    ) -> Array:
        array = self.empty(shape, dtype, memory=memory)
        array.fill(0)
        return array

    @traced("Device.array")
    def array(self, data: Any, dtype: DTypeLike | None = None, *, memory: str = "device") -> Array:
        """A copy of an Array, a NumPy or DLPack array, or anything that NumPy converts."""
        source: Any = self._adopt(data)
        if source is None:
            source = data
        elif isinstance(source, Array) and dtype is not None:
            source = source.numpy()
        if not isinstance(source, Array):
            try:
                source = np.asarray(source, dtype)
            except (TypeError, ValueError, OverflowError) as error:
                raise LaunchError(f"cannot make an array of this data: {error}") from None
            source = source.astype(as_dtype(source.dtype), copy=False)
        array = self.empty(source.shape, source.dtype, memory=memory)
        array.copy_from(source)
        return array

    def _adopt(self, value: Any) -> Array | HostArray | None:
        return self._platform._adopt(value)

    def _check(self, handle: object) -> None:
        """Raise if `handle`, which belongs to this device, can no longer be used."""
        self._session.check_open(handle)
        if self._session.forked and not self._platform._works_here(self._driver):
            raise BackendError(
                f"{handle!r} cannot be used in a forked child, since {self._platform.name} was "
                "initialised in the parent; start processes with multiprocessing's 'spawn' method"
            )

    def _use(self) -> _Resources:
        self._check(self)
        if self._resources is None:
            with self._session.lock:
                self._check(self)
                if self._resources is None:
                    self._resources = self._open()
        return self._resources

    @traced("open_device")
    def _open(self) -> _Resources:
        if self._failure is None:
            try:
                context = self._driver.open(self._index)
                allocator = Allocator(context, self._description.memory_bytes, self._term)
                self._session.on_close(self._platform.name, lambda: self._close(context, allocator))
                _in_use.add(self)
                return _Resources(context, allocator, context.create_stream())
            except Exception as error:
                self._failure = error
        raise BackendError(
            f"cannot open {self._term}: {describe(self._failure)}; choose another device"
        ) from self._failure

    def _close(self, context: Context, allocator: Allocator) -> None:
        resources, self._resources = self._resources, None
        blocks = allocator.disown()
        if self._platform._works_here(self._driver):
            try:
                if resources is not None:
                    resources.stream.close()
                for memory in blocks:
                    context.release(memory)
            finally:
                context.close()

    def _run(self, task: Task) -> None:
        stream = self._use().stream
        try:
            task(stream)
        finally:
            self._finish(stream)

    def _finish(self, stream: Stream) -> None:
        if isinstance(stream, AsynchronousStream):
            stream.finish()

    def __reduce__(self) -> NoReturn:
        raise LaunchError(f"{self!r} belongs to this process; send the filter {self._term!r}")

    def __repr__(self) -> str:
        return f"<Device {self._term} {self.name}>"


def _after_fork() -> None:
    for device in _in_use:
        if device._resources is not None:
            device._resources.allocator.after_fork()
            if not device._driver.survives_fork:
                device._resources.allocator.disown()  # the parent's driver is not ours to call


os.register_at_fork(after_in_child=_after_fork)
