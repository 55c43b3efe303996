"""`heapq`, in the kernel language. The items lie where CPython puts them, ties included."""

from typing import Any

from offload_compiler.stdlib.primitives import item_at, put_at

__all__ = ["heapify", "heappop", "heappush", "heappushpop", "heapreplace", "nlargest", "nsmallest"]


def _rise(heap: Any, item: Any, hole: int, top: int) -> None:
    while hole > top and item < item_at(heap, (hole - 1) // 2):
        put_at(heap, hole, item_at(heap, (hole - 1) // 2))
        hole = (hole - 1) // 2
    put_at(heap, hole, item)


def _settle(heap: Any, item: Any, top: int) -> None:
    """The hole sinks to a leaf first, since most items belong near one."""
    hole, size = top, len(heap)
    while (child := 2 * hole + 1) < size:
        if child + 1 < size and not item_at(heap, child) < item_at(heap, child + 1):
            child += 1
        put_at(heap, hole, item_at(heap, child))
        hole = child
    _rise(heap, item, hole, top)


def heapify(heap: Any, /) -> None:
    for top in range(len(heap) // 2 - 1, -1, -1):
        _settle(heap, heap[top], top)


def heappush(heap: Any, item: Any, /) -> None:
    heap.append(item)
    _rise(heap, heap[-1], len(heap) - 1, 0)


def heappop(heap: Any, /) -> Any:
    last = heap.pop()
    return heapreplace(heap, last) if heap else last


def heapreplace(heap: Any, item: Any, /) -> Any:
    if not heap:
        raise IndexError("the heap is empty")
    least = heap[0]
    _settle(heap, item, 0)
    return least


def heappushpop(heap: Any, item: Any, /) -> Any:
    return heapreplace(heap, item) if heap and heap[0] < item else item


def nlargest(n: int, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key, reverse=True)[: max(n, 0)]


def nsmallest(n: int, iterable: Any, key: Any = None) -> Any:
    return sorted(iterable, key=key)[: max(n, 0)]
