"""Sorting along an axis, searching, and the distinct elements."""

from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index

from offload.errors import LaunchError
from offload_compiler.algorithms import sort
from offload_compiler.algorithms.arrays.registry import NoKernel, implements, new_array, numbers
from offload_compiler.algorithms.elementwise import loops
from offload_compiler.algorithms.operands import Job


def _along(job: Job, order: Any, a: Any, axis: int | None, kind: str | None) -> Any:
    """Every kind of sort is the stable one."""
    np.sort([], kind=kind)  # type: ignore[arg-type]  # refuses a kind that it does not know
    a = numbers(job, a)
    a, axis = (a.reshape(-1), 0) if axis is None else (a, normalize_axis_index(axis, a.ndim))
    rows = a.swapaxes(axis, -1)
    length = rows.shape[-1]
    offsets = None if a.size in (0, length) else np.arange(0, a.size + 1, length)
    return order(rows.reshape(-1), offsets=offsets).reshape(rows.shape).swapaxes(axis, -1)


@implements(np.sort)
def _sort(job: Job, a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None) -> Any:
    return _along(job, sort.sort, a, axis, kind)


@implements(np.argsort)
def _argsort(
    job: Job, a: Any, axis: int | None = -1, kind: Any = None, *, stable: Any = None
) -> Any:
    return _along(job, sort.argsort, a if a.ndim else a[None], axis, kind)


def _precedes(x: Any, y: Any) -> Any:
    return (x < y) | ((y != y) & (x == x))


def searchsorted(ordered: Any, value: Any, is_right: Any) -> Any:
    low, high = 0, len(ordered)
    while low < high:
        middle = (low + high) >> 1
        item = ordered[middle]
        is_before = not _precedes(value, item) if is_right else _precedes(item, value)
        low, high = (middle + 1, high) if is_before else (low, middle)
    return low


@implements(np.searchsorted)
def _searchsorted(job: Job, a: Any, v: Any, side: str = "left", sorter: Any = None) -> Any:
    a, v = numbers(job, a), numbers(job, v)
    if a.ndim != 1 or side not in ("left", "right") or np.result_type(a, v).kind == "c":
        raise NoKernel
    if sorter is not None:
        if np.shape(sorter) != a.shape:
            raise LaunchError(f"sorter must have the shape {a.shape}, not {np.shape(sorter)}")
        a = a[sorter]
    a, v = (x.astype(np.result_type(a, v), copy=False) for x in (a, v))
    if not (a.size and v.size):
        return new_array(job, v.shape, np.int64, 0)
    found = job.device.empty(v.shape, np.int64)
    operands = [a, v, np.bool_(side == "right"), found]
    loops.launch(job, searchsorted, "default", v.shape, operands, [1, 0, None, 0], 0, False)
    return found


@implements(np.unique)
def _unique(
    job: Job,
    ar: Any,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    *,
    equal_nan: bool = True,
    sorted: bool = True,
) -> Any:
    ar = numbers(job, ar)
    flat = ar.reshape(-1)
    order: Any = np.argsort(flat) if return_index or return_inverse else None
    ordered = np.sort(flat) if order is None else flat[order]
    is_first = new_array(job, flat.shape, bool, True)
    is_first[1:] = ordered[1:] != ordered[:-1]
    if equal_nan and flat.dtype.kind in "fc":
        is_first[1:] &= ~np.isnan(ordered[:-1])
    (starts,) = np.nonzero(is_first)
    results = [ordered[starts]]
    if return_index:
        results.append(order[starts])
    if return_inverse:
        (inverse := job.device.empty(flat.shape, np.int64))[order] = np.cumsum(is_first) - 1
        results.append(inverse.reshape(ar.shape))
    if return_counts:
        results.append(np.diff(starts, append=flat.size))
    return tuple(results) if len(results) > 1 else results[0]


def _register_unique(function: Any, *wanted: bool) -> None:
    @implements(function)
    def unique(job: Job, x: Any) -> Any:
        found = _unique(job, x, *wanted, equal_nan=False)
        return type(function([]))(*found) if any(wanted) else found


_register_unique(np.unique_values, False, False, False)
_register_unique(np.unique_counts, False, False, True)
_register_unique(np.unique_inverse, False, True, False)
_register_unique(np.unique_all, True, True, True)
