"""Assignment to a whole view. As in NumPy, all of the value is read before any of it is written."""

from collections.abc import Callable
from dataclasses import replace
from typing import Any

import numpy as np

from offload_compiler.frontend import arrays
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.ndarrays.sweeps import SHORT_AXIS, Indices, for_each
from offload_compiler.frontend.refusals import Refusal, dtype_of
from offload_compiler.frontend.values import AnyValue, View, describe, is_sequence, shape_of
from offload_compiler.ir.types import CONSTANT


def assign(frame: Frame, view: View, value: AnyValue) -> None:
    if not (nd.holds_records(view) and nd.holds_records(value)):
        if view.dtype.names or not view.shape:
            arrays.write(frame, view, value)
            return
        if is_sequence(value):
            value = nd.as_array(frame, value, view.dtype)
        value = nd.operand(frame, value)
    _store_each(frame, view, value, lambda at, number: number)


def update(
    frame: Frame, view: View, value: AnyValue, combine: Callable[[AnyValue, AnyValue], AnyValue]
) -> None:
    """`view += value`, or the like. Each element is updated alone: work-items may share it."""

    def updated(at: Indices, number: AnyValue) -> AnyValue:
        with frame.unnoted():
            result = combine(nd.element(frame, view, at), number)
        require_same_kind(dtype_of(result), view.dtype)
        return result

    frame.want_constants(*view.shape, up_to=SHORT_AXIS)
    _store_each(frame, nd.as_array(frame, view), nd.operand(frame, value), updated)


def require_same_kind(result: np.dtype[Any], target: np.dtype[Any]) -> None:
    """A ufunc will not put floats among integers."""
    if not np.can_cast(result, target, "same_kind"):
        problem = f"the result is {result}, and the array holds {target}"
        cure = "keep its .real" if result.kind == "c" else "convert with .astype()"
        raise Refusal(problem, f"make a new array, as in a = a * b, or {cure}")


def _store_each(
    frame: Frame, view: View, value: AnyValue, new: Callable[[Indices, AnyValue], AnyValue]
) -> None:
    view = replace(view, shape=tuple(fitted(frame, view.shape, value, describe(view))))
    value = apart_from(frame, view, value)

    def put(at: Indices) -> None:
        number = new(at, nd.element(frame, value, at))
        with frame.unchecked():
            arrays.set_item(frame, view, at, number)

    for_each(frame, view.shape, put)


def fitted(frame: Frame, shape: Indices, value: AnyValue, target: str) -> Indices:
    """A target's shape, which the value's must broadcast to."""
    own, extents = shape_of(value), list(shape)
    if len(own) > len(shape):
        raise Refusal(f"cannot assign {describe(value)} to {target}")
    for axis, extent in enumerate(own, start=len(shape) - len(own)):
        if not nd.is_one(extent):
            extents[axis] = nd.fit(frame, extents[axis], extent)
    return extents


def apart_from(frame: Frame, view: View, value: AnyValue) -> AnyValue:
    """The value, safe from writes to the view. The pass `in-place` spares most of these copies."""
    if not (isinstance(value, View) and value.shape) or value.base.type is CONSTANT:
        return value
    older, newer = sorted((view.base, value.base), key=lambda base: base.serial)
    if newer is not older and newer.source is not None and newer.source.name == "allocate":
        return value
    return nd.spread(frame, value.shape, value, value.dtype)
