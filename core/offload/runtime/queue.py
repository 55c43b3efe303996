"""Queues and events."""

from __future__ import annotations

import contextlib
import inspect
import operator
import time
import weakref
from collections.abc import Callable, Generator, Iterator
from typing import TYPE_CHECKING, Any, NoReturn

from offload.backend import AsynchronousStream, Stream, dlpack
from offload.errors import LaunchError
from offload.runtime.graph import Capture, Graph
from offload.runtime.state import DeviceState, Placed, Placement
from offload.runtime.submit import capturing
from offload.runtime.timeline import Marker, Task, Timeline, refuse_wait
from offload.trace import traced

if TYPE_CHECKING:  # only to name what users hold
    from offload.runtime.device import Device


class Lease(Placed):
    """Keeps a queue's timeline open. Its launchers hold this, so that it can hold them."""

    def __reduce__(self) -> NoReturn:
        raise LaunchError(
            f"{self!r} belongs to this process; send a filter, and make a queue there"
        )

    def __repr__(self) -> str:
        return f"<Queue on {self._placement.device.term}>"


class Queue(Lease):
    """Runs work on one device, in order and asynchronously. Make one with `Device.queue()`.

    As a context manager it synchronizes at the end of the block.
    """

    def __init__(self, device: DeviceState, stream: Stream) -> None:
        self._device = device
        self._timeline = Timeline(stream, device.session.timelines)
        super().__init__(Placement(device, self._timeline))
        self._lease = Lease(self._placement)
        self._launchers: dict[Any, Any] = {}
        weakref.finalize(self._lease, self._timeline.abandon).atexit = False

    @property
    def device(self) -> Device:
        return self._device.public  # type: ignore[no-any-return]

    @property
    def handle(self) -> Any:
        """The stream, as the vendor's library takes it. None on the host."""
        self._device.check(self)
        return self._timeline.stream.handle

    def __cuda_stream__(self) -> tuple[int, int]:
        where = self._device.context.dlpack_device
        if where is None or where[0] != dlpack.CUDA:
            raise LaunchError(f"{self!r} is not a CUDA stream")
        return 0, self.handle

    @traced("Queue.synchronize")
    def synchronize(self) -> None:
        """Wait for all the work so far, and raise the first error that it met."""
        self._device.check(self)
        if (timeline := self._timeline).capture is not None and timeline.own_capture():
            refuse_wait()
        timeline.run_deferred()
        if not timeline.is_spent():
            timeline.wait(timeline.submitted)

    @contextlib.contextmanager
    def capture(self) -> Iterator[Graph]:
        """Within `with`, record this thread's work here and on the device's Arrays; run none."""
        self._device.check(self)
        timeline, capture = self._timeline, Capture()
        with timeline.lock:
            if timeline.capture is not None:
                raise LaunchError(f"{self!r} is capturing already; end that `with` block first")
            timeline.capture = capture
        capturing.append(self)
        try:
            with capture:
                yield Graph(self, capture)
        finally:
            capturing.remove(self)
            timeline.capture = None

    @traced("Queue.record")
    def record(self) -> Event:
        """An event that is done when the work so far is."""
        mark = _Mark()
        return Event(self._device, self._timeline, self._submit(mark.set), mark)

    @traced("Queue.wait")
    def wait(self, event: Event) -> None:
        """Hold later work until an event, from any backend, is done. Returns at once."""
        if not isinstance(event, Event):
            raise LaunchError(f"wait() takes an Event from Queue.record(), not {event!r}")
        event._device.check(event)
        timeline, marker = self._timeline, event._mark.marker
        if (stream := timeline.device_stream) and marker and event._device is self._device:
            ticket = self._submit(lambda _: stream.wait(marker[0]))
            timeline.inherit(event._timeline, event._ticket, ticket)
        else:
            self._submit(
                lambda _: timeline.follow(event._timeline, event._ticket, marker), on_host=True
            )

    @traced("Queue.call")
    def call(self, fn: Callable[[], object]) -> None:
        """Run `fn()` in order, on a thread of offload's. Its exception comes at the next wait."""
        if not callable(fn):
            raise LaunchError(f"call() takes a function with no arguments, not {fn!r}")
        if inspect.iscoroutinefunction(fn):
            raise LaunchError(f"call() cannot await {fn!r}; await the queue, and then that")
        self._submit(lambda _: fn(), on_host=True)

    def _submit(self, task: Task, *, on_host: bool = False) -> int:
        self._device.check(self)
        return self._timeline.submit(task, on_host=on_host)

    def __await__(self) -> Generator[Any, None, None]:
        """As `synchronize`, but other coroutines run meanwhile."""
        self._device.check(self)
        timeline = self._timeline
        timeline.run_deferred()
        if timeline.own_capture() or not timeline.is_spent():
            yield from _reached(timeline, timeline.submitted)
            self.synchronize()

    def __enter__(self) -> Queue:
        return self

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        if error_type is None:
            self.synchronize()
        else:
            self._timeline.drain()


launchers_of: Callable[[Queue], dict[Any, Any]] = operator.attrgetter("_launchers")
lease_of: Callable[[Queue], Lease] = operator.attrgetter("_lease")


def is_spent(queue: Queue) -> bool:
    """Whether there is nothing to wait for and nothing to report."""
    return queue._timeline.is_spent()


class _Mark:
    """What an event knows once its queue has got to it."""

    seconds = 0.0
    marker: Marker = ()

    def set(self, stream: Stream) -> None:
        if isinstance(stream, AsynchronousStream):
            self.marker = (stream.record(),)
        else:
            self.seconds = time.perf_counter()


class Event:
    """A point in a queue's work. Make one with `Queue.record()`."""

    def __init__(self, device: DeviceState, timeline: Timeline, ticket: int, mark: _Mark) -> None:
        self._device = device
        self._timeline = timeline
        self._ticket = ticket
        self._mark = mark

    @property
    def done(self) -> bool:
        """Whether the work before the event has ended. Never blocks."""
        self._device.check(self)
        if self._ticket <= self._timeline.completed:
            return True
        stream, marker = self._timeline.device_stream, self._mark.marker
        return bool(stream and marker and stream.done(marker[0]))

    @traced("Event.synchronize")
    def synchronize(self) -> None:
        """Wait for the work before the event, and raise the first error that it met."""
        self._device.check(self)
        self._timeline.wait(self._ticket, self._mark.marker)

    @traced("Event.seconds_since")
    def seconds_since(self, other: Event) -> float:
        """The time from `other` to this event. Waits for both."""
        if not isinstance(other, Event):
            raise LaunchError(f"seconds_since() takes an Event, not {other!r}")
        other.synchronize()
        self.synchronize()
        stream, first, second = self._timeline.device_stream, other._mark, self._mark
        if stream is None and other._timeline.device_stream is None:
            return second.seconds - first.seconds
        if not (stream and first.marker and second.marker and other._device is self._device):
            raise LaunchError(
                f"{self._device.term} and {other._device.term} have no clock in common; "
                "record both events on one device"
            )
        seconds = stream.seconds_between(first.marker[0], second.marker[0])
        if seconds is None:
            raise LaunchError(f"{self._device.term} does not time events; use the host's clock")
        return seconds

    def __await__(self) -> Generator[Any, None, None]:
        """As `synchronize`, but other coroutines run meanwhile."""
        if not self.done:
            yield from _reached(self._timeline, self._ticket, self._mark.marker)
        self.synchronize()

    def __repr__(self) -> str:
        return f"<Event on {self._device.term}>"


def _reached(timeline: Timeline, ticket: int, marker: Marker = ()) -> Generator[Any, None, None]:
    import asyncio  # whoever awaits has imported it

    loop, reached = asyncio.get_running_loop(), asyncio.Event()
    if ticket < timeline.submitted:  # a task at the end would wait for too much
        yield from loop.run_in_executor(None, timeline.reach, ticket, marker).__await__()
        return

    def notify(_: Stream) -> None:
        with contextlib.suppress(RuntimeError):  # the loop has closed
            loop.call_soon_threadsafe(reached.set)

    timeline.submit(notify, on_host=True, always=True)
    yield from reached.wait().__await__()
