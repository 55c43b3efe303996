"""Captured dicts, whose keys are numbers, text or the members of an Enum."""

import functools
from collections.abc import Mapping, Sequence
from typing import ClassVar

from offload_compiler import ir
from offload_compiler.frontend import members, mixed
from offload_compiler.frontend.constants import from_python
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.kinds import tables
from offload_compiler.frontend.kinds.protocol import Kind
from offload_compiler.frontend.merge import lifted_by_item, select, unify
from offload_compiler.frontend.refusals import Refusal
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Iteration,
    Key,
    Lookup,
    Member,
    Static,
    Struct,
    as_tuple,
    boolean,
    describe,
    integer,
)


def _is_key(frame: Frame, given: AnyValue, key: AnyValue) -> ir.Value:
    if isinstance(given := mixed.plain(frame, given), ir.Value) and isinstance(key, ir.Value):
        return tables.is_same_key(frame, given, key)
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


class Lookups(Kind[Lookup], of=[Lookup]):
    takes_one_key = True
    methods: ClassVar[Mapping[str, Handler]] = {
        "get": _get,
        "keys": _keys,
        "values": lambda frame, lookup: as_tuple(*lookup.items),
        "items": lambda frame, lookup: as_tuple(
            *map(as_tuple, _keys(frame, lookup).items, lookup.items)
        ),
    }

    def python_class(self, value: Lookup) -> type:
        return dict

    def truth(self, frame: Frame, value: Lookup) -> ir.Value:
        return boolean(value.items)

    def length(self, frame: Frame, value: Lookup) -> ir.Value:
        return integer(len(value.items))

    def get_item(self, frame: Frame, value: Lookup, keys: Sequence[Key]) -> AnyValue:
        return get_item(frame, value, members.only_key(keys))

    def set_item(self, frame: Frame, value: Lookup, keys: Sequence[Key], new: AnyValue) -> None:
        raise Refusal(
            "a dict cannot be changed if it is captured, or its keys are text",
            "make one in the kernel whose keys are numbers, or use a mutable dataclass",
        )

    def contains(self, frame: Frame, value: Lookup, item: AnyValue) -> ir.Value:
        return contains(frame, value, item)

    def iterate(self, frame: Frame, value: Lookup) -> Iteration:
        return members.by_index(frame, _keys(frame, value))

    def has_fixed_items(self, value: Lookup) -> bool:
        return True

    def unpack(self, frame: Frame, value: Lookup, count: int | None) -> Sequence[AnyValue]:
        return _keys(frame, value).items

    def lifted(self, frame: Frame, values: Sequence[AnyValue]) -> Sequence[AnyValue] | None:
        return lifted_by_item(frame, values)
