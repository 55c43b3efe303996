"""Code that is specialised on its arguments' extents, where the compiler asks for that."""

import sys
from collections.abc import Mapping, Sequence
from typing import Any

from offload.launch.variant import Bounds, Extent

Wanted = Mapping[Extent, int]
"""The greatest value of each extent that is worth code of its own."""


class MoreWanted(Exception):
    """The kernel must be compiled again, knowing these too."""

    def __init__(self, wanted: Wanted) -> None:
        self.wanted = wanted


def bounds_for(wanted: Wanted, values: Sequence[Any]) -> Bounds:
    """What code for these arguments may assume."""
    bounds = {}
    for (position, axis), limit in sorted(wanted.items()):
        actual = int(values[position]) if axis < 0 else values[position].shape[axis]
        bounds[position, axis] = (actual, actual) if actual <= limit else (limit + 1, sys.maxsize)
    return bounds
