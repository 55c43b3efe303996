import gc
import threading
import time
import weakref

import numpy as np
import pytest

import offload as ol


@ol.kernel
def add(amount, x):
    x[ol.global_id()] += amount


def blocked(queue):
    """Holds the queue until the result is set."""
    gate = threading.Event()
    queue.call(lambda: gate.wait(30))
    return gate


def test_work_is_asynchronous_and_in_order(device):
    queue, array, seen = device.queue(), device.zeros(5, np.int32), []
    gate = blocked(queue)
    for value in range(40):
        array.fill(value, on=queue)
        queue.call(lambda: seen.append(array.numpy()[0]))
    event = queue.record()
    assert not event.done
    assert seen == []
    gate.set()
    event.synchronize()
    assert event.done
    assert seen == list(range(40))


def test_a_host_function_runs_on_another_thread(device):
    threads = []
    with device.queue() as queue:
        queue.call(lambda: threads.append(threading.current_thread()))
    assert threads[0] is not threading.current_thread()


def test_a_host_functions_error_comes_once_at_the_next_wait(device):
    queue, after = device.queue(), []
    before = queue.record()
    queue.call(lambda: {}["missing"])
    queue.call(lambda: after.append(1))
    before.synchronize()
    with pytest.raises(KeyError, match="missing"):
        queue.synchronize()
    queue.synchronize()
    assert after == [1]


def test_waiting_for_its_own_queue_is_an_error_and_no_hang(device):
    queue = device.queue()
    queue.call(queue.synchronize)
    with pytest.raises(ol.LaunchError, match="its own queue"):
        queue.synchronize()


@pytest.mark.parametrize("other", ["host", "alpha", "beta"])
@pytest.mark.parametrize("is_held", [True, False])
def test_an_event_orders_queues_of_any_backend(device, other, is_held):
    first, second = device.queue(), ol.device(other).queue()
    source, result = device.zeros(4), np.zeros(4)
    gate = blocked(first) if is_held else threading.Event()
    source.fill(7, on=first)
    second.wait(first.record())
    source.copy_to(result, on=second)
    assert not result.any() or not is_held
    gate.set()
    second.synchronize()
    assert result.tolist() == [7] * 4


def test_an_error_reaches_a_queue_that_waited_for_it(device):
    first, second = device.queue(), ol.device().queue()
    first.call(lambda: 1 / 0)
    second.wait(first.record())
    with pytest.raises(ZeroDivisionError):
        second.synchronize()


def test_events_measure_time():
    queue = ol.device().queue()
    start = queue.record()
    queue.call(lambda: time.sleep(0.05))
    assert queue.record().seconds_since(start) >= 0.05


def test_events_with_no_common_clock_are_refused():
    first, second = (ol.device(name).queue().record() for name in ("host", "alpha"))
    with pytest.raises(ol.LaunchError, match="no clock in common"):
        second.seconds_since(first)


def test_numpy_waits_for_writes_on_every_queue(device):
    array, queues = device.zeros(2), [device.queue(), device.queue()]
    for place, queue in enumerate(queues):
        queue.call(lambda: time.sleep(0.02))
        array[place].fill(place + 1, on=queue)
    assert array.numpy().tolist() == [1, 2]


def test_queued_work_keeps_its_memory_until_it_ends(device):
    queue, result = device.queue(), np.zeros(1000)
    gate = blocked(queue)
    source = np.arange(1000.0)
    staged, alive = device.empty(1000), weakref.ref(source)
    staged.copy_from(source, on=queue)
    staged.copy_to(result, on=queue)
    del staged, source
    gc.collect()
    others = [device.zeros(1000) for _ in range(4)]
    assert alive() is not None
    gate.set()
    queue.synchronize()
    assert result.tolist() == list(range(1000))
    assert not any(other.numpy().any() for other in others)
    assert alive() is None


def test_a_dropped_queue_finishes_its_work_and_its_thread(device):
    array, threads, queue = device.zeros(3), [], device.queue()
    queue.call(lambda: threads.append(threading.current_thread()))
    array.fill(4, on=queue)
    del queue
    assert array.numpy().tolist() == [4] * 3
    threads[0].join(30)
    assert not threads[0].is_alive()


def test_a_dropped_queue_is_forgotten_once_its_error_has_been_seen(device):
    queue = device.queue()
    queue.call(lambda: 1 / 0)
    event, timeline = queue.record(), weakref.ref(queue._timeline)
    worker = timeline()._worker
    del queue
    worker.join(30)
    with pytest.raises(ZeroDivisionError):
        event.synchronize()
    del event
    gc.collect()
    assert timeline() is None


def test_a_host_function_that_would_never_be_awaited_is_refused(device):
    async def step():
        pass

    with pytest.raises(ol.LaunchError, match="await the queue"):
        device.queue().call(step)


def test_a_launch_on_a_queue_takes_its_scalars_at_once():
    queue, x = ol.device().queue(), np.zeros(100)
    gate = blocked(queue)
    for amount in range(100):
        add.over(100, on=queue)(amount, x)
    assert not x.any()
    gate.set()
    queue.synchronize()
    assert (x == 4950).all()


def test_a_fault_on_a_queue_comes_at_the_next_wait():
    queue = ol.device().queue()
    array = queue.device.zeros(3)
    add.over(4, on=queue)(1, array)
    with pytest.raises(IndexError, match=r"index 3 is out of bounds for shape \(3,\)"):
        array.numpy()
    queue.synchronize()


def test_threads_share_a_kernel_and_the_pool():
    arrays = np.zeros((8, 300_000), np.float32)

    def work(x):
        with ol.device().queue() as queue:
            for _ in range(20):
                add.over(len(x))(1, x)
            for _ in range(20):
                add.over(len(x), on=queue)(1, x)

    threads = [threading.Thread(target=work, args=(x,)) for x in arrays]
    for thread in threads:
        thread.start()
    for thread in threads:
        thread.join()
    assert (arrays == 40).all()


@pytest.mark.parametrize("method", ["wait", "call"])
def test_a_wrong_argument_is_refused(device, method):
    with pytest.raises(ol.LaunchError, match=f"{method}.. takes"):
        getattr(device.queue(), method)(3)
