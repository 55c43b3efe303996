"""Sum, minimum and maximum. Each pass folds a block into one value, so errors grow slowly."""

from typing import Any

import numpy as np

from offload.errors import LaunchError
from offload.runtime.places import Place
from offload_compiler.language.intrinsics import group_id, group_max, group_min, group_sum, local_id
from offload_compiler.language.kernel import Kernel, kernel
from offload_compiler.library.algorithms.operands import Data, Job, accumulator_type, sum_type

GROUP = 256
PER_WORK_ITEM = 16
BLOCK = GROUP * PER_WORK_ITEM


@kernel(math="strict")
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
def _min_blocks(data: Any, results: Any) -> None:
    _extreme_of_block(data, results, np.minimum, group_min)


@kernel
def _max_blocks(data: Any, results: Any) -> None:
    _extreme_of_block(data, results, np.maximum, group_max)


def _reduce(job: Job, data: Data, fold: Kernel, dtype: np.dtype[Any]) -> Any:
    while True:
        blocks = -(-len(data) // BLOCK)
        folded = job.device.empty(blocks, dtype)
        fold.over(blocks * GROUP, group=GROUP, on=job.place)(data, folded)
        if blocks == 1:
            return folded.numpy()[0]
        data = folded


def sum(array: Any, *, on: Place = None) -> Any:
    """The sum of all elements, as a NumPy scalar of the type that `np.sum` gives."""
    job = Job("sum", array, on)
    data = job.flat(array)
    total = _reduce(job, data, sum_blocks, accumulator_type(data.dtype)) if len(data) else 0
    return sum_type(data.dtype).type(total)


def _extreme(name: str, array: Any, on: Place, fold: Kernel) -> Any:
    job = Job(name, array, on)
    data = job.flat(array)
    if not len(data):
        raise LaunchError(f"ol.{name}() needs at least one element, and the array is empty")
    return _reduce(job, data, fold, data.dtype)


def min(array: Any, *, on: Place = None) -> Any:
    """The least element, or nan if there is one."""
    return _extreme("min", array, on, _min_blocks)


def max(array: Any, *, on: Place = None) -> Any:
    """The greatest element, or nan if there is one."""
    return _extreme("max", array, on, _max_blocks)
