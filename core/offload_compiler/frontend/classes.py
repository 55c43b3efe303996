"""Python's rules for NamedTuples and dataclasses. Any other rule is refused by name."""

import types
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from offload.errors import did_you_mean
from offload_compiler.api.classes import Generated, fields_in
from offload_compiler.frontend.constants import from_python
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.refusals import Refusal
from offload_compiler.frontend.values import AnyValue, Field, Static, Struct, describe, is_sequence

Keywords = Mapping[str, AnyValue]


class Method(NamedTuple):
    function: Any
    receiver: AnyValue


def is_tuple(value: AnyValue) -> bool:
    return isinstance(value, Struct) and issubclass(value.kind, tuple)


def unmodelled(kind: type, name: str, cure: str = "use a plain method or property") -> Refusal:
    return Refusal(f"a kernel cannot use {kind.__name__}.{name}", cure)


def refuse_own(frame: Frame, kind: type, *names: str, cure: str) -> None:
    members = frame.unit.captures.members(kind)
    for name in names:
        if name in members and not isinstance(members[name], Generated):
            raise unmodelled(kind, name, cure)


def special(frame: Frame, value: AnyValue, name: str) -> types.FunctionType | Generated | None:
    """A special method of the value's class. None if it is left to `tuple` or `object`."""
    members = frame.unit.captures.members(value.kind) if isinstance(value, Struct) else {}
    if name not in members or not isinstance(value, Struct):
        return None
    if not isinstance(member := members[name], types.FunctionType | Generated):
        raise unmodelled(value.kind, name, f"it is {describe(Static(member))}; write it with def")
    return member


def call_special(frame: Frame, name: str, value: AnyValue, *args: AnyValue) -> AnyValue | None:
    """None if the class has no such method of its own."""
    if not isinstance(method := special(frame, value, name), types.FunctionType):
        return None
    return frame.call_special(name, method, value, *args)


def items_of(frame: Frame, value: Struct) -> tuple[AnyValue, ...]:
    """What iterating over it gives."""
    cure = "give the class a method that returns a tuple"
    refuse_own(frame, value.kind, "__iter__", cure=cure)
    if not is_sequence(value):
        refuse_own(frame, value.kind, "__getitem__", cure=cure)
        raise Refusal(f"cannot unpack {describe(value)}, or loop over it", "read its fields")
    return value.items


def fields_of(frame: Frame, value: Struct, names: Sequence[str]) -> list[AnyValue]:
    items = (value.items[fields_in(value.kind).index(name)] for name in names)
    return [item.read(frame) if isinstance(item, Field) else item for item in items]


def look_up(frame: Frame, holder: Struct | Static, name: str) -> AnyValue | Method:
    """An attribute of an instance, or of a class."""
    instance = holder if isinstance(holder, Struct) else None
    kind = holder.kind if isinstance(holder, Struct) else holder.item
    fields, members = fields_in(kind), frame.unit.captures.members(kind)
    if instance is not None:
        refuse_own(frame, kind, "__getattribute__", cure="remove it, or use another class here")
        is_hidden = is_tuple(instance) and name in members
        is_extra = frame.unit.captures.is_set_on_an_instance(kind, name)
        if name in fields and not is_hidden:
            return fields_of(frame, instance, [name])[0]
        if is_extra and type(members.get(name)) is not property:
            raise unmodelled(kind, name, "it is set on an instance; make it a field or a property")
    if name not in members:
        refuse_own(frame, kind, "__getattr__", cure=f"make {name} a field or a property")
        raise Refusal(f"{describe(holder)} has no field {name!r}", did_you_mean(name, fields))
    member = members[name]
    if isinstance(member, types.FunctionType):
        return Static(member) if instance is None else Method(member, instance)
    if type(member) is classmethod and isinstance(member.__func__, types.FunctionType):
        return Method(member.__func__, Static(kind))
    if type(member) is staticmethod:
        return from_python(member.__func__)
    if type(member) is property and instance is not None and member.fget is not None:
        return frame.call_special("get", member.fget, instance)
    if isinstance(member, Generated) and name == "_replace" and instance is not None:
        return Method(member, instance)
    if isinstance(member, Generated):
        raise unmodelled(kind, name, "call the class, or read its fields")
    if hasattr(type(member), "__get__"):
        raise unmodelled(kind, name, f"it is a {type(member).__name__}; use a plain property")
    return from_python(member)


def replace(frame: Frame, value: Struct, args: Sequence[AnyValue], changes: Keywords) -> Struct:
    """A NamedTuple's `_replace`, which runs no constructor."""
    fields = fields_in(value.kind)
    refuse_own(frame, value.kind, "_make", "__len__", cure="call the class instead of _replace")
    if args or not changes.keys() <= set(fields):
        raise Refusal(f"bad call of _replace(): the fields are {', '.join(fields)}")
    pairs = zip(fields, items_of(frame, value), strict=True)
    return Struct(value.kind, tuple(changes.get(name, item) for name, item in pairs))


def construct(frame: Frame, kind: type, args: Sequence[AnyValue], kwargs: Keywords) -> Struct:
    fields, members = fields_in(kind), frame.unit.captures.members(kind)
    cure = "build it outside the kernel, or with a helper or a classmethod"
    refuse_own(frame, kind, "__new__", "__init__", "__post_init__", cure=cure)
    if type(kind).__call__ is not type.__call__:
        raise unmodelled(type(kind), "__call__", cure)
    if getattr(kind, "__abstractmethods__", None):
        raise Refusal(f"{kind.__name__} is abstract", "build a class that has all its methods")
    made = members.get(name := "__new__" if issubclass(kind, tuple) else "__init__")
    if made is None or made.fields != fields:
        raise unmodelled(kind, name, f"it does not set every field; {cure}")
    for field in fields if name == "__init__" else ():
        if hasattr(type(members.get(field)), "__set__"):
            raise unmodelled(kind, field, f"it is a {type(members[field]).__name__}; {cure}")
    given = _bind(kind, made, args, kwargs)
    for field, factory in made.factories:
        if field not in given:
            given[field] = frame.call_special("factory", factory)
    defaults = dict(made.defaults)
    for field in (*made.positional, *made.keyword_only, *fields):
        if field not in given and field not in defaults:
            raise Refusal(f"{kind.__name__}() lacks its field {field!r}")
    return Struct(kind, tuple(given[f] if f in given else from_python(defaults[f]) for f in fields))


def _bind(
    kind: type, made: Generated, args: Sequence[AnyValue], kwargs: Keywords
) -> dict[str, AnyValue]:
    given = dict(zip(made.positional, args, strict=False))
    names = (*made.positional, *made.keyword_only)
    if len(args) > len(given) or any(name in given or name not in names for name in kwargs):
        takes = (*made.positional, *["*"] * bool(made.keyword_only), *made.keyword_only)
        raise Refusal(f"bad call of {kind.__name__}(): it takes {', '.join(takes)}")
    return given | {**kwargs}
