"""Text with run-time values in it, for `print` and `assert`."""

from typing import Any

from offload.launch.signature import field_names
from offload_compiler import ir
from offload_compiler.api.classes import as_generated, definitions, is_mutable_class
from offload_compiler.frontend.refusals import Refusal, unusable
from offload_compiler.frontend.values import AnyValue, Complex, Static, Struct, describe


class Text:
    """An f-string's value: the parts of a message."""

    def __init__(self, parts: list[Any]) -> None:
        self.parts = parts


def parts_of(value: AnyValue, conversion: str = "", spec: str = "") -> list[Any]:
    if isinstance(value, ir.Value):
        example = value.type.dtype.type(0)
        _format(example.item() if value.type.weak else example, conversion, spec)
        if isinstance(value, ir.Const) and value.type.weak:
            return [_format(value.exact, conversion, spec)]
        return [(value, conversion, spec)]
    if isinstance(value, Static) and (value.item is None or isinstance(value.item, str)):
        return [_format(value.item, conversion, spec)]
    if isinstance(value, Static) and isinstance(value.item, Text) and not (conversion or spec):
        return value.item.parts
    if isinstance(value, Complex) and not spec:
        return ["(", *parts_of(value.items[0], "s"), *parts_of(value.items[1], "", "+"), "j)"]
    if isinstance(value, Struct) and is_mutable_class(value.kind):
        raise Refusal(f"cannot print {describe(value)}, which is mutable", "print its fields")
    if isinstance(value, Struct) and not spec and value.kind is not list:
        return _parts_of_struct(value)
    raise unusable(value, f"cannot print {describe(value)}")


def _parts_of_struct(value: Struct) -> list[Any]:
    kind, fields = value.kind, field_names(value.kind) or ()
    owners = dict(definitions(kind))
    shown = as_generated(kind, owners["__repr__"], "__repr__") if "__repr__" in owners else None
    for name in ("__format__", "__str__", "__repr__"):
        if name in owners and not (name == "__repr__" and shown):
            raise Refusal(f"a kernel cannot use {kind.__name__}.{name}", "print its fields")
    if shown is not None:
        opening = f"{kind.__name__ if issubclass(kind, tuple) else kind.__qualname__}("
        labelled = [(f"{name}=", value.items[fields.index(name)]) for name in shown.fields]
    elif issubclass(kind, tuple):
        opening, labelled = "(", [("", item) for item in value.items]
    else:
        raise Refusal(f"{kind.__name__} has no __repr__", "print its fields")
    parts: list[Any] = [opening]
    for position, (label, item) in enumerate(labelled):
        parts += [", " * bool(position) + label, *parts_of(item, "r")]
    return [*parts, ",)" if len(labelled) == 1 and shown is None else ")"]


def _format(value: object, conversion: str, spec: str) -> str:
    try:
        return ("{" + (f"!{conversion}" if conversion else "") + ":{}}").format(value, spec)
    except (TypeError, ValueError) as error:
        raise Refusal(f"bad format: {error}") from None
