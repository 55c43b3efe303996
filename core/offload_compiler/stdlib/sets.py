"""The methods of sets, in the kernel language. An entry of the table is an item."""

from typing import Any

from offload_compiler.stdlib import hashing


def key_of(entry: Any) -> Any:
    return entry


def add(table: Any, item: Any, /) -> None:
    if hashing.find(table, item) < 0:
        hashing.add(table, item)


def update(table: Any, values: Any, /) -> None:
    for value in values:
        add(table, value)


def discard(table: Any, item: Any, /) -> None:
    if (at := hashing.find(table, item)) >= 0:
        hashing.remove(table, at)


def remove(table: Any, item: Any, /) -> None:
    if (at := hashing.find(table, item)) < 0:
        raise KeyError("the set lacks the item")
    hashing.remove(table, at)


def copy(items: Any, /) -> Any:
    return set(items)


def union(items: Any, other: Any, /) -> Any:
    both = set(items)
    both.update(other)
    return both


def intersection(items: Any, other: Any, /) -> Any:
    return {item for item in items if item in other}


def difference(items: Any, other: Any, /) -> Any:
    return {item for item in items if item not in other}


CHANGING = {method.__name__: method for method in (add, hashing.clear, discard, remove, update)}
MAKING = {method.__name__: method for method in (copy, difference, intersection, union)}
