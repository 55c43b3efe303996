"""NumPy's reductions, over an array or some of its axes. They run in C's order."""

import functools
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import arrays, dispatch, loops
from offload_compiler.frontend.blame import Misuse
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.kinds import complexes
from offload_compiler.frontend.merge import select
from offload_compiler.frontend.ndarrays import axes, sweeps
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.ndarrays.summation import Elements, accumulate, working
from offload_compiler.frontend.refusals import as_dtype, scalar
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Complex,
    Static,
    Struct,
    as_tuple,
    integer,
    is_none,
)
from offload_compiler.ir.types import BOOL, F64, I64, WEAK_BOOL

_ZERO = integer(0)


class _Numbers(NamedTuple):
    """Those that are reduced to one."""

    fold: Elements
    dtype: np.dtype[Any]
    length: ir.Value

    def mapped(self, function: Callable[[AnyValue], AnyValue]) -> "_Numbers":
        def fold(state: AnyValue, step: loops.Step) -> AnyValue:
            return self.fold(state, lambda now, item: step(now, function(item)))

        return self._replace(fold=fold)

    def total(
        self, frame: Frame, dtype: np.dtype[Any], name: str = "add", start: AnyValue | None = None
    ) -> AnyValue:
        return accumulate(frame, self.fold, dtype, name, length=self.length, start=start)


Reduction = Callable[..., AnyValue]
"""Takes the Frame, the numbers, and any other arguments that are values at run time."""


def _total(
    frame: Frame, numbers: _Numbers, initial: AnyValue, *, name: str, dtype: AnyValue
) -> AnyValue:
    if numbers.dtype.kind == "M":
        raise Misuse("dates cannot be added", "subtract the first from each")
    kind = np.zeros(0, numbers.dtype).sum().dtype if is_none(dtype) else as_dtype(dtype)
    return numbers.total(frame, kind, name, None if is_none(initial) else initial)


def _count(frame: Frame, numbers: _Numbers) -> AnyValue:
    return frame.builder.cast(numbers.length, I64)


def _of_truths(frame: Frame, numbers: _Numbers, *, result: ir.Type, name: str) -> AnyValue:
    return numbers.mapped(lambda item: truth(frame, item)).total(frame, result.dtype, name)


def _divided(frame: Frame, total: AnyValue, count: AnyValue, dtype: np.dtype[Any]) -> AnyValue:
    real = np.finfo(working(dtype)).dtype if dtype.kind in "fc" else F64.dtype
    divisor = count if dtype.kind == "m" else arrays.convert(frame, count, real)
    return arrays.convert(frame, dispatch.binary(frame, "truediv", total, divisor), dtype)


def inexact(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind in "Mm":
        raise Misuse(f"this does not take {dtype} in a kernel", "divide by np.timedelta64(1, unit)")
    return dtype if dtype.kind in "fc" else np.dtype(float)


def _mean(frame: Frame, numbers: _Numbers, *, dtype: AnyValue) -> AnyValue:
    own = numbers.dtype if numbers.dtype.kind == "m" else inexact(numbers.dtype)
    kind = own if is_none(dtype) else as_dtype(dtype)
    return _divided(frame, numbers.total(frame, working(kind)), _count(frame, numbers), kind)


def _squares(
    frame: Frame, numbers: _Numbers, dtype: np.dtype[Any], centre: AnyValue | None = None
) -> AnyValue:
    def square(item: AnyValue) -> AnyValue:
        x = arrays.convert(frame, item, working(dtype))
        x = x if centre is None else dispatch.binary(frame, "sub", x, centre)
        product = dispatch.binary(frame, "mul", x, complexes.conjugate(frame, x))
        return complexes.part(frame, product, position=0)

    return numbers.mapped(square).total(frame, working(np.finfo(dtype).dtype))


def _root(frame: Frame, value: AnyValue, dtype: np.dtype[Any]) -> AnyValue:
    real = np.finfo(dtype).dtype
    square = scalar(arrays.convert(frame, value, working(real)), "")
    return arrays.convert(frame, frame.builder.op("sqrt", square), real)


def _spread(
    frame: Frame, numbers: _Numbers, ddof: AnyValue, *, dtype: AnyValue, is_root: bool
) -> AnyValue:
    kind = inexact(numbers.dtype) if is_none(dtype) else as_dtype(dtype)
    if kind.kind != inexact(numbers.dtype).kind:
        raise Misuse(f"dtype= cannot be {kind} for {numbers.dtype} in a kernel", "leave it out")
    type = F64 if scalar(ddof, "ddof").type.is_float else I64
    counts = (arrays.convert(frame, each, type.dtype) for each in (_count(frame, numbers), ddof))
    freedom, zero = scalar(dispatch.binary(frame, "sub", *counts), ""), ir.Builder.const(type, 0)
    op = frame.builder.op
    total = _squares(frame, numbers, kind, _mean(frame, numbers, dtype=Static(working(kind))))
    real = np.finfo(kind).dtype
    variance = _divided(
        frame, total, op("select", op("lt", freedom, zero), zero, freedom), working(real)
    )
    if is_root:
        variance = _root(frame, variance, working(real))
    return arrays.convert(frame, variance, real if is_none(dtype) else kind)


def _worst(frame: Frame, dtype: np.dtype[Any], name: str) -> AnyValue:
    is_time = dtype.kind in "Mm"
    type = I64 if is_time else arrays.type_of(np.finfo(dtype).dtype if dtype.kind == "c" else dtype)
    least, greatest = (-np.inf, np.inf) if type.is_float else (type.min + is_time, type.max)
    worst = frame.builder.const(type, greatest if name == "min" else least)
    return (
        Complex(None, (worst, worst)) if dtype.kind == "c" else arrays.convert(frame, worst, dtype)
    )


def _search(
    frame: Frame, numbers: _Numbers, name: str, initial: AnyValue = NONE, *, nan_wins: bool = True
) -> Struct:
    """The first least or greatest number, or the first nan, and its position."""
    op, dtype, zero = frame.builder.op, numbers.dtype, ir.Const(I64, 0)

    def step(state: AnyValue, item: AnyValue) -> AnyValue:
        assert isinstance(state, Struct)
        best, where, count = state.items
        is_better = dispatch.condition(frame, "lt" if name == "min" else "gt", item, best)
        if not nan_wins:
            is_better = op("or", is_better, op("eq", scalar(count, ""), zero))
        elif dtype.kind in "fcMm":
            is_nan = [dispatch.condition(frame, "ne", value, value) for value in (item, best)]
            is_better = op("or", is_better, op("and", is_nan[0], op("not", is_nan[1])))
        found = select(frame, is_better, as_tuple(item, count), as_tuple(best, where))
        assert isinstance(found, Struct)
        return as_tuple(*found.items, op("add", scalar(count, ""), ir.Const(I64, 1)))

    first = _worst(frame, dtype, name) if is_none(initial) else nd.stored(frame, initial, dtype)
    state = numbers.fold(as_tuple(first, zero, zero), step)
    assert isinstance(state, Struct)
    if is_none(initial):
        is_empty = op("eq", scalar(state.items[2], ""), zero, type=WEAK_BOOL)
        frame.fail_if(is_empty, "ValueError", f"an empty array has no {name}")
    return state


def _peak_to_peak(frame: Frame, numbers: _Numbers) -> AnyValue:
    if numbers.dtype.kind == "b":
        raise Misuse("bools cannot be subtracted", "convert them with .astype(int)")
    ends = (_search(frame, numbers, name).items[0] for name in ("max", "min"))
    return dispatch.binary(frame, "sub", *ends)


def _reduce(
    frame: Frame, a: AnyValue, axis: AnyValue = NONE, *more: AnyValue, reduction: Reduction
) -> AnyValue:
    array = nd.at_least_1d(frame, a)
    along = sorted(axes.several(frame, axis, len(array.shape)))
    extents = [array.shape[axis] for axis in along]
    length = arrays.size(frame, extents)

    def reduced(outer: sweeps.Indices) -> AnyValue:
        def fold(state: AnyValue, step: loops.Step) -> AnyValue:
            def visit(now: AnyValue, inner: sweeps.Indices) -> AnyValue:
                return step(now, nd.element(frame, array, axes.interleaved(along, inner, outer)))

            return sweeps.over(frame, extents, state, visit)

        return reduction(frame, _Numbers(fold, array.dtype, length), *more)

    others = [extent for axis, extent in enumerate(array.shape) if axis not in along]
    return sweeps.generate(frame, others, reduced) if others else reduced([])


def _sum(
    frame: Frame,
    a: AnyValue,
    axis: AnyValue = NONE,
    dtype: AnyValue = NONE,
    *,
    initial: AnyValue = NONE,
    name: str,
) -> AnyValue:
    reduction = functools.partial(_total, name=name, dtype=dtype)
    return _reduce(frame, a, axis, initial, reduction=reduction)


def _average(frame: Frame, a: AnyValue, axis: AnyValue = NONE, dtype: AnyValue = NONE) -> AnyValue:
    return _reduce(frame, a, axis, reduction=functools.partial(_mean, dtype=dtype))


def _deviation(
    frame: Frame,
    a: AnyValue,
    axis: AnyValue = NONE,
    dtype: AnyValue = NONE,
    *,
    ddof: AnyValue = _ZERO,
    is_root: bool,
) -> AnyValue:
    reduction = functools.partial(_spread, dtype=dtype, is_root=is_root)
    return _reduce(frame, a, axis, ddof, reduction=reduction)


def _extreme(
    frame: Frame, a: AnyValue, axis: AnyValue = NONE, *, initial: AnyValue = NONE, name: str
) -> AnyValue:
    def reduction(frame: Frame, numbers: _Numbers, initial: AnyValue) -> AnyValue:
        return _search(frame, numbers, name, initial).items[0]

    return _reduce(frame, a, axis, initial, reduction=reduction)


def first_best(
    frame: Frame, a: AnyValue, axis: AnyValue = NONE, *, name: str, nan_wins: bool = False
) -> AnyValue:
    """Its position. Unless `nan_wins`, a nan is best only if it comes first."""

    def reduction(frame: Frame, numbers: _Numbers) -> AnyValue:
        return _search(frame, numbers, name, nan_wins=nan_wins).items[1]

    if not is_none(axis):
        axes.known(frame, axis, "the axis")
    return _reduce(frame, a, axis, reduction=reduction)


_partial = functools.partial
_PLAIN: dict[str, Reduction] = {
    "ptp": _peak_to_peak,
    "any": _partial(_of_truths, result=BOOL, name="add"),
    "all": _partial(_of_truths, result=BOOL, name="mul"),
    "count_nonzero": _partial(_of_truths, result=I64, name="add"),
}
HANDLERS: dict[str, Handler] = {
    **{f"numpy.{name}": _partial(_reduce, reduction=each) for name, each in _PLAIN.items()},
    **{f"numpy.{n}": _partial(_extreme, name=n[-3:]) for n in ("min", "max", "amin", "amax")},
    **{f"numpy.arg{n}": _partial(first_best, name=n, nan_wins=True) for n in ("min", "max")},
    "numpy.mean": _average,
    "numpy.sum": _partial(_sum, name="add"),
    "numpy.prod": _partial(_sum, name="mul"),
    "numpy.var": _partial(_deviation, is_root=False),
    "numpy.std": _partial(_deviation, is_root=True),
}
