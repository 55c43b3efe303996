"""The methods of sets, in the kernel language. A set is a list that holds each item once."""

from typing import Any

from offload_compiler.stdlib import hashing


def add(items: Any, chains: Any, item: Any, /) -> None:
    if hashing.find(items, chains, item) < 0:
        items.append(item)
        hashing.link(items, chains)


def update(items: Any, chains: Any, values: Any, /) -> None:
    for value in values:
        add(items, chains, value)


def discard(items: Any, chains: Any, item: Any, /) -> None:
    if (at := hashing.find(items, chains, item)) >= 0:
        hashing.remove(items, chains, at)


def remove(items: Any, chains: Any, item: Any, /) -> None:
    if (at := hashing.find(items, chains, item)) < 0:
        raise KeyError("the set lacks the item")
    hashing.remove(items, chains, at)


def clear(items: Any, chains: Any, /) -> None:
    items.clear()
    hashing.forget(chains)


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


CHANGING = {method.__name__: method for method in (add, clear, discard, remove, update)}
MAKING = {method.__name__: method for method in (copy, difference, intersection, union)}
