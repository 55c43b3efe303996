"""Tables of bounded size, where `functools.lru_cache` does not fit."""

from collections.abc import MutableMapping
from typing import Any, TypeVar

T = TypeVar("T")


def remember(table: MutableMapping[Any, T], key: Any, value: T, most: int = 256) -> T:
    """A full table starts again, so that a lookup stays a plain dict's and needs no lock."""
    if len(table) >= most:
        table.clear()
    table[key] = value
    return value
