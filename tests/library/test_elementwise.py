"""An elementwise function behaves as a ufunc of NumPy does."""

import functools
import math
import pickle

import cloudpickle
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra.numpy import mutually_broadcastable_shapes

import offload as ol

same = functools.partial(np.testing.assert_array_equal, strict=True)


@ol.elementwise
def blend(a, b, weight=2):
    return a * weight - b


@ol.elementwise("(n),(n)->()")
def dot(a, b):
    total = 0.0
    for k in range(len(a)):
        total += a[k] * b[k]
    return total


@settings(max_examples=15, deadline=None, derandomize=True, database=None)
@given(
    mutually_broadcastable_shapes(num_shapes=2, max_dims=6, min_side=0, max_side=3), st.randoms()
)
def test_operands_broadcast_with_any_strides(shapes, random):
    def make(shape):
        data = np.arange(math.prod(shape), dtype="i2")[:: random.choice([1, -1])]
        return data.reshape(shape, order=random.choice("CF"))

    a, b = map(make, shapes.input_shapes)
    same(blend(a, b), a * 2 - b)


def test_axes_that_cannot_merge_are_looped_over():
    a, b = np.arange(24).reshape(2, 1, 3, 1, 4), np.arange(10).reshape(2, 1, 5, 1)
    same(blend(a, b), a * 2 - b)


def test_types_come_from_the_body():
    x = np.arange(5, dtype="f4")
    same(blend(x, 0.5), x * 2 - 0.5)
    same(blend(x, b=np.float64(1), weight=3), x * 3 - np.float64(1))
    assert repr(blend(1, 2)) == "np.int64(0)"
    for actual, expected in zip(
        ol.elementwise(divmod)([7, 9], 4), divmod(np.array([7, 9]), 4), strict=True
    ):
        same(actual, expected)


@pytest.mark.parametrize("place", [np.array, lambda data: ol.device().array(data)])
def test_out_may_overlap_the_inputs(place):
    data = np.arange(300.0)
    x, expected = place(data), data.copy()
    expected[1:] = data[:-1] * 2 - data[:0:-1]
    out = x[1:]
    assert blend(x[:-1], x[:0:-1], out=out) is out
    same(np.asarray(blend(x, x, out=x)), expected)


def test_core_axes():
    a, b = np.arange(24.0).reshape(2, 1, 3, 4), np.arange(20.0).reshape(5, 1, 4)
    same(dot(a, b), np.vecdot(a, b))
    same(dot(a[..., :0], b[..., :0]), np.zeros((2, 5, 3)))
    ends = ol.elementwise("(n)->(k),(n)")(lambda v: ((v[0], v[-1]), v[::-1]))
    same(ends(b)[0], b[..., [0, -1]])
    same(ends(b)[1], b[..., ::-1])
    with pytest.raises(AssertionError, match="3 elements, not 4"):
        ol.elementwise("(n)->(n)")(lambda v: v[int(v[0] >= 0) :])(b)


def test_results_may_be_complex_or_array_expressions():
    x, matrix = np.arange(6, dtype="f4").reshape(2, 3), np.eye(3, dtype="f4")[::-1] * 2
    same(ol.elementwise(lambda a: a * 1j + 1)(x), x * 1j + 1)
    same(ol.elementwise("(m,n),(n)->(m)")(lambda m, v: m @ v)(matrix, x), x @ matrix.T)
    long = np.ones((2, 1 << 17))
    same(ol.elementwise("(n)->(n)")(lambda v: v / np.sum(v))(long), long / (1 << 17))


def test_it_pickles_by_name_or_whole():
    assert pickle.loads(pickle.dumps(ol.elementwise(math.sqrt)))(4.0) == 2
    local = ol.elementwise(lambda x: x + 1)
    assert pickle.loads(cloudpickle.dumps(local))(1) == 2


def test_a_changed_capture_changes_the_type():
    step = 1
    shift = ol.elementwise(lambda x: x + step)
    same(shift([1]), np.array([2]))
    step = 0.5
    same(shift([1]), np.array([1.5]))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda x: blend(x, x[:2]), r"shapes \(4,\) and \(2,\)"),
        (lambda x: blend(x, x, out=x[:2]), r"shape \(4,\), and out= has \(2,\)"),
        (lambda x: blend(x, x, out=x.astype(int)), "float64, which does not fit an out= of int64"),
        (lambda x: blend(x, x, out=np.broadcast_to(x, 4)), "read-only"),
        (lambda x: blend(x, x, out=(x, x)), "out= has 2"),
        (lambda x: blend(x, "text"), "array of numbers"),
        (lambda x: blend(x, x, where=x), "unexpected keyword argument 'where'"),
        (lambda x: blend(x), "lacks its argument 'b'"),
        (lambda x: dot(x, x[:2]), "axis n both 4 and 2"),
        (lambda x: dot(x, 1.0), "too few axes"),
        (lambda x: ol.elementwise(lambda a: None)(x), "must return a number"),
        (lambda x: ol.elementwise("(n)->"), "not a signature"),
        (lambda x: ol.elementwise(x), "function that a kernel can call"),
    ],
)
def test_bad_input_is_refused_with_its_values(call, message):
    with pytest.raises(ol.OffloadError, match=message):
        call(np.arange(4.0))
