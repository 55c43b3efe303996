"""NumPy's functions give NumPy's result, whatever the types and the lengths of their arguments."""

import math
import os

import numpy as np
import pytest

import offload as ol

DAYS, HOURS = np.array(["2020-01-02"], "M8[D]"), np.array(["2020-01-02T01"], "M8[h]")
BYTES = np.uint8([200, 3, 250])
compiled = pytest.mark.skipif(
    os.environ.get("OFFLOAD_INTERPRET") == "1", reason="the interpreter calls NumPy's own"
)


def computed(function, *arguments, like, **options):
    @ol.kernel(**options)
    def call(out, *arguments):
        out[...] = function(*arguments)

    call.over(1)(out := np.zeros_like(np.atleast_1d(like)), *arguments)
    return out


CALLS = {
    "narrow count": (lambda x, n: np.repeat(x, n[0]).sum(), np.ones(4), np.uint8([100])),
    "narrow ends": (lambda a: np.linspace(a.max(), a.min(), 4), BYTES),
    "narrow weights": (lambda a: np.average(a, weights=a[::-1]), BYTES),
    "arrays as ends": (lambda a: np.linspace(a, 3 * a, 3), np.array([2.0, 4, 6])),
    "several shifts": (lambda x: np.roll(x, (1, 2)), np.array([1.0, 3])),
    "lines": (lambda m: np.argsort(m, axis=0), np.array([[3.0, 1], [2, 5]])),
    "times of two units": (lambda a, b: np.concatenate((a, b)), DAYS, HOURS),
}


@pytest.mark.parametrize("name", CALLS)
def test_a_call_gives_numpys_result(name):
    function, *arguments = CALLS[name]
    expected = np.atleast_1d(function(*arguments))
    actual = computed(function, *arguments, like=expected)
    if expected.dtype.kind == "f":
        np.testing.assert_allclose(actual, expected, rtol=1e-15)
    else:
        np.testing.assert_array_equal(actual, expected)


@compiled
def test_weights_of_another_shape_are_an_error():
    with pytest.raises(TypeError, match=r"np.average\(\): the weights must have the shape"):
        computed(lambda m: np.average(m, weights=m[0]), np.ones((2, 3)), like=0.0)


@compiled
@pytest.mark.parametrize("dtype", [np.float32, np.float64])
def test_long_sums_do_not_drift(dtype):
    """A plain loop's sum of these is wrong by over fifty times the bound."""

    def sums(x):
        return x.sum(), x.mean(), x[x > 0].sum(), x @ x, x.reshape(2, -1).sum(axis=1)[0], x.std()

    x = np.tile(np.array([293.1, 293.1, 293.7, 293.3], dtype), 25_000)
    values, count = x.tolist(), len(x)
    total = math.fsum(values)
    squares = math.fsum(value * value for value in values)
    spread = math.sqrt(math.fsum((value - total / count) ** 2 for value in values) / count)
    exact = np.array([total, total / count, total, squares, total / 2, spread])
    np.testing.assert_allclose(computed(sums, x, like=exact), exact, rtol=4 * np.finfo(dtype).eps)


def in_blocks(numbers):
    total = block = np.float32(0)
    for count, number in enumerate(numbers, 1):
        block += number
        if count % 32 == 0:
            total, block = total + block, block - ((total + block) - total)
    return total + block


@compiled
def test_strict_sums_have_one_order():
    @ol.kernel(math="strict")
    def add(x, out):
        i = ol.global_id()
        part = x[: 15 + 17 * i]
        out[i] = part.sum(), part @ part

    x = np.random.default_rng(0).normal(1, 3, 400).astype(np.float32)
    add.over(20)(x, out := np.zeros((20, 2), np.float32))
    parts = [x[: 15 + 17 * i] for i in range(20)]
    assert out.tolist() == [[in_blocks(part), in_blocks(part * part)] for part in parts]


def test_a_long_sum_keeps_its_infinity():
    x = np.ones(100)
    x[3] = np.inf
    assert computed(lambda x: x.sum(), x, like=0.0) == np.inf
