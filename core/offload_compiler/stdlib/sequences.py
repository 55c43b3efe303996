"""The methods and operators of lists and tuples, in the kernel language."""

import operator
from typing import Any

from offload_compiler.stdlib.primitives import item_at, put_at, shorten

__all__ = ["sorted"]

_RUN = 16
"""So many items are sorted by insertion, before runs are merged."""
_MOST_ITEMS = 1 << 62
"""Far more than fit in memory, and few enough to count."""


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


def set_part(items: Any, start: int, length: int, step: int, values: Any) -> None:
    new = list(values)  # they may be the list itself
    if len(new) == length:
        for k in range(length):
            items[start + k * step] = new[k]
    elif step == 1:
        rest = items[start + length :]
        shorten(items, start)
        extend(items, new)
        extend(items, rest)
    else:
        raise ValueError(f"cannot assign {len(new)} items to a slice of {length} with a step")


def delete_part(items: Any, start: int, length: int, step: int) -> None:
    first = kept = start if step > 0 else start + (length - 1) * step
    if length > 0:
        for at in range(first, len(items)):
            if (at - first) % step or (at - first) // abs(step) >= length:
                items[kept] = items[at]
                kept += 1
        shorten(items, kept)


def joined(left: Any, right: Any) -> Any:
    before = len(left)
    return [left[k] if k < before else right[k - before] for k in range(before + len(right))]


def repeated(items: Any, times: int) -> Any:
    total = len(items) * min(times, _MOST_ITEMS // max(len(items), 1))
    return [items[k % len(items)] for k in range(total)]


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


def _sort_runs(items: Any, is_before: Any) -> None:
    for k in range(1, len(items)):
        item, at = item_at(items, k), k
        while at % _RUN > 0 and is_before(item, item_at(items, at - 1)):
            put_at(items, at, item_at(items, at - 1))
            at -= 1
        put_at(items, at, item)


def _merge_runs(items: Any, is_before: Any) -> None:
    length, width, spare = len(items), _RUN, list(items)
    while width < length:
        for start in range(0, length, 2 * width):
            left, middle = start, min(start + width, length)
            right, stop = middle, min(middle + width, length)
            for k in range(start, stop):
                first, second = item_at(spare, left), item_at(spare, min(right, stop - 1))
                takes_right = right < stop and (left == middle or is_before(second, first))
                put_at(items, k, second if takes_right else first)
                left, right = left + (not takes_right), right + takes_right
        for k in range(length):
            put_at(spare, k, item_at(items, k))
        width *= 2


def _sort_stably(items: Any, is_before: Any) -> None:
    _sort_runs(items, is_before)
    if len(items) > _RUN:
        _merge_runs(items, is_before)


def sort(items: Any, /, *, key: Any = None, reverse: Any = False) -> None:
    if key is None:
        _sort_stably(items, lambda a, b: bool(b < a if reverse else a < b))
    else:
        ranked = [(key(item), item) for item in items]
        _sort_stably(ranked, lambda a, b: bool(b[0] < a[0] if reverse else a[0] < b[0]))
        for k in range(len(items)):
            items[k] = ranked[k][1]


def sorted(values: Any, /, *, key: Any = None, reverse: Any = False) -> Any:
    items = list(values)
    sort(items, key=key, reverse=reverse)
    return items


def better(best: Any, item: Any, key: Any, is_better: Any) -> Any:
    """`best` is None, or the rank and the item that lead so far."""
    rank = key(item)
    return (rank, item) if best is None or is_better(rank, best[0]) else best


def winner(best: Any, **given: Any) -> Any:
    if best is not None:
        return best[1]
    if "default" in given:
        return given["default"]
    raise ValueError("there are no items to choose from")


def _best(values: Any, key: Any, is_better: Any, **given: Any) -> Any:
    best = None
    for item in values[0] if len(values) == 1 else values:
        best = better(best, item, key, is_better)
    return winner(best, **given)


def least(*values: Any, key: Any, **default: Any) -> Any:
    return _best(values, key, operator.lt, **default)


def greatest(*values: Any, key: Any, **default: Any) -> Any:
    return _best(values, key, operator.gt, **default)


WITH_A_KEY = {"builtins.sorted": sorted, "builtins.min": least, "builtins.max": greatest}
OF_TUPLES = {"count": count, "index": index}
OF_LISTS = OF_TUPLES | {
    method.__name__: method for method in (copy, extend, insert, pop, remove, reverse, sort)
}
