"""A run's streams in this process: made, fed and ended."""

import functools
import inspect
import itertools
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Mapping
from typing import Any, NamedTuple

from offload.errors import BackendError
from offload.runtime.device import Device
from offload.streams import engines
from offload.streams.policies import POLICIES, Stream
from offload.streams.report import Report, Tally
from offload.streams.scheduler import Item, Scheduler

Progress = Callable[[Report], object]

POLL_SECONDS = 0.1


class Layout(NamedTuple):
    weights: Mapping[str, float]
    counts: Mapping[str, int]
    threads: int
    policy: str

    def new_report(self) -> Report:
        return Report(dict(self.counts), dict.fromkeys(self.counts, 0), self.threads)


class LocalStreams:
    def __init__(self, layout: Layout, devices: Mapping[str, list[Device]], report: Report) -> None:
        self._layout, self._report = layout, report
        places = [
            (name, device)
            for name, count in layout.counts.items()
            for device in itertools.islice(itertools.cycle(devices[name]), count)
        ]
        self._streams = [Stream(n, name, device.queue()) for n, (name, device) in enumerate(places)]
        self._policy = POLICIES[layout.policy](self._streams, layout.weights)
        self._loops: list[Any] = []

    def start(self, make: Callable[..., Any]) -> None:
        for stream in self._streams:
            try:
                stream.instance = make(stream.queue)
            except BackendError as error:
                stream.is_lost = True
                self._report.lost_devices.setdefault(stream.queue.device._term, str(error))
                if all(other.is_lost for other in self._streams):
                    raise
        first = next(stream.instance for stream in self._streams if not stream.is_lost)
        if inspect.iscoroutinefunction(first.process):
            import asyncio  # slow to import, and only such a class needs it

            count = min(self._layout.threads, len(self._streams))
            self._loops = [asyncio.new_event_loop() for _ in range(count)]

    def feed(self, events: Iterator[Item], tally: Tally, progress: Progress | None = None) -> None:
        """Returns when the input ends or the tally says to stop. Ctrl-C drains first."""
        scheduler, report = Scheduler(events, self._policy, tally), tally.report
        ended = [threading.Event() for _ in range(min(self._layout.threads, len(self._streams)))]
        go = threading.Event()  # no event starts until Ctrl-C would drain it
        for work, end in zip(self._work(scheduler, len(ended)), ended, strict=True):
            arguments = (work, scheduler, go, end)
            threading.Thread(None, _guarded, "offload-stream", arguments, daemon=True).start()
        start, cpu_start = time.perf_counter(), time.process_time()
        try:
            go.set()
            for end in ended:
                while not end.wait(POLL_SECONDS):
                    report.seconds = time.perf_counter() - start
                    if progress is not None:
                        progress(report)
        except BaseException as interrupt:
            scheduler.stop_reading()
            go.set()
            for end in ended:  # a second Ctrl-C leaves at once
                end.wait()
            tally.fatal = tally.fatal or interrupt
        report.seconds = time.perf_counter() - start
        report.cpu_seconds = time.process_time() - cpu_start
        tally.fatal = tally.fatal or scheduler.input_error

    def _work(self, scheduler: Scheduler, count: int) -> list[Callable[[], None]]:
        if not self._loops:
            return [
                functools.partial(engines.call_streams, scheduler, deque(self._streams))
            ] * count
        return [
            functools.partial(engines.await_streams, scheduler, self._streams[number::count], loop)
            for number, loop in enumerate(self._loops)
        ]

    def end(self) -> Exception | None:
        """Every stream is ended, whatever one of them raises. Returns the first error."""
        failure = None
        for stream in self._streams:
            if (end := getattr(stream.instance, "end", None)) is not None:
                try:
                    self._report.ends.append(_result_of(end()))
                except Exception as error:
                    failure = failure or (None if stream.is_lost else error)
        for loop in self._loops:
            if not loop.is_running():
                loop.close()
        return failure


def _result_of(value: Any) -> Any:
    if not inspect.iscoroutine(value):
        return value
    import asyncio
    from concurrent.futures import ThreadPoolExecutor

    with ThreadPoolExecutor(1) as pool:  # a notebook's own thread runs a loop already
        return pool.submit(asyncio.run, value).result()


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
