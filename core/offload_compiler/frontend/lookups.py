"""Captured dicts, whose keys are numbers, text or the members of an Enum."""

import functools

from offload_compiler import ir
from offload_compiler.frontend import mixed, operators
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.merge import select, unify
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Lookup,
    Member,
    Refusal,
    Static,
    Struct,
    as_tuple,
    boolean,
    describe,
    from_python,
)
from offload_compiler.ir.types import WEAK_BOOL


def _is_key(frame: Frame, given: AnyValue, key: AnyValue) -> ir.Value:
    if isinstance(given := mixed.plain(frame, given), ir.Value) and isinstance(key, ir.Value):
        return frame.builder.cast(operators.compare(frame, "eq", given, key), WEAK_BOOL)
    if isinstance(given, Member) and isinstance(key, Member) and given.kind is key.kind:
        return _is_key(frame, given.items[0], key.items[0])
    if isinstance(given, Struct) and isinstance(key, Struct) and given.kind is key.kind is tuple:
        pairs = zip(given.items, key.items, strict=False)
        same_length: ir.Value = boolean(len(given.items) == len(key.items))
        both = functools.partial(frame.builder.op, "and")
        return functools.reduce(both, (_is_key(frame, *pair) for pair in pairs), same_length)
    for side in (given, key):
        is_text = isinstance(side, Static) and (side.item is None or isinstance(side.item, str))
        is_tuple = isinstance(side, Struct) and side.kind is tuple
        if not (is_text or is_tuple or isinstance(side, ir.Value | Member)):
            raise Refusal(
                f"{describe(side)} cannot be a dict's key in a kernel", "use numbers or text"
            )
    return boolean(isinstance(given, Static) and isinstance(key, Static) and given.item == key.item)


def _matches(frame: Frame, lookup: Lookup, given: AnyValue) -> list[tuple[ir.Value, AnyValue]]:
    """The values that the key may select, each with its condition."""
    tests = (_is_key(frame, given, from_python(key)) for key in lookup.kind)
    pairs = zip(tests, lookup.items, strict=True)
    return [(test, item) for test, item in pairs if not isinstance(test, ir.Const) or test.value]


def contains(frame: Frame, lookup: Lookup, key: AnyValue) -> ir.Value:
    either = functools.partial(frame.builder.op, "or")
    nothing: ir.Value = boolean(False)
    return functools.reduce(either, (test for test, _ in _matches(frame, lookup, key)), nothing)


def _get(frame: Frame, lookup: Lookup, key: AnyValue, default: AnyValue = NONE, /) -> AnyValue:
    matches = _matches(frame, lookup, key)
    if matches and isinstance(matches[0][0], ir.Const):
        return matches[0][1]
    chosen, *others = unify(frame, [default, *(item for _, item in matches)], "the dict's value")
    for (test, _), item in zip(matches, others, strict=True):
        chosen = select(frame, test, item, chosen)
    return chosen


def get_item(frame: Frame, lookup: Lookup, key: AnyValue) -> AnyValue:
    if not (matches := _matches(frame, lookup, key)):
        raise Refusal(
            "the dict has no such key", f"its keys are {', '.join(map(repr, lookup.kind))}"
        )
    if frame.checked:
        shown = [" ", key] if isinstance(key, ir.Value) else []
        is_missing = frame.builder.op("not", contains(frame, lookup, key))
        frame.fail_if(is_missing, "KeyError", "the dict lacks the key", *shown)
    return _get(frame, lookup, key, matches[0][1])


def _keys(frame: Frame, lookup: Lookup) -> Struct:
    return as_tuple(*map(from_python, lookup.kind))


METHODS: dict[str, Handler] = {
    "get": _get,
    "keys": _keys,
    "values": lambda frame, lookup: as_tuple(*lookup.items),
    "items": lambda frame, lookup: as_tuple(
        *map(as_tuple, _keys(frame, lookup).items, lookup.items)
    ),
}
