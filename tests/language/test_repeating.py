"""A launch that is repeated takes a native shortcut, which must mean the same."""

import dataclasses
from typing import Any, NamedTuple

import numpy as np
import pytest

import offload as ol
from offload.launch.launcher import Launcher

REPEATS = 60


class Pair(NamedTuple):
    x: Any
    y: Any


@dataclasses.dataclass(frozen=True)
class Scaling:
    factor: float
    apply: Any


def negative(x):
    return -x


@ol.kernel
def update(pair, scaling, *more, shift=3):
    i = ol.global_id()
    pair.y[i] = scaling.apply(scaling.factor * pair.x[i]) + shift + sum(more, ol.i64(0))


@pytest.fixture
def in_python(monkeypatch):
    """The arguments of each launch that took no shortcut."""
    calls, original = [], Launcher._launch
    monkeypatch.setattr(Launcher, "_launch", lambda *a, **k: calls.append(a) or original(*a, **k))
    return calls


def warm_up(launch, *args):
    for _ in range(REPEATS):
        launch(*args)


def test_nested_arguments_and_new_shapes_need_no_python(in_python):
    device = ol.device()
    warm_up(update.over(4), Pair(np.ones(4), device.zeros(4)), Scaling(2.0, negative), np.int8(1))
    in_python.clear()
    x, y = np.arange(9.0), device.zeros(12)
    update.over(9)(Pair(x, y[3:]), Scaling(0.5, negative), np.int8(-2))
    assert not in_python
    assert y.numpy().tolist() == [0, 0, 0, *(1 - x / 2)]


def test_what_differs_in_kind_is_not_taken_for_the_same():
    device, launch, scaling = ol.device(), update.over(4), Scaling(2.0, negative)
    x, y = device.array(np.arange(8.0)), device.zeros(4)
    warm_up(launch, Pair(x, y), scaling)
    for args, expected in (
        ((Pair(x[::2], y), scaling), [3, -1, -5, -9]),
        ((Pair(device.array(np.arange(4)), y), scaling), [3, 1, -1, -3]),
        ((Pair(x, y), Scaling(2.0, abs)), [3, 5, 7, 9]),
        ((Pair(x, y), Scaling(1, negative), 10), [13, 12, 11, 10]),
    ):
        launch(*args)
        assert y.numpy().tolist() == expected
    with pytest.raises(IndexError):
        launch(Pair(x[:3], y), scaling)
    with pytest.raises(ol.CompileError):
        launch((x, y), scaling)


def test_a_shortcut_waits_for_queued_writes_and_raises_their_errors():
    device, launch, scaling = ol.device(), update.over(4), Scaling(1.0, negative)
    x, y, queue = device.zeros(4), device.zeros(4), device.queue()
    warm_up(launch, Pair(x, y), scaling)
    queue.call(lambda: sum(range(2_000_000)))
    x.fill(5, on=queue)
    launch(Pair(x, y), scaling)
    assert y.numpy().tolist() == [-2] * 4
    update.over(5, on=queue)(Pair(y, x), scaling)
    with pytest.raises(IndexError):
        launch(Pair(x, y), scaling)


@pytest.mark.parametrize("backend", ["cuda", "rocm"])
def test_a_gpus_queue_is_launched_on_directly(backend, on_backend):
    script = f"""
        import gc
        from offload.launch.launcher import Launcher

        @ol.kernel
        def add(x, step, times, flag, y):
            i = ol.global_id()
            y[i] += x[i] * step * times if flag else 0

        second = ol.device("{backend}:1")
        for place in (device, second, device):
            queue, y = place.queue(), place.zeros(100, np.float32)
            for n in range(70):
                x = place.array(np.full(100, n, np.float32))  # dropped while it is queued
                add.over(100 - n % 2, on=queue)(x, 0.5, np.int8(-2), np.bool_(n != 69), y)
            assert y.numpy()[[0, -1]].tolist() == [-sum(range(69)), -sum(range(0, 69, 2))]

        in_python, Launcher._launch = Launcher._launch, None
        add.over(101, on=queue)(x, 1.0, np.int8(1), np.True_, y)
        assert "index 100 is out of bounds" in fails(IndexError, queue.synchronize)
        Launcher._launch = in_python

        y.fill(0)
        queue.call(lambda: x.fill(7))  # nothing may overtake a host function
        add.over(100, on=queue)(x, 1.0, np.int8(1), np.True_, y)
        assert (y.numpy() == 7).all()
        launch = add.over(100, on=queue)
        fails(ol.LaunchError, lambda: launch(second.zeros(100, "f4"), 1.0, np.int8(1), np.True_, y))
    """
    on_backend(backend, script)
