"""When work ran on its device, and how long compiling took: for the trace, and for profiles.

Work on an asynchronous stream lies between two markers, which are read once they are reached. The
host's direct calls never come here: each kernel has a Meter, which native code adds to.
"""

import contextlib
import itertools
import math
import threading
import time
import weakref
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from typing import Any, NamedTuple, Protocol

from offload import trace
from offload.backend import AsynchronousStream, Stream
from offload.backend.in_process import KernelContext, Meter, Traffic
from offload.forks import RenewedLock
from offload.runtime import session as sessions
from offload.runtime.state import DeviceState, Placement
from offload.runtime.timeline import Task, Timeline

_SPANS_PER_LOOK = 64
_FIRST_QUEUE_LANE = 1 << 20
"""Above those of the streams of events."""


class Subject(NamedTuple):
    """A kernel's code, or a kind of copy."""

    name: str
    where: str = ""
    """A Python kernel's file and line."""
    is_kernel: bool = True
    analyse: Callable[[], Any] | None = None
    """Gives the compiler's analysis of this code again."""


class Work(NamedTuple):
    subject: Subject
    device: DeviceState
    times: int
    seconds: float
    size: int
    """The bytes that it moved."""


class Listener(Protocol):
    def ran(self, work: Work, start: float) -> None: ...

    def metered(self, work: Work, busy_seconds: float) -> None:
        """Many launches. `busy_seconds` counts once the time that kernels ran side by side."""

    def compiled(self, subject: Subject, start: float, end: float) -> None: ...


_listeners: tuple[Listener, ...] = ()
_meters: dict[Meter, tuple[Subject, DeviceState]] = {}
_clocks: dict[DeviceState, "_DeviceClock"] = {}
_lanes: "weakref.WeakKeyDictionary[Timeline, int]" = weakref.WeakKeyDictionary()
_lane_numbers = itertools.count(1)
_lock = RenewedLock()
_thread = threading.local()


def is_on() -> bool:
    return bool(_listeners) or trace.enabled()


def is_profiling() -> bool:
    return bool(_listeners)


@contextlib.contextmanager
def listening(listener: Listener) -> Iterator[None]:
    """It hears of all that is queued within the block, whose ends wait for every queue."""
    _set_listeners((*_listeners, listener))
    try:
        yield
    finally:
        _set_listeners(tuple(each for each in _listeners if each is not listener))


def _set_listeners(listeners: tuple[Listener, ...]) -> None:
    global _listeners
    sessions.finish_queued_work()
    for clock in list(_clocks.values()):
        clock.read(waits=True)
    for meter, (subject, device) in list(_meters.items()):
        launches, seconds, size, busy_seconds = meter.take()
        for listener in _listeners if launches else ():
            listener.metered(Work(subject, device, launches, seconds, size), busy_seconds)
    _listeners = listeners
    while _meters and not listeners:
        _meters.popitem()[0].stop()
    if (session := sessions.active()) is not None:
        session.epoch = object()


def meter(subject: Subject, device: DeviceState, kernel: Any, traffic: Sequence[Traffic]) -> None:
    """Comes before the direct calls of a kernel are made."""
    if _listeners and kernel is not None and isinstance(context := device.context, KernelContext):
        _meters[context.meter(kernel, traffic)] = subject, device


def bytes_moved(traffic: Sequence[Traffic], words: Sequence[Any], shape: Sequence[int]) -> int:
    """`words`: the parameters of the kernel's IR."""
    total, work_items = 0, math.prod(shape)
    for position, rank, size, each in traffic:
        for axis in range(position + 1, position + 1 + rank):
            size *= words[axis] if words[axis + rank] else min(words[axis], 1)
        total += min(size, each * work_items) if each else size
    return total


def start(subject: Subject, on: Placement, stream: Stream) -> Callable[[int], None]:
    """Times what the stream is given until the result is called, with the bytes that it moves."""
    if isinstance(stream, AsynchronousStream):
        clock = _clocks.get(on.device) or _clock_of(on.device)
        first = stream.record()
        return lambda size: clock.add(_Span(subject, on, size, first, stream.record()))
    began = time.perf_counter()

    def stop(size: int) -> None:
        # A first launch may have compiled the host's pool.
        since = max(began, getattr(_thread, "compiled_until", began))
        _report(subject, on, size, since, time.perf_counter() - since)

    return stop


def run(subject: Subject, size: int, on: Placement, task: Task, stream: Stream) -> None:
    if not is_on() or (on.timeline is not None and stream is not on.timeline.stream):
        task(stream)  # such a stream is recording a graph
        return
    stop = start(subject, on, stream)
    try:
        task(stream)
    finally:
        stop(size)


@contextlib.contextmanager
def compiling(subject: Subject) -> Iterator[None]:
    """Or loading code. The outermost such block counts."""
    if not is_on() or getattr(_thread, "is_compiling", False):
        yield
        return
    began, _thread.is_compiling = time.perf_counter(), True
    try:
        yield
    finally:
        _thread.is_compiling, _thread.compiled_until = False, time.perf_counter()
        for listener in _listeners:
            listener.compiled(subject, began, _thread.compiled_until)


def _report(subject: Subject, on: Placement, size: int, began: float, seconds: float) -> None:
    for listener in _listeners:
        listener.ran(Work(subject, on.device, 1, seconds, size), began)
    if not trace.enabled():
        return
    if on.timeline is None:
        trace.span(subject.name, began, began + seconds, on.device.term)
    else:
        number = _lanes.get(on.timeline) or _lanes.setdefault(on.timeline, next(_lane_numbers))
        lane = f"queue {number} on {on.device.term}"
        trace.span(subject.name, began, began + seconds, lane, _FIRST_QUEUE_LANE + number)


class _Span(NamedTuple):
    subject: Subject
    on: Placement
    size: int
    first: Any
    last: Any


class _DeviceClock:
    """Places a device's markers on the host's clock, by one whose time both know."""

    def __init__(self, stream: AsynchronousStream) -> None:
        self._stream, self._spans, self._count = stream, deque[_Span](), itertools.count(1)
        stream.synchronize(marker := stream.record())
        self._origin, self._at_origin = marker, time.perf_counter()

    def add(self, span: _Span) -> None:
        self._spans.append(span)
        if next(self._count) % _SPANS_PER_LOOK == 0:
            self.read(waits=False)

    def read(self, *, waits: bool) -> None:
        stream, spans = self._stream, self._spans
        with _lock.current:
            while spans and (waits or stream.done(spans[0].last)):
                subject, on, size, first, last = spans.popleft()
                with contextlib.suppress(Exception):  # a lost device; its queue says so
                    if waits:
                        stream.synchronize(last)
                    began = self._at_origin + (stream.seconds_between(self._origin, first) or 0.0)
                    _report(subject, on, size, began, stream.seconds_between(first, last) or 0.0)


def _clock_of(device: DeviceState) -> _DeviceClock:
    stream = device.use().stream
    assert isinstance(stream, AsynchronousStream)
    with _lock.current:
        if device not in _clocks:
            _clocks[device] = _DeviceClock(stream)
            device.session.on_close(device.plugin.name, lambda: _close(device))
        return _clocks[device]


def _close(device: DeviceState) -> None:
    clock = _clocks.pop(device)
    if device.backend.works_here(device.driver):
        clock.read(waits=True)
