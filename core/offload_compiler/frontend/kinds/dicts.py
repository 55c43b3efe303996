"""Dicts that a kernel makes, and their views."""

from collections.abc import Sequence
from dataclasses import dataclass

from offload_compiler import ir
from offload_compiler.frontend import members
from offload_compiler.frontend.builtins import aggregates
from offload_compiler.frontend.builtins.registry import builtin
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds import lists, tables
from offload_compiler.frontend.kinds.protocol import Keywords
from offload_compiler.frontend.loops import counted
from offload_compiler.frontend.refusals import Refusal
from offload_compiler.frontend.values import (
    AnyValue,
    Composite,
    Iteration,
    Key,
    Lookup,
    Static,
    as_tuple,
    composites,
    shape_of,
)
from offload_compiler.stdlib import dicts, hashing, primitives, sequences

_VIEWS = {name: f"a dict's {name}" for name in ("keys", "values", "items")}


@dataclass(frozen=True, eq=False)
class Dict(Composite):
    kind: str = "a dict"
    items: tuple[AnyValue, ...] = ()


@dataclass(frozen=True, eq=False)
class _View(Composite):
    """Its items are its dict's."""

    kind: str


def empty(frame: Frame, like: AnyValue | None = None) -> Dict:
    return Dict(items=tables.new_table(frame, dicts.key_of, like))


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
    tables.call(frame, dicts.update, made := empty(frame), aggregates.kept(frame, other))
    return made


@builtin("numba.typed_dict")
def _typed_dict(frame: Frame, key_type: AnyValue, value_type: AnyValue) -> AnyValue:
    return empty(frame, as_tuple(*(lists.of_dtype(frame, each) for each in (key_type, value_type))))


def _iteration(frame: Frame, holder: Dict | _View) -> Iteration:
    tables.call(frame, hashing.close_up, holder)
    count = members.length(frame, entries := holder.items[0])

    def item(at: ir.Value) -> AnyValue:
        key, value = members.unpack(
            frame, entry := frame.call_unnoted(primitives.item_at, entries, at)
        )
        return {_VIEWS["values"]: value, _VIEWS["items"]: entry}.get(holder.kind, key)

    def holds(at: ir.Value) -> ir.Value:
        tables.call(frame, dicts.require_unchanged, holder, count)
        return frame.builder.op("lt", at, count)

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
        return tables.call(frame, dicts.METHODS[name], value, *args, **kwargs)

    def get_item(self, frame: Frame, value: Dict, keys: Sequence[Key]) -> AnyValue:
        return tables.call(frame, dicts.get_item, value, members.only_key(keys))

    def set_item(self, frame: Frame, value: Dict, keys: Sequence[Key], new: AnyValue) -> None:
        key = members.only_key(keys)
        parts = [key, *(item for part in composites(key) for item in part.items)]
        if any(isinstance(part, Static) or shape_of(part) for part in parts):
            raise Refusal(
                "the keys of a dict that changes are numbers, or tuples of them",
                "use an Enum or an integer code",
            )
        tables.call(frame, dicts.set_item, value, key, new)

    def delete_item(self, frame: Frame, value: Dict, keys: Sequence[Key]) -> None:
        tables.call(frame, dicts.pop, value, members.only_key(keys))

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
