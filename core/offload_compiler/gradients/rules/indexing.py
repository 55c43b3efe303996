"""Items and attributes, and the functions that write into an array."""

import math
import operator
from collections.abc import Iterator
from typing import Any

import numpy as np

from offload_compiler.gradients.primitives import NoRule
from offload_compiler.gradients.rules.algebra import along, as_array, dtype_of, shape_of
from offload_compiler.gradients.rules.declaring import Function, composite, method, plain, procedure
from offload_compiler.gradients.rules.operands import ARRAYS, assembled, is_leaf, operand
from offload_compiler.gradients.rules.registry import (
    Args,
    Caller,
    Keywords,
    Level,
    handler_of,
    register,
)


def _get_item(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
    owner, key = args
    if isinstance(owner, np.number):
        owner = handler_of(np.asarray)(level, site, (owner,), {})
    return level.get_item(_with_items(owner), key, site)


def _set_item(level: Level, site: Caller, args: Args, kwargs: Keywords) -> None:
    owner, key, value = args
    if _with_items(owner).dtype.names and isinstance(value, list | tuple) and not _is_field(key):
        value = assembled(level, site, value, owner.dtype)
    level.set_item(owner, key, operand(level, site, value), site)


def _is_field(key: Any) -> bool:
    return isinstance(key, str)


def _with_items(owner: Any) -> Any:
    if not (isinstance(owner, np.void) or (type(owner) in ARRAYS and is_leaf(owner))):
        raise NoRule(
            f"gradients do not pass through the items of a {type(owner).__name__}",
            "convert it to an array of numbers",
        )
    return owner


register(operator.getitem, _get_item)
register(operator.setitem, _set_item)


def _get_attribute(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
    owner, name = args[:2]
    if name in ("real", "imag") and isinstance(owner, complex | float | np.number):
        return handler_of(getattr(np, name))(level, site, (owner,), {})
    if name == "T" and isinstance(owner, np.number):
        return owner
    if name == "flat" and isinstance(owner, np.inexact):
        return Flat(handler_of(np.asarray)(level, site, (owner,), {}))
    if name == "flat" and type(owner) is np.ndarray and owner.dtype.kind in "fc":
        return Flat(owner)
    if isinstance(owner, np.record) and name in (owner.dtype.names or ()):
        field = np.asarray(owner)[name]
        return field if field.ndim else level.get_item(field, (), site)
    return getattr(*args)


def _set_attribute(level: Level, site: Caller, args: Args, kwargs: Keywords) -> None:
    owner, name, value = args
    if type(owner) in ARRAYS and name in ("real", "imag"):
        _set_item(level, site, (getattr(owner, name), ..., value), {})
    elif type(owner) is np.ndarray and name == "flat":
        site.follow(Flat.__setitem__, (Flat(owner), slice(None), value), {})
    elif isinstance(owner, np.recarray | np.record) and name in (owner.dtype.names or ()):
        _set_item(level, site, (np.asarray(owner)[name], ..., value), {})
    elif name == "dtype" and level.is_active(owner):
        raise site.error("this reads the bits of values that have a gradient", "use .astype()")
    else:
        setattr(owner, name, value)
        if isinstance(owner, np.ndarray):
            level.forget(owner)


register(getattr, _get_attribute)
register(setattr, _set_attribute)


class Flat:
    """Stands for `array.flat`, through which the tape would see neither reads nor writes."""

    def __init__(self, array: Any) -> None:
        self.base = array

    def __len__(self) -> int:
        return int(self.base.size)

    def __iter__(self) -> Iterator[Any]:
        yield from self.copy()

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        return np.array(self.base.flat, dtype, copy=copy)

    def copy(self) -> Any:
        return self.base.flatten()

    def __getitem__(self, key: Any) -> Any:
        return np.atleast_1d(self.base)[_unravelled(self.base, key)]

    def __setitem__(self, key: Any, value: Any) -> None:
        places = _unravelled(self.base, key)
        np.atleast_1d(self.base)[places] = np.resize(value, shape_of(places[0]))


@plain
def _unravelled(array: Any, key: Any) -> Any:
    flat = range(array.size)[key] if isinstance(key, int | slice) else np.arange(array.size)[key]
    return np.unravel_index(np.asarray(flat, np.intp), array.shape or (1,))


@composite(np.take)
def _take(a: Any, indices: Any, /, axis: Any = None, *, mode: str = "raise") -> Any:
    a = np.ravel(a) if axis is None else a
    places, count = as_array(indices), a.shape[axis or 0]
    if places.dtype.kind == "b" or not places.size:
        places = places.astype(np.intp)
    if mode != "raise":
        places = places % count if mode == "wrap" else np.clip(places, 0, count - 1)
    return a[along(axis or 0, places)]


@procedure(method("fill"))
def _fill(a: Any, value: Any, /, on: Any = None) -> None:
    if shape_of(value):
        raise NoRule("fill() takes a number", "assign the array instead")
    a[...] = value


@procedure(method("copy_from"))
def _copy_from(a: Any, other: Any, /, on: Any = None) -> None:
    if (shape_of(other), dtype_of(other)) != (a.shape, a.dtype):
        raise NoRule("a copy needs the same dtype and shape on both sides", "assign instead")
    a[...] = other


@procedure(method("copy_to"))
def _copy_to(a: Any, other: Any, /, on: Any = None) -> None:
    _copy_from(other, a)


@procedure(np.copyto)
def _copyto(dst: Any, src: Any, /, casting: Any = "same_kind", where: Any = True) -> None:
    given = dtype_of(src) if hasattr(src, "dtype") else np.result_type(src, dst)
    if not np.can_cast(given, dst.dtype, casting):
        raise NoRule(f"copyto() cannot cast {given} to {dst.dtype}", "convert it first")
    dst[...] = src if where is True else np.where(where, src, dst)


def _writing(function: Function, name: str, position: int) -> None:
    """It is run on the numbers of the values, which shows where each one goes."""

    @plain
    def origins(shape: Any, given: Any, args: Args, kwargs: Keywords) -> Any:
        numbers, found = np.arange(math.prod(given)).reshape(given), np.full(shape, -1)
        function(found, *args[: position - 1], numbers, *args[position:], **kwargs)
        return found

    @procedure(function)
    def write(target: Any, /, *args: Any, **kwargs: Any) -> None:
        values = as_array(kwargs.pop(name) if name in kwargs else args[position - 1])
        found = origins(target.shape, values.shape, args, kwargs)
        is_written = found >= 0
        target[is_written] = np.ravel(values)[found[is_written]]


_writing(np.put, "v", 2)
_writing(np.place, "vals", 2)
_writing(np.putmask, "values", 2)
_writing(np.put_along_axis, "values", 2)
_writing(np.fill_diagonal, "val", 1)


def _at(level: Level, site: Caller, args: Args, kwargs: Keywords) -> None:
    ufunc, target, key, *values = args
    values = [operand(level, site, value) for value in values]
    if ufunc is np.subtract:
        wide = {"dtype": np.result_type(target.dtype, dtype_of(values[0]))}  # it may be unsigned
        options = wide if hasattr(values[0], "dtype") else {}
        ufunc, values = np.add, [handler_of(np.negative)(level, site, tuple(values), options)]
    if ufunc is np.add:
        level.add_at(_with_items(target), key, values[0], site)
    else:
        site.follow(_at_in_rounds, (ufunc, _with_items(target), key, *values), {})


def _at_in_rounds(ufunc: np.ufunc, target: Any, key: Any, *values: Any) -> None:
    """In each round, no element is updated twice."""
    numbers = np.arange(target.size).reshape(target.shape)[key]
    flat = [np.broadcast_to(value, numbers.shape).flatten() for value in values]
    for turn in _rounds(np.ravel(numbers)):
        places = np.unravel_index(np.ravel(numbers)[turn], target.shape)
        target[places] = ufunc(target[places], *[each[turn] for each in flat])


@plain
def _rounds(numbers: Any) -> list[Any]:
    order = np.argsort(numbers, stable=True)
    repeats = np.arange(len(order)) - np.searchsorted(numbers[order], numbers[order])
    return np.split(order[np.argsort(repeats, stable=True)], np.cumsum(np.bincount(repeats))[:-1])


register(np.ufunc.at, _at)


@procedure(np.piecewise)
def _piecewise(x: Any, /, condlist: Any, funclist: Any, *args: Any, **kw: Any) -> Any:
    x = as_array(x)
    masks = list(np.reshape(np.array(condlist, bool), (-1, *x.shape)))
    if len(funclist) not in (len(masks), len(masks) + 1):
        raise NoRule("piecewise() needs a function for each condition", "add what is missing")
    result = np.zeros_like(x)
    for mask, piece in zip([*masks, ~np.any(masks, 0)], funclist, strict=False):
        if not callable(piece):
            result[mask] = piece
        elif np.any(mask):
            result[mask] = piece(x[mask], *args, **kw)
    return result


@procedure(np.apply_along_axis)
def _apply_along_axis(func1d: Any, axis: int, arr: Any, *args: Any, **kwargs: Any) -> Any:
    rows = np.moveaxis(arr, axis, -1)
    if not math.prod(rows.shape[:-1]):
        raise NoRule("apply_along_axis() has no rows", "")
    results = [func1d(rows[at], *args, **kwargs) for at in np.ndindex(rows.shape[:-1])]
    found = np.array(results, np.asarray(results[0]).dtype)
    own, first = found.ndim - 1, axis % rows.ndim
    found = found.reshape(rows.shape[:-1] + found.shape[1:])
    return np.moveaxis(found, list(range(-own, 0)), list(range(first, first + own)))
