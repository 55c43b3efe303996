"""What is proved needs no atomic, what is atomic needs no lock, and few launches need the judge."""

import numpy as np
import pytest

import offload as ol
from offload.races import survey
from offload.races.judge import LARGE, Judge


@pytest.fixture
def verdicts(monkeypatch, fast_path):
    """Those that were asked of Python."""
    found, decide = [], Judge.decide
    monkeypatch.setattr(Judge, "decide", lambda *args: found.append(decide(*args)) or found[-1])
    return found


def own_row(out, k):
    for j in range(k):
        out[ol.global_id(), j * j % 5] += 1


def strides(out, k):
    for i in range(ol.global_id(), len(out), ol.global_size()):
        out[i, 0] += k


def chunks(out, k):
    for i in range(ol.global_id() * k, min(ol.global_id() * k + k, len(out))):
        out[i, 0] += 1


def steps_of_time(out, k):
    i = ol.global_id() + 1
    out[i, (k + 1) % 2] += out[i - 1, k % 2] + out[i + 1, k % 2]


@pytest.mark.parametrize("function", [own_row, strides, chunks, steps_of_time])
def test_new_sizes_and_scalars_need_no_new_proof(function, verdicts):
    kernel = ol.kernel(function)
    for k in range(1, 30):
        if k == 10:
            assert not any(verdict.shared for verdict in verdicts)
            verdicts.clear()
        kernel.over(k + 1)(np.zeros((k + 9, 40)), k)
    assert not verdicts


def test_columns_of_one_array_are_seen_to_be_apart(verdicts):
    @ol.kernel
    def shift(x, y):
        y[ol.global_id()] = x[ol.global_id() + 1]

    for size in range(10, 40):
        if size == 20:
            verdicts.clear()
        shift.over(size - 1)(*np.zeros((size, 2)).T)
    assert not verdicts


def fold(x, by, weight):
    x[ol.global_id()] += weight * x[ol.global_id() + by]


def test_a_verdict_rests_only_on_the_scalars_that_decide(verdicts):
    launch, x = ol.kernel(fold).over(8), np.zeros(32)
    for weight in range(1, 30):
        if weight == 10:
            verdicts.clear()
        launch(x, 8, weight)
    assert not verdicts
    with pytest.raises(ol.LaunchError, match="has a race"):
        launch(x, 7, 1)


def test_a_verdict_rests_on_the_size_of_an_array_that_is_never_read(verdicts):
    @ol.kernel
    def rows(out, like, start):
        for j in range(4):
            out[start + ol.global_id() * len(like) + j] = ol.global_id()

    for start in range(1, 20):
        if start == 10:
            verdicts.clear()
        rows.over(8)(np.zeros(64), np.zeros(4), start)
    assert not verdicts
    with pytest.raises(ol.LaunchError, match="has a race"):
        rows.over(8)(np.zeros(64), np.zeros(2), 1)


def test_a_count_of_steps_needs_one_proof(verdicts):
    @ol.kernel
    def sweep(u, step):
        i = ol.global_id()
        if (i + step) % 2:
            u[i] = u[i - 1]

    for step in range(1, 30):
        if step == 10:
            verdicts.clear()
        sweep.over(8)(np.zeros(8), step)
    assert not verdicts
    with pytest.raises(ol.LaunchError, match="has a race"):
        sweep.over(9)(np.zeros(9), 1)


def test_the_effort_for_small_launches_that_are_alike_is_bounded(verdicts, monkeypatch):
    monkeypatch.setattr(survey, "_MOST_EFFORT", 1000)
    launch, x = (kernel := ol.kernel(fold)).over(8), np.zeros(200)
    for by in range(8, 100):
        launch(x, by, 1)
    assert len(verdicts) < 20
    for count, by in ((8, -1), (LARGE, 7)):
        with pytest.raises(ol.LaunchError, match="has a race"):
            kernel.over(count)(np.zeros(2 * LARGE), by, 1)


def test_past_that_bound_no_update_is_lost(verdicts, monkeypatch):
    @ol.kernel
    def spread(out, width):
        out[ol.global_id(0) * width + ol.global_id(1)] += 1

    monkeypatch.setattr(survey, "_MOST_EFFORT", 1000)
    for width in (*range(16, 40), 1):
        spread.over((4, 16))(out := np.zeros(200), width)
        assert out.sum() == 64
    assert len(verdicts) < 24
    spread.over((LARGE // 16, 16))(np.zeros(LARGE), 16)
    assert not verdicts[-1].shared


def test_a_huge_launch_is_judged_like_a_small_one():
    kernel, x = ol.kernel(fold), np.lib.stride_tricks.as_strided(np.zeros(1), (1 << 41,), (8,))
    with pytest.raises(ol.LaunchError, match="has a race"):
        kernel.over(1 << 40)(x, (1 << 40) - 1, 1)


@pytest.mark.parametrize("dtype", ["i4", "i8", "f4", "c16"])
def test_a_count_goes_to_a_copy_of_the_thread(dtype):
    @ol.kernel
    def count(keys, counts):
        counts[keys[ol.global_id()]] += 1

    code = count.inspect(np.zeros(8, int), np.zeros(8, dtype), shape=8).ir
    atomics = [line for line in code.splitlines() if "atomic" in line]
    assert atomics
    assert all("hint=privatised" in line or "hint=copied" in line for line in atomics)


def test_putting_two_elements_in_order_is_no_update():
    @ol.kernel
    def order(x, pairs):
        a, b = pairs[ol.global_id()]
        if x[a] > x[b]:
            x[a], x[b] = x[b], x[a]

    assert "atomic" not in order.inspect(np.zeros(8), np.zeros((4, 2), int), shape=4).ir
