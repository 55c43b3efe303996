"""NumPy's functions whose results' lengths depend on the data, in the kernel language."""

import math
from typing import Any

import numpy as np

from offload_compiler.stdlib.primitives import flat, refuse

__all__ = ["argwhere", "extract", "flatnonzero", "ix_", "nonzero"]


def flatnonzero(a: Any) -> Any:
    line = flat(a)
    return np.arange(len(line))[line.astype(np.bool_)]


def nonzero(a: Any) -> Any:
    if len(extents := np.shape(a)) == 0:
        refuse("a number", "test it with if")
    found = flatnonzero(a)
    if len(extents) == 1:
        return (found,)
    return tuple(
        found // max(math.prod(extents[k + 1 :]), 1) % max(extents[k], 1)
        for k in range(len(extents))
    )


def argwhere(a: Any) -> Any:
    return flatnonzero(a)[:, None] if np.ndim(a) == 1 else np.column_stack(nonzero(a))


def extract(condition: Any, arr: Any) -> Any:
    return flat(arr)[flatnonzero(condition)]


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


def _as_indices(a: Any) -> Any:
    if np.ndim(a) != 1:
        refuse("what has not one axis")
    return flatnonzero(a) if flat(a).dtype == np.dtype(bool) else flat(a)


def ix_(*args: Any) -> Any:
    lines = [_as_indices(a) for a in args]
    ones = (1,) * (len(args) - 1)
    return tuple(
        np.reshape(lines[k], (*ones[:k], len(lines[k]), *ones[k:])) for k in range(len(args))
    )
