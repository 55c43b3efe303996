"""Operations on whole arrays, on random cases. The kernels run even where NumPy would serve."""

import functools
import itertools
import math

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import offload as ol

DTYPES = ["?", "i1", "u2", "i4", "u8", "i8", "f2", "f4", "f8"]
SEEDS = st.integers(0, 1 << 32).map(np.random.default_rng)
CASES = settings(max_examples=10, deadline=None, derandomize=True, database=None)
SHAPES = [(1,), (17,), (129,), (4500,), (3, 700), (700, 3), (40, 2, 19), (2, 1, 3, 2, 5)]

same = functools.partial(np.testing.assert_array_equal, strict=True)


@pytest.fixture(scope="module")
def queued():
    """Calls an operation with Arrays on a queue, where NumPy cannot stand in."""

    def call(operation, *args, **options):
        moved = (queue.device.array(a) if isinstance(a, np.ndarray) else a for a in args)
        result = operation(*moved, **options, on=queue)
        if isinstance(result, tuple):
            return tuple(each.numpy() for each in result)
        return result.numpy() if isinstance(result, ol.Array) else result

    with ol.init():  # or the session would last until exit, and later tests would share it
        queue = ol.device("host").queue()
        yield call


def sample(random, dtype, shape):
    """With ties. Floats are whole, so that sums are exact, and at times not finite."""
    if np.dtype(dtype).kind != "f":
        return random.choice(random.integers(0, 1 << 64, 40, np.uint64), shape).astype(dtype)
    special = [np.nan, np.inf, -np.inf, -0.0][: random.integers(5)]
    return random.choice([*range(-2, 3)] * 60 + special, shape).astype(dtype)


def some_offsets(random, length):
    cuts = random.integers(0, length + 1, random.choice([0, 3, length]))
    return np.sort([0, *cuts, *cuts[:1], length])


def pieces(data, offsets):
    return [data[start:stop] for start, stop in itertools.pairwise(offsets)]


@pytest.mark.parametrize(
    ("name", "dtype"),
    [("sum", "f2"), ("min", "?"), ("argmin", "f8")],
)
@CASES
@given(SEEDS)
def test_reductions_along_an_axis(queued, name, dtype, random):
    data = sample(random, dtype, SHAPES[random.integers(len(SHAPES))])
    for axis in (None, *range(-1, data.ndim - 1)):
        with np.errstate(all="ignore"):
            same(queued(getattr(ol, name), data, axis=axis), getattr(np, name)(data, axis=axis))


@pytest.mark.parametrize("dtype", DTYPES)
@CASES
@given(SEEDS)
def test_segments(dtype, random):
    data = sample(random, dtype, random.choice([0, 40, 900]))
    offsets = some_offsets(random, len(data))
    parts = pieces(data, offsets)
    with np.errstate(all="ignore"):
        same(ol.sum(data, offsets=offsets), np.array([p.sum() for p in parts]))
    found = [p.argmax() if len(p) else -1 for p in parts]
    same(ol.argmax(data, offsets=offsets, empty=-1), np.array(found))


@CASES
@given(SEEDS)
def test_segments_are_sorted_and_scanned(random):
    data = sample(random, "f4", random.choice([0, 40, 900]))
    offsets = some_offsets(random, len(data))
    for ours, theirs in [
        (ol.argsort, lambda p: p.argsort(kind="stable")),
        (ol.sort, np.sort),
        (ol.cumsum, np.cumsum),
    ]:
        with np.errstate(all="ignore"):
            expected = np.concatenate([theirs(p) for p in pieces(data, offsets)])
        same(ours(data, offsets=offsets), expected)
    least = [p.min(initial=1) for p in pieces(data, offsets)]
    same(ol.min(data, offsets=offsets, initial=1), np.array(least))


def compose(f, g):
    """Of maps x -> a * x + b, with a and b in 16 bits each. It does not commute."""
    a, b, c, d = f >> 16, f & 0xFFFF, g >> 16, g & 0xFFFF
    return (a * c & 0xFFFF) << 16 | (b * c + d) & 0xFFFF


@CASES
@given(SEEDS)
def test_any_associative_function_keeps_its_order(random):
    data = random.integers(0, 1 << 32, SHAPES[random.integers(len(SHAPES))]) | 1 << 16
    op = np.frompyfunc(compose, 2, 1)
    for axis in range(data.ndim):
        running = op.accumulate(data.astype(object), axis).astype(np.int64)
        same(ol.scan(compose, data, axis=axis), running)
        same(ol.reduce(compose, data, 77777, axis=axis), compose(77777, running.take(-1, axis)))
    flat, offsets = data.ravel(), some_offsets(random, data.size)
    expected = [functools.reduce(compose, p.tolist(), 77777) for p in pieces(flat, offsets)]
    same(ol.reduce(compose, flat, 77777, offsets=offsets), np.array(expected))


def test_the_function_decides_the_type():
    same(ol.reduce(math.hypot, np.array([3, 4], "i1"), 0), np.float64(5))
    same(ol.scan(max, np.array([1, 3, 2], "u1")), np.array([1, 3, 3], "u1"))


def test_several_axes_and_any_strides(queued):
    data = sample(np.random.default_rng(0), "i1", (30, 40, 50))
    for view, axis in itertools.product([data, data.T, data[::-1, :, ::2]], [(0, 2), (1, 2), None]):
        same(ol.sum(view, axis=axis), view.sum(axis))
    same(queued(ol.sum, data, axis=(0, 2)), data.sum((0, 2)))
    same(queued(ol.sum, data[:, :0], axis=1), data[:, :0].sum(1))


@pytest.mark.parametrize("dtype", ["i1", "f8"])
def test_long_sorts_are_stable(dtype):
    random = np.random.default_rng(1)
    ties = sample(random, dtype, 280_000)
    close = (random.integers(1 << 20, size=len(ties)) * 2.0**-52 + 1).astype(dtype)
    for keys in (ties, np.where(random.random(len(ties)) < 0.9, close, ties)):
        order = keys.argsort(kind="stable")
        same(ol.argsort(keys), order)
        assert ol.sort(keys).tobytes() == keys[order].tobytes()


@pytest.mark.parametrize("threads", [3, 5])
def test_threads_share_a_sort(threads, python):
    python(
        """
        import numpy as np, offload as ol
        keys = np.random.default_rng(0).normal(size=700_000).astype("f4").round(2)
        keys[::9] = -np.nan
        assert ol.sort(keys).tobytes() == np.sort(keys, kind="stable").tobytes()
        """,
        OFFLOAD_THREADS=threads,
    )


@pytest.mark.parametrize("dtype", ["?", "f4"])
@CASES
@given(SEEDS)
def test_selection(queued, dtype, random):
    shape = SHAPES[random.integers(len(SHAPES))]
    mask = sample(random, dtype, shape)
    mask[random.random(shape) < random.choice([0, 0.5, 0.99, 1])] = 0
    data = random.random(shape)
    same(queued(ol.compress, mask, data), data[mask != 0])
    same(queued(ol.nonzero, mask), mask.nonzero())
    line = mask.reshape(shape[0], -1)[:, 0]
    same(queued(ol.compress, line, data, axis=0), data.compress(line, 0))


@pytest.mark.parametrize("dtype", ["i1", "f2", "f4", "f8"])
@CASES
@given(SEEDS)
def test_histograms_agree_at_the_edges_of_bins(dtype, random):
    bins, limits = int(random.integers(1, 60)), (random.random(), 9 + random.random())
    edges = np.histogram_bin_edges(np.zeros(0, dtype), bins, limits)
    near = [
        edges,
        np.nextafter(edges, np.inf),
        np.nextafter(edges, -np.inf),
        random.random(99) * 12,
    ]
    data = np.concatenate(near).astype(dtype)
    for options in ((bins, limits), (bins, None), (edges**2, None)):
        for actual, expected in zip(
            ol.histogram(data, *options), np.histogram(data, *options), strict=True
        ):
            same(actual, expected)


def test_histograms_take_weights_and_skip_nan(queued):
    random = np.random.default_rng(2)
    data, weights = random.normal(size=100_000), random.integers(9, size=100_000).astype("f4")
    data[::50], data[1::50] = np.nan, np.inf
    expected = np.histogram(data, 30, (-2, 2), weights=weights)[0]
    same(ol.histogram(data, 30, (-2, 2), weights)[0], expected)
    same(queued(ol.histogram, data, 30, (-2, 2), weights)[0], expected)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda a: ol.sum(a, axis=1), r"axis=1 on the shape \(4,\)"),
        (lambda a: ol.argmin(a, axis=(0,)), "one integer"),
        (lambda a: ol.sum(a, axis=0, offsets=[0, 4]), "not both"),
        (lambda a: ol.sum(a, offsets=[0, 3, 2]), r"offsets\[1\] is 3 and the next is 2"),
        (lambda a: ol.sum(a, offsets=[0, 5]), "length, 4; these run from 0 to 5"),
        (lambda a: ol.sum(a, offsets=[0.0, 4.0]), "not float64"),
        (lambda a: ol.sort(a, offsets=[1, 4]), "from 1 to 4"),
        (lambda a: ol.max(a, offsets=[0, 4, 4]), "segment 1 is empty.*initial="),
        (lambda a: ol.argmax(a[:0]), "empty"),
        (lambda a: ol.min(a, initial=0.5), "int64 can hold, not 0.5"),
        (lambda a: ol.argsort(a.reshape(2, 2)), r"shape \(2, 2\)"),
        (lambda a: ol.compress(a[:3], a), r"shape \(4,\), not \(3,\)"),
        (lambda a: ol.histogram(a, 0, (0, 1)), "bins=0"),
        (lambda a: ol.histogram(a, 3, (1, 0)), r"range=\(1, 0\)"),
        (lambda a: ol.histogram(a, 3, (0, 1), a[:2]), r"\(4,\), not \(2,\)"),
        (lambda a: ol.reduce(a, a, 0), "function of two values"),
        (lambda a: ol.scan(divmod, a), "one number"),
    ],
)
def test_bad_input_is_refused_with_its_values(call, message):
    with pytest.raises(ol.LaunchError, match=message):
        call(np.arange(4))


@pytest.mark.parametrize("dtype", ["c16", "m8[s]", "M8[h]"])
def test_complex_numbers_and_times_by_axes_and_segments(queued, dtype):
    random = np.random.default_rng(0)
    data = random.integers(-9, 9, 40_000)
    data = data + 1j * random.integers(3, size=len(data)) if dtype == "c16" else data.astype(dtype)
    data[::1000] = "NaT" if dtype != "c16" else complex(1, np.nan)
    table, offsets = data[1:901].reshape(30, 30), np.array([0, 5, 5, 30_000, len(data)])
    same(queued(ol.min, table, axis=0), table.min(0))
    same(queued(ol.argmax, table, axis=1), table.argmax(1))
    same(ol.sort(data), np.sort(data, kind="stable"))
    same(ol.argsort(data), np.argsort(data, kind="stable"))
    same(ol.sort(data, offsets=offsets), np.concatenate([*map(np.sort, pieces(data, offsets))]))
    same(ol.max(data[:5], offsets=[1, 1], initial=data[7]), data[7:8])
    same(ol.nonzero(data)[0], data.nonzero()[0])
    same(ol.scan(lambda a, b: a, data[1:]), np.full(len(data) - 1, data[1]))
    assert ol.reduce(lambda a, b: b, data[:999], data[1]) == data[998]


def test_histograms_of_times_and_of_complex_weights(queued):
    days = np.datetime64("2020-01-01") + np.arange(50)
    edges = np.datetime64("2020-01-02T12") + np.arange(0, 900, 100)
    same(queued(ol.histogram, days, edges)[0], np.histogram(days.astype(edges.dtype), edges)[0])
    data, weights = np.arange(9.0), np.arange(9) * (1 + 2j)
    same(queued(ol.histogram, data, 3, None, weights)[0], np.histogram(data, 3, weights=weights)[0])


def test_elementwise_functions_take_and_give_times():
    start = np.array([["2020-01-01", "NaT"], ["2020-01-03", "2020-03-01"]], "M8[D]")
    later = ol.elementwise(lambda time, delay: time + delay)
    same(later(start, np.timedelta64(3, "h")), start + np.timedelta64(3, "h"))
    same(later(start[0, 0], start.T - start), start[0, 0] + (start.T - start))
