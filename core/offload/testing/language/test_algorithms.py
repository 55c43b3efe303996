import numpy as np
import pytest

import offload as ol
from offload.testing.evaluating import assert_same

DTYPES = ["?", "i1", "u2", "i4", "u8", "i8", "f2", "f4", "f8"]


def sample(dtype, size):
    random = np.random.default_rng(size)
    if np.dtype(dtype).kind == "f":
        return random.integers(-2, 3, size).astype(dtype)  # so that sums are exact
    return random.integers(0, 1 << 64, size, np.uint64).astype(dtype)


@pytest.mark.parametrize("dtype", DTYPES)
def test_each_operation_agrees_with_numpy(dtype, size):
    for count in size((1, 255, 4097, 70_001), (1, 300)):
        data = sample(dtype, count)
        for name in ("sum", "min", "max", "cumsum", "sort"):
            actual, expected = getattr(ol, name)(data), getattr(np, name)(data)
            np.testing.assert_array_equal(actual, expected, strict=True)


def test_a_float32_sum_of_sixteen_million_is_accurate(size):
    count = size(1 << 24, 1 << 14)
    for data in (np.random.default_rng(0).random(count, "f4"), np.full(count, 0.1, "f4")):
        assert ol.sum(data) == pytest.approx(data.sum(dtype=np.float64), rel=1e-6)


@pytest.mark.parametrize("dtype", ["f4", "f8"])
def test_sums_of_equal_numbers_lose_as_few_digits_as_numpys(dtype):
    data = np.full(1 << 15, 293.1, dtype)
    exact, bound = float(data[0]) * len(data), 3 * float(np.finfo(dtype).eps)
    by_segments = ol.sum(data, offsets=np.array([0, len(data)]))[0]
    assert [ol.sum(data), by_segments] == pytest.approx([exact] * 2, rel=bound)


def test_nan_and_infinities(size):
    data = np.tile([1, -np.nan, -np.inf, 0, np.nan, np.inf, -1e-320], size(1000, 10))
    assert np.isnan([ol.min(data), ol.max(data), ol.sum(data)]).all()
    assert_same(ol.sort(data), np.sort(data))


@pytest.mark.parametrize("dtype", ["i1", "f4", "u8"])
def test_sort_is_stable_and_carries_values(dtype, size):
    keys = sample(dtype, size(100_000, 500))
    keys[::7] = -0.0
    order = np.argsort(keys, kind="stable")
    sorted_keys, values = ol.sort(keys, np.arange(len(keys)))
    assert (values == order).all()
    assert_same(sorted_keys, keys[order])


def test_arrays_stay_on_their_device(device):
    queue, data = device.queue(), sample("i4", 6000).reshape(60, 100)
    view = queue.device.array(data)[::2, ::-3]
    assert ol.sum(view, on=queue) == data[::2, ::-3].sum()
    running = ol.cumsum(view, on=queue)
    assert running.device is queue.device
    assert (running.numpy() == data[::2, ::-3].cumsum()).all()


def test_empty_and_bad_input():
    empty = np.zeros(0, np.float32)
    assert (ol.sum(empty), len(ol.cumsum(empty)), len(ol.sort(empty))) == (0, 0, 0)
    with pytest.raises(ol.LaunchError, match="empty"):
        ol.min(empty)
    with pytest.raises(ol.LaunchError, match="numbers or durations"):
        ol.sum(np.zeros(3, "M8[s]"))
    with pytest.raises(ol.LaunchError, match="values"):
        ol.sort(np.zeros(3), np.zeros(4))


def test_axes_segments_selection_and_histograms(device):
    data, offsets = sample("f4", 600), [0, 0, 7, 600]
    moved, table, queue = device.array(data), data.reshape(2, 300), device.queue()
    for actual, expected in [
        (ol.argmin(device.array(table), axis=1, on=queue), table.argmin(1)),
        (ol.cumsum(moved, offsets=offsets), np.r_[data[:7].cumsum(), data[7:].cumsum()]),
        (ol.compress(moved, moved, on=queue), data[data != 0]),
        (ol.histogram(moved, 8, (-2, 1), on=queue)[0], np.histogram(data, 8, (-2, 1))[0]),
    ]:
        np.testing.assert_array_equal(actual.numpy(), expected, strict=True)


def damped(x, rate):
    terms = ol.private(3, ol.f32)
    for k in range(3):
        terms[k] = np.exp(-rate * x) if k < x else x * rate
    return terms[int(x) % 3]


def test_an_elementwise_derivative_broadcasts(device):
    x, rate = np.float32([[0], [1.5], [5]]), np.float32([0.5, 2])
    slopes = ol.elementwise(ol.derivative(damped, wrt=1))(device.array(x), rate)
    np.testing.assert_allclose(slopes.numpy(), -x * np.exp(-rate * x), rtol=1e-5)
