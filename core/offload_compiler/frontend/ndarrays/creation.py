"""NumPy's functions that make an array."""

import functools
import math
from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import arrays, loops
from offload_compiler.frontend.allocation import memory_site
from offload_compiler.frontend.blame import Misuse
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.merge import present
from offload_compiler.frontend.ndarrays import assignment, axes, shapes
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.ndarrays.sweeps import Indices, generate
from offload_compiler.frontend.refusals import as_dtype, dtype_of, scalar
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Axisless,
    Iteration,
    Number,
    Static,
    View,
    as_tuple,
    boolean,
    integer,
    is_none,
    is_sequence,
    shape_of,
)
from offload_compiler.stdlib import spacing

_ZERO, _ONE, _TRUE = integer(0), integer(1), boolean(True)


def _dtype(given: AnyValue, default: Any) -> np.dtype[Any]:
    return nd.with_mark(np.dtype(default) if is_none(given) else as_dtype(given), False)


def checked_shape(frame: Frame, extents: Indices) -> Indices:
    """For a new array."""
    if (sizes := nd.known_sizes(extents)) is not None and min(sizes, default=0) < 0:
        raise Misuse(f"an array cannot have the shape {tuple(sizes)}")
    nd.hope_to_know(frame, extents)
    for extent in extents:
        is_negative = frame.builder.op("lt", extent, _ZERO)
        frame.fail_if(is_negative, "ValueError", "an array cannot have an extent of ", extent)
    # Fusion may leave it with no memory, and so with nothing else that would notice.
    size, *others = [frame.builder.cast(extent, ir.types.INT) for extent in extents] or [_ZERO]
    for extent in others:
        wraps = frame.builder.op("mul_overflows", size, extent, type=ir.types.BOOL)
        frame.builder.check(wraps, memory_site(frame), [ir.Const(ir.types.I64, ir.types.I64.max)])
        size = frame.builder.op("mul", size, extent)
    return extents


def _shape(frame: Frame, shape: AnyValue) -> Indices:
    return checked_shape(frame, shapes.extents(frame, shape))


def _empty(frame: Frame, shape: AnyValue, dtype: AnyValue = NONE) -> AnyValue:
    if not (extents := _shape(frame, shape)):
        return _full(frame, shape, _ZERO, Static(_dtype(dtype, float)))
    return nd.empty(frame, extents, _dtype(dtype, float))


def _constant(
    frame: Frame, shape: AnyValue, dtype: AnyValue = NONE, *, value: AnyValue
) -> AnyValue:
    return _full(frame, shape, value, Static(_dtype(dtype, float)))


def _full(frame: Frame, shape: AnyValue, fill_value: AnyValue, dtype: AnyValue = NONE) -> AnyValue:
    extents, value = _shape(frame, shape), nd.operand(frame, fill_value)
    kind = _dtype(dtype, nd.dtype(value))
    if isinstance(value, View):
        extents = assignment.fitted(frame, extents, value, f"an array with {len(extents)} axes")
        return nd.filled(frame, extents, _astype(frame, value, Static(kind)), kind)
    if not kind.names:
        is_pythons_int = isinstance(value, ir.Value) and value.type is ir.types.INT
        value = (nd.stored if is_pythons_int else cast)(frame, value, kind)
    return nd.filled(frame, extents, value, kind) if extents else Axisless(items=(value,))


def _like(
    frame: Frame, a: AnyValue, dtype: AnyValue = NONE, *, shape: AnyValue = NONE, make: Handler
) -> AnyValue:
    like = a if isinstance(a, Number) or shape_of(a) else nd.as_array(frame, a)
    kind = _dtype(dtype, nd.dtype(like))
    return make(frame, as_tuple(*shape_of(like)) if is_none(shape) else shape, dtype=Static(kind))


def _full_like(
    frame: Frame,
    a: AnyValue,
    fill_value: AnyValue,
    dtype: AnyValue = NONE,
    *,
    shape: AnyValue = NONE,
) -> AnyValue:
    return _like(frame, a, dtype, shape=shape, make=functools.partial(_full, fill_value=fill_value))


def eye(
    frame: Frame, N: AnyValue, M: AnyValue = NONE, k: AnyValue = _ZERO, dtype: AnyValue = NONE
) -> View:
    op, shape = frame.builder.op, _shape(frame, as_tuple(N, N if is_none(M) else M))
    shift = arrays.as_index(frame, k, "the diagonal")
    kind = _dtype(dtype, float)
    return generate(frame, shape, lambda at: op("eq", op("add", at[0], shift), at[1]), kind)


def _identity(frame: Frame, n: AnyValue, dtype: AnyValue = NONE) -> AnyValue:
    return eye(frame, n, dtype=dtype)


def _arange(
    frame: Frame,
    start: AnyValue = NONE,
    stop: AnyValue = NONE,
    step: AnyValue = NONE,
    dtype: AnyValue = NONE,
) -> AnyValue:
    start, stop = (NONE, start) if is_none(stop) else (start, stop)
    given = (_ZERO if is_none(start) else start, stop, _ONE if is_none(step) else step)
    numbers = [scalar(bound, "an argument of arange()") for bound in given]
    kind = _dtype(dtype, np.result_type(int, *(number.type.dtype for number in numbers)))
    if kind.kind == "b":
        raise Misuse("arange() does not take dtype=bool in a kernel", "compare its result with 0")
    if any(number.type.is_float for number in numbers):
        return _arange_of_floats(frame, numbers, kind)
    whole = [frame.builder.cast(n, ir.types.INT) if n.type.is_bool else n for n in numbers]
    first, last, stride = (arrays.as_index(frame, number) for number in whole)
    is_zero = frame.builder.op("eq", stride, _ZERO)
    frame.fail_if(is_zero, "ValueError", "the step of arange() cannot be zero")
    length = loops.length(frame, Iteration(first, last, stride, lambda at: at))
    is_too_long = frame.builder.op("lt", length, _ZERO)
    frame.fail_if(is_too_long, "ValueError", "the length of arange() passes 64 bits")

    op = frame.builder.op
    return generate(frame, [length], lambda at: op("add", first, op("mul", at[0], stride)), kind)


def _arange_of_floats(frame: Frame, bounds: list[ir.Value], kind: np.dtype[Any]) -> AnyValue:
    length: AnyValue = NONE
    if len(known := [bound for bound in bounds if isinstance(bound, ir.Const)]) == len(bounds):
        start, stop, step = (n.exact if n.type.weak else n.type.dtype.type(n.value) for n in known)
        with np.errstate(all="ignore"):
            if step and abs(count := float((stop - start) / step)) < 2**62:
                length = integer(math.ceil(count))
    return frame.call_for_the_user(spacing.arange_of_floats, *bounds, Static(kind), length)


def cast(frame: Frame, number: AnyValue, kind: np.dtype[Any]) -> AnyValue:
    """As `astype` does."""
    if kind.kind == "b":
        number = truth(frame, number)
    elif dtype_of(number).kind == "c" and kind.kind != "c":
        raise Misuse(f"a complex number does not fit {kind}", "take its .real or abs()")
    return arrays.convert(frame, number, kind)


def _array(
    frame: Frame, object: AnyValue, dtype: AnyValue = NONE, *, ndmin: AnyValue = _ZERO
) -> AnyValue:
    if (missing := axes.known(frame, ndmin, "ndmin")) > 0:
        missing -= axes.rank_of(frame, object)
    if missing > 0:
        made = _array(frame, as_tuple(object) if isinstance(object, Number) else object, dtype)
        assert isinstance(made, View)
        return arrays.subview(frame, made, [NONE] * (missing - isinstance(object, Number)))
    if isinstance(object, Number):
        convert = nd.stored if isinstance(object, ir.Value) and object.type.weak else cast
        return Axisless(items=(convert(frame, object, _dtype(dtype, dtype_of(object))),))
    if nd.holds_records(object) and is_none(dtype):
        return nd.copy(frame, object)
    kind = None if is_none(dtype) else as_dtype(dtype)
    made = nd.as_array(frame, object, kind)
    if is_sequence(object):
        return made
    if kind is not None and nd.dtype(made).kind == "c":
        made = nd.as_array(frame, _astype(frame, made, dtype))
    return nd.copy(frame, made, kind)


def _asarray(frame: Frame, a: AnyValue, dtype: AnyValue = NONE) -> AnyValue:
    if isinstance(a, View) and _dtype(dtype, nd.dtype(a)) == nd.dtype(a):
        return a
    return _astype(frame, a, dtype) if shape_of(a) else _array(frame, a, dtype)


def _typed(frame: Frame, a: AnyValue, dtype: AnyValue = NONE) -> AnyValue:
    if isinstance(a := present(frame, a), Number):
        return cast(frame, a, _dtype(dtype, dtype_of(a)))
    return _asarray(frame, a if shape_of(a) else nd.as_array(frame, a), dtype)


def _copy(frame: Frame, a: AnyValue) -> AnyValue:
    return _array(frame, a)


def _astype(frame: Frame, x: AnyValue, dtype: AnyValue, *, copy: AnyValue = _TRUE) -> AnyValue:
    kind = as_dtype(dtype)
    if isinstance(x, Number):
        return cast(frame, x, kind)
    if not axes.known(frame, copy, "copy") and isinstance(x, View) and nd.dtype(x) == kind:
        return x
    return nd.apply(frame, lambda frame, number: cast(frame, number, kind), x)


def _fill(frame: Frame, a: View, value: AnyValue, /) -> AnyValue:
    dtype_of(value := present(frame, value))
    number = value if nd.dtype(a).names else nd.stored(frame, value, nd.dtype(a))
    assignment.assign(frame, a, number)
    return NONE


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
    "full_like": _full_like,
    "eye": eye,
    "identity": _identity,
    "arange": _arange,
    "array": _array,
    "asarray": _asarray,
    "copy": _copy,
    "astype": _astype,
}
HANDLERS = {f"numpy.{name}": handler for name, handler in _FUNCTIONS.items()}
PRIMITIVES: dict[str, Handler] = {"primitive.typed": _typed}
METHODS: dict[str, Handler] = {
    "fill": _fill,
    "flatten": shapes.flatten,
}
"""Those that no function of NumPy stands for."""
