"""The methods of sets, in the kernel language. A set is a list that holds each item once."""

from typing import Any

from offload_compiler.library import sequences


def add(items: Any, item: Any, /) -> None:
    if item not in items:
        items.append(item)


def update(items: Any, values: Any, /) -> None:
    for value in values:
        add(items, value)


def discard(items: Any, item: Any, /) -> None:
    if (at := sequences.find(items, item)) >= 0:
        items[at] = items[-1]
        items.pop()


def remove(items: Any, item: Any, /) -> None:
    if item not in items:
        raise KeyError("the set lacks the item")
    discard(items, item)


def clear(items: Any, /) -> None:
    items.clear()


def copy(items: Any, /) -> Any:
    return list(items)


def union(items: Any, values: Any, /) -> Any:
    both = list(items)
    update(both, values)
    return both


def intersection(items: Any, values: Any, /) -> Any:
    return [item for item in items if item in values]


def difference(items: Any, values: Any, /) -> Any:
    return [item for item in items if item not in values]


CHANGING = {method.__name__: method for method in (add, clear, discard, remove, update)}
MAKING = {method.__name__: method for method in (copy, difference, intersection, union)}
