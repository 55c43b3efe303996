"""What an expression evaluates to while compiling: IR scalars, and things made of them."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from offload.launch.signature import class_of, contents, field_names, own_operator
from offload_compiler import ir
from offload_compiler.ir import types
from offload_compiler.language.captures import Unreadable


class Refusal(Exception):
    """Becomes a CompileError at the innermost expression or statement that is being compiled."""

    def __init__(self, problem: str, cure: str = "") -> None:
        super().__init__(problem)
        self.problem = problem
        self.cure = cure


@dataclass(frozen=True, eq=False)
class Struct:
    """A tuple, a NamedTuple or a frozen dataclass."""

    kind: type
    items: tuple[AnyValue, ...]


@dataclass(frozen=True, eq=False)
class View:
    """An array, or with no axes and a structured dtype, one record of it."""

    dtype: np.dtype[Any]
    base: ir.Value
    offset: ir.Value
    shape: tuple[ir.Value, ...]
    strides: tuple[ir.Value, ...]


@dataclass(frozen=True, eq=False)
class Static:
    """An object that exists only while compiling: None, text, a dtype, a function or a class."""

    item: Any


@dataclass(frozen=True, eq=False)
class MaybeBound:
    """A variable that only some paths have assigned."""

    is_bound: ir.Value
    value: AnyValue


AnyValue = ir.Value | Struct | View | Static | MaybeBound

NONE = Static(None)

_NEVER_CALLED = (
    *("__index__", "__float__", "__round__", "__floor__", "__ceil__", "__trunc__", "__divmod__"),
    *("__array__", "__array_ufunc__", "__array_function__"),
)


def integer(value: int) -> ir.Const:
    return ir.Const(types.INT, ir.Builder.const(types.INT, value).value, exact=value)


def boolean(value: object) -> ir.Const:
    return ir.Const(types.WEAK_BOOL, bool(value))


def as_tuple(*items: AnyValue) -> Struct:
    return Struct(tuple, items)


def from_python(item: Any) -> AnyValue:
    """A captured object as a constant."""
    if isinstance(item, np.generic) and (type_ := types.of_dtype(item.dtype)) is not None:
        return ir.Const(type_, item.item())
    if isinstance(item, bool):
        return boolean(item)
    if isinstance(item, int | float):
        if method := own_operator(item):
            raise Refusal(f"a kernel cannot call {method}", "capture a plain int or float")
        return integer(int(item)) if isinstance(item, int) else ir.Const(types.FLOAT, float(item))
    if isinstance(item, Unreadable):
        raise Refusal(item.reason)
    if isinstance(item, tuple) or field_names(type(item)) is not None:
        return Struct(class_of(item), tuple(map(from_python, contents(item))))
    return Static(item)


def leaves(value: AnyValue) -> list[ir.Value]:
    match value:
        case Struct():
            return [leaf for item in value.items for leaf in leaves(item)]
        case View():
            return [value.base, value.offset, *value.shape, *value.strides]
        case MaybeBound():
            return [value.is_bound, *leaves(value.value)]
        case Static():
            return []
    return [value]


def rebuild(like: AnyValue, parts: Iterator[ir.Value]) -> AnyValue:
    """The inverse of `leaves`."""
    match like:
        case Struct():
            return Struct(like.kind, tuple([rebuild(item, parts) for item in like.items]))
        case View():
            base, offset = next(parts), next(parts)
            shape = tuple([next(parts) for _ in like.shape])
            return View(like.dtype, base, offset, shape, tuple([next(parts) for _ in like.shape]))
        case MaybeBound():
            return MaybeBound(next(parts), rebuild(like.value, parts))
        case Static():
            return like
    return next(parts)


def skeleton(value: AnyValue) -> object:
    """All of a value but its leaves, in a form that can be hashed."""
    match value:
        case Struct():
            return value.kind, tuple(map(skeleton, value.items))
        case View():
            return "view", value.dtype, len(value.shape), value.base.type
        case MaybeBound():
            return "maybe", skeleton(value.value)
        case Static():
            is_value = isinstance(value.item, str | np.dtype)
            return "static", type(value.item), value.item if is_value else id(value.item)
    return "scalar"


def describe(value: AnyValue) -> str:
    """A value's type, for messages."""
    match value:
        case Struct():
            name = "" if value.kind is tuple else value.kind.__name__
            return f"{name}({', '.join(map(describe, value.items))})"
        case View():
            space = "" if value.base.type is types.GLOBAL else value.base.type.name.split()[0] + " "
            if value.dtype.names and not value.shape:
                return "a record"
            return f"a {len(value.shape)}-D {space}array of {value.dtype}"
        case MaybeBound():
            return describe(value.value)
        case Static(item=item):
            if item is None or hasattr(item, "__name__"):
                return str(getattr(item, "__name__", None))
            return (
                "a captured array" if isinstance(item, np.ndarray) else f"a {type(item).__name__}"
            )
    return value.type.name


def unusable(value: AnyValue, problem: str) -> Refusal:
    """A refusal, with the cure for the kind of value that it is about."""
    cure = ""
    if isinstance(value, View):
        cure = "a kernel works on one element at a time: index the array"
    elif isinstance(value, Struct):
        if ignored := [name for name in _NEVER_CALLED if hasattr(value.kind, name)]:
            cure = f"a kernel does not call {value.kind.__name__}'s {', '.join(ignored)}"
            cure += "; call a method of your own instead"
    elif isinstance(value, Static):
        if isinstance(value.item, np.ndarray) or hasattr(value.item, "__dlpack__"):
            return Refusal("a kernel cannot capture an array", "pass the array as an argument")
        if isinstance(value.item, list | set | dict):
            cure = "make it a tuple or a NamedTuple, or pass an array as an argument"
        elif isinstance(value.item, str):
            cure = "text can only be printed; use an integer code"
        elif value.item is None:
            cure = "if it comes from a helper, return a value on every path"
    return Refusal(problem, cure)


def scalar(value: AnyValue, what: str) -> ir.Value:
    if isinstance(value, ir.Value):
        return value
    raise unusable(value, f"{what} must be a number, not {describe(value)}")


def constant_integer(value: AnyValue, what: str) -> int:
    if isinstance(value, ir.Const) and value.type.is_integer:
        return int(value.exact)
    raise Refusal(
        f"{what} must be an integer that is known at compile time",
        "use a literal or a captured constant, not an argument",
    )


def as_dtype(value: AnyValue) -> np.dtype[Any]:
    if isinstance(value, Static) and isinstance(value.item, type | np.dtype | str):
        try:
            dtype: np.dtype[Any] = np.dtype(value.item)
        except TypeError:
            pass
        else:
            if dtype.names or types.of_dtype(dtype):
                return dtype
    raise Refusal(f"{describe(value)} is not a dtype of kernels", "use one such as ol.f32")
