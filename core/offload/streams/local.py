"""A run's streams in this process: made, fed and ended."""

import functools
import inspect
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple, Protocol

from offload.errors import BackendError, describe
from offload.runtime.device import Device
from offload.streams import engines
from offload.streams.callbacks import result_of
from offload.streams.policies import POLICIES, Stream
from offload.streams.report import Report
from offload.streams.scheduler import Item, Scheduler
from offload.streams.tally import Tally

POLL_SECONDS = 0.1


class Layout(NamedTuple):
    weights: Mapping[str, float]
    counts: Mapping[str, int]
    threads: int
    policy: str

    def new_report(self) -> Report:
        return Report(dict(self.counts), dict.fromkeys(self.counts, 0), self.threads)


class Runner(Protocol):
    """A run's streams, here or on an executor."""

    def feed(self, events: Iterator[Item], tally: Tally) -> None: ...
    def restart(self) -> None: ...
    def end(self, tally: Tally) -> None: ...


class Conditions:
    """What `prepare_device` gave for each device. The threads of a worker share it."""

    def __init__(self, prepare: Callable[[Device], Any] | None) -> None:
        self._prepare, self._lock = prepare, threading.Lock()
        self._prepared: dict[Device, Any] = {}

    def arguments_for(self, device: Device) -> tuple[Any, ...]:
        if self._prepare is None:
            return ()
        with self._lock:
            if device not in self._prepared:
                self._prepared[device] = result_of(self._prepare(device))
            return (self._prepared[device],)


class LocalStreams:
    def __init__(
        self, layout: Layout, devices: Mapping[str, list[Device]], report: Report, rank: int = 0
    ) -> None:
        """Streams take devices in turn, from where the node's worker before `rank` left off."""
        self._layout, self._report = layout, report
        places = [
            (name, devices[name][turn % len(devices[name])])
            for name, count in layout.counts.items()
            for turn in range(rank * count, (rank + 1) * count)
        ]
        self._streams = [Stream(n, name, device.queue()) for n, (name, device) in enumerate(places)]
        self._policy = POLICIES[layout.policy](self._streams, layout.weights)
        self._loops: list[Any] = []

    def start(self, make: Callable[..., Any], conditions: Conditions) -> None:
        self._make, self._conditions = make, conditions
        self._make_instances()
        alive = (stream.instance for stream in self._streams if not stream.is_lost)
        if all(inspect.iscoroutinefunction(instance.process) for instance in alive):
            import asyncio  # slow to import, and only such a class needs it

            count = min(self._layout.threads, len(self._streams))
            self._loops = [asyncio.new_event_loop() for _ in range(count)]

    def restart(self) -> None:
        """Replaces the instances that have an `end`, so that the events so far are in no result."""
        discarded = Tally(self._layout.new_report())
        self._end_instances(discarded)
        if discarded.fatal is not None:
            raise discarded.fatal
        self._make_instances()

    def _make_instances(self) -> None:
        for stream in self._streams:
            if stream.instance is not None or stream.is_lost:
                continue
            try:
                prepared = self._conditions.arguments_for(stream.queue.device)
                stream.instance = result_of(self._make(stream.queue, *prepared))
            except BackendError as error:
                stream.is_lost = True
                self._report.lost_devices.setdefault(stream.queue.device.info["filter"], str(error))
                if all(other.is_lost for other in self._streams):
                    raise

    def feed(self, events: Iterator[Item], tally: Tally) -> None:
        """Returns when the input ends or the tally has stopped, and the streams have drained."""
        scheduler, report = Scheduler(events, self._policy, tally), tally.report
        ended = [threading.Event() for _ in range(min(self._layout.threads, len(self._streams)))]
        go = threading.Event()  # the clock starts when every thread has
        for work, end in zip(self._work(scheduler, len(ended)), ended, strict=True):
            arguments = (work, scheduler, go, end)
            threading.Thread(None, _guarded, "offload-stream", arguments, daemon=True).start()
        start, cpu_start = time.perf_counter(), time.process_time()
        try:
            go.set()
            for end in ended:
                while not end.wait(POLL_SECONDS):
                    tally.show_progress(time.perf_counter() - start)
        except BaseException as error:  # from a signal's handler
            tally.stop(error)
            go.set()
            for end in ended:
                while not end.wait(POLL_SECONDS):  # on Windows, only so can Ctrl-C come again
                    pass
        report.seconds = time.perf_counter() - start
        report.cpu_seconds = time.process_time() - cpu_start

    def _work(self, scheduler: Scheduler, count: int) -> list[Callable[[], None]]:
        if not self._loops:
            return [
                functools.partial(engines.call_streams, scheduler, deque(self._streams))
            ] * count
        return [
            functools.partial(engines.await_streams, scheduler, self._streams[number::count], loop)
            for number, loop in enumerate(self._loops)
        ]

    def end(self, tally: Tally) -> None:
        self._end_instances(tally)
        for loop in (*self._loops, *(stream.loop for stream in self._streams)):
            if loop is not None and not loop.is_running():
                loop.close()

    def _end_instances(self, tally: Tally) -> None:
        """Every one is ended, whatever another raises."""
        for stream in self._streams:
            if (end := getattr(stream.instance, "end", None)) is None:
                continue
            stream.instance = None
            try:
                value = result_of(end())
                if not stream.is_lost:  # what it has queued may yet fill in its value, or fail
                    stream.queue.synchronize()
                tally.add_end(value)
            except BaseException as error:
                if stream.is_lost and isinstance(error, Exception):
                    lost, term = tally.report.lost_devices, stream.queue.device.info["filter"]
                    missing = f"the results lack stream {stream.number}, whose end() raised"
                    lost[term] = f"{lost.get(term, 'it was lost')}; {missing} {describe(error)}"
                else:
                    tally.stop(error)


def _guarded(
    work: Callable[[], None], scheduler: Scheduler, go: threading.Event, end: threading.Event
) -> None:
    try:
        go.wait()
        work()
    except BaseException as error:
        scheduler.abort(error)
    finally:
        end.set()
