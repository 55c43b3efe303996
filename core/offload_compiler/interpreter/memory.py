"""Stores and atomics."""

import functools
import operator
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from offload.forks import RenewedLock
from offload_compiler import ir
from offload_compiler.api.classes import is_mutable_class
from offload_compiler.frontend.kinds.array import ARRAY_ATTRIBUTES
from offload_compiler.frontend.values import AnyValue, Maybe, Struct
from offload_compiler.interpreter.float_range import settled
from offload_compiler.interpreter.numbers import cast, check_overflow, checks, convert
from offload_compiler.ir import types

_atomic_lock = RenewedLock()


def _refuse_none(value: Any) -> None:
    if value is None:
        raise TypeError("the value is None; test it with `is None` first")


def element(value: Any, dtype: np.dtype[Any], *, is_checked: bool = False) -> Any:
    """What storing `value` as `dtype` stores. An array's elements are never checked."""
    _refuse_none(value)
    each = functools.partial(
        element, is_checked=is_checked and not isinstance(value, np.ndarray | np.void)
    )
    if isinstance(value, np.ndarray) and not value.shape:
        return each(value[()], dtype)
    is_many = isinstance(value, tuple | list | np.ndarray | np.void)
    if dtype.names and not (isinstance(value, np.ndarray) and value.shape):
        items = value if is_many else [value] * len(dtype.names)
        return tuple(each(v, dtype[n].base) for v, n in zip(items, dtype.names, strict=True))
    if is_many:
        return [each(item, dtype) for item in value]
    if dtype.kind in "Mm" or isinstance(value, np.datetime64 | np.timedelta64):
        return np.asarray(value).astype(dtype)[()]
    if dtype.kind == "c":
        return dtype.type(value)
    type = types.of_dtype(dtype)
    assert type is not None
    return convert(value, type, is_stored=True) if is_checked else cast(value, type)


def converted(value: Any, dtype: np.dtype[Any]) -> Any:
    return value.astype(dtype) if isinstance(value, np.ndarray) else element(value, dtype)


def recast(value: Any, like: AnyValue | None) -> Any:
    """What one of Numba's functions returns, as its caller gets it."""
    if isinstance(like, Maybe) and value is not None:
        return recast(value, like.items[1])
    if isinstance(like, Struct) and like.kind is tuple:
        return tuple(map(recast, value, like.items))
    return cast(value, like.type) if isinstance(like, ir.Value) else value


def _at(holder: Any, key: Any) -> Any:
    """`holder[key]`, with a compiled kernel's words for a bad index."""
    try:
        return holder[key]
    except IndexError:
        if isinstance(holder, np.flatiter):
            raise
        parts = [np.array(part).tolist() for part in (key if isinstance(key, tuple) else [key])]
        shown = tuple(parts) if isinstance(key, tuple) else parts[0]
        raise IndexError(f"index {shown} is out of bounds for shape {holder.shape}") from None


class Cell:
    """Stands in for an array that is indexed, or for whatever has a field assigned."""

    def __init__(self, holder: Any) -> None:
        object.__setattr__(self, "holder", holder)
        object.__setattr__(self, "checks", checks.get())

    def __getitem__(self, key: Any) -> Any:
        holder = object.__getattribute__(self, "holder")
        return getattr(holder, key) if is_mutable_class(type(holder)) else _at(holder, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        holder = object.__getattribute__(self, "holder")
        if is_mutable_class(type(holder)):
            setattr(holder, key, value)
            return
        _at(holder, key)
        is_field = isinstance(key, str) or isinstance(holder, np.void)
        dtype = (holder.base if isinstance(holder, np.flatiter) else holder).dtype
        token = checks.set(object.__getattribute__(self, "checks"))
        try:
            holder[key] = element(value, dtype[key].base if is_field else dtype, is_checked=True)
        finally:
            checks.reset(token)

    __setattr__ = __setitem__


class Indexed:
    """Stands in for an instance whose class has item methods of its own, which were rewritten."""

    def __init__(self, methods: Mapping[str, Callable[..., Any]], holder: Any) -> None:
        self._methods, self._holder = methods, holder

    def __getitem__(self, key: Any) -> Any:
        return self._methods.get("__getitem__", operator.getitem)(self._holder, key)

    def __setitem__(self, key: Any, value: Any) -> None:
        self._methods.get("__setitem__", operator.setitem)(self._holder, key, value)


def attribute(holder: Any, name: str) -> Any:
    _refuse_none(holder)
    is_field = isinstance(holder, np.void | np.ndarray) and name in (holder.dtype.names or ())
    if is_field and (isinstance(holder, np.void) or name not in ARRAY_ATTRIBUTES):
        return holder[name]
    return getattr(holder, name)


def unset_array(shape: Any, dtype: Any) -> Any:
    """Full of nan or -1, so that reading an element that was never set shows."""
    array = np.empty(shape, dtype)
    array.view(np.uint8)[...] = 1 if array.dtype.kind == "b" else 0xFF
    return array


def atomic(kind: str, array: Any, index: Any, value: Any) -> Any:
    is_checked = kind in ("min", "max", "exchange") or isinstance(value, float | np.floating)
    value = element(settled(value, array.dtype), array.dtype, is_checked=is_checked)
    combine = {
        "add": np.add,
        "min": min,
        "max": max,
        "and": np.bitwise_and,
        "or": np.bitwise_or,
        "xor": np.bitwise_xor,
        "exchange": lambda _, new: new,
    }[kind]
    with _atomic_lock.current:
        old = _at(array, index)
        array[index] = check_overflow(kind, combine(old, value), old, value)  # type: ignore[operator]
    return old


def compare_and_swap(array: Any, index: Any, expected: Any, value: Any) -> Any:
    value = element(settled(value, array.dtype), array.dtype, is_checked=True)
    with _atomic_lock.current:
        old = _at(array, index)
        if old.tobytes() == element(expected, array.dtype).tobytes():
            array[index] = value
    return old
