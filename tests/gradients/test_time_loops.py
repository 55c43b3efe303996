"""A step that comes again takes less work than the first, and has the same derivatives."""

import platform
import subprocess
import sys

import numpy as np
import pytest

import offload as ol
from offload.errors import RaceError
from offload_compiler.gradients import launch_steps, segments, tape
from offload_compiler.gradients.kernels import LaunchDerivative
from offload_compiler.jit.fused import Fused
from slopes import check, rounds, slope

X = np.linspace(0.3, 1.2, 8)
DAMPING = 0.5


@ol.kernel
def mix(u, rate, new, push):
    i = ol.global_id()
    new[i] = DAMPING * u[i] * rate[i] + push * u[i]


@pytest.fixture
def calls(monkeypatch):
    """Counts those of a function."""

    def count(holder, name):
        function, seen = getattr(holder, name), []

        def counted(*args, **kwargs):
            seen.append(None)
            return function(*args, **kwargs)

        monkeypatch.setattr(holder, name, counted)
        return seen

    return count


def stepping(x, steps=12, between=lambda n, u, rate, x: 0.1):
    u, new, rate, traces = x.copy(), np.zeros(8), np.ones(8), np.zeros((steps, 2))
    for n in rounds(steps):
        mix.over(8)(u, rate, new, between(n, u, rate, x))
        u, new = new, u
        traces[n] = u[1::4]
        traces[n] -= new[:2]
    return np.sum(u * u) + np.sum(traces**2)


def a_global_changes(n, u, rate, x):
    globals()["DAMPING"] = 0.5 if n < 7 else 0.9
    return 0.1


def a_number_wakes(n, u, rate, x):
    return x[n % 8] if n in (7, 9) else np.float64(0.1 * n)


def an_array_wakes(n, u, rate, x):
    if n == 7:
        rate[2:5] = x[:3]
    return 0.1


def a_passive_array_changes(n, u, rate, x):
    if n > 5:
        rate[n % 8] = 0.1 * n
    return 0.1


def an_edge_is_set(n, u, rate, x):
    u[0] = u[1] * x[2]
    return x[0]


@pytest.mark.parametrize("steps_in_a_segment", [None, 17])
@pytest.mark.parametrize(
    "between",
    [a_global_changes, a_number_wakes, an_array_wakes, a_passive_array_changes, an_edge_is_set],
)
def test_a_step_is_not_taken_for_the_last(between, steps_in_a_segment, many_segments, monkeypatch):
    monkeypatch.setitem(globals(), "DAMPING", 0.5)
    if steps_in_a_segment:
        many_segments(steps_in_a_segment)
    gradient = ol.grad(stepping)(X, 12, between)
    steps = 1e-6 * np.eye(8)
    slopes = [(stepping(X + h, 12, between) - stepping(X - h, 12, between)) / 2e-6 for h in steps]
    np.testing.assert_allclose(gradient, slopes, rtol=1e-6, atol=1e-8)


def test_a_launch_on_the_same_arrays_is_prepared_once(calls):
    ol.grad(stepping)(X)
    searches, records = calls(tape, "planned"), calls(launch_steps.Launch, "__init__")
    ol.grad(stepping)(X, 100)
    assert len(searches) <= 2
    assert len(records) <= 4


def test_a_replay_leaves_out_what_the_way_back_does_not_read(calls, many_segments):
    def f(x):
        u, unused = x.copy(), np.zeros(8)
        for _ in rounds(20):
            u[:] = np.sin(u)
            mix.over(8)(u, X, unused, 0.1)
        return np.sum(u + unused)

    expected = ol.grad(f)(X)
    many_segments(9)
    replays = calls(LaunchDerivative, "run")
    np.testing.assert_allclose(ol.grad(f)(X), expected, rtol=1e-14)
    assert not replays


@pytest.mark.parametrize(("size", "steps", "are_packed"), [(256, 900, True), (1 << 13, 200, False)])
def test_records_are_packed_only_where_they_weigh(size, steps, are_packed, calls):
    def f(x):
        for _ in rounds(steps):
            x = np.sin(x)
        return np.sum(x)

    packs, ends = calls(segments, "Packed"), calls(segments.Log, "begin_segment")
    ol.grad(f)(np.ones(size))
    assert len(ends) > 2
    assert bool(packs) == are_packed


def test_a_formula_of_shifted_views_is_planned_and_bound_once(calls):
    def f(u):
        u, new = u.copy(), u.copy()
        for _ in rounds(40):
            new[1:-1] = 0.5 * u[1:-1] + 0.3 * u[2:] * u[:-2] + 0.1
            u, new = new, u
        return np.sum(u * u)

    field = 1 + 0.1 * np.cos(np.arange(4096))
    direction = np.sin(field)
    sweeps, bindings = calls(Fused, "_sweep"), calls(LaunchDerivative, "hulls_of")
    assert ol.grad(f)(field) @ direction == pytest.approx(slope(f, field, direction), abs=1e-7)
    assert 0 < len(sweeps) < 8
    assert 0 < len(bindings) < 8


@pytest.mark.skipif(platform.libc_ver()[0] != "glibc", reason="it is glibc that is asked")
def test_a_later_gradient_finds_its_pages_mapped(tmp_path):
    (script := tmp_path / "again.py").write_text("""
import collections, resource, numpy as np, offload as ol
def f(x):
    for _ in collections.deque(range(100)):
        x = np.sin(x)
    return np.sum(x)
for _ in range(4):
    before = resource.getrusage(resource.RUSAGE_SELF).ru_minflt
    ol.grad(f)(np.ones(1 << 15))
print(resource.getrusage(resource.RUSAGE_SELF).ru_minflt - before)
""")
    assert int(subprocess.check_output([sys.executable, script], timeout=100)) < 1000


def square_ahead(a, distance):
    for i in range(4096):
        a[i + distance] = 0.5 * a[i] * a[i] + 0.3


def test_a_loop_whose_rounds_come_to_depend_on_each_other():
    def f(x):
        a = np.tile(x, 1024)
        for n in rounds(4):
            square_ahead(a, 4096 if n < 3 else 3)
        return np.sum(a * a)

    check(f, X, second_order=False)


@ol.kernel
def copy_ahead(a, distance):
    i = ol.global_id()
    a[i + distance] = a[i]


@pytest.mark.parametrize("mode", ["reverse", "forward"])
def test_a_later_launch_that_races_is_refused_and_spoils_nothing(mode):
    def f(x):
        a = x * x
        for _ in rounds(2):
            copy_ahead.over(4)(a, 4)
        try:
            copy_ahead.over(4)(a, 1)
        except RaceError:
            return np.sum(a)
        return 0.0

    found = ol.grad(f)(X).sum() if mode == "reverse" else ol.jvp(f, (X,), (np.ones(8),))[1]
    assert found == pytest.approx(4 * X[:4].sum())
