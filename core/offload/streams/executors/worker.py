"""What an executor's worker does with a batch of events."""

import multiprocessing
import os
import re
import socket
import sys
import threading
import time
from collections.abc import Callable, Collection, Mapping
from typing import Any, NamedTuple

from offload.errors import BackendError, NoDeviceError
from offload.ranks import local_rank
from offload.runtime.device import Device
from offload.runtime.selection import devices
from offload.streams.executors.parcels import Parcel
from offload.streams.local import Conditions, Layout, LocalStreams
from offload.streams.report import Report
from offload.streams.scheduler import Item
from offload.streams.tally import Tally
from offload.streams.weights import split

_SECONDS_ASIDE = 0.25


class Job(NamedTuple):
    """What the batches of a run share."""

    client: str
    number: int
    """Of the run, among those of the client."""
    make: Callable[..., Any]
    prepare: Callable[[Device], Any] | None
    layout: Layout
    oldest_running: int = 0
    ranks: Mapping[str, int] = {}
    """Each of dask's workers, with its number among those of its node."""
    set_aside: Collection[str] = ()


class Done(NamedTuple):
    worker: str
    outcomes: list[tuple[int, str, Parcel]]
    """Each event's index and backend, and its result or what it raised."""
    ends: list[Parcel]
    failure: Parcel
    report: Report
    is_refused: bool = False
    """Whether the batch must go to another worker."""
    seconds_to_start: float = 0.0


class _Keeper(Tally):
    """Keeps the outcomes for the process that validates them."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.outcomes: list[tuple[int, str, Parcel]] = []

    def add(
        self, index: int, backend: str, event: Any, result: Any, error: BaseException | None
    ) -> None:
        self.outcomes.append((index, backend, Parcel(result, error)))


_runs: dict[tuple[str, int], tuple[Conditions, dict[int, int]]] = {}
"""What this process keeps from batch to batch: conditions, and a number for each thread."""


def forget_runs(client: str, is_over: Collection[int]) -> None:
    for key in list(_runs):
        if key[0] == client and key[1] in is_over:
            _runs.pop(key, None)


def run_batch(job: Job, batch: list[Item]) -> Done:
    """It raises nothing: an executor that cannot unpickle an exception breaks, or hangs."""
    began, name, keeper = time.perf_counter(), _name(), _Keeper(job.layout.new_report())
    if name in job.set_aside:
        time.sleep(_SECONDS_ASIDE)  # a worker that is idle is given every batch
        return Done(name, [], [], Parcel(None), keeper.report, is_refused=True)
    forget_runs(job.client, range(job.oldest_running))
    conditions, threads = _runs.setdefault((job.client, job.number), (Conditions(job.prepare), {}))
    rank = job.ranks.get(name, _process_number())
    rank += threads.setdefault(threading.get_ident(), len(threads))
    streams, seconds_to_start = None, 0.0
    try:
        streams = LocalStreams(*_with_devices_here(job.layout), keeper.report, rank)
        streams.start(job.make, conditions)
        seconds_to_start = time.perf_counter() - began
        streams.feed(iter(batch), keeper)
    except BaseException as error:
        keeper.stop(error)
    if streams is not None:
        streams.end(keeper)
    ends, keeper.report.ends = list(map(Parcel, keeper.report.ends)), []
    failure = Parcel(None, keeper.fatal)
    if isinstance(keeper.fatal, BackendError | NoDeviceError):
        return Done(name, [], [], failure, keeper.report, is_refused=True)
    return Done(name, keeper.outcomes, ends, failure, keeper.report, False, seconds_to_start)


def _name() -> str:
    try:
        return str(sys.modules["distributed"].get_worker().address)
    except (KeyError, ValueError):
        return f"{socket.gethostname()}:{threading.get_native_id()}"


def _process_number() -> int:
    """A pool and MPI number their processes in a row, and other launchers' ids mostly are so."""
    if number := re.search(r"\d+$", multiprocessing.current_process().name):
        return int(number[0])
    return rank.number if (rank := local_rank()) else os.getpid()


def _with_devices_here(layout: Layout) -> tuple[Layout, dict[str, list[Device]]]:
    """A worker shares its streams among those of the backends that it has."""
    here = {name: _devices(name) for name, weight in layout.weights.items() if weight}
    weights = {name: layout.weights[name] for name, found in here.items() if found}
    if not weights:
        raise NoDeviceError(f"a worker has no device for any of {', '.join(here)}")
    counts = [layout.counts[name] for name in weights]
    if layout.policy != "slots":
        counts = split(weights, sum(layout.counts.values()))
    return layout._replace(weights=weights, counts=dict(zip(weights, counts, strict=True))), here


def _devices(name: str) -> list[Device]:
    try:
        return list(devices(name))
    except NoDeviceError:
        return []
