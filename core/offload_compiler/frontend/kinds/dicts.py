"""Dicts that a kernel makes."""

from collections.abc import Sequence
from dataclasses import replace

from offload_compiler import ir
from offload_compiler.frontend import loops, members
from offload_compiler.frontend.builtins.registry import register
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds import growing, lists
from offload_compiler.frontend.kinds.protocol import Keywords, Kind
from offload_compiler.frontend.values import (
    AnyValue,
    Dict,
    Iteration,
    Key,
    Lookup,
    Refusal,
    Static,
    as_tuple,
    composites,
    scalar,
    shape_of,
)
from offload_compiler.stdlib import dicts, hashing, sequences

_VIEWS = {name: f"a dict's {name}" for name in ("keys", "values", "items")}


def of_lists(frame: Frame, keys: AnyValue, values: AnyValue) -> Dict:
    """Both are empty."""
    return Dict(items=(keys, growing.chains(frame), values))


def make(frame: Frame, pairs: Sequence[tuple[AnyValue, AnyValue]] = ()) -> Dict | Lookup:
    """One whose keys are text is like a captured one."""
    texts = {key.item: value for key, value in pairs if isinstance(key, Static)}
    if pairs and all(isinstance(key, Static) and isinstance(key.item, str) for key, _ in pairs):
        return Lookup(tuple(texts), tuple(texts.values()))
    made = of_lists(frame, lists.make(frame, [], "keys"), lists.make(frame, [], "values"))
    for key, value in pairs:
        set_item(frame, made, key, value)
    return made


def _dict(frame: Frame, **values: AnyValue) -> AnyValue:
    return make(frame, [(Static(key), value) for key, value in values.items()])


def is_whole(value: AnyValue) -> bool:
    return isinstance(value, Dict) and value.kind == Dict.kind


def get_item(frame: Frame, holder: Dict, key: AnyValue) -> AnyValue:
    return frame.call_unnoted(dicts.get_item, *holder.items, key)


def set_item(frame: Frame, holder: Dict, key: AnyValue, value: AnyValue) -> None:
    parts = [key, *(item for part in composites(key) for item in part.items)]
    if any(isinstance(part, Static) or shape_of(part) for part in parts):
        raise Refusal(
            "the keys of a dict that changes are numbers, or tuples of them",
            "use an Enum or an integer code",
        )
    frame.call_unnoted(dicts.set_item, *holder.items, key, value)


def contains(frame: Frame, holder: Dict, item: AnyValue) -> AnyValue:
    if holder.kind == _VIEWS["items"]:
        raise Refusal("`in` takes a dict, its keys or its values in a kernel", "test the key")
    keys, chains, values = holder.items
    if holder.kind == _VIEWS["values"]:
        return frame.call_unnoted(sequences.contains, values, item)
    return frame.call_unnoted(hashing.contains, keys, chains, item)


def call_method(frame: Frame, holder: Dict, name: str, *args: AnyValue) -> AnyValue:
    if name in _VIEWS and not args:
        return replace(holder, kind=_VIEWS[name])
    if name not in dicts.METHODS:
        raise Refusal(
            f"a dict has no such {name}() in a kernel",
            f"it has {', '.join(sorted([*_VIEWS, *dicts.METHODS]))}",
        )
    return frame.call_unnoted(dicts.METHODS[name], *holder.items, *args)


def iteration(frame: Frame, holder: Dict) -> Iteration:
    op, count = frame.builder.op, scalar(frame.call_unnoted(len, holder), "")

    def item(at: ir.Value) -> AnyValue:
        key, value = (frame.call_unnoted(dicts.item_at, each, at) for each in holder.items[::2])
        by_kind = {_VIEWS["values"]: value, _VIEWS["items"]: as_tuple(key, value)}
        return by_kind.get(holder.kind, key)

    def holds(at: ir.Value) -> ir.Value:
        has_changed = op("ne", scalar(frame.call_unnoted(len, holder), ""), count)
        frame.fail_if(has_changed, "RuntimeError", "the dict changed size during the loop")
        return op("lt", at, count)

    return loops.counted(count, item, holds)


register({"builtins.dict": _dict})


class Dicts(Kind[Dict], of=[Dict]):
    takes_one_key = True

    def python_class(self, value: Dict) -> type:
        return dict if is_whole(value) else super().python_class(value)

    def truth(self, frame: Frame, value: Dict) -> ir.Value:
        return truth(frame, self.length(frame, value))

    def length(self, frame: Frame, value: Dict) -> ir.Value:
        return members.length(frame, value.items[0])

    def call_method(
        self, frame: Frame, value: Dict, name: str, args: Sequence[AnyValue], kwargs: Keywords
    ) -> AnyValue:
        if kwargs or not is_whole(value):
            return super().call_method(frame, value, name, args, kwargs)
        return call_method(frame, value, name, *args)

    def get_item(self, frame: Frame, value: Dict, keys: Sequence[Key]) -> AnyValue:
        if not is_whole(value):
            return super().get_item(frame, value, keys)
        return get_item(frame, value, members.only_key(keys))

    def set_item(self, frame: Frame, value: Dict, keys: Sequence[Key], new: AnyValue) -> None:
        if not is_whole(value):
            super().set_item(frame, value, keys, new)
        set_item(frame, value, members.only_key(keys), new)

    def delete_item(self, frame: Frame, value: Dict, keys: Sequence[Key]) -> None:
        if not is_whole(value):
            super().delete_item(frame, value, keys)
        call_method(frame, value, "pop", members.only_key(keys))

    def contains(self, frame: Frame, value: Dict, item: AnyValue) -> ir.Value:
        return truth(frame, contains(frame, value, item))

    def iterate(self, frame: Frame, value: Dict) -> Iteration:
        return iteration(frame, value)

    def snapshot(self, frame: Frame, value: Dict) -> AnyValue:
        return frame.call_unnoted(sequences.copy, value)
