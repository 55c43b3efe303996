"""A device as the runtime sees it. Step 3 of laziness: a context is created at its first use.

`Device` and `Queue` are handles for users. Everything beneath them works on what is here.
"""

import weakref
from collections.abc import Callable
from typing import Any, NamedTuple, Protocol

from offload import system
from offload.backend import AsynchronousStream, Context, DeviceDescription, Driver, Memory, Stream
from offload.discovery.registry import Plugin
from offload.errors import BackendError, describe
from offload.runtime.allocator import Allocator, Loan
from offload.runtime.session import Session
from offload.runtime.timeline import Task, Timeline
from offload.trace import traced

_in_use: "weakref.WeakSet[DeviceState]" = weakref.WeakSet()


class Backend(Protocol):
    """What a device needs of its platform."""

    plugin: Plugin
    host_functions: dict[str, Callable[..., object]]

    def works_here(self, driver: Driver) -> bool: ...

    def adopt(self, value: Any) -> Any: ...


class Resources(NamedTuple):
    context: Context
    allocator: Allocator
    stream: Stream
    """For synchronous work."""


class DeviceState:
    def __init__(
        self,
        backend: Backend,
        session: Session,
        driver: Driver,
        index: int,
        facts: DeviceDescription,
    ) -> None:
        self.backend, self.plugin = backend, backend.plugin
        self.session, self.driver, self.description = session, driver, facts
        self.term = f"{self.plugin.name}:{facts.label or index}"
        self.public: Any = None
        """Its `Device`."""
        self.resources: Resources | None = None
        self.idle_fault_boxes: list[Any] = []
        self.idle_queues: list[Any] = []
        """For operations that wait for their own work."""
        self.pinned: dict[range, Loan] = {}
        """Stretches of the host's memory, each with the work that is queued on it."""
        self._index = index
        self._failure: Exception | None = None

    def check(self, handle: object) -> None:
        """Raise if `handle`, which belongs to this device, can no longer be used."""
        if self.session.closed:
            self.session.check_open(handle)
        if self.session.forked and not self.backend.works_here(self.driver):
            raise BackendError(
                f"{handle!r} cannot be used in a forked child, since {self.plugin.name} was "
                "initialised in the parent; start processes with multiprocessing's 'spawn' method"
            )

    def use(self) -> Resources:
        if (resources := self.resources) is None or self.session.closed or self.session.forked:
            self.check(self.public)
            with self.session.lock:
                self.check(self.public)
                resources = self.resources = self.resources or self._open()
        return resources

    @property
    def context(self) -> Context:
        return self.use().context

    def addresses_of(self, memory: Memory) -> list[int]:
        """Where it starts: for kernels if they use addresses, and for the host if it can."""
        own = [memory.handle] if self.context.has_addresses else []
        return own + ([] if memory.host_address is None else [memory.host_address])

    def run(self, task: Task) -> None:
        stream = self.use().stream
        try:
            task(stream)
        finally:
            finish(stream)

    @traced("open_device")
    def _open(self) -> Resources:
        if self._failure is None:
            try:
                context = self.driver.open(self._index)
                allocator = Allocator(context, self.description, self.term)
                self.session.on_close(self.plugin.name, lambda: self._close(context, allocator))
                _in_use.add(self)
                self.description = context.describe(self.description)
                return Resources(context, allocator, context.create_stream())
            except Exception as error:
                self._failure = error
        raise BackendError(
            f"cannot open {self.term}: {describe(self._failure)}; choose another device"
        ) from self._failure

    def _close(self, context: Context, allocator: Allocator) -> None:
        resources, self.resources = self.resources, None
        if not self.backend.works_here(self.driver):
            allocator.disown()
            return
        try:
            if resources is not None:
                resources.stream.close()
            while self.pinned:
                context.unpin(self.pinned.popitem()[0].start)
        finally:
            allocator.close(context.close)

    def __repr__(self) -> str:
        return f"<Device {self.term} {self.description.name}>"


class Placement(NamedTuple):
    """Where work goes: to a queue's timeline, or with None to the device, synchronously."""

    device: DeviceState
    timeline: Timeline | None = None


class Placed:
    """A `Device` or a `Queue`."""

    def __init__(self, placement: Placement) -> None:
        self._placement = placement


def placement_of(place: Placed) -> Placement:
    return place._placement


def state_of(place: Placed) -> DeviceState:
    return place._placement.device


def finish(stream: Stream) -> None:
    if isinstance(stream, AsynchronousStream):
        stream.finish()


def _after_fork() -> None:
    for device in _in_use:
        if device.resources is not None:
            device.resources.allocator.after_fork()
            if not device.driver.survives_fork:
                device.resources.allocator.disown()  # the parent's driver is not ours to call


system.at_fork(after_in_child=_after_fork)
