"""The methods of lists and tuples that keep their lengths, in the kernel language."""

from typing import Any


def count(items: Any, value: Any, /) -> int:
    return sum(bool(item == value) for item in items)


def index(items: Any, value: Any, /) -> int:
    for position, item in enumerate(items):
        if item == value:
            return position
    raise ValueError("the value is not among the items")


def reverse(items: Any, /) -> None:
    for k in range(len(items) // 2):
        items[k], items[-1 - k] = items[-1 - k], items[k]


def sort(items: Any, /, *, reverse: Any = False) -> None:
    """By insertion, which is stable."""
    for k in range(1, len(items)):
        item, at = items[k], k
        while at > 0 and (items[at - 1] < item if reverse else item < items[at - 1]):
            items[at] = items[at - 1]
            at -= 1
        items[at] = item


def sorted(values: Any, /, *, reverse: Any = False) -> Any:
    items = list(values)
    sort(items, reverse=reverse)
    return items


OF_TUPLES = {"count": count, "index": index}
OF_LISTS = OF_TUPLES | {"reverse": reverse, "sort": sort}
