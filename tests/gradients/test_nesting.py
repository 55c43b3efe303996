"""Derivatives of derivatives, with no confusion between their perturbations."""

import numpy as np
import pytest

import offload as ol
from slopes import rounds

X = np.linspace(0.3, 1.7, 6)


def forward(function, x):
    return ol.jvp(function, (x,), (1.0,))[1]


def reverse(function, x):
    return ol.grad(function)(x)


@pytest.mark.parametrize("inner", [forward, reverse])
@pytest.mark.parametrize("outer", [forward, reverse])
def test_an_inner_derivative_is_not_by_the_outer_variable(outer, inner):
    assert outer(lambda x: x * inner(lambda y: x + y, 1.0), 1.0) == 1.0
    assert outer(lambda x: x * inner(lambda y: x * y, x), 3.0) == 6.0


@pytest.mark.parametrize("third", [forward, reverse])
@pytest.mark.parametrize("second", [forward, reverse])
@pytest.mark.parametrize("first", [forward, reverse])
def test_third_derivatives(first, second, third):
    def f(t):
        y = X * t
        y *= np.sin(y)
        return np.sum(y)

    found = third(lambda t: second(lambda t: first(f, t), t), 0.7)
    assert found == pytest.approx(
        np.sum(-(X**3) * (3 * np.sin(0.7 * X) + 0.7 * X * np.cos(0.7 * X)))
    )


def test_an_array_that_both_levels_take_and_capture():
    def f(x):
        return np.sum(ol.grad(lambda y: np.sum(y * y * x * X))(x))

    np.testing.assert_allclose(ol.grad(f)(X), 4 * X * X)


def test_a_product_with_the_hessian_on_a_device(device):
    @ol.kernel
    def cube(x, scale, out):
        i = ol.global_id()
        out[i] = scale * x[i] ** 3

    def f(x):
        out = np.zeros_like(x)
        cube.over(len(x))(x, 2.0, out)
        return np.sum(out)

    x, ones = device.array(X), device.array(np.ones(6))
    product = ol.jvp(ol.grad(f), (x,), (ones,))[1]
    assert product.device is device
    np.testing.assert_allclose(product.numpy(), 12 * X)


def test_forward_mode_lets_go_of_numbers(peak_bytes):
    def f(x):
        for _ in rounds(30_000):
            x = x * 1.00001
        return x

    assert forward(f, 1.0) == pytest.approx(1.00001**30_000)
    assert peak_bytes(lambda: forward(f, 1.0)) < 3e6
