"""Derivatives at the points where following the code would give another value."""

import cmath
import math

import numpy as np
from numpy import linalg

import offload as ol


@ol.kernel
def _at_each(function, points, out):
    i = ol.global_id()
    out[i] = function(points[i])


def assert_slopes(function, points, wanted, rtol=1e-12):
    got = np.zeros_like(wanted := np.asarray(wanted) * 1.0)
    _at_each.over(len(points))(ol.derivative(function), np.asarray(points), got)
    np.testing.assert_allclose(got, wanted, rtol)


def test_a_root_of_a_constant_zero_adds_nothing():
    def function(x):
        return np.sqrt(np.array([x, 0.0])).sum() + (np.array([x, 0.0]) ** 0.5).sum()

    assert_slopes(function, [4.0, 0.25], [0.5, 2])


def test_a_tie_follows_the_side_that_is_taken():
    def function(x):
        return max(x, 3 * x), min(3 * x, x), abs(x), x if x > 0 else 5 * x

    assert_slopes(function, [0.0, -1.0], [[1, 3, 1, 5], [1, 3, -1, 5]])


def test_a_second_derivative_keeps_its_digits_near_zero():
    x = np.float32([1e-20, -1e-6, 0.5, 12])
    wide = x.astype(float)
    assert_slopes(ol.derivative(math.tanh), x, -2 * np.tanh(wide) / np.cosh(wide) ** 2, 1e-5)


def test_a_complex_result_at_zero():
    def function(x):
        return cmath.exp(1j * x) + cmath.atan(complex(x, 2 * x))

    assert_slopes(function, [0.0], [1 + 3j])


def test_a_determinant_where_the_matrix_is_singular():
    def function(x):
        return linalg.det(np.array([[x, 1.0], [x * x, 2.0]]))

    assert_slopes(function, [0.0, 2.0, 3.0], [2, -2, -4])


def test_eigenvectors_of_a_diagonal_matrix():
    def function(x):
        vectors = linalg.eigh(np.array([[1.0, x], [x, 3.0]])).eigenvectors
        return vectors[1, 0] / vectors[0, 0]

    assert_slopes(function, [0.0], [-0.5])


def test_a_float32_that_is_pythons_number_on_one_path():
    def clipped(x):
        square = 0.1 if x < 0 else x * x
        return square, ol.derivative(math.exp)(square)

    def rounded(x):
        return float(x) / 3 if x < 0 else np.float32(x)

    assert_slopes(clipped, np.float32([-1, 0.5]), [[0, 0], [1, math.exp(0.25)]], 1e-6)
    assert_slopes(rounded, [-1.0, 0.5], [1 / 3, 1])
