import pickle

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from hypothesis.extra import numpy as hnp

import offload as ol
from offload.runtime.state import state_of

SHAPE = (4, 5, 3)


def test_views_read_and_write_what_numpys_do(device):
    @settings(max_examples=150, derandomize=True, deadline=None, database=None)
    @given(hnp.basic_indices(SHAPE, allow_newaxis=True), st.booleans())
    def check(key, fills):
        expected = np.arange(60, dtype=np.int16).reshape(SHAPE)
        array = device.array(expected)
        np.testing.assert_array_equal(array[key].numpy(), expected[key], strict=True)
        if fills:
            expected[key] = -1
            array[key].fill(-1)
        else:
            expected[key] = -expected[key]
            array[key].copy_from(np.array(expected[key]))
        np.testing.assert_array_equal(array.numpy(), expected)

    check()


@pytest.mark.parametrize("dtype", ["?", "u1", "f2", "c16", ">i4", "i1,f8"])
def test_data_makes_the_round_trip(device, dtype):
    data = np.arange(12).astype(dtype).reshape(3, 4).T
    assert (device.array(data).numpy() == data).all()
    assert (device.zeros((2, 2), dtype).numpy() == np.zeros((), dtype)).all()


@pytest.mark.parametrize("other", ["host", "alpha", "alpha:1", "beta"])
def test_copies_cross_devices(device, other):
    destination = ol.device(other).zeros(10)
    device.array(np.arange(5.0)).copy_to(destination[::2])
    assert destination.numpy().tolist() == [0, 0, 1, 0, 2, 0, 3, 0, 4, 0]


def test_an_overlapping_copy_reads_before_it_writes(device):
    array = device.array(np.arange(6))
    array[:-1].copy_to(array[1:])
    assert array.numpy().tolist() == [0, 0, 1, 2, 3, 4]


def test_no_elements_is_no_work(device):
    array = device.zeros((0, 3))
    array.copy_to(device.empty((0, 3)), on=device.queue())
    assert array.numpy().shape == (0, 3)


def test_numpy_is_a_copy_and_dlpack_is_not():
    array = ol.device().array(np.arange(6.0))
    array.numpy()[:] = -1
    view = np.from_dlpack(array[::2])
    view[:] = 9
    assert array.numpy().tolist() == [9, 1, 9, 3, 9, 5]
    del array
    ol.device().zeros(6)
    assert view.tolist() == [9] * 3


def test_memory_out_of_reach_is_not_exported():
    with pytest.raises(BufferError, match=r"use \.numpy"):
        np.from_dlpack(ol.device("alpha").zeros(3))


@pytest.mark.parametrize(
    ("action", "message"),
    [
        (lambda d: d.empty(-1), "cannot be negative"),
        (lambda d: d.empty(2.5), "must be an int"),
        (lambda d: d.empty(2, "nonsense"), "is not a dtype"),
        (lambda d: d.empty(2, memory="devise"), "did you mean 'device'"),
        (lambda d: d.array(["a"]), "cannot hold dtype"),
        (lambda d: d.array([[1], [1, 2]]), "cannot make an array"),
        (lambda d: d.array(np.ma.array([1], mask=[1])), "lose its mask"),
        (lambda d: d.zeros(2)[2], "out of bounds"),
        (lambda d: d.zeros(2)[0, 0], "too many indices"),
        (lambda d: d.zeros(2)[::0], "step"),
        (lambda d: d.zeros(2)[:1.5], "takes integers"),
        (lambda d: d.zeros(2, np.uint8).fill(300), "cannot fill uint8 with 300"),
        (lambda d: d.zeros(2).copy_to(d.zeros(3)), "same dtype and shape"),
        (lambda d: d.zeros(2).copy_to(np.broadcast_to(0.0, 2)), "read-only"),
        (lambda d: pickle.dumps(d.zeros(2)), r"send \.numpy"),
    ],
)
def test_bad_input_says_what_is_wrong(device, action, message):
    with pytest.raises(ol.LaunchError, match=message):
        action(device)


def test_freed_blocks_are_reused():
    device = ol.device("alpha")
    for size in range(600, 1000):
        device.zeros(size, np.uint8)
    assert state_of(device).context.allocations == 1


def test_one_queue_reuses_a_block_before_its_work_has_run():
    device = ol.device("alpha")
    queue, results = device.queue(), device.zeros((20, 1000), np.uint8)
    for number in range(20):
        block = device.empty(1000, np.uint8)
        block.fill(number, on=queue)
        block.copy_to(results[number], on=queue)
        del block
    assert state_of(device).context.allocations == 2
    assert (results.numpy().T == np.arange(20)).all()


def test_a_full_device_waits_for_a_block_that_another_queue_has_freed():
    device = ol.device("alpha")
    first, second, size = device.queue(), device.queue(), device.info["memory_bytes"] * 3 // 4
    device.empty(size, np.uint8)[:1].copy_from(np.ones(1, np.uint8), on=first)
    again = device.empty(size, np.uint8)
    again[:1].fill(2, on=second)
    second.synchronize(), first.synchronize()
    assert again[:1].numpy()[0] == 2


@pytest.mark.parametrize("size", [(1 << 16) + 1, (1 << 20) + 1, 3_000_001, (1 << 23) - 1])
def test_a_large_block_wastes_at_most_an_eighth_and_trim_returns_it(size):
    device = ol.device("alpha")
    context = state_of(device).context
    device.empty(size, np.uint8), device.empty(0)
    device.empty(size, np.uint8)
    assert context.allocations == 2
    assert size <= context.used - 256 <= size * 9 / 8
    device.trim()
    assert context.used == 0


def test_the_host_caches_little_more_than_was_ever_in_use():
    host = ol.device("host")
    allocator = state_of(host).use().allocator
    for mebibytes in range(1, 200):
        host.empty(mebibytes << 20, np.uint8)
    assert allocator._held <= (2 * 208 + 256) << 20  # a block of each size would be 2,400 MiB
    host.trim()


def test_the_cache_is_emptied_before_memory_runs_out():
    device = ol.device("alpha")
    capacity = device.info["memory_bytes"]
    device.empty(capacity // 2, np.uint8)
    assert device.empty(capacity * 3 // 4, np.uint8).nbytes == capacity * 3 // 4


@pytest.mark.parametrize("size", [1 << 46, 1 << 70])
def test_out_of_memory_leaves_the_device_working(device, size):
    with pytest.raises(ol.OutOfMemoryError):
        device.empty(size)
    assert device.zeros(2).numpy().tolist() == [0, 0]
