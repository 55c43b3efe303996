"""Graphs: a queue's commands as a list, which the driver replays natively wherever it can."""

import contextlib
import contextvars
import math
import threading
import time
import weakref
from collections.abc import Sequence
from typing import Any, NamedTuple, NoReturn

from offload import trace
from offload.backend import Context, Fault, Stream
from offload.errors import LaunchError
from offload.runtime import timing
from offload.runtime.allocator import Allocation
from offload.runtime.host_arrays import Table
from offload.runtime.launch import Launch
from offload.runtime.state import Placed, Placement, placement_of
from offload.runtime.submit import Use, announce_write, submit
from offload.runtime.timeline import Task, Timeline, refuse_wait


class _Step(NamedTuple):
    task: Any
    on_host: bool


_begun: contextvars.ContextVar[tuple[object, ...]] = contextvars.ContextVar("begun", default=())
"""Tells a coroutine's captures from those of the others on its thread."""


class Capture:
    """Takes a queue's commands. In their arrays' notes it stands for a queue that never ends."""

    completed = 0

    def __init__(self) -> None:
        self.steps: list[_Step] = []
        self.uses: dict[Allocation, bool] = {}
        self.read_by_host: set[Allocation] = set()
        self.written: dict[int, object] = {}
        self.tables: dict[Table, str] = {}
        """The arrays that were read while it was recorded, each with the name of its reader."""
        self.is_whole = False
        self._thread, self._key = threading.get_ident(), object()

    def is_callers(self) -> bool:
        return self._thread == threading.get_ident() and self._key in _begun.get()

    def add(self, task: Task, uses: Sequence[Use], on_host: bool) -> None:
        if any(write and allocation in self.read_by_host for allocation, write in uses):
            raise LaunchError(
                "this graph writes an array that the host has read in its `with` block, so each "
                "replay would use the first value; compute with the Array itself, or read it "
                "before the block. The host also reads a built kernel's scalars"
            )
        self.steps.append(_Step(task, on_host))
        for allocation, write in uses:
            self.uses[allocation] = write or self.uses.get(allocation, False)
            notes: Any = allocation.writes if write else allocation.reads
            notes[self] = 0

    def __enter__(self) -> None:
        _begun.set((*_begun.get(), self._key))

    def __exit__(self, error_type: type[BaseException] | None, *_: object) -> None:
        self.is_whole = error_type is None
        self.read_by_host.clear()
        _begun.set(tuple(key for key in _begun.get() if key is not self._key))
        for allocation in self.uses:
            for notes in (allocation.reads, allocation.writes):
                notes.pop(self, None)  # type: ignore[call-overload]

    def forget_if_spent(self, notes: object) -> None:
        pass

    def wait_for_memory(self, ticket: int) -> None:
        if self.is_callers():
            refuse_wait()


class _Replay:
    """Commands in a row, as the driver's own graph."""

    def __init__(self, graph: Any, commands: list[Any], timeline: Timeline) -> None:
        self._graph, self._commands, self._timeline = graph, commands, weakref.proxy(timeline)
        self.seconds = math.inf

    def __call__(self, stream: Stream) -> None:
        if (watcher := self._timeline.watcher) is not None:
            watcher.latest = self._timeline.issued + 1
        start = time.perf_counter()
        try:
            stream.launch_graph(self._graph)
        except Fault as fault:
            kernels: list[Any] = [c.kernel for c in self._commands if isinstance(c, Launch)]
            raise kernels[fault.launch].explain(fault) from None
        self.seconds = time.perf_counter() - start


class Graph:
    """Work that is recorded once and replayed at will. Make one with `Queue.capture()`."""

    def __init__(self, queue: Placed, capture: Capture) -> None:
        self._queue, self._capture = queue, capture
        self._built: weakref.WeakKeyDictionary[Timeline, list[_Step]] = weakref.WeakKeyDictionary()
        self._epoch: object = None

    @trace.traced("Graph.launch")
    def launch(self, on: Placed | None = None) -> None:
        """Replay it, asynchronously, on the queue that captured it or another of its device."""
        home = placement_of(self._queue)
        place = home if on is None else placement_of(on) if isinstance(on, Placed) else None
        if place is None or place.timeline is None or place.device is not home.device:
            raise LaunchError(f"this graph runs on a queue of {home.device.term}, not on {on!r}")
        if not self._capture.is_whole:
            raise LaunchError("a graph runs only after its `with` block has ended with no error")
        home.device.check(self)
        for table, name in self._capture.tables.items():
            if not table.is_current:
                raise LaunchError(
                    f"this graph has a table of {name} built in, and that array has changed; "
                    "record the graph again, or give the kernel the array as an argument"
                )
        timeline, uses = place.timeline, list(self._capture.uses.items())
        if self._epoch is not (epoch := home.device.session.epoch):
            self._built, self._epoch = weakref.WeakKeyDictionary(), epoch
        if (outer := timeline.own_capture()) is not None:
            steps = self._capture.steps
            outer.tables.update(self._capture.tables)
        elif (built := self._built.get(timeline)) is not None:
            steps = built
        else:
            steps = self._built[timeline] = _build(self._capture.steps, place, timeline)
        for value in self._capture.written.values():
            announce_write(value, place)
        with timeline.lock:
            for task, on_host in steps:
                task = task._replace(on=place) if isinstance(task, Launch) else task
                submit(place, task, uses, on_host, getattr(task, "seconds", math.inf))

    def __reduce__(self) -> NoReturn:
        raise LaunchError(f"{self!r} belongs to this process; capture it again there")

    def __repr__(self) -> str:
        return (
            f"<Graph of {len(self._capture.steps)} commands on {placement_of(self._queue)[0].term}>"
        )


def capture_of(graph: Graph) -> tuple[Capture, Any]:
    """With the queue that captured it."""
    return graph._capture, graph._queue


def _build(steps: list[_Step], on: Placement, timeline: Timeline) -> list[_Step]:
    """For each queue, since a launch names its queue's record of faults."""
    built: list[_Step] = []
    context, start = on.device.context, 0
    for task, _ in steps:
        if isinstance(task, Launch):
            task.kernel.load_for(task._replace(on=on))
    # Only the host can time each command of its own graph, and then only in sum.
    if trace.enabled() or (timing.is_profiling() and timeline.device_stream is not None):
        return steps
    while start < len(steps):
        graph, count = _record(context, steps[start:], on)
        if count:
            commands = [step.task for step in steps[start : start + count]]
            built.append(_Step(_Replay(graph, commands, timeline), on_host=False))
        built += steps[start + count : start + count + 1]
        start += count + 1
    return built


def _record(context: Context, steps: list[_Step], on: Placement) -> tuple[Any, int]:
    """The driver's graph of as many of the first steps as it takes, and their number."""
    if steps[0].on_host or (capturing := context.begin_capture()) is None:
        return None, 0
    count = 0
    with contextlib.closing(capturing):
        try:
            for task, on_host in steps:
                task = task._replace(on=on) if isinstance(task, Launch) else task
                if on_host or not task.record(capturing):
                    break
                count += 1
        except NotImplementedError:
            pass
        finally:
            graph = capturing.end_capture()
    return graph, count
