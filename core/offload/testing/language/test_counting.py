"""Loops that count, in each spelling, with ends at which the counter would wrap."""

import itertools
import operator

import numpy as np
import pytest

import offload as ol

MOST = 300


def is_on(name, j, limit):
    if name == "lt":
        return limit > j
    if name == "le":
        return j <= limit
    if name == "ge":
        return not j < limit
    return j != limit


def counter(name, step, tests_first):
    def count(j, limit):
        rounds = 0
        while not tests_first or is_on(name, j, limit):
            rounds += 1
            if rounds == MOST:
                break
            j += step
            if not tests_first and not is_on(name, j, limit):
                break
        return rounds, j

    return count


def expected(name, step, tests_first, j, limit):
    holds, rounds = getattr(operator, name), 0
    while not tests_first or holds(j, limit):
        if (rounds := rounds + 1) == MOST:
            break
        j = (j + step + 128) % 256 - 128
        if not tests_first and not holds(j, limit):
            break
    return [rounds, j]


@pytest.mark.parametrize("tests_first", [True, False])
@pytest.mark.parametrize(
    ("name", "step"),
    [("lt", 1), ("lt", 3), ("le", 1), ("ge", -1), ("ge", -2), ("ne", 1), ("lt", -1)],
)
def test_a_counter_stops_or_wraps_as_written(name, step, tests_first):
    count = counter(name, step, tests_first)

    @ol.kernel(overflow="wrap")
    def run(starts, limits, out):
        i = ol.global_id()
        out[0, i, 0], out[0, i, 1] = count(starts[i], limits[i])
        # Here the ranges show that it cannot wrap.
        out[1, i, 0], out[1, i, 1] = count(starts[i] >> 2, (limits[i] >> 2) & 31)

    pairs = list(itertools.product([-128, -127, -5, 0, 1, 6, 125, 126, 127], repeat=2))
    starts, limits = np.array(pairs, np.int8).T.copy()
    run.over(len(pairs))(starts, limits, out := np.zeros((2, len(pairs), 2), np.int64))
    assert out[0].tolist() == [expected(name, step, tests_first, *pair) for pair in pairs]
    narrowed = [(start >> 2, limit >> 2 & 31) for start, limit in pairs]
    assert out[1].tolist() == [expected(name, step, tests_first, *pair) for pair in narrowed]
