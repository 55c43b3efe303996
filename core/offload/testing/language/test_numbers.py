"""Operators and conversions against NumPy's scalars, and the five exceptions to them."""

import itertools
import math
import operator

import numpy as np
import pytest

import offload as ol
from offload.testing.evaluating import assert_same, each

OPERATORS = tuple(
    getattr(operator, name)
    for name in ("add", "sub", "mul", "truediv", "floordiv", "mod", "lt", "eq", "ge")
)
PAIRS = ["i1 i1", "u1 i1", "i4 u4", "i8 u8", "u8 u8", "i8 i8", "f2 f2", "f2 i2", "f4 i4", "f4 f8"]


def edges(dtype):
    if np.dtype(dtype).kind == "f":
        info = np.finfo(dtype)
        values = [-0.0, 0.1, -2.5, 3, np.inf, np.nan, info.max, info.smallest_subnormal]
    else:
        info = np.iinfo(dtype)
        values = [info.min or 2, info.max, info.max - 1, 1, 7, max(info.min, -1) or 3]
    return np.array(values, dtype)


@ol.kernel(math="strict", overflow="wrap")
def tabulate(functions, left, right, outs):
    i = ol.global_id()
    store(functions, left[i], right[i], outs, i)


def store(functions, a, b, outs, i):
    outs[0][i], outs[1][i] = functions[0](a, b), functions[1](a, b)
    outs[2][i] = functions[2](a, b)


def compare_with_numpy(functions, left, right):
    left, right = (side.ravel() for side in np.meshgrid(left, right))
    for first in range(0, len(functions), 3):
        three = functions[first : first + 3]
        with np.errstate(all="ignore"):
            expected = [np.array(list(map(function, left, right))) for function in three]
        outs = tuple(map(np.empty_like, expected))
        tabulate.over(len(left))(three, left, right, outs)
        for out, values in zip(outs, expected, strict=True):
            assert_same(out, values)


@pytest.mark.parametrize("pair", PAIRS)
def test_arithmetic_is_numpys(pair):
    compare_with_numpy(OPERATORS, *map(edges, pair.split()))


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u8"])
def test_shifts_and_powers_are_numpys(dtype):
    functions = (operator.lshift, operator.rshift, operator.pow)
    compare_with_numpy(functions, edges(dtype), np.array([0, 1, 7, 8, 31, 32, 64, 100], dtype))


def test_builtins_are_pythons():
    def mixed(a, b):
        whole, rest = divmod(a, b)
        return min(a, b, 2) + max((a, b)) * abs(rest) + whole**2 + (0 < a <= b != 3)

    pairs = np.array(list(itertools.product(range(-4, 5), (-3, 2, 3))))
    assert each(mixed, *pairs.T).tolist() == [mixed(a, b) for a, b in pairs]


def test_min_and_max_keep_pythons_order_with_nan():
    assert_same(each(lambda a, b: min(a, b), [np.nan, 1], [1, np.nan]), [np.nan, 1])
    assert_same(each(lambda a, b: max(a, b), [0.0, -0.0], [-0.0, 0.0]), [0.0, -0.0])


def test_a_sum_that_starts_as_a_python_float_is_in_its_terms_type():
    def total(x):
        acc = 0.0
        for _ in range(10):
            acc += x
        return acc

    assert each(total, np.float32(0.1)) == total(np.float32(0.1)) != total(0.1)


def test_weak_integers_wrap_at_64_bits_if_told_to():
    assert each(lambda x: int(x) * 4 + 1, 2**62, dtype=np.int64, overflow="wrap") == 1


def test_a_weak_integer_must_fit_the_type_that_it_meets():
    with pytest.raises(ol.CompileError, match="300 does not fit int8"):
        each(lambda x: x + 300, np.int8(1))
    with pytest.raises(OverflowError, match="300"):
        each(lambda x, y: x + int(y), np.int8(1), 300)
    assert each(lambda x: x < 300, np.int8(1)) == 1
    assert each(lambda x: x / 300, np.int8(3)) == 0.01


def test_floats_never_raise():
    assert_same(each(lambda x: 1.0 / float(x), [0, -0.0]), [np.inf, -np.inf])
    assert_same(each(lambda x: math.sqrt(x) + math.log(x), [-1.0, 0.0]), [np.nan, -np.inf])


@pytest.mark.parametrize("dtype", ["i1", "u1", "i4", "u4", "i8", "u8"])
def test_an_unchecked_store_truncates_and_saturates(dtype):
    info = np.iinfo(dtype)
    stored = each(lambda x: x, [np.nan, np.inf, -1e30, 2.9, -0.9], dtype=dtype, checked=False)
    assert stored.tolist() == [0, info.max, info.min, 2, 0]
    assert each(lambda x: x, -1, dtype=dtype, checked=False) == np.array(-1).astype(dtype)


def test_float16_converts_exactly():
    every = np.arange(0, 1 << 16, 61, dtype=np.uint16).view(np.float16)
    assert_same(each(lambda x: x, every, dtype=np.float32), every)
    ties = np.array([1 + 2**-11, 1 + 2**-11 + 2**-40, 65519.99, 65520, 2**-25, 1.5 * 2**-24])
    with np.errstate(over="ignore"):
        assert_same(each(lambda x: x, ties, dtype=np.float16), ties)


@pytest.mark.parametrize("dtype", ["u1", "i2", "i4", "u8"])
def test_bit_counts(dtype):
    values, bits = np.append(edges(dtype), np.array([0, 40], dtype)), 8 * np.dtype(dtype).itemsize
    digits = [f"{int(value) % (1 << bits):0{bits}b}" for value in values]
    assert each(ol.popcount, values).tolist() == [d.count("1") for d in digits]
    assert each(ol.leading_zeros, values).tolist() == [bits - len(d.lstrip("0")) for d in digits]
    assert each(ol.trailing_zeros, values).tolist() == [bits - len(d.rstrip("0")) for d in digits]


def test_bit_casts():
    assert each(lambda x: ol.bitcast(x, ol.u32), np.float32(-2)) == 0xC0000000
    assert each(lambda x: x.view(np.float16), np.uint16(0x3C00)) == 1


def test_strict_math_never_fuses_and_fma_always_does():
    x = np.float32(1 + 2**-12)
    assert each(lambda x: x * x - 1, x, math="strict") == 2**-11
    assert each(lambda x: ol.fma(x, x, -1.0), x, math="strict") == 2**-11 + 2**-24
    assert each(lambda x: x * x - 1, x)[0] in (2**-11, 2**-11 + 2**-24)
