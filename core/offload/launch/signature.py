"""What a kernel's code assumes of its arguments."""

from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

import numpy as np

from offload.backend.target import Parameter


class Constant(NamedTuple):
    """An argument that is fixed at compile time: a function, a dtype, text or None."""

    item: Any


class Aggregate(NamedTuple):
    """An argument that is a tuple, a NamedTuple or a frozen dataclass."""

    kind: type
    items: tuple["Signature", ...]


Signature = Parameter | Constant | Aggregate


def leaves(parts: Iterable[Signature]) -> Iterator[Parameter | Constant]:
    for part in parts:
        yield from leaves(part.items) if isinstance(part, Aggregate) else [part]


class Annotation(NamedTuple):
    dtype: np.dtype[Any] | None
    rank: int | None = None
    weak: bool = False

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


def _dataclass_fields(kind: Any) -> tuple[Any, ...]:
    import dataclasses  # slow to import, and loaded already if there is a dataclass

    return dataclasses.fields(kind)
