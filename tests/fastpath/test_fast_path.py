"""A launch that is repeated takes the fast path, which must mean the same."""

import asyncio
import dataclasses
import gc
import pickle
import signal
import threading
import time
import weakref
from typing import Any, NamedTuple

import numpy as np
import pytest

import offload as ol
from offload.fastpath import library
from offload.launch.launcher import Route

REPEATS = 6

pytestmark = pytest.mark.usefixtures("fast_path")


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
    """The arguments of each launch that took the general path."""
    calls, original = [], Route.prepare
    monkeypatch.setattr(Route, "prepare", lambda *a: calls.append(a) or original(*a))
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


def test_a_synchronous_launch_waits_for_queued_writes_and_raises_their_errors():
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


@pytest.mark.parametrize("backend", ["cuda", "rocm", "opencl"])
def test_a_gpus_queue_is_launched_on_directly(backend, on_backend, fast_path):
    script = f"""
        from offload.launch.launcher import Route
        from offload.fastpath import library
        library.load(open({str(fast_path)!r}, "rb").read())

        @ol.kernel
        def add(x, step, times, flag, y):
            i = ol.global_id()
            y[i] += x[i] * step * times if flag else 0

        second = device.platform.devices()[-1]
        for place in (device, second, device):
            queue, y = place.queue(), place.zeros(100, np.float32)
            for n in range(70):
                x = place.array(np.full(100, n, np.float32))  # dropped while it is queued
                add.over(100 - n % 2, on=queue)(x, 0.5, np.int8(-2), np.bool_(n != 69), y)
            assert y.numpy()[[0, -1]].tolist() == [-sum(range(69)), -sum(range(0, 69, 2))]

        in_python, Route.prepare = Route.prepare, None
        add.over(2, on=queue)(x[7:], 0.5, np.int8(2), np.True_, view := y[98:])
        assert view.numpy().tolist() == [69 - sum(range(69)), 69 - sum(range(0, 69, 2))]
        for prepare in (in_python, in_python, None):  # the code with checks is compiled first
            Route.prepare = prepare
            add.over(101, on=queue)(x, 1.0, np.int8(1), np.True_, y)
            assert "index 100 is out of bounds" in fails(IndexError, queue.synchronize)
        Route.prepare = in_python

        y.fill(0)
        queue.call(lambda: x.fill(7))  # nothing may overtake a host function
        add.over(100, on=queue)(x, 1.0, np.int8(1), np.True_, y)
        assert (y.numpy() == 7).all()
        launch = add.over(100, on=queue)
        fails(ol.LaunchError, lambda: launch(x, 1.0, np.int8(1), np.True_, y[:0].numpy().tolist()))
        if second is not device:
            fails(ol.LaunchError, lambda: launch(second.zeros(100, "f4"), 1.0, np.int8(1), np.True_, y))
        assert states()["host"] == "idle" and not imported("offload_host")
    """
    on_backend(backend, script)


@ol.kernel
def affine(x, scale=2, *, shift=0.5, table=(1, 2)):
    x[ol.global_id()] = x[ol.global_id()] * scale + shift + table[1]


@ol.kernel
def spin(rounds, flag, x):
    for _ in range(rounds):
        if ol.atomic_add(flag, 0, 0):
            break
    x[ol.global_id()] += 1


@pytest.mark.parametrize("is_queued", [False, True])
def test_keywords_defaults_and_new_sizes_need_no_python(in_python, is_queued):
    queue = ol.device().queue()
    calls = [
        (lambda launch, x: launch(x), 4.5),
        (lambda launch, x: launch(x, shift=1.0, scale=3), 6),
        (lambda launch, x: launch(scale=1, shift=3.0, x=x), 6),
        (lambda launch, x: launch(x, 5, table=(0, 0)), 5.5),
    ]
    for size in range(1, 200):
        if size == REPEATS:
            in_python.clear()
        for call, expected in calls:
            x = pickle.loads(pickle.dumps(np.ones(size)))  # its dtype is equal, but another object
            call(affine.over(size, on=queue if is_queued else None), x)
            queue.synchronize()
            assert (x == expected).all()
    assert not in_python
    with pytest.raises(ol.LaunchError, match="bad call"):
        affine.over(1)(x, shift=1.0, scales=3)


def test_renamed_fields_are_seen():
    @ol.kernel
    def first(records, out):
        out[0] = records[0]["a"]

    records, out = np.array([(1, 2)], [("a", "f8"), ("b", "f8")]), np.zeros(1)
    for names, expected in (("ab", 1), ("ba", 2), ("ab", 1)):
        records.dtype.names = tuple(names)
        for _ in range(REPEATS):
            first.over(1)(records, out)
            assert out[0] == expected


@pytest.mark.parametrize("has_loop", [False, True])
def test_a_host_queue_keeps_its_order_its_arrays_and_its_faults(in_python, has_loop):
    queue, gate, flag = ol.device().queue(), threading.Event(), np.zeros(1, "i4")
    x = queue.device.zeros(3)

    def launch(size, array):
        if has_loop:
            spin.over(size, on=queue)(1, flag, array)
        else:
            affine.over(size, on=queue)(array, 1, shift=-1.0)

    for _ in range(REPEATS):
        launch(3, x), launch(3, np.zeros(3)), queue.synchronize()
    in_python.clear()
    queue.call(lambda: gate.wait(60))
    x.fill(0, on=queue)
    dropped = np.zeros(3)
    alive = weakref.ref(dropped)
    launch(3, dropped)
    del dropped
    for _ in range(1000):
        launch(3, x)
    assert alive() is not None
    gate.set()
    assert x.numpy().tolist() == [1000] * 3
    assert alive() is None

    other = queue.device.zeros(3)
    launch(4, x)
    time.sleep(0.02)  # so that the queue is idle, but for its fault
    launch(3, other)
    with pytest.raises(IndexError, match="index 3 is out of bounds"):
        other.numpy()
    queue.synchronize()
    assert not in_python


def test_a_kernel_that_was_brief_does_not_hold_up_whoever_queues_it():
    queue, flag, x = ol.device().queue(), np.zeros(1, "i4"), np.zeros(1)
    launch = spin.over(1, on=queue)

    async def release():
        await asyncio.sleep(0.01)
        flag[0] = 1

    async def both():
        await asyncio.gather(queue, release())

    for _ in range(50):
        launch(1, flag, x), queue.synchronize()
    launch(1 << 30, flag, x)
    asyncio.run(both())
    assert flag[0] == 1
    assert x[0] == 51


def test_a_queue_that_launched_ends_when_it_is_dropped():
    queue, flag, x = ol.device().queue(), np.zeros(1, "i4"), ol.device().zeros(1)
    for _ in range(50):
        spin.over(1, on=queue)(1, flag, x)
    alive = weakref.ref(queue)
    gc.disable()
    try:
        del queue
        assert alive() is None
    finally:
        gc.enable()
    assert x.numpy()[0] == 50


def test_an_attribute_that_hides_its_classs_is_seen():
    @dataclasses.dataclass(frozen=True)
    class Constants:
        x: float
        G = 2.0

    @ol.kernel
    def read(constants, out):
        out[0] = constants.G

    warm_up(launch := read.over(1), Constants(1.0), np.zeros(1))
    object.__setattr__(hiding := Constants(1.0), "G", 5.0)
    with pytest.raises(ol.CompileError, match="G"):
        launch(hiding, np.zeros(1))


def test_a_signal_ends_a_wait_in_which_the_waiter_runs_a_kernel_that_never_ends():
    @ol.kernel
    def wait_for(flag):
        while ol.atomic_add(flag, 0, 0) == 0:
            pass

    def interrupt(*_):
        raise KeyboardInterrupt

    queue, flag = ol.device("serial").queue(), np.ones(1, "i4")
    for _ in range(50):
        wait_for.over(1, on=queue)(flag), queue.synchronize()
    before, flag[0] = signal.signal(signal.SIGVTALRM, interrupt), 0
    try:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
        wait_for.over(1, on=queue)(flag)
        with pytest.raises(KeyboardInterrupt):
            queue.synchronize()
    finally:
        flag[0] = 1
        signal.signal(signal.SIGVTALRM, before)
    try:  # on a busy machine the queue's own thread may have taken it, and then it goes on
        queue.synchronize()
    except ol.LaunchError as error:
        assert "cut queued work short" in str(error)  # noqa: PT017
    queue.synchronize()


def test_a_thread_that_just_missed_the_native_code_does_not_take_it_from_another(monkeypatch):
    @ol.kernel
    def count(x):
        x[ol.global_id()] += 1

    def repeat(size):
        for _ in range(REPEATS):
            count.over(size, on="host")(x)

    def miss_while_another_finds(*_):
        monkeypatch.undo()
        other = threading.Thread(target=repeat, args=(2,))
        other.start()
        other.join()

    x = np.zeros(3)
    monkeypatch.setattr(library, "find", miss_while_another_finds)
    repeat(1)
    repeat(3)
    assert x.tolist() == [3 * REPEATS, 2 * REPEATS, REPEATS]
