"""NumPy's grids of coordinates, in the kernel language."""

import math
from typing import Any

import numpy as np

from offload_compiler.stdlib.primitives import Count, flag, flat, refuse, typed

__all__ = ["indices", "meshgrid"]


def _along(line: Any, axis: int, axes: int) -> Any:
    return line[(*(None,) * axis, slice(None), *(None,) * (axes - 1 - axis))]


def _stacked(lines: Any, kind: Any) -> Any:
    made = np.empty((len(lines), *[len(line) for line in lines]), kind)
    _ = [_put(made[k], _along(lines[k], k, len(lines))) for k in range(len(lines))]
    return made


def _put(target: Any, values: Any) -> Any:
    target[...] = values


def indices(dimensions: Count, dtype: Any = int, sparse: Any = False) -> Any:
    if np.any(typed(dimensions) < 0):
        raise ValueError("a length cannot be negative")
    lines = [typed(np.arange(length), dtype) for length in tuple(dimensions)]
    if flag(sparse, "sparse"):
        return tuple(_along(lines[k], k, len(lines)) for k in range(len(lines)))
    return _stacked(lines, dtype)


def meshgrid(*xi: Any, sparse: Any = False, indexing: Any = "xy") -> Any:
    if indexing not in ("xy", "ij"):
        refuse("that indexing=", 'use "xy" or "ij"')
    lines, count = [flat(x) for x in xi], len(xi)
    axes = [1 - k if k < 2 <= count and indexing == "xy" else k for k in range(count)]
    turned = [_along(lines[k], axes[k], count) for k in range(count)]
    if flag(sparse, "sparse"):
        return tuple(each.copy() for each in turned)
    shape = tuple(len(lines[axes[k]]) for k in range(count))
    return tuple(np.full(shape, each) for each in turned)


def _is_a_count(step: Any) -> bool:
    return np.iscomplexobj(step)


def _real(step: Any) -> Any:
    return abs(step) if _is_a_count(step) else step


def _line(start: Any, stop: Any, step: Any, kind: Any) -> Any:
    """An imaginary step is the number of points, of which the last is the stop."""
    if _is_a_count(step):
        count = int(abs(step))
        spacing = (stop - start) / float(count - 1) if count != 1 else 1.0
        return typed(typed(np.arange(count), kind) * spacing + start, kind)
    if step == 0:
        raise ZeroDivisionError("the step of a grid cannot be zero")
    if typed(stop - start + step).dtype.kind == "f":
        count = math.ceil((stop - start) / step)
    else:
        count = -((int(start) - int(stop)) // int(step))
    return typed(typed(np.arange(count), kind) * step + start, kind)


def _lines(spans: Any) -> Any:
    kind = np.result_type(
        0, *[n for start, stop, step in spans for n in (start, stop, _real(step))]
    )
    return [_line(start, stop, step, kind) for start, stop, step in spans]


def of_a_slice(start: Any, stop: Any, step: Any) -> Any:
    """`np.mgrid[start:stop:step]`, which `np.ogrid` gives too."""
    return _lines([(start, stop, step)])[0] if _is_a_count(step) else np.arange(start, stop, step)


def mgrid(*spans: Any) -> Any:
    """Each span is a slice's start, stop and step."""
    lines = _lines(spans)
    return _stacked(lines, lines[0].dtype)


def ogrid(*spans: Any) -> Any:
    lines = _lines(spans)
    return tuple(_along(lines[k], k, len(lines)) for k in range(len(lines)))
