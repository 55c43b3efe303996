"""Every schedule of a kernel gives the same bits, and timing finds and keeps the fastest."""

import math
import re

import numpy as np
import pytest

import offload as ol
import other_schedules
from offload_host import cpu
from offload_host.scheduling import choice
from offload_host.scheduling.candidates import candidates
from offload_host.tuning.trials import next_round

rng = np.random.default_rng(0)


def product(a, b, out):
    i, j, total = ol.global_id(0), ol.global_id(1), 0.0
    for k in range(a.shape[1]):
        total += a[i, k] * b[j, k]
    out[i, j] = total


def nearest(x, sites, out):
    i, best, at = ol.global_id(), np.inf, -1
    for j in range(1, len(sites) + 3):  # past the end, unless it has left
        if j == len(sites) or sites[j] == 0.5:
            break
        if (distance := abs(x[i] - sites[j - 1])) < best:
            best, at = distance, j
    out[i] = at


def counted(days, table, out):
    i = ol.global_id()
    out[days[i] - 2] += table[days[i]]


def turned(a, step, out):
    i, j, k = ol.global_id(0), ol.global_id(1), ol.global_id(2)
    out[k, j, i] = a[i, j, k] + step[i]


def drained(level, rate, out):
    i = ol.global_id()
    left, step, spent = level[i], rate[i] * rate[0], 0.0
    while left > 0:
        left, spent = left - 1, spent + step  # the product stays unrounded, if it did at first
    out[i] = spent


def mended(x, out):
    i = ol.global_id()
    out[i] = np.log(x[i - 1]) if x[i] < 0.1 else x[i]


def smoothed(a, out):
    i, j = ol.global_id(0), ol.global_id(1)
    out[i, j] += a[i, j] + a[i + 1, j] * a[i + 2, j + 1]


def projected(a, x, out):
    out[ol.global_id()] = np.dot(a[ol.global_id()], x)


CASES = {
    drained: ((333,), 3 / rng.random(333), rng.random(333), np.zeros(333)),
    mended: ((999,), rng.random(999), np.zeros(999)),
    smoothed: ((9, 37), rng.random((11, 38)), rng.random((9, 37))),
    projected: ((9,), rng.random((9, 777)), rng.random(777), np.zeros(9)),
    product: ((37, 70), rng.random((37, 45)), rng.random((70, 45)), np.zeros((37, 70))),
    nearest: ((50,), rng.random(50), rng.random(333), np.zeros(50, int)),
    counted: ((999,), np.sort(rng.integers(9, size=999)), np.arange(9), np.zeros(9, int)),
    turned: ((67, 3, 70), rng.random((67, 3, 70)), rng.random(134)[::2], np.zeros((70, 3, 67))),
}
WANTED = {product: "packs", nearest: "skips", counted: "combines", turned: "panels"}
WANTED |= {drained: "refills", mended: "compacts", smoothed: "4 rows|masked", projected: "^8 lanes"}


@pytest.mark.parametrize("function", CASES, ids=lambda function: function.__name__)
def test_each_schedule_gives_the_first_ones_bits(function, monkeypatch, tmp_path):
    (shape, *given, out), first_schedules, others, results = (
        CASES[function],
        choice.schedules_for,
        [],
        [],
    )

    wanted = WANTED[function]

    def schedules_for(kernel, options):
        if results:
            return [others[len(results) - 1]]
        schedules = first_schedules(kernel, options)
        found = candidates(kernel, schedules[0])
        others[:] = [schedule for schedule in found if re.search(wanted, str(schedule))]
        return schedules

    monkeypatch.setattr(choice, "schedules_for", schedules_for)
    while len(results) <= len(others):
        monkeypatch.setenv("OFFLOAD_CACHE", str(tmp_path / str(len(results))))
        with ol.init():
            ol.kernel(function).over(shape)(*given, result := out.copy())
        results.append(result)
    assert len(others) > wanted.count("|")
    assert results[0].any()
    assert all(result.tobytes() == results[0].tobytes() for result in results)


@pytest.mark.parametrize("seed", range(24))
def test_random_loops_agree_with_cpython_under_any_schedule(seed):
    with ol.init():
        other_schedules.check(seed)


@pytest.fixture
def session():
    """The tests start their own."""


@pytest.mark.parametrize("length", [65, 255, 256, 257, 100_003])
def test_a_long_sum_runs_in_vectors_and_stays_accurate(length):
    kernel, out = ol.kernel(projected), np.zeros(2, np.float32)
    a, x = np.full((2, length), 0.1, np.float32), np.ones(length, np.float32)
    with ol.init():
        assert "round_lane<16>" in kernel.inspect(a, x, out).ir
        kernel.over(2)(a, x, out)
    assert out == pytest.approx(math.fsum(a[0].tolist()), rel=4e-7)


def test_rounds_that_ignore_their_counter_all_count(monkeypatch):
    @ol.kernel
    def counted(steps, bins, totals):
        i, total = ol.global_id(), 0
        for _ in range(64):
            k = 0
            for _ in range(steps[i] & 3):
                k = (3 * k + 1) & 7
            bins[k] += 1
        for _ in range(64):
            if steps[i] > 0:
                total += int(steps[i] & 3)
        totals[i] = total

    def schedules_for(kernel, options):  # with no masks, nothing reads the lanes' numbers
        return [choice.schedule_for(kernel, cpu.LEVELS[options.cpu.arch][-1], (), lanes=1)]

    monkeypatch.setattr(choice, "schedules_for", schedules_for)
    steps, bins, totals = np.arange(300) % 3, np.zeros(8), np.zeros(300, int)
    with ol.init():
        assert "each_round" in counted.inspect(steps, bins, totals).ir
        counted.over(300)(steps, bins, totals)
    assert bins.tolist() == [6400, 6400, 0, 0, 6400, 0, 0, 0]
    assert (totals == 64 * steps).all()


def test_a_rows_last_vector_does_not_repeat_what_is_done_in_place():
    @ol.kernel
    def doubled(a, out):
        out[ol.global_id(0), ol.global_id(1)] = 2 * a[ol.global_id(0), ol.global_id(1)]

    a = np.ones((3, 69))
    with ol.init():
        assert "overlapping ends" in doubled.inspect(a, a.copy(), shape=a.shape).ir
        doubled.over(a.shape)(a, a)
    assert (a == 2).all()


@pytest.mark.parametrize("layout", [np.ascontiguousarray, np.asfortranarray])
def test_the_lanes_follow_the_dense_axis(layout):
    @ol.kernel
    def doubled(a, out):
        out[ol.global_id(0), ol.global_id(1)] = 2 * a[ol.global_id(0), ol.global_id(1)]

    a, out = map(layout, (rng.random((70, 50)), np.zeros((70, 50))))
    with ol.init():
        title = doubled.inspect(a, out, shape=a.shape).ir.partition("\n")[0]
        doubled.over(a.shape)(a, out)
    assert ("axes (1, 0)" in title) == a.flags.f_contiguous
    assert (out == 2 * a).all()


@pytest.mark.parametrize(
    ("samples", "chosen", "wanted"),
    [
        ([[], []], 0, {0, 1}),
        ([[1e6], [9e6], [2e6]], 0, {0, 2}),
        ([[100, 90], [200, 210]], 0, set()),
        ([[100, 90], [200, 210], [50, 60]], 0, {0, 2}),
        ([[100, 90, 95, 99], [200, 210], [50, 60, 55, 52]], 2, set()),
        ([[100, 90, 95, 99], [98, 89, 94, 97]], 0, set()),
        ([[100, 90, 95, 99], [10, 120, 130, 125]], 0, set()),
    ],
)
def test_a_schedule_wins_only_by_a_clear_and_steady_gain(samples, chosen, wanted):
    found = next_round(samples)
    assert (found.chosen, set(found.wanted)) == (chosen, wanted)


SEARCH = """
    import time, numpy as np
    from offload_host.tuning import tuner

    @ol.kernel
    def first_above(x, table, found):
        for j in range(len(table)):
            if table[j] > x[ol.global_id()]:
                found[ol.global_id()] = j
                return

    table, found = np.arange(20_000.0), np.zeros(640, int)
    x = np.where(np.arange(640) % 8 == 0, 19_000.5, 0.5)  # most lanes would wait for one

    def winners():
        first_above.over(len(x))(x, table, found)
        assert (found == x + 0.5).all()
        return [name for each in tuner._tuners.values() for name in each.winners().values()]
"""


def test_timing_settles_on_real_launches_and_a_warm_start_knows_the_winner(python, tmp_path):
    variables = {"OFFLOAD_TUNE": 1, "OFFLOAD_THREADS": 1, "OFFLOAD_CACHE": tmp_path / "cache"}
    settle = "    while not winners(): time.sleep(0.005)\n    time.sleep(0.2)\n    print(winners())"
    cold = python(SEARCH + settle, **variables).stdout
    warm = python(SEARCH + "    print(winners())\n    assert not imported('llvmlite')", **variables)
    assert warm.stdout == cold
    off = python(SEARCH + "    print(winners())", **variables | {"OFFLOAD_TUNE": 0})
    assert off.stdout == "[]\n"
