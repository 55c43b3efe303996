"""Inputs on which similar tools gave wrong answers, crashed or hung."""

import inspect

import numpy as np
import pytest

import offload as ol
from offload.testing.evaluating import each

SETTING = 5


@ol.kernel
def pick(a, index, out):
    out[0] = a[index]


@ol.kernel
def follow(a, out):
    out[0] = a[a[0]]


def test_division_floors():
    assert each(lambda a, b: a // b, np.int32(-9), np.int32(4)) == -3
    assert each(lambda a, b: a % b, np.int32(-9), np.int32(4)) == 3
    assert each(lambda a: a % 1, -1.5) == 0.5


def test_a_literal_does_not_widen_float32():
    assert each(lambda x: (x + 1.0) - x, np.float32(2**24)) == 0


def test_round_goes_to_even():
    assert each(lambda x: round(x), [2.5, 3.5, -0.5]).tolist() == [2, 4, 0]


def test_a_negative_index_found_at_run_time_wraps():
    follow.over(1)(np.array([77, -1, 5, 6])[1:], out := np.zeros(1))
    assert out[0] == 6


def test_an_index_past_a_view_raises():
    line = inspect.getsourcelines(follow)[1] + 2
    with pytest.raises(IndexError, match=rf"faults\.py:{line}: index 3 .* shape \(3,\)") as caught:
        follow.over(1)(np.array([3, 1, 1, 77])[:3], np.zeros(1))
    assert isinstance(caught.value, ol.OffloadError)


@pytest.mark.parametrize("divide", [lambda a, b: a // b, lambda a, b: a % b])
def test_integer_division_by_zero_raises(divide):
    with pytest.raises(ZeroDivisionError):
        each(divide, 7, [1] * 40 + [0])


def test_an_array_past_two_gigabytes(device):
    try:
        huge = device.empty(2**31 + 8, np.uint8)
    except ol.OutOfMemoryError as error:
        pytest.skip(str(error))
    huge[-1:].fill(42)
    for index in (-1, len(huge) - 1):
        pick.over(1)(huge, index, out := np.zeros(1))
        assert out[0] == 42


@pytest.mark.parametrize(("step", "expected"), [(3, 6), (-1, 7)])
def test_strided_views(step, expected):
    pick.over(1)(np.arange(10)[::step], 2, out := np.zeros(1))
    assert out[0] == expected


@pytest.mark.parametrize("shape", [0, (3, 0)])
def test_no_work_items_is_no_work(shape):
    pick.over(shape)(np.zeros(0), 0, out := np.ones(1))
    assert out[0] == 1


def test_a_for_variable_lives_on_into_a_while():
    def reuse(n):
        total = 0
        for i in range(n):
            total += i
        while i > 0:
            total += 100
            i -= 2
        return total + i

    assert each(reuse, np.arange(1, 40)).tolist() == [reuse(n) for n in range(1, 40)]


def test_a_changed_global_is_seen(monkeypatch):
    @ol.kernel
    def read(out):
        out[0] = SETTING

    launch, out = read.over(1), np.zeros(1)
    for value in (5, 7, 5):
        monkeypatch.setitem(globals(), "SETTING", value)
        for _ in range(60):  # often enough for the native launch path to take over
            launch(out)
            assert out[0] == value


def test_a_barrier_in_a_loop_of_uneven_length_is_refused():
    @ol.kernel
    def uneven():
        for round in range(ol.local_id() + 2):
            if round < 2:
                ol.barrier()

    with pytest.raises(ol.CompileError, match="only some work-items") as caught:
        uneven.over(8, group=8)()
    assert caught.value.lineno == inspect.getsourcelines(uneven)[1] + 4


def test_a_long_float32_dot_product_stays_accurate(size):
    @ol.kernel
    def dot(x, y, total):
        partial = ol.group_sum(x[ol.global_id()] * y[ol.global_id()])
        if ol.local_id() == 0:
            ol.atomic_add(total, 0, partial)

    count = 1 << (size(24, 12))
    x, y = np.random.default_rng(0).random((2, count), np.float32)
    dot.over(count, group=256)(x, y, total := np.zeros(1, np.float32))
    assert total[0] == pytest.approx(np.dot(x.astype(float), y.astype(float)), rel=1e-4)
