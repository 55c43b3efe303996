"""Lists whose types settle as the kernel is translated, each beside CPython."""

import collections
import dataclasses
import heapq
import re

import numpy as np
import pytest

import offload as ol
from differential import define
from offload.testing.evaluating import each
from offload_compiler.frontend import statements

DEFAULTS = [4, 5]


@dataclasses.dataclass
class Body:
    place: np.ndarray
    trail: list


def digest(items):
    total = len(items)
    for item in items:
        total = (total * 31 + item) % 1_000_003
    return total


def add_divisors(found, n):
    for k in range(1, n + 1):
        if n % k == 0:
            found.append(k)
    return found


def fresh():
    return []


def subsets(items, chosen, found):
    if not items:
        found.append(chosen)
        return
    subsets(items[1:], chosen, found)
    subsets(items[1:], [items[0]] + chosen, found)  # noqa: RUF005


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


def instances_in_lists(n):
    bodies = [Body(np.zeros(2), []) for _ in range(n + 1)]
    for step in range(2 * n):
        body = bodies[step * step % len(bodies)]
        body.place = body.place + step
        body.trail.append(step)
    return sum(body.place[1] + digest(body.trail) for body in bodies)


def with_recursion(n):
    subsets(list(range(n)), [], found := [])
    return digest([digest(subset) for subset in found])


def keys_that_widen(n):
    seen = set(range(5 * n))
    seen.add(0.5)
    narrow = {np.float32(k / 10) for k in range(4 * n)}
    return (3.0 in seen) + 2 * (n in seen) + 4 * (0.1 in narrow) + 8 * (0.5 in narrow) + len(seen)


def holds_its_own_kind(n):
    tree, depth = [], 0
    for _ in range(n):
        tree = [tree, tree]
    while tree:
        tree, depth = tree[0], depth + 1
    return depth


def changed_by_an_operand(n):
    items = [1, n, 3]
    return len(items + [items.pop()]) + items[items.pop() * 0]  # noqa: RUF005


def large_sets_and_heaps(n):
    heap, seen = [], set()
    for k in range(1000 * n):
        heapq.heappush(heap, k * 7919 % 5003)
        seen.add((k % 2000, (k % 3, 0.5)))
    return digest(heap) + len(seen)


def copied_dicts(n):
    first = {k: [k] for k in range(n + 1)}
    second = first.copy()
    second[0].append(5)
    second[-1] = []
    return len(first[0]) + 10 * len(first) + 100 * len(second)


@pytest.mark.parametrize(
    "function",
    [
        *(through_helpers, across_branches_and_loops, read_before_it_widens),
        *(changed_later_in_its_loop, slices, instances_in_lists, with_recursion),
        *(keys_that_widen, holds_its_own_kind, changed_by_an_operand, copied_dicts),
        large_sets_and_heaps,
    ],
)
def test_it_computes_what_python_does(function):
    computed = each(lambda n: function(int(n)), np.arange(8))
    assert computed.tolist() == list(map(function, range(8)))


def test_a_short_list_of_known_length_needs_no_memory():
    @ol.kernel(options={"host": {"lanes": 1}})
    def weigh(x, out):
        i, totals = ol.global_id(), [0.0] * 3
        for k, weight in enumerate([1, 2, 4]):
            totals[k] += weight * x[i]
        out[i] = totals[0] * totals[1] + totals[2]

    weigh.over(2)(x := np.float32([1, 2]), out := np.zeros(2, np.float32))
    assert out.tolist() == [6, 16]
    assert not re.search(r"storage|allocate", weigh.inspect(x, out).ir)


@pytest.fixture
def translated(monkeypatch):
    """How often each line's statements have been translated."""
    counts, run = collections.Counter(), statements.Body.run

    def counting(self, nodes):
        counts.update(node.lineno for node in nodes)
        run(self, nodes)

    monkeypatch.setattr(statements.Body, "run", counting)
    return counts


def test_no_list_makes_translation_start_again(translated):
    lines = [
        f"a{k} = [k for k in range(n)]; a{k}.append(0.5); x[{k}] = sum(a{k})" for k in range(3)
    ]
    kernel = ol.kernel(define("def kernel(x, n):\n    " + "\n    ".join(lines)))
    kernel.over(1)(x := np.zeros(3), 4)
    assert x.tolist() == [6.5] * 3
    assert translated == {2: 3, 3: 3, 4: 3}


def test_nested_loops_do_not_double_the_translations(translated):
    depth = 10
    lines = [
        line for k in range(depth) for line in (f"{' ' * k}s{k} = [0.0]", f"{' ' * k}for _ in x:")
    ]
    lines += [f"{' ' * depth}s{depth} = [x[0]]"]
    lines += [f"{' ' * k}s{k - 1} = [s{k - 1}[0] + s{k}[0]]" for k in range(depth, 0, -1)]
    kernel = ol.kernel(define("def kernel(x):\n " + "\n ".join([*lines, "x[0] = 1 + s0[0]"])))
    kernel.over(1)(x := np.float32([2]))
    assert x[0] == 3
    assert depth <= max(translated.values()) <= 3 * depth


def test_work_items_keep_their_short_lists_apart_though_vectors_are_asked_for():
    @ol.kernel(options={"host": {"lanes": 8}})
    def gather(out):
        i = ol.global_id()
        out[i] = digest([k * i for k in range(3 * i) if k % 2])

    gather.over(100, on="host")(out := np.zeros(100, np.int64))
    assert out.tolist() == [digest([k * i for k in range(3 * i) if k % 2]) for i in range(100)]
