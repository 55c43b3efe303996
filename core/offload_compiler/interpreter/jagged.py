"""The lists and records of a jagged array, as Python's objects."""

from typing import Any

import numpy as np

from offload_compiler.api import layouts


def whole(layout: Any) -> Any:
    return _list(layout, 0, _count(layout))


def _count(layout: Any) -> int:
    first = layout[0] if isinstance(layout, tuple) else layout
    return first if isinstance(first, int) else len(first)


def _list(layout: Any, start: int, stop: int) -> Any:
    if start != stop and not 0 <= start < stop <= _count(layout):
        raise IndexError("the jagged array points outside its own data; see ak.validity_error")
    if isinstance(layout, np.ndarray):
        return layout[start:stop]
    if isinstance(layout, layouts.Indexed) and isinstance(whole(layout.content), np.ndarray):
        return whole(layout.content)[layout.indices[start:stop]]
    return _List(layout, range(start, stop))


def _item(layout: Any, at: int) -> Any:
    match layout:
        case layouts.Records():
            return _Record(layout, at)
        case layouts.Lists(starts, stops, content):
            return _list(content, int(starts[at]), int(stops[at]))
        case layouts.EqualLists(_, size, content):
            return _list(content, at * size, (at + 1) * size)
        case layouts.IndexedOrNone(indices) if indices[at] < 0:
            return None
        case layouts.Indexed(indices, content) | layouts.IndexedOrNone(indices, content):
            return _list(content, int(indices[at]), int(indices[at]) + 1)[0]
        case layouts.Masked(_, mask, valid_when, order, content):
            place = at % 8 if order == "little" else 7 - at % 8
            bit = mask[at] if order == "bytes" else int(mask[at // 8]) >> place & 1
            return _item(content, at) if bool(bit) == valid_when else None
    return layout[at]


def _projected(layout: Any, name: str) -> Any:
    if isinstance(layout, layouts.Records):
        return layout.contents[layout.names.index(name)]
    return layout._replace(content=_projected(layout.content, name))


class _Record:
    def __init__(self, layout: Any, at: int) -> None:
        self.__layout, self.__at = layout, at

    def __getitem__(self, name: str) -> Any:
        return _item(_projected(self.__layout, name), self.__at)

    __getattr__ = __getitem__


class _List:
    def __init__(self, layout: Any, places: range) -> None:
        self.__layout, self.__places = layout, places

    def __len__(self) -> int:
        return len(self.__places)

    def __getattr__(self, name: str) -> Any:
        if name.startswith("__"):
            raise AttributeError(name)
        return _list(_projected(self.__layout, name), self.__places.start, self.__places.stop)

    def __getitem__(self, key: Any) -> Any:
        if isinstance(key, str):
            return getattr(self, key)
        if isinstance(key, slice):
            return _List(self.__layout, self.__places[key])
        if not -len(self) <= key < len(self):
            raise IndexError(f"index {key} is out of bounds for an axis of length {len(self)}")
        return _item(self.__layout, self.__places[key])

    def __array__(self, dtype: Any = None, copy: Any = None) -> Any:
        """For a reduction, which skips what is missing."""
        numbers, items = self.__layout, (self[at] for at in range(len(self)))
        while isinstance(numbers, tuple):
            numbers = numbers[-1]
        return np.array([item for item in items if item is not None], dtype or numbers.dtype)
