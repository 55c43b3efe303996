"""Containers that nest, that helpers share, and that are large, each beside CPython."""

import dataclasses
import heapq

import numpy as np
import pytest

import offload as ol
from offload.testing.evaluating import each

DEFAULTS = [4, 5]


@dataclasses.dataclass
class Node:
    value: int
    following: "Node | None" = None


@dataclasses.dataclass
class Body:
    place: np.ndarray
    trail: list


def digest(items):
    total = len(items)
    for item in items:
        total = (total * 31 + item) % 1_000_003
    return total


def lists_of_lists(n):
    neighbours = [[] for _ in range(n + 1)]
    for k in range(3 * n):
        neighbours[k * k % (n + 1)].append(k)
    grid, shared = [[0] * 3 for _ in range(2)], [[0] * n] * 2
    grid[n % 2][n % 3] = 7
    for k in range(n):
        shared[0][k] += k
    first = neighbours[0]
    first.append(-1)
    return digest([digest(row) for row in neighbours + grid + shared])


def lists_of_new_arrays(n):
    rows = []
    for k in range(n + 1):
        row = np.arange(k + 1) * 0.5
        rows.append(row)
        row[0] = n
    rows[-1] += 1
    return sum(row.sum() for row in rows) + len(rows[n // 2])


def dicts_of_lists(n):
    groups, pairs = {}, set()
    for k in range(5 * n):
        groups.setdefault(k % 3, []).append(k)
        pairs.add((k % 4, (k % 2, 0.5)))
    counts = {key: {k % 2: k for k in items} for key, items in groups.items()}
    found = [digest(items) + sum(counts[key].values()) for key, items in groups.items()]
    return digest(found) + len(pairs) + ((1, (1, 0.5)) in pairs)


def add_divisors(found, n):
    for k in range(1, n + 1):
        if n % k == 0:
            found.append(k)
    return found


def fresh():
    return []


def through_helpers(n):
    numbers, pairs = fresh(), fresh()
    same = add_divisors(numbers, 6 * n)
    same.append(0)
    pairs.append((n, 0.5))
    return digest(numbers) + digest(add_divisors([9], n)) + pairs[0][1]


def across_branches_and_loops(n):
    evens, odds, latest = [], [1], DEFAULTS
    for k in range(n):
        (odds if k % 2 else evens).append(k)
        evens, odds = (odds, evens) if k == 4 else (evens, odds)
        if k % 3 == 0:
            latest = [j for j in range(k)]  # noqa: C416
    return digest(evens) + 2 * digest(odds) + digest(latest)


def read_before_it_widens(n):
    items = [2**53 + 1 + k for k in range(n + 1)]
    exact, table = items[-1] % 1000, [1, 2]
    first = table[1]
    table[1] = 0.5
    items.append(0.5)
    return exact + (first << 2) + table[1] + items[-1]


def changed_later_in_its_loop(n):
    state, total = [1, 1], 0
    for _ in range(n):
        total += state[0] + len(state)
        state[0] = state[-1] / 2
        state.append(total)
    shrinking = [1, 2, 3, 4]
    return total + digest([shrinking.pop() for _ in shrinking])


def slices(n):
    items = list(range(10))
    items[2 : n + 2] = [n, n]
    items[::3] = [-1] * len(items[::3])
    del items[n % 3 :: 2]
    del items[:-n:-3]
    return digest(items)


def linked(n):
    head = None
    for k in range(n):
        head = Node(k, head)
        if head.following is not None:
            head.following.value += 10
    total = 0
    while head is not None:
        total, head = total * 3 + head.value, head.following
    return total


def instances_in_lists(n):
    bodies = [Body(np.zeros(2), []) for _ in range(n + 1)]
    for step in range(2 * n):
        body = bodies[step * step % len(bodies)]
        body.place = body.place + step
        body.trail.append(step)
    return sum(body.place[1] + digest(body.trail) for body in bodies)


def subsets(items, chosen, found):
    if not items:
        found.append(chosen)
        return
    subsets(items[1:], chosen, found)
    subsets(items[1:], [items[0]] + chosen, found)  # noqa: RUF005


def with_recursion(n):
    subsets(list(range(n)), [], found := [])
    return digest([digest(subset) for subset in found])


def keys_that_widen(n):
    seen = set(range(5 * n))
    seen.add(0.5)
    narrow = {np.float32(k / 10) for k in range(4 * n)}
    return (3.0 in seen) + 2 * (n in seen) + 4 * (0.1 in narrow) + 8 * (0.5 in narrow) + len(seen)


@pytest.mark.parametrize(
    "function",
    [
        *(lists_of_lists, lists_of_new_arrays, dicts_of_lists, through_helpers, slices, linked),
        *(across_branches_and_loops, read_before_it_widens, changed_later_in_its_loop),
        *(instances_in_lists, with_recursion, keys_that_widen),
    ],
)
def test_it_computes_what_python_does(function):
    computed = each(lambda n: function(int(n)), np.arange(8))
    assert computed.tolist() == list(map(function, range(8)))


def large(n):
    ages, heap = {}, []
    for k in range(n):
        ages[k * 7919 % 100_003] = k
        heapq.heappush(heap, -k)
        if k % 3 == 0:
            del ages[k // 3 * 7919 % 100_003]
    return digest(list(ages)) + digest(heap) + len({age % 2000 for age in ages.values()})


def test_they_are_as_large_as_the_data_needs():
    sizes = [0, 40, 1025, 20_000]
    assert each(lambda n: large(int(n)), np.array(sizes)).tolist() == list(map(large, sizes))


def test_a_list_holds_the_rows_of_several_arguments():
    def gather(rows, table):
        for row in table:
            if row[0] > 0:
                rows.append(row)

    def negate(first, second):
        rows, i = [], ol.global_id()
        gather(rows, first[i])
        gather(rows, second[i])
        for row in rows:
            row *= -1

    tables = np.random.default_rng(0).normal(size=(2, 3, 20, 2))
    expected = np.where(tables[..., :1] > 0, -tables, tables)
    ol.kernel(negate).over(3)(*tables)
    np.testing.assert_array_equal(tables, expected)
