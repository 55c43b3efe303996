"""Under a gradient, loops are still compiled, and launches take every spelling."""

import math
import platform
import types
from pathlib import Path

import numba
import numpy as np
import pytest

import offload as ol
from central_differences import by_differences
from offload_compiler.gradients.tape import Tape
from offload_compiler.gradients.tracing import chunks

X = np.random.default_rng(0).uniform(0.5, 1.5, 40)
CASES = []


def case(function):
    CASES.append(function)
    return function


@pytest.fixture
def steps(monkeypatch):
    """How many launches and other operations have been recorded."""
    counts = {"launch": 0, "apply": 0}
    for name, method in (("launch", Tape.launch), ("apply", Tape.apply)):

        def counted(*args, name=name, method=method, **kwargs):
            counts[name] += 1
            return method(*args, **kwargs)

        monkeypatch.setattr(Tape, name, counted)
    return counts


@case
def in_order(x):
    total, last, count = x[0], 0.0, 0
    for value in x:
        last = math.sin(last + value)
        total += last * value
        count += last > 0.5
    return total * last * count


@case
def reductions(x):
    total, product, most, scale = x[1], 1.0, 0.0, x[2] * 2
    for i in ol.prange(len(x)):
        total += scale * x[i] ** 2
        product *= x[i]
        most = max(most, x[i] * scale)
    return total * most + product


@case
def the_last_round(x):
    y = np.empty_like(x)
    for i in ol.prange(len(x)):
        square = x[i] * x[i]
        y[i] = square * x[i - 1]
    return y.sum() * square


@case
def an_early_return(x):
    total = 0.0
    for i in range(len(x)):
        total += x[i] * x[i]
        if i == 30:
            return total * x[i]
    return 0.0


@case
def attributes_and_lists(x):
    state, factors = types.SimpleNamespace(x=x, total=x[0]), [x[1], x[2] * 2]
    for i in range(len(x)):
        state.total += factors[i % 2] * state.x[i] * state.total / 100
    return state.total


@case
def arrays_that_leave(x):
    y, path = x[:2].copy(), np.zeros((40, 2))
    for i in range(len(x)):
        y = y + 0.01 * x[i] * np.sin(y[::-1])
        path[i] = y
    return (path**2).sum() + y[0]


@case
def a_list_that_leaves(x):
    peaks = []
    for i in range(1, len(x)):
        if i % 9 == 0:
            peaks.append((i, x[i] * x[i - 1]))
    return peaks[1][1] * peaks[2][1] * peaks[0][0]


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_a_loop_is_one_launch(function, steps):
    value, gradient = ol.value_and_grad(function)(X.copy())
    assert value == pytest.approx(function(X.copy()), rel=1e-12)
    assert gradient == pytest.approx(by_differences(function, X), rel=1e-6, abs=1e-8)
    assert steps["launch"] >= 1
    assert steps["apply"] < len(X)


def test_a_long_loop_runs_in_chunks(monkeypatch, steps):
    def diffuse(x):
        u, new, total = x.copy(), x.copy(), 0.0
        for _ in range(100):
            for i in range(1, len(u) - 1):
                new[i] = u[i] + 0.1 * u[i] * (u[i - 1] - 2 * u[i] + u[i + 1])
            u, new = new, u
            total += u[3]
        return total + (u * u).sum()

    monkeypatch.setattr(chunks, "_LONGEST_LOG", 100)
    assert ol.grad(diffuse)(X[:16]) == pytest.approx(by_differences(diffuse, X[:16]), rel=1e-6)
    assert 10 <= steps["launch"] <= 12


def set_scale(value):
    global SCALE
    SCALE = value


def scaled(value):
    return SCALE * value


def test_a_repeated_prange_follows_its_bounds_and_what_its_helper_captures():
    def loss(x):
        y = x.copy()
        for step in range(5):
            set_scale(x[0] * 2 if step == 4 else 1.0)
            count = 12 - step // 3
            for i in ol.prange(count):
                y[i] = scaled(y[i]) * x[i]
        return y.sum()

    assert ol.grad(loss)(X[:12]) == pytest.approx(by_differences(loss, X[:12]), rel=1e-6)


def test_a_formula_is_one_launch(steps):
    def energy(u):
        return np.sum((u[2:] - 2 * u[1:-1] + u[:-2]) ** 2 * np.exp(u[1:-1]))

    u = np.sin(np.arange(5000.0))
    gradient, along = ol.grad(energy)(u), np.cos(u * 7)
    assert steps["launch"] == 1
    expected = by_differences(lambda t: energy(u + t * along), np.zeros(1))
    assert gradient @ along == pytest.approx(expected[0], rel=1e-6)


def test_a_helper_that_captures_an_active_value_is_still_right():
    def make(scale):
        return lambda value: scale * value

    def loss(x):
        helper, total = make(x[0] * 2), 0.0
        for i in range(len(x)):
            total += helper(x[i]) ** 2
        return total

    assert ol.grad(loss)(X[:5]) == pytest.approx(by_differences(loss, X[:5]), rel=1e-6)


@pytest.mark.parametrize(
    ("rounds", "kind"),
    [
        (range, np.random.default_rng),
        (range, np.random.RandomState),
        (ol.prange, np.random.default_rng),
    ],
)
def test_draws_are_made_once(rounds, kind, steps):
    @ol.jit
    def noisy(x, rng, drawn):
        total = 0.0
        for i in rounds(len(x)):
            drawn[i] = rng.random()
            total += drawn[i] * rng.lognormal(x[i], 0.1) * rng.poisson(3)
        return total

    rng, other, drawn, expected = kind(1), kind(1), np.zeros(len(X)), np.zeros(len(X))
    value, gradient = ol.value_and_grad(noisy)(X, rng, drawn)
    assert (value, rng.random()) == (pytest.approx(noisy(X, other, expected)), other.random())
    assert drawn.tolist() == expected.tolist()
    assert gradient == pytest.approx(
        by_differences(lambda x: noisy(x, kind(1), drawn), X), abs=1e-7
    )
    assert steps["launch"] == 1


def test_a_function_of_numbas_keeps_its_types():
    @numba.njit("f8(f8[:], f8)")
    def loss(x, scale):
        total = 0.0
        for i in numba.prange(len(x)):
            total += x[i] ** 2
        return math.sqrt(total) * scale + len(x) * (1 << 62)

    value, (by_x, by_scale) = ol.value_and_grad(loss, (0, 1))(X, 2.0)
    assert value == pytest.approx(ol.jit(loss)(X, 2.0))
    assert by_x == pytest.approx(2 * X / np.linalg.norm(X))
    assert by_scale == pytest.approx(np.linalg.norm(X))


@ol.kernel
def square(x, y, scale):
    i = ol.global_id()
    y[i] = scale * x[i] ** 2


def test_every_spelling_of_a_launch(device):
    queue = device.queue()
    ahead = square.over(len(X), on=queue)

    def loss(x, scale):
        a, b, c = (device.empty(x.shape, x.dtype) for _ in range(3))
        square.over(len(x))(x, a, scale)
        ahead(a, y=b, scale=0.5)
        with queue.capture() as graph:
            ahead(b, c, scale)
        graph.launch()
        return ol.sum(c)

    by_x, by_scale = ol.grad(loss, (0, 1))(device.array(X), 2.0)
    assert by_x.numpy() == pytest.approx(64 * X**7)
    assert by_scale == pytest.approx(20 * (X**8).sum())


def test_a_graph_from_before_is_refused_if_it_matters(device):
    queue, a, b = device.queue(), device.zeros(len(X), float), device.zeros(len(X), float)
    with queue.capture() as graph:
        square.over(len(X), on=queue)(a, b, 1.0)

    def loss(x, weight):
        a[:] = x
        graph.launch()
        return ol.sum(a * a) + (ol.sum(b) if weight else 0)

    assert ol.grad(loss)(device.array(X), 0).numpy() == pytest.approx(2 * X)
    with pytest.raises(ol.GradientError, match="a graph that was captured before"):
        ol.grad(loss)(device.array(X), 1)


def test_a_kernel_that_captures_an_active_value_is_refused():
    def loss(scale):
        @ol.kernel
        def scaled(y):
            y[ol.global_id()] *= scale

        scaled.over(len(X))(y := X.copy())
        return y.sum()

    with pytest.raises(ol.GradientError, match="pass that value to the kernel as an argument"):
        ol.grad(loss)(2.0)


@pytest.mark.skipif(platform.machine() != "x86_64", reason="the image's host code is for x86-64")
def test_a_kernel_of_an_image_is_refused_if_it_matters():
    program = ol.load(Path(__file__).parents[1] / "images/data/multi.offload", on="host")
    saxpy = program["saxpy"].over(len(X), group=8, on=program.device.queue())

    def loss(x, is_stopped):
        y = np.ones(len(x), np.float32)
        before = (x * y).sum()
        saxpy(np.int32(len(x)), np.float32(2), ol.stop_gradient(x) if is_stopped else x * 1, y)
        return before + (x * y).sum()

    x = X.astype(np.float32)
    assert ol.grad(loss)(x, True) == pytest.approx(2 + 2 * x)
    with pytest.raises(ol.GradientError, match="a kernel of an image"):
        ol.grad(loss)(x, False)


def relax(x, out):
    u, new = x.copy(), np.zeros(x.shape)
    for _ in range(10):
        for i in ol.prange(1, len(u) - 1):
            new[i] = (u[i - 1] + u[i + 1]) * x[i] / 2
        u, new, first = new, u, new[1]
        u[1] = 0.5
    total = 0.0
    for i in ol.prange(len(u)):
        total += u[i]
    out[:] = u
    return total + (u * x).sum() * first * isinstance(u, np.ndarray)


def test_it_runs_where_jit_would(device):
    x, along = 1 + np.sin(np.arange(4000.0)) / 10, np.cos(np.arange(4000.0))
    out, expected_out = np.zeros_like(x), np.zeros_like(x)
    expected = by_differences(lambda t: relax(x + t * along, out.copy()), np.zeros(1), 1e-5)[0]
    value, gradient = ol.value_and_grad(ol.jit(relax, on=device))(x, out)
    assert value == pytest.approx(relax(x, expected_out))
    assert gradient @ along == pytest.approx(expected, rel=1e-6)
    assert out == pytest.approx(expected_out)
    on_device = ol.grad(ol.jit(relax))(device.array(x), device.array(out))
    assert on_device.device is device
    assert on_device.numpy() == pytest.approx(gradient)


def test_the_data_stay_on_the_device(on_backend):
    script = """
        def spread(x, steps):
            u, new = x * 1, np.zeros(len(x))
            for _ in range(steps):
                for i in ol.prange(1, len(u) - 1):
                    new[i] = x[i] * (u[i - 1] + u[i + 1]) / 2
                u, new = new, u
            return np.sum(u * u)

        x = np.ones(4096)
        gradient = ol.grad(ol.jit(spread, on=device))(x, 12)
        assert type(gradient) is np.ndarray and np.isclose(gradient[2000], 26)
        print(*(driver.traffic[way] / x.nbytes for way in ("up", "down")))
    """
    up, down = map(float, on_backend("cuda", script).stdout.split())
    assert up < 1.5
    assert down < 2.5


def test_broadcast_arrays_reach_a_region_with_no_warning():
    def total(x):
        rows, columns = np.broadcast_arrays(x[:, None], x)
        found = 0.0
        for i in ol.prange(len(x)):
            found += rows[i, 1] * columns[i, 2]
        return found

    assert ol.grad(total)(np.ones(4)).tolist() == [1, 1, 5, 1]


def test_a_list_of_some_numbers_in_each_round(device):
    @ol.jit(on=device)
    def total(x):
        found = np.zeros(len(x))
        for i in ol.prange(len(x)):
            found[i] = math.sin(sum([v for v in x[:4] if v > x[i] - 0.05]))
        return found.sum()

    x = np.random.default_rng(0).random(300)
    sums = [(chosen := x[:4] > limit - 0.05) * np.cos(x[:4] @ chosen) for limit in x]
    np.testing.assert_allclose(ol.grad(total)(x), np.pad(np.sum(sums, 0), (0, 296)))


activation = np.sin


def test_variable_names_another_ufunc_later(monkeypatch):
    def loss(x):
        return (activation(x * 2) + 1).sum()

    x = np.linspace(0, 1, 20_000)
    np.testing.assert_allclose(ol.grad(loss)(x), 2 * np.cos(2 * x))
    monkeypatch.setitem(globals(), "activation", np.exp)
    np.testing.assert_allclose(ol.grad(loss)(x), 2 * np.exp(2 * x))
