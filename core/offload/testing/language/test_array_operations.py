"""An Array's own operations: their order with queues, in graphs, and beside kernels."""

import threading
import time

import numpy as np
import pytest

import offload as ol


@ol.kernel
def advance(u, dt):
    if dt > 0:
        u[ol.global_id()] += dt


def test_an_operation_follows_the_work_on_any_queue_and_precedes_what_comes(device):
    first, second = device.queue(), device.queue()
    a, b, read = device.zeros(5, "f4"), device.zeros(5, "f4"), device.zeros(5, "f4")
    for queue in (first, second):
        queue.call(lambda: time.sleep(0.02))
    a.fill(2, on=first)
    b.copy_to(read, on=second)
    b += a
    a.copy_from(b, on=second)
    assert (read.tolist(), (a + b).tolist()) == ([0] * 5, [4] * 5)


def test_a_result_that_is_dropped_under_queued_work_keeps_its_memory(device):
    queue, gate, ones = device.queue(), threading.Event(), device.array(np.ones(500, "f4"))
    total = device.zeros(500, "f4")
    queue.call(lambda: gate.wait(60))
    for _ in range(8):
        advance.over(500, on=queue)(total, (ones + ones)[0])
        ones + total.device.zeros(500, "f4")
    gate.set()
    assert set(total.tolist()) == {16}


def test_a_step_with_its_reduction_is_one_graph(device):
    queue, expected = device.queue(), np.arange(1, 9, dtype="f4")
    u, t, top = device.array(expected), device.zeros((), "f4"), device.zeros((), "f4")
    with queue.capture() as graph:
        dt = 8 / u.max()
        advance.over(len(u), on=queue)(u, dt)
        u[:2] = u[2:3]
        t += dt
        assert ol.max(u, out=top) is top
    assert float(t) == 0
    elapsed = 0
    for _ in range(3):
        graph.launch()
        expected += (step := 8 / expected.max())
        expected[:2], elapsed = expected[2], elapsed + step
    np.testing.assert_allclose([*u.numpy(), t, top], [*expected, elapsed, expected.max()], 1e-6)


@pytest.mark.parametrize("unknown", [lambda a: a[a], np.median, lambda a: float(a[0])])
def test_what_a_graph_cannot_hold_is_refused(device, unknown):
    flags = device.zeros(3, bool)

    def capture():
        with device.queue().capture():
            flags.fill(True)
            unknown(flags)

    with pytest.raises(ol.LaunchError, match="capturing"):
        capture()
    assert not flags.numpy().any()


def test_a_kernel_takes_an_array_with_no_axes_as_a_scalar_or_writes_it(device):
    def add_to(total, value):
        total[()] += value

    @ol.kernel
    def scaled(x, scale: ol.f32, count, total):
        if ol.global_id() == 1:
            count = 1
        for _ in range(count):
            add_to(total, int(x[ol.global_id()] * scale))

    queue, x, total = device.queue(), device.array([1, 10], "f4"), device.zeros((), "i4")
    scales, count = device.array(np.arange(6, dtype="i2")), device.array(3, "i4")
    for scale in scales:  # so many launches reach the fast path, where there is one
        scaled.over(2, on=queue)(x, scale, count, total)
    assert total.item() == 13 * 15


def test_a_function_with_no_kernel_keeps_its_writes_and_views(device):
    a = device.array(np.arange(9, dtype="f4").reshape(3, 3))
    np.fill_diagonal(a[1:], -1)
    np.trim_zeros(a[0])[...] = 7
    median = np.median(a, axis=1)
    assert a.tolist() == [[0, 7, 7], [-1, 4, 5], [6, -1, 8]]
    assert (median.device, median.tolist()) == (device, [7, 4, 6])


def test_a_bad_index_writes_nothing_and_the_last_value_for_an_element_stays(device):
    a, indices = device.zeros(4, "i4"), np.arange(3000) % 3
    with pytest.raises(IndexError, match="index 4 is out of bounds for axis 0 with size 4"):
        a[device.array([0, 4])] = 1
    assert not a.numpy().any()
    a[device.array(indices)] = device.array(np.arange(3000, dtype="i4"))
    assert a.tolist() == [2997, 2998, 2999, 0]


def test_a_product_spans_several_tiles(device):
    rng = np.random.default_rng(0)
    a, b = rng.integers(-9, 9, (2, 19, 35)).astype("f4"), rng.integers(-9, 9, (35, 17)).astype("f4")
    with (queue := device.queue()).capture() as graph:  # so that the host uses its kernel too
        product = device.array(a) @ device.array(b)
    graph.launch(on=queue)
    assert (product.numpy() == a @ b).all()
