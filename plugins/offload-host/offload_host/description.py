"""What a kernel's code says of itself, and how a launch of it divides into units of work."""

import math
from typing import NamedTuple

import numpy as np

from offload.backend import Grid
from offload.backend.loader import Library
from offload_host import abi


class Code(NamedTuple):
    """One variant."""

    entry: int
    lanes: int
    grain: int
    scratch_size: int
    axis: int
    """The lanes', as a negative index."""

    def units(self, grid: Grid) -> int:
        shape, group, _ = grid
        if group is None:
            along = shape[self.axis]
            return along and math.prod(shape) // along * -(-along // self.lanes)
        return -(-shape[0] // group[0]) if len(shape) == 1 else math.prod(grid.group_counts)


class Description(NamedTuple):
    variants: list[Code]
    """The main one first."""
    has_groups: bool
    outermost_axis: int


def describe(library: Library, name: str) -> Description:
    told = np.zeros((), abi.DESCRIPTION)
    library.function(name, 1)(told.ctypes.data)
    axis = -1 - int(told["lanes_axis"])
    variants = [Code(*[*row, axis]) for row in told["variants"].tolist() if row[0]]
    return Description(variants, bool(told["has_groups"]), int(told["outermost_axis"]))
