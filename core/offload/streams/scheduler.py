"""Gives each event to one stream, and takes it back if that stream's device fails."""

import math
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any

from offload import trace
from offload.errors import BackendError
from offload.streams.lock import PolitelyTakenLock
from offload.streams.policies import Static, Stream
from offload.streams.tally import Tally

Item = tuple[int, Any]
"""An event's index, and the event."""

_LEAST_WINDOW = 256


class Scheduler:
    """`offer` and `is_finished` need the lock."""

    def __init__(self, events: Iterator[Item], policy: Static, tally: Tally) -> None:
        self.lock = PolitelyTakenLock()
        self.policy = policy
        self.tally = tally
        self.parked: list[Callable[[], object]] = []
        """Each is called once, when something has changed."""
        self._is_aborted = False
        self._events = events
        self._ready: deque[Item] = deque()
        self._is_exhausted = False
        self._running = 0
        self._window = max(_LEAST_WINDOW, 16 * len(policy.streams))
        """How far results may run ahead of a slow one, if they must come in order."""

    def offer(self, stream: Stream) -> Item | None:
        ready, tally = self._ready, self.tally
        if stream.is_lost or self._is_aborted:
            return None
        while len(ready) <= self.policy.looks_ahead and not self._is_exhausted:
            if tally.fatal is not None:
                self._is_exhausted = True
                break
            try:
                ready.append(next(self._events))
                tally.read += 1
            except StopIteration:
                self._is_exhausted = True
            except BaseException as error:
                tally.stop(error)
        if not ready or (tally.is_ordered and ready[0][0] >= tally.delivered + self._window):
            return None
        if not self.policy.accepts(stream, len(ready) if self._is_exhausted else math.inf):
            return None
        self._running += 1
        if self.parked:
            self.wake()
        return ready.popleft()

    def is_finished(self) -> bool:
        return self._is_aborted or (self._is_exhausted and not self._ready and not self._running)

    def abort(self, error: BaseException) -> None:
        """A thread has died, and will never settle its event."""
        with self.lock:
            self.tally.stop(error)
            self._is_aborted = True
            self.wake()

    def settle(self, stream: Stream, item: Item, start: float, result: Any, error: Any) -> None:
        end, is_lost = time.perf_counter(), isinstance(error, BackendError)
        if trace.enabled():
            lane = f"stream {stream.number} on {stream.backend}"
            trace.span(f"event {item[0]}", start, end, lane, stream.number + 1)
        if not is_lost:
            self.tally.add(item[0], stream.backend, item[1], result, error)
        with self.lock:
            self._running -= 1
            if is_lost:
                self._ready = deque(sorted([item, *self._ready], key=lambda pair: pair[0]))
                self.lose(stream, error)
            else:
                self.policy.learn(stream, end - start)
            if self.parked:
                self.wake()

    def lose(self, stream: Stream, error: BackendError) -> None:
        device, streams = stream.queue.device, self.policy.streams
        self.tally.report.lost_devices.setdefault(device.info["filter"], str(error))
        for other in streams:
            other.is_lost |= other.queue.device is device
        if all(other.is_lost for other in streams):
            self.tally.stop(error)
            self._is_aborted = True

    def wake(self) -> None:
        waiting, self.parked = self.parked, []
        for wake_one in waiting:
            wake_one()
