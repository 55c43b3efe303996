"""Memory at run time: blocks last while they are needed, and running out is an error."""

import numpy as np
import pytest

import offload as ol
from offload.runtime.state import state_of

LONG = 2500
"""Of int64: a work-item looks for dead blocks at every such array, and reuses them at once."""


def ramp(first, n):
    made = np.empty(n, np.int64)
    for k in range(n):
        made[k] = first + k
    return made


def carried(row, i, n):
    u = row
    for t in range(i % 4):
        u = ramp(u[t] + u[-1], n + t)
    return u[0] + u[-1] + ramp(0, n)[-1] + u[1]


def three_generations(row, i, n):
    a, b, c = ramp(i, n), ramp(1, n), ramp(2, n)
    for k in range(5):
        fresh = ramp(k, n)
        fresh[1] = a[1] + 2 * b[0] + 3 * c[-1]
        a, b, c = b, c, fresh
    return a[1] + 10 * b[1] + 100 * c[1]


def kept_by_a_view(row, i, n):
    best = row[1:]
    for k in range(6):
        tried = ramp(10 * k, n)
        if (i + 3 * k) % 7 < 2:
            best = tried[k::-1]
    return best[0] + ramp(-5, n)[0] + best[-1]


def needed_after_an_early_exit(row, i, n):
    before, total = ramp(i, n), 0
    for k in range(4):
        for j in range(3):
            if ramp(j, n)[k] == i % 6:
                return total + before[k]
            total += j
    return -total


def kept_only_by_a_list(row, i, n):
    kept = [row]
    for k in range(6):
        made = ramp(k + i, n)
        if (k + i) % 3:
            kept.append(made)
        elif len(kept) > 1:
            kept[0] = kept.pop()
            kept.append(row[::-1])
    total = 0
    for array in kept:
        total = 3 * total + array[0] + ramp(0, n)[1] * array[-1]
    return total


def outlives_its_list(row, i, n):
    kept = [ramp(k, n) for k in range(i % 3 + 1)]
    last = kept[-1]
    kept = [ramp(7, n) for _ in range(i % 2 + 2)]
    return last[0] + 10 * kept[0][0] + 100 * ramp(9, n)[0] + last[-1]


def lists_in_a_dict(row, i, n):
    groups = {0: [ramp(0, n)]}
    for k in range(1, 12):
        if (key := k * (i + 1) % 5) not in groups:
            groups[key] = [ramp(-k, n)]
        groups[key].append(ramp(k, n))
        if k % 4 == 0:
            groups[key] = groups[key][-2:]
    total = 0
    for key, arrays in groups.items():
        for array in arrays:
            total = (5 * total + key + array[-1]) % 1_000_003
    return total


WORKS = [carried, three_generations, kept_by_a_view, needed_after_an_early_exit]
WORKS += [kept_only_by_a_list, outlives_its_list, lists_in_a_dict]


@pytest.mark.parametrize("work", WORKS)
def test_a_block_lasts_while_anything_can_reach_it(work, size):
    @ol.kernel
    def run(rows, lengths, out):
        i = ol.global_id()
        out[i] = work(rows[i], i, lengths[i])

    count = size(24, 6)
    rows, lengths = np.arange(5 * count).reshape(count, 5), np.resize([LONG, 8, 70], count)
    run.over(count)(rows, lengths, out := np.zeros(count, np.int64))
    assert out.tolist() == [work(rows[i], i, int(n)) for i, n in enumerate(lengths)]


def test_blocks_last_across_barriers():
    @ol.kernel
    def steps(lengths, out, rounds):
        i, passed = ol.global_id(), ol.shared(8, ol.i64)
        own = ramp(i, lengths[i])
        for _ in range(rounds):
            passed[ol.local_id()] = own[-1]
            ol.barrier()
            following = ramp(passed[ol.local_id() - 1], lengths[i])
            ol.barrier()
            following[-1] += own[0]
            own = following
        out[i] = own[-1]

    lengths = np.resize([LONG, 3, 40], 16)
    steps.over(16, group=8)(lengths, out := np.zeros(16, np.int64), 3)
    first, last = np.arange(16), np.arange(16) + lengths - 1
    for _ in range(3):
        passed = np.roll(last.reshape(2, 8), 1, axis=1).ravel()
        first, last = passed, passed + lengths - 1 + first
    assert out.tolist() == last.tolist()


def test_one_work_item_takes_megabytes_among_many_that_take_bytes(size):
    @ol.kernel
    def last_of_ramps(lengths, out):
        i = ol.global_id()
        out[i] = ramp(i, lengths[i])[-1]

    lengths = np.full(size(20_000, 100), 2)
    lengths[7] = size(1_000_000, 10_000)
    last_of_ramps.over(len(lengths))(lengths, out := np.zeros_like(lengths))
    assert (out == np.arange(len(lengths)) + lengths - 1).all()


def test_an_argument_is_written_through_a_list():
    @ol.kernel
    def mark(a, b, n):
        i = ol.global_id()
        rows = [a[i]]
        for _ in range(n):
            rows.append(b[i])
        for row in rows:
            row[0] += 1

    mark.over(5)(a := np.zeros((5, 2)), b := np.zeros((5, 2)), 3)
    assert (a.tolist(), b.tolist()) == ([[1, 0]] * 5, [[3, 0]] * 5)


@pytest.mark.parametrize("has_barrier", [False, True])
@pytest.mark.parametrize("side", [1 << 24, 1 << 32, 1 << 62])
def test_running_out_names_the_line_and_the_size_and_leaves_the_device_usable(
    side, has_barrier, device
):
    if state_of(device).session.settings.interpret:
        pytest.skip("NumPy raises its own error")

    @ol.kernel
    def corners(sides, out):
        i = ol.global_id()
        square = np.empty((sides[i], sides[i]))
        square[0, 0] = square[-1, -1] = i
        if has_barrier:
            ol.barrier()
        out[i] = square[0, 0] + square[sides[0] - 4, sides[0] - 4]

    sides, out, launch = np.full(16, 3), np.zeros(16), corners.over(16, group=8)
    sides[11] = side
    with pytest.raises(ol.OutOfMemoryError, match=f"{min(8 * side**2, 2**63 - 1):,} bytes") as info:
        launch(sides, out)
    assert "np.empty((sides[i], sides[i]))" in str(info.value)
    sides[11] = 5
    launch(sides, out)
    assert out.tolist() == [2 * i for i in range(16)]


def test_queues_and_graphs_allocate_at_once(device):
    @ol.kernel
    def add_last(out, n):
        i = ol.global_id()
        out[i] += ramp(i, n + i % 3)[-1]

    first, second = device.queue(), device.queue()
    one, other = device.zeros(40, np.int64), device.zeros(40, np.int64)
    with first.capture() as graph:
        add_last.over(40, on=first)(one, 100)
        add_last.over(40, on=first)(one, 200)
    for _ in range(3):
        graph.launch()
        add_last.over(40, on=second)(other, 300)
    first.synchronize()
    second.synchronize()
    last = np.arange(40) + np.arange(40) % 3 - 1
    assert one.numpy().tolist() == (3 * (2 * last + 300)).tolist()
    assert other.numpy().tolist() == (3 * (last + 300)).tolist()


def test_a_derivative_follows_a_list_of_new_arrays():
    def power_sum(x, n):
        powers = [np.ones(n)]
        for _ in range(n):
            powers.append(powers[-1] * x)
        return powers[-1][0] + powers[2][-1]

    slope = ol.derivative(power_sum)

    @ol.kernel
    def run(counts, out):
        i = ol.global_id()
        out[i] = slope(2.0, counts[i])

    run.over(3)(counts := np.array([2, 5, 40]), out := np.zeros(3))
    assert out.tolist() == (counts * 2.0 ** (counts - 1) + 4).tolist()


def test_an_update_through_a_list_is_not_lost_and_a_block_has_no_race():
    @ol.kernel
    def count(total, n):
        arrays = [np.zeros(n, np.int64) for _ in range(n)]
        arrays.append(total)
        for array in arrays:
            array[0] += 1

    count.over(20_000)(total := np.zeros(1, np.int64), 2)
    assert total[0] == 20_000
