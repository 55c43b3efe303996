"""Which of a launch's writes are to elements that other work-items may touch too."""

from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from offload.backend import Grid
from offload.races.judge import Judge
from offload_compiler.gradients.derivations import Write


class SharedWrites:
    def __init__(
        self, name: str, facts: Mapping[str, Any], grid: Grid, leaves: Sequence[Any], is_apart: bool
    ) -> None:
        """`facts`: as `adjoint/writes.py` gives them."""
        self._judge, self._grid = Judge(name, facts), grid
        verdict = self._judge.decide(grid, leaves)
        self._shared = verdict.shared
        self.writes: tuple[Write, ...] = tuple((*facts["writes"][n],) for n in sorted(self._shared))
        self.is_settled = facts["is_settled"] and is_apart
        """Whether they are the same for every launch whose arrays overlap as this one's."""
        has_integers = any(isinstance(leaf, int | np.integer | np.bool_) for leaf in leaves)
        self.is_general = verdict.is_general and not has_integers
        """Whether they are for those whose arrays lie at the same distances too."""

    def are_those_of(self, leaves: Sequence[Any]) -> bool:
        return self._judge.decide(self._grid, leaves).shared == self._shared
