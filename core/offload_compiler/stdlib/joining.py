"""NumPy's functions that join, split, fill out or thin arrays, in the kernel language."""

from typing import Any

import numpy as np

from offload_compiler.stdlib.math.primitives import is_constant
from offload_compiler.stdlib.primitives import Count, flat, normalised, refuse, typed

__all__ = [
    "append",
    "array_split",
    "atleast_1d",
    "atleast_2d",
    "column_stack",
    "concatenate",
    "delete",
    "hstack",
    "insert",
    "row_stack",
    "split",
    "stack",
    "vstack",
]


def with_axes(a: Any, count: int) -> Any:
    """With new axes ahead, until it has so many."""
    if np.ndim(a) >= count:
        return typed(a)
    return np.expand_dims(a, tuple(range(count - np.ndim(a))))


def atleast_1d(*arys: Any) -> Any:
    return with_axes(arys[0], 1) if len(arys) == 1 else tuple(with_axes(a, 1) for a in arys)


def atleast_2d(*arys: Any) -> Any:
    return with_axes(arys[0], 2) if len(arys) == 1 else tuple(with_axes(a, 2) for a in arys)


def _replaced(shape: Any, axis: int, extent: int) -> Any:
    return (*shape[:axis], extent, *shape[axis + 1 :])


def _place(target: Any, axis: int, start: int, part: Any) -> Any:
    if part.ndim != target.ndim:
        refuse("arrays with different numbers of axes", "add the missing ones, as in a[None]")
    if _replaced(part.shape, axis, 0) != _replaced(target.shape, axis, 0):
        raise ValueError("the arrays differ along another axis than the one that joins them")
    if _KINDS.get(part.dtype.kind, 0) > _KINDS.get(target.dtype.kind, 9):
        refuse("a dtype= of a lower kind than its arrays", "convert the result with .astype()")
    target[(*(slice(None),) * axis, slice(start, start + part.shape[axis]))] = part


_KINDS = {"b": 0, "u": 1, "i": 2, "f": 3, "c": 4}


def concatenate(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    if axis is None:
        return concatenate([flat(a) for a in arrays], dtype=dtype)
    if not is_constant(len(arrays)):
        return _joined_in_a_loop(arrays, axis, dtype)
    parts = [typed(a) for a in arrays]
    axis = normalised(axis, np.ndim(parts[0]))
    sizes = [np.shape(part)[min(axis, part.ndim - 1)] for part in parts]
    kind = np.result_type(*parts) if dtype is None else dtype
    made = np.empty(_replaced(parts[0].shape, axis, sum(sizes)), kind)
    # A comprehension is unrolled, so the parts may differ in type.
    _ = [_place(made, axis, sum(sizes[:k]), parts[k]) for k in range(len(parts))]
    return made


def _joined_in_a_loop(arrays: Any, axis: Any, dtype: Any) -> Any:
    """They are all of one type."""
    if len(arrays) == 0:
        raise ValueError("there are no arrays to join")
    first, start = typed(arrays[0]), 0
    axis = normalised(axis, first.ndim)
    length = sum(np.shape(part)[axis] for part in arrays)
    made = np.empty(_replaced(first.shape, axis, length), first.dtype if dtype is None else dtype)
    for part in arrays:
        _place(made, axis, start, typed(part))
        start += np.shape(part)[axis]
    return made


def append(arr: Any, values: Any, axis: Any = None) -> Any:
    return concatenate((arr, values), axis)


def stack(arrays: Any, axis: Any = 0, *, dtype: Any = None) -> Any:
    return concatenate([np.expand_dims(a, axis) for a in arrays], axis, dtype=dtype)


def vstack(tup: Any, *, dtype: Any = None) -> Any:
    return concatenate([with_axes(a, 2) for a in tup], dtype=dtype)


row_stack = vstack


def hstack(tup: Any, *, dtype: Any = None) -> Any:
    return concatenate([with_axes(a, 1) for a in tup], int(np.ndim(tup[0]) > 1), dtype=dtype)


def column_stack(tup: Any) -> Any:
    return concatenate([a if np.ndim(a) > 1 else with_axes(a, 2).T for a in tup], 1)


def array_split(ary: Any, indices_or_sections: Count, axis: Any = 0) -> Any:
    turned = np.swapaxes(ary, 0, axis)
    if np.ndim(indices_or_sections):
        ends = (0, *indices_or_sections, len(turned))
    elif indices_or_sections < 1:
        raise ValueError("the number of sections must be above zero")
    else:
        each, extra = divmod(len(turned), indices_or_sections)
        ends = tuple(k * each + min(k, extra) for k in range(indices_or_sections + 1))
    return [np.swapaxes(turned[ends[k] : ends[k + 1]], 0, axis) for k in range(len(ends) - 1)]


def split(ary: Any, indices_or_sections: Count, axis: Any = 0) -> Any:
    parts = array_split(ary, indices_or_sections, axis)
    if np.ndim(indices_or_sections) == 0 and np.shape(ary)[axis] % len(parts):
        raise ValueError("the array does not split into equal parts; use np.array_split()")
    return parts


def _is_slice(key: Any) -> bool:
    return np.ndim(key) == 0 and not np.isscalar(key)


def delete(arr: Any, obj: Any, axis: Any = None) -> Any:
    if axis is None:
        return delete(flat(arr), obj, 0)
    is_kept = np.ones(np.shape(arr)[normalised(axis, np.ndim(arr))], np.bool_)
    if _is_slice(obj):
        is_kept[obj] = False
    elif isinstance(obj, (tuple, list)) and len(obj) == 0:
        pass
    elif np.ndim(obj) == 1 or typed(obj).dtype.kind != "b":
        is_kept[flat(obj)] = False
    else:
        refuse("a mask that has not one axis")
    return np.take(arr, np.flatnonzero(is_kept), axis).copy()


def insert(arr: Any, obj: Any, values: Any, axis: Any = None) -> Any:
    if axis is None:
        return insert(flat(arr), obj, values, 0)
    a = typed(arr)
    axis = normalised(axis, a.ndim)
    length, added = a.shape[axis], with_axes(np.asarray(values, a.dtype), a.ndim)
    if _is_slice(obj):
        return _insert_at(a, np.arange(length)[obj], added, axis)
    if np.ndim(obj) > 1:
        refuse("positions with more than one axis")
    if np.ndim(obj) == 0:
        return _insert_at(a, flat(obj), np.moveaxis(added, 0, axis), axis)
    return _insert_at(
        a, np.flatnonzero(obj) if typed(obj).dtype.kind == "b" else flat(obj), added, axis
    )


def _insert_at(a: Any, positions: Any, added: Any, axis: int) -> Any:
    """One position takes all that is added, and several take one each."""
    if positions.dtype.kind not in ("i", "u"):
        refuse("positions that are no integers", "convert them with .astype(int)")
    length, given = a.shape[axis], added.shape[axis]
    if np.any((positions < -length) | (positions > length)):
        raise IndexError("the position is out of bounds")
    count = given if len(positions) == 1 else len(positions)
    if given not in (1, count):
        raise ValueError("there must be one value, or one for each position")
    places = typed(positions, np.int64)
    places = np.where(places < 0, places + length, places)
    made = np.empty(_replaced(a.shape, axis, length + count), a.dtype)
    target, old, new = (
        np.swapaxes(made, 0, axis),
        np.swapaxes(a, 0, axis),
        np.swapaxes(added, 0, axis),
    )
    for k in range(length):
        target[k + np.count_nonzero(places <= k) * (count if len(places) == 1 else 1)] = old[k]
    for k in range(count):
        place = places[k % len(places)]
        ahead = np.count_nonzero(places < place) + np.count_nonzero(places[:k] == place)
        target[place + (k if len(places) == 1 else ahead)] = new[k % given]
    return made
