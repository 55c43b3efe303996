"""Recursive functions, each beside CPython running the same one."""

from typing import NamedTuple

import numpy as np
import pytest

import offload as ol
from offload.testing.evaluating import each

LEFT, RIGHT = np.array([1, 3, -1, -1, 6, -1, -1]), np.array([2, 4, 5, -1, -1, -1, -1])


def fibonacci(n):
    return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)


def is_even(n):
    return n == 0 or is_odd(n - 1)


def is_odd(n):
    return n != 0 and is_even(n - 1)


def ackermann(n, m=2):
    if m == 0:
        return n + 1
    return ackermann(ackermann(n - 1, m) if n else 1, m - 1)


def _euclid(a, b):
    if b == 0:
        return a, 1, 0
    divisor, x, y = _euclid(b, a % b)
    return divisor, y, x - a // b * y


def tuples(n):
    divisor, x, y = _euclid(240, 7 * n + 4)
    return divisor + 100 * x + 10_000 * y


def _deepest(node, depth):
    """None for no node. Its first argument starts as Python's int, and goes on as NumPy's."""
    if node < 0:
        return None
    best = depth + 0.5
    for child in (LEFT[node], RIGHT[node]):
        if (found := _deepest(child, depth + 1)) is not None:
            best = max(best, found)
    return best


def tree(n):
    return _deepest(n - 1, 0) or -1


def partitions(n, largest=5):
    return n == 0 or sum(partitions(n - k, k) for k in range(1, min(n, largest) + 1))


def female(n):
    return n - male(female(n - 1)) if n else 1


def male(n):
    return n - female(male(n - 1)) if n else 0


def _quicksort(a):
    if len(a) > 1:
        pivot, end = a[-1], 0
        for k in range(len(a)):
            if a[k] <= pivot:
                a[k], a[end] = a[end], a[k]
                end += 1
        _quicksort(a[: end - 1])
        _quicksort(a[end:])


def in_place(n):
    a = np.arange(11) * (n + 2) % 13
    _quicksort(a)
    return a @ np.arange(11)


def _power(matrix, n):
    if n == 0:
        return np.eye(2)
    half = _power(matrix, n // 2)
    square = half @ half
    return square @ matrix if n % 2 else square


def new_arrays(n):
    return _power(np.array([[1.0, 1], [1, 0]]), 5 * n)[0, 1]


def nested(n):
    seen, weight = [0] * 7, n + 1

    def visit(node, times=1):
        if node >= 0:
            seen[node] += weight * times
            visit(LEFT[node], 3)
            visit(RIGHT[node])

    visit(n % 7)
    return sum(seen)


def _merge_sort(items):
    if len(items) < 2:
        return items
    left, right = _merge_sort(items[: len(items) // 2]), _merge_sort(items[len(items) // 2 :])
    merged = []
    while left and right:
        merged.append((left if left[0] <= right[0] else right).pop(0))
    return merged + left + right


def new_lists(n):
    return sum(k * item for k, item in enumerate(_merge_sort([k * k % 7 for k in range(n)])))


def _subsets(k, chosen, found):
    if k == 0:
        found.append(chosen)
        return
    _subsets(k - 1, chosen, found)
    _subsets(k - 1, [*chosen, k], found)


def lists_of_lists(n):
    _subsets(n, [], found := [])
    return sum(at * sum(subset) for at, subset in enumerate(found))


class Span(NamedTuple):
    low: int
    high: int

    def total(self):
        if self.high - self.low < 2:
            return self.low * (self.high - self.low)
        middle = (self.low + self.high) // 2
        return Span(self.low, middle).total() + Span(middle, self.high).total()


def method(n):
    return Span(n, 5 * n).total()


def _flat(items):
    return items[0] + 2 * _flat(items[1:]) if items else 0


def shrinking_tuples(n):
    return _flat((n, 0.5, 3))


class Found(Exception):
    pass


def _search(n, depth):
    if depth == n:
        raise Found
    try:
        return 12 // (5 - depth) + _search(n, depth + 1)
    except ZeroDivisionError:
        if depth > 2:
            raise
        return 100 * depth


def with_exceptions(n):
    try:
        return _search(n, 0)
    except Found:
        return -1


@pytest.mark.parametrize(
    "function",
    [
        fibonacci,
        is_even,
        ackermann,
        tuples,
        tree,
        partitions,
        female,
        in_place,
        new_arrays,
        nested,
        new_lists,
        lists_of_lists,
        method,
        shrinking_tuples,
        with_exceptions,
    ],
)
def test_it_computes_what_python_does(function):
    computed = each(lambda n: function(int(n)), np.arange(8))
    assert computed.tolist() == list(map(function, range(8)))


def triangle(n):
    return 0 if n == 0 else n + triangle(n - 1)


def test_it_goes_10_000_calls_deep_and_no_further():
    assert each(triangle, [9_999, 40, 0]).tolist() == [9_999 * 5_000, 820, 0]
    with pytest.raises(RecursionError, match="over 10,000 calls deep") as caught:
        each(triangle, [3, 10_000])
    assert caught.value.lineno == triangle.__code__.co_firstlineno + 1
    assert each(triangle, 4).tolist() == [10]


def endless(n):
    try:
        return endless(n + 1)
    except Exception:
        return endless(n)


def test_one_with_no_end_raises():
    with pytest.raises(RecursionError):
        each(endless, 0)


def add_sizes(sizes, node):
    for child in (LEFT[node], RIGHT[node]):
        if child >= 0:
            sizes[node] += add_sizes(sizes, child)
    return sizes[node] + 1


def count_visits(visits, node):
    if node >= 0:
        count_visits(visits, LEFT[node])
        visits[node] += 1
        count_visits(visits, RIGHT[node])


def test_no_update_is_lost():
    @ol.kernel
    def own_row(sizes):
        add_sizes(sizes[ol.global_id()], 0)

    own_row.over(3)(sizes := np.zeros((3, 7), int))
    assert sizes.tolist() == [[6, 3, 1, 0, 1, 0, 0]] * 3
    shared = ol.kernel(lambda visits: count_visits(visits, ol.global_id() % 2))
    shared.over(200)(visits := np.zeros(7, int))
    assert visits.tolist() == [100, 200, 100, 200, 200, 100, 200]
    with pytest.raises(ol.CompileError, match="make the call first"):
        ol.kernel(lambda sizes: print(add_sizes(sizes, ol.global_id()))).over(2)(sizes[0])


def ever_longer(n, *more):
    return ever_longer(n - 1, n, *more) if n else len(more)


def waits(n):
    ol.barrier()
    return n and waits(n - 1)


def test_what_is_not_modelled_is_refused():
    with pytest.raises(ol.CompileError, match=r"'more' is .* on another path"):
        each(ever_longer, 3)
    with pytest.raises(ol.CompileError, match=r"recursive function cannot call barrier\(\)"):
        ol.kernel(lambda: print(waits(2))).over(4, group=4)()
