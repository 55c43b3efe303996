import gc
import threading

import numpy as np
import pytest

import offload as ol

RECORD = np.dtype([("a", "u1"), ("b", "f4"), ("c", "i2")])
VIEWS = [
    np.s_[2:5],
    np.s_[::2],
    np.s_[::-1, 1:7:3],
    np.s_[:, 3],
    np.s_[4, 4],
    np.s_[5:2],
    np.s_[1:, 5:],
]


def random(shape, dtype="u1"):
    dtype = np.dtype(dtype)
    data = np.random.default_rng(0).bytes(int(np.prod(shape)) * dtype.itemsize)
    return np.frombuffer(data, dtype).reshape(shape).copy()


@pytest.fixture(params=["device", "pinned", "managed"])
def memory(request, device):
    try:
        device.empty(1, memory=request.param)
    except ol.LaunchError as error:
        pytest.skip(str(error))
    return request.param


@pytest.mark.parametrize("count", [0, 1, 3, 257, 1 << 20])
def test_data_comes_back_unchanged(device, memory, count):
    data = random(count)
    assert device.array(data, memory=memory).numpy().tobytes() == data.tobytes()


@pytest.mark.parametrize("dtype", ["u1", "i2", "f4", "f8", "c16", RECORD], ids=str)
def test_fill_repeats_any_pattern_and_no_more(device, memory, dtype):
    data = random(1001, dtype)
    array = device.array(data, memory=memory)
    for part, value in [(np.s_[3:-2], data[0].copy()), (np.s_[7:90], np.zeros((), dtype))]:
        array[part].fill(value)
        data[part] = value
        assert array.numpy().tobytes() == data.tobytes()


@pytest.mark.parametrize("view", VIEWS, ids=str)
def test_views_are_read_and_written_in_place(device, view):
    data = random((8, 9), "i4")
    array = device.array(data)
    assert (array[view].numpy() == data[view]).all()
    array[view].copy_from(np.asarray(~data[view]))
    data[view] = ~data[view]
    assert (array.numpy() == data).all()
    array[view].fill(7)
    data[view] = 7
    assert (array.numpy() == data).all()


def test_copies_within_a_device(device, memory):
    data = random(5000, "i2")
    first, second = device.array(data, memory=memory), device.zeros(5000, "i2")
    first[1:4000].copy_to(second[1001:])
    assert second.numpy().tolist() == [0] * 1001 + data[1:4000].tolist()
    first[:-5].copy_to(first[5:])  # overlapping
    assert (first.numpy()[5:] == data[:-5]).all()


def test_copies_between_devices(device):
    data = random(3000, "i4")
    for other in [*device.platform.devices(), ol.device("host")]:
        there, back = other.empty(3000, "i4"), device.empty(3000, "i4")
        device.array(data).copy_to(there)
        there.copy_to(back, on=device.queue())
        assert (back.numpy() == data).all()


def test_the_host_reaches_pinned_and_managed_memory(device, memory):
    array = device.zeros(6, "f4", memory=memory)
    if memory != "device":
        np.asarray(array)[2] = 5
    else:
        array[2:3].fill(5)
    assert device.array(array).numpy().tolist() == [0, 0, 5, 0, 0, 0]


def test_memory_that_queued_work_uses_stays_alive(device):
    queue, results = device.queue(), [device.empty(4096, "i4") for _ in range(20)]
    for number, result in enumerate(results):
        source = device.empty(4096, "i4")
        source.fill(number, on=queue)
        source.copy_to(result, on=queue)
        del source
        device.zeros(4096, "i4")
    gc.collect()
    assert [set(result.numpy().tolist()) for result in results] == [{n} for n in range(20)]


def test_running_out_of_memory_leaves_the_device_working(device):
    with pytest.raises(ol.OutOfMemoryError, match="cannot allocate"):
        device.empty(device.info["memory_bytes"] * 4096, "u1")
    assert device.zeros(3).numpy().tolist() == [0, 0, 0]


PADDED = np.dtype([("id", "u1"), ("x", "f8")], align=True)


@pytest.mark.parametrize(
    "dtype",
    [PADDED, PADDED[["x"]], PADDED[["x", "id"]], np.dtype([("n", "u1"), ("at", PADDED, 2)], True)],
    ids=["aligned", "one field", "out of order", "nested"],
)
def test_a_records_padding_is_no_field(device, memory, dtype):
    data = np.arange(6).astype(dtype)
    array = device.array(data, memory=memory)
    assert np.asarray(array).dtype == dtype
    assert (array[::2].numpy() == data[::2]).all()
    array[::2].fill(data[1])
    array[1::2].copy_from(data[:3])
    assert (array.numpy() == data[[1, 0, 1, 1, 1, 2]]).all()


def test_a_freed_block_is_never_shared_with_the_work_that_it_was_freed_under(device):
    busy, other, gate = device.queue(), device.queue(), threading.Event()
    busy.call(lambda: gate.wait(60))
    device.trim()
    for _ in range(3):
        device.empty(1000, "i4").fill(-1, on=busy)
    at_once, elsewhere, shared = (device.empty(1000, "i4") for _ in range(3))
    at_once.fill(1)
    elsewhere.fill(2, on=other)
    other.synchronize()
    shared[:500].fill(3, on=busy)
    shared[500:].fill(3, on=other)
    gate.set()
    busy.synchronize()
    assert [set(a.numpy().tolist()) for a in (at_once, elsewhere, shared)] == [{1}, {2}, {3}]


def test_trimming_leaves_arrays_and_queued_work_alone(device):
    queue, kept, result = device.queue(), device.array(np.arange(5)), device.zeros(5, int)
    device.array(kept).copy_to(result, on=queue)
    device.trim()
    assert result.numpy().tolist() == kept.numpy().tolist() == [0, 1, 2, 3, 4]


def test_copies_of_pinned_memory_keep_their_order(device):
    queue, data, array = device.queue(), np.arange(2000), device.empty(1000, int)
    with device.pin(data), device.pin(data):
        array.copy_from(data[:1000], on=queue)
        array[:1].fill(-1, on=queue)
        array.copy_to(data[1000:], on=queue)
    queue.synchronize()
    assert data[1000:].tolist() == [-1, *range(1, 1000)]
    with pytest.raises(ol.LaunchError, match="contiguous"), device.pin(data[::2]):
        pass


def test_only_managed_memory_is_prefetched(device, memory):
    queue, array = device.queue(), device.array(np.arange(9), memory=memory)
    if memory != "managed":
        with pytest.raises(ol.LaunchError, match="only managed"):
            array.prefetch(queue)
        return
    for on in (queue, ol.device("host"), device):
        array[2:].prefetch(on)
    assert array.numpy().tolist() == list(range(9))


def test_no_write_through_asarray_is_lost(device):
    view = np.asarray(array := device.zeros(4, "i4"))
    if view.flags.writeable:
        view[:] = 1
    assert array.numpy().tolist() == view.tolist()
    assert np.array(array).flags.writeable
