"""Admits a launch only with a proof that its work-items, the rounds of a loop, are independent."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Hashable, Sequence
from typing import TYPE_CHECKING, Any

from offload.backend import Grid
from offload.launch.arguments import Arguments
from offload.races.judge import Judge, Verdict
from offload.races.placement import Footing
from offload.runtime.executable import Executable

if TYPE_CHECKING:
    from offload.races.survey import Findings

_MOST_PROOFS = 32
"""A loop that needs a new one at each launch then runs in order, which costs less."""


class Dependent(Exception):
    """Nothing has run. Says what is not proved."""

    def __init__(self, reason: str, *, rests_on_overlap: bool = False) -> None:
        super().__init__(reason)
        self.rests_on_overlap = rests_on_overlap


class Prover(Judge):
    """Its footprint's stores are EXCLUSIVE. A `Judge` refuses by a witness, and this by doubt."""

    def __init__(self, name: str, facts: dict[str, Any]) -> None:
        super().__init__(name, facts)
        self._proofs: dict[Hashable, Findings] = {}

    def choose(self, grid: Grid, arguments: Arguments) -> Executable:
        return self.version(self.prove(grid, arguments.values).shared)

    def decide(self, grid: Grid, values: Sequence[Any]) -> Verdict:
        try:
            return self.prove(grid, values)
        except Dependent as doubt:
            return Verdict(frozenset(), is_general=False, race=doubt)

    def prove(self, grid: Grid, values: Sequence[Any]) -> Verdict:
        if self._facts["obstacle"]:
            raise Dependent(self._facts["obstacle"])
        placed = [Footing.of(values[place]) for place in self._places]
        twins, irregular = self._overlaps(placed)
        if math.prod(grid.shape) <= 1 or (self._facts["is_settled"] and not (twins or irregular)):
            return self._usual
        words = self._words_of(values, placed)
        signs = self._signs(words)
        if (found := self._families.get(family := (*twins.items(), None, *signs.values()))) is None:
            found = self._families[family] = self._survey.of_family(
                len(grid.shape), None, twins, signs
            )
        pairs = dict.fromkeys([*found.open, *self._survey.irregular_pairs(irregular)])
        found = found._replace(open=list(pairs))
        if not found.open:
            return Verdict(found.shared, is_general=not irregular)
        deciding = self._survey.words_of(found.open)
        sizes = [None if self.is_scalar(at) else word for at, word in enumerate(words)]
        for known in (sizes, words):  # first for any scalars, so that a count of steps asks once
            key = self._key(found, grid, known, deciding)
            if key not in self._proofs and len(self._proofs) < _MOST_PROOFS:
                self._proofs[key] = self._survey.of_sizes(found, grid, known, Counter())
            if not (found := self._proofs.get(key, found)).open:
                return Verdict(found.shared, is_general=False, words=deciding * (known is words))
        first, second = (self._survey.footprint.accesses[number] for number in found.open[0])
        lines = sorted({access.where[1] for access in (first, second)})
        raise Dependent(
            f"two rounds may meet at one element, in line {' and '.join(map(str, lines))}"
            + ", since arrays overlap" * bool(twins or irregular),
            rests_on_overlap=bool(twins or irregular),
        )
