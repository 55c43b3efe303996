"""Conversions and stores give what Python and NumPy give, and raise what they raise."""

import math
import warnings

import numpy as np
import pytest

import offload as ol
from offload.testing.evaluating import each

REALS = [0.0, -0.9, -1.0, 127.9, 128.0, -128.9, 255.9, 256.0, 300.5, 2.0**31, -(2.0**31), 2.0**32]
REALS += [2.0**63, -(2.0**63), 2.0**62, 1e30, math.inf, -math.inf, math.nan]
WHOLES = [0, -1, 127, 128, -128, -129, 255, 256, 2**31, -(2**31), 2**32, 2**63 - 1, -(2**63)]


def outcome(function, *args):
    """NumPy warns of a cast whose value depends on the machine. A kernel raises there."""
    with warnings.catch_warnings():
        warnings.simplefilter("error")
        try:
            return function(*args)
        except RuntimeWarning:
            return ValueError if math.isnan(args[-1]) else OverflowError
        except (ValueError, OverflowError) as error:
            return type(error)


def compare(run, values, expected):
    is_error = np.array([isinstance(result, type) for result in expected])
    assert run(values[~is_error]).tolist() == [e for e in expected if not isinstance(e, type)]
    for value, error in zip(values, expected, strict=True):
        if isinstance(error, type):
            with pytest.raises(error) as caught:
                run(np.array([0] * 18 + [value], values.dtype))
            assert caught.value.filename.endswith(("test_conversions.py", "evaluating.py"))


@pytest.mark.parametrize("dtype", [np.float32, np.float64])
@pytest.mark.parametrize("whole", [int, round, math.floor, math.ceil])
def test_a_python_int_of_a_float(whole, dtype):
    values = np.array(REALS, dtype)
    expected = [outcome(lambda x: int(np.int64(whole(x))), value) for value in values]
    compare(lambda x: each(lambda v: whole(v), x, dtype=int), values, expected)


def test_nan_is_no_index():
    @ol.kernel
    def count(x, counts):
        ol.atomic_add(counts, int(x[ol.global_id()] * 10), 1)

    x, counts = np.full(40, 0.55), np.zeros(10, np.int32)
    count.over(40)(x, counts)
    assert counts[5] == 40
    x[21] = math.nan
    with pytest.raises(ValueError, match="cannot convert nan"):
        count.over(40)(x, counts)


def test_a_conversion_that_is_guarded_does_not_raise():
    values = np.array([1.5, math.nan, math.inf, -2.5] * 8)
    assert each(lambda x: int(x) if math.isfinite(x) else 7, values).tolist() == [1, 7, 7, -2] * 8


def store(kind, dtype, value):
    out = np.zeros(1, dtype)
    out[0] = kind(value)
    return out[0]


def convert(kind, dtype, value):
    return dtype(kind(value))


@pytest.mark.parametrize("way", [store, convert])
@pytest.mark.parametrize("dtype", [np.int8, np.uint8, np.int32])
@pytest.mark.parametrize("kind", [int, np.int64, float, np.float32])
def test_stores_and_conversions_refuse_what_numpy_refuses(kind, dtype, way):
    values = np.array(WHOLES if kind in (int, np.int64) else REALS, kind)
    expected = [outcome(way, kind, dtype, value) for value in values]
    compare(lambda x: each(lambda v: way(kind, dtype, v), x, dtype=int), values, expected)


PAIR = np.dtype([("small", np.int8), ("large", np.int64)])


def to_a_slice(a, pairs, n):
    a[1:] = n


def by_a_mask(a, pairs, n):
    a[a == 0] = n


def as_items(a, pairs, n):
    a[:2] = [0, n]


def as_a_record(a, pairs, n):
    pairs[0] = (n, n)


def to_a_field(a, pairs, n):
    pairs[0]["small"] = n


def by_an_update(a, pairs, n):
    a[0] += np.int64(n)


@pytest.mark.parametrize(
    "work", [to_a_slice, by_a_mask, as_items, as_a_record, to_a_field, by_an_update]
)
def test_every_kind_of_store_checks_a_number(work):
    got, expected = ([np.zeros(3, np.int8), np.zeros(1, PAIR)] for _ in range(2))
    ol.kernel(work).over(1)(*got, 100)
    work(*expected, 100)
    assert [array.tolist() for array in got] == [array.tolist() for array in expected]
    with pytest.raises(OverflowError, match="300 does not fit int8"):
        ol.kernel(work).over(1)(np.zeros(3, np.int8), np.zeros(1, PAIR), 300)


def test_an_array_is_cast_with_no_check():
    @ol.kernel
    def copy(narrow, wide):
        narrow[:] = wide

    copy.over(1)(narrow := np.zeros(2, np.int8), np.array([300, -300]))
    assert narrow.tolist() == [44, -44]


def test_an_atomic_maximum_refuses_what_a_store_refuses_and_a_sum_may_count_down():
    @ol.kernel
    def update(a, n):
        ol.atomic_add(a, 0, -1)
        ol.atomic_max(a, 1, n)

    update.over(1)(a := np.uint32([5, 5]), 300)
    assert a.tolist() == [4, 300]
    with pytest.raises(OverflowError, match="-1 does not fit uint32"):
        update.over(1)(a, -1)


@pytest.mark.parametrize(
    ("update", "value", "error"),
    [
        (lambda a, v: ol.atomic_add(a, 0, v), math.nan, ValueError),
        (lambda a, v: ol.atomic_exchange(a, 0, v), 300, OverflowError),
        (lambda a, v: ol.atomic_cas(a, 0, 5, v), 300, OverflowError),
    ],
)
def test_an_atomic_stores_no_number_that_does_not_fit(update, value, error):
    @ol.kernel
    def run(update, a, v):
        update(a, v)

    with pytest.raises(error):
        run.over(1)(update, np.int8([5, 5, 5, 5]), value)


def test_an_unchecked_kernel_saturates():
    got = each(lambda x: np.int8(x), [300.0, -math.inf, math.nan], checked=False)
    assert got.tolist() == [127, -128, 0]
