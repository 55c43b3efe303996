"""Attributes and items of any value. Each is its kind's business."""

import functools
from collections.abc import Iterable, Sequence

from offload_compiler import ir
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds.protocol import kind_of
from offload_compiler.frontend.list_types import snapshots
from offload_compiler.frontend.loops import Fold, Generator, counted, fold
from offload_compiler.frontend.merge import not_none, present
from offload_compiler.frontend.values import AnyValue, Iteration, Key, Slice, Static, integer
from offload_compiler.ir.types import U64

NO_HASH: ir.Value = ir.Const(U64, 0)
"""Right for anything, but slow if many keys have it."""
_HASH_FACTOR = ir.Const(U64, 0xD6E8FEB86659FD93)


def python_class(value: AnyValue) -> type:
    return kind_of(value).python_class(value)


def get_attribute(frame: Frame, value: AnyValue, name: str) -> AnyValue:
    value = not_none(frame, value)
    return kind_of(value).get_attribute(frame, value, name)


def set_attribute(frame: Frame, holder: AnyValue, name: str, value: AnyValue) -> None:
    holder = present(frame, holder)
    kind = kind_of(holder)
    kind.set_attribute(frame, holder, name, value if kind.holds_lists else snapshots(value))


def length(frame: Frame, value: AnyValue) -> ir.Value:
    return kind_of(value).length(frame, value)


def hash_of(frame: Frame, value: AnyValue) -> ir.Value:
    return kind_of(value).hash(frame, value)


def hash_together(frame: Frame, values: Iterable[AnyValue]) -> ir.Value:
    op, code = frame.builder.op, NO_HASH
    for value in values:
        code = op("add", op("mul", code, _HASH_FACTOR), hash_of(frame, value))
    return code


def in_any_order(frame: Frame, value: AnyValue) -> AnyValue:
    return kind_of(value).in_any_order(frame, value)


def _as_taken(holder: AnyValue, keys: Sequence[Key]) -> Sequence[Key]:
    if kind_of(holder).holds_lists:
        return keys
    return [key if isinstance(key, Slice) else snapshots(key) for key in keys]


def get_item(frame: Frame, value: AnyValue, keys: Sequence[Key]) -> AnyValue:
    return kind_of(value).get_item(frame, value, _as_taken(value, keys))


def set_item(frame: Frame, holder: AnyValue, keys: Sequence[Key], value: AnyValue) -> None:
    kind = kind_of(holder)
    kind.set_item(
        frame, holder, _as_taken(holder, keys), value if kind.holds_lists else snapshots(value)
    )


def delete_item(frame: Frame, holder: AnyValue, keys: Sequence[Key]) -> None:
    kind_of(holder).delete_item(frame, holder, keys)


def only_key(keys: Sequence[Key]) -> AnyValue:
    """For a kind that `takes_one_key`."""
    (key,) = keys
    assert not isinstance(key, Slice)
    return key


def unpack(frame: Frame, value: AnyValue, count: int | None = None) -> Sequence[AnyValue]:
    """The items of a tuple, a record, or anything else whose length is `count`."""
    value = present(frame, value)
    return kind_of(value).unpack(frame, value, count)


def unpack_by_index(frame: Frame, value: AnyValue, count: int) -> Sequence[AnyValue]:
    """For a sequence whose length is checked at run time."""
    found = length(frame, value)
    problem = ("cannot unpack ", found, f" elements into {count} names")
    frame.fail_if(frame.builder.op("ne", found, integer(count)), "ValueError", *problem)
    return [get_item(frame, value, [integer(index)]) for index in range(count)]


def by_index(frame: Frame, value: AnyValue) -> Iteration:
    """Over a sequence whose length cannot change."""
    return counted(length(frame, value), lambda at: get_item(frame, value, [at]))


def as_loop(frame: Frame, values: AnyValue) -> Fold | None:
    """None for a tuple or a list of fixed length, whose items may each have a type of their own."""
    if isinstance(values, Static) and isinstance(values.item, Generator):
        return values.item.fold
    kind = kind_of(values)
    items = None if kind.has_fixed_items(values) else kind.iterate(frame, values)
    return items and functools.partial(fold, frame, items)
