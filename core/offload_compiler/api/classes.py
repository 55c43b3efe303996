"""What Python finds under each name on a NamedTuple or a frozen dataclass, as plain values."""

import collections
import enum
import inspect
import sys
import types
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple

from offload.launch.signature import field_names

_BUILT_IN = (types.WrapperDescriptorType, types.MethodDescriptorType, types.BuiltinFunctionType)
_FIELD_READERS = (types.MemberDescriptorType, type(vars(collections.namedtuple("T", "x"))["x"]))
_COMPARISONS = ("__eq__", "__lt__", "__le__", "__gt__", "__ge__")
_COMPARING = ("__eq__", "__ne__", "__bool__", "__len__", "__contains__")
_NEVER_CALLED = ("__doc__", "__hash__", "__dict__", "__weakref__", "__annotate_func__")


class Generated(NamedTuple):
    """A method that `namedtuple` or `dataclass` wrote."""

    fields: tuple[str, ...]
    """Those that it sets, compares or prints."""
    positional: tuple[str, ...] = ()
    keyword_only: tuple[str, ...] = ()
    defaults: tuple[tuple[str, Any], ...] = ()
    factories: tuple[tuple[str, Any], ...] = ()


class Reading:
    """For a guard of what is neither an item nor an attribute."""

    __slots__ = ("_read",)

    def __init__(self, read: Callable[[], object]) -> None:
        self._read = read

    @property
    def value(self) -> object:
        return self._read()


def is_value_class(kind: object) -> bool:
    """Whether a kernel holds its instances as their parts."""
    is_tuple = isinstance(kind, type) and issubclass(kind, tuple) and kind is not tuple
    return is_tuple or field_names(kind) is not None


def is_mutable_class(kind: object) -> bool:
    """Whether it is a dataclass that is not frozen. A kernel may make its own instances."""
    parameters = getattr(kind, "__dataclass_params__", None)
    return isinstance(kind, type) and parameters is not None and not parameters.frozen


def is_kernel_class(kind: object) -> bool:
    return is_value_class(kind) or is_mutable_class(kind)


def fields_in(kind: type) -> tuple[str, ...]:
    if not is_mutable_class(kind):
        return field_names(kind) or ()
    return tuple(field.name for field in sys.modules["dataclasses"].fields(kind))


def is_plain_enum(kind: type) -> bool:
    """Whether its members are only told apart: it is no Flag, no number, and has no operators."""
    if not issubclass(kind, enum.Enum):
        return False
    own = [vars(owner) for owner in kind.__mro__[:-2]]
    is_alone = all(issubclass(owner, enum.Enum) for owner in kind.__mro__[:-1])
    return is_alone and not any(name in names for names in own for name in _COMPARING)


def is_special(name: str) -> bool:
    return name.startswith("__") and name.endswith("__")


def definitions(kind: type) -> Iterator[tuple[str, type]]:
    """Each name that is not left to `tuple` or `object`, with the first class that defines it."""
    owners = {name: owner for owner in reversed(kind.__mro__) for name in vars(owner)}
    for name, owner in owners.items():
        member = vars(owner)[name]
        if owner in (tuple, object) or name in _NEVER_CALLED:
            continue
        is_compiled_tuple = isinstance(member, _BUILT_IN) and _belongs_to(member, owner)
        is_data = name != "__match_args__" and not (
            member is None or callable(member) or hasattr(member, "__get__")
        )
        if not (is_special(name) and (is_data or is_compiled_tuple)):
            yield name, owner


def _belongs_to(method: object, owner: type) -> bool:
    return owner in (getattr(method, "__objclass__", None), getattr(method, "__self__", None))


def reads_a_field(member: object) -> bool:
    return isinstance(member, _FIELD_READERS)


def as_generated(kind: type, owner: type, name: str) -> Generated | None:
    member = vars(owner)[name]
    function = getattr(member, "__func__", member)
    if not isinstance(function, types.FunctionType):
        return None
    if issubclass(kind, tuple):
        fields = field_names(kind) or ()
        if "_tuple_new" in function.__globals__:
            return _constructor(function, fields)
        return Generated(fields) if function.__globals__ is vars(collections) else None
    if not inspect.unwrap(function).__code__.co_qualname.startswith("__create_fn__"):
        return None
    import dataclasses  # slow to import, and loaded already if there is a dataclass

    declared = dataclasses.fields(owner)
    if name != "__init__":
        option = "compare" if name in _COMPARISONS else "repr"
        return Generated(tuple(field.name for field in declared if getattr(field, option)))
    made = _constructor(function, tuple(field.name for field in declared))
    defaults = dict(made.defaults)
    factories = {}
    for field in declared:
        if field.default_factory is not dataclasses.MISSING:
            factories[field.name] = field.default_factory
            defaults.pop(field.name, None)
        elif not field.init and field.default is not dataclasses.MISSING:
            on_class = inspect.getattr_static(kind, field.name)  # the instance does not get it
            defaults[field.name] = field.default if reads_a_field(on_class) else on_class
    return made._replace(defaults=tuple(defaults.items()), factories=tuple(factories.items()))


def _constructor(function: types.FunctionType, fields: tuple[str, ...]) -> Generated:
    code = function.__code__
    positional = code.co_varnames[1 : code.co_argcount]
    keyword_only = code.co_varnames[code.co_argcount :][: code.co_kwonlyargcount]
    defaults = dict(zip(positional[::-1], (function.__defaults__ or ())[::-1], strict=False))
    defaults |= function.__kwdefaults__ or {}
    return Generated(fields, positional, keyword_only, tuple(defaults.items()))
