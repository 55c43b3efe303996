"""What can be settled for a whole family of launches, and then what is left for one of them."""

import itertools
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np

from offload.backend import Grid
from offload.races import witness as witnesses
from offload.races.conflicts import Meetings, Pair, are_updates, may_be_refused, pairs_of
from offload.races.encoding import Family
from offload.races.evaluation import Launch
from offload.races.footprint import DATA, READ, Access, Footprint, sources_of
from offload.races.judge import FORMAT
from offload.races.witness import Witness

_MOST_EFFORT, _EFFORT_OF_A_LAUNCH, _EFFORT_OF_A_SEARCH = 400_000, 100, 40_000
"""In the solver's constraints. The first is about two seconds, for a whole family of launches."""
_MOST_OPEN = 4096
"""No race is looked for among further pairs of accesses."""


class Findings(NamedTuple):
    shared: frozenset[int]
    """The updates that must be atomic."""
    open: Sequence[Pair] = ()
    """The accesses at which work-items meet in some launches, for all that is known."""
    race: Witness | None = None
    is_proved: bool = True
    """Otherwise it rests on a search, in which the values that are stored count too."""


def summarise(
    footprint: Footprint, rank: int, group: tuple[int, ...] | None, ranks: Mapping[int, int]
) -> dict[str, Any]:
    """What a Judge is made from. `ranks`: of the array at each pointer's position."""
    accesses = footprint.accesses
    found = Survey(footprint, ranks).of_family(rank, group, {}, {})
    used = sorted({access.array for access in accesses if access.array >= 0})
    written = {access.array for access in accesses if access.kind != READ}
    return {
        "format": FORMAT,
        "arrays": [(array, ranks[array], array in written) for array in used],
        "ranks": list(ranks.items()),
        "words": sorted({term.info for term in footprint.terms if term.name == "word"}),
        "shared": sorted(found.shared),
        "unproved": sorted(found.shared | _updates(footprint, *found.open)),
        "is_settled": not found.open,
        "footprint": footprint.dumps(),
    }


def _updates(footprint: Footprint, *pairs: Pair) -> set[int]:
    """Those that must be atomic if work-items meet at these accesses."""
    both = ([footprint.accesses[number] for number in pair] for pair in pairs)
    return {
        a.update
        for each in both
        if are_updates(footprint, *each)
        for a in each
        if a.update is not None
    }


class Survey:
    def __init__(self, footprint: Footprint, ranks: Mapping[int, int]) -> None:
        self.footprint, self._ranks = footprint, ranks
        self._have_raced: set[Pair] = set()
        self._lack_proofs: set[Pair] = set()
        self._written = {access.array for access in footprint.accesses if access.kind != READ}

    def meetings_in_family(
        self,
        rank: int,
        group: tuple[int, ...] | None,
        twins: Mapping[int, int],
        signs: Mapping[int, int],
    ) -> Meetings:
        """`twins`: for each array that is given twice, the first one."""
        ranks, footprint = self._ranks, self.footprint
        extents = frozenset(at + 1 + axis for at in ranks for axis in range(ranks[at]))
        aliases = {at + n: twins[at] + n for at in twins for n in range(1 + 2 * ranks[at])}
        strides = {at: range(at + 1 + ranks[at], at + 1 + 2 * ranks[at]) for at in ranks}
        return Meetings(footprint, Family(rank, group, extents, aliases, signs), strides)

    def of_family(
        self,
        rank: int,
        group: tuple[int, ...] | None,
        twins: Mapping[int, int],
        signs: Mapping[int, int],
    ) -> Findings:
        footprint, meetings = self.footprint, self.meetings_in_family(rank, group, twins, signs)
        arrays = sorted({access.array for access in footprint.accesses})
        shared: set[int] = set()
        left: list[Pair] = []
        for first, second in itertools.combinations_with_replacement(arrays, 2):
            if twins.get(first, first) != twins.get(second, second):
                continue
            for pair in self._pairs(first, second, is_regular=True):
                a, b = (footprint.accesses[number] for number in pair)
                if len(left) >= _MOST_OPEN and not are_updates(footprint, a, b):
                    continue
                if self._are_atomic(pair, shared) or not any(True for _ in meetings.find(pair)):
                    continue
                if are_updates(footprint, a, b) and any(
                    self._is_common(each, rank) for each in (a, b)
                ):
                    shared |= _updates(footprint, pair)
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
        """Whether that is all that they need, and they are."""
        return not self._may_race(pair) and shared >= _updates(self.footprint, pair)

    def _may_race(self, pair: Pair) -> bool:
        return may_be_refused(self.footprint, *(self.footprint.accesses[number] for number in pair))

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

    def of_sizes(
        self, general: Findings, grid: Grid, words: Sequence[Any], efforts: Counter[Pair]
    ) -> Findings:
        """For any values of the scalars whose words are None."""
        meetings = Meetings(self.footprint, Launch(self.footprint, grid, words))
        with np.errstate(all="ignore"):
            left = [pair for pair in general.open if any(True for _ in meetings.find(pair))]
        efforts.update(dict.fromkeys(general.open, meetings.effort_spent))
        return general._replace(open=left)

    def of_launch(
        self, general: Findings, grid: Grid, words: Sequence[Any], efforts: Counter[Pair]
    ) -> Findings:
        """Adds what it spends to `efforts`."""
        launch, shared = Launch(self.footprint, grid, words), set(general.shared)
        meetings, unsure = Meetings(self.footprint, launch), list[Pair]()
        with np.errstate(all="ignore"):
            for pair in general.open:
                for visits in () if self._are_atomic(pair, shared) else meetings.find(pair):
                    shared |= _updates(self.footprint, pair)
                    if not self._may_race(pair):
                        break
                    if race := visits and witnesses.confirm(launch, pair, visits):
                        return self._raced(race)
                    unsure.append(pair)
            search = witnesses.Search(launch) if unsure else None
            for pair in dict.fromkeys(unsure):
                if search and (race := search.find(pair)):
                    return self._raced(race)
                efforts[pair] += _EFFORT_OF_A_SEARCH
                self._lack_proofs.add(pair)
        for pair in general.open:
            efforts[pair] += meetings.effort_spent + _EFFORT_OF_A_LAUNCH
        return Findings(frozenset(shared), is_proved=not unsure)

    def _raced(self, race: Witness) -> Findings:
        self._have_raced.add(race.pair)
        return Findings(frozenset(), race=race, is_proved=False)

    def worth_trying(
        self, general: Findings, efforts: Counter[Pair], *, is_large: bool
    ) -> Findings:
        """Accesses that very many launches were cleared of are trusted, or else made atomic."""
        left = [
            pair
            for pair in general.open
            if efforts[pair] < _MOST_EFFORT
            or pair in self._have_raced
            or (is_large and pair not in self._lack_proofs)
        ]
        return Findings(general.shared | _updates(self.footprint, *{*general.open} - {*left}), left)

    def words_of(self, pairs: Iterable[Pair]) -> list[int]:
        """Those that a proof about them rests on."""
        mask = 0
        for access in (self.footprint.accesses[number] for pair in pairs for number in pair):
            mask |= self.footprint.words[access.offset] | self.footprint.words[access.guard]
        return [position for position in range(mask.bit_length()) if mask >> position & 1]
