"""Times a kernel's schedules where it runs tile by tile. In the cache, others win than outside."""

import functools
import pickle
from collections.abc import Mapping, Sequence

from offload import system
from offload.backend import Grid
from offload.backend.loader import Library
from offload.backend.target import ENTRY
from offload.cache import Entry, cache_in
from offload.trace import log
from offload_host import abi
from offload_host.description import Code, describe
from offload_host.tuning import trials
from offload_host.tuning.background import Background
from offload_host.tuning.recipe import Recipe

_CHILD = "offload_host.tuning.compile_candidates"
_NEVER = 1 << 60
"""The time of a schedule that got no turn, in a run of few tiles."""

_Candidates = dict[str, tuple[Code, Library]]


class TileTuner:
    def __init__(self, digest: str, recipe: Recipe, machine: str, folder: str) -> None:
        self._size_words, self._cache = recipe.size_words, cache_in(folder)
        key = f"schedules in tiles {digest}"
        self._winners_key = f"{key} {machine}"
        known, codes = self._cache.get(self._winners_key), self._cache.get(key)
        make = functools.partial(_compiled, folder, key, recipe.pickled)
        self.candidates = Background(make, codes and _loaded(codes.code))
        self.winners: dict[str, str] = dict(known.metadata) if known and codes else {}
        """For each kind of run that is settled, the schedule in words, or "" for the first."""
        self._trials: dict[str, _Samples] = {}

    def trials(self, grid: Grid, arguments: bytes, launches: int) -> "TileTrials | None":
        """For a run that has so many launches like this one."""
        words = memoryview(arguments).cast("q")
        sizes = (launches, *grid.shape, *(words[at] for at in self._size_words))
        kind = str([size.bit_length() for size in sizes])
        if kind not in self._trials and len(self._trials) >= abi.MOST_KINDS:
            return None
        return TileTrials(self, kind, self._trials.setdefault(kind, _Samples()))

    def settle(self, kind: str, name: str) -> None:
        log("%s wins in tiles", name or "the first schedule")
        self.winners[kind] = name
        self._cache.put(self._winners_key, Entry(b"", dict(self.winners)))


class _Samples:
    def __init__(self) -> None:
        self.times: list[list[int]] = []
        self.wanted: Mapping[int, int] = {}

    def lacking(self) -> list[int]:
        return [n for n, count in self.wanted.items() if len(self.times[n]) < count]


class TileTrials:
    """For one kind of run, whose tiles take the schedules in turn. No call here waits."""

    def __init__(self, tuner: TileTuner, kind: str, samples: _Samples) -> None:
        self._tuner, self._kind, self._samples = tuner, kind, samples
        self._drawn = [0]

    @property
    def is_settled(self) -> bool:
        return self._kind in self._tuner.winners or self._tuner.candidates.has_failed

    def draw(self) -> list[Code | None]:
        """For the next run. None stands for the first schedule."""
        found, winner = self._tuner.candidates.result or {}, self._tuner.winners.get(self._kind)
        self._drawn = self._samples.lacking() or [0]
        names = [["", *found][n] for n in self._drawn] if winner is None else [winner]
        return [found[name][0] if name in found else None for name in names]

    def note(self, nanoseconds: Sequence[int], rows: Sequence[int]) -> None:
        """What each of those took in that run, and for how many rows."""
        candidates, samples, count = self._tuner.candidates, self._samples, len(self._drawn)
        if candidates.result is None:
            candidates.note(nanoseconds[0])
            return
        names, all_rows = ["", *candidates.result], sum(rows[:count])
        samples.times = samples.times or [[] for _ in names]
        if self._drawn == samples.lacking():
            for number, spent, own in zip(self._drawn, nanoseconds, rows, strict=False):
                samples.times[number].append(spent * all_rows // own if own else _NEVER)
        if not (samples.lacking() or self.is_settled):
            chosen, samples.wanted = trials.next_round(samples.times)
            if not samples.wanted:
                self._tuner.settle(self._kind, names[chosen])


def _compiled(folder: str, key: str, pickled: bytes) -> _Candidates:
    return _loaded(system.output_of_python(_CHILD, folder, key, "tiles", given=pickled))


def _loaded(codes: bytes) -> _Candidates:
    libraries = {name: Library(code) for name, code in pickle.loads(codes).items()}
    return {name: (describe(each, ENTRY).variants[0], each) for name, each in libraries.items()}
