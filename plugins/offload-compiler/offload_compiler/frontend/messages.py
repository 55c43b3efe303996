"""Text with run-time values in it, for `print` and `assert`."""

from typing import Any

from offload.launch.signature import field_names
from offload_compiler import ir
from offload_compiler.frontend.values import AnyValue, Refusal, Static, Struct, describe, unusable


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
    if isinstance(value, Struct) and not spec:
        fields = field_names(value.kind)
        parts: list[Any] = [f"{value.kind.__name__}(" if fields else "("]
        for position, item in enumerate(value.items):
            label = f"{fields[position]}=" if fields else ""
            parts += [", " * bool(position) + label, *parts_of(item, "r")]
        return [*parts, ",)" if len(value.items) == 1 and not fields else ")"]
    raise unusable(value, f"cannot print {describe(value)}")


def _format(value: object, conversion: str, spec: str) -> str:
    try:
        return ("{" + (f"!{conversion}" if conversion else "") + ":{}}").format(value, spec)
    except (TypeError, ValueError) as error:
        raise Refusal(f"bad format: {error}") from None
