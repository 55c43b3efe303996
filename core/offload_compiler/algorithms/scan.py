"""Inclusive scans: fold each short run, scan those totals, then scan each run from its total."""

from collections.abc import Callable
from typing import Any

import numpy as np

from offload.runtime.places import Place
from offload_compiler.algorithms import segments
from offload_compiler.algorithms.blocks import cumsum_into
from offload_compiler.algorithms.folds import PIECE, RUN, Fold, fold_pieces, fold_runs
from offload_compiler.algorithms.inference import closed_type
from offload_compiler.algorithms.operands import (
    ORDERED,
    REAL,
    SERIAL,
    SUMMED,
    Job,
    accumulator_type,
    sum_type,
)
from offload_compiler.algorithms.views import Data
from offload_compiler.api.dynamo import untraced
from offload_compiler.api.intrinsics import global_id
from offload_compiler.api.kernel import kernel


@kernel
def _scan_runs(data: Any, out: Any, op: Any, kind: Any, totals: Any) -> None:
    outer, run, inner = global_id(0), global_id(1), global_id(2)
    running = kind(data[outer, run * RUN, inner])
    if run > 0:
        running = kind(op(totals[outer, run - 1, inner], running))
    out[outer, run * RUN, inner] = running
    for at in range(run * RUN + 1, min(run * RUN + RUN, data.shape[1])):
        running = kind(op(running, kind(data[outer, at, inner])))
        out[outer, at, inner] = running


@kernel(options=SERIAL)
def _scan_pieces(
    data: Any, out: Any, op: Any, kind: Any, totals: Any, bounds: Any, origins: Any
) -> None:
    piece = global_id()
    start, stop = bounds[piece], bounds[piece + 1]
    if start < stop:
        running = kind(data[start])
        if start > origins[piece]:
            running = kind(op(totals[piece - 1], running))
        out[start] = running
        for at in range(start + 1, stop):
            running = kind(op(running, kind(data[at])))
            out[at] = running


def _scan_columns(job: Job, data: Data, out: Data, fold: Fold) -> None:
    outer, length, inner = data.shape
    if length > RUN:
        totals = fold_runs(job, (data, None), fold)[0]
        _scan_columns(job, totals, totals, fold)
    else:
        totals = job.scratch((1, 1, 1), fold.dtype)  # never read
    job.run(_scan_runs, (outer, -(-length // RUN), inner), data, out, fold.op, fold.kind, totals)


def _scan_segments(job: Job, data: Data, out: Data, offsets: segments.Offsets, fold: Fold) -> None:
    if segments.longest(offsets) > PIECE:
        pieces = segments.cut(offsets, PIECE)
        totals = fold_pieces(job, (data, None), fold, pieces)[0]
        _scan_segments(job, totals, totals, pieces.offsets, fold)
        bounds, origins = job.upload(pieces.bounds), job.upload(pieces.origins)
    else:
        totals = job.scratch(1, fold.dtype)  # never read
        bounds = origins = job.upload(offsets)
    job.run(_scan_pieces, len(bounds) - 1, data, out, fold.op, fold.kind, totals, bounds, origins)


def _scan(job: Job, data: Data, axis: int | None, offsets: Any, fold: Fold, dtype: Any) -> Any:
    out = job.result(data.size if axis is None else data.shape, dtype)
    if offsets is not None:
        bounds = segments.read_offsets(job, offsets, data, axis, whole=True)
        _scan_segments(job, data, out, bounds, fold)
        return job.give(out)
    columns = job.columns(data, job.axes(axis, data.shape))
    outer, length, inner = columns.shape
    if inner == 1 and job.threads:
        flat = (job.reshape(each, (data.size,)) for each in (columns, out))
        _scan_segments(job, next(flat), next(flat), np.arange(outer + 1) * length, fold)
    else:
        _scan_columns(job, columns, job.reshape(out, columns.shape), fold)
    return job.give(out)


@untraced
def scan(
    op: Callable[[Any, Any], Any],
    a: Any,
    *,
    axis: int | None = None,
    offsets: Any = None,
    on: Place = None,
) -> Any:
    """`itertools.accumulate(a, op)`, for an associative `op`. With no axis, the result is flat."""
    job = Job("ol.scan", a, on)
    data = job.take(a, ORDERED)
    dtype = closed_type(job, op, data.dtype)
    return _scan(job, data, axis, offsets, Fold(op, dtype), dtype)


@untraced
def cumsum(array: Any, *, axis: int | None = None, offsets: Any = None, on: Place = None) -> Any:
    """The running sums, as `np.cumsum` gives them. With no axis, the result is flat."""
    job = Job("ol.cumsum", array, on)
    data = job.take(array, SUMMED)
    if axis is not None or offsets is not None or data.dtype.kind not in REAL:
        fold = Fold(np.add, accumulator_type(data.dtype))
        return _scan(job, data, axis, offsets, fold, sum_type(data.dtype))
    out = job.result(data.size, sum_type(data.dtype))
    cumsum_into(job, job.reshape(data, (data.size,)), out)
    return job.give(out)
