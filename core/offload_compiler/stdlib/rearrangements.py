"""NumPy's functions that turn, repeat, pick from, pad or order an array, in the kernel language."""

from typing import Any

import numpy as np

from offload_compiler.stdlib.arrays import is_before
from offload_compiler.stdlib.joining import with_axes
from offload_compiler.stdlib.primitives import Count, flat, normalised, refuse, typed

__all__ = [
    "argpartition",
    "argsort",
    "fliplr",
    "flipud",
    "pad",
    "partition",
    "repeat",
    "roll",
    "take",
    "tile",
]

_RUN, _LONGEST_UNMERGED = 4, 32
_TOO_LONG = 2.0**62
"""A length that is computed in floats is tested against this, since an integer might wrap."""


def fliplr(m: Any) -> Any:
    return np.flip(m, 1)


def flipud(m: Any) -> Any:
    return np.flip(m, 0)


def _picked(a: Any, lines: Any) -> Any:
    """With a line of indices for each axis."""
    return a[lines[0]] if len(lines) == 1 else a[np.ix_(*lines)]


def _rolled_places(length: int, shifts: Any) -> Any:
    period = max(length, 1)
    return (np.arange(length) - np.sum(shifts % period)) % period


def roll(a: Any, shift: Count, axis: Any = None) -> Any:
    if np.ndim(shift) > 1 or np.ndim(axis) > 1:
        refuse("shifts or axes that have more than one axis themselves")
    if axis is None:
        line = flat(a)
        rolled = line[_rolled_places(len(line), typed(shift))]
        return rolled if np.ndim(a) == 1 else rolled.reshape(np.shape(a))
    a = typed(a)
    axes = typed(
        [normalised(k, a.ndim) for k in axis] if np.ndim(axis) else normalised(axis, a.ndim)
    )
    shifts = [typed(shift) * (axes == k) for k in range(a.ndim)]
    return _picked(a, [_rolled_places(a.shape[k], shifts[k]) for k in range(a.ndim)])


def take(a: Any, indices: Count, axis: Any = None, *, mode: Any = "raise") -> Any:
    if axis is None:
        return take(flat(a), indices, 0, mode=mode)
    a, places = with_axes(a, 1), typed(indices)
    axis = normalised(axis, a.ndim)
    if mode == "wrap":
        places = places % max(a.shape[axis], 1)
    elif mode == "clip":
        places = np.clip(places, 0, a.shape[axis] - 1)
    elif mode != "raise":
        refuse("that mode=", 'use "raise", "wrap" or "clip"')
    if a.ndim == 1:
        return a[places]
    if places.ndim == 0:
        return np.moveaxis(a, axis, 0)[places].copy()
    taken, new = np.moveaxis(a, axis, 0)[places], range(places.ndim)
    return np.moveaxis(taken, tuple(new), tuple(axis + k for k in new))


def repeat(a: Any, repeats: Count, axis: Any = None) -> Any:
    if axis is None:
        return repeat(flat(a), repeats, 0)
    if np.ndim(repeats) > 1:
        refuse("repeats with more than one axis")
    a, counts, end = with_axes(a, 1), flat(repeats), 0
    axis = normalised(axis, a.ndim)
    length = a.shape[axis]
    if len(counts) not in (1, length) or (length > 0 and np.any(counts < 0)):
        raise ValueError("repeat() takes one count, or one for each element, and none below zero")
    times = length if len(counts) == 1 else 1
    if np.sum(counts, dtype=np.float32) * times > _TOO_LONG:
        raise ValueError("the result would be too long")
    total = repeats * length if np.ndim(repeats) == 0 else np.sum(counts) * times
    made = np.empty((*a.shape[:axis], total, *a.shape[axis + 1 :]), a.dtype)
    source, target = a if axis == 0 else np.swapaxes(a, 0, axis), np.swapaxes(made, 0, axis)
    for k in range(length):
        start, end = end, end + int(counts[k % len(counts)])
        target[start:end] = source[k]
    return made


def _tiled_places(length: int, count: Any) -> Any:
    if count < 0 or np.float32(length) * np.float32(count) > _TOO_LONG:
        raise ValueError("a number of copies is negative, or the result would be too long")
    return np.arange(length * count) % max(length, 1)


def tile(A: Any, reps: Count) -> Any:
    given = tuple(reps) if np.ndim(reps) else (reps,)
    a = with_axes(A, max(len(given), 1))
    counts = (*(1,) * (a.ndim - len(given)), *given)
    return _picked(a, [_tiled_places(a.shape[k], counts[k]) for k in range(a.ndim)])


def pad(
    array: Any, pad_width: Count, mode: Any = "constant", *, constant_values: Any = None
) -> Any:
    a = typed(array)
    widths = [_widths(pad_width, axis, a.ndim) for axis in range(a.ndim)]
    if mode != "constant":
        if constant_values is not None:
            refuse('constant_values= with another mode than "constant"')
        return _picked(a, [_sources(a.shape[k], widths[k], mode) for k in range(a.ndim)])
    padded = np.empty(tuple(a.shape[k] + sum(widths[k]) for k in range(a.ndim)), a.dtype)
    padded[tuple(slice(widths[k][0], widths[k][0] + a.shape[k]) for k in range(a.ndim))] = a
    values = 0 if constant_values is None else constant_values
    _ = [_fill_ends(padded, k, widths[k], _pair(values, k, a.ndim)) for k in range(a.ndim)]
    return padded


def _fill_ends(padded: Any, axis: int, widths: Any, values: Any) -> Any:
    turned = np.swapaxes(padded, 0, axis)
    turned[: widths[0]], turned[len(turned) - widths[1] :] = values


def _pair(given: Any, axis: int, axes: int) -> Any:
    """What comes before and after an axis."""
    if np.ndim(given) > 2:
        refuse("pad_width or constant_values with more than two axes")
    if np.ndim(given) == 2 and len(given) not in (1, axes):
        raise ValueError("pad_width and constant_values must have one pair, or one for each axis")
    pair = given[min(axis, len(given) - 1)] if np.ndim(given) == 2 else given
    if np.size(pair) > 2:
        raise ValueError("pad_width and constant_values must be made of pairs")
    return (pair[0], pair[-1]) if np.ndim(pair) else (pair, pair)


def _widths(pad_width: Any, axis: int, axes: int) -> Any:
    before, after = _pair(pad_width, axis, axes)
    if before < 0 or after < 0 or max(before, after) > 1 << 61:
        raise ValueError("pad_width must be made of lengths, none negative")
    return int(before), int(after)


def _sources(length: Any, widths: Any, mode: Any) -> Any:
    """For each place along a padded axis, the index that it copies."""
    before, after = widths
    if mode not in ("edge", "wrap", "reflect", "symmetric"):
        refuse("that mode=", "its mode is constant, edge, reflect, symmetric or wrap")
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
    period = max(2 * length, 1)
    return np.minimum(places % period, ~places % period)


def _order(line: Any, order: Any) -> None:
    """Runs are sorted by insertion, and then merged."""
    width = _RUN if len(line) > _LONGEST_UNMERGED else _LONGEST_UNMERGED
    for k, value in enumerate(line):
        at = k
        while at & (width - 1) > 0 and is_before(value, line[order[at - 1]]):
            order[at] = order[at - 1]
            at -= 1
        order[at] = k
    if len(line) > _LONGEST_UNMERGED:
        spare = np.empty_like(order)
        while width < len(line):
            _merge(line, order, spare, width)
            _merge(line, spare, order, 2 * width)
            width *= 4


def _merge(line: Any, source: Any, target: Any, width: int) -> None:
    for start in range(0, len(line), 2 * width):
        left, middle = start, min(start + width, len(line))
        right, stop = middle, min(middle + width, len(line))
        for k in range(start, stop):
            first, second = source[left], source[min(right, stop - 1)]
            is_less = bool(is_before(line[second], line[first]))
            takes_right = (right < stop) & ((left == middle) | is_less)  # no branch to mispredict
            target[k] = second if takes_right else first
            left, right = left + (not takes_right), right + takes_right


def argsort(a: Any, axis: Any = -1, kind: Any = None, *, stable: Any = None) -> Any:
    """Stable, whatever the kind."""
    a = flat(a) if axis is None else with_axes(a, 1)
    axis = 0 if axis is None else normalised(axis, a.ndim)
    order = np.empty(a.shape, np.int64)
    if a.ndim == 1:
        _order(a, order)
        return order
    lines, orders = np.moveaxis(a, axis, -1), np.moveaxis(order, axis, -1)
    for index in np.ndindex(lines.shape[:-1]):
        _order(lines[index], orders[index])
    return order


def require_places(a: Any, kth: Any, axis: Any) -> None:
    if typed(kth).dtype.kind not in ("i", "u"):
        refuse("a kth that is no integer", "convert it with int()")
    length = np.size(a) if axis is None else np.shape(a)[normalised(axis, np.ndim(a))]
    if np.size(a) and np.any((flat(kth) < -length) | (flat(kth) >= length)):
        raise ValueError("kth is out of bounds")


def partition(a: Any, kth: Any, axis: Any = -1) -> Any:
    """A sorted array is partitioned at every place."""
    require_places(a, kth, axis)
    return np.sort(a, axis)


def argpartition(a: Any, kth: Any, axis: Any = -1) -> Any:
    require_places(a, kth, axis)
    return argsort(a, axis)
