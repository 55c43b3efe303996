"""A signal stops a launch in the middle of any long loop, and polling changes no result."""

import math
import signal

import numpy as np
import pytest

import offload as ol

LONG = 1 << 29


def slow(v):
    return math.sin(v) + math.exp(-v)


def counted(v, n, walked):
    for _ in range(n):
        v = slow(v)
    return v


def downwards(v, n, walked):
    while n != 0:
        v, n = slow(v), n - 1
    return v


def along_an_array(v, n, walked):
    for j in range(n):
        v = slow(v + walked[j])
    return v


def with_ends_of_its_own(v, n, walked):
    for _ in range(ol.global_id() % 3, n):
        v = slow(v)
    return v


def around_brief_loops(v, n, walked):
    for _ in range(min(n, 200)):
        for _ in range(200):
            for _ in range(200):
                for _ in range(min(n, 100)):
                    v = slow(v)
    return v


@ol.function(inline=False)
def kept_apart(v, n):
    for _ in range(n):
        v = slow(v)
    return v


def in_a_helper(v, n, walked):
    return kept_apart(v, n)


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize(
    "loop",
    [counted, downwards, along_an_array, with_ends_of_its_own, around_brief_loops, in_a_helper],
)
def test_a_signal_is_seen_before_the_loop_ends(loop, lanes):
    @ol.kernel(options={"host": {"lanes": lanes}})
    def run(out, n, walked):
        out[ol.global_id()] = loop(out[ol.global_id()], n, walked)

    walked, launch = np.broadcast_to(0.5, LONG), run.over(1)
    launch(np.ones(1), 0, walked)
    previous = signal.signal(signal.SIGVTALRM, signal.default_int_handler)
    signal.setitimer(signal.ITIMER_VIRTUAL, 0.1)
    try:
        with pytest.raises(KeyboardInterrupt):
            launch(out := np.ones(1), LONG, walked)
    finally:
        signal.setitimer(signal.ITIMER_VIRTUAL, 0)
        signal.signal(signal.SIGVTALRM, previous)
    assert out[0] == 1


@pytest.mark.parametrize("lanes", [1, 4])
@pytest.mark.parametrize("step", [1, 3, -1])
def test_a_loop_in_strips_runs_each_round_once(step, lanes):
    @ol.kernel(options={"host": {"lanes": lanes}})
    def run(out, ends):
        j, stop, total = ends[0], ends[1], 0
        if step == 3:
            stop = min(stop, 1 << 40)
        while j < stop if step > 0 else j > stop:
            total, j = total + (j & 0xFFFF), j + step
        out[ol.global_id()], out[1] = total, j

    top, length = np.iinfo(np.int64).max if step != 3 else 1 << 40, 5_000_003
    for low, high in ((0, 0), (9, -9), (-7, length), (top - length, top), (-top, length - top)):
        start, stop = (low, high) if step > 0 else (high, low)
        run.over(1)(out := np.zeros(2, np.int64), np.array([start, stop]))
        count = len(range(start, stop, step))
        total = ((start + step * np.arange(count)) & 0xFFFF).sum()
        assert out.tolist() == [total, start + step * count]
