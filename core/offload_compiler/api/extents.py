"""Code that is specialised on its arguments' extents, where the compiler asks for that."""

import math
import sys
from collections.abc import Mapping, Sequence
from typing import Any

from offload.launch.variant import Bounds, Extent
from offload.runtime.staging import keeps_strides
from offload.runtime.state import DeviceState

Wanted = Mapping[Extent, int]
"""The greatest value of each extent that is worth code of its own."""
Rows = Sequence[tuple[int, int]]
"""Arrays by position, each with the first axis of its rows. Short rows get code of their own."""

LONGEST_ROW = 32
"""On each axis."""
MOST_SHAPES_OF_ROWS = 4
"""Past these, a kernel has one more piece of code, for any rows."""
MOST_SIZES = 4
"""Past these, a kernel has one more piece of code, for any sizes."""
LONGEST_NEEDED = 1 << 20
"""The limit of an extent that may have to be a constant, where others only make faster code."""


class MoreWanted(Exception):
    """The kernel must be compiled again, knowing these too."""

    def __init__(self, wanted: Wanted, rows: Rows | None = None) -> None:
        self.wanted, self.rows = wanted, rows


class Sizes:
    """What one variant of a kernel is specialised on, and the sizes that have code of their own."""

    def __init__(self, device: DeviceState, *, follows_strides: bool) -> None:
        self._device, self._follows_strides = device, follows_strides
        self.wanted: Wanted = {}
        self.rows: Rows | None = None
        self.generality = 2
        """2 while general code needs no constant, 1 while it needs only some, and then 0."""
        self._constants: list[dict[Extent, int]] = []
        self._shapes_of_rows: list[Bounds] = []

    def want(self, more: MoreWanted) -> None:
        if more.wanted != self.wanted:  # the code so far is under other keys
            self._constants = []
        self.wanted, self.rows = more.wanted, self.rows if more.rows is None else more.rows

    def bounds_for(self, values: Sequence[Any]) -> tuple[Bounds, bool]:
        """What code for these arguments may assume, and whether that is all that it wants."""
        bounds = exact = bounds_for(self.wanted, values)
        constants = constants_in(exact)
        is_special = any(value != 1 for value in constants.values())
        if is_special and self.generality and not _admits(self._constants, constants, MOST_SIZES):
            bounds = _general_bounds(self.wanted, exact, keeps_needed=self.generality == 1)
            constants = constants_in(bounds)
        is_exact = bounds is exact
        strides = _bounds_of_strides(values, self._device) if self._follows_strides else {}
        layouts = {**strides, **_bounds_of_rows(self.rows or (), values)}
        if layouts and _admits(self._shapes_of_rows, layouts, MOST_SHAPES_OF_ROWS):
            bounds = {**bounds, **{at: ends for at, ends in layouts.items() if at not in constants}}
        return bounds, is_exact


def _admits(seen: list[Any], new: object, most: int) -> bool:
    if new not in seen and len(seen) < most:
        seen.append(new)
    return new in seen


def bounds_for(wanted: Wanted, values: Sequence[Any]) -> Bounds:
    bounds = {}
    for (position, axis), limit in sorted(wanted.items()):
        actual = int(values[position]) if axis < 0 else values[position].shape[axis]
        bounds[position, axis] = (actual, actual) if actual <= limit else (limit + 1, sys.maxsize)
    return bounds


def _general_bounds(wanted: Wanted, exact: Bounds, *, keeps_needed: bool) -> Bounds:
    """For code that serves many sizes. It still knows an extent of 1, which broadcasts."""
    bounds = {}
    for at, (low, high) in exact.items():
        is_kept = low == 1 or (keeps_needed and wanted[at] == LONGEST_NEEDED)
        bounds[at] = (
            (low, high) if is_kept else (2, sys.maxsize) if low > 1 else (-sys.maxsize - 1, 0)
        )
    return bounds


def _bounds_of_rows(rows: Rows, values: Sequence[Any]) -> Bounds:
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


def _bounds_of_strides(values: Sequence[Any], device: DeviceState) -> Bounds:
    """Of each array whose rows are not dense, the stride of the axis that is, or nearly so."""
    bounds = {}
    for position, array in enumerate(values):
        strides = getattr(array, "strides", ())
        if (
            strides
            and strides[-1] != (size := array.dtype.itemsize)
            and keeps_strides(device, array)
        ):
            steps = [(abs(n), axis) for axis, n in enumerate(strides) if array.shape[axis] > 1]
            axis = min(steps, default=(0, 0))[1]
            if steps and strides[axis] in (size, -size, 2 * size):
                bounds[position, len(strides) + axis] = (strides[axis], strides[axis])
    return bounds


def constants_in(bounds: Bounds) -> dict[Extent, int]:
    return {at: low for at, (low, high) in bounds.items() if low == high}
