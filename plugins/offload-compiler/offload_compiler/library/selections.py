"""NumPy's functions whose results' lengths depend on the data, in the kernel language."""

import math
from typing import Any

import numpy as np

from offload_compiler.library.composed import as_line, flat, ndim, shape

__all__ = ["argwhere", "extract", "flatnonzero", "isin", "ix_", "nonzero", "unique"]


def flatnonzero(a: Any) -> Any:
    line = flat(a)
    return np.asarray(np.arange(len(line))[line != 0])


def nonzero(a: Any) -> Any:
    found, extents = flatnonzero(a), shape(np.asarray(a))
    if len(extents) == 1:
        return (found,)
    return tuple(
        found // max(math.prod(extents[k + 1 :]), 1) % max(extents[k], 1)
        for k in range(len(extents))
    )


def argwhere(a: Any) -> Any:
    return flatnonzero(a)[:, None] if ndim(a) == 1 else np.column_stack(nonzero(a))


def extract(condition: Any, arr: Any) -> Any:
    return flat(arr)[flatnonzero(condition)]


def unique(ar: Any) -> Any:
    values, count = as_line(ar), 0
    values.sort()
    for value in values:
        if count == 0 or (value != values[count - 1] and values[count - 1] == values[count - 1]):
            values[count] = value
            count += 1
    return values[:count]


def isin(element: Any, test_elements: Any) -> Any:
    if ndim(element) == 0:
        return np.any(flat(test_elements) == element)
    return np.any(np.asarray(element)[..., None] == flat(test_elements), -1)


def put_selected(target: Any, mask: Any, values: Any) -> None:
    """`target[mask] = values`. NumPy reads the mask and the values before it writes."""
    places, given = nonzero(mask), np.array(values)
    (count,) = given.shape
    if count not in (1, len(places[0])):
        raise ValueError("there must be one value, or one for each element that the mask selects")
    for k in range(len(places[0])):
        target[tuple(axis[k] for axis in places)] = given[k % count]


def records_at(records: Any, key: Any) -> Any:
    """`records[key]`, for a mask or for indices."""
    (count,), is_mask = key.shape, key.dtype == np.dtype(bool)
    if is_mask and count != len(records):
        raise IndexError("the mask is not as long as the array")
    places = flatnonzero(key) if is_mask else key
    made = np.empty((len(places), *records.shape[1:]), records.dtype)
    for k, place in enumerate(places):
        made[k] = records[place]
    return made


def ix_(*args: Any) -> Any:
    lines = [flatnonzero(a) if flat(a).dtype == np.dtype(bool) else flat(a) for a in args]
    ones = (1,) * (len(args) - 1)
    return tuple(np.reshape(lines[k], (*ones[:k], -1, *ones[k:])) for k in range(len(args)))
