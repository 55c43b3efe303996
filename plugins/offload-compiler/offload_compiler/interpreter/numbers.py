"""Arithmetic and conversions. Wherever a kernel means what NumPy means, NumPy does the work."""

import math
import operator
from contextvars import ContextVar
from typing import Any

import numpy as np

from offload.launch.signature import contents, field_names
from offload_compiler import ir
from offload_compiler.frontend.convert import working_type
from offload_compiler.frontend.operators import LibraryCall
from offload_compiler.frontend.values import (
    AnyValue,
    Axisless,
    Complex,
    Dict,
    GrowingList,
    Maybe,
    Struct,
    complex_class,
)
from offload_compiler.ir import types
from offload_compiler.language.classes import is_mutable_class
from offload_compiler.library.math import find

_WEAK = (bool, int, float)
_REAL: tuple[Any, ...] = (*_WEAK, np.integer, np.floating, np.bool_)
_MAY_OVERFLOW = ("add", "sub", "mul", "floordiv", "pow", "neg", "abs")

raises_on_overflow = ContextVar("raises_on_overflow", default=False)


def wrap(value: int) -> int:
    return (value + (1 << 63)) % (1 << 64) - (1 << 63)


def cast(value: Any, type: ir.Type) -> Any:
    if isinstance(value, str):
        value = float(value)
    if type.is_integer:
        if isinstance(value, float | np.floating):
            number = float(value)
            value = 0 if math.isnan(number) else int(min(max(number, type.min), type.max))
        value = (int(value) - type.min) % (1 << type.bits) + type.min
    elif type.is_float and isinstance(value, int):
        value = np.int64(value) if value == wrap(value) else float(value)
    result = type.dtype.type(value)
    return result.item() if type.weak else result


def adopt(value: Any, type: ir.Type) -> Any:
    """Like a cast, but a Python int must fit."""
    if isinstance(value, int) and type.is_integer and not type.weak:
        return type.dtype.type(value)
    return cast(value, type)


def conform(value: Any, like: AnyValue | None) -> Any:
    """Give numbers the types that they took where paths met."""
    if isinstance(like, Maybe):
        return None if value is None else conform(value, like.items[1])
    if isinstance(like, Axisless):
        return conform(value[()], like.items[0])
    if isinstance(like, GrowingList):  # in place, since others may hold it
        value[:] = [conform(item, like.kind.like) for item in value]
    if isinstance(like, Dict) and isinstance(value, dict):
        value.update(zip(list(value), conform(list(value.values()), like.items[-1]), strict=True))
    if isinstance(like, Struct) and like.kind is list:
        return list(map(conform, value, like.items))
    if isinstance(like, Struct) and not is_mutable_class(like.kind):
        items = map(conform, contents(value), like.items)
        return assemble(like.kind, list(items))
    if isinstance(like, ir.Value | Complex) and isinstance(value, np.ndarray) and not value.ndim:
        value = value[()]  # as np.cov gives
    if isinstance(like, Complex):
        with np.errstate(all="ignore"):
            return complex_class(like)(value)
    if isinstance(like, ir.Value) and isinstance(value, _REAL):
        is_weak = type(value) in _WEAK
        if is_weak and like.type.weak and type(value) is _WEAK["bif".index(like.type.kind)]:
            return value  # an int as it was written, perhaps past 64 bits
        return adopt(value, like.type) if is_weak or not like.type.weak else value
    return value


def assemble(kind: Any, items: list[Any]) -> Any:
    """A tuple or a dataclass, without running any of its own code."""
    if issubclass(kind, tuple):
        return tuple.__new__(kind, items)
    value = object.__new__(kind)
    for field, item in zip(field_names(kind) or (), items, strict=True):
        object.__setattr__(value, field, item)
    return value


def check_overflow(name: str, result: Any, *operands: Any) -> Any:
    """`result`, if it is the true one or may wrap."""
    is_checked = name in _MAY_OVERFLOW or (name == "lshift" and type(result) is int)
    is_integer = type(result) is int or (
        isinstance(result, np.integer) and result.dtype.kind != "m"
    )
    if is_checked and is_integer and raises_on_overflow.get():
        exact = [int(operand) for operand in operands]
        if name in ("pow", "lshift") and exact[1] > 64:  # it overflows as surely, and far sooner
            exact[1] = 64 + exact[1] % 2
        if int(result) != getattr(operator, name)(*exact):
            shown = ", ".join(map(str, operands))
            raise OverflowError(f"{name}({shown}) overflows {np.asarray(result).dtype}")
    return result


def unary(name: str, value: Any) -> Any:
    result = getattr(operator, name)(int(value) if isinstance(value, bool) else value)
    return check_overflow(name, wrap(result) if type(result) is int else result, value)


def binary(name: str, left: Any, right: Any) -> Any:
    return check_overflow(name, wrapping(name, left, right), left, right)


def in_place(name: str, left: Any, right: Any) -> Any:
    if isinstance(left, np.ndarray | list | set):
        return getattr(operator, f"__i{name}__")(left, right)
    return binary(name, left, right)


def wrapping(name: str, left: Any, right: Any) -> Any:
    apply = getattr(operator, f"__{name}__")
    is_time = np.timedelta64 in (type(left), type(right))  # which NumPy counts among its integers
    if is_time or not (isinstance(left, _REAL) and isinstance(right, _REAL)):
        return apply(left, right)
    are_integers = not any(isinstance(value, float | np.floating) for value in (left, right))
    if type(left) not in _WEAK or type(right) not in _WEAK:
        result = apply(left, right)
        if name in ("floordiv", "mod") and isinstance(result, np.integer) and right == 0:
            raise ZeroDivisionError("integer division by zero")
        return result
    if name == "truediv" and are_integers and right != 0:
        return left / right
    if name == "truediv" or not are_integers:
        return float(apply(np.float64(left), np.float64(right)))
    if name == "pow":
        if right < 0:
            raise ValueError(f"an integer cannot be raised to the negative power {right}")
        return wrap(pow(left, right, 1 << 64))
    result = apply(left, min(right, 64) if name == "lshift" else right)
    return result if isinstance(result, bool) else wrap(result)


def call_library(call: LibraryCall, *args: Any) -> Any:
    working = working_type(types.plain(call.type))
    return cast(
        find(call.name)(*(cast(adopt(arg, call.type), working) for arg in args)), call.result
    )
