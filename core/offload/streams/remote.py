"""A run on an executor: batches of events, each of which can be done again."""

import itertools
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any, NamedTuple

from offload.errors import NoDeviceError
from offload.runtime.selection import devices
from offload.streams.local import POLL_SECONDS, Layout, LocalStreams, Progress
from offload.streams.report import Report, Tally
from offload.streams.scheduler import Item
from offload.streams.weights import split

_BATCH_SECONDS = 0.25
_LARGEST_BATCH = 1 << 13
_MOST_ATTEMPTS = 4
_LOSSES = (
    "KilledWorker",
    "CancelledError",
    "FutureCancelledError",
    "BackendError",
    "NoDeviceError",
)

Outcome = tuple[int, str, Any, Exception | None]
"""An event's index and backend, and its result or what it raised."""


class _Done(NamedTuple):
    outcomes: list[Outcome]
    report: Report
    seconds_to_start: float


class _Keeper(Tally):
    """Keeps the outcomes for the process that validates them."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.outcomes: list[Outcome] = []

    def add(
        self, index: int, backend: str, event: Any, result: Any, error: Exception | None
    ) -> None:
        self.outcomes.append((index, backend, result, error))


def _run_batch(make: Callable[..., Any], layout: Layout, batch: list[Item]) -> _Done:
    """On a worker, whose devices and compiled kernels last from batch to batch."""
    began = time.perf_counter()
    # A worker shares its streams among those of the backends that it has.
    here = {name: _devices(name) for name, weight in layout.weights.items() if weight}
    weights = {name: layout.weights[name] for name, found in here.items() if found}
    if not weights:
        raise NoDeviceError(f"a worker has no device for any of {', '.join(here)}")
    counts = [layout.counts[name] for name in weights]
    if layout.policy != "slots":
        counts = split(weights, sum(layout.counts.values()))
    layout = layout._replace(weights=weights, counts=dict(zip(weights, counts, strict=True)))
    keeper = _Keeper(layout.new_report())
    streams = LocalStreams(layout, here, keeper.report)
    try:
        streams.start(make)
        seconds_to_start = time.perf_counter() - began
        streams.feed(iter(batch), keeper)
    finally:
        failure = streams.end()
    if (error := keeper.fatal or failure) is not None:
        raise error
    return _Done(keeper.outcomes, keeper.report, seconds_to_start)


def _devices(name: str) -> list[Any]:
    try:
        return list(devices(name))
    except NoDeviceError:
        return []


class RemoteStreams:
    def __init__(self, executor: Any, make: Callable[..., Any], layout: Layout) -> None:
        is_dask = hasattr(executor, "get_executor")
        self._executor = executor.get_executor(pure=False) if is_dask else executor
        self._make, self._layout = make, layout
        self._size = sum(layout.counts.values())

    def _capacity(self) -> int:
        """Batches in flight: two for each worker."""
        client = getattr(self._executor, "_client", None)
        workers = (
            sum(client.nthreads().values())
            if client
            else getattr(self._executor, "_max_workers", 4)
        )
        return 2 * max(int(workers), 1)

    def feed(self, events: Iterator[Item], tally: Tally, progress: Progress | None = None) -> None:
        flying: dict[futures.Future[_Done], tuple[list[Item], int]] = {}
        start, is_reading, stop = time.perf_counter(), True, None
        while flying or is_reading:
            try:
                capacity = self._capacity()
                while (
                    is_reading and len(flying) < capacity and not self._is_far_ahead(flying, tally)
                ):
                    batch: list[Item] = []
                    try:
                        batch.extend(itertools.islice(events, self._size))
                    except (Exception, KeyboardInterrupt) as error:
                        stop = error
                    is_reading = len(batch) == self._size and stop is None
                    if batch:
                        flying[self._submit(batch)] = (batch, 1)
                for future in futures.wait(flying, POLL_SECONDS, futures.FIRST_COMPLETED).done:
                    self._collect(future, flying, tally)
                is_reading &= tally.fatal is None
                tally.report.seconds = time.perf_counter() - start
                if progress is not None:
                    progress(tally.report)
            except KeyboardInterrupt as interrupt:
                if isinstance(stop, KeyboardInterrupt):  # a second one leaves at once
                    raise
                is_reading, stop = False, interrupt
        tally.fatal = tally.fatal or stop

    def _is_far_ahead(self, flying: Any, tally: Tally) -> bool:
        return bool(flying) and tally.backlog > 4 * _LARGEST_BATCH

    def _submit(self, batch: list[Item]) -> "futures.Future[_Done]":
        future: futures.Future[_Done] = self._executor.submit(
            _run_batch, self._make, self._layout, batch
        )
        return future

    def _collect(self, future: Any, flying: Any, tally: Tally) -> None:
        batch, attempts = flying.pop(future)
        try:
            outcomes, theirs, seconds_to_start = future.result()
        except (Exception, futures.CancelledError) as error:
            is_loss = any(kind.__name__ in _LOSSES for kind in type(error).__mro__)
            if is_loss and attempts < _MOST_ATTEMPTS:
                flying[self._submit(batch)] = (batch, attempts + 1)
            else:
                tally.fatal = tally.fatal or error
            return
        given, report = dict(batch), tally.report
        for index, backend, result, raised in outcomes:
            tally.add(index, backend, given[index], result, raised)
        report.ends += theirs.ends
        report.lost_devices |= theirs.lost_devices
        report.cpu_seconds += theirs.cpu_seconds
        wanted = max(_BATCH_SECONDS, 10 * seconds_to_start) * len(batch) / max(theirs.seconds, 1e-6)
        self._size = max(
            sum(self._layout.counts.values()), int(min(wanted, 4 * len(batch), _LARGEST_BATCH))
        )
