"""What a plain function means in Numba's code: the body that its `@overload` picks, by types."""

import sys
from collections.abc import Mapping, Sequence
from types import FunctionType
from typing import Any

from offload.errors import describe as describe_error
from offload_compiler import ir
from offload_compiler.api.numba_names import is_overloaded, overloads_of
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.refusals import Refusal, dtype_of
from offload_compiler.frontend.values import (
    AnyValue,
    Complex,
    Static,
    Struct,
    View,
    describe,
    shape_of,
)

_CURE = "call a plain function that has the body you want"


def implementation(
    function: FunctionType, args: Sequence[AnyValue], kwargs: Mapping[str, AnyValue]
) -> FunctionType:
    name, templates = function.__name__, overloads_of(function)
    # Numba has no public name for it. Should this one go, calls are refused.
    pickers: list[Any] = [getattr(each, "_overload_func", None) for each in templates]
    if None in pickers:
        raise Refusal(f"Numba has machine code of its own for {name}()", _CURE)
    # `register_jitable` gives the function itself for all types, also those that we cannot name.
    if not is_overloaded(function):
        return function
    if len({each.metadata.get("target") for each in templates}) > 1:
        raise Refusal(f"{name}() has overloads for several of Numba's targets", _CURE)
    reason = _CURE
    for template, pick in zip(templates, pickers, strict=True):
        for is_literal in (template.prefer_literal, not template.prefer_literal):
            positional = [type_of(value, is_literal) for value in args]
            named = {key: type_of(value, is_literal) for key, value in kwargs.items()}
            try:
                found = pick(*positional, **named)
            except Exception as error:  # which is how an overload declines with a reason
                found, reason = None, describe_error(error)
            if isinstance(found, FunctionType):
                return found
    shown = ", ".join(map(describe, (*args, *kwargs.values())))
    raise Refusal(f"no @overload of {name}() gives a function for {shown}", reason)


def type_of(value: AnyValue, is_literal: bool) -> Any:
    numba = sys.modules["numba"]
    if isinstance(value, Static) and isinstance(value.item, str | None):
        return (
            numba.types.literal(value.item)
            if is_literal and value.item
            else numba.typeof(value.item)
        )
    if is_literal and isinstance(value, ir.Const) and value.type.kind in "bi":
        return numba.types.literal(dtype_of(value).type(value.value).item())
    if isinstance(value, ir.Value | Complex):
        return numba.from_dtype(dtype_of(value))
    if isinstance(value, View):
        return numba.types.Array(numba.from_dtype(nd.dtype(value)), len(shape_of(value)), "A")
    if isinstance(value, Struct) and issubclass(value.kind, tuple):
        items = [type_of(item, is_literal) for item in value.items]
        return numba.types.BaseTuple.from_types(items, value.kind)
    raise Refusal(
        f"Numba's type for {describe(value)} is unknown, and an @overload or @stencil needs it",
        _CURE,
    )
