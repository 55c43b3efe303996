"""Dicts that a kernel makes."""

from collections.abc import Sequence
from dataclasses import replace

from offload_compiler import ir
from offload_compiler.frontend import growing, lists, loops
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.values import (
    AnyValue,
    Dict,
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


def iteration(frame: Frame, holder: Dict) -> loops.Iteration:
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


HANDLERS: dict[str, Handler] = {"builtins.dict": _dict}
