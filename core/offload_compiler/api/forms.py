"""Nested arguments as a flat list, which is all that a framework's operator takes.

`torch.compile` reads this code, so it keeps to plain Python.
"""

import dataclasses
from collections.abc import Iterator, Sequence
from typing import Any

Form = Any
"""None for a leaf, a constant's position, or a class with its items' keys and forms."""


def flatten(value: Any, kinds: Any, sought: Any, leaves: list[Any], constants: list[Any]) -> Form:
    """The leaves are of `kinds`. A container that can change is opened only for those `sought`."""
    if isinstance(value, kinds):
        leaves.append(value)
        return None
    keys, items = _parts(value)
    is_frozen = isinstance(value, tuple) or (items and _is_frozen_record(value))
    if not (is_frozen or _holds(value, sought)):
        constants.append(value)
        return len(constants) - 1
    forms = tuple([flatten(item, kinds, sought, leaves, constants) for item in items])
    return type(value), keys, forms


def restore(form: Form, leaves: Iterator[Any], constants: Sequence[Any]) -> Any:
    if form is None:
        return next(leaves)
    if isinstance(form, int):
        return constants[form]
    kind, keys, forms = form
    items = [restore(part, leaves, constants) for part in forms]
    if kind is list:
        return items
    if kind is dict:
        return dict(zip(keys, items, strict=True))
    if issubclass(kind, tuple):
        return tuple(items) if kind is tuple else _named(kind, items)
    value = object.__new__(kind)
    for key, item in zip(keys, items, strict=True):
        object.__setattr__(value, key, item)
    return value


def items_of(value: Any) -> Sequence[Any]:
    return _parts(value)[1]


def _named(kind: Any, items: list[Any]) -> Any:
    return kind._make(items) if hasattr(kind, "_make") else tuple.__new__(kind, items)


def _parts(value: Any) -> tuple[tuple[Any, ...], Sequence[Any]]:
    if isinstance(value, tuple) or type(value) is list:
        return (), value
    if type(value) is dict:
        return tuple(value), list(value.values())
    if dataclasses.is_dataclass(value) and not isinstance(value, type):
        names = tuple([field.name for field in dataclasses.fields(value)])
        return names, [getattr(value, name) for name in names]
    return (), ()


def _is_frozen_record(value: Any) -> bool:
    return hasattr(value, "__dataclass_params__") and value.__dataclass_params__.frozen


def _holds(value: Any, sought: Any) -> bool:
    return isinstance(value, sought) or any([_holds(item, sought) for item in items_of(value)])  # noqa: C419
