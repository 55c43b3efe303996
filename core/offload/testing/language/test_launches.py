"""Grids, arguments and faults."""

import math
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import offload as ol


@ol.kernel
def count(out):
    if out.ndim == 1:
        out[ol.global_id()] += 1
    elif out.ndim == 2:
        out[ol.global_id(0), ol.global_id(1)] += 1
    else:
        out[ol.global_id(0), ol.global_id(1), ol.global_id(2)] += 1


@ol.kernel
def take(x, indices, out):
    out[ol.global_id()] = x[indices[ol.global_id()]]


@pytest.mark.parametrize(
    "shape", [(1,), (1001,), (3, 70), (300, 1), (70, 2, 3), (2, 3, 300)], ids=str
)
def test_exactly_the_shape_runs(shape):
    out = np.zeros([extent + 1 for extent in shape], np.int32)
    count.over(shape)(out)
    assert out[tuple(map(slice, shape))].min() == 1
    assert out.sum() == math.prod(shape)


def test_the_ids_keep_their_axes_whichever_way_the_array_lies(device):
    @ol.kernel
    def label(out):
        i, j, k = ol.global_id(0), ol.global_id(1), ol.global_id(2)
        out[i, j, k] = 1000 * i + 10 * j + k + 100_000 * ol.global_size(1)

    out = device.zeros((3, 5, 71), np.int32).T
    label.over((70, 4, 2))(out)
    expected = np.tensordot([1000, 10, 1], np.indices((70, 4, 2)), 1) + 400_000
    assert np.array_equal(out.numpy(), np.pad(expected, (0, 1)))


def test_more_groups_than_one_launch_takes(device):
    out = device.zeros((70_000, 1), np.int8)
    count.over(out.shape, group=(1, 1))(out)
    assert (out.numpy() == 1).all()


def test_scalars_of_every_size_arrive_whole():
    @ol.kernel
    def keep(a, b, c, d, whole, e, f, g, real, h, i):
        whole[0], whole[1], whole[2], whole[3], whole[4], whole[5] = a, ol.i64(b), d, e, g, i
        real[0], real[1], real[2] = c, f, h

    first = (np.int8(-3), np.uint64(2**63 + 5), np.float16(1.5), True)
    whole, real = np.zeros(6, np.int64), np.zeros(3, np.float32)
    keep.over(1)(*first, whole, np.uint16(65535), 0.1, -(2**40), real, np.float32(2), np.False_)
    assert whole.tolist() == [-3, 5 - 2**63, 1, 65535, -(2**40), 0]
    assert real.tolist() == [1.5, np.float32(0.1), 2]


def test_host_arrays_of_any_layout_are_updated_and_no_more():
    raw = np.zeros(4 * 60 + 1, np.uint8)
    for whole in (np.zeros((6, 10), np.int32), raw[1:].view(np.int32).reshape(6, 10)):
        for view in (whole.T, whole[::-2, ::5], whole[1:5, 2:9]):
            whole[...] = 0
            count.over(view.shape)(view)
            assert (view.min(), whole.sum()) == (1, view.size)


def test_views_of_a_devices_array_are_used_in_place(device):
    array, expected = device.zeros((6, 10), np.int16), np.zeros((6, 10))
    with device.queue() as queue:
        for view in (np.s_[1:], np.s_[::-2, 1::3]):
            count.over(expected[view].shape, on=queue)(array[view])
            expected[view] += 1
    assert (array.numpy() == expected).all()


def test_launches_on_a_queue_see_each_others_host_arrays(device):
    out = np.zeros(100, np.int32)
    with device.queue() as queue:
        for _ in range(60):
            count.over(100, on=queue)(out)
    assert (out == 60).all()


def test_a_fault_comes_at_the_wait_after_it_and_only_once(device):
    queue, x, out = device.queue(), device.array([5, 6]), device.zeros(2, int)
    good, bad = device.array([1, -2]), device.array([0, 2])
    take.over(2, on=queue)(x, good, out)
    before = queue.record()
    take.over(2, on=queue)(x, bad, device.zeros(2, int))
    before.synchronize()
    with pytest.raises(IndexError, match=r"test_launches\.py:\d+: index 2 .* \(2,\)"):
        queue.synchronize()
    take.over(2, on=queue)(x, good, out)
    assert out.numpy().tolist() == [6, 5]


def test_a_fault_reaches_a_queue_that_waits_for_it(device):
    first, second, x = device.queue(), device.queue(), device.array([9])
    take.over(1, on=first)(x, x, x)
    second.wait(first.record())
    with pytest.raises(IndexError):
        second.synchronize()


def test_each_thread_gets_its_own_fault(device):
    def attempt(index):
        try:
            take.over(1)(np.arange(3), np.array([index]), out := np.zeros(1, int))
        except IndexError as error:
            return f"index {index} " in str(error)
        return out[0] == index

    with ThreadPoolExecutor(4) as pool:
        assert all(pool.map(attempt, [0, 7, 1, 8, 2, 9] * 8))


@pytest.mark.parametrize("bad", range(4))
def test_a_fault_between_barriers_stops_the_group(bad):
    @ol.kernel
    def relax(x, bad):
        i, rounds = ol.local_id(), ol.shared(1, ol.i64)
        mine = x[ol.global_id() + 99 * (bad == 0 and i == 5)]
        if i == 3:
            rounds[0] = 3 // (bad != 1)
        ol.barrier()
        for _ in range(rounds[0]):  # it would be anything, had work-item 3 just left
            step = i
            while bad == 2 and i > 6 and x[step] < 9:
                step += 1
            mine += ol.group_sum(x[ol.global_id() + 99 * (bad == 3)])
        x[ol.global_id()] = mine

    with pytest.raises(ZeroDivisionError if bad == 1 else IndexError):
        relax.over(32, group=16)(np.ones(32, np.float32), bad)
    relax.over(16, group=16)(x := np.ones(16, np.float32), -1)
    assert (x == 49).all()


def test_a_large_helper_is_called_from_many_places():
    def mix(x, i, k):
        value = x[i]
        return math.sin(value * k) + math.erf(value / k) + x[i + 1], i * k

    @ol.kernel
    def many(x, out):
        i = ol.global_id()
        (a, b), (c, d), (e, f), (g, h) = mix(x, i, 2), mix(x, i, 3), mix(x, i, 5), mix(x, i, 7)
        out[i] = a + b + c + d + e + f + g + h

    x, out = np.linspace(0, 3, 41, dtype=np.float32), np.zeros(41, np.float32)
    many.over(40)(x, out)
    expected = [sum(sum(mix(x, i, k)) for k in (2, 3, 5, 7)) for i in range(40)]
    assert out[:40] == pytest.approx(expected, rel=1e-5)
    with pytest.raises(IndexError, match="index 41"):
        many.over(41)(x, out)


def test_all_the_shared_memory_can_be_used_and_no_more(device):
    def reverse(out):
        cells = ol.shared(most, ol.u8)
        for at in range(ol.local_id(), len(cells), 64):
            cells[at] = at % 256
        ol.barrier()
        out[ol.local_id()] = cells[-1 - ol.local_id()]

    most = min(device.info["max_shared_bytes"], 1 << 17) - 256
    ol.kernel(reverse).over(64, group=64)(out := np.zeros(64))
    assert out.tolist() == [(most - 1 - n) % 256 for n in range(64)]
    most = device.info["max_shared_bytes"] + 1
    with pytest.raises(ol.CompileError, match="bytes"):
        ol.kernel(reverse).over(64, group=64)(out)


@pytest.mark.parametrize("is_nested", [False, True])
def test_fields_that_are_renamed_in_place_are_read_by_their_new_names(device, is_nested):
    @ol.kernel
    def first(records, out):
        out[0] = records[0]["inner"]["a"] if is_nested else records[0]["a"]

    inner = np.dtype([("a", "f4"), ("b", "f4")])
    records = np.array([1, 2], "f4").view(np.dtype([("inner", inner)]) if is_nested else inner)
    out = np.zeros(1, "f4")
    for names, expected in (("ab", 1), ("ba", 2), ("ab", 1)):
        (records.dtype["inner"] if is_nested else records.dtype).names = tuple(names)
        for _ in range(3):
            first.over(1)(records, out)
            assert out[0] == expected


@ol.kernel
def add_from(source, amount, target):
    target[ol.global_id()] += source[ol.global_id()] + amount


def test_a_graph_fixes_its_scalars_and_reads_its_arrays_at_each_replay(device):
    queue, x, y, plain = (
        device.queue(),
        device.zeros(9, "i4"),
        device.zeros(9, "i4"),
        np.zeros(9, "i4"),
    )
    with queue.capture() as graph:
        for amount in range(60):
            add_from.over(9, on=queue)(x, amount, y)
        add_from.over(9, on=queue)(y, 1, plain)
    assert not y.numpy().any()
    graph.launch()
    x.fill(1, on=queue)
    graph.launch()
    queue.synchronize()
    assert y.numpy().tolist() == [2 * 1770 + 60] * 9
    assert plain.tolist() == [3 * 1770 + 62] * 9


def test_a_fault_in_a_replay_has_its_line_each_time(device):
    @ol.kernel
    def mark(where, out):
        out[where[0]] = 1

    queue, where, out = device.queue(), device.zeros(1, "i4"), device.zeros(4, "i4")
    with queue.capture() as graph:
        count.over(4, on=queue)(out)
        mark.over(1, on=queue)(where, out)
    for on in (queue, device.queue(), queue):
        where.fill(4)
        graph.launch(on)
        with pytest.raises(
            IndexError, match=r"index 4 is out of bounds.*\n.*out\[where\[0\]\] = 1"
        ):
            on.synchronize()
        where.fill(0)
        graph.launch(on)
        on.synchronize()


def test_occupancy_names_groups_that_launch(device):
    out = device.zeros(5, "i4")
    best, largest, resident = count.over(5).occupancy(out)
    assert 1 <= best <= largest <= device.info["max_group_size"]
    assert resident is None or resident >= 1
    assert not out.numpy().any()
    count.over(largest, group=largest)(whole := device.zeros(largest, "i4"))
    assert whole.numpy().all()
