"""Sums, extremes and cumulative sums of a whole array, with a group for each block of it."""

from typing import Any

import numpy as np

from offload_compiler.algorithms import tiles
from offload_compiler.algorithms.operands import Job, accumulator_type
from offload_compiler.algorithms.views import Data
from offload_compiler.api.intrinsics import (
    barrier,
    group_id,
    group_max,
    group_min,
    group_scan,
    group_sum,
    local_id,
    shared,
)
from offload_compiler.api.kernel import Kernel, kernel

GROUP = 256
PER_WORK_ITEM = 16
BLOCK = GROUP * PER_WORK_ITEM


@kernel(overflow="wrap")
def sum_blocks(data: Any, totals: Any) -> None:
    first, total = group_id() * BLOCK + local_id(), totals.dtype.type(0)
    if (group_id() + 1) * BLOCK <= len(data):
        for step in range(PER_WORK_ITEM):
            total += totals.dtype.type(data[first + step * GROUP])
    else:
        for index in range(first, len(data), GROUP):
            total += totals.dtype.type(data[index])
    total = group_sum(total)
    if local_id() == 0:
        totals[group_id()] = total


def _extreme_of_block(data: Any, results: Any, of_two: Any, of_group: Any) -> None:
    first, best = group_id() * BLOCK + local_id(), data[group_id() * BLOCK]
    for step in range(PER_WORK_ITEM):
        if first + step * GROUP < len(data):
            best = of_two(best, data[first + step * GROUP])
    has_nan = group_max(best != best)
    best = of_group(best)
    if local_id() == 0:
        results[group_id()] = results.dtype.type(np.nan) if has_nan else best


@kernel
def min_blocks(data: Any, results: Any) -> None:
    _extreme_of_block(data, results, np.minimum, group_min)


@kernel
def max_blocks(data: Any, results: Any) -> None:
    _extreme_of_block(data, results, np.maximum, group_max)


def reduce_blocks(job: Job, data: Data, fold: Kernel, dtype: Any) -> Any:
    """Each pass folds a block into one value, so errors grow slowly."""
    while True:
        blocks = -(-len(data) // BLOCK)
        folded = job.scratch(blocks, dtype)
        fold.over(blocks * GROUP, group=GROUP, on=job.place)(data, folded)
        if blocks == 1:
            return folded.reshape(())
        data = folded


@kernel(overflow="wrap")
def _scan_blocks(data: Any, totals: Any, out: Any) -> None:
    """`totals` holds the cumulative sum at the end of each block."""
    kind, start = totals.dtype.type, group_id() * BLOCK
    before = totals[group_id() - 1] if group_id() > 0 else kind(0)
    last, within = shared(1, kind), kind(0)
    for row in range(start, min(start + BLOCK, len(data)), GROUP):
        index = row + local_id()
        running = within + group_scan(kind(data[index]) if index < len(data) else kind(0))
        if index < len(data):
            out[index] = before + running
        if local_id() == GROUP - 1:
            last[0] = running
        barrier()
        within = last[0]


def cumsum_into(job: Job, data: Data, out: Data) -> None:
    """Total each block, scan the totals, then scan each block. `out` may be `data` itself."""
    if not job.threads:
        tiles.cumsum_into(job, data, out)
        return
    blocks = -(-len(data) // BLOCK)
    totals = job.scratch(blocks, accumulator_type(out.dtype))
    if blocks > 1:
        sum_blocks.over(blocks * GROUP, group=GROUP, on=job.place)(data, totals)
        cumsum_into(job, totals, totals)
    _scan_blocks.over(blocks * GROUP, group=GROUP, on=job.place)(data, totals, out)
