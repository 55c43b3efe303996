"""The methods and operators of lists and tuples, in the kernel language."""

import operator
from typing import Any

__all__ = ["sorted"]


def count(items: Any, value: Any, /) -> int:
    return sum(bool(item == value) for item in items)


def find(items: Any, value: Any) -> int:
    """Its first position, or -1."""
    for position, item in enumerate(items):
        if item == value:
            return position
    return -1


def contains(items: Any, value: Any) -> bool:
    return find(items, value) >= 0


def index(items: Any, value: Any, /) -> int:
    if (position := find(items, value)) < 0:
        raise ValueError("the value is not among the items")
    return position


def compare(left: Any, right: Any, test: Any) -> bool:
    for first, second in zip(left, right):  # noqa: B905
        if first != second:
            return bool(test(first, second))
    return bool(test(len(left), len(right)))


def copy(items: Any, /) -> Any:
    return list(items)


def part(items: Any, start: int, length: int, step: int) -> Any:
    return [items[start + k * step] for k in range(length)]


def starred(items: Any, before: int, after: int) -> Any:
    """What `a, *rest, z = items` assigns."""
    if len(items) < before + after:
        raise ValueError("the list has too few items to unpack")
    first, last = [items[k] for k in range(before)], [items[k] for k in range(-after, 0)]
    return *first, items[before : len(items) - after], *last


def joined(left: Any, right: Any) -> Any:
    items = list(left)
    extend(items, right)
    return items


def repeated(items: Any, times: Any) -> Any:
    return [item for _ in range(times) for item in items]


def extend(items: Any, values: Any, /) -> None:
    left = len(values)  # they may be the list itself
    for value in values:
        if left == 0:
            break
        items.append(value)
        left -= 1


def insert(items: Any, index: Any, value: Any, /) -> None:
    last = len(items)
    at = max(int(index) + last, 0) if index < 0 else min(int(index), last)
    items.append(value)
    move(items, last, at)


def move(items: Any, source: Any, target: Any) -> None:
    """The items in between close up. Neither position is negative."""
    item, step = items[source], 1 if source < target else -1
    for k in range(source, target, step):
        items[k] = items[k + step]
    items[target] = item


def pop(items: Any, index: Any, /) -> Any:
    length = len(items)
    if not -length <= index < length:
        raise IndexError("the list has no item at that index")
    move(items, int(index) + length * (index < 0), length - 1)
    return items.pop()


def remove(items: Any, value: Any, /) -> None:
    pop(items, index(items, value))


def reverse(items: Any, /) -> None:
    for k in range(len(items) // 2):
        items[k], items[-1 - k] = items[-1 - k], items[k]


def sort(items: Any, /, *, key: Any = None, reverse: Any = False) -> None:
    """By insertion, which is stable."""
    ranks = items if key is None else [key(item) for item in items]
    for k in range(1, len(items)):
        rank, at = ranks[k], k
        while at > 0 and (ranks[at - 1] < rank if reverse else rank < ranks[at - 1]):
            at -= 1
        move(items, k, at)
        if key is not None:
            move(ranks, k, at)


def sorted(values: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    items = list(values)
    sort(items, key=key, reverse=reverse)
    return items


def _best(values: Any, key: Any, is_better: Any, **given: Any) -> Any:
    best = None
    for item in values[0] if len(values) == 1 else values:
        rank = key(item)
        if best is None or is_better(rank, best[0]):
            best = rank, item
    if best is not None:
        return best[1]
    if "default" in given:
        return given["default"]
    raise ValueError("there are no items to choose from")


def least(*values: Any, key: Any, **default: Any) -> Any:
    return _best(values, key, operator.lt, **default)


def greatest(*values: Any, key: Any, **default: Any) -> Any:
    return _best(values, key, operator.gt, **default)


WITH_A_KEY = {"builtins.sorted": sorted, "builtins.min": least, "builtins.max": greatest}
OF_TUPLES = {"count": count, "index": index}
OF_LISTS = OF_TUPLES | {
    method.__name__: method for method in (copy, extend, insert, pop, remove, reverse, sort)
}
