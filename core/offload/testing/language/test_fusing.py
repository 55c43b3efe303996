"""In default math a product is rounded, except in a running sum and in products of arrays."""

import numpy as np
import pytest

import offload as ol
from offload.testing.evaluating import each


def in_a_loop(e, p):
    total = type(e)(0)
    for _ in range(int(e) % 3 + 1):
        total += e * e - p * p
    return total


def in_a_recurrence(e, p):
    rest = p * p
    for _ in range(int(e) % 3 + 1):
        rest = rest * (rest > 0) - e * e * (rest > 0)
    return rest


def square(x):
    return x * x


CANCELLING = {
    "plain": lambda e, p: e * e - p * p,
    "powers": lambda e, p: e**2 - p**2,
    "through a helper": lambda e, p: -square(e) + square(p),
    "a sum's term": in_a_loop,
    "a recurrence": in_a_recurrence,
    "arrays": lambda e, p: (np.full(3, e) * e - np.full(3, p) * p).sum(),
    "a factor": lambda e, p: (np.full(3, e) * e - np.full(3, p) * p) @ np.full(3, e),
    "cross": lambda e, p: np.cross(np.array([e, p * 3, e]), np.array([p, e * 3, p]))[2],
}


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("name", CANCELLING)
def test_equal_products_cancel(name, dtype):
    e = np.random.default_rng(0).random(100).astype(dtype) * 100
    assert not each(CANCELLING[name], e, e.copy()).any()


def test_fma_rounds_once():
    e = np.full(20, 1 + 2.0**-30)
    assert each(lambda e, p: ol.fma(e, e, -(p * p)), e, e.copy()).tolist() == [2.0**-60] * 20
