"""What a kernel's code assumes of its arguments."""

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
