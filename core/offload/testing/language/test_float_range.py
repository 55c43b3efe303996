"""A `math` function of a float32 never makes inf or nan of Python's finite answer."""

import math

import numpy as np
import pytest

from offload.testing.evaluating import assert_same, each


def exponential(x):
    return math.exp(x)


def softmax(x):
    total = 0.0
    for k in range(int(abs(x)) % 3 + 2):
        total += math.exp(x - k)
    return math.exp(x) / total


def log_of_sigmoid(x):
    return math.log(1 / (1 + exponential(-x)))


LOST = {
    "ratio": (lambda x: math.exp(x) / (1 + math.exp(x)), 100),
    "softplus": (lambda x: math.log(1 + exponential(x)), 100),
    "numpy's logarithm": (lambda x: np.log1p(math.exp(x)), 100),
    "product": (lambda x: math.exp(x) * math.exp(x) * 1e-30, 60),
    "softmax": (softmax, 100),
    "softmax that vanishes": (softmax, -120),
    "vanishing sigmoid": (log_of_sigmoid, -100),
    "Gaussian": (lambda x: math.log(math.exp(-0.5 * x * x)), 20),
    "no Gaussian": (lambda x: math.log(math.exp(-0.5 * x * x * x)), -6),
    "hyperbolic": (lambda x: math.sinh(x) / math.cosh(x), -95),
    "gamma": (lambda x: math.gamma(x + 41) / math.gamma(x + 40) if x > 9 else x, 10),
    "power": (lambda x: math.sqrt(math.pow(x, 30)), 100),
    "scaling": (lambda x: math.ldexp(x, int(x)) * 2.0 ** -int(x), 130),
    "clipped": (lambda x: min(math.log(1 + math.exp(x)), 200.0), 100),
    "decision": (lambda x: 1.0 if math.exp(x) / math.exp(x - 1) > 2 else 0.0, 100),
}


@pytest.mark.parametrize("name", LOST)
def test_a_result_that_the_range_spoils_raises_with_the_cure(name):
    work, extreme = LOST[name]
    x = np.float32([0.5, 1.5, -2] * 7)
    np.testing.assert_allclose(each(work, x, dtype=np.float32), list(map(work, x)), rtol=1e-5)
    x[19] = extreme
    assert math.isfinite(work(x[19]))
    with pytest.raises(OverflowError, match=r"leaves the range of float32.*float\(\)") as caught:
        each(work, x, dtype=np.float32)
    assert caught.value.filename.endswith(("test_float_range.py", "evaluating.py"))


def weighted(x):
    total = 1e-9
    for k in range(int(abs(x)) % 3 + 2):
        total += math.exp(-abs(x) * k * k)
    return 1 / total


KEPT = {
    "sigmoid": lambda x: 1 / (1 + math.exp(-x)),
    "swish": lambda x: x / (1 + 0.5 * math.exp(-x)),
    "in float64": lambda x: np.float64(x) / (np.float64(x) ** 2 + math.exp(x)),
    "acceptance": lambda x: min(1.0, 0.5 * math.exp(x)) + (0.3 * math.exp(x) > 0.7),
    "guarded": lambda x: x if x > 20 else math.log1p(math.exp(x)),
    "secant": lambda x: 1 / math.cosh(x) ** 2,
    "weights": weighted,
    "constant": lambda x: math.ldexp(np.float32(-55), 130),
    "converted": lambda x: math.exp(float(x)) / (1 + math.exp(float(x))),
}


@pytest.mark.parametrize("name", KEPT)
def test_what_comes_back_within_range_goes_on_working(name):
    x = np.float32([-300, -100, -1, 0, 2, 89, 100, 300])
    with np.errstate(over="ignore"):
        expected = list(map(KEPT[name], x))
    np.testing.assert_allclose(each(KEPT[name], x), expected, rtol=1e-5, atol=1e-30)


def test_inf_and_nan_stay_where_python_has_no_finite_answer_either():
    x = np.float32([math.nan, math.inf, 1000, -math.inf])
    assert_same(each(LOST["ratio"][0], x), [math.nan] * 3 + [0])
    assert_same(each(exponential, x), [math.nan, math.inf, math.inf, 0])
    assert_same(each(lambda v: 1 / (math.exp(v) - 1), np.float32(0)), [math.inf])
    assert_same(each(lambda v: math.sqrt(1 - math.exp(v)), np.float32(1)), [math.nan])


def test_it_matters_whether_the_array_could_hold_pythons_number():
    assert each(exponential, np.float32(100), dtype=np.float32) == math.inf
    assert each(lambda x: x * math.exp(x), np.float32(100)) == math.inf  # as in NumPy
    with pytest.raises(OverflowError, match="float32"):
        each(exponential, np.float32(100), dtype=np.float64)
    with pytest.raises(OverflowError, match="float16"):
        each(exponential, np.float16(12), dtype=np.float32)


@pytest.mark.parametrize("settings", [{"math": "fast"}, {"checked": False}])
def test_the_options_drop_the_check(settings):
    assert each(exponential, np.float32(100), **settings) == math.inf


def test_numpys_functions_keep_numpys_result():
    assert math.isnan(each(lambda x: np.exp(x) / (1 + np.exp(x)), np.float32(100))[0])
