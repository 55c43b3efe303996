"""Ties, zeros, singular matrices and equal eigenvalues: right, or refused."""

import math

import numpy as np
import pytest
from numpy import linalg as la

import offload as ol

V = np.array([0.3, -1.0, 0.7, 2.0])
RNG = np.random.default_rng(0)
TURN = la.qr(RNG.normal(size=(4, 4)))[0]
WEIGHTS, HEADING = RNG.normal(size=(2, 4, 4))


def by_differences(f, x, step=1e-6):
    units = np.eye(x.size).reshape(-1, *x.shape) * step
    return np.reshape([(f(x + h) - f(x - h)) / (2 * step) for h in units], x.shape)


def second_differences(f, x, heading, step=1e-4):
    before, after = (by_differences(f, x + size * heading, step) for size in (-step, step))
    return (after - before) / (2 * step)


def distances(x):
    return np.sqrt(((x[:, None] - x) ** 2).sum(-1)).sum()


@pytest.mark.parametrize(
    ("f", "x", "expected"),
    [
        (lambda x: np.max(x), [1, 3, 3], [0, 1, 0]),
        (lambda x: x.min(), [1, 3, 1], [1, 0, 0]),
        (lambda x: ol.max(x), [3, 1, 3], [1, 0, 0]),
        (lambda x: np.maximum(x[0], x[1]) + 2 * np.minimum(x[1], x[0]), [1, 1], [1, 2]),
        (lambda x: np.clip(x, 0, 1).sum(), [-1, 0, 1, 2], [0, 1, 1, 0]),
        (lambda x: np.sort(x) @ [1, 2, 3], [5, 5, 0], [2, 3, 1]),
        (lambda x: abs(x).sum() + math.fabs(x[1]), [-1, 0], [-1, 2]),
        (lambda x: la.norm(x) + np.hypot(*x) + abs(x[0] + 1j * x[1]) + x.std(), [0, 0], [0, 0]),
        (lambda x: np.prod(x), [2, 0, 3], [0, 6, 0]),
        (lambda x: np.prod(x), [2, 0, 0], [0, 0, 0]),
        (lambda x: np.cumprod(x).sum(), [2, 0, 3], [1, 8, 0]),
        (lambda x: (x**0 + x**0.0 + x**1.0 + x**2.0).sum(), [0], [1]),
        (lambda x: (0.0**x).sum(), [2], [0]),
        (lambda x: np.sqrt(np.array([x[0], 0.0])).sum(), [4], [0.25]),
        (lambda x: (x**1.5).sum(), [0, 4], [0, 3]),
        (lambda x: math.sqrt(x[0]), [0], [np.inf]),
        (lambda x: np.where(x > 0, x * np.log(x), 0).sum(), [-1, 0, 1], [0, 0, 1]),
        (lambda x: np.where(x != 0, np.sin(x) / x, 1).sum() + np.sinc(x).sum(), [0], [0]),
        (lambda x: abs(x[0] + 1j * x[1]), [3e-310, 4e-310], [0.6, 0.8]),
        (lambda x: np.nansum(x * x), [np.nan, 2], [0, 4]),
        (lambda x: np.tanh(x).sum() + np.logaddexp(0, x).sum(), [-800, 800], [0, 1]),
        (lambda x: distances(x.reshape(2, 2)), [0, 0, 3, 4], [-1.2, -1.6, 1.2, 1.6]),
    ],
)
def test_a_corner_takes_the_side_that_the_manual_says(f, x, expected):
    x = np.array(x, float)
    with np.errstate(all="ignore"):
        np.testing.assert_allclose(ol.grad(f)(x), expected, atol=1e-15)
        slopes = [ol.jvp(f, (x,), (unit,))[1] for unit in np.eye(len(x))]
    np.testing.assert_allclose(slopes, expected, atol=1e-15)


@pytest.mark.parametrize(
    ("f", "hessian"),
    [
        (lambda x: la.norm(x) ** 2, 2 * np.eye(4)),
        (lambda x: np.hypot(x[0], x[1]) ** 2 + math.hypot(x[2], x[3]) ** 2, 2 * np.eye(4)),
        (lambda x: np.sum(abs(x[:2] + 1j * x[2:]) ** 2), 2 * np.eye(4)),
        (lambda x: x.std() ** 2, np.eye(4) / 2 - 1 / 8),
    ],
)
def test_the_square_of_a_length_has_its_curvature_at_zero(f, hessian):
    np.testing.assert_allclose(ol.jvp(ol.grad(f), (np.zeros(4),), (V,))[1], hessian @ V)
    with pytest.raises(ol.GradientError, match="length of zero"):
        ol.grad(lambda x: ol.grad(f)(x) @ V)(np.zeros(4))


def test_an_entropy_has_a_gradient_in_the_far_tails():
    gradient = ol.grad(lambda p: np.sum(p * np.log(p)))(np.array([1e-310]))
    assert gradient == pytest.approx(1 + math.log(1e-310))


def test_a_length_itself_has_no_curvature_at_zero():
    with pytest.raises(ol.GradientError, match="length of zero"):
        ol.jvp(ol.grad(lambda x: la.norm(x)), (np.zeros(4),), (V,))


def turned(*values):
    return TURN * values @ TURN.T


def projected(a):
    vectors = la.eigh(a)[1][:, :2]
    return np.sum(WEIGHTS * (vectors @ vectors.T))


def ground_state(a):
    values, vectors = la.eigh(a)
    return values[0] + vectors[0, 0] ** 2


def rotation(a):
    left, _, right = la.svd(a)
    return np.sum(WEIGHTS * (left @ right))


SMOOTH_TWICE = [
    *[(lambda a: la.det(a), turned(*values)) for values in [(0, 1, 2, 3), (0, 0, 2, 3), (0,) * 4]],
    (lambda a: la.det(a), np.arange(16.0).reshape(4, 4)),
    (lambda a: la.det(a), np.diag([0.0, 1, 2, 3])),
    (lambda a: np.sum(WEIGHTS * la.eigh(a)[1] ** 2), np.diag([1.0, 2, 3, 5])),
    (lambda a: np.sum(WEIGHTS * la.svd(a)[0] ** 2), np.diag([1.0, 2, 3, 5])),
    (lambda a: np.sum(WEIGHTS * la.cholesky(a)), np.eye(4)),
    (lambda a: np.sum(np.exp(la.eigvalsh(a))), np.eye(4)),
    (lambda a: np.sum(np.exp(la.eigh(a)[0])), turned(1, 1, 2, 2)),
    (lambda a: la.eigvalsh(a)[0], turned(0, 1, 1, 1)),
    (lambda a: np.sum((la.svdvals(a) - 1) ** 2), TURN),
    (lambda a: np.sum(np.log(la.svd(a)[1])), np.eye(4)),
    (lambda a: np.sum(la.svdvals(a[:3]) ** 2), turned(0, 0, 2, 2)),
]


@pytest.mark.parametrize(("f", "a"), SMOOTH_TWICE)
def test_a_smooth_function_of_a_special_matrix_has_two_derivatives(f, a):
    np.testing.assert_allclose(ol.grad(f)(a), expected := by_differences(f, a), 1e-6, 1e-6)
    assert ol.jvp(f, (a,), (HEADING,))[1] == pytest.approx(np.sum(expected * HEADING), 1e-6, 1e-5)
    product = ol.jvp(ol.grad(f), (a,), (HEADING,))[1]
    np.testing.assert_allclose(product, second_differences(f, a, HEADING), 1e-4, 1e-3)


@pytest.mark.parametrize(
    ("f", "a"),
    [
        (projected, turned(1, 1, 2, 2)),
        (ground_state, turned(0, 1, 1, 1)),
        (rotation, np.eye(4)),
        (lambda a: la.svd(a[:, :2])[0][0, 1], WEIGHTS),
        (lambda a: np.sum(la.eigvals(a) ** 2).real, np.eye(4)),
    ],
)
def test_a_function_that_no_choice_of_vectors_changes_has_a_gradient(f, a):
    np.testing.assert_allclose(ol.grad(f)(a), by_differences(f, a), 1e-6, 1e-6)


def test_the_gradient_of_a_determinant_keeps_its_digits_at_any_scale():
    a = np.diag([1e20, 1, 1, 1e-20])
    np.testing.assert_allclose(np.diag(ol.grad(la.det)(a)), [1e-20, 1, 1, 1e20], 1e-13)


def of_matrix(function, a):
    values, vectors = la.eigh(a)
    return vectors * function(values) @ vectors.T


@pytest.mark.parametrize(
    ("f", "a", "cause"),
    [
        (lambda a: la.eigvalsh(a)[0], np.eye(4), "are equal"),
        (lambda a: la.eigh(a)[1][1, 0], np.eye(4), "are equal"),
        (lambda a: np.sum(WEIGHTS * of_matrix(np.exp, a)), np.eye(4), "are equal"),
        (lambda a: np.sum(of_matrix(np.log, a)), np.eye(4), "are equal"),
        (lambda a: of_matrix(np.log, a)[0, 1], np.eye(4), "are equal"),
        (lambda a: la.norm(a, "nuc"), turned(0, 1, 2, 3), "are equal"),
        (lambda a: la.svd(a[:, :2])[0][0, 3], WEIGHTS, "full_matrices"),
        (lambda a: la.eigh(a + 1j * a.T)[1][2, 0].real, WEIGHTS, "phase"),
        (lambda a: la.eigvals(a)[0].real, np.eye(4, k=1), "too few eigenvectors"),
        (lambda a: la.qr(a)[0][0, 3], np.ones((4, 4)), "dependent"),
        (lambda a: np.median(a + 0, overwrite_input=True), WEIGHTS, "overwrite_input="),
        (lambda a: np.quantile(a, a[0, 0] ** 2 / 99, method="hazen"), WEIGHTS, "by q"),
        (lambda a: np.var(a, ddof=a[0, 0]) * np.i0(a[0, 0]), WEIGHTS, "i0"),
        (lambda a: np.sum(a.astype(object)), WEIGHTS, "object"),
        (lambda a: np.random.default_rng(0).gamma(abs(a)).sum(), WEIGHTS, "by its shape"),
        (lambda a: (a.view(np.int64) >> 1).view(float).sum(), WEIGHTS, "reads the bits"),
    ],
)
def test_what_has_no_gradient_is_refused_with_its_line(f, a, cause):
    with pytest.raises(ol.GradientError, match=cause) as caught:
        ol.grad(f)(a)
    assert caught.value.filename == __file__


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.add(x, x, out=np.zeros(4, int)),
        lambda x: np.sum(x, out=np.zeros(2)),
        lambda x: np.average(x, weights=[1, 2]),
        lambda x: np.tensordot(x, x[:3], 1),
        lambda x: np.diff(x, -1),
        lambda x: np.take(x, [9]),
        lambda x: np.pad(x, 1, "unknown"),
        lambda x: la.inv(np.outer(x, [0, 0, 0, 0])),
        lambda x: x.reshape(3),
        lambda x: np.max(x[:0]),
    ],
)
def test_a_bad_call_raises_what_it_does_without_a_gradient(f):
    with pytest.raises((ValueError, TypeError, IndexError)) as plain:
        f(V.copy())
    with pytest.raises(plain.type) as caught:
        ol.vjp(f, V.copy())
    assert str(caught.value) == str(plain.value)


@pytest.mark.parametrize("a", [np.eye(4), turned(1, 1, 2, 3)])
@pytest.mark.parametrize("function", [np.exp, np.log])
def test_equal_values_and_their_vectors_are_refused_from_two_calls_too(function, a):
    def of_matrix(a):
        vectors = la.eigh(a)[1]
        return np.sum(WEIGHTS * ((vectors * function(la.eigvalsh(a))) @ vectors.T))

    with pytest.raises(ol.GradientError, match="are equal"):
        ol.grad(of_matrix)(a)


BYTES = np.array([9, 4, 2, 1], np.uint8)
TRUTHS = np.ones((70, 70), bool)
ON_EDGES = np.array([0.1, 0.2, 0.3, 0.7], np.float32)


def subtracted_at(x):
    np.subtract.at(y := x.copy(), [0, 0, 1, 3], BYTES)
    return y @ x


@pytest.mark.parametrize(
    "f",
    [
        lambda x: np.interp(x, BYTES[::-1] - 1, BYTES).sum(),
        lambda x: np.interp(x, [-2, 0, 1, 3], [True, False, True, False]).sum(),
        lambda x: np.gradient(BYTES, x[0]) @ V + np.gradient(x, BYTES) @ V,
        lambda x: np.polyfit(np.arange(1, 5) * 10**7, x, 3)[-1],
        lambda x: np.histogram(ON_EDGES, 10, (0, 1), weights=x)[0] @ np.arange(10),
        lambda x: np.bincount(np.array([True, False]), x[:2]) @ V[:2],
        lambda x: np.einsum("ij,jk,ikl->", TRUTHS, TRUTHS, x * np.ones((70, 70, 4))) / 1e5,
        subtracted_at,
    ],
)
def test_constants_of_narrow_types_count_as_numpy_counts_them(f):
    value, gradient = ol.value_and_grad(f)(V)
    assert value == f(V)
    assert gradient == pytest.approx(by_differences(f, V), rel=1e-5)


def test_a_cast_that_drops_imaginary_parts_is_refused():
    warns = pytest.warns(np.exceptions.ComplexWarning)
    with warns, pytest.raises(ol.GradientError, match="real dtype="):
        ol.grad(lambda x: np.prod(x * (1 + 1j), dtype=float))(V)


def test_a_resize_in_place_is_refused_with_its_cure():
    def grown(x):
        (y := x * 2).resize(6)
        return y.sum()

    with pytest.raises(ol.GradientError, match=r"(?s)change its size.*resize\(6\).*np\.pad"):
        ol.grad(grown)(V)
