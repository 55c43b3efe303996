"""What a kernel's code assumes of its arguments."""

import re
import types
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from offload.backend.target import Parameter

COMPLEX = (complex, np.complex64)
"""An argument of these is an Aggregate of its two parts."""
_OPERATOR = re.compile(
    "__(r?(add|sub|mul|truediv|floordiv|mod|pow|[lr]shift|and|x?or)"
    "|neg|pos|abs|invert|bool|eq|ne|[lg][te]|int|float|round)__"
)


class Constant(NamedTuple):
    """An argument that is fixed at compile time: a function, a dtype, text or None."""

    item: Any


class Aggregate(NamedTuple):
    """An argument that is a tuple, a NamedTuple or a frozen dataclass."""

    kind: type
    items: tuple["Signature", ...]
    extras: tuple[str, ...] = ()
    """The attributes that the instance has besides its fields."""


Signature = Parameter | Constant | Aggregate


def leaves(parts: Iterable[Signature]) -> Iterator[Parameter | Constant]:
    for part in parts:
        yield from leaves(part.items) if isinstance(part, Aggregate) else [part]


class Annotation(NamedTuple):
    dtype: np.dtype[Any] | None
    rank: int | None = None
    weak: bool = False

    @property
    def is_complex(self) -> bool:
        return self.rank is None and self.dtype is not None and self.dtype.kind == "c"

    def __str__(self) -> str:
        if self.rank is not None:
            return f"a {self.rank}-D array" + ("" if self.dtype is None else f" of {self.dtype}")
        return (
            f"a Python {type(np.zeros((), self.dtype).item()).__name__}"
            if self.weak
            else str(self.dtype)
        )


class Fields(NamedTuple):
    """The annotation of a tuple, a NamedTuple or a frozen dataclass, for a built kernel."""

    kind: type
    names: tuple[str, ...] | None
    items: tuple["Annotation | Fields", ...]

    def __str__(self) -> str:
        if self.names is None:
            return f"a tuple of {len(self.items)}"
        return f"a NamedTuple or a frozen dataclass of ({', '.join(self.names)})"


def field_names(kind: object) -> tuple[str, ...] | None:
    """The fields of a NamedTuple or a frozen dataclass; None for any other class."""
    if not isinstance(kind, type):
        return None
    if issubclass(kind, tuple):
        return getattr(kind, "_fields", None)
    if getattr(getattr(kind, "__dataclass_params__", None), "frozen", False):
        return tuple(field.name for field in _dataclass_fields(kind))
    return None


def class_of(value: Any) -> type:
    """Of a tuple or a dataclass. A subclass with no Python methods, like torch.Size, is a tuple."""
    kind = type(value)
    if kind is tuple or field_names(kind) is not None:
        return kind
    members = (member for owner in kind.__mro__ for member in vars(owner).values())
    return kind if any(isinstance(m, types.FunctionType | property) for m in members) else tuple


def contents(value: Any) -> tuple[Any, ...]:
    """The items of a tuple, whatever its class overrides, or the fields of a dataclass."""
    if isinstance(value, tuple):
        return tuple(tuple.__iter__(value))
    return tuple([getattr(value, field) for field in field_names(type(value)) or ()])


def extra_attributes(value: Any) -> tuple[str, ...]:
    if not type(value).__dictoffset__:
        return ()
    fields = () if isinstance(value, tuple) else field_names(type(value)) or ()
    return tuple([name for name in vars(value) if name not in fields])


def own_operator(number: int | float) -> str | None:
    """A method by which a subclass computes otherwise than its plain value does."""
    plain = int if isinstance(number, int) else float
    for kind in type(number).__mro__:
        if kind not in (bool, plain, object) and kind.__module__ not in ("enum", "numpy"):
            for name, member in vars(kind).items():
                is_theirs = getattr(member, "__module__", None) == "enum"  # copied into a Flag
                if _OPERATOR.fullmatch(name) and hasattr(plain, name) and not is_theirs:
                    return f"{kind.__name__}.{name}"
    return None


def _dataclass_fields(kind: Any) -> tuple[Any, ...]:
    import dataclasses  # slow to import, and loaded already if there is a dataclass

    return dataclasses.fields(kind)
