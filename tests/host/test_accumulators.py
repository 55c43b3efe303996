"""Updates of one element are gathered in a vector of registers."""

import numpy as np
import pytest

import offload as ol


@ol.kernel
def tally(x, sums, greatest, counts):
    value = x[ol.global_id()]
    sums[0] += value
    if value > 3:
        sums[2] -= value
        counts[1] += 1
    greatest[0] = max(greatest[0], value)


X = np.arange(100_003) % 7.0


@pytest.mark.parametrize("x", [X, X[:5], X[:1001]])
def test_no_term_is_lost(x):
    sums, greatest, counts = np.ones(3), np.array([-1.0]), np.array([5, 5])
    tally.over(len(x))(x, sums, greatest, counts)
    assert sums.tolist() == [1 + x.sum(), 1, 1 - x[x > 3].sum()]
    assert (greatest[0], *counts) == (x.max(), 5, 5 + (x > 3).sum())


def test_extreme_passes_over_nan():
    x, greatest = np.where(X == 6, np.nan, X), np.array([-1.0])
    tally.over(len(x))(x, np.ones(3), greatest, np.array([5, 5]))
    assert greatest[0] == 5


def test_index_and_overflow_are_still_checked():
    with pytest.raises(IndexError, match=r"sums\[2\]"):
        tally.over(len(X))(X, np.ones(2), np.ones(1), np.array([5, 5]))
    with pytest.raises(OverflowError, match=r"counts\[1\]"):
        tally.over(len(X))(X, np.ones(3), np.ones(1), np.array([0, 2**63 - 9]))


def test_each_lane_keeps_a_sum_of_its_own():
    """One sum of float32 would stop taking these terms at 2**24."""
    x, sums = np.full(1 << 16, 2.0**-4, np.float32), np.zeros(3, np.float32)
    x[0] = 2.0**24
    tally.over(len(x), on="host:serial")(x, sums, np.ones(1, np.float32), np.array([5, 5]))
    assert sums[0] > 2.0**24 + 2048
