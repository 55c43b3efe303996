"""Derivatives along one direction, by differences of the untouched function."""

import collections

import numpy as np
import pytest

import offload as ol

STEP = 1e-6


def rounds(count):
    """For a loop that is to stay in Python, so that the tape gets each of its operations."""
    return collections.deque(range(count))


def slope(function, x, direction):
    return (function(x + STEP * direction) - function(x - STEP * direction)) / (2 * STEP)


def check(function, x, second_order=True):
    """Both modes, what each leaves in its argument, and each over reverse mode."""
    direction = np.cos(3 + np.arange(x.size)).reshape(x.shape)
    expected = pytest.approx(slope(function, x, direction), rel=1e-6, abs=1e-8)
    plain, backward, forward = x.copy(), x.copy(), x.copy()
    value = pytest.approx(function(plain), rel=1e-12)
    result, gradient = ol.value_and_grad(function)(backward)
    assert (result, np.sum(gradient * direction)) == (value, expected)
    assert ol.jvp(function, (forward,), (direction,)) == (value, expected)
    np.testing.assert_allclose([backward, forward], [plain, plain], rtol=1e-12)
    if second_order:
        curvature = slope(ol.grad(function), x, direction)
        close = {"rtol": 1e-5, "atol": 1e-7 * max(1, np.abs(curvature).max())}
        product = ol.jvp(ol.grad(function), (x.copy(),), (direction,))[1]
        np.testing.assert_allclose(product, curvature, **close)
        product = ol.grad(lambda x: np.sum(ol.grad(function)(x) * direction))(x.copy())
        np.testing.assert_allclose(product, curvature, **close)
