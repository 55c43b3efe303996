"""offload's own calls on whole arrays, and the functions that `ol.elementwise` makes."""

import inspect
import operator
from typing import Any

import numpy as np

from offload.launch.arguments import MOST_AXES
from offload.runtime.array import Array
from offload_compiler.algorithms import histogram, reduce, scan, select, sort
from offload_compiler.algorithms.elementwise.kernels import kernel_for
from offload_compiler.algorithms.elementwise.ufunc import Plan, Ufunc, elementwise
from offload_compiler.algorithms.operands import Job
from offload_compiler.api.derivative import positional
from offload_compiler.gradients.primitives import NoRule, Wanted
from offload_compiler.gradients.rules import statistics
from offload_compiler.gradients.rules.algebra import (
    as_array,
    as_rows,
    beside,
    dtype_of,
    shape_of,
    zeros,
)
from offload_compiler.gradients.rules.declaring import (
    Function,
    constant,
    modelled,
    plain,
    primitive,
    procedure,
    with_out,
)
from offload_compiler.gradients.rules.operands import operands
from offload_compiler.gradients.rules.registry import (
    INSTANCES,
    Args,
    Caller,
    Handler,
    Keywords,
    Level,
)
from offload_compiler.gradients.rules.scans import reduced, running, scanned

constant(reduce.argmax, reduce.argmin, sort.argsort, select.nonzero)


def _segment_numbers(offsets: Any, count: int) -> Any:
    """For each element. Those before the first segment and after the last have one of their own."""
    bounds = np.concatenate([[0], np.asarray(offsets, np.int64), [count]])
    return np.repeat(np.arange(len(bounds) - 1), np.diff(bounds))


constant(_segment_numbers)


def _starts(offsets: Any, count: int) -> Any:
    return np.diff(_segment_numbers(offsets, count), prepend=-1) != 0


def _sum_tangent(tangents: Any, result: Any, array: Any, **options: Any) -> Any:
    return reduce.sum(tangents[0], **options)


@primitive(reduce.sum, needs=(), jvp=_sum_tangent)
def _of_sum(
    g: Any,
    wanted: Wanted,
    result: Any,
    array: Any,
    /,
    *,
    axis: Any = None,
    offsets: Any = None,
    on: Any = None,
) -> Any:
    if offsets is None:
        return (g if axis is None or not shape_of(g) else np.expand_dims(g, axis),)
    outside = zeros(1, g)
    return (np.concatenate([outside, g, outside])[_segment_numbers(offsets, len(array))],)


def _extreme(function: Function, find: Function, numpys: Function, of_two: np.ufunc) -> None:
    @modelled(function)
    def model(
        array: Any, /, *, axis: Any = None, offsets: Any = None, initial: Any = None, on: Any = None
    ) -> Any:
        if offsets is None:
            return numpys(array, axis, **({} if initial is None else {"initial": initial}))
        if not len(array):
            return initial
        places = find(array, offsets=offsets, empty=-1, on=on)
        found = array[np.where(places < 0, 0, as_array(offsets)[:-1].astype(np.int64) + places)]
        return found if initial is None else np.where(places < 0, initial, of_two(initial, found))


_extreme(reduce.max, reduce.argmax, np.max, np.maximum)
_extreme(reduce.min, reduce.argmin, np.min, np.minimum)


@primitive(scan.cumsum, needs=(), jvp=lambda t, y, array, **options: scan.cumsum(t[0], **options))
def _of_cumsum(
    g: Any,
    wanted: Wanted,
    result: Any,
    array: Any,
    /,
    *,
    axis: Any = None,
    offsets: Any = None,
    on: Any = None,
) -> Any:
    turned = None if offsets is None else len(array) - np.asarray(offsets, np.int64)[::-1]
    sums = scan.cumsum(np.flip(g, axis), axis=axis, offsets=turned, on=on)
    return (np.flip(sums, axis).reshape(shape_of(array)),)


_UFUNCS: dict[Any, np.ufunc] = {
    max: np.maximum,
    min: np.minimum,
    operator.add: np.add,
    operator.mul: np.multiply,
}


@plain
def _on_arrays(op: Any) -> Any:
    return op if isinstance(op, np.ufunc | Ufunc) else _UFUNCS.get(op) or elementwise(op)


@plain
def _unseen(function: Function, *args: Any, **kwargs: Any) -> Any:
    return function(*args, **kwargs)


def _valued(model: Any, value: Any) -> Any:
    """The value, with the derivative of the model."""
    return value.copy()


@primitive(_valued, needs=(), jvp=lambda tangents, result, model, value: tangents[0])
def _of_valued(g: Any, wanted: Wanted, result: Any, model: Any, value: Any, /) -> Any:
    return g, None


# `op` may hold values that have gradients, so these two run even if their arrays have none.


@procedure(scan.scan)
def _scan(op: Any, a: Any, *, axis: Any = None, offsets: Any = None, on: Any = None) -> Any:
    value = _unseen(scan.scan, op, a := as_array(a), axis=axis, offsets=offsets, on=on)
    if value.dtype.kind not in "fc":
        return value
    if offsets is None:
        return _valued(running(_on_arrays(op), a, axis), value)
    return _valued(scanned(_on_arrays(op), a, _starts(offsets, len(a))), value)


@procedure(reduce.reduce)
def _reduce(
    op: Any,
    a: Any,
    initial: Any,
    *,
    axis: Any = None,
    offsets: Any = None,
    out: Any = None,
    on: Any = None,
) -> Any:
    value = _unseen(reduce.reduce, op, a := as_array(a), initial, axis=axis, offsets=offsets, on=on)
    if out is not None and (shape_of(out), dtype_of(out)) != (value.shape, value.dtype):
        raise NoRule("ol.reduce() has no gradient with this out=", "assign its result instead")
    if value.dtype.kind in "fc":
        value = _valued(_folded(_on_arrays(op), a, initial, axis, offsets), value)
    if out is None:
        return value
    out[...] = value
    return out


def _folded(op: Function, a: Any, initial: Any, axis: Any, offsets: Any) -> Any:
    if not a.size:
        return initial
    if offsets is None:
        return op(initial, reduced(op, as_rows(a, axis)))
    bounds = np.asarray(offsets, np.int64)
    lasts = scanned(op, a, _starts(offsets, len(a)))[bounds[1:] - 1]
    return np.where(np.diff(bounds) > 0, op(initial, lasts), initial)


@modelled(sort.sort)
def _sort(keys: Any, values: Any = None, /, *, offsets: Any = None, on: Any = None) -> Any:
    order = sort.argsort(keys, offsets=offsets, on=on)
    if offsets is not None:
        order = order + np.asarray(offsets, np.int64)[_segment_numbers(offsets, len(keys)) - 1]
    return keys[order] if values is None else (keys[order], beside(values, keys)[order])


@modelled(select.compress)
def _compress(mask: Any, a: Any, /, *, axis: Any = None, on: Any = None) -> Any:
    return np.take(a, np.flatnonzero(mask), axis)


@modelled(histogram.histogram)
def _histogram(
    a: Any, /, bins: Any = 10, range: Any = None, weights: Any = None, *, on: Any = None
) -> Any:
    return statistics.histogram(a, bins, range, None, weights)


# An elementwise function is one launch, which has an adjoint like any other.


@plain
def _planned(ufunc: Ufunc, args: Args, on: Any) -> tuple[Plan, list[int], Any, Any]:
    leader = next((each for each in args if isinstance(each, Array)), None)
    job = Job(ufunc.__name__, leader, on)
    plan = ufunc.plan(args, job.device.platform.name)
    return plan, ufunc.core_ranks(len(args)), job.place, None if leader is None else job.device


@plain
def _kernel(ufunc: Ufunc, plan: Plan, rank: int, inputs: Args) -> Any:
    ranks = tuple([rank if shape_of(each) else None for each in inputs])
    outputs = tuple(map(len, plan.cores))
    return kernel_for(ufunc, rank, ranks, outputs if plan.is_tuple else outputs[0], ufunc.math)


def _launched(ufunc: Ufunc, args: Args, on: Any) -> Any:
    plan, cores, place, device = _planned(ufunc, args, on)
    most = min(3, MOST_AXES - max(*cores, *map(len, plan.cores)))
    grid = plan.shape if 0 < len(plan.shape) <= most else (int(np.prod(plan.shape)),)
    inputs = []
    for each, rank in zip(args, cores, strict=True):
        if shape_of(each) or isinstance(each, Array):
            core = each.shape[each.ndim - rank :]
            each = np.broadcast_to(each, plan.shape + core).reshape(grid + core)
        inputs.append(each[()] if isinstance(each, np.ndarray) and not each.shape else each)
    results = [
        (np if device is None else device).empty(grid + core, dtype)
        for core, dtype in zip(plan.cores, plan.dtypes, strict=True)
    ]
    if 0 not in grid:
        launcher = _kernel(ufunc, plan, len(grid), tuple(inputs)).over(grid, on=place)
        launcher(tuple(inputs), tuple(results) if plan.is_tuple else results[0])
    shaped = [each.reshape(plan.shape + each.shape[len(grid) :])[()] for each in results]
    return tuple(shaped) if plan.is_tuple else shaped[0]


def _handler(ufunc: Ufunc) -> Handler:
    def handle(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
        named = {key: value for key, value in kwargs.items() if key != "on"}
        if named:
            args = positional(ufunc.__name__, inspect.signature(ufunc), args, named)
        return site.follow(_launched, (ufunc, operands(level, site, args), kwargs.get("on")), {})

    return with_out(ufunc, handle, casts=True)


INSTANCES[Ufunc] = _handler
