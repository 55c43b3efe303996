"""Times a kernel's schedules where it runs tile by tile, in the cache. There another may win."""

from collections.abc import Callable, Mapping

from offload_host.description import Code
from offload_host.tuning import trials


class TileTrials:
    """For one kind of launch. Each run of its launches is a trial. No call here waits."""

    def __init__(
        self, candidates: Callable[[int], Mapping[int, Code] | None], settled: Callable[[], None]
    ) -> None:
        """`candidates` is told the nanoseconds of each run, until it has them, by their numbers."""
        self._ask, self._settled = candidates, settled
        self.winner: tuple[int, Code | None] | None = None
        self._codes: list[tuple[int, Code | None]] = [(0, None)]
        self._samples: list[list[int]] = []
        self._wanted: Mapping[int, int] = {}

    @classmethod
    def won_by(cls, number: int, code: Code | None) -> "TileTrials":
        found = cls(lambda _: None, lambda: None)
        found.winner = number, code
        return found

    def draw(self) -> tuple[int, Code | None, bool]:
        """Which trial this is, its code unless that is the first schedule's, and whether it won."""
        if self.winner is not None:
            return 0, self.winner[1], True
        lacking = [n for n, count in self._wanted.items() if len(self._samples[n]) < count]
        trial = min(lacking, key=lambda n: len(self._samples[n]), default=0)
        return trial, self._codes[trial][1], False

    def note(self, trial: int, each: int, total: int) -> None:
        """With the nanoseconds of a usual launch in the run, and of them all."""
        if not self._samples:
            if (found := self._ask(total)) is None:
                return
            self._codes = [(0, None), *found.items()]
            self._samples = [[] for _ in self._codes]
        elif len(self._samples[trial]) < self._wanted.get(trial, 0):
            self._samples[trial].append(each)
        is_over = all(len(self._samples[n]) >= count for n, count in self._wanted.items())
        if is_over and self.winner is None:
            chosen, self._wanted = trials.next_round(self._samples, total // max(each, 1))
            if not self._wanted:
                self.winner = self._codes[chosen]
                self._settled()
