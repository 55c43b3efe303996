"""NumPy's functions that turn, split or thin an array, in the kernel language."""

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
