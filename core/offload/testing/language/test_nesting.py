"""Containers that nest, that helpers share, and that are large, each beside CPython."""

import dataclasses

import numpy as np
import pytest

import offload as ol
from offload.testing.evaluating import each


@dataclasses.dataclass
class Node:
    value: int
    following: "Node | None" = None


def digest(items):
    total = len(items)
    for item in items:
        total = (total * 31 + item) % 1_000_003
    return total


def lists_of_lists(n):
    neighbours, shared = [[] for _ in range(n + 1)], [[0] * n] * 2
    first = neighbours[0]
    for k in range(n):
        neighbours[k * k % (n + 1)].append(k)
        shared[0][k] += len(first)
    return digest([digest(row) for row in neighbours]) + digest(shared[1])


def lists_of_new_arrays(n):
    rows = []
    for k in range(n + 1):
        row = np.arange(k + 1) * 0.5
        rows.append(row)
        row[0] = n
    rows[-1] += 1
    return sum(row.sum() for row in rows) + len(rows[n // 2])


def dicts_of_lists(n):
    groups, total = {}, 0
    for k in range(5 * n):
        groups.setdefault((k % 3, k % 2), []).append(k)
    for (first, _), items in groups.items():
        total = (total * 7 + first + digest(items)) % 1009
    return total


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


@pytest.mark.parametrize(
    "function",
    [lists_of_lists, lists_of_new_arrays, dicts_of_lists, linked],
)
def test_it_computes_what_python_does(function):
    computed = each(lambda n: function(int(n)), np.arange(8))
    assert computed.tolist() == list(map(function, range(8)))


def large(n):
    ages = {}
    for k in range(n):
        ages[k * 7919 % 100_003] = k
        if k % 3:
            ages.pop(k * 2 // 3 * 7919 % 100_003, 0)
    return digest(ages)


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
