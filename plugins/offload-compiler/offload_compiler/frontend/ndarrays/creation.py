"""NumPy's functions that make an array, or sort or search one."""

import functools
from dataclasses import replace
from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import arrays
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.ndarrays import assignment, shapes
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Axisless,
    Number,
    Refusal,
    Static,
    View,
    as_dtype,
    as_tuple,
    boolean,
    dtype_of,
    from_python,
    integer,
    is_none,
    is_sequence,
    scalar,
    shape_of,
)
from offload_compiler.library import composed

_ZERO, _ONE, _LEFT = integer(0), integer(1), Static("left")


def _dtype(given: AnyValue, default: Any) -> np.dtype[Any]:
    return np.dtype(default) if is_none(given) else as_dtype(given)


def on_new_arrays(frame: Frame, name: str, *args: AnyValue) -> AnyValue:
    """Calls one of our functions, which writes only arrays that nothing else has seen."""
    writes = frame.unit.writes.copy()
    result = frame.call_library(f"array.{name}", *args)
    frame.unit.writes = writes
    return result


def _empty(frame: Frame, shape: AnyValue, dtype: AnyValue = NONE) -> AnyValue:
    return nd.empty(frame, shapes.extents(frame, shape), _dtype(dtype, float))


def _constant(
    frame: Frame, shape: AnyValue, dtype: AnyValue = NONE, *, value: AnyValue
) -> AnyValue:
    return nd.filled(frame, shapes.extents(frame, shape), value, _dtype(dtype, float))


def _full(frame: Frame, shape: AnyValue, fill_value: AnyValue, dtype: AnyValue = NONE) -> AnyValue:
    return nd.filled(
        frame, shapes.extents(frame, shape), fill_value, _dtype(dtype, dtype_of(fill_value))
    )


def _like(
    frame: Frame,
    a: AnyValue,
    *args: AnyValue,
    dtype: AnyValue = NONE,
    make: Handler,
    count: int = 0,
) -> AnyValue:
    like = a if isinstance(a, nd.Array) and shape_of(a) else nd.as_array(frame, a)
    if not count <= len(args) <= count + 1:
        raise Refusal("wrong number of arguments")
    kind = _dtype(args[count] if args[count:] else dtype, nd.dtype(like))
    return make(frame, as_tuple(*shape_of(like)), *args[:count], dtype=Static(kind))


def eye(
    frame: Frame, N: AnyValue, M: AnyValue = NONE, k: AnyValue = _ZERO, dtype: AnyValue = NONE
) -> View:
    op, shape = frame.builder.op, shapes.extents(frame, as_tuple(N, N if is_none(M) else M))
    shift = arrays.as_index(frame, k, "the diagonal")
    ones = nd.defer(frame, shape, lambda _, at: op("eq", op("add", at[0], shift), at[1]))
    return nd.copy(frame, ones, _dtype(dtype, float))


def _identity(frame: Frame, n: AnyValue, dtype: AnyValue = NONE) -> AnyValue:
    return eye(frame, n, dtype=dtype)


def _arange(frame: Frame, *bounds: AnyValue, dtype: AnyValue = NONE) -> AnyValue:
    if not 1 <= len(bounds) <= 3:
        raise Refusal("arange() takes one to three positional arguments")
    numbers = [scalar(bound, "an argument of arange()") for bound in bounds]
    if any(number.type.is_float for number in numbers):
        if len(known := [n.value for n in numbers if isinstance(n, ir.Const)]) < len(numbers):
            return _arange_of_floats(frame, numbers, _dtype(dtype, float))
        values = np.arange(*known, dtype=_dtype(dtype, float))
        return nd.as_array(frame, as_tuple(*map(from_python, values)), values.dtype)
    op, whole = frame.builder.op, [arrays.as_index(frame, number) for number in numbers]
    start, stop, step = [*[_ZERO] * (len(whole) == 1), *whole, _ONE][:3]
    frame.fail_if(op("eq", step, _ZERO), "ValueError", "the step of arange() cannot be zero")
    length, kind = (
        op("max", op("neg", op("floordiv", op("sub", start, stop), step)), _ZERO),
        _dtype(dtype, int),
    )

    def term(frame: Frame, at: nd.Indices, start: ir.Value, step: ir.Value) -> AnyValue:
        op = frame.builder.op
        return arrays.convert(frame, op("add", start, op("mul", at[0], step)), kind)

    return nd.generate(frame, [length], term, start, step)


def _arange_of_floats(frame: Frame, bounds: list[ir.Value], kind: np.dtype[Any]) -> AnyValue:
    if kind != np.float64 or any(b.type.is_float and b.type.bits < 64 for b in bounds):
        raise Refusal(
            "arange() takes narrow floats only as constants", "scale an arange of integers"
        )
    reals = [arrays.convert(frame, bound, kind) for bound in bounds]
    zero, one = (from_python(np.float64(number)) for number in (0, 1))
    start, stop, step = [*[zero] * (len(reals) == 1), *reals, one][:3]
    return frame.call_for_the_user(composed.arange_of_floats, start, stop, step)


def _array(frame: Frame, object: AnyValue, dtype: AnyValue = NONE) -> AnyValue:
    if isinstance(object, Number):
        return Axisless(items=(arrays.convert(frame, object, _dtype(dtype, dtype_of(object))),))
    kind = None if is_none(dtype) else as_dtype(dtype)
    made = nd.as_array(frame, object, kind)
    return made if is_sequence(object) else nd.copy(frame, made, kind)


def _asarray(frame: Frame, a: AnyValue, dtype: AnyValue = NONE) -> AnyValue:
    if isinstance(a, nd.Array) and _dtype(dtype, nd.dtype(a)) == nd.dtype(a):
        return a
    return _astype(frame, a, dtype) if shape_of(a) else _array(frame, a, dtype)


def _copy(frame: Frame, a: AnyValue) -> AnyValue:
    return nd.copy(frame, a) if nd.holds_records(a) else _array(frame, a)


def _astype(frame: Frame, x: AnyValue, dtype: AnyValue) -> AnyValue:
    kind = as_dtype(dtype)
    return nd.apply(frame, lambda frame, number: arrays.convert(frame, number, kind), x)


def _fill(frame: Frame, a: nd.Array, value: AnyValue, /) -> AnyValue:
    dtype_of(value)
    assignment.assign(frame, nd.own_memory(frame, a), value)
    return NONE


def _line(frame: Frame, a: AnyValue, name: str) -> nd.Array:
    array = nd.as_array(frame, a)
    if len(shape_of(array)) != 1 or (nd.dtype(array).kind == "c" and name != "cumsum"):
        raise Refusal(f"{name}() takes one axis of real numbers in a kernel", "loop over the rows")
    return array


def _finished(frame: Frame, line: nd.Array, name: str, kind: np.dtype[Any]) -> AnyValue:
    """What our function of that name makes of a copy. Without memory, it finds each element."""
    frame.want_constants(*shape_of(line))
    sizes = nd.known_sizes(shape_of(line))
    fits = sizes and sizes[0] * kind.itemsize <= arrays.LARGEST_STORAGE[ir.types.PRIVATE]
    if fits or frame.place() in frame.unit.with_memory:
        on_new_arrays(frame, name, values := nd.copy(frame, line, kind))
        return values

    def formula(frame: Frame, at: nd.Indices, line: AnyValue) -> AnyValue:
        found = frame.call_library(f"array.element_of_{name}", line, at[0])
        return arrays.convert(frame, found, kind)

    lazy = nd.defer(frame, shape_of(line), formula, line)
    return replace(lazy, kind=lazy.kind._replace(finish=name, place=frame.place()))


def _sort(frame: Frame, a: AnyValue) -> AnyValue:
    return _finished(frame, line := _line(frame, a, "sort"), "sort", nd.dtype(line))


def _sort_in_place(frame: Frame, a: AnyValue) -> AnyValue:
    return frame.call_library("array.sort", nd.own_memory(frame, _line(frame, a, "sort")))


def _cumsum(frame: Frame, a: AnyValue) -> AnyValue:
    line = _line(frame, a, "cumsum")
    return _finished(frame, line, "cumsum", np.zeros(0, nd.dtype(line)).cumsum().dtype)


def _for_each_number(frame: Frame, x: AnyValue, name: str, *more: AnyValue) -> AnyValue:
    def formula(frame: Frame, at: nd.Indices, x: AnyValue, *more: AnyValue) -> AnyValue:
        return frame.call_library(
            f"array.{name}", scalar(nd.element(frame, x, at), "a value"), *more
        )

    x = nd.operand(frame, x)
    return (
        nd.generate(frame, shape_of(x), formula, x, *more)
        if shape_of(x)
        else formula(frame, [], x, *more)
    )


def _searchsorted(frame: Frame, a: AnyValue, v: AnyValue, side: AnyValue = _LEFT) -> AnyValue:
    if not (isinstance(side, Static) and side.item in ("left", "right")):
        raise Refusal('the side is "left" or "right"')
    values = _line(frame, a, "searchsorted")
    if isinstance(v, ir.Value):  # NumPy makes an array of it, so it is not weak
        v = arrays.convert(frame, v, v.type.dtype)
    return _for_each_number(frame, v, "searchsorted", values, boolean(side.item == "right"))


def _interp(
    frame: Frame,
    x: AnyValue,
    xp: AnyValue,
    fp: AnyValue,
    left: AnyValue = NONE,
    right: AnyValue = NONE,
) -> AnyValue:
    points, values = (nd.in_memory(frame, _line(frame, each, "interp")) for each in (xp, fp))
    length = nd.require_equal(frame, *points.shape, *values.shape)
    frame.fail_if(frame.builder.op("eq", length, _ZERO), "ValueError", "interp() has no points")
    ends = (
        arrays.load(frame, values, [integer(at)]) if is_none(end) else scalar(end, "an end")
        for end, at in ((left, 0), (right, -1))
    )
    beyond = (arrays.convert(frame, end, np.dtype(float)) for end in ends)
    return _for_each_number(frame, x, "interp", points, values, *beyond)


_partial = functools.partial
_FILLED: dict[str, Handler] = {
    "empty": _empty,
    "zeros": _partial(_constant, value=_ZERO),
    "ones": _partial(_constant, value=_ONE),
}
_FUNCTIONS: dict[str, Handler] = {
    **_FILLED,
    **{f"{name}_like": _partial(_like, make=make) for name, make in _FILLED.items()},
    "full": _full,
    "full_like": _partial(_like, make=_full, count=1),
    "eye": eye,
    "identity": _identity,
    "arange": _arange,
    "array": _array,
    "asarray": _asarray,
    "copy": _copy,
    "astype": _astype,
    "sort": _sort,
    "cumsum": _cumsum,
    "searchsorted": _searchsorted,
    "interp": _interp,
}
HANDLERS = {f"numpy.{name}": handler for name, handler in _FUNCTIONS.items()}
METHODS: dict[str, Handler] = {
    "fill": shapes.on_a_view(_fill),
    "flatten": shapes.flatten,
    "sort": shapes.on_a_view(_sort_in_place),
}
"""Those that no function of NumPy stands for."""
