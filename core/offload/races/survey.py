"""What can be settled for a whole family of launches, and then what is left for one of them."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from offload.backend import Grid
from offload.races import witness as witnesses
from offload.races.conflicts import Meetings, Pair, are_updates, pairs_of
from offload.races.encoding import Family
from offload.races.evaluation import Launch
from offload.races.footprint import DATA, READ, Access, Footprint, sources_of
from offload.races.witness import Witness

_MOST_SEARCHES_IN_VAIN = 8


class Findings(NamedTuple):
    shared: frozenset[int]
    """The updates that must be atomic."""
    open: Sequence[Pair] = ()
    """The accesses at which work-items meet in some launches, for all that is known."""
    race: Witness | None = None


def summarise(
    footprint: Footprint, rank: int, group: tuple[int, ...] | None, ranks: Mapping[int, int]
) -> dict[str, Any]:
    """What a Judge is made from. `ranks`: of the array at each pointer's position."""
    accesses = footprint.accesses
    found = Survey(footprint, ranks).of_family(rank, group, {}, {})
    used = sorted({access.array for access in accesses if access.array >= 0})
    written = {access.array for access in accesses if access.kind != READ}
    doubtful = (pair for pair in found.open if are_updates(*(accesses[n] for n in pair)))
    return {
        "arrays": [(array, ranks[array], array in written) for array in used],
        "ranks": list(ranks.items()),
        "words": sorted({term.info for term in footprint.terms if term.name == "word"}),
        "shared": sorted(found.shared),
        "unproved": sorted(found.shared.union(*(_updates(footprint, pair) for pair in doubtful))),
        "is_settled": not found.open,
        "footprint": footprint.dumps(),
    }


def _updates(footprint: Footprint, pair: Pair) -> set[int]:
    return {number for n in pair if (number := footprint.accesses[n].update) is not None}


class Survey:
    def __init__(self, footprint: Footprint, ranks: Mapping[int, int]) -> None:
        self.footprint, self._ranks = footprint, ranks
        self._searches: Counter[Pair] = Counter()
        self._written = {access.array for access in footprint.accesses if access.kind != READ}

    def of_family(
        self,
        rank: int,
        group: tuple[int, ...] | None,
        twins: Mapping[int, int],
        signs: Mapping[int, int],
    ) -> Findings:
        """`twins`: for each array that is given twice, the first one."""
        ranks, footprint = self._ranks, self.footprint
        extents = frozenset(at + 1 + axis for at in ranks for axis in range(ranks[at]))
        aliases = {at + n: twins[at] + n for at in twins for n in range(1 + 2 * ranks[at])}
        strides = {at: range(at + 1 + ranks[at], at + 1 + 2 * ranks[at]) for at in ranks}
        meetings = Meetings(footprint, Family(rank, group, extents, aliases, signs), strides)
        arrays = sorted({access.array for access in footprint.accesses})
        shared: set[int] = set()
        left = []
        for first, second in itertools.combinations_with_replacement(arrays, 2):
            if twins.get(first, first) != twins.get(second, second):
                continue
            for pair in self._pairs(first, second, is_regular=True):
                a, b = (footprint.accesses[number] for number in pair)
                if self._are_atomic(pair, shared) or not any(True for _ in meetings.find(pair)):
                    continue
                if are_updates(a, b) and any(self._is_common(each, rank) for each in (a, b)):
                    shared |= _updates(footprint, pair)
                else:
                    left.append(pair)
        return Findings(frozenset(shared), [p for p in left if not self._are_atomic(p, shared)])

    def irregular_pairs(self, arrays: Iterable[tuple[int, int]]) -> list[Pair]:
        """For arrays that overlap each other, or themselves."""
        return [pair for each in arrays for pair in self._pairs(*each, is_regular=False)]

    def _pairs(self, first: int, second: int, *, is_regular: bool) -> list[Pair]:
        if self._written.isdisjoint((first, second)):
            return []
        pairs = pairs_of(self.footprint, first, second, is_regular=is_regular)
        return sorted(pairs, key=lambda pair: pair[0] != pair[1])

    def _are_atomic(self, pair: Pair, shared: set[int]) -> bool:
        are_both = are_updates(*(self.footprint.accesses[number] for number in pair))
        return are_both and shared >= _updates(self.footprint, pair)

    def _is_common(self, access: Access, rank: int) -> bool:
        """Whether data choose its element, or some id does not. No launch's sizes will help it."""
        footprint = self.footprint
        if footprint.varies[access.offset] & DATA:
            return True
        pending, seen = [access.offset], {access.offset}
        for term in pending:
            pending += (new := set(sources_of(footprint.terms[term], footprint.loops)) - seen)
            seen |= new
        leaves = {footprint.terms[n][:2] for n in seen if footprint.terms[n].name.endswith("_id")}
        needed = ("local_id", "group_id") if access.array >= 0 else ("local_id",)
        return not all(
            ("global_id", axis) in leaves or all((name, axis) in leaves for name in needed)
            for axis in range(rank)
        )

    def of_launch(self, general: Findings, grid: Grid, words: Sequence[Any]) -> Findings:
        launch, shared = Launch(self.footprint, grid, words), set(general.shared)
        meetings, unsure = Meetings(self.footprint, launch), []
        with np.errstate(all="ignore"):
            for pair in general.open:
                if are_updates(*(self.footprint.accesses[number] for number in pair)):
                    if self._are_atomic(pair, shared) or any(True for _ in meetings.find(pair)):
                        shared |= _updates(self.footprint, pair)
                    continue
                for visits in meetings.find(pair):
                    if race := visits and witnesses.confirm(launch, pair, visits):
                        return Findings(frozenset(shared), race=race)
                    unsure.append(pair)
            search = witnesses.Search(launch) if unsure else None
            for pair in dict.fromkeys(unsure):
                if race := search and search.find(pair):
                    return Findings(frozenset(shared), race=race)
                self._searches[pair] += 1
        return Findings(frozenset(shared))

    def is_worth_trying(self, pair: Pair) -> bool:
        """Not if many launches have given neither a proof nor a witness."""
        return self._searches[pair] < _MOST_SEARCHES_IN_VAIN

    def words_of(self, pairs: Iterable[Pair]) -> list[int]:
        """Those that decide about them."""
        mask = 0
        for number in {number for pair in pairs for number in pair}:
            access = self.footprint.accesses[number]
            for term in (access.offset, access.guard, access.passed, access.stamp, access.value):
                mask |= 0 if term is None else self.footprint.words[term]
        return [position for position in range(mask.bit_length()) if mask >> position & 1]
