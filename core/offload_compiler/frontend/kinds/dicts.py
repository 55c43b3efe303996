"""Dicts that a kernel makes, and their views."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import members
from offload_compiler.frontend.builtins import aggregates
from offload_compiler.frontend.builtins.registry import builtin
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds import lists, tables
from offload_compiler.frontend.kinds.protocol import Keywords
from offload_compiler.frontend.loops import counted
from offload_compiler.frontend.values import (
    AnyValue,
    Composite,
    Iteration,
    Key,
    Lookup,
    Refusal,
    Static,
    as_dtype,
    as_tuple,
    composites,
    shape_of,
)
from offload_compiler.stdlib import dicts, hashing, sequences

_VIEWS = {name: f"a dict's {name}" for name in ("keys", "values", "items")}


@dataclass(frozen=True, eq=False)
class Dict(Composite):
    """Its items are its keys, their chains, and its values."""

    kind: str = "a dict"
    items: tuple[AnyValue, ...] = ()


@dataclass(frozen=True, eq=False)
class _View(Composite):
    """Its items are its dict's."""

    kind: str


def empty(
    frame: Frame, keys: np.dtype[Any] | None = None, values: np.dtype[Any] | None = None
) -> Dict:
    return Dict(items=(*tables.new_keys(frame, keys), lists.empty(frame, "values", values)))


def make(frame: Frame, pairs: Sequence[tuple[AnyValue, AnyValue]]) -> Dict | Lookup:
    """One whose keys are text is like a captured one."""
    texts = {key.item: value for key, value in pairs if isinstance(key, Static)}
    if pairs and all(isinstance(key, Static) and isinstance(key.item, str) for key, _ in pairs):
        return Lookup(tuple(texts), tuple(texts.values()))
    made = empty(frame)
    for key, value in pairs:
        members.set_item(frame, made, [key], value)
    return made


@builtin("builtins.dict")
def _dict(frame: Frame, other: AnyValue | None = None, /, **values: AnyValue) -> AnyValue:
    if other is None:
        return make(frame, [(Static(key), value) for key, value in values.items()])
    if values:
        raise Refusal("dict() takes a dict or pairs, or else keywords, in a kernel")
    frame.call_unnoted(dicts.update, *(made := empty(frame)).items, aggregates.kept(frame, other))
    return made


@builtin("numba.typed_dict")
def _typed_dict(frame: Frame, key_type: AnyValue, value_type: AnyValue) -> AnyValue:
    return empty(frame, as_dtype(key_type), as_dtype(value_type))


def _iteration(frame: Frame, holder: Dict | _View) -> Iteration:
    op, (keys, chains, values) = frame.builder.op, holder.items
    frame.call_unnoted(hashing.close_up, keys, chains, values)
    count = members.length(frame, keys)

    def item(at: ir.Value) -> AnyValue:
        wanted = {_VIEWS["values"]: [values], _VIEWS["items"]: [keys, values]}.get(
            holder.kind, [keys]
        )
        with frame.unchecked():
            found = [members.get_item(frame, each, [at]) for each in wanted]
        return as_tuple(*found) if found[1:] else found[0]

    def holds(at: ir.Value) -> ir.Value:
        frame.call_unnoted(dicts.require_unchanged, keys, chains, count)
        return op("lt", at, count)

    return counted(count, item, holds)


class Dicts(tables.Tables[Dict], of=[Dict]):
    takes_one_key = True

    def python_class(self, value: Dict) -> type:
        return dict

    def call_method(
        self, frame: Frame, value: Dict, name: str, args: Sequence[AnyValue], kwargs: Keywords
    ) -> AnyValue:
        if name in _VIEWS and not (args or kwargs):
            return _View(_VIEWS[name], value.items)
        if name == "copy" and not (args or kwargs):
            return _dict(frame, value)
        if name not in dicts.METHODS:
            raise Refusal(
                f"a dict has no such {name}() in a kernel",
                f"it has {', '.join(sorted([*_VIEWS, *dicts.METHODS, 'copy']))}",
            )
        return frame.call_unnoted(dicts.METHODS[name], *value.items, *args, **kwargs)

    def get_item(self, frame: Frame, value: Dict, keys: Sequence[Key]) -> AnyValue:
        return frame.call_unnoted(dicts.get_item, *value.items, members.only_key(keys))

    def set_item(self, frame: Frame, value: Dict, keys: Sequence[Key], new: AnyValue) -> None:
        key = members.only_key(keys)
        parts = [key, *(item for part in composites(key) for item in part.items)]
        if any(isinstance(part, Static) or shape_of(part) for part in parts):
            raise Refusal(
                "the keys of a dict that changes are numbers, or tuples of them",
                "use an Enum or an integer code",
            )
        frame.call_unnoted(dicts.set_item, *value.items, key, new)

    def delete_item(self, frame: Frame, value: Dict, keys: Sequence[Key]) -> None:
        frame.call_unnoted(dicts.pop, *value.items, members.only_key(keys))

    def iterate(self, frame: Frame, value: Dict) -> Iteration:
        return _iteration(frame, value)

    def snapshot(self, frame: Frame, value: Dict) -> AnyValue:
        return lists.of(frame, value)


class _Views(tables.Tables[_View], of=[_View]):
    def contains(self, frame: Frame, value: _View, item: AnyValue) -> ir.Value:
        if value.kind == _VIEWS["keys"]:
            return super().contains(frame, value, item)
        return truth(frame, frame.call_unnoted(sequences.contains, value, item))

    def iterate(self, frame: Frame, value: _View) -> Iteration:
        return _iteration(frame, value)

    def snapshot(self, frame: Frame, value: _View) -> AnyValue:
        return lists.of(frame, value)
