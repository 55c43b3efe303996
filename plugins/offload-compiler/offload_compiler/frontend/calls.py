"""Calls of built-ins, methods and constructors. Helpers go to `functions`."""

import functools
import inspect
from collections.abc import Mapping, Sequence

from offload_compiler import ir
from offload_compiler.frontend import classes, derivatives, intrinsics, math_calls, python_builtins
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.members import get_attribute, has_members
from offload_compiler.frontend.values import (
    AnyValue,
    Refusal,
    Static,
    Struct,
    View,
    as_dtype,
    describe,
    integer,
    unusable,
)
from offload_compiler.ir import types
from offload_compiler.language.classes import Generated

Keywords = Mapping[str, AnyValue]

_HANDLERS = (
    python_builtins.HANDLERS | math_calls.HANDLERS | intrinsics.HANDLERS | derivatives.HANDLERS
)
_NEW_ARRAYS = ("zeros", "ones", "empty", "full", "array", "arange", "zeros_like", "empty_like")
_CURES = {
    **{
        f"numpy.{name}": "use ol.private() or ol.shared(), or pass an array" for name in _NEW_ARRAYS
    },
    **{f"builtins.{name}": "use a tuple or ol.private()" for name in ("list", "dict", "set")},
    **{
        f"builtins.{name}": "use it directly in a for statement"
        for name in ("range", "enumerate", "zip", "reversed")
    },
    "builtins.str": "text can only be printed",
    "builtins.complex": "keep the real and imaginary parts in a NamedTuple",
}


def call_builtin(frame: Frame, name: str, args: Sequence[AnyValue], kwargs: Keywords) -> AnyValue:
    handler = _HANDLERS.get(name) or frame.unit.extra_handlers.get(name)
    shown = name.removeprefix("builtins.")
    if handler is None:
        cure = _CURES.get(name, "write it as a plain Python helper, or compute it outside")
        if name.startswith("random.") or ".random" in name:
            cure = "use ol.random_uniform() or ol.random_normal()"
        raise Refusal(f"{shown}() cannot be called in a kernel", cure)
    return _apply(frame, handler, shown, args, kwargs)


def _apply(
    frame: Frame, handler: Handler, shown: str, args: Sequence[AnyValue], kwargs: Keywords
) -> AnyValue:
    try:
        if reserved := kwargs.keys() & getattr(handler, "keywords", {}).keys():
            raise TypeError(f"got an unexpected keyword argument {reserved.pop()!r}")
        _signature(handler).bind(frame, *args, **kwargs)
    except TypeError as error:
        raise Refusal(f"bad call of {shown}(): {error}") from None
    return handler(frame, *args, **kwargs)


@functools.cache
def _signature(handler: Handler) -> inspect.Signature:
    return inspect.signature(handler)


def call_value(
    frame: Frame, callee: AnyValue, args: Sequence[AnyValue], kwargs: Keywords
) -> AnyValue:
    if (own := classes.special(frame, callee, "__call__")) is not None:
        return frame.unit.call(frame, own, [callee, *args], kwargs)
    if not isinstance(callee, Static):
        raise Refusal(f"{describe(callee)} cannot be called")
    return frame.unit.call(frame, callee.item, args, kwargs)


def call_method(
    frame: Frame, receiver: AnyValue, name: str, args: Sequence[AnyValue], kwargs: Keywords
) -> AnyValue:
    if has_members(receiver):
        if not isinstance(found := classes.look_up(frame, receiver, name), classes.Method):
            return call_value(frame, found, args, kwargs)
        if isinstance(found.function, Generated) and isinstance(receiver, Struct):
            return classes.replace(frame, receiver, args, kwargs)
        result = frame.unit.call(frame, found.function, [found.receiver, *args], kwargs)
        frame.note(receiver=found.receiver)
        return result
    if isinstance(receiver, ir.Value) and name in _SCALAR_METHODS:
        if receiver.type.weak and name in ("view", "astype"):
            raise Refusal(
                f"a Python {receiver.type} has no {name}()", "convert it, as in ol.f32(x)"
            )
        return _apply(frame, _SCALAR_METHODS[name], name, [receiver, *args], kwargs)
    if isinstance(receiver, View):
        raise unusable(receiver, f"an array's {name}() cannot be called in a kernel")
    return call_value(frame, get_attribute(frame, receiver, name), args, kwargs)


def _astype(frame: Frame, value: ir.Value, dtype: AnyValue) -> AnyValue:
    if (type := types.of_dtype(as_dtype(dtype))) is None:
        raise Refusal("a number cannot become a record")
    return python_builtins.convert(frame, value, type=type)


def _bit_length(frame: Frame, value: ir.Value) -> AnyValue:
    zeros = intrinsics.count_bits_of_magnitude(frame, value, name="leading_zeros")
    return frame.builder.op("sub", integer(value.type.bits), zeros)


_SCALAR_METHODS: dict[str, Handler] = {
    "view": intrinsics.bitcast,
    "astype": _astype,
    "bit_count": functools.partial(intrinsics.count_bits_of_magnitude, name="popcount"),
    "bit_length": _bit_length,
}
