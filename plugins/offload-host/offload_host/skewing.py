"""Runs a graph's launches tile by tile, so that each finds the last one's rows in the cache.

All advance through their rows together, each so far behind the earlier ones that what it reads is
written, and what it overwrites has been read. No element sees its operations in another order.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from offload_host.tuning.recipe import Reach

_BYTES_FOR_A_THREAD, _BYTES_FOR_ALL = 1 << 19, 1 << 22
"""What a tile may keep in a core's own cache, and in the one that they share."""
_LEAST_ROWS = 10
_LEAST_TILES = 8
_LONGEST_RUN = 24
"""More launches would save little more traffic, and each is compared with all before it."""


class Touched(NamedTuple):
    """An array of one launch."""

    reach: Reach
    address: int
    shape: Sequence[int]
    strides: Sequence[int]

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


class Sweep:
    """A launch, as a pass over the rows of its outermost axis."""

    def __init__(self, rows: int, step: int, arrays: Sequence[Touched]) -> None:
        """It can stop only after a multiple of `step` rows."""
        self.rows, self.step, self.arrays = rows, step, arrays
        self.spans = [array.span() for array in arrays]
        self.stretches = {(*s, a.row_bytes) for s, a in zip(self.spans, arrays, strict=True)}


class Piece(NamedTuple):
    launch: int
    rows: tuple[int, int] | None
    """None for all of it."""


def interleaved(sweeps: Sequence[Sweep | None], threads: int) -> Iterator[Piece]:
    """None stands for a launch that cannot be divided."""
    start = 0
    while start < len(sweeps):
        room = _BYTES_FOR_A_THREAD * threads
        if (first := sweeps[start]) is not None:  # long rows, such as planes, need the next cache
            room = max(room, min(_LEAST_ROWS * _row_bytes([first]), _BYTES_FOR_ALL))
        run = _longest_run(sweeps[start : start + _LONGEST_RUN], room)
        if len(run) < 2:
            yield Piece(start, None)
        else:
            height = room // _row_bytes([sweep for sweep, _ in run])
            yield from _tiles(run, start, max(height - run[-1][1], height // 2, 1))
        start += max(len(run), 1)


def _longest_run(sweeps: Sequence[Sweep | None], room: int) -> list[tuple[Sweep, int]]:
    """The first few, each with how many rows it stays behind the front."""
    run: list[tuple[Sweep, int]] = []
    for sweep in sweeps:
        if sweep is None or not _is_large(sweep, room):
            break
        lag = max((behind + _lag(earlier, sweep) for earlier, behind in run), default=0)
        lag = max(lag, run[-1][1] if run else 0)
        if len(run) > 1 and lag * _row_bytes([sweep, *(each for each, _ in run)]) > room:
            break
        if lag >= sweep.rows // _LEAST_TILES:
            break
        run.append((sweep, int(lag)))
    return run


def _is_large(sweep: Sweep, room: int) -> bool:
    return sweep.rows * _row_bytes([sweep]) > _LEAST_TILES * room


def _row_bytes(sweeps: Sequence[Sweep]) -> int:
    arrays = sorted({stretch for sweep in sweeps for stretch in sweep.stretches})
    total = end = 0
    for low, high, size in arrays:  # views of one array count once
        total, end = total + size * (low >= end), max(end, high)
    return max(total, 1)


def _lag(first: Sweep, second: Sweep) -> float:
    """By how many rows a work-item of `first` may be past one of `second` that it must precede."""
    lags = [
        _lag_of_arrays(a, b) + first.step - 1
        for a, (start, end) in zip(first.arrays, first.spans, strict=True)
        for b, (low, high) in zip(second.arrays, second.spans, strict=True)
        if start < high and low < end and (a.reach.is_written or b.reach.is_written)
    ]
    return max(lags, default=0)


def _lag_of_arrays(a: Touched, b: Touched) -> float:
    if a.reach.axis < 0 or b.reach.axis < 0:
        return math.inf
    within = b.reach.highest - a.reach.lowest
    if a[1:] == b[1:] and a.reach[1:3] == b.reach[1:3] and a.reach.axis == b.reach.axis:
        return within if a.has_own_elements else math.inf
    pitch = a.strides[a.reach.axis]
    if pitch <= 0 or pitch != b.strides[b.reach.axis]:
        return math.inf
    return within + (b.span(b.reach.axis)[1] - a.span(a.reach.axis)[0] - 1) // pitch


def _tiles(run: Sequence[tuple[Sweep, int]], first: int, height: int) -> Iterator[Piece]:
    done = [0] * len(run)
    for front in range(height, max(sweep.rows + lag for sweep, lag in run) + height, height):
        for number, (sweep, lag) in enumerate(run):
            end = front - lag
            end = sweep.rows if end >= sweep.rows else end - end % sweep.step
            if end > done[number]:
                yield Piece(first + number, (done[number], end))
                done[number] = end
