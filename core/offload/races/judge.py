"""Refuses a launch that races, and else chooses the version of its kernel that loses no update.

Most kernels were settled when they were compiled, and then only the arrays' places are looked at.
The modules that reason are imported when a launch needs them.
"""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Callable, Hashable, Mapping, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

import numpy as np

from offload.backend import Grid
from offload.forks import cached_property
from offload.launch.arguments import Arguments
from offload.races.placement import Footing, relative_starts
from offload.remembering import remember
from offload.runtime.executable import Executable

if TYPE_CHECKING:
    from offload.races.conflicts import Pair
    from offload.races.survey import Findings, Survey

FORMAT = 1
"""Of the facts that a Judge is made from, which fat images store."""
LARGE = 1 << 18
"""So many work-items repay a proof of their own, however many there have been."""
_MOST_REMEMBERED = 1024


class Verdict(NamedTuple):
    shared: frozenset[int]
    """The updates that must be atomic."""
    is_general: bool
    """Whether it holds for any sizes, while no array overlaps another in a new way, no integer
    changes its sign, and the work-items are still one, more than one, or LARGE."""
    race: Any = None
    """A Witness, or what a Prover doubts."""
    words: Sequence[int] = ()
    """The parameters whose values it rests on."""


_ALONE = Verdict(frozenset(), is_general=True)
_UNSUITED = Verdict(frozenset(), is_general=False, race="the code is for arrays that are apart")


class Judge:
    version: Callable[[frozenset[int]], Executable]
    """Gives the code in which at least these updates are atomic. Its owner sets it."""

    def __init__(self, name: str, facts: Mapping[str, Any]) -> None:
        self._name, self._facts = self.made_from = name, facts
        self.arrays: Sequence[Sequence[int]] = facts["arrays"]
        """Those that are accessed: the position of the pointer, the rank, and if it is written."""
        self.words: Sequence[int] = facts["words"]
        """The parameters of the kernel's IR that a verdict may depend on."""
        self._ranks: dict[int, int] = dict(facts["ranks"])
        self._usual = Verdict(frozenset(facts["shared"]), is_general=True)
        self._places = [self._argument_at(array) for array, _, _ in self.arrays]
        self._families: dict[Hashable, Findings] = {}
        self._sizes: dict[Hashable, Findings] = {}
        self._verdicts: dict[Hashable, Verdict] = {}
        self._efforts: dict[Hashable, Counter[Pair]] = {}

    def _argument_at(self, word: int) -> int:
        return word - sum(2 * rank for array, rank in self._ranks.items() if array < word)

    @cached_property
    def _survey(self) -> Survey:
        from offload.races.footprint import Footprint
        from offload.races.survey import Survey

        return Survey(Footprint.loads(self._facts["footprint"]), self._ranks)

    def choose(self, grid: Grid, arguments: Arguments) -> Executable:
        if (verdict := self.decide(grid, arguments.values)).race is None:
            return self.version(verdict.shared)
        from offload.races.report import race_error

        placed = [Footing.of(arguments.values[place]) for place in self._places]
        rows = zip(self.arrays, self._places, placed, relative_starts(placed), strict=True)
        named = {row[0]: (arguments.names[n], p._replace(start=at)) for row, n, p, at in rows}
        raise race_error(self._name, self._survey.footprint, verdict.race, named, grid.group)

    def suits(self, values: Sequence[Any]) -> bool:
        """False if the code takes each written array to overlap no other, and one does."""
        if not self._facts.get("assumes_apart"):
            return True
        if own_their_memory(arrays := [values[place] for place in self._places]):
            return True
        twins, irregular = self._overlaps([*map(Footing.of, arrays)])
        return not twins and all(first == second for first, second in irregular)

    def decide(self, grid: Grid, values: Sequence[Any]) -> Verdict:
        """`values`: the scalars and the arrays."""
        if not self.suits(values):
            return _UNSUITED
        if 0 in grid.shape or math.prod(grid.shape + (grid.group or ())) == 1:
            return _ALONE
        arrays = [values[place] for place in self._places]
        if self._facts["is_settled"] and own_their_memory(arrays):
            return self._usual
        placed = list(map(Footing.of, arrays))
        twins, irregular = self._overlaps(placed)
        if self._facts["is_settled"] and not twins and not irregular:
            return self._usual
        words = self._words_of(values, placed)
        signs = self._signs(words)
        family: tuple[Hashable, ...] = (grid.group, *twins.items(), None, *signs.values())
        if (general := self._families.get(family)) is None:
            general = self._survey.of_family(len(grid.shape), grid.group, twins, signs)
            remember(self._families, family, general, _MOST_REMEMBERED)
        if irregular:  # each such overlap is a family of its own
            pairs = dict.fromkeys([*general.open, *self._survey.irregular_pairs(irregular)])
            general = general._replace(open=list(pairs))
            family = (*family, *relative_starts(placed), *(array.strides for array in placed))
        if (efforts := self._efforts.get(family)) is None:
            efforts = remember(self._efforts, family, Counter(), _MOST_REMEMBERED)
        general = self._survey.worth_trying(
            general, efforts, is_large=math.prod(grid.shape) >= LARGE
        )
        if not general.open:
            return Verdict(general.shared, is_general=not irregular)
        return self._of_launch(self._of_sizes(general, grid, words, efforts), grid, words, efforts)

    def _signs(self, words: Sequence[Any]) -> dict[int, int]:
        scalars = (at for at in self.words if self.is_scalar(at) and type(words[at]) is int)
        return {at: (words[at] > 0) - (words[at] < 0) for at in scalars}

    def _key(
        self, found: Findings, grid: Grid, words: Sequence[Any], at: Sequence[int]
    ) -> Hashable:
        values = [words[n] for n in (*at, *(array for array, _, _ in self.arrays))]
        key: tuple[Hashable, ...] = grid[:2], found.shared, *found.open, repr(values)
        return key

    def _of_sizes(
        self, general: Findings, grid: Grid, words: Sequence[Any], efforts: Counter[Pair]
    ) -> Findings:
        """What holds for any scalars, so that a count of steps asks for no proof at each."""
        deciding = self._survey.words_of(general.open)
        if not any(map(self.is_scalar, deciding)):
            return general
        sizes = [None if self.is_scalar(at) else word for at, word in enumerate(words)]
        if (found := self._sizes.get(key := self._key(general, grid, sizes, deciding))) is None:
            found = self._survey.of_sizes(general, grid, sizes, efforts)
            remember(self._sizes, key, found, _MOST_REMEMBERED)
        return found

    def _of_launch(
        self, general: Findings, grid: Grid, words: Sequence[Any], efforts: Counter[Pair]
    ) -> Verdict:
        if not general.open:
            return Verdict(general.shared, is_general=False)
        deciding = {True: self._survey.words_of(general.open), False: self.words}
        keys = {proved: self._key(general, grid, words, at) for proved, at in deciding.items()}
        if known := self._verdicts.get(keys[True]) or self._verdicts.get(keys[False]):
            return known
        shared, _, race, is_proved = self._survey.of_launch(general, grid, words, efforts)
        verdict = Verdict(shared, False, race, deciding[is_proved])
        return remember(self._verdicts, keys[is_proved], verdict, _MOST_REMEMBERED)

    def _overlaps(self, placed: Sequence[Footing]) -> tuple[dict[int, int], list[tuple[int, int]]]:
        """The arrays that are given twice, and the pairs that overlap in any other way."""
        spans, twins, irregular = [array.span() for array in placed], dict[int, int](), []
        for number, (word, _, is_written) in enumerate(self.arrays):
            array, (low, high) = placed[number], spans[number]
            if is_written and not array.has_elements_apart():
                irregular.append((word, word))
            for other, (least, end), (earlier, _, is_also) in zip(
                placed[:number], spans, self.arrays, strict=False
            ):
                if not (low < end and least < high and (is_written or is_also)):
                    continue
                if other == array and array.has_elements_apart():
                    twins.setdefault(word, twins.get(earlier, earlier))
                    twins.setdefault(earlier, twins[word])
                elif array.overlaps(other):
                    irregular.append((earlier, word))
        return twins, irregular

    def _words_of(self, values: Sequence[Any], placed: Sequence[Footing]) -> list[Any]:
        words: list[Any] = []
        for value in values:
            if len(words) in self._ranks:
                words += None, *value.shape, *value.strides
            else:
                number = value.item() if isinstance(value, np.generic) else value
                words.append(int(number) if isinstance(number, int) else float(number))
        for (array, _, _), start in zip(self.arrays, relative_starts(placed), strict=True):
            words[array] = start
        return words

    def is_scalar(self, word: int) -> bool:
        return not any(at <= word <= at + 2 * rank for at, rank in self._ranks.items())


def own_their_memory(arrays: Sequence[Any]) -> bool:
    """Then they are apart, which is found far sooner than their addresses."""
    for array in arrays:
        if type(array) is not np.ndarray or array.base is not None or not array.flags.owndata:
            return False
    return len(set(map(id, arrays))) == len(arrays)
