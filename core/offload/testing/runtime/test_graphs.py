"""Graphs of fills and copies. Those with kernels are in the language's part."""

import asyncio
import gc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import offload as ol


def test_a_capture_runs_nothing_and_a_replay_runs_all_in_order(device):
    queue, result = device.queue(), np.zeros(6)
    source, target = device.array(np.arange(6.0)), device.zeros(6)
    with queue.capture() as graph:
        source.copy_to(target, on=queue)
        target[:2].fill(0, on=queue)
        target[1::2].fill(0.1, on=queue)  # no driver has this one
        target[:1].copy_to(target[4:5], on=queue)
        target.copy_to(result, on=queue)
    assert not target.numpy().any()
    for scale in (1, 2):
        source.copy_from(scale * np.arange(6.0))
        graph.launch()
        queue.synchronize()
        assert result.tolist() == [0, 0.1, 2 * scale, 0.1, 0, 0.1]


def test_a_graph_keeps_its_arrays_and_runs_on_any_queue_of_its_device(device):
    queue, target = device.queue(), device.zeros(500, "i4")
    with queue.capture() as graph:
        device.array(np.full(500, 7, "i4")).copy_to(target, on=queue)
    del queue
    gc.collect()
    for on in (None, device.queue()):
        target.fill(0), device.zeros(500, "i4")
        graph.launch(on=on)
        assert (target.numpy() == 7).all()
    for on in (device, "host", ol.device("serial").queue()):
        with pytest.raises(ol.LaunchError, match="runs on a queue of"):
            graph.launch(on=on)


def test_a_graph_is_captured_into_another(device):
    queue, first, second = device.queue(), device.zeros(3), device.zeros(3)
    with queue.capture() as inner:
        first.fill(2, on=queue)
    with queue.capture() as outer:
        inner.launch()
        first.copy_to(second, on=queue)
    assert not first.numpy().any()
    outer.launch()
    assert second.numpy().tolist() == [2] * 3


@pytest.mark.parametrize(
    "wait",
    [
        lambda queue, array, event: queue.synchronize(),
        lambda queue, array, event: queue.record(),
        lambda queue, array, event: queue.wait(event),
        lambda queue, array, event: queue.call(print),
        lambda queue, array, event: array.numpy(),
        lambda queue, array, event: array.fill(0, on=array.device),
        lambda queue, array, event: queue.capture().__enter__(),
    ],
    ids=["synchronize", "record", "wait", "call", "read", "write", "capture"],
)
def test_waiting_in_a_capture_is_an_error_that_leaves_the_queue_working(device, wait):
    queue, array = device.queue(), device.zeros(2)
    event = queue.record()

    def capture():
        with queue.capture() as graph:
            graphs.append(graph)
            array.fill(1, on=queue)
            wait(queue, array, event)

    graphs = []
    with pytest.raises(ol.LaunchError, match="capturing"):
        capture()
    with pytest.raises(ol.LaunchError, match="with no error"):
        graphs[0].launch()
    array[1:].fill(5, on=queue)
    assert array.numpy().tolist() == [0, 5]


def test_a_graph_takes_no_other_threads_work(device):
    queue, mine, theirs = device.queue(), device.zeros(2, "i4"), device.zeros(2, "i4")

    def work():
        theirs.fill(5, on=queue)
        queue.synchronize()
        return mine.numpy().tolist(), theirs.numpy().tolist()

    with ThreadPoolExecutor() as pool, queue.capture() as graph:
        mine.fill(1, on=queue)
        assert pool.submit(work).result() == ([0, 0], [5, 5])
    theirs.fill(0)
    graph.launch()
    assert (mine.numpy().tolist(), theirs.numpy().tolist()) == ([1, 1], [0, 0])


def test_a_graph_takes_no_other_coroutines_work(device):
    queue, theirs = device.queue(), device.zeros(2, "i4")

    async def record():
        with queue.capture():
            await asyncio.sleep(0)

    async def work():
        theirs.fill(5, on=queue)

    async def both():
        await asyncio.gather(record(), work())

    asyncio.run(both())
    assert theirs.numpy().tolist() == [5, 5]


def test_a_graph_may_not_write_what_the_host_has_read_while_recording_it(device):
    queue, time, copy = device.queue(), device.zeros((), "i4"), device.zeros(2, "i4")
    with queue.capture():
        copy.fill(int(time))
        with pytest.raises(ol.LaunchError, match="first value"):
            time.fill(1)
