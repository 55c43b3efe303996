"""The numbers and arrays within an argument or a result, and others in their places."""

import collections
import copy
import dataclasses
import functools
import operator
import types
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numpy as np

from offload.errors import GradientError
from offload.runtime.array import Array
from offload_compiler.gradients.buffers import real_parts
from offload_compiler.gradients.levels import NUMBERS
from offload_compiler.gradients.tracing.reach import Reach
from offload_compiler.gradients.tracing.scopes import Scope

_MUTABLE = (list, dict, collections.deque)


def has_floats(value: Any) -> bool:
    """Whether it is a leaf that can have a derivative."""
    if isinstance(value, np.ndarray | Array | np.void):
        return bool(real_parts(value.dtype))
    return type(value) in NUMBERS


def parts_of(value: Any) -> dict[Any, Any] | None:
    """By position, key or name. None for a leaf."""
    if isinstance(value, tuple | list | collections.deque):
        return dict(enumerate(value))
    if isinstance(value, dict):
        return dict(value)
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = (field.name for field in dataclasses.fields(value))
        return {name: getattr(value, name) for name in names if hasattr(value, name)}
    return dict(vars(value)) if isinstance(value, types.SimpleNamespace) else None


def leaves_of(value: Any) -> Iterator[Any]:
    if (parts := parts_of(value)) is None:
        yield value
    else:
        for part in parts.values():
            yield from leaves_of(part)


def _fill(holder: Any, parts: dict[Any, Any]) -> Any:
    if isinstance(holder, _MUTABLE):
        holder.clear()
        holder.update(parts) if isinstance(holder, dict) else holder.extend(parts.values())
    else:
        for name, part in parts.items():
            object.__setattr__(holder, name, part)
    return holder


def _like(value: Any, parts: dict[Any, Any]) -> Any:
    """No constructor runs: it might check what a gradient need not obey."""
    if isinstance(value, tuple):
        return tuple.__new__(type(value), parts.values())
    made = copy.copy(value)
    if getattr(value, "__dict__", None) is value:  # a dict whose items are its attributes
        made.__dict__ = made
    for name in _beyond(value, parts):
        if isinstance(getattr(type(value), name, None), functools.cached_property):
            del vars(made)[name]
    return _fill(made, parts)


def _beyond(value: Any, parts: dict[Any, Any]) -> list[str]:
    """Its attributes that are none of its parts."""
    own = vars(value) if type(value).__dictoffset__ else ()
    if isinstance(value, _MUTABLE) and own is not value:
        return list(own)
    return [name for name in own if name not in parts]


def mapped(change: Callable[[Any], Any], value: Any) -> Any:
    if (parts := parts_of(value)) is None:
        return change(value)
    return _like(value, {key: mapped(change, part) for key, part in parts.items()})


def paired(value: Any, other: Any, what: str) -> Iterator[tuple[Any, Any]]:
    """Each leaf of `value` with the one of `other` in its place. None stands for zeros."""
    if other is None:
        yield from ((leaf, None) for leaf in leaves_of(value))
    elif (parts := parts_of(value)) is None:
        yield value, _fitted(value, other, what) if has_floats(value) else None
    elif (others := parts_of(other)) is None or others.keys() != parts.keys():
        raise GradientError(
            f"{what} must have the form of a {type(value).__name__} with the items "
            f"{list(parts)}, and it is {describe(other)}"
        )
    else:
        for key, part in parts.items():
            yield from paired(part, others[key], what)


def _fitted(leaf: Any, other: Any, what: str) -> Any:
    is_numeric = isinstance(other, int | float | complex | np.generic | np.ndarray | Array)
    if not is_numeric or np.shape(other) != np.shape(leaf):
        raise GradientError(
            f"{what} must have the shape {np.shape(leaf)}, and it is {describe(other)}"
        )
    return float(other) if isinstance(other, int | np.integer) else other


def describe(value: Any) -> str:
    if isinstance(value, np.ndarray | Array):
        return f"an array of {value.dtype} with the shape {value.shape}"
    if (parts := parts_of(value)) is not None:
        return f"a {type(value).__name__} with the items {list(parts)}"
    return "None" if value is None else f"of the class {type(value).__name__}"


class Loan:
    """Copies of the caller's containers, which hold the leaves that a level watches."""

    def __init__(self) -> None:
        self._lent: list[tuple[Any, Any, dict[Any, Any]]] = []

    def lend(self, watch: Callable[[Any], Any], value: Any) -> Any:
        if (parts := parts_of(value)) is None:
            self._lent.append((value, made := watch(value), {}))
            return made
        parts = {key: self.lend(watch, part) for key, part in parts.items()}
        made = _like(value, parts)
        if derived := [n for n in _beyond(made, parts) if _leads_to_floats(vars(made)[n])]:
            raise GradientError(
                f"{type(value).__name__}.{derived[0]} is no field, and may have been computed from "
                "those; make it a field, or a property"
            )
        self._lent.append((value, made, parts))
        return made

    def settle(self) -> None:
        """What the function did to a copy is done to the original."""
        originals = {id(made): value for value, made, _ in self._lent}
        for value, made, before in self._lent:
            if isinstance(value, tuple) or (now := parts_of(made)) is None:
                continue
            for name in _beyond(made, now):
                vars(value)[name] = vars(made)[name]
            if not _are_same([*now.items()], [*before.items()]):
                _fill(value, {key: originals.get(id(part), part) for key, part in now.items()})


def _leads_to_floats(value: Any) -> bool:
    reach = Reach(Scope(), [value])
    return any(map(has_floats, (*reach.numbers, *reach.arrays)))


def _are_same(first: Sequence[tuple[Any, Any]], second: Sequence[tuple[Any, Any]]) -> bool:
    keys = [key for key, _ in first] == [key for key, _ in second]
    return keys and all(map(operator.is_, dict(first).values(), dict(second).values()))
