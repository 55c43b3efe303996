"""Lists, sets and dicts that grow, each piece beside CPython running the same function."""

import dataclasses
import heapq
import itertools
from typing import NamedTuple

import numpy as np
import pytest

import offload as ol
from offload.testing.evaluating import each


class Hit(NamedTuple):
    layer: int
    charge: float


@dataclasses.dataclass
class Track:
    layers: list = dataclasses.field(default_factory=list)
    charges: list = dataclasses.field(default_factory=list)


def digest(items):
    total = len(items)
    for item in items:
        total = (total * 31 + item) % 1_000_003
    return total


def appending(n):
    steps, same = [], None
    for k in range(n):
        if k > 1 and steps[-1] > steps[0]:
            steps[-1] += 0.5
        steps.append(k * k)
        same = steps
    if same is not None:
        same.append(-3)
    return digest(steps) + bool(steps) + sum(steps) + max(steps, default=7) + (4.5 in steps)


def methods(n):
    items = [5, 3]
    items.extend(range(n))
    items += items
    items.insert(n - 3, 9)
    items.insert(-50, items.pop(n % 4))
    items.remove(3)
    del items[-2]
    copied = items.copy()
    items.sort(reverse=True)
    found = digest(items) + items.index(items[-1]) + items.count(2) + (copied < items)
    items.clear()
    return found + digest(copied) + len(items)


def new_lists(n):
    odd = [k for k in range(n) if k % 2]
    joined = [7, *(8, 9)] + odd[::-1] + [n] * (n % 3)
    first, second = joined[n % 2 :][:2]
    return digest(joined) + digest(sorted(joined)) + first * second + (odd == [1, 3])


def replaced_in_a_loop(n):
    row = [1]
    for _ in range(n):
        old, row = row, [1]
        for left, right in zip(old, old[1:]):  # noqa: B905, RUF007
            row.append(left + right)
        row.append(1)
    return digest(row)


def loops_see_changes(n):
    queue, total = [n], 0
    for position, item in enumerate(queue):
        if item > 1:
            queue.append(item // 2)
            queue.append(item - 2)
        total += position * item
    for item in reversed(queue):
        total += item
        if item == 1 and len(queue) > 2:
            queue.pop()
            queue.pop()
    for a, b in itertools.combinations(queue, 2):
        total += a * b
        queue[-1] = 0
    kept = [0]
    kept.extend(k % 3 for k in range(n) if k % 3 not in kept)
    return total + digest(kept) + sum([len(kept) for _ in range(n)], kept.pop())


def tuples_and_arrays(n):
    hits, phases = [Hit(0, 1.0)], [None]
    for k in range(n):
        hits.append(Hit(k * 5 % 7, k / 2))
        phases.append(k * 1j)
    hits.sort()
    table, layers = np.array(hits), np.array([hit.layer for hit in hits])
    hits.clear()
    total = sum(phase.imag for phase in phases if phase is not None)
    return total + table[-1, 1] + table[:, 0] @ layers + len(table)


def in_fields(n):
    track = Track()
    for k in range(n + 1):
        track.layers.append(k % 3)
        track.charges.append(k / 4)
    return track.charges[track.layers[-1]] + np.mean(track.charges)


def heaps(n):
    heap = [(k * 7 % 5, k) for k in range(n + 1)]
    heapq.heapify(heap)
    total = heapq.heappushpop(heap, (2, -1))[1] + heapq.heapreplace(heap, (3, 9))[1]
    for k in range(n):
        heapq.heappush(heap, (k * 3 % 4, k))
    total += digest([item[1] for item in heap])
    while heap:
        total = total * 3 % 1009 + heapq.heappop(heap)[1]
    return total


def sets(n):
    seen, squares = set(), {k * k % 7 for k in range(n)}
    for k in range(n):
        seen.add(k * 3 % 5)
    seen.discard(3)
    seen |= {n, 0}
    seen.remove(0)
    total = digest(sorted(seen - squares)) + len(seen & squares) + max(seen | squares, default=0)
    return total + (n in {2, 5}) + 2 * (4 not in seen)


def dicts(n):
    counts, halves, named = {}, {k / 2: k for k in range(n)}, {"low": 1, "high": n}
    for k in range(2 * n):
        key = k % 3, k % 2
        counts[key] = counts.get(key, 0) + 0.5
    counts.setdefault((9, 9), 4)
    counts[9, 9] += named["high"]
    total = counts.pop((0, 0), -1) + (1.5 in halves) + sum(counts.values())
    if (1, 1) in counts:
        del counts[1, 1]
    return total + digest([a + 2 * b + value for (a, b), value in counts.items()])


def keys_and_iterators(n):
    pairs = list(enumerate([k * 5 % 3 for k in range(n + 2)]))
    pairs.extend((-k, 1) for k in range(n % 2))
    nearest = min(pairs, key=lambda pair: abs(pair[0] - n / 2))
    pairs.sort(key=lambda pair: pair[1], reverse=True)
    first, *middle, last = [pair[0] for pair in pairs]
    total = digest(middle) + first - last + nearest[0] + max(middle, key=abs, default=-5)
    match sorted(middle, key=lambda k: -k), {"n": n}:
        case [], _:
            return -total
        case [top, *rest], {"n": 2 | 3 as chosen}:
            return total + top * chosen + len(rest)
    return total + sum(sorted(k % 4 for k in middle)[:2])


def lists_as_items(n):
    pairs = [[k * 5 % 3, k] for k in range(n)]
    pairs.append([1, -n])
    ranked = [second for _, second in heapq.nlargest(3, pairs)]
    return digest(ranked + heapq.nsmallest(n - 5, ranked, key=abs)) + np.array(pairs)[:, 0].sum()


def many_items(n):
    places, seen = {}, {0.0}
    for k in range(20 * n):
        places[k * k % 97, k % 2] = k
        seen.add(k * 37 % 101 / -2)
        if k % 9 == 0:
            seen.discard(-(k % 50))
            places.pop((k % 97, 1), 0)
    ranked = sorted(places.values(), key=lambda k: k % 7, reverse=n % 2 == 1)
    found = [(-k in seen) + places.get((k * 1.0, True), 2) for k in range(n * n)]
    return digest(ranked) + digest(found) + len(seen)


@pytest.mark.parametrize(
    "function",
    [
        *(appending, methods, new_lists, replaced_in_a_loop, loops_see_changes),
        *(tuples_and_arrays, in_fields, heaps, sets, dicts, keys_and_iterators, many_items),
        lists_as_items,
    ],
)
def test_it_computes_what_python_does(function):
    computed = each(lambda n: function(int(n)), np.arange(9))
    assert computed.tolist() == list(map(function, range(9)))


def test_a_list_of_rows_holds_the_rows_themselves():
    def double_the_chosen(table):
        chosen = []
        for row in table[ol.global_id()]:
            if row[0] > 0:
                chosen.append(row)
        for row in chosen[1:]:
            row *= 2

    table = np.random.default_rng(0).normal(size=(5, 40, 3))
    is_chosen = table[..., :1] > 0
    expected = np.where(is_chosen & (is_chosen.cumsum(1) > 1), 2 * table, table)
    ol.kernel(double_the_chosen).over(len(table))(table)
    np.testing.assert_array_equal(table, expected)


def emptied(n):
    items = [1, 2]
    for _ in range(n):
        items.pop()
    return items[0]


def changed_in_its_loop(n):
    found = {n: 1}
    for key in found:
        found[key + 1] = 1
    return 0


@pytest.mark.parametrize(
    ("function", "n", "error", "words"),
    [
        (emptied, 2, IndexError, "out of"),
        (lambda n: [n][1], 0, IndexError, "out of range for a list of 1"),
        (lambda n: max([]) if n else 0, 1, ValueError, "no items"),
        (emptied, 3, IndexError, "empty list"),
        (lambda n: {1: 2}[n], 0, KeyError, "lacks the key"),
        (lambda n: len({[n]}), 0, TypeError, "make it a tuple"),
        (changed_in_its_loop, 0, RuntimeError, "changed size"),
    ],
)
def test_faults(function, n, error, words):
    with pytest.raises(error, match=words):
        each(lambda k: function(int(k)), n)
