"""Groups, subgroups, shared and private arrays, and atomics."""

import numpy as np
import pytest

import offload as ol

TILE = 4


def test_positions_in_three_axes():
    def along(axis, ids):
        ids[0], ids[1], ids[2] = ol.local_id(axis), ol.group_id(axis), ol.group_size(axis)
        ids[3], ids[4] = ol.group_count(axis), ol.global_size(axis)

    @ol.kernel
    def record(out):
        ids = out[ol.global_id(0), ol.global_id(1), ol.global_id(2)]
        along(0, ids[:5]), along(1, ids[5:10]), along(2, ids[10:])

    shape, group = (3, 2, 7), (2, 1, 5)
    record.over(shape, group=group)(out := np.full((4, 2, 10, 15), -1))
    for at in np.ndindex(out.shape[:3]):
        expected = [(i % g, i // g, g, 2, n) for i, g, n in zip(at, group, shape, strict=True)]
        assert out[at].tolist() == np.ravel(expected).tolist()


def test_tiled_matmul():
    @ol.kernel
    def matmul(a, b, c):
        tile_a, tile_b = ol.shared((TILE, TILE), ol.f32), ol.shared((TILE, TILE), ol.f32)
        row, column, y, x = ol.global_id(0), ol.global_id(1), ol.local_id(0), ol.local_id(1)
        total = 0.0
        for start in range(0, a.shape[1], TILE):
            tile_a[y, x], tile_b[y, x] = a[row, start + x], b[start + y, column]
            ol.barrier()
            for k in range(TILE):
                total += tile_a[y, k] * tile_b[k, x]
            ol.barrier()
        c[row, column] = total

    a, b = np.random.default_rng(0).integers(-9, 9, (2, 12, 12)).astype(np.float32)
    matmul.over(a.shape, group=(TILE, TILE))(a, b, c := np.empty_like(a))
    assert (c == a @ b).all()


@pytest.mark.parametrize(
    ("dtype", "group"), [("i1", 1), ("u4", 7), ("f2", 16), ("f8", 100), ("f4", 96), ("i8", 320)]
)
def test_group_operations(dtype, group):
    @ol.kernel
    def combine(x, out):
        i = ol.global_id()
        out[0, i], out[1, i] = ol.group_sum(x[i]), ol.group_min(x[i])
        out[2, i], out[3, i] = ol.group_max(x[i]), ol.group_scan(x[i])

    x = np.random.default_rng(1).integers(1, 50, (3, group)).astype(dtype)
    combine.over(x.size, group=group)(x.ravel(), out := np.zeros((4, x.size)))
    expected = [x.sum(1, keepdims=True), x.min(1, keepdims=True), x.max(1, keepdims=True)]
    for row, values in zip(out, [*expected, x.cumsum(1)], strict=True):
        assert (row.reshape(x.shape) == values).all()


def test_a_group_adds_and_compares_floats_in_a_halving_tree():
    @ol.kernel(math="strict")
    def combine(x, out):
        out[0], out[1] = ol.group_sum(x[0, ol.local_id()]), ol.group_min(x[1, ol.local_id()])

    x = np.random.default_rng(2).normal(size=(2, 160)).astype("f4")
    x[1, 1::3] = np.nan  # which of the numbers survive depends on the order
    combine.over(160, group=160)(x, out := np.zeros(2, "f4"))
    for half in (128, 64, 32, 16, 8, 4, 2, 1):
        for at in range(min(half, 160 - half)):
            x[:, at] = x[0, at] + x[0, at + half], min(x[1, at], x[1, at + half])
    assert out.tolist() == x[:, 0].tolist()


def test_groups_that_run_at_once_have_their_own_shared_arrays(size):
    @ol.kernel
    def reverse(x):
        tile = ol.shared(64, ol.i32)
        tile[ol.local_id()] = x[ol.global_id()]
        ol.barrier()
        x[ol.global_id()] = tile[63 - ol.local_id()]

    given = np.arange(size(1 << 21, 256), dtype=np.int32)
    reverse.over(len(given), group=64)(x := given.copy())
    assert (x.reshape(-1, 64) == given.reshape(-1, 64)[:, ::-1]).all()


def test_subgroup_operations():
    @ol.kernel
    def exchange(x, out, votes):
        i, lane, size = ol.global_id(), ol.lane_id(), ol.subgroup_size()
        out[0, i], out[1, i], out[2, i] = lane, size, ol.shuffle(x[i], (lane + 1) % size)
        votes[0, i] = ol.ballot(x[i] % 3 == 0)
        if x[i] % 2:
            votes[1, i] = ol.ballot(True)

    x, out, votes = np.arange(128) ** 2 // 7, np.zeros((3, 128), int), np.zeros((2, 128), "u8")
    exchange.over(128, group=64)(x, out, votes)
    size = out[1, 0]
    lanes, bits = x.reshape(-1, size), np.uint64(1) << np.arange(size, dtype="u8")
    assert (out[0] == np.arange(128) % size).all()
    assert (out[2] == np.roll(lanes, -1, axis=1).ravel()).all()
    assert (votes[0] == ((lanes % 3 == 0) @ bits).repeat(size)).all()
    assert (votes[1] == ((lanes % 2 == 1) @ bits).repeat(size) * (x % 2 == 1)).all()


def test_subgroup_operations_in_a_loop_that_lanes_leave():
    @ol.kernel
    def vote(x, votes, sizes):
        i = ol.global_id()
        sizes[0] = ol.subgroup_size()
        for step in range(x[i] % 4):
            if (x[i] + step) % 5 == 0:
                continue
            if x[i] % 7 == step:
                break
            votes[step, i] = ol.ballot(True)
        ol.barrier()

    x, votes, sizes = np.arange(64) ** 2 // 3, np.zeros((3, 64), "u8"), np.zeros(1, int)
    vote.over(64, group=64)(x, votes, sizes)
    bits, is_running = np.uint64(1) << np.arange(sizes[0], dtype="u8"), np.ones(64, bool)
    for step, found in enumerate(votes):
        is_skipped = (x + step) % 5 == 0
        is_running &= (step < x % 4) & (is_skipped | (x % 7 != step))
        there = is_running & ~is_skipped
        assert (found == (there.reshape(-1, sizes[0]) @ bits).repeat(sizes[0]) * there).all()


def test_private_arrays_are_private():
    @ol.kernel
    def sort_rows(rows):
        mine, i = ol.private(6, rows.dtype), ol.global_id()
        for count in range(6):
            place = count
            while place > 0 and mine[place - 1] > rows[i, count]:
                mine[place] = mine[place - 1]
                place -= 1
            mine[place] = rows[i, count]
        for k in range(6):
            rows[i, k] = mine[k]

    rows = np.random.default_rng(2).random((37, 6), np.float32)
    expected = np.sort(rows)
    sort_rows.over(37)(rows)
    assert (rows == expected).all()


@pytest.mark.parametrize("dtype", ["i1", "u2", "i4", "u4", "i8", "u8", "f2", "f4", "f8"])
def test_atomics_lose_no_update(dtype, size):
    is_integer = np.dtype(dtype).kind != "f"

    @ol.kernel
    def update(x, cells, swapped):
        i = ol.global_id()
        ol.atomic_add(cells, (0, i % 3), i < 2000)
        ol.atomic_min(cells, (1, i % 3), x[i])
        ol.atomic_max(cells, (2, i % 3), x[i])
        swapped[i] = ol.atomic_exchange(cells, (3, 0), x[i])
        while i < 300:
            old = ol.atomic_add(cells, (3, 1), 0)
            if ol.atomic_cas(cells, (3, 1), old, np.add(old, 1)) == old:
                break
        if is_integer:
            ol.atomic_and(cells, (4, 0), x[i] | 3)
            ol.atomic_or(cells, (4, 1), x[i])
            ol.atomic_xor(cells, (4, 2), x[i])

    count = size(60_000, 90)
    x = np.random.default_rng(3).integers(-100, 100, count).astype(dtype)
    cells, swapped = np.full((5, 3), 5, dtype), np.zeros_like(x)
    update.over(count)(x, cells, swapped)
    assert (cells[0] == (5 + np.bincount(np.arange(min(count, 2000)) % 3)).astype(dtype)).all()
    assert (cells[1] == x.reshape(-1, 3).min(0, initial=5)).all()
    assert (cells[2] == x.reshape(-1, 3).max(0, initial=5)).all()
    assert sorted([*swapped, cells[3, 0]]) == sorted([*x, 5])
    assert cells[3, 1] == np.array(5 + min(count, 300)).astype(dtype)
    if is_integer:
        folds = [(np.bitwise_and, x | 3), (np.bitwise_or, x), (np.bitwise_xor, x)]
        assert cells[4].tolist() == [f.reduce(values, initial=5) for f, values in folds]


def test_atomic_add_hands_out_each_slot_once(size):
    @ol.kernel
    def compact(x, count, out):
        i, mine = ol.global_id(), ol.shared(2, ol.i32)
        if ol.local_id() == 0:
            mine[0] = 0
        ol.barrier()
        place = ol.atomic_add(mine, 0, 1) if x[i] % 3 else -1
        ol.barrier()
        if ol.local_id() == 0:
            mine[1] = ol.atomic_add(count, 0, mine[0])
        ol.barrier()
        if place >= 0:
            out[mine[1] + place] = x[i]

    x = np.arange(50 * (size(4000, 4)))
    compact.over(len(x), group=50)(x, count := np.zeros(1, np.int32), out := np.zeros_like(x))
    assert sorted(out[: count[0]]) == x[x % 3 != 0].tolist()


def test_a_work_item_that_returns_drops_out_of_barriers():
    @ol.kernel
    def totals(x, rounds, out):
        i, local, part = ol.global_id(), ol.local_id(), ol.shared(8, ol.i64)
        part[local] = 0
        if i >= len(x):
            return
        part[local] = x[i]
        ol.barrier()
        step = 4
        while step:
            if local >= step:
                return
            part[local] += part[local + step]
            ol.barrier()
            step //= 2
        for _ in range(rounds[ol.group_id()]):  # which the empty group must not read
            out[ol.group_id()] += part[0]
            ol.barrier()

    x, rounds = np.arange(19), np.array([1, 0, 3])
    totals.over(32, group=8)(x, rounds, out := np.zeros(3, int))
    assert out.tolist() == [28, 0, 3 * 51]


def test_a_work_item_that_has_returned_adds_nothing_to_its_group():
    @ol.kernel
    def among_the_odd(x, out):
        i = ol.global_id()
        if i % 2 == 0:
            return
        out[i] = ol.group_sum(x[i]), ol.group_min(x[i]), ol.group_max(-x[i]), ol.group_scan(1)

    among_the_odd.over(6, group=6)(np.arange(6, dtype=np.float32), out := np.zeros((6, 4)))
    assert out[1::2].tolist() == [[9, 1, -1, rank] for rank in (1, 2, 3)]
    assert not out[::2].any()


def test_a_loop_of_barriers_ends_when_all_have_returned():
    @ol.kernel
    def count(out):
        while True:
            if out[ol.global_id()] == ol.local_id():
                return
            out[ol.global_id()] += 1
            ol.barrier()

    count.over(10, group=5)(out := np.zeros(10, np.int32))
    assert out.tolist() == [0, 1, 2, 3, 4] * 2


def test_a_fence_publishes_to_the_last_work_item():
    @ol.kernel
    def total(parts, done, out):
        parts[ol.global_id()] = ol.global_id()
        ol.fence()
        if ol.atomic_add(done, 0, 1) == len(parts) - 1:
            ol.fence()
            out[0] = parts.sum()

    total.over(300)(np.zeros(300, np.int32), np.zeros(1, np.int32), out := np.zeros(1, int))
    assert out[0] == 299 * 150


def test_a_group_sorts_any_length():
    @ol.kernel
    def sort_rows(rows, lengths, places):
        row, local = ol.group_id(), ol.local_id()
        if local == 2:
            return
        keys, values = ol.shared(rows.shape[1], rows.dtype), ol.shared(rows.shape[1], ol.i32)
        if local == 0:
            keys[:], values[:] = rows[row], np.arange(len(values))
        ol.group_sort(keys[: lengths[row]], values[: lengths[row]])
        if local == 1:
            places[row] = values
        ol.group_sort(rows[row])

    lengths = np.array([0, 1, 2, 5, 8, 11, 16, 21])
    rows = np.random.default_rng(0).integers(6, size=(8, 21)).astype(np.float32)
    rows[:, 3] = np.nan
    given, places = rows.copy(), np.zeros(rows.shape, np.int32)
    sort_rows.over(8 * 5, group=5)(rows, lengths, places)
    np.testing.assert_array_equal(rows, np.sort(given))
    for row, length, found in zip(given, lengths, places, strict=True):
        assert found[:length].tolist() == np.argsort(row[:length], kind="stable").tolist()
