"""NumPy's reductions, over an array, a selection from it, or one axis. They run in C's order."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import arrays, complexes, dispatch, loops
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.merge import select
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Number,
    Refusal,
    Selection,
    Static,
    Struct,
    as_dtype,
    as_tuple,
    constant_integer,
    dtype_of,
    integer,
    is_none,
    scalar,
    shape_of,
)
from offload_compiler.ir.types import BOOL, I64, WEAK_BOOL
from offload_compiler.library import norms

Elements = Callable[[AnyValue, loops.Step], AnyValue]
"""Folds over the numbers that are reduced."""
Reduction = Callable[[Frame, Elements, np.dtype[Any]], AnyValue]

_ZERO = integer(0)


def _working(dtype: np.dtype[Any]) -> np.dtype[Any]:
    return np.dtype(np.float32) if dtype == np.float16 else dtype


def accumulate(
    frame: Frame, elements: Elements, dtype: np.dtype[Any], name: str = "add"
) -> AnyValue:
    """In this very type."""

    def step(total: AnyValue, item: AnyValue) -> AnyValue:
        return dispatch.binary(frame, name, total, arrays.convert(frame, item, _working(dtype)))

    start = arrays.convert(frame, integer(int(name == "mul")), _working(dtype))
    return arrays.convert(frame, elements(start, step), dtype)


def _total(frame: Frame, elements: Elements, dtype: np.dtype[Any], *, name: str) -> AnyValue:
    if dtype.kind == "M":
        raise Refusal("dates cannot be added", "subtract the first from each")
    return accumulate(frame, elements, np.zeros(0, dtype).sum().dtype, name)


def _mapped(elements: Elements, function: Callable[[AnyValue], AnyValue]) -> Elements:
    return lambda state, step: elements(state, lambda now, item: step(now, function(item)))


def _count(frame: Frame, elements: Elements, dtype: np.dtype[Any]) -> AnyValue:
    return accumulate(frame, _mapped(elements, lambda _: integer(1)), I64.dtype)


def _of_truths(frame: Frame, elements: Elements, _: Any, *, result: ir.Type, name: str) -> AnyValue:
    return accumulate(frame, _mapped(elements, lambda item: truth(frame, item)), result.dtype, name)


def _divided(frame: Frame, total: AnyValue, count: AnyValue, dtype: np.dtype[Any]) -> AnyValue:
    divisor = arrays.convert(frame, count, np.finfo(_working(dtype)).dtype)
    return arrays.convert(frame, dispatch.binary(frame, "truediv", total, divisor), dtype)


def inexact(dtype: np.dtype[Any]) -> np.dtype[Any]:
    if dtype.kind in "Mm":
        raise Refusal(
            f"this does not take {dtype} in a kernel", "divide by np.timedelta64(1, unit)"
        )
    return dtype if dtype.kind in "fc" else np.dtype(float)


def _mean(frame: Frame, elements: Elements, dtype: np.dtype[Any]) -> AnyValue:
    total = accumulate(frame, elements, _working(inexact(dtype)))
    return _divided(frame, total, _count(frame, elements, dtype), inexact(dtype))


def _squares(
    frame: Frame, elements: Elements, dtype: np.dtype[Any], centre: AnyValue | None = None
) -> AnyValue:
    def square(item: AnyValue) -> AnyValue:
        x = arrays.convert(frame, item, _working(inexact(dtype)))
        x = x if centre is None else dispatch.binary(frame, "sub", x, centre)
        product = dispatch.binary(frame, "mul", x, complexes.conjugate(frame, x))
        return complexes.part(frame, product, position=0)

    return accumulate(frame, _mapped(elements, square), _working(np.finfo(inexact(dtype)).dtype))


def _root(frame: Frame, value: AnyValue, dtype: np.dtype[Any]) -> AnyValue:
    real = np.finfo(inexact(dtype)).dtype
    square = scalar(arrays.convert(frame, value, _working(real)), "")
    return arrays.convert(frame, frame.builder.op("sqrt", square), real)


def _spread(
    frame: Frame, elements: Elements, dtype: np.dtype[Any], *, ddof: AnyValue, is_root: bool
) -> AnyValue:
    count = dispatch.binary(
        frame, "sub", _count(frame, elements, dtype), arrays.as_index(frame, ddof, "ddof")
    )
    count = frame.builder.op("max", scalar(count, ""), ir.Const(I64, 0))
    total = _squares(frame, elements, dtype, _mean(frame, elements, dtype))
    variance = _divided(frame, total, count, np.finfo(inexact(dtype)).dtype)
    return _root(frame, variance, dtype) if is_root else variance


def _search(frame: Frame, elements: Elements, dtype: np.dtype[Any], name: str) -> Struct:
    """The first least or greatest number, or the first nan, and its position."""
    if dtype.kind == "c":
        raise Refusal("complex numbers have no order", "take their .real or abs() first")
    op = frame.builder.op

    def step(state: AnyValue, item: AnyValue) -> AnyValue:
        assert isinstance(state, Struct)
        best, where, count = state.items
        is_better = dispatch.condition(frame, "lt" if name == "min" else "gt", item, best)
        if dtype.kind in "fMm":
            is_nan = [dispatch.condition(frame, "ne", value, value) for value in (item, best)]
            is_better = op("or", is_better, op("and", is_nan[0], op("not", is_nan[1])))
        found = select(frame, is_better, as_tuple(item, count), as_tuple(best, where))
        assert isinstance(found, Struct)
        return as_tuple(*found.items, op("add", scalar(count, ""), ir.Const(I64, 1)))

    type = I64 if (is_time := dtype.kind in "Mm") else arrays.type_of(dtype)
    least, greatest = (-np.inf, np.inf) if type.is_float else (type.min + is_time, type.max)
    worst = arrays.convert(
        frame, frame.builder.const(type, greatest if name == "min" else least), dtype
    )
    state = elements(as_tuple(worst, ir.Const(I64, 0), ir.Const(I64, 0)), step)
    assert isinstance(state, Struct)
    is_empty = op("eq", scalar(state.items[2], ""), ir.Const(I64, 0), type=WEAK_BOOL)
    frame.fail_if(is_empty, "ValueError", f"an empty array has no {name}")
    return state


def _extreme(
    frame: Frame, elements: Elements, dtype: np.dtype[Any], *, name: str, part: int
) -> AnyValue:
    return _search(frame, elements, dtype, name).items[part]


def _peak_to_peak(frame: Frame, elements: Elements, dtype: np.dtype[Any]) -> AnyValue:
    ends = (_search(frame, elements, dtype, name).items[0] for name in ("max", "min"))
    return dispatch.binary(frame, "sub", *ends)


def _reduce(frame: Frame, a: AnyValue, axis: AnyValue = NONE, *, reduction: Reduction) -> AnyValue:
    nd.check_current(frame, a)
    mask, a = a.items if isinstance(a, Selection) else (None, a)
    if isinstance(a, Number):
        a = as_tuple(a)
    array = nd.as_array(frame, a)
    shape, dtype = shape_of(array), nd.dtype(array)
    rank = len(shape) if mask is None else 1
    is_whole = isinstance(axis, Static) and axis.item is None
    if not is_whole and not -rank <= (along := constant_integer(axis, "an axis")) < rank:
        raise Refusal(f"axis {along} does not exist in a {rank}-D array")
    if not is_whole and rank > 1:
        along %= rank
        formula = functools.partial(_along, axis=along, reduction=reduction)
        return nd.generate(frame, [*shape[:along], *shape[along + 1 :]], formula, array)
    return reduction(frame, functools.partial(nd.fold_selected, frame, mask, array), dtype)


def _along(
    frame: Frame, at: nd.Indices, array: nd.Array, *, axis: int, reduction: Reduction
) -> AnyValue:
    def elements(state: AnyValue, step: loops.Step) -> AnyValue:
        def visit(now: AnyValue, index: nd.Indices) -> AnyValue:
            return step(now, nd.element(frame, array, [*at[:axis], *index, *at[axis:]]))

        return nd.over(frame, [shape_of(array)[axis]], state, visit)

    return reduction(frame, elements, nd.dtype(array))


def _sum(
    frame: Frame, a: AnyValue, axis: AnyValue = NONE, dtype: AnyValue | None = None, *, name: str
) -> AnyValue:
    def in_that_type(frame: Frame, elements: Elements, _: Any) -> AnyValue:
        return accumulate(frame, elements, as_dtype(dtype or NONE), name)

    reduction = functools.partial(_total, name=name) if dtype is None else in_that_type
    return _reduce(frame, a, axis, reduction=reduction)


def _deviation(
    frame: Frame, a: AnyValue, axis: AnyValue = NONE, *, ddof: AnyValue = _ZERO, is_root: bool
) -> AnyValue:
    return _reduce(frame, a, axis, reduction=functools.partial(_spread, ddof=ddof, is_root=is_root))


def _norm(frame: Frame, x: AnyValue, ord: AnyValue = NONE, axis: AnyValue = NONE) -> AnyValue:
    def euclidean(frame: Frame, elements: Elements, dtype: np.dtype[Any]) -> AnyValue:
        return _root(frame, _squares(frame, elements, dtype), dtype)

    def size(frame: Frame, number: AnyValue) -> AnyValue:
        return dispatch.unary(
            frame, "abs", arrays.convert(frame, number, inexact(dtype_of(number)))
        )

    if is_none(ord):
        return _reduce(frame, x, axis, reduction=euclidean)
    x = x if isinstance(x, Selection) else nd.as_array(frame, x)
    rank = 1 if isinstance(x, Selection) or not is_none(axis) else len(shape_of(x))
    known = (
        ord.item if isinstance(ord, Static) else ord.value if isinstance(ord, ir.Const) else None
    )
    if (rank, known) in ((1, 2), (2, "fro")):
        return _reduce(frame, x, axis, reduction=euclidean)
    if rank == 1:
        order = scalar(ord, "the order of a vector's norm")
        return frame.call_for_the_user(norms.of_vectors, nd.apply(frame, size, x), order, axis)
    if rank == 2 and known in (1, -1, np.inf, -np.inf):
        return frame.call_for_the_user(norms.of_a_matrix, nd.apply(frame, size, x), ord)
    raise Refusal(
        f"norm() does not take that order for {rank} axes in a kernel",
        'for a matrix, use a constant: "fro", 1, -1, inf or -inf; for its rows, give axis=',
    )


def length(frame: Frame, selection: Selection) -> AnyValue:
    return frame.builder.cast(scalar(_reduce(frame, selection, reduction=_count), ""), ir.types.INT)


_partial = functools.partial
_PLAIN: dict[str, Reduction] = {
    **{name: _partial(_extreme, name=name[-3:], part=0) for name in ("min", "max", "amin", "amax")},
    **{name: _partial(_extreme, name=name[-3:], part=1) for name in ("argmin", "argmax")},
    "mean": _mean,
    "ptp": _peak_to_peak,
    "any": _partial(_of_truths, result=BOOL, name="add"),
    "all": _partial(_of_truths, result=BOOL, name="mul"),
    "count_nonzero": _partial(_of_truths, result=I64, name="add"),
}
HANDLERS: dict[str, Handler] = {
    **{f"numpy.{name}": _partial(_reduce, reduction=each) for name, each in _PLAIN.items()},
    "numpy.sum": _partial(_sum, name="add"),
    "numpy.prod": _partial(_sum, name="mul"),
    "numpy.var": _partial(_deviation, is_root=False),
    "numpy.std": _partial(_deviation, is_root=True),
    "numpy.linalg.norm": _norm,
}
