"""Times a kernel's schedules where it runs tile by tile. In the cache, others win than outside."""

import functools
import pickle
from collections.abc import Mapping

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
    """For one kind of run. Each run is a trial, and no call here waits."""

    def __init__(self, tuner: TileTuner, kind: str, samples: _Samples) -> None:
        self._tuner, self._kind, self._samples, self._drawn = tuner, kind, samples, 0

    @property
    def is_settled(self) -> bool:
        return self._kind in self._tuner.winners or self._tuner.candidates.has_failed

    def draw(self) -> Code | None:
        """For the next run. None for the first schedule."""
        found, samples = self._tuner.candidates.result or {}, self._samples
        self._drawn = min(samples.lacking(), key=lambda n: len(samples.times[n]), default=0)
        name = self._tuner.winners.get(self._kind, ["", *found][self._drawn])
        return found[name][0] if name in found else None

    def note(self, nanoseconds: int, launches: int) -> None:
        """Of that run's launches."""
        candidates, samples = self._tuner.candidates, self._samples
        if candidates.result is None:
            candidates.note(nanoseconds)
            return
        names = ["", *candidates.result]
        samples.times = samples.times or [[] for _ in names]
        if self._drawn in samples.lacking():
            samples.times[self._drawn].append(nanoseconds // launches)
        if not (samples.lacking() or self.is_settled):
            chosen, samples.wanted = trials.next_round(samples.times, launches)
            if not samples.wanted:
                self._tuner.settle(self._kind, names[chosen])


def _compiled(folder: str, key: str, pickled: bytes) -> _Candidates:
    return _loaded(system.output_of_python(_CHILD, folder, key, "tiles", given=pickled))


def _loaded(codes: bytes) -> _Candidates:
    libraries = {name: Library(code) for name, code in pickle.loads(codes).items()}
    return {name: (describe(each, ENTRY).variants[0], each) for name, each in libraries.items()}
