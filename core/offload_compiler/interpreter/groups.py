"""The running work-item, and group operations in the orders that the language fixes."""

import itertools
import math
import sys
import threading
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from offload.backend import Grid
from offload.runtime.reports import Inbox
from offload_compiler.interpreter.memory import unset_array
from offload_compiler.interpreter.numbers import checks, wrapping


class WorkItem(NamedTuple):
    grid: Grid
    global_id: tuple[int, ...]
    shared: dict[object, Any]
    inbox: Inbox | None

    def position(self, name: str, axis: int) -> int:
        total, index = self.grid.shape[axis], self.global_id[axis]
        size = self.grid.group[axis] if self.grid.group else 1
        return {
            "global_id": index,
            "global_size": total,
            "local_id": index % size,
            "group_id": index // size,
            "group_size": size,
            "group_count": -(-total // size),
        }[name]


class _Running(threading.local):
    item: WorkItem


running = _Running()


def position(name: str, axis: int = 0) -> int:
    return running.item.position(name, axis)


def shared(shape: Any, dtype: Any) -> Any:
    """One array for each chain of calls that leads here."""
    chain, frame = [], sys._getframe(1)
    while frame.f_back is not None:
        chain.append((frame.f_code, frame.f_lasti))
        frame = frame.f_back
    arrays, key = running.item.shared, tuple(chain)
    if key not in arrays:
        arrays[key] = unset_array(shape, dtype)
    return arrays[key]


def of_the_launch(size: int, length: int, dtype: Any) -> Any:
    """An array at the start of the shared memory whose size the launch gives."""
    arrays = running.item.shared
    if of_the_launch not in arrays:
        arrays[of_the_launch] = unset_array(size, np.uint8)
    return np.ndarray(length, dtype, arrays[of_the_launch])


def host_call(name: str, *scalars: Any) -> None:
    assert running.item.inbox is not None
    running.item.inbox.post(name, *scalars)


def neutral(name: str, like: Any) -> Any:
    """What a work-item that has returned gives to a collective."""
    if name == "barrier":
        return None
    dtype = np.asarray(like).dtype
    least, greatest = (-math.inf, math.inf) if dtype.kind == "f" else (0, 1)
    if dtype.kind in "iu":
        least, greatest = np.iinfo(dtype).min, np.iinfo(dtype).max
    return type(like)({"group_min": greatest, "group_max": least}.get(name, -0.0))


def combine(name: str, values: list[Any]) -> list[Any]:
    """Each work-item's result of a collective."""
    results = _combine(name, values)
    is_integer = isinstance(results[0], int | np.integer)
    if name in ("group_sum", "group_scan") and is_integer and checks.get().overflow == "raise":
        exact = list(itertools.accumulate(map(int, values)))
        first = 0 if name == "group_scan" else -1
        if list(map(int, results[first:])) != exact[first:]:
            raise OverflowError(f"{name}() overflows {np.asarray(results[0]).dtype}")
    return results


def _combine(name: str, values: list[Any]) -> list[Any]:
    if name == "barrier":
        return values
    kind = type(values[0])
    if name in ("group_sum", "group_scan") and kind in (bool, np.bool_):
        kind = int if kind is bool else np.int64
    values = [np.float32(value) if kind is np.float16 else kind(value) for value in values]
    if name == "group_scan":
        for step in range((len(values) - 1).bit_length()):
            earlier = values[: -(1 << step)]
            values = values[: 1 << step] + list(map(_add, values[1 << step :], earlier))
        return [kind(value) for value in values]
    of_two: dict[str, Callable[[Any, Any], Any]] = {
        "group_sum": _add,
        "group_min": min,
        "group_max": max,
    }
    count = len(values)
    while len(values) > 1:
        half = 1 << math.ceil(math.log2(len(values))) - 1
        paired = list(map(of_two[name], values[:half], values[half:]))
        values = paired + values[len(paired) : half]
    return [kind(values[0])] * count


def _add(left: Any, right: Any) -> Any:
    return wrapping("add", left, right)
