"""A run on an executor: batches of events, each of which can be done again."""

import contextlib
import itertools
import os
import time
from collections.abc import Callable, Iterator
from concurrent import futures
from typing import Any, NamedTuple

from offload.runtime.device import Device
from offload.streams.executors.worker import Done, Job, forget_runs, run_batch
from offload.streams.local import POLL_SECONDS, Layout
from offload.streams.scheduler import Item
from offload.streams.tally import Tally

_BATCH_SECONDS = 0.25
_LARGEST_BATCH = 1 << 13
_MOST_DEATHS = 4
_MOST_REFUSALS = 8
"""Of one batch, beyond one by each worker, while no other gets done."""
_DEATHS = ("KilledWorker", "CancelledError", "FutureCancelledError")

_CLIENT, _numbers, _running = os.urandom(8).hex(), itertools.count(), set[int]()


class _Batch(NamedTuple):
    items: list[Item]
    deaths: int = 0
    refusals: int = 0


class RemoteStreams:
    def __init__(
        self,
        executor: Any,
        make: Callable[..., Any],
        prepare: Callable[[Device], Any] | None,
        layout: Layout,
    ) -> None:
        self._dask = executor if hasattr(executor, "get_executor") else None
        self._dask = self._dask or getattr(executor, "_client", None)
        self._given = self._executor = executor
        self._job = Job(f"{_CLIENT}:{os.getpid()}", next(_numbers), make, prepare, layout)
        self._size = self._least_size = sum(layout.counts.values())
        self._flying: dict[futures.Future[Done], _Batch] = {}
        self._refused: list[_Batch] = []
        self._broken: dict[str, BaseException] = {}
        self._ranks: dict[str, int] = {}
        self._workers = 1
        _running.add(self._job.number)

    def feed(self, events: Iterator[Item], tally: Tally) -> None:
        start, is_reading = time.perf_counter(), True
        while self._flying or self._refused or (is_reading and tally.fatal is None):
            try:
                capacity = self._survey()
                self._retry(tally)
                while is_reading and tally.fatal is None and self._has_room(capacity, tally):
                    is_reading = self._read(events, tally)
                done = futures.wait(self._flying, POLL_SECONDS, futures.FIRST_COMPLETED).done
                for future in done:
                    self._collect(future, tally)
                tally.show_progress(time.perf_counter() - start)
            except BaseException as error:
                if tally.fatal is not None:
                    raise
                tally.stop(error)

    def restart(self) -> None:
        """Each batch has new streams anyway."""

    def end(self, tally: Tally) -> None:
        for future in self._flying:
            future.cancel()
        _running.discard(self._job.number)
        this_run = (self._job.client, [self._job.number])
        forget_runs(*this_run)
        if self._dask is not None and self._job.prepare is not None and not self._flying:
            with contextlib.suppress(Exception):  # a cluster that is gone keeps nothing
                self._dask.run(forget_runs, *this_run, on_error="ignore")

    def _survey(self) -> int:
        """Looks at the workers. Returns how many batches to keep in flight: two for each."""
        if self._dask is None:
            self._workers = int(getattr(self._given, "_max_workers", 4))
            sound = self._workers - len(self._broken)
        else:
            threads = self._dask.nthreads()
            self._workers, self._ranks = len(threads), _ranked(threads, self._ranks)
            usable = [address for address in threads if address not in self._broken]
            sound = sum(threads[address] for address in usable)
            if self._given is self._dask:
                only = {"workers": usable, "allow_other_workers": True}
                is_choosy = usable and self._broken
                self._executor = self._dask.get_executor(pure=False, **only if is_choosy else {})
        # With none left, each gets another chance.
        set_aside = frozenset(self._broken if sound > 0 else ())
        self._job = self._job._replace(
            oldest_running=min(_running.copy()), ranks=self._ranks, set_aside=set_aside
        )
        return 2 * max(sound, 1)

    def _has_room(self, capacity: int, tally: Tally) -> bool:
        is_far_ahead = bool(self._flying) and tally.backlog > 4 * _LARGEST_BATCH
        return len(self._flying) + len(self._refused) < capacity and not is_far_ahead

    def _read(self, events: Iterator[Item], tally: Tally) -> bool:
        """Submits a batch. Returns whether more may follow."""
        items: list[Item] = []
        try:
            try:
                tally.waits_for_input = True
                items.extend(itertools.islice(events, self._size))
            finally:
                tally.waits_for_input = False
                tally.read += len(items)
        except BaseException as error:
            tally.stop(error)
        if items:
            self._submit(_Batch(items), tally)
        return len(items) == self._size

    def _submit(self, batch: _Batch, tally: Tally) -> None:
        try:
            self._flying[self._executor.submit(run_batch, self._job, batch.items)] = batch
        except Exception as error:
            tally.stop(error)

    def _retry(self, tally: Tally) -> None:
        """A batch that was refused too often waits for a sign that some worker is sound."""
        refused, self._refused = self._refused, []
        for batch in refused:
            if batch.refusals < _MOST_REFUSALS + self._workers:
                self._submit(batch, tally)
            else:
                self._refused.append(batch)
        if self._refused and not self._flying:
            self._refused.clear()
            tally.stop([*self._broken.values()][-1])

    def _collect(self, future: "futures.Future[Done]", tally: Tally) -> None:
        batch = self._flying.pop(future)
        try:
            done = future.result()
        except Exception as error:
            has_died = any(kind.__name__ in _DEATHS for kind in type(error).__mro__)
            if has_died and batch.deaths + 1 < _MOST_DEATHS:
                self._submit(batch._replace(deaths=batch.deaths + 1), tally)
            else:
                tally.stop(error)
            return
        if done.is_refused:
            if done.failure.error is not None:
                self._broken[done.worker] = done.failure.error
                tally.report.lost_devices[f"the worker {done.worker}"] = str(done.failure.error)
            self._refused.append(batch._replace(refusals=batch.refusals + 1))
            return
        self._refused = [waiting._replace(refusals=0) for waiting in self._refused]
        self._account(dict(batch.items), done, tally)
        seconds = max(_BATCH_SECONDS, 10 * done.seconds_to_start)
        wanted = len(batch.items) * min(seconds / max(done.report.seconds, 1e-6), 4)
        self._size = max(self._least_size, int(min(wanted, _LARGEST_BATCH)))

    def _account(self, given: dict[int, Any], done: Done, tally: Tally) -> None:
        for index, backend, (result, raised) in done.outcomes:
            tally.add(index, backend, given[index], result, raised)
        if done.failure.error is not None:
            tally.stop(done.failure.error)
        for value, raised in done.ends:
            if raised is None:
                tally.add_end(value)
            else:
                tally.stop(raised)
        tally.report.lost_devices |= done.report.lost_devices
        tally.report.cpu_seconds += done.report.cpu_seconds


def _ranked(addresses: dict[str, int], before: dict[str, int]) -> dict[str, int]:
    """Each worker keeps its number, and a new one takes the lowest that is free on its node."""
    ranks = {address: before[address] for address in addresses if address in before}
    taken = {(address.rpartition(":")[0], rank) for address, rank in ranks.items()}
    for address in sorted(addresses.keys() - ranks.keys()):
        node = address.rpartition(":")[0]
        ranks[address] = next(n for n in itertools.count() if (node, n) not in taken)
        taken.add((node, ranks[address]))
    return ranks
