"""Attributes and items of every kind of value."""

import functools
from collections.abc import Sequence
from dataclasses import replace
from typing import TypeGuard

import numpy as np

from offload.errors import did_you_mean
from offload_compiler import ir
from offload_compiler.frontend import arrays, classes
from offload_compiler.frontend.arrays import Key, Slice
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.merge import select, unify
from offload_compiler.frontend.values import (
    AnyValue,
    Refusal,
    Static,
    Struct,
    View,
    as_tuple,
    constant_integer,
    describe,
    from_python,
    integer,
    unusable,
)
from offload_compiler.ir import types
from offload_compiler.language.captures import builtin_name
from offload_compiler.language.classes import is_value_class

_LONGEST_CHAIN_OF_SELECTS = 4
ARRAY_ATTRIBUTES = ("shape", "ndim", "size", "dtype", "itemsize", "strides", "T")


class Facts:
    """What `np.finfo` or `np.iinfo` gave, at compile time."""

    def __init__(self, info: object) -> None:
        self.info = info


def has_members(value: AnyValue) -> TypeGuard[Struct | Static]:
    """Whether it is a NamedTuple or a frozen dataclass, or the class of one."""
    return isinstance(value, Struct) or (isinstance(value, Static) and is_value_class(value.item))


def get_attribute(frame: Frame, value: AnyValue, name: str) -> AnyValue:
    if isinstance(value, View):
        return _array_attribute(frame, value, name)
    if has_members(value):
        if isinstance(found := classes.look_up(frame, value, name), classes.Method):
            raise Refusal(f"the method {name} can only be called here", f"write {name}(...)")
        return found
    if isinstance(value, ir.Value) and name == "dtype" and not value.type.weak:
        return Static(value.type.dtype)
    if isinstance(value, Static):
        holder = value.item.info if isinstance(value.item, Facts) else value.item
        if isinstance(value.item, np.dtype | Facts) and hasattr(holder, name):
            return from_python(getattr(holder, name))
        is_array = isinstance(holder, np.ndarray) or hasattr(holder, "__dlpack__")
        if not is_array and holder is not None and builtin_name(holder) is None:
            raise Refusal(
                f"cannot read {name!r} of {describe(value)} here",
                "read it straight from the captured name, as in config.step, or use a frozen "
                "dataclass or a NamedTuple",
            )
    raise unusable(value, f"{describe(value)} has no attribute {name!r} in a kernel")


def _array_attribute(frame: Frame, view: View, name: str) -> AnyValue:
    fields = view.dtype.names or ()
    if name in fields and (not view.shape or name not in ARRAY_ATTRIBUTES):
        return arrays.read(frame, arrays.field(frame, view, name))
    match name:
        case "shape" | "strides":
            return as_tuple(*getattr(view, name))
        case "ndim":
            return integer(len(view.shape))
        case "size":
            one: ir.Value = integer(1)
            return functools.reduce(lambda a, b: frame.builder.op("mul", a, b), view.shape, one)
        case "dtype":
            return Static(view.dtype)
        case "itemsize":
            return integer(view.dtype.itemsize)
        case "T":
            return replace(view, shape=view.shape[::-1], strides=view.strides[::-1])
    raise Refusal(
        f"{describe(view)} has no attribute {name!r} in a kernel",
        did_you_mean(name, (*fields, *ARRAY_ATTRIBUTES)),
    )


def set_attribute(frame: Frame, holder: AnyValue, name: str, value: AnyValue) -> None:
    if not (isinstance(holder, View) and holder.dtype.names):
        raise Refusal(f"cannot assign to an attribute of {describe(holder)}", "build a new value")
    arrays.write(frame, arrays.field(frame, holder, name), value)


def get_item(frame: Frame, value: AnyValue, keys: Sequence[Key]) -> AnyValue:
    if isinstance(value, View):
        return arrays.get_item(frame, value, keys)
    if not (isinstance(value, Struct) and issubclass(value.kind, tuple)):
        raise unusable(value, f"{describe(value)} cannot be indexed")
    if len(keys) != 1:
        raise Refusal("a tuple takes one index", "write t[i][j]")
    key, items = keys[0], value.items
    if isinstance(key, Slice):
        bounds = [b if b is None else constant_integer(b, "a tuple's slice") for b in key]
        if bounds[2] == 0:
            raise Refusal("a slice's step cannot be zero")
        return as_tuple(*items[slice(*bounds)])
    if isinstance(key, ir.Value) and key.type is types.WEAK_BOOL:
        key = frame.builder.cast(key, types.INT)
    index = arrays.as_index(frame, key)
    if isinstance(index, ir.Const) and -len(items) <= index.value < len(items):
        return items[int(index.value)]
    if isinstance(index, ir.Const) or not items:
        raise Refusal(f"the index is out of range for a tuple of {len(items)}")
    return _choose_item(frame, unify(frame, items, "an item chosen at run time"), index)


def _choose_item(frame: Frame, items: list[AnyValue], index: ir.Value) -> AnyValue:
    builder, count = frame.builder, len(items)
    constants = [item for item in items if isinstance(item, ir.Const)]
    if len(constants) == count > _LONGEST_CHAIN_OF_SELECTS:
        type = constants[0].type
        table = np.array([item.value for item in constants], type.dtype)
        base = builder.op("table", type=types.CONSTANT, info=table.tobytes())
        (item,) = arrays.access(
            frame, "load", arrays.dense_view(base, table.dtype, [count]), [index]
        )
        return builder.cast(item, type)
    if frame.checked:
        too_low = builder.op("lt", index, integer(-count))
        failed = builder.op("or", too_low, builder.op("ge", index, integer(count)))
        frame.fail_if(
            failed, "IndexError", "index ", index, f" is out of range for a tuple of {count}"
        )
    is_negative = builder.op("lt", index, integer(0))
    index = builder.op("select", is_negative, builder.op("add", index, integer(count)), index)
    chosen = items[0]
    for position in range(1, count):
        chosen = select(frame, builder.op("eq", index, integer(position)), items[position], chosen)
    return chosen


def set_item(frame: Frame, holder: AnyValue, keys: Sequence[Key], value: AnyValue) -> None:
    if isinstance(holder, Struct):
        raise Refusal("a tuple cannot be changed", "build a new one, or use ol.private()")
    if not isinstance(holder, View):
        raise unusable(holder, f"cannot assign to an item of {describe(holder)}")
    arrays.set_item(frame, holder, keys, value)


def unpack(frame: Frame, value: AnyValue, count: int | None = None) -> Sequence[AnyValue]:
    """The items of a tuple, a record, or an array whose length is `count`."""
    if isinstance(value, Struct):
        return classes.items_of(frame, value)
    if isinstance(value, View) and not value.shape and value.dtype.names:
        return [arrays.get_item(frame, value, [Static(name)]) for name in value.dtype.names]
    if isinstance(value, View) and value.shape and count is not None:
        length = value.shape[0]
        differs = frame.builder.op("ne", length, integer(count))
        frame.fail_if(
            differs, "ValueError", "cannot unpack ", length, f" elements into {count} names"
        )
        return [arrays.get_item(frame, value, [integer(index)]) for index in range(count)]
    raise unusable(value, f"cannot unpack {describe(value)}")
