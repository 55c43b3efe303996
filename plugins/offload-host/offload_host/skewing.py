"""Plans how launches run tile by tile, so that each finds the last one's rows in the cache.

All advance through their rows together, each so far behind the earlier ones that what it reads is
written, and what it overwrites has been read. No element sees its operations in another order.
Threads take a band of rows each. They leave a wedge at each border, and fill those in afterwards.
"""

import functools
import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from offload_host.tuning.recipe import Reach

STEP = 64
"""A launch of one axis can stop only between vectors, and the lanes of each divide this."""
LONGEST_RUN = 32
"""More launches would save little more traffic, and each is compared with all before it."""

_LEAST_BYTES = 1 << 22
"""For each thread. The cores' own caches keep much of a smaller launch as it is."""
_ELEMENTWISE_TILE, _TILE, _WINDOW = 1 << 14, 1 << 19, 1 << 22
"""The bytes of a thread in each level of the cache: for a tile that needs no rows of the last, for
any other, and for all the rows between the first launch and the last."""
_ROWS_AT_ONCE = 4
"""The most that a schedule for a stencil runs together."""
_BANDS_FOR_A_THREAD = 4
_LAGS_IN_A_BAND = 8
"""A wedge takes two, and comes from memory again."""


class Touched(NamedTuple):
    """An array of one launch."""

    reach: Reach
    address: int
    shape: tuple[int, ...]
    strides: tuple[int, ...]

    def span(self, without: int = -1) -> tuple[int, int]:
        """The address of its first byte and of the one after its last, leaving an axis out."""
        axes = enumerate(zip(self.shape, self.strides, strict=True))
        moves = [(extent - 1) * stride for axis, (extent, stride) in axes if axis != without]
        low, high = (sum(side(move, 0) for move in moves) for side in (min, max))
        return self.address + low, self.address + high + self.reach.itemsize

    @property
    def has_own_elements(self) -> bool:
        size = self.reach.itemsize
        for stride, extent in sorted(zip(map(abs, self.strides), self.shape, strict=True)):
            if extent > 1 and stride < size:
                return False
            size += (extent - 1) * stride
        return True

    @property
    def row_bytes(self) -> int:
        axis = self.reach.axis
        return 0 if axis < 0 else self.reach.itemsize * math.prod(self.shape) // self.shape[axis]


class Sweep(NamedTuple):
    """A launch, as a pass along its outermost axis."""

    extent: int
    is_flat: bool
    """Whether that is its only axis."""
    arrays: tuple[Touched, ...]

    @property
    def size(self) -> int:
        """The bytes that it passes."""
        return self.extent * _bytes_in_a_row([_Stage(self, 1)])


class Run(NamedTuple):
    """Launches that advance together."""

    first: int
    stretches: Sequence[int]
    """For each launch: how many of its outermost ids make a row."""
    lags: Sequence[int]
    """How many rows each stays behind the front."""
    rows: int
    height: int
    """Of a tile."""
    bands: int


class _Stage:
    def __init__(self, sweep: Sweep, stretch: int) -> None:
        self.sweep, self.stretch = sweep, stretch
        self.rows = -(-sweep.extent // stretch)
        self.spans = [array.span() for array in sweep.arrays]

    def ids(self, array: Touched) -> tuple[int, int]:
        """The least and the greatest index that row 0 may give the array's axis."""
        early = STEP - 1 if self.sweep.is_flat and self.stretch % STEP else 0
        return array.reach.lowest - early, array.reach.highest + self.stretch - 1


@functools.lru_cache(32)
def runs_of(sweeps: tuple[Sweep | None, ...], threads: int) -> list[Run]:
    """None stands for a launch that cannot be divided."""
    stage, lag = functools.cache(_Stage), functools.cache(_lag)
    runs, start = [], 0
    while start < len(sweeps):
        window = list(_large(sweeps[start : start + LONGEST_RUN], threads))
        stretch = _row_length(window)
        stages, lags = list[_Stage](), list[int]()
        for new in (stage(sweep, stretch if sweep.is_flat else 1) for sweep in window):
            behind = max(
                (own + lag(old, new) for old, own in zip(stages, lags, strict=True)), default=0
            )
            if behind * _LAGS_IN_A_BAND * threads > new.rows:
                break
            if stages[1:] and behind * _bytes_in_a_row([*{*stages, new}]) > _WINDOW:
                break
            stages.append(new)
            lags.append(int(behind))
        if stages[1:]:
            runs.append(_run(start, stages, lags, threads))
        start += max(len(stages), 1)
    return runs


def _large(sweeps: Sequence[Sweep | None], threads: int) -> Iterator[Sweep]:
    for sweep in sweeps:
        if sweep is None or not is_large(sweep, threads):
            return
        yield sweep


@functools.lru_cache(128)
def is_large(sweep: Sweep, threads: int) -> bool:
    return sweep.size >= _LEAST_BYTES * threads


def _row_length(sweeps: Sequence[Sweep]) -> int:
    """In elements. A flat launch most likely runs over all the rows of another's arrays."""
    arrays = (array for sweep in sweeps if not sweep.is_flat for array in sweep.arrays)
    pitches = (a.strides[a.reach.axis] // a.reach.itemsize for a in arrays if a.reach.axis >= 0)
    return next((pitch for pitch in pitches if pitch > 0), STEP)


def _run(first: int, stages: Sequence[_Stage], lags: Sequence[int], threads: int) -> Run:
    rows = max(stage.rows for stage in stages)
    height = max((_TILE if lags[-1] else _ELEMENTWISE_TILE) // _bytes_in_a_row([*{*stages}]), 1)
    height -= height % _ROWS_AT_ONCE * (height > _ROWS_AT_ONCE)
    for_each = min(rows // max(_LAGS_IN_A_BAND * lags[-1] * threads, 1), _BANDS_FOR_A_THREAD)
    bands = max(for_each * threads, 1) if threads > 1 else 1
    return Run(first, [stage.stretch for stage in stages], lags, rows, height, bands)


def _bytes_in_a_row(stages: Sequence[_Stage]) -> int:
    arrays = {
        (*span, array.row_bytes * stage.stretch)
        for stage in stages
        for span, array in zip(stage.spans, stage.sweep.arrays, strict=True)
    }
    total = end = 0
    for low, high, size in sorted(arrays):  # views of one array count once
        total, end = total + size * (low >= end), max(end, high)
    return max(total, 1)


def _lag(first: _Stage, second: _Stage) -> float:
    """How many rows may lie between two work-items, one of each, whose order matters."""
    lags = [
        _lag_of_arrays(first, a, second, b)
        for a, (start, end) in zip(first.sweep.arrays, first.spans, strict=True)
        for b, (low, high) in zip(second.sweep.arrays, second.spans, strict=True)
        if start < high and low < end and (a.reach.is_written or b.reach.is_written)
    ]
    return max([0, *lags])


def _lag_of_arrays(first: _Stage, a: Touched, second: _Stage, b: Touched) -> float:
    if a.reach.axis < 0 or b.reach.axis < 0:
        return math.inf
    is_same = a[1:] == b[1:] and (a.reach.itemsize, a.reach.axis) == (
        b.reach.itemsize,
        b.reach.axis,
    )
    if is_same and first.stretch == second.stretch and a.has_own_elements:
        pitch, (start, end), (low, high) = first.stretch, first.ids(a), second.ids(b)
    else:
        pitch = a.strides[a.reach.axis] * first.stretch
        if pitch <= 0 or pitch != b.strides[b.reach.axis] * second.stretch:
            return math.inf
        (start, end), (low, high) = _bytes_of_first_row(first, a), _bytes_of_first_row(second, b)
    return max(high - start, end - low) // pitch


def _bytes_of_first_row(stage: _Stage, array: Touched) -> tuple[int, int]:
    """The least and the greatest address."""
    (least, greatest), axis = stage.ids(array), array.reach.axis
    start, end = array.span(axis)
    return start + least * array.strides[axis], end - 1 + greatest * array.strides[axis]
