"""Folds along an axis or by segments, as a tree: each level folds short runs of the one below.

A level is a pair of arrays: values, and either None or the indices where those were found.
"""

from typing import Any, NamedTuple

import numpy as np

from offload_compiler.algorithms import segments, views
from offload_compiler.algorithms.operands import SERIAL, Job
from offload_compiler.algorithms.views import Data
from offload_compiler.api.intrinsics import global_id, global_size
from offload_compiler.api.kernel import kernel

RUN = 8
"""Rows that are read together. More, a power of two apart, would overfill a set of the cache."""
PIECE = 128
_STRANDS = 32
_TERMS = 16
"""Floats that are added one after another, as in NumPy. More would lose more digits."""
_WIDE = {"host": {"lanes": _STRANDS}}
"""So that memory is read in order."""

_ROWS_AT_ONCE, _ROWS, _LINE_BYTES = 4, 4 * _TERMS, 1 << 14
"""Of a block, whose running line stays in the first cache."""

Level = tuple[Data, Data | None]


class Fold(NamedTuple):
    op: Any
    dtype: np.dtype[Any]
    """What it works in."""
    commutes: bool = False
    finds_index: bool = False
    """Whether `op` takes and gives pairs of a value and its index."""

    @property
    def kind(self) -> Any:
        return self.dtype.type

    def adder(self, length: int) -> Any:
        """What adds so many elements up, or None if `op` may fold them one after another."""
        loses_digits = self.op is np.add and self.dtype.kind in "fc" and length > 2 * _TERMS
        return _sum if loses_digits else None


def _load(source: Any, target: Any, kind: Any, at: Any, index: Any) -> Any:
    if target[1] is None:
        return kind(source[0][at])
    if source[1] is None:
        return source[0][at], np.int64(index)
    return source[0][at], source[1][at]


def _join(target: Any, op: Any, kind: Any, first: Any, second: Any) -> Any:
    if target[1] is None:
        return kind(op(first, second))
    return op(first, second)


def _store(target: Any, at: Any, folded: Any) -> None:
    if target[1] is None:
        target[0][at] = folded
    else:
        target[0][at], target[1][at] = folded


def _sum(term: Any, kind: Any, start: Any, stop: Any) -> Any:
    total = -kind(0)
    for first in range(start, stop, _TERMS):
        part = -kind(0)
        for at in range(first, min(first + _TERMS, stop)):
            part += kind(term(at))
        total += part
    return total


def _block_size(values: Any) -> Any:
    """Wide numbers have the digits for longer runs, which leave less to the next level."""
    return _STRANDS * (256 if values.dtype.itemsize == 8 else 32)


@kernel(checked=False, options=_WIDE)
def _fold_strands(source: Any, target: Any, op: Any, kind: Any, adder: Any) -> None:
    """Neighbours read neighbouring elements of a row, which vectors and warps need."""
    row, block, strand = global_id(0), global_id(1), global_id(2)
    size = _block_size(source[0])
    start = block * size
    is_last = block == global_size(1) - 1
    length = source[0].shape[1] - start if is_last else size
    first, steps = start + strand, length // _STRANDS
    if adder is not None:
        folded = adder(lambda step: source[0][row, first + step * _STRANDS], kind, 0, steps)
    else:
        folded = _load(source, target, kind, (row, first), first)
        for step in range(1, steps):
            at = first + step * _STRANDS
            folded = _join(target, op, kind, folded, _load(source, target, kind, (row, at), at))
    if strand < length % _STRANDS:
        at = start + length // _STRANDS * _STRANDS + strand
        folded = _join(target, op, kind, folded, _load(source, target, kind, (row, at), at))
    _store(target, (row, block * _STRANDS + strand), folded)


@kernel(checked=False, options=SERIAL)
def _fold_blocks(source: Any, target: Any, op: Any, kind: Any, width: Any) -> None:
    """A CPU fetches a few long rows sooner than a piece of each of many."""
    outer, block, first = global_id(0), global_id(1), global_id(2) * width
    start, stop = block * _ROWS, min(block * _ROWS + _ROWS, source.shape[1])
    columns, alone = (
        range(first, min(first + width, source.shape[2])),
        (stop - start - 1) % _ROWS_AT_ONCE,
    )
    for column in columns:
        target[outer, block, column] = kind(source[outer, start, column])
    for row in range(start + 1, start + 1 + alone):
        for column in columns:
            folded = kind(source[outer, row, column])
            target[outer, block, column] = op(target[outer, block, column], folded)
    for row in range(start + 1 + alone, stop, _ROWS_AT_ONCE):
        for column in columns:
            folded = kind(source[outer, row, column])
            for step in range(1, _ROWS_AT_ONCE):
                folded = kind(op(folded, kind(source[outer, row + step, column])))
            target[outer, block, column] = op(target[outer, block, column], folded)


# The rest run the caller's function, and so keep their checks.
@kernel(options={"host": {"lanes": 16}})
def _fold_runs(source: Any, target: Any, op: Any, kind: Any, initial: Any) -> None:
    outer, run, inner = global_id(0), global_id(1), global_id(2)
    folded = _load(source, target, kind, (outer, run * RUN, inner), run * RUN)
    if initial is not None:
        folded = _join(target, op, kind, initial, folded)
    for at in range(run * RUN + 1, min(run * RUN + RUN, source[0].shape[1])):
        item = _load(source, target, kind, (outer, at, inner), at)
        folded = _join(target, op, kind, folded, item)
    _store(target, (outer, run, inner), folded)


@kernel(options=SERIAL)
def _fold_pieces(
    source: Any,
    target: Any,
    op: Any,
    kind: Any,
    adder: Any,
    initial: Any,
    bounds: Any,
    origins: Any,
) -> None:
    """Indices count from `origins`. With an index, `initial` is only for empty pieces."""
    piece = global_id()
    start, stop, origin = bounds[piece], bounds[piece + 1], origins[piece]
    if adder is not None and start < stop:
        total = adder(lambda at: source[0][at], kind, start, stop)
        _store(target, piece, total if initial is None else kind(initial + total))
    elif start < stop:
        folded = _load(source, target, kind, start, start - origin)
        if initial is not None and target[1] is None:
            folded = _join(target, op, kind, initial, folded)
        for at in range(start + 1, stop):
            folded = _join(target, op, kind, folded, _load(source, target, kind, at, at - origin))
        _store(target, piece, folded)
    elif initial is not None:
        _store(target, piece, initial)


def _level(job: Job, fold: Fold, shape: tuple[int, ...], dtype: Any = None) -> Level:
    indices = job.scratch(shape, np.int64) if fold.finds_index else None
    return job.scratch(shape, dtype or fold.dtype), indices


def _each(level: Level, change: Any, *args: Any) -> Level:
    return change(level[0], *args), None if level[1] is None else change(level[1], *args)


def fold_runs(job: Job, level: Level, fold: Fold, initial: Any = None, dtype: Any = None) -> Level:
    """One level, along the second of three axes."""
    outer, length, inner = level[0].shape
    shape = (outer, -(-length // RUN), inner)
    target = _level(job, fold, shape, dtype)
    job.run(_fold_runs, shape, level, target, fold.op, fold.kind, initial)
    return target


def _blocks_of(job: Job, data: Data, fold: Fold) -> Level:
    """Like `fold_runs`, for the host."""
    (outer, length, inner), width = data.shape, _LINE_BYTES // fold.dtype.itemsize
    target = job.scratch((outer, blocks := -(-length // _ROWS), inner), fold.dtype)
    job.run(
        _fold_blocks, (outer, blocks, -(-inner // width)), data, target, fold.op, fold.kind, width
    )
    return target, None


def fold_pieces(job: Job, level: Level, fold: Fold, pieces: segments.Pieces) -> Level:
    target = _level(job, fold, pieces.origins.shape)
    places = job.upload(pieces.bounds), job.upload(pieces.origins)
    how = fold.op, fold.kind, fold.adder(PIECE)
    job.run(_fold_pieces, len(pieces.origins), level, target, *how, None, *places)
    return target


def fold_columns(job: Job, data: Data, fold: Fold, initial: Any, dtype: Any) -> Level:
    """Along the second of three axes, none of them empty. The result has the others' elements."""
    outer, length, inner = data.shape
    if outer == 1 and (inner == 1 or abs(data.strides[1]) < abs(data.strides[2])):
        data, outer, inner = views.transpose(data, (2, 1, 0)), inner, 1
    level: Level = (data, None)
    if not job.threads:  # short runs fill a GPU, whose caches serve a warp's neighbouring reads
        while level[0].shape[1] > RUN:
            level = fold_runs(job, level, fold)
        return fold_runs(job, level, fold, initial, dtype)
    is_along_rows = inner == 1 and (outer == 1 or abs(data.strides[1]) <= abs(data.strides[0]))
    if is_along_rows and length > RUN:
        level = (data[:, :, 0], None)
        while fold.commutes and length >= 2 * _STRANDS:
            blocks = max(length // _block_size(level[0]), 1)
            source, length = level, blocks * _STRANDS
            level = _level(job, fold, (outer, length))
            how = fold.op, fold.kind, fold.adder(source[0].shape[1] // length)
            job.run(_fold_strands, (outer, blocks, _STRANDS), source, level, *how)
        level = _each(level, job.reshape, (outer * length,))
        return fold_segments(job, level, np.arange(outer + 1) * length, fold, initial, dtype)
    if inner == 1:
        level = (views.transpose(data, (2, 1, 0)), None)
    has_long_rows = level[0].shape[2] >= 2 * _STRANDS and level[0].strides[2] == data.dtype.itemsize
    in_blocks = has_long_rows and isinstance(fold.op, np.ufunc) and fold.dtype.kind in "iuf"
    while level[0].shape[1] > RUN:
        level = _blocks_of(job, level[0], fold) if in_blocks else fold_runs(job, level, fold)
    return fold_runs(job, level, fold, initial, dtype)


def fold_segments(
    job: Job, level: Level, offsets: segments.Offsets, fold: Fold, initial: Any, dtype: Any
) -> Level:
    while (longest := segments.longest(offsets)) > PIECE:
        pieces = segments.cut(offsets, PIECE)
        level, offsets = fold_pieces(job, level, fold, pieces), pieces.offsets
    count, bounds = len(offsets) - 1, job.upload(offsets)
    target, how = _level(job, fold, (count,), dtype), (fold.op, fold.kind, fold.adder(longest))
    job.run(_fold_pieces, count, level, target, *how, initial, bounds, bounds)
    return target
