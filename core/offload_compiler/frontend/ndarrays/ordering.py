"""NumPy's functions that sort an array, search it, or run along it."""

import functools
from typing import Any

import numpy as np

from offload_compiler.frontend import arrays
from offload_compiler.frontend.blame import Misuse
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.ndarrays import axes
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.ndarrays.sweeps import Indices, for_each, generate
from offload_compiler.frontend.refusals import as_dtype, scalar
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Static,
    View,
    boolean,
    integer,
    is_none,
    shape_of,
)
from offload_compiler.stdlib import other_forms, primitives, rearrangements

_LAST, _LEFT = integer(-1), Static("left")


def _line(frame: Frame, a: AnyValue, what: str) -> View:
    if (rank := len(shape_of(array := nd.as_array(frame, a)))) != 1:
        raise Misuse(f"{what} must have one axis, not {rank}", "loop over the rows")
    return array


def _in_type(frame: Frame, value: AnyValue, kind: np.dtype[Any]) -> AnyValue:
    return frame.call(primitives.typed, value, Static(kind))


def _on_lines(
    frame: Frame, name: str, a: AnyValue, axis: AnyValue, kind: np.dtype[Any] | None = None
) -> AnyValue:
    """What our function of that name makes of each line along an axis."""
    array = nd.as_array(frame, frame.call(primitives.flat, a) if is_none(axis) else a)
    kind = nd.dtype(array) if kind is None else kind
    along = 0 if is_none(axis) else axes.one(frame, axis, len(shape_of(array)))
    _in_place(frame, name, made := nd.copy(frame, array, kind), along)
    return made


def _in_place(frame: Frame, name: str, view: View, axis: int) -> None:
    def on_a_line(at: Indices) -> None:
        frame.call_library(f"array.{name}", axes.part(frame, view, [axis], at))

    for_each(frame, [*view.shape[:axis], *view.shape[axis + 1 :]], on_a_line)


def _sort(
    frame: Frame,
    a: AnyValue,
    axis: AnyValue = _LAST,
    kind: AnyValue = NONE,
    *,
    stable: AnyValue = NONE,
) -> AnyValue:
    """Equal numbers cannot be told apart, so every kind of sort gives the same."""
    return _on_lines(frame, "sort", a, axis)


def _sort_in_place(
    frame: Frame,
    a: AnyValue,
    axis: AnyValue = _LAST,
    kind: AnyValue = NONE,
    *,
    stable: AnyValue = NONE,
) -> AnyValue:
    array = nd.as_array(frame, a)
    _in_place(frame, "sort", array, axes.one(frame, axis, len(shape_of(array))))
    return NONE


def _partition_in_place(
    frame: Frame, a: AnyValue, kth: AnyValue, axis: AnyValue = _LAST
) -> AnyValue:
    frame.call_for_the_user(rearrangements.require_places, a, kth, axis)
    return _sort_in_place(frame, a, axis)


def _running(
    frame: Frame, a: AnyValue, axis: AnyValue = NONE, dtype: AnyValue = NONE, *, name: str
) -> AnyValue:
    own = nd.dtype(array := nd.at_least_1d(frame, a))
    if own.kind == "M" or (own.kind == "m" and name == "cumprod"):
        raise Misuse(f"{name}() does not take {own}", "divide by np.timedelta64(1, unit)")
    kind = np.zeros(0, own).sum().dtype if is_none(dtype) else as_dtype(dtype)
    if not is_none(dtype):
        array = nd.as_array(frame, _in_type(frame, array, kind))
    return _on_lines(frame, name, array, axis, kind)


def _for_each_number(frame: Frame, x: AnyValue, name: str, *more: AnyValue) -> AnyValue:
    def formula(at: Indices) -> AnyValue:
        return frame.call_library(f"array.{name}", nd.element(frame, x, at), *more)

    x = nd.operand(frame, x)
    return generate(frame, shape_of(x), formula) if shape_of(x) else formula([])


def _searchsorted(frame: Frame, a: AnyValue, v: AnyValue, side: AnyValue = _LEFT) -> AnyValue:
    if not (isinstance(side, Static) and side.item in ("left", "right")):
        raise Misuse('the side is "left" or "right"')
    values: AnyValue = _line(frame, a, "what is searched")
    wanted = frame.call(primitives.typed, v)  # NumPy makes an array of it, so it is not weak
    if (kind := nd.promoted(nd.dtype(values), nd.dtype(wanted))).kind == "c":
        values, wanted = (_in_type(frame, each, kind) for each in (values, wanted))
    return _for_each_number(frame, wanted, "searchsorted", values, boolean(side.item == "right"))


def _interp(
    frame: Frame,
    x: AnyValue,
    xp: AnyValue,
    fp: AnyValue,
    left: AnyValue = NONE,
    right: AnyValue = NONE,
) -> AnyValue:
    points, values = _line(frame, xp, "xp"), _line(frame, fp, "fp")
    if {nd.dtype(x := nd.operand(frame, x)).kind, points.dtype.kind} & set("cMm"):
        raise Misuse("x and xp must be real numbers")
    if values.dtype.kind == "c":
        return frame.call_for_the_user(other_forms.interp, x, points, values, left, right)
    length = nd.require_equal(frame, *points.shape, *values.shape)
    frame.fail_if(
        frame.builder.op("eq", length, integer(0)), "ValueError", "interp() has no points"
    )
    ends = (
        arrays.load(frame, values, [integer(at)]) if is_none(end) else scalar(end, "an end")
        for end, at in ((left, 0), (right, -1))
    )
    beyond = (arrays.convert(frame, end, np.dtype(float)) for end in ends)
    return _for_each_number(frame, x, "interp", points, values, *beyond)


HANDLERS: dict[str, Handler] = {
    "numpy.sort": _sort,
    "numpy.cumsum": functools.partial(_running, name="cumsum"),
    "numpy.cumprod": functools.partial(_running, name="cumprod"),
    "numpy.searchsorted": _searchsorted,
    "numpy.interp": _interp,
}
METHODS: dict[str, Handler] = {
    "sort": _sort_in_place,
    "partition": _partition_in_place,
}
"""Those that change the array, where NumPy's function of the name gives a new one."""
