"""Policies: which stream gets the next event. The scheduler's lock is held in every method."""

import math
from collections import deque
from collections.abc import Mapping, Sequence
from typing import Any

from offload.runtime.queue import Queue

_MOST_LOOKED_AHEAD = 512
_SMOOTHING = 0.25


class Stream:
    """One instance of the user's class, on one device."""

    def __init__(self, number: int, backend: str, queue: Queue) -> None:
        self.number, self.backend, self.queue = number, backend, queue
        self.instance: Any = None
        self.is_lost = False
        self.loop: Any = None
        """Its own event loop, if a plain function of it has returned a coroutine."""


class Static:
    """Whichever stream is free takes it."""

    looks_ahead = 0
    """How many events it wants to see coming."""

    def __init__(self, streams: Sequence[Stream], weights: Mapping[str, float]) -> None:
        self.streams = streams

    def preferred(self, idle: deque[Stream]) -> Sequence[Stream]:
        """The free streams, in the order in which they are asked."""
        return idle

    def accepts(self, stream: Stream, left: float) -> bool:
        """`left` counts the events still to be given out. It is infinite until the end is seen."""
        return True

    def learn(self, stream: Stream, seconds: float) -> None:
        pass


class Slots(Static):
    """The first backend with a free stream takes it."""

    def preferred(self, idle: deque[Stream]) -> Sequence[Stream]:
        return sorted(idle, key=lambda stream: stream.number)


class RoundRobin(Static):
    """The backends take turns, as often as their weights say."""

    def __init__(self, streams: Sequence[Stream], weights: Mapping[str, float]) -> None:
        super().__init__(streams, weights)
        self._weights = weights
        self._taken = dict.fromkeys(weights, 0)

    def accepts(self, stream: Stream, left: float) -> bool:
        alive = dict.fromkeys(s.backend for s in self.streams if not s.is_lost)
        turn = min(alive, key=lambda name: (self._taken[name] + 0.5) / self._weights[name])
        self._taken[turn] += turn == stream.backend
        return turn == stream.backend


class Adaptive(Static):
    """The fastest free stream takes it. Near the end, a slow one leaves it to the fast."""

    def __init__(self, streams: Sequence[Stream], weights: Mapping[str, float]) -> None:
        super().__init__(streams, weights)
        self._seconds = dict.fromkeys(streams, 0.0)
        self._samples = dict.fromkeys(streams, 0)

    def preferred(self, idle: deque[Stream]) -> Sequence[Stream]:
        # A first event may compile kernels, so each stream gets a second chance.
        return sorted(idle, key=lambda stream: self._seconds[stream] * (self._samples[stream] > 1))

    def accepts(self, stream: Stream, left: float) -> bool:
        if left == math.inf:
            return True
        own = self._seconds[stream]
        faster = [
            t for other, t in self._seconds.items() if 0 < t < own / 1.5 and not other.is_lost
        ]
        return not faster or own < left / sum(1 / t for t in faster) + min(faster)

    def learn(self, stream: Stream, seconds: float) -> None:
        self._samples[stream] += 1
        share = 1 if self._samples[stream] <= 2 else _SMOOTHING
        self._seconds[stream] += share * (max(seconds, 1e-9) - self._seconds[stream])
        if self._samples[stream] <= 2 or self._samples[stream] % 16 == 0:
            known = [t for t in self._seconds.values() if t]
            # What all the streams get through while the slowest does one.
            self.looks_ahead = min(
                math.ceil(sum(max(known) / t for t in known)), _MOST_LOOKED_AHEAD
            )


POLICIES = {"static": Static, "round-robin": RoundRobin, "slots": Slots, "adaptive": Adaptive}
