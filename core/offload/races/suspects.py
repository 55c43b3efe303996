"""For `offload check`: the accesses that must be watched, since no proof clears them of a race."""

import itertools
import math
from collections.abc import Hashable, Iterable, Mapping, Sequence
from typing import Any

import numpy as np

from offload.backend import Grid
from offload.races.conflicts import Meetings, Pair, are_unordered, pairs_of
from offload.races.evaluation import Launch
from offload.races.footprint import READ
from offload.races.judge import Judge, Verdict, own_their_memory
from offload.races.placement import Footing

_MOST_EFFORT, _EFFORT_OF_A_LAUNCH = 600_000, 200
"""In the solver's constraints: a few seconds. After that, whatever is in doubt is watched."""


class SuspiciousJudge(Judge):
    """Beside the atomic updates, its versions name the watched accesses, as `~number`."""

    def __init__(self, plain: Judge) -> None:
        super().__init__(*plain.made_from)
        self.footprint = self._survey.footprint
        self._watched: frozenset[int] = frozenset()
        """It only grows, so that there are few versions."""
        self._doubts: dict[Hashable, list[Pair]] = {}
        self._cleared: set[Hashable] = set()
        self._effort = 0

    def decide(self, grid: Grid, values: Sequence[Any]) -> Verdict:
        verdict = super().decide(grid, values)
        if verdict.race is not None or math.prod(grid.shape + (grid.group or ())) <= 1:
            return verdict
        arrays = [values[place] for place in self._places]
        if not (
            own_their_memory(arrays) and self._watches_all(self._doubts_of_family(grid, {}, {}))
        ):
            verdict = self._reconsider(verdict, grid, values)
        return verdict._replace(shared=verdict.shared | {~number for number in self._watched})

    def _watches_all(self, pairs: Iterable[Pair]) -> bool:
        return all(map(self._watched.issuperset, pairs))

    def _reconsider(self, verdict: Verdict, grid: Grid, values: Sequence[Any]) -> Verdict:
        placed = [Footing.of(values[place]) for place in self._places]
        (twins, irregular), words = self._overlaps(placed), self._words_of(values, placed)
        doubts = [*self._doubts_of_family(grid, twins, self._signs(words))]
        doubts += (pair for each in irregular for pair in self._pairs(*each, is_regular=False))
        if doubts := [pair for pair in doubts if not self._watched.issuperset(pair)]:
            self._try_launch(doubts, grid, words)
            return verdict._replace(is_general=False, words=self.words)
        return verdict

    def _doubts_of_family(
        self, grid: Grid, twins: Mapping[int, int], signs: Mapping[int, int]
    ) -> list[Pair]:
        family = grid.group, *twins.items(), None, *signs.values()
        if family not in self._doubts:
            arrays = sorted({access.array for access in self.footprint.accesses})
            pairs = (
                pair
                for first, second in itertools.combinations_with_replacement(arrays, 2)
                if twins.get(first, first) == twins.get(second, second)
                for pair in self._pairs(first, second, is_regular=True)
            )
            meetings = self._survey.meetings_in_family(len(grid.shape), grid.group, twins, signs)
            self._doubts[family] = self._unproved(meetings, pairs)
        return self._doubts[family]

    def _try_launch(self, doubts: list[Pair], grid: Grid, words: Sequence[Any]) -> None:
        deciding = [*self._survey.words_of(doubts), *(array for array, _, _ in self.arrays)]
        if (key := (grid[:2], *doubts, repr([words[at] for at in deciding]))) not in self._cleared:
            self._effort += _EFFORT_OF_A_LAUNCH
            meetings = Meetings(self.footprint, Launch(self.footprint, grid, words))
            self._watched = self._watched.union(*self._unproved(meetings, doubts))
            self._cleared.add(key)

    def _pairs(self, first: int, second: int, *, is_regular: bool) -> Iterable[Pair]:
        kinds = {a.kind for a in self.footprint.accesses if a.array in (first, second)}
        if kinds == {READ}:
            return ()
        return pairs_of(self.footprint, first, second, is_regular=is_regular, matter=are_unordered)

    def _unproved(self, meetings: Meetings, pairs: Iterable[Pair]) -> list[Pair]:
        left = []
        with np.errstate(all="ignore"):
            for pair in pairs:
                if self._effort > _MOST_EFFORT or any(True for _ in meetings.find(pair)):
                    left.append(pair)
                self._effort += meetings.effort_spent
                meetings.renew_effort()
        return left
