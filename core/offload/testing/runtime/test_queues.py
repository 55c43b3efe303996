import threading
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import offload as ol


def test_work_runs_in_order_with_host_functions(device):
    array, seen = device.zeros(100, "i4"), []
    with device.queue() as queue:
        for value in range(5):
            array.fill(value, on=queue)
            array.copy_to(out := np.empty(100, "i4"), on=queue)
            queue.call(lambda out=out: seen.append(out.sum()))
    assert seen == [0, 100, 200, 300, 400]


def test_a_queue_returns_before_its_work_ends(device):
    queue, gate, array = device.queue(), threading.Event(), device.zeros(4)
    queue.call(lambda: gate.wait(60))
    array.fill(1, on=queue)
    event = queue.record()
    assert not event.done
    gate.set()
    event.synchronize()
    assert event.done


def test_an_event_ends_for_one_who_only_polls(device):
    queue = device.queue()
    device.empty(1 << 16).fill(1, on=queue)
    event, deadline = queue.record(), time.monotonic() + 60
    while not event.done and time.monotonic() < deadline:
        time.sleep(0.001)
    assert event.done


@pytest.mark.parametrize("producer", [None, "host"])
def test_an_event_orders_two_queues(device, producer):
    first, second = ol.device(producer).queue(), device.queue()
    source, target = first.device.zeros(1 << 18, "i4"), device.zeros(1 << 18, "i4")
    source.fill(3, on=first)
    second.wait(first.record())
    source.copy_to(target, on=second)
    second.synchronize()
    assert (target.numpy() == 3).all()


def test_the_host_waits_for_an_event_of_the_device(device):
    theirs, ours, array = device.queue(), ol.device("host").queue(), device.zeros(99, "i4")
    array.fill(4, on=theirs)
    ours.wait(theirs.record())
    array.copy_to(out := np.zeros(99, "i4"), on=ours)
    ours.synchronize()
    assert (out == 4).all()


def test_events_are_timed(device):
    queue, began = device.queue(), time.perf_counter()
    start = queue.record()
    queue.call(lambda: time.sleep(0.05))
    try:
        seconds = queue.record().seconds_since(start)
    except ol.LaunchError as error:
        pytest.skip(str(error))
    assert 0.04 < seconds < time.perf_counter() - began + 0.01


def test_a_host_functions_error_comes_once_at_the_next_wait(device):
    queue, array = device.queue(), device.zeros(3)
    queue.call(lambda: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        queue.synchronize()
    array.fill(2, on=queue)
    assert array.numpy().tolist() == [2, 2, 2]


def test_any_thread_may_use_a_device_and_its_queues(device):
    shared = device.queue()

    def work(number):
        array, queue = device.zeros(500, "i8"), shared if number % 2 else device.queue()
        array.fill(number, on=queue)
        queue.record().synchronize()
        return device.array(array).numpy().sum()

    with ThreadPoolExecutor(8) as pool:
        assert list(pool.map(work, range(64))) == [500 * number for number in range(64)]


def test_one_error_stays_one_between_queues_that_wait_for_each_other(device):
    first, second = device.queue(), device.queue()
    first.call(lambda: 1 / 0)
    for _ in range(12):
        second.wait(first.record())
        first.wait(second.record())
    with pytest.raises(ZeroDivisionError) as raised:
        first.synchronize()
    assert not hasattr(raised.value, "__notes__")
    second.synchronize()
    first.synchronize()


def test_brief_work_that_nobody_waits_for_still_runs(device):
    kinds = device.memory_kinds - {"device"} or pytest.skip("the host reaches none of its memory")
    queue, array = device.queue(), device.zeros(1, "i4", memory=min(kinds))
    view, deadline = np.asarray(array), time.monotonic() + 60
    array.fill(1, on=queue)
    event = None if device.platform.name == "host" else queue.record()
    while not view[0] and time.monotonic() < deadline:
        event and event.done
        time.sleep(0.001)
    assert view[0] == 1
