"""Roots and poles: a mask's zero outweighs their slopes, and a computed zero is refused."""

import math

import numpy as np
import pytest

import offload as ol
from singular_points import disagreements, formulas

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")

HIDDEN = "zero times infinity"
POINTS = np.array([[0.0, 0], [3, 4]])


def test_functions_through_a_singular_point_are_right_or_give_no_number():
    assert [line for each in formulas()[::13] for line in disagreements(each)] == []


@pytest.mark.parametrize(
    "formula",
    [
        ("x", "sqrt(u)", "cos(r)"),
        ("x * x * x", "u ** (1 / 3)", "r + x"),
        ("x * x * x", "log(u)", "exp(r / 3)"),
        ("x", "hypot(u, y)", "r * r"),
        ("x", "1 / u", "1 / (r + 1)"),
        ("x ** 4", "u ** 0.5", "r + x"),
    ],
)
def test_so_are_kernels(formula):
    assert list(disagreements(formula, is_compiled=True)) == []


def polar(x):
    return np.hypot(x[0], x[1]) * np.cos(np.arctan2(x[1], x[0]))


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.sum(np.sqrt(x) ** 2),
        lambda x: (r := np.sqrt(x)) @ r,
        lambda x: np.log(np.sum(np.exp(np.log(x + np.array([0, 1]))))),
        lambda x: np.sum(1 / (1 / x + 1)),
        lambda x: np.cbrt(x**3).sum(),
        lambda x: np.sum((x**1.4) ** (1 / 1.4)),
        lambda x: np.sum(1 / np.cbrt(1 / x**3)),
        polar,
    ],
)
def test_a_computed_zero_is_refused_with_its_line(f):
    with pytest.raises(ol.GradientError, match=rf"test_singular_points.py:\d+: .*{HIDDEN}"):
        ol.grad(f)(np.zeros(2))


def overwritten(x):
    inverse = 1 / x
    inverse[x == 0] = 0
    return inverse.sum()


@ol.custom_vjp
def doubled(x):
    return 2 * x


@doubled.vjp
def doubled(g, result, x):
    return 2 * np.asarray_chkfinite(g)


@pytest.mark.parametrize(
    ("f", "slope"),
    [
        (lambda x: np.where(x > 0, np.sqrt(x), 0).sum(), 0.25),
        (lambda x: np.sqrt(x)[1], 0.25),
        (lambda x: np.sum(np.sqrt(x) * np.array([0, 1])), 0.25),
        (lambda x: np.nansum(x * np.log(x)), 1 + math.log(4)),
        (lambda x: doubled(np.log(x)[x > 0]).sum(), 0.5),
        (overwritten, -1 / 16),
    ],
)
def test_a_mask_outweighs_a_root_or_a_pole(f, slope):
    np.testing.assert_allclose(ol.grad(f)(np.array([0.0, 4])), [0, slope])


@ol.kernel
def roots(x, out):
    out[ol.global_id()] = math.sqrt(x[ol.global_id()])


def launched_roots(x, device):
    roots.over(len(x), on=device)(x, out := np.zeros_like(x))
    return out


def test_a_mask_and_a_square_are_told_apart_across_a_launch(device):
    x = np.array([0.0, 4])
    masked = ol.grad(lambda x: np.where(x > 0, launched_roots(x, device), 0).sum())
    assert masked(x).tolist() == [0, 0.25]
    with pytest.raises(ol.GradientError, match=rf"(?s){HIDDEN}.*math.sqrt"):
        ol.grad(lambda x: np.sum(launched_roots(x, device) ** 2))(x)


@ol.kernel
def pair_energies(x, out):
    i, total = ol.global_id(), 0.0
    for j in range(len(x)):
        dx, dy = x[i, 0] - x[j, 0], x[i, 1] - x[j, 1]
        r = math.sqrt(dx * dx + dy * dy)
        total += 1 / r if i != j else 0.0
    out[i] = total


def launched_energy(x):
    pair_energies.over(len(x))(x, out := np.zeros(len(x)))
    return out.sum()


def energy(x):
    inverse = 1 / np.sqrt(((x[:, None] - x) ** 2).sum(-1))
    np.fill_diagonal(inverse, 0)
    return inverse.sum()


@pytest.mark.parametrize("f", [energy, launched_energy])
def test_a_masked_distance_of_zero_has_two_derivatives(f):
    heading = np.array([[0.0, 0], [0.6, 0.8]])
    gradient, product = ol.jvp(ol.grad(f), (POINTS,), (heading,))
    np.testing.assert_allclose(gradient[1], -2 / 25 * heading[1])
    np.testing.assert_allclose(product[1], 4 / 125 * heading[1])
    twice = ol.grad(lambda x: np.sum(ol.grad(f)(x) * heading))(POINTS)
    np.testing.assert_allclose(twice, product)


def test_a_flat_function_of_a_distance_that_stays_zero_has_its_gradient():
    def matern(length):
        d = np.sqrt((((POINTS[:, None] - POINTS) / length) ** 2).sum(-1))
        return np.sum((1 + d) * np.exp(-d))

    assert ol.grad(matern)(5.0) == pytest.approx(2 / 5 / math.e)


@ol.kernel
def brightened(gain, image, out):
    out[ol.global_id()] = (gain * image[ol.global_id()]) ** (1 / 3)


def test_a_constant_zero_outweighs_any_root(device):
    image = np.array([0.0, 8])

    def total(gain):
        brightened.over(2, on=device)(gain, image, out := np.zeros(2))
        return out.sum() + np.cbrt(gain * image).sum()

    assert ol.grad(total)(1.0) == pytest.approx(4 / 3)
    slope = ol.derivative(lambda gain: np.sum(np.array([gain, 0.0]) ** (1 / 3)))
    assert slope(8.0) == pytest.approx(1 / 12)


def test_an_infinite_value_is_no_error():
    assert ol.value_and_grad(lambda x: -np.log(x).sum())(np.array([0.0, 1]))[0] == math.inf


@ol.kernel
def entropies(p, out):
    out[ol.global_id()] = p[ol.global_id()] * math.log(p[ol.global_id()])


def test_an_entropy_in_a_kernel_has_a_gradient_in_the_far_tails():
    def entropy(p):
        entropies.over(1)(p, out := np.zeros(1))
        return out[0]

    assert ol.grad(entropy)(np.array([1e-310])) == pytest.approx(1 + math.log(1e-310))
