"""Private and shared arrays as values: made in loops, returned, kept and swapped."""

from typing import Any, NamedTuple

import numpy as np
import pytest

import offload as ol


def pair(first, second):
    made = ol.private(2, ol.i64)
    made[0], made[1] = first, second
    return made


def fibonacci(i, n):
    now = pair(1, i)
    for _ in range(n):
        following = ol.private(2, ol.i64)
        following[0] = now[0] + now[1]
        following[1] = now[0]
        now = following
    return now[0] * 1000 + now[1]


def three_generations(i, n):
    a, b, c = pair(0, i), pair(1, 0), pair(2, 0)
    for k in range(n):
        fresh = pair(k, -1)
        fresh[1] = a[1] + 2 * b[0] + 3 * c[1]
        a, b, c = b, c, fresh
    return a[1] + 10 * b[1] + 100 * c[1]


class Best(NamedTuple):
    score: int
    values: Any


def best_of_nested_loops(i, n):
    best = Best(-1, pair(0, 0))
    for j in range(n):
        for k in range(i % 3 + 1):
            tried = pair(j, k)
            if (score := (i + 5 * j + 3 * k) % 7) > best.score:
                best = Best(score, tried[::-1])
    return best.values[0] + 10 * best.values[1]


def first_made_in_the_loop(i, n):
    total = 0
    for k in range(n):
        made = pair(i, k)
        if k > 0:
            total += earlier[1] * made[1]  # noqa: F821
        earlier = made
    return total


def chosen_by_index(i, n):
    arrays = pair(1, 2), pair(3, 4), pair(5, 6)
    for k in range(n):
        arrays[(i + k) % 3][k % 2] += 10
    return arrays[0][0] + 2 * arrays[1][1] + 3 * arrays[2][0]


@pytest.mark.parametrize(
    "work",
    [fibonacci, three_generations, best_of_nested_loops, first_made_in_the_loop, chosen_by_index],
)
def test_each_private_array_is_a_new_one(work, monkeypatch):
    @ol.kernel
    def run(out):
        i = ol.global_id()
        out[i] = work(i, 2 + i % 5)

    run.over(37)(out := np.zeros(37, np.int64))
    monkeypatch.setattr(ol, "private", np.empty)
    assert out.tolist() == [work(i, 2 + i % 5) for i in range(37)]


def test_private_arrays_swapped_across_a_barrier():
    @ol.kernel
    def steps(out, n):
        i = ol.global_id()
        old, new = ol.private(1, ol.i64), ol.private(1, ol.i64)
        old[0] = i
        for k in range(n):
            new[0] = old[0] + 1000
            old, new = new, old
            ol.barrier()
            if k == i % 4:
                old = pair(-old[0], 0)[:1]
        out[i] = old[0]

    steps.over(128, group=64)(out := np.zeros(128, np.int64), 3)
    assert out.tolist() == [(1000 - i, -1000 - i, -3000 - i, 3000 + i)[i % 4] for i in range(128)]


@pytest.mark.parametrize("n", [1, 3])
@pytest.mark.parametrize("is_shared", [True, False])
def test_buffers_swapped_under_a_condition_near_barriers(n, is_shared):
    @ol.kernel
    def swap(a, out, n, first, second):
        i = ol.local_id()
        total = a[i]
        s, t = (ol.shared(12, ol.i64), ol.shared(12, ol.i64)) if is_shared else (first, second)
        s[i], t[i] = total, i
        ol.barrier()
        for _ in range(n, 0, -1):
            total += ol.group_sum(total)
        if n > 2:
            t[i] = s[-1 - i] + total
            ol.barrier()
            s, t = t, s
        out[i] += total + s[i]

    a, out = np.arange(100, 112), np.zeros(12, np.int64)
    swap.over(12, group=12)(a, out, n, np.zeros_like(a), np.zeros_like(a))
    total = a
    for _ in range(n):
        total = total + total.sum()
    assert out.tolist() == (total + (a[::-1] + total if n > 2 else a)).tolist()


def test_a_chosen_private_array_is_read_at_each_work_items_own_index():
    def counting_from(first):
        made = ol.private(4, ol.u32)
        for k in range(4):
            made[k] = first + k
        return made

    @ol.kernel
    def run(limits, first, out):
        i = ol.global_id(0) * ol.global_size(1) + ol.global_id(1)
        kept, chosen = counting_from(ol.u32(3)), counting_from(ol.u32(first))
        if chosen[1:].argmax() >= limits[i]:
            chosen = kept
        out[i, 0], out[i, 1] = kept[i % 4], chosen[i % 4]

    run.over((3, 9))(limits := np.arange(27) % 5, 10, out := np.zeros((27, 2), int))
    assert out[:, 1].tolist() == [i % 4 + (3 if n <= 2 else 10) for i, n in enumerate(limits)]


def first_half():
    return ol.shared(0, ol.i32)[: ol.group_size()]


@ol.kernel
def reverses_two_arrays(counts, weights, lengths):
    i, at, last = ol.global_id(), ol.local_id(), ol.group_size() - 1
    floats = ol.shared(0, ol.f64)
    first_half()[at], floats[-1 - at] = counts[i], weights[i]
    ol.barrier()
    counts[i], weights[i] = ol.shared(0, ol.i32)[last - at], floats[-1 - last + at]
    lengths[i] = len(floats)


@pytest.mark.parametrize(("group", "size"), [(4, 48), (8, 100)])
def test_shared_arrays_of_length_0_are_the_memory_that_the_launch_asks_for(group, size):
    counts, weights, lengths = np.arange(16, dtype=np.int32), np.arange(16) / 4, np.zeros(16)
    reverses_two_arrays.over(16, group=group, shared_bytes=size)(counts, weights, lengths)
    expected = np.arange(16).reshape(-1, group)[:, ::-1].ravel()
    np.testing.assert_array_equal([counts, 4 * weights], [expected, expected])
    assert set(lengths) == {size // 8}
    with pytest.raises(ol.CompileError, match="shared_bytes="):
        reverses_two_arrays.over(16, group=group)(counts, weights, lengths)
