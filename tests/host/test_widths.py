"""The width that the compiler chooses for a kind of kernel, and how far it unrolls."""

import heapq
import math

import numpy as np
import pytest

import offload as ol
from offload_host import cpu
from offload_host.plan.profile import profile
from offload_host.scheduling import choice


def following_links(links, x, out):
    at = ol.global_id()
    for _ in range(len(x)):
        at = links[at] + (x[at] * 2 < out[ol.global_id()])
    out[ol.global_id()] = x[at]


def scaling_a_row(links, x, out):
    start = ol.global_id() * len(links)
    for k in range(len(links)):
        out[start + k] = 2 * x[start + k]


def keeping_a_heap(links, x, out):
    i, heap = ol.global_id(), [0.0]
    for value in x:
        if len(heap) < 8:
            heapq.heappush(heap, math.exp(out[i] - value))
        else:
            heapq.heappushpop(heap, math.exp(out[i] - value))
    out[i] = heap[0]


@pytest.mark.skipif("avx2" not in cpu.levels(), reason="needs a CPU with AVX2")
@pytest.mark.parametrize(
    ("function", "form"),
    [
        (following_links, "16 lanes"),
        (scaling_a_row, "scalar"),
        (keeping_a_heap, "scalar"),
    ],
)
def test_avx2_gets_a_width_that_suits_its_gathers(function, form):
    kernel = ol.kernel(function, options={"host": {"cpu": "avx2"}})
    assert kernel.inspect(np.arange(9), np.ones(9), np.ones(9)).ir.startswith(f"# {form}")


@pytest.mark.skipif("avx2" not in cpu.levels(), reason="needs a CPU with AVX2")
@pytest.mark.parametrize(("is_one_chain", "widths"), [(False, (4, 8)), (True, (16, 32))])
def test_long_straight_code_takes_longer_vectors_only_to_hide_a_chain(is_one_chain, widths):
    @ol.kernel(options={"host": {"cpu": "avx2"}})
    def work(x, out):
        i = ol.global_id()
        if is_one_chain:
            out[i] = np.sin(np.exp(np.log(x[0, i])))
        else:
            m = np.array([[x[5 * row + column, i] for column in range(5)] for row in range(5)])
            out[i] = (m @ (m + 1) @ m.T).sum()

    assert int(work.inspect(np.ones((25, 99)), np.ones(99)).ir.split()[1]) in widths


@pytest.mark.parametrize(
    ("length", "step", "is_in_registers"),
    [(20, math.exp, True), (40, abs, True), (40, math.exp, False)],
)
def test_a_long_private_array_is_not_worth_unrolling_a_heavy_loop(length, step, is_in_registers):
    def sweep(x, out):
        kept, value = ol.private(length, np.float64), x[ol.global_id()]
        for k in range(length):
            kept[k] = value = step(-value)
        for k in range(length):
            value = value / 3 + kept[k]
        out[ol.global_id()] = value

    text = ol.kernel(sweep, options={"host": {"lanes": 1}}).inspect(np.ones(1), np.ones(1)).ir
    assert ("private pointer" not in text) == is_in_registers


def test_a_view_whose_offset_follows_the_lanes_is_priced_as_a_run(monkeypatch):
    @ol.kernel
    def momentum(q, out):
        i, j = ol.global_id(0), ol.global_id(1)
        state = q[:, i, j]
        out[i, j] = state[0] * state[1]

    kinds, schedules_for = set(), choice.schedules_for

    def noting(kernel, options):
        kinds.update(kind for kind, _ in profile(kernel).body.by_all)
        return schedules_for(kernel, options)

    monkeypatch.setattr(choice, "schedules_for", noting)
    momentum.inspect(np.ones((2, 40, 50)), np.ones((40, 50)), shape=(40, 50))
    assert "run" in kinds
    assert "gather" not in kinds
