import math

import numpy as np
import pytest

import offload as ol
from offload.testing.evaluating import assert_same, each, keeping_subnormals

accuracy = pytest.importorskip("offload.testing.accuracy", reason="needs mpmath: the testing extra")

FLOATS = pytest.mark.parametrize("dtype", [np.float32, np.float64])
NUMPY_NAMES = {"pow": "power"} | {
    f"a{name}": f"arc{name}" for name in ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
}
EXACT = [
    *("floor", "ceil", "trunc", "rint", "fabs", "sign", "signbit", "isnan", "isinf", "isfinite"),
    *("copysign", "nextafter", "remainder", "floor_divide", "square"),
]


def special_arguments(dtype, count):
    info = np.finfo(dtype)
    sizes = [0, info.smallest_subnormal, info.tiny, 0.5, 1, 2, 2.5, 3, 1e20, info.max, np.inf]
    values = np.array([*sizes, *(-np.array(sizes, dtype)), np.nan], dtype)
    return [column.ravel() for column in np.meshgrid(*[values] * count)]


@FLOATS
@pytest.mark.parametrize("name", accuracy.FUNCTIONS)
def test_errors_stay_within_the_bound(name, dtype, size):
    function = accuracy.FUNCTIONS[name]
    assert accuracy.greatest_error(function, dtype, size(800, 160), math="strict") <= function.bound


@FLOATS
@pytest.mark.parametrize("name", accuracy.FUNCTIONS)
def test_strict_mode_gives_the_hosts_bits(name, dtype, size):
    function = accuracy.FUNCTIONS[name]
    columns = accuracy.samples(function, dtype, size(4000, 160))
    ours, hosts = (
        each(function.ours, *columns, dtype=dtype, math="strict", on=on) for on in (None, "host")
    )
    assert_same(ours, hosts)


@FLOATS
@pytest.mark.parametrize("name", sorted(accuracy.FUNCTIONS.keys() - {"fma"}))
def test_special_values_are_the_c_librarys(name, dtype):
    function = accuracy.FUNCTIONS[name]
    arguments = special_arguments(dtype, len(function.busy))
    reference = getattr(np, NUMPY_NAMES.get(name, name), None) or np.vectorize(function.ours)
    with np.errstate(all="ignore"):
        expected = reference(*(column.astype(float) for column in arguments)).astype(dtype)
    actual, info = each(function.ours, *arguments, dtype=dtype, math="strict"), np.finfo(dtype)
    np.testing.assert_allclose(actual, expected, rtol=4 * info.eps, atol=info.smallest_subnormal)
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


@FLOATS
def test_powers_with_a_shorter_way_are_as_good(dtype):
    exponents, info = [2, 3, 4, 1, -1, 0.5, 1.5, -0.5, -1.5], np.finfo(dtype)
    spread = 2.0 ** np.linspace(info.minexp - 9, info.maxexp - 1, 200)
    sizes = np.concatenate([*special_arguments(dtype, 1), spread], dtype=dtype)
    x, y = (column.ravel() for column in np.meshgrid(sizes, np.array(exponents, dtype)))
    with np.errstate(all="ignore"):
        expected = np.power(x.astype(float), y.astype(float)).astype(dtype)
    actual = each(lambda x, y: x**y, x, y, dtype=dtype, math="strict")
    np.testing.assert_allclose(
        actual, expected, rtol=2 * info.eps, atol=2 * info.smallest_subnormal
    )
    assert (np.signbit(actual) == np.signbit(expected))[~np.isnan(expected)].all()


@FLOATS
@pytest.mark.parametrize("name", EXACT)
def test_rounding_and_classification_are_numpys(name, dtype):
    function, mode = getattr(np, name), keeping_subnormals(dtype)
    arguments = special_arguments(dtype, function.nin)
    with np.errstate(all="ignore"):
        assert_same(each(function, *arguments, dtype=dtype, math=mode), function(*arguments))


def mixture(x):
    waves = math.sin(x) * np.tan(x * 1e9) + np.arctan2(x, 0.3) + math.erf(x) * math.exp(x)
    return waves + abs(x) ** x + np.log1p(x * x) + np.cbrt(x) * math.tanh(x)


@FLOATS
def test_strict_mode_gives_the_same_bits_as_the_hosts_at_every_width(dtype, size):
    x = np.random.default_rng(0).normal(0, 3, size(1000, 100)).astype(dtype)
    ours = each(mixture, x, dtype=dtype, math="strict")
    for options in ({}, {"cpu": "baseline"}, {"lanes": 1}):
        assert_same(
            ours, each(mixture, x, dtype=dtype, math="strict", on="host", options={"host": options})
        )


@pytest.mark.parametrize("math_mode", ["default", "strict", "fast"])
def test_every_mode_computes_the_same_function(math_mode):
    x = np.linspace(0.1, 3, 40)
    actual = each(lambda x: math.log(x, 3) / math.hypot(x, 2, 1) + np.cosh(x), x, math=math_mode)
    assert actual == pytest.approx(np.log(x) / np.log(3) / np.sqrt(x**2 + 5) + np.cosh(x), 1e-14)


def test_fast_float32_is_near_the_precise_functions():
    def every(x, y):
        logarithms = np.log(x), np.log2(x), np.log10(x)
        powers = x**y, (-x) ** np.floor(y), (-x) ** 2, np.exp(y), np.exp2(y), np.sqrt(x), y / x
        return *logarithms, *powers, np.sin(y), np.cos(y), np.tan(0.25 * y)

    @ol.kernel(math="fast")
    def run(x, y, out):
        for k, value in enumerate(every(x[ol.global_id()], y[ol.global_id()])):
            out[k, ol.global_id()] = value

    x, y = np.linspace((0.1, -3), (9, 3), 41, dtype="f4").T.copy()
    run.over(41)(x, y, out := np.zeros((13, 41), "f4"))
    assert out == pytest.approx(np.array(every(x, y)), rel=1e-3, abs=1e-3)


def test_a_math_function_keeps_its_arguments_type():
    assert each(lambda x: math.sqrt(x), np.float32(2)) == np.float32(2) ** 0.5
    assert each(lambda x: math.exp(x), np.float16(1)) == np.float16(math.e)
    assert each(lambda x: math.floor(x) << 1, np.float32(-2.5)) == -6
