"""Items: reading, assigning and updating them."""

import operator
from collections.abc import Callable
from typing import Any

import numpy as np

from offload.runtime.array import Array
from offload_compiler.gradients.levels import REPLACE, current
from offload_compiler.gradients.rules import find
from offload_compiler.gradients.tracing.calls import (
    SCALARS,
    are_plain,
    as_plain,
    by_rule,
    callee,
    has_own,
    special,
    stands_in_for,
)
from offload_compiler.gradients.tracing.devices import as_resident
from offload_compiler.gradients.tracing.following import TOOLS, tool
from offload_compiler.gradients.tracing.memos import assigned
from offload_compiler.gradients.tracing.opaque import run_opaque
from offload_compiler.gradients.tracing.places import Items
from offload_compiler.gradients.tracing.rewriting import TOOL
from offload_compiler.gradients.tracing.scopes import here
from offload_compiler.gradients.tracing.sites import Site
from offload_compiler.gradients.tracing.watches import Watch

_GET_ITEM, _SET_ITEM = find(operator.getitem), find(operator.setitem)
_BASIC = frozenset([slice, int, type(None), type(...)])
NUMERIC = SCALARS | {np.ndarray, Array, np.void}
_REALS = frozenset([int, float, np.float32, np.float64])
_BY_VALUE = (
    "the gradient would go through a value that was looked up by an active number",
    "compute it each time, or pass the key through ol.stop_gradient",
)


def is_indexable(holder: Any) -> bool:
    return type(holder) in NUMERIC and are_plain((holder,))


@tool
@stands_in_for(operator.getitem)
def item(site: Site, holder: Any, key: Any, /) -> Any:
    kind = type(holder)
    if kind is tuple or kind is list or (level := current()) is None:
        return holder[key]
    if kind is np.ndarray and _is_basic(key):
        view = holder[key]
        is_float = type(view) is not kind and holder.dtype.kind in "fc"
        return level.element(holder, key) if is_float else view
    if kind is Array and _is_basic(key):
        view = holder[key]
        return as_resident(site, None, view) if here.scope.keeps_arrays and key is not ... else view
    if kind is np.void and type(key) is int and holder.dtype.names:
        key = holder.dtype.names[key]
    if is_indexable(holder := as_plain(holder) if isinstance(holder, np.ndarray) else holder):
        if are_plain((key,)):
            return by_rule(site, operator.getitem, _GET_ITEM, (holder, key), {})
    elif kind is np.ndarray or kind is range:
        return holder[key]
    elif isinstance(holder, type) and not has_own(holder, "__getitem__"):
        return holder[key]  # type: ignore[index]
    elif kind is dict:
        return looked_up(site, holder, key, holder.__getitem__)
    elif (method := special(site, holder, "__getitem__")) is not None:
        return method(key)
    return run_opaque(site, operator.getitem, (holder, key), {})


def _is_basic(key: Any) -> bool:
    return type(key) in _BASIC or (type(key) is tuple and _BASIC.issuperset(map(type, key)))


def looked_up(site: Site, holder: dict[Any, Any], key: Any, read: Callable[[Any], Any]) -> Any:
    """A memo may hold what was computed from an equal number, in another call."""
    if type(key) in (int, str) and id(key) not in here.scope.marks:
        return read(key)
    is_just_added = next(reversed(dict.keys(holder)), None) is key
    found = read(key)
    if is_just_added:
        return found
    watch = Watch(current(), site, _BY_VALUE, _compared_by_value(key))
    return watch.disowned(found) if watch.sources else found


def _compared_by_value(key: Any) -> list[Any]:
    if isinstance(key, tuple | frozenset):
        return [part for each in key for part in _compared_by_value(each)]
    kind: Any = type(key)
    return [] if kind.__eq__ is object.__eq__ else [key]


@stands_in_for(operator.setitem)
def set_item(site: Site, holder: Any, key: Any, value: Any, /) -> None:
    if (level := current()) is None:
        holder[key] = value
    elif type(holder) is dict:
        holder[key] = assigned(site, value)
    elif _is_plain_store(holder, key, value):
        level.write(holder, key, value, REPLACE, site)
    elif type(holder) is list:
        holder[key] = callee(site, list)(value) if type(key) is slice else value
    elif is_indexable(holder := as_plain(holder) if isinstance(holder, np.ndarray) else holder):
        if are_plain((key, value := as_plain(value))):
            by_rule(site, operator.setitem, _SET_ITEM, (holder, key, value), {})
        else:
            run_opaque(site, operator.setitem, (holder, key, value), {})
    elif (method := special(site, holder, "__setitem__")) is not None:
        method(key, value)
    else:
        holder[key] = value


def _is_plain_store(holder: Any, key: Any, value: Any) -> bool:
    is_real = type(value) in _REALS or (type(value) is np.ndarray and value.dtype.kind == "f")
    return is_real and type(holder) is np.ndarray and holder.dtype.kind == "f" and _is_basic(key)


@tool
def assign_item(site: Site, value: Any, holder: Any, key: Any) -> None:
    set_item(site, holder, key, value)


@tool
def add_to_item(site: Site, holder: Any, key: Any, value: Any, name: str) -> None:
    """An element that is only added to need be neither read nor saved."""
    if (level := current()) is not None and _is_plain_store(holder, key, value):
        level.write(holder, key, value, 1 if name == "iadd" else -1, site)
    else:
        item_update(site, holder, key)(TOOLS[TOOL + name], value)


@stands_in_for(operator.delitem)
def _delete_item(site: Site, holder: Any, key: Any, /) -> None:
    if has_own(holder, "__delitem__"):
        special(site, holder, "__delitem__")(key)  # type: ignore[misc]
    else:
        del holder[key]


@tool
def items_of(site: Site, holder: Any) -> Any:
    return holder if type(holder) is dict else Items(site, holder)


@tool
def item_update(site: Site, holder: Any, key: Any) -> Callable[[Any, Any], None]:
    old = item(site, holder, key)

    def update(operate: Any, value: Any) -> None:
        new = operate(site, old, value)
        is_view = type(old) is type(holder) and type(old) in (np.ndarray, Array) and _is_basic(key)
        if not (is_view and new is old):
            set_item(site, holder, key, new)

    return update
