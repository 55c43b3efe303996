"""Reductions: of a whole array, along axes, or by segments."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np

from offload.runtime.host_arrays import check_meaning
from offload.runtime.places import Place
from offload_compiler.algorithms import blocks, segments
from offload_compiler.algorithms.folds import Fold, fold_columns, fold_segments
from offload_compiler.algorithms.inference import closed_type
from offload_compiler.algorithms.operands import (
    ORDERED,
    REAL,
    SUMMED,
    Axis,
    Job,
    accumulator_type,
    sum_type,
)
from offload_compiler.algorithms.views import Data
from offload_compiler.api.dynamo import untraced

_LONG_ROW = 256


def _is_less(x: Any, y: Any) -> Any:
    """NumPy orders complex numbers by their real parts, and then by the others."""
    if isinstance(x, np.complexfloating):
        is_less = (x.real < y.real) | ((x.real == y.real) & (x.imag < y.imag))
        return is_less & (x == x) & (y == y)
    return x < y


def _lesser(x: Any, y: Any) -> Any:
    return y if _is_less(y, x) | ((y != y) & (x == x)) else x


def _greater(x: Any, y: Any) -> Any:
    return y if _is_less(x, y) | ((y != y) & (x == x)) else x


def _first_least(first: Any, second: Any) -> Any:
    return _choose(first, second, _is_less(second[0], first[0]))


def _first_greatest(first: Any, second: Any) -> Any:
    return _choose(first, second, _is_less(first[0], second[0]))


def _choose(first: Any, second: Any, is_better: Any) -> Any:
    """Of two pairs of a value and its index. A nan beats any number, and a tie goes by index."""
    (x, i), (y, j) = first, second
    is_tie = (x == y) | ((x != x) & (y != y))
    wins = is_better | ((y != y) & (x == x)) | (is_tie & (j < i))
    return (y if wins else x), (j if wins else i)


def _fold(
    job: Job, data: Data, axis: Axis, offsets: Any, fold: Fold, initial: Any, dtype: Any
) -> Any:
    """With an index, `initial` is the index to give where there are no elements."""
    cure = "empty=" if fold.finds_index else "initial="
    if offsets is not None:
        bounds = segments.read_offsets(job, offsets, data, axis, whole=False)
        if initial is None and (is_empty := bounds[1:] == bounds[:-1]).any():
            raise job.refuse(
                f"needs at least one element, and segment {is_empty.argmax()} is empty; "
                f"say what that gives with {cure}"
            )
        if fold.finds_index and initial is not None:
            initial = (_zero(fold.dtype), initial)
        level = fold_segments(job, (data, None), bounds, fold, initial, dtype)
        return level[fold.finds_index]
    axes = job.axes(axis, data.shape, several=fold.commutes and not fold.finds_index)
    shape = tuple(extent for n, extent in enumerate(data.shape) if n not in axes)
    if data.size:
        if not shape and fold.commutes and not fold.finds_index and isinstance(data, np.ndarray):
            data, axes = data.ravel("K") if data.ndim > 1 else data.reshape(-1), (0,)
        start = None if fold.finds_index else initial
        level = fold_columns(job, job.columns(data, axes), fold, start, dtype)
        result = job.reshape(level[fold.finds_index], shape)
    elif initial is None and not math.prod(data.shape[n] for n in axes):
        where = "the array" if axis is None else f"axis {axis} of the shape {data.shape}"
        raise job.refuse(
            f"needs at least one element, and {where} is empty; say what that gives with {cure}"
        )
    else:
        result = job.scratch(shape, np.int64 if fold.finds_index else dtype)
        job.fill(result, 0 if initial is None else initial)
    return result


def _zero(dtype: np.dtype[Any]) -> Any:
    return np.zeros((), dtype)[()]


def _numpy_is_faster(job: Job, data: Data, axis: Axis, threads: int = 1) -> bool:
    """For extremes, which are the same in any order. NumPy matches so many threads of ours."""
    if job.suits_numpy(data):
        return bool(data.size)
    if job.threads > threads or not isinstance(data, np.ndarray) or data.dtype.char == "e":
        return False
    return data.flags.c_contiguous and (axis is None or data.shape[-1] >= _LONG_ROW)


def _suits_blocks(job: Job, data: Data) -> bool:
    return bool(data.size) and not job.threads and data.dtype.kind in REAL


def _convert(job: Job, name: str, value: Any, dtype: np.dtype[Any]) -> Any:
    check_meaning(value)
    kinds = dtype.kind if dtype.kind in "mM" else REAL + "c" * (dtype.kind == "c")
    try:
        if np.ndim(value) or np.asarray(value).dtype.kind not in kinds:
            raise TypeError
        with np.errstate(all="ignore"):
            converted = np.array(value, dtype)[()]
        if dtype.kind in "fc" or converted == value or converted != converted:
            return converted
    except (TypeError, ValueError, OverflowError):
        pass
    raise job.refuse(f"takes as {name} a value that {dtype} can hold, not {value!r}")


def total(job: Job, data: Data, axis: Axis, offsets: Any, dtype: np.dtype[Any]) -> Any:
    """Like the three below, it leaves its result where it was computed."""
    working = accumulator_type(dtype)
    if offsets is None and job.suits_numpy(data):
        axes = axis if axis is None else job.axes(axis, data.shape, several=True)
        with np.errstate(all="ignore"):
            found = np.add.reduce(data, axes, working.type)
            return found if dtype is working else found.astype(dtype)
    if offsets is None and axis is None and _suits_blocks(job, data) and dtype.char not in "eFD":
        return blocks.reduce_blocks(job, job.flat(data), blocks.sum_blocks, working)
    fold = Fold(np.add, working, commutes=True)
    return _fold(job, data, axis, offsets, fold, _zero(working), dtype)


def product(job: Job, data: Data, axis: Axis, dtype: np.dtype[Any]) -> Any:
    fold = Fold(np.multiply, accumulator_type(dtype), commutes=True)
    return _fold(job, data, axis, None, fold, None if data.size else fold.kind(1), dtype)


def extreme(job: Job, data: Data, axis: Axis, offsets: Any, initial: Any, op: np.ufunc) -> Any:
    if initial is not None:
        initial = _convert(job, "initial=", initial, data.dtype)
    elif offsets is None and _numpy_is_faster(job, data, axis):
        return op.reduce(data, axis if axis is None else job.axes(axis, data.shape, several=True))
    elif offsets is None and axis is None and _suits_blocks(job, data):
        by_blocks = blocks.min_blocks if op is np.minimum else blocks.max_blocks
        return blocks.reduce_blocks(job, job.flat(data), by_blocks, data.dtype)
    of_two = op if data.dtype.kind in REAL else _lesser if op is np.minimum else _greater
    fold = Fold(of_two, data.dtype, commutes=True)
    return _fold(job, data, axis, offsets, fold, initial, data.dtype)


def find(job: Job, data: Data, axis: int | None, offsets: Any, empty: Any, is_least: bool) -> Any:
    if empty is not None:
        empty = _convert(job, "empty=", empty, np.dtype(np.int64))
    if offsets is None and _numpy_is_faster(job, data, axis, threads=3):
        along = axis if axis is None else job.axes(axis, data.shape)[0]
        if along in (None, data.ndim - 1) or job.suits_numpy(data):  # else NumPy would transpose
            return (data.argmin if is_least else data.argmax)(along)
    op = _first_least if is_least else _first_greatest
    fold = Fold(op, data.dtype, commutes=True, finds_index=True)
    return _fold(job, data, axis, offsets, fold, empty, data.dtype)


@untraced
def sum(
    array: Any, *, axis: Axis = None, offsets: Any = None, out: Any = None, on: Place = None
) -> Any:
    """The sum, of the type that `np.sum` gives: of all elements, along axes or by segments."""
    data = (job := Job("ol.sum", array, on)).take(array, SUMMED)
    return job.give_reduced(total(job, data, axis, offsets, sum_type(data.dtype)), out)


@untraced
def min(
    array: Any,
    *,
    axis: Axis = None,
    offsets: Any = None,
    initial: Any = None,
    out: Any = None,
    on: Place = None,
) -> Any:
    """The least element, or nan if there is one. `initial` counts as one more element."""
    data = (job := Job("ol.min", array, on)).take(array, ORDERED)
    return job.give_reduced(extreme(job, data, axis, offsets, initial, np.minimum), out)


@untraced
def max(
    array: Any,
    *,
    axis: Axis = None,
    offsets: Any = None,
    initial: Any = None,
    out: Any = None,
    on: Place = None,
) -> Any:
    """The greatest element, or nan if there is one. `initial` counts as one more element."""
    data = (job := Job("ol.max", array, on)).take(array, ORDERED)
    return job.give_reduced(extreme(job, data, axis, offsets, initial, np.maximum), out)


@untraced
def argmin(
    array: Any,
    *,
    axis: int | None = None,
    offsets: Any = None,
    empty: int | None = None,
    out: Any = None,
    on: Place = None,
) -> Any:
    """The index of the first least element or nan. It counts from the start of its segment."""
    data = (job := Job("ol.argmin", array, on)).take(array, ORDERED)
    return job.give_reduced(find(job, data, axis, offsets, empty, is_least=True), out)


@untraced
def argmax(
    array: Any,
    *,
    axis: int | None = None,
    offsets: Any = None,
    empty: int | None = None,
    out: Any = None,
    on: Place = None,
) -> Any:
    """The index of the first greatest element or nan. It counts from the start of its segment."""
    data = (job := Job("ol.argmax", array, on)).take(array, ORDERED)
    return job.give_reduced(find(job, data, axis, offsets, empty, is_least=False), out)


@untraced
def reduce(
    op: Callable[[Any, Any], Any],
    a: Any,
    initial: Any,
    *,
    axis: int | None = None,
    offsets: Any = None,
    out: Any = None,
    on: Place = None,
) -> Any:
    """`functools.reduce(op, a, initial)`, for an associative `op`. It need not commute."""
    job = Job("ol.reduce", a, on)
    data = job.take(a, ORDERED)
    try:
        if not isinstance(initial, int | float | complex | np.generic):
            raise TypeError
        common = np.result_type(data.dtype, initial)
    except TypeError:
        raise job.refuse(f"takes as initial a value like {data.dtype}'s, not {initial!r}") from None
    dtype = closed_type(job, op, common)
    start = _convert(job, "initial", initial, dtype)
    return job.give_reduced(_fold(job, data, axis, offsets, Fold(op, dtype), start, dtype), out)
