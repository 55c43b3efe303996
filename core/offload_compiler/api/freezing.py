"""Copies of the arrays, lists and dicts that a kernel captures, with tests that they still hold."""

import copy
import operator
from collections.abc import Callable
from typing import Any, NamedTuple

from offload.launch.signature import contents, field_names
from offload.runtime.host_arrays import Table, is_plain_array

LARGEST_TABLE = 1 << 16
_MOST_ITEMS = 1 << 12
_DEEPEST = 16

Watch = Callable[[Callable[[], bool] | Table], None]
"""Takes a test that is run at each launch."""


class Unreadable(NamedTuple):
    """A captured name that has no usable value. It is an error only if the kernel reaches it."""

    reason: str
    cure: str = ""


def freeze(value: Any, watch: Watch, depth: int = 0) -> Any:
    if is_plain_array(value):
        return _freeze_array(value, watch)
    is_container = type(value) in (list, dict)
    if not (is_container or isinstance(value, tuple) or field_names(type(value)) is not None):
        return value
    if depth > _DEEPEST or (is_container and len(value) > _MOST_ITEMS):
        problem = (
            f"a captured {type(value).__name__} has over {_MOST_ITEMS:,} items, or holds itself"
        )
        return Unreadable(problem, "pass an array as an argument")
    if type(value) is dict:
        return _freeze_dict(value, watch, depth)
    items = tuple(value) if is_container else contents(value)
    frozen = [freeze(item, watch, depth + 1) for item in items]
    if is_container:
        watch(lambda: are_same(value, items))
        return frozen
    return value if are_same(frozen, items) else with_contents(value, frozen)


def are_same(now: Any, before: Any) -> bool:
    return len(now) == len(before) and all(map(operator.is_, now, before))


def _freeze_dict(value: dict[Any, Any], watch: Watch, depth: int) -> Any:
    keys, items = tuple(value), tuple(value.values())
    watch(lambda: are_same(value, keys) and are_same(value.values(), items))
    return {key: freeze(item, watch, depth + 1) for key, item in zip(keys, items, strict=True)}


def _freeze_array(array: Any, watch: Watch) -> Any:
    dtype, shape = array.dtype, array.shape
    if array.nbytes > LARGEST_TABLE or dtype.hasobject or not shape:
        problem = f"a kernel cannot capture an array of {dtype.str} and shape {shape}"
        return Unreadable(
            problem, f"pass it as an argument; a table has at most {LARGEST_TABLE:,} bytes"
        )
    watch(table := Table(array))
    return table.frozen()


def with_contents(value: Any, items: list[Any]) -> Any:
    if isinstance(value, tuple):
        changed = tuple.__new__(type(value), items)
        getattr(changed, "__dict__", {}).update(getattr(value, "__dict__", {}))
        return changed
    changed = copy.copy(value)
    for name, item in zip(field_names(type(value)) or (), items, strict=True):
        object.__setattr__(changed, name, item)
    return changed
