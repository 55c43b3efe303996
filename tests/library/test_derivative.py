"""Derivatives against their closed forms. tests/partners compares every math function with JAX."""

import math
import pickle
from typing import NamedTuple

import numpy as np
import pytest

import offload as ol
from offload_compiler import ir
from offload_compiler.passes import differentiate


def root(x):
    guess = x
    while abs(guess * guess - x) > 1e-14 * x:
        guess = (guess + x / guess) / 2
    return guess


def powers(x, count):
    old, new = ol.private(2, ol.f64), ol.private(2, ol.f64)
    old[0], old[1] = 1, 0
    for _ in range(count):
        new[0], new[1] = old[0] * x, old[1] + old[0]
        old, new = new, old
    return old


class Line(NamedTuple):
    slope: float
    height: float


def misfit(line, points):
    total = 0.0
    for k in range(len(points)):
        total += (line.slope * k + line.height - points[k]) ** 2
    return total


def test_it_follows_a_loop_of_unknown_length():
    assert ol.derivative(root)(9) == pytest.approx(1 / 6, 1e-13)


def test_it_follows_private_arrays_that_are_swapped_and_returned():
    assert ol.derivative(powers)(2.0, count=4).tolist() == [4 * 2**3, 1 + 2 * 2 + 3 * 2**2]


def test_by_a_tuple_it_is_the_gradient():
    assert ol.derivative(misfit)(Line(1.0, 0), np.array([1.0, 3, 2])) == Line(-4, -6)


def test_it_nests_without_confusing_the_variables():
    def outer(x):
        return x * ol.derivative(plus, wrt=1)(x, 1.0)

    assert ol.derivative(outer)(5.0) == 1
    third = ol.derivative(ol.derivative(ol.derivative(math.sin)))
    assert pickle.loads(pickle.dumps(third))(0.5) == pytest.approx(-math.cos(0.5))


def plus(x, y):
    return x + y


def test_what_does_not_depend_on_the_argument_adds_no_nan():
    assert ol.derivative(lambda x, y: (x**2 + math.sqrt(y), int(x)))(-3.0, 0.0) == (-6, 0)


def test_a_smooth_zero_outweighs_the_infinite_slope_of_a_root():
    def function(x, weight):
        return x * math.sqrt(abs(x)) + 2 * x, weight * np.cbrt(x), math.sqrt(x) * math.sqrt(x)

    assert ol.derivative(function)(4.0, 0.0) == (5, 0, 1)
    np.testing.assert_equal(ol.derivative(function)(0.0, 0.0), (2, 0, math.nan))


def test_each_operation_on_floats_has_a_rule():
    ruled = {*differentiate.LINEAR, *differentiate.STEPS, *differentiate.FACTORS, "div", "sqrt"}
    on_floats = {
        name
        for name, row in ir.OPS.items()
        if row.signature[-1] in "FN" and row.scope is ir.Scope.FUNCTION
    }
    # Estimates are found only inside the math functions, which have rules of their own.
    estimates = {name for name in on_floats if name.endswith("_estimate")}
    assert on_floats - ruled - differentiate.CHOICES.keys() == estimates


def writes(x, out):
    out[0] = x
    return out[0]


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: ol.derivative(writes)(1.0, np.zeros(1)), "array from outside"),
        (lambda: ol.derivative(lambda x: ol.bitcast(x, ol.i64) * 1.0)(1.0), "reads the bits"),
        (lambda: ol.derivative(root)(np.ones(3)), "not by a 1-D array"),
        (lambda: ol.derivative(root, 1), "wrt=1 is too large"),
        (lambda: ol.derivative(root, "x"), "position of an argument"),
        (lambda: ol.derivative(3), "not 3"),
    ],
)
def test_what_has_no_derivative_is_refused(call, message):
    with pytest.raises(ol.CompileError, match=message):
        call()


@pytest.mark.parametrize(
    "function",
    [
        lambda x: math.gamma(x) + math.lgamma(x - 3.25),
        lambda x: np.sinc(x - 2) + np.logaddexp(x, 2.0),
        lambda x: np.linalg.norm(np.linalg.inv(np.array([[x, 1], [2, x * x]])) @ np.ones(2)),
        lambda x: sum([abs(complex(x, k) / (1 + 1j * x)) for k in range(3)]),
    ],
)
def test_special_functions_and_arrays_agree_with_differences(function):
    for x in (2.0, 2.01, 0.6):
        slope = (function(x + 1e-6) - function(x - 1e-6)) / 2e-6
        assert ol.derivative(function)(x) == pytest.approx(slope, rel=1e-6)
