"""Instances of mutable dataclasses. Each number in a field is a list of one.

So an instance is shared by all that hold it, as in Python, and costs nothing until a field is
assigned. Then that field's numbers take the type that all their values merge to.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from offload_compiler import ir
from offload_compiler.api.classes import fields_in, is_mutable_class
from offload_compiler.frontend import classes, mixed
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds import lists
from offload_compiler.frontend.kinds.protocol import Kind
from offload_compiler.frontend.list_items import is_list
from offload_compiler.frontend.merge import is_same, lifted_by_item, not_none, present
from offload_compiler.frontend.values import (
    AnyValue,
    Complex,
    Field,
    Maybe,
    Member,
    Mixed,
    MutableList,
    Number,
    Refusal,
    Struct,
    blank,
    boolean,
    describe,
    integer,
    is_none,
    leaves,
    scalar,
    shape_of,
    skeleton,
)


@dataclass(frozen=True, eq=False)
class _Numbers(Field):
    """It has a list for each number of its value."""

    kind: "_Form"

    def read(self, frame: Frame) -> AnyValue:
        held = (
            lists.get_item(frame, cell, integer(0))
            if isinstance(cell, MutableList)
            else cell.items[0]
            for cell in self.items
            if isinstance(cell, Struct | MutableList)
        )
        return mixed.assembled(frame, self.kind.like, held)


class _Form:
    def __init__(self, like: AnyValue) -> None:
        self.like = like

    def __eq__(self, other: object) -> bool:
        return isinstance(other, _Form) and skeleton(other.like) == skeleton(self.like)

    def __hash__(self) -> int:
        return hash(skeleton(self.like))


def is_instance(value: AnyValue) -> bool:
    return isinstance(value, Struct) and is_mutable_class(value.kind)


def _is_of_numbers(value: AnyValue) -> bool:
    if isinstance(value, Struct) and not (is_instance(value) or is_list(value)):
        return all(map(_is_of_numbers, value.items))
    if isinstance(value, Maybe):
        return _is_of_numbers(value.items[1])
    return isinstance(value, Number | Mixed | Member)


def make(frame: Frame, fields: Struct) -> Struct:
    classes.refuse_own(frame, fields.kind, "__setattr__", cure="assign plain fields")

    def held(position: int, value: AnyValue) -> AnyValue:
        if not _is_of_numbers(value):
            return value
        numbers = enumerate(mixed.real_numbers_in(frame, value))
        return _Numbers(
            _Form(mixed.narrowed(value)),
            tuple(lists.make(frame, [v], position, n) for n, v in numbers),
        )

    return replace(fields, items=tuple(map(held, range(len(fields.items)), fields.items)))


def _like(frame: Frame, old: AnyValue, value: AnyValue) -> AnyValue:
    """With the parts of `old`, where it can have them. Each number keeps its type."""
    if isinstance(old, Maybe):
        if is_none(value):
            return Maybe(None, (boolean(False), blank(old.items[1])))
        is_present, held = value.items if isinstance(value, Maybe) else (boolean(True), value)
        return Maybe(None, (scalar(is_present, ""), _like(frame, old.items[1], held)))
    if isinstance(old, Complex) and isinstance(value, ir.Value | Mixed):
        real = present(frame, value)
        return (
            Complex(None, (real, ir.Builder.const(real.type, 0)))
            if isinstance(real, ir.Value)
            else value
        )
    if isinstance(old, Struct) and isinstance(value, Struct) and len(old.items) == len(value.items):
        pairs = zip(old.items, value.items, strict=True)
        return replace(value, items=tuple(_like(frame, *pair) for pair in pairs))
    return value


def set_field(frame: Frame, instance: Struct, name: str, value: AnyValue) -> None:
    if name not in (names := fields_in(instance.kind)):
        raise classes.unmodelled(instance.kind, f"{name} as a target", "assign only its fields")
    field, what = instance.items[names.index(name)], f"the field {name!r}"
    if not isinstance(field, _Numbers):
        pairs = zip(leaves(field), leaves(value), strict=False)
        if skeleton(field) == skeleton(value) and all(is_same(*pair) for pair in pairs):
            return  # as after `+=` on an array
        cure = f"assign to its elements, as in .{name}[:] = ..." if shape_of(field) else ""
        raise Refusal(
            f"{what} holds {describe(field)}, and only numbers can be replaced in a kernel",
            cure or "change what it holds, or make a new instance",
        )
    old = field.kind.like
    value = _like(frame, old, value if isinstance(old, Maybe) else not_none(frame, value))
    if skeleton(old) != skeleton(mixed.narrowed(value)):
        raise Refusal(
            f"{what} starts as {describe(old)}, and cannot become {describe(value)}",
            "start it with a value of that kind",
        )
    for cell, number in zip(field.items, mixed.real_numbers_in(frame, value), strict=True):
        assert isinstance(cell, Struct | MutableList)
        lists.set_item(frame, cell, [integer(0)], number)


class _Fields(Kind[Field], of=[Field]):
    def lifted(self, frame: Frame, values: Sequence[AnyValue]) -> Sequence[AnyValue] | None:
        return lifted_by_item(frame, values)
