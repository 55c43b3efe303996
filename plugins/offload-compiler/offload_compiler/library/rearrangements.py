"""NumPy's functions that turn, split, pad or thin an array, in the kernel language."""

from typing import Any

import numpy as np

from offload_compiler.library.composed import as_line, flat, ndim

__all__ = [
    "argpartition",
    "array_split",
    "delete",
    "fliplr",
    "flipud",
    "insert",
    "moveaxis",
    "pad",
    "partition",
    "split",
]


def fliplr(m: Any) -> Any:
    return np.flip(m, 1)


def flipud(m: Any) -> Any:
    return np.flip(m, 0)


def moveaxis(a: Any, source: Any, destination: Any) -> Any:
    axes = tuple(range(ndim(a)))
    others = (*axes[: axes[source]], *axes[axes[source] + 1 :])
    return np.transpose(a, (*others[: axes[destination]], source, *others[axes[destination] :]))


def array_split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    turned = np.swapaxes(ary, 0, axis)
    if ndim(indices_or_sections):
        ends = (0, *indices_or_sections, len(turned))
    elif indices_or_sections < 1:
        raise ValueError("the number of sections must be above zero")
    else:
        each, extra = divmod(len(turned), indices_or_sections)
        ends = tuple(k * each + min(k, extra) for k in range(indices_or_sections + 1))
    return [np.swapaxes(turned[ends[k] : ends[k + 1]], 0, axis) for k in range(len(ends) - 1)]


def split(ary: Any, indices_or_sections: Any, axis: Any = 0) -> Any:
    parts = array_split(ary, indices_or_sections, axis)
    if ndim(indices_or_sections) == 0 and np.shape(ary)[axis] % len(parts):
        raise ValueError("the array does not split into equal parts; use np.array_split()")
    return parts


def delete(arr: Any, obj: Any) -> Any:
    values = as_line(arr)
    is_kept = np.ones(len(values), np.bool_)
    is_kept[flat(obj)] = False
    return values[is_kept].copy()


def insert(arr: Any, obj: Any, values: Any) -> Any:
    line, added = flat(arr), flat(values)
    if ndim(obj):
        raise ValueError("insert() takes one position in a kernel")
    if not -len(line) <= obj <= len(line):
        raise IndexError("the position is out of bounds")
    return np.concatenate((line[:obj], added.astype(line.dtype), line[obj:]))


def pad(array: Any, pad_width: Any, mode: Any = "constant", *, constant_values: Any = None) -> Any:
    a = np.asarray(array)
    widths = [_widths(pad_width, axis, a.ndim) for axis in range(a.ndim)]
    if mode != "constant":
        if constant_values is not None:
            raise ValueError('only the mode "constant" takes constant_values')
        return a[np.ix_(*[_sources(a.shape[k], widths[k], mode) for k in range(a.ndim)])].copy()
    if ndim(constant_values):
        raise ValueError("pad() takes one constant value in a kernel")
    padded = np.empty(tuple(a.shape[k] + sum(widths[k]) for k in range(a.ndim)), a.dtype)
    padded[...] = 0 if constant_values is None else constant_values
    padded[tuple(slice(widths[k][0], widths[k][0] + a.shape[k]) for k in range(a.ndim))] = a
    return padded


def _widths(pad_width: Any, axis: Any, axes: Any) -> Any:
    """Before and after an axis."""
    if ndim(pad_width) == 2 and len(pad_width) not in (1, axes):
        raise ValueError("pad_width must have a pair for each axis")
    pair = pad_width[min(axis, len(pad_width) - 1)] if ndim(pad_width) == 2 else pad_width
    if np.size(pair) > 2:
        raise ValueError("pad_width must be made of pairs")
    before, after = (pair[0], pair[-1]) if ndim(pair) else (pair, pair)
    if before < 0 or after < 0 or before % 1 or after % 1:
        raise ValueError("pad_width must be made of whole numbers, none negative")
    return np.int64(before), np.int64(after)


def _sources(length: Any, widths: Any, mode: Any) -> Any:
    """For each place along a padded axis, the index that it copies."""
    before, after = widths
    if length == 0 and before + after:
        raise ValueError("only a constant can pad an empty axis")
    places = np.arange(length + before + after) - before
    if mode == "edge":
        return np.clip(places, 0, length - 1)
    if mode == "wrap":
        return places % max(length, 1)
    if mode == "reflect":
        period = max(2 * length - 2, 1)
        return np.minimum(places % period, -places % period)
    if mode != "symmetric":
        raise ValueError("in a kernel, pad's mode is constant, edge, reflect, symmetric or wrap")
    period = max(2 * length, 1)
    return np.minimum(places % period, ~places % period)


def _require_place(a: Any, kth: Any) -> None:
    length = np.shape(a)[-1]
    if np.any((flat(kth) < -length) | (flat(kth) >= length)):
        raise ValueError("kth is out of bounds")


def partition(a: Any, kth: Any) -> Any:
    """A sorted array is partitioned at every place."""
    _require_place(a, kth)
    return np.sort(a)


def argpartition(a: Any, kth: Any) -> Any:
    _require_place(a, kth)
    return np.argsort(a)
