"""Closures of one code share what is made of it: of a template, whose cells are then replaced."""

import types
from collections.abc import Mapping
from typing import Any


class Same:
    """A key that stands for one object."""

    def __init__(self, item: Any) -> None:
        self.item = item

    def __eq__(self, other: object) -> bool:
        return isinstance(other, Same) and other.item is self.item

    def __hash__(self) -> int:
        return id(self.item)


def template_of(code: types.CodeType, namespace: Same, known: Mapping[str, Any]) -> Any:
    """A function of that code, whose other cells are empty."""
    cells = (types.CellType(known[n]) if n in known else types.CellType() for n in code.co_freevars)
    return types.FunctionType(code, namespace.item, None, None, tuple(cells))


def with_cells_of(function: types.FunctionType, shared: types.FunctionType) -> types.FunctionType:
    """What was made from a template, for one function."""
    closure = shared.__closure__
    if function.__closure__ and closure:
        cells, names = list(closure), shared.__code__.co_freevars
        for name, cell in zip(function.__code__.co_freevars, function.__closure__, strict=True):
            if name in names:
                cells[names.index(name)] = cell
        closure = tuple(cells)
    own = types.FunctionType(
        shared.__code__, function.__globals__, None, function.__defaults__, closure
    )
    own.__kwdefaults__ = function.__kwdefaults__
    return own
