"""Code that is specialised on its arguments' extents, where the compiler asks for that."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from offload.launch.variant import Bounds, Extent

Wanted = Mapping[Extent, int]
"""The greatest value of each extent that is worth code of its own."""
Rows = Sequence[tuple[int, int]]
"""Arrays by position, each with the first axis of its rows. Short rows get code of their own."""

LONGEST_ROW = 32
"""On each axis."""
MOST_SHAPES_OF_ROWS = 4
"""Past these, a kernel has one more piece of code, for any rows."""


class MoreWanted(Exception):
    """The kernel must be compiled again, knowing these too."""

    def __init__(self, wanted: Wanted, rows: Rows | None = None) -> None:
        self.wanted, self.rows = wanted, rows


def bounds_for(wanted: Wanted, values: Sequence[Any]) -> Bounds:
    """What code for these arguments may assume."""
    bounds = {}
    for (position, axis), limit in sorted(wanted.items()):
        actual = int(values[position]) if axis < 0 else values[position].shape[axis]
        bounds[position, axis] = (actual, actual) if actual <= limit else (limit + 1, sys.maxsize)
    return bounds


def bounds_of_rows(rows: Rows, values: Sequence[Any]) -> Bounds:
    """Short trailing extents, and the strides that follow from them where the rows are dense."""
    bounds = {}
    for position, first in rows:
        array = values[position]
        rank, is_dense = len(array.shape), True
        for axis in reversed(range(first, rank)):
            if (extent := array.shape[axis]) > LONGEST_ROW:
                bounds[position, axis] = (LONGEST_ROW + 1, sys.maxsize)
                break
            bounds[position, axis] = (extent, extent)
            pitch = array.dtype.itemsize * math.prod(array.shape[axis:])
            if is_dense := is_dense and array.strides[axis - 1] == pitch:
                bounds[position, rank + axis - 1] = (pitch, pitch)
    return bounds


def constants_in(bounds: Bounds) -> dict[Extent, int]:
    return {at: low for at, (low, high) in bounds.items() if low == high}
