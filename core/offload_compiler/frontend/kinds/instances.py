"""Instances of mutable dataclasses. Each field is a list of one.

So an instance is shared by all that hold it, as in Python, and costs nothing until a field is
assigned. Then that field takes the form that all its values merge to.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from offload_compiler import ir
from offload_compiler.api.classes import fields_in, is_mutable_class
from offload_compiler.frontend import classes
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds import lists
from offload_compiler.frontend.kinds.protocol import Kind
from offload_compiler.frontend.list_types import List, known_items
from offload_compiler.frontend.merge import is_same, lifted_by_item
from offload_compiler.frontend.refusals import Refusal
from offload_compiler.frontend.values import (
    AnyValue,
    Field,
    Struct,
    describe,
    integer,
    leaves,
    skeleton,
)


@dataclass(frozen=True, eq=False)
class _Field(Field):
    kind: None
    items: tuple[List]

    def read(self, frame: Frame) -> AnyValue:
        return lists.get_item(frame, self.items[0], integer(0), is_in_range=True)


class _Fields(Kind[Field], of=[Field]):
    def lifted(self, frame: Frame, values: Sequence[AnyValue]) -> Sequence[AnyValue] | None:
        return lifted_by_item(frame, values)


def is_instance(value: AnyValue) -> bool:
    return isinstance(value, Struct) and is_mutable_class(value.kind)


def make(frame: Frame, fields: Struct) -> Struct:
    classes.refuse_own(frame, fields.kind, "__setattr__", cure="assign plain fields")
    held = (_Field(None, (lists.make(frame, [item], "field"),)) for item in fields.items)
    return replace(fields, items=tuple(held))


def _is_held(holder: List, value: AnyValue) -> bool:
    """As after `+=` on an array or a list."""
    if not (items := known_items(holder)) or skeleton(items[0]) != skeleton(value):
        return False
    return all(map(is_same, leaves(items[0]), leaves(value)))


def set_field(frame: Frame, instance: Struct, name: str, value: AnyValue) -> None:
    if name not in (names := fields_in(instance.kind)):
        raise classes.unmodelled(instance.kind, f"{name} as a target", "assign only its fields")
    field = instance.items[names.index(name)]
    if not isinstance(field, _Field):
        raise Refusal(f"a kernel cannot change {describe(instance)} that it did not make")
    if not isinstance(value, ir.Value) and _is_held(field.items[0], value):
        return
    try:
        lists.set_item(frame, field.items[0], integer(0), value)
    except Refusal as refusal:
        problem = refusal.problem.replace("this list", f"the field {name!r}")
        raise Refusal(problem, "start it with a value of the kind that it gets later") from None
