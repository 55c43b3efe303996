"""Launches whose work-items may share an element, by indices that the data decide."""

import math

import numpy as np
import pytest

import offload as ol
from launch_gradients import check, derivative_of

N = 64
X, WEIGHTS = np.linspace(1, 2, N), np.arange(1.0, N + 1)
SHUFFLED = np.random.default_rng(0).permutation(N)
REPEATED = SHUFFLED // 2
COLLISION = r"test_launch_races.py:\d+: work-items store different values in one element"


def weighed(kernel, keys, weights=WEIGHTS, **options):
    def loss(x):
        kernel.over(N, **options)(x, out := np.zeros(N), keys)
        return np.sum(out * weights)

    return loss


@ol.kernel
def scatter(x, out, keys):
    i = ol.global_id()
    out[::-1][-1 - keys[i]] = 0
    out[::-1][-1 - keys[i]] = x[i] ** 2


def test_different_values_in_one_element_are_refused():
    found = ol.grad(weighed(scatter, SHUFFLED))(X)
    np.testing.assert_allclose(found, 2 * X * WEIGHTS[SHUFFLED])
    with pytest.raises(ol.GradientError, match=COLLISION):
        ol.grad(weighed(scatter, REPEATED))(X)


def test_forward_mode_refuses_them_too():
    _, slope = ol.jvp(weighed(scatter, SHUFFLED), (X,), (np.ones(N),))
    assert slope == pytest.approx(np.sum(2 * X * WEIGHTS[SHUFFLED]))
    with pytest.raises(ol.GradientError, match=COLLISION):
        ol.jvp(weighed(scatter, REPEATED), (X,), (np.ones(N),))


def test_an_element_that_takes_the_unwanted_values_does_no_harm():
    keys, weights = np.where(SHUFFLED < 40, SHUFFLED, N - 1), WEIGHTS * (np.arange(N) < 40)
    found = ol.grad(weighed(scatter, keys, weights))(X)
    np.testing.assert_allclose(found, 2 * X * weights[keys])


@ol.kernel
def through_a_tile(x, out, keys):
    i, own, tile = ol.global_id(), ol.local_id(), ol.shared(8, np.float64)
    tile[own] = x[i]
    for turn in range(1, keys[0] + 3):
        ol.barrier()
        value = tile[own] * x[i]
        ol.barrier()
        tile[(keys[i] + turn) % 8] = value
    ol.barrier()
    out[i] = tile[own]


def test_a_barrier_orders_the_stores_to_shared_memory():
    check(through_a_tile.over(N, group=8), X, X.copy(), np.arange(N) * 3)
    with pytest.raises(ol.GradientError, match=COLLISION):
        ol.grad(weighed(through_a_tile, np.arange(N) * 2, group=8))(X)


@ol.kernel
def averaging(x, out, keys):
    out[keys[ol.global_id()]] = x[ol.global_id()] - 0.5 * out[keys[ol.global_id()]]


def test_where_the_order_counts_the_launch_has_that_of_its_derivatives():
    rng = np.random.default_rng(0)
    x, keys = rng.random(1 << 20), rng.integers(0, 1 << 18, 1 << 20)

    def loss(x):  # which is linear
        averaging.over(len(x))(x, out := np.zeros(len(x)), keys)
        return np.sum(out)

    value, gradient = ol.value_and_grad(loss)(x)
    assert value == pytest.approx(gradient @ x, rel=1e-10)


@ol.kernel
def into_either(x, out, keys):
    i = ol.global_id()
    target = out if keys[i] % 5 else x
    target[keys[i] if keys[i] % 5 else i] = x[i] ** 2


def test_stores_through_a_variable_are_put_in_order():
    assert check(into_either.over(N), X, 0 * X, REPEATED).is_serial


@ol.kernel
def relaxing(d, k):
    i, j = ol.global_id(0), ol.global_id(1)
    d[i, j] = min(d[i, j], d[i, k] + d[k, j])


def test_an_element_that_keeps_its_value_may_be_read_meanwhile():
    def lengths(d):  # of Floyd and Warshall's paths, which grow in proportion to their edges
        for k in range(40):
            relaxing.over(d.shape)(d, k)
        return np.sum(d)

    edges = np.random.default_rng(0).random((500, 500))
    value, gradient = ol.value_and_grad(lengths)(edges.copy())
    assert value == pytest.approx(np.sum(gradient * edges), rel=1e-12)


@ol.kernel
def claiming(owners, keys):
    owners[keys[ol.global_id()]] = ol.global_id()


@ol.kernel
def counting(counts, keys):
    counts[keys[ol.global_id()]] += 1


def test_a_launch_that_may_leave_other_values_is_not_run_again():
    assert not derivative_of(claiming.over(N), REPEATED.copy(), REPEATED).effects.replays
    assert derivative_of(counting.over(N), REPEATED.copy(), REPEATED).effects.replays


@ol.kernel(math="fast")
def largest(x, out, keys):
    i = ol.global_id()
    p = x[i] * x[keys[i]]
    out[keys[i]] = max(out[keys[i]], math.sin(p + 0.7) * p + p / x[i - 1] + 1 / math.sqrt(p))


def test_the_winner_of_a_maximum_is_found_in_fast_math():
    check(largest.over(N), X, 0 * X, REPEATED)
