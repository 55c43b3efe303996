"""Long runs keep about the square root of their states, and get the same gradient."""

import os
import random
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

import offload as ol
from offload_compiler.gradients import segments
from slopes import check, rounds


@ol.kernel
def relax(u, new):
    i = ol.global_id() + 1
    new[i] = u[i] + 0.2 * (u[i - 1] - 2 * u[i] + u[i + 1]) - 1e-4 * u[i] * u[i]


@ol.kernel
def relax_row(u, traces, n):
    i = ol.global_id() + 1
    u[n + 1, i] = u[n, i] + 0.2 * (u[n, i - 1] - 2 * u[n, i] + u[n, i + 1]) - 1e-4 * u[n, i] ** 2
    traces[n, i] = u[n, i]


def swapped(x, steps):
    u, new = x.copy(), x.copy()
    for _ in range(steps):
        relax.over(len(x) - 2)(u, new)
        u, new = new, u
    return np.sum(u * u)


def fresh(x, steps):
    for _ in range(steps):
        new = np.zeros_like(x)
        relax.over(len(x) - 2)(x, new)
        x = new
    return np.sum(x * x)


def formulas(x, steps):
    for _ in rounds(steps):
        x = x - 1e-4 * (x * x)
    return np.sum(x * x)


def by_rows(x, steps):
    u, traces = np.zeros((steps + 1, len(x))), np.zeros((steps, len(x)))
    u[0] = x
    for n in range(steps):
        relax_row.over(len(x) - 2)(u, traces, n)
    return np.sum(traces[::7] ** 2)


def by_views_of_rows(x, steps):
    u = np.zeros((steps + 1, len(x)))
    u[0] = x
    for n in range(steps):
        relax.over(len(x) - 2)(u[n], u[n + 1])
    return np.sum(u[-1] ** 2)


def noisy(x, steps):
    generator = np.random.default_rng(0)
    for _ in range(steps):
        x = np.sin(x) * (1 + 0.1 * generator.standard_normal(len(x)))
    return np.sum(x * x)


@pytest.mark.parametrize(
    ("program", "size", "steps"),
    [(swapped, 512, 10_000), (fresh, 512, 2000), (formulas, 512, 2000), (formulas, 4096, 2000)],
)
def test_memory_grows_as_the_square_root(program, size, steps, peak_bytes):
    x = np.linspace(0, 1, size)
    gradient = ol.grad(program)
    gradient(x, 60)
    always_kept = 1.5 * 2**20
    assert peak_bytes(lambda: gradient(x, steps)) < 7 * steps**0.5 * x.nbytes + always_kept


def test_a_product_with_the_hessian_keeps_twice_as_much(peak_bytes):
    x, gradient = np.linspace(0, 1, 4096), ol.grad(swapped)
    ol.jvp(gradient, (x, 5), (x, None))
    alone = peak_bytes(lambda: gradient(x, 1000))
    assert peak_bytes(lambda: ol.jvp(gradient, (x, 1000), (x, None))) < 2.3 * alone


def test_without_checkpoints_it_grows_as_the_steps(peak_bytes, monkeypatch):
    x = np.linspace(0, 1, 4096)
    with_checkpoints = ol.grad(swapped)(x, 2000)
    monkeypatch.setattr(segments, "LEAST_KEPT", 1 << 60)
    found = []
    assert peak_bytes(lambda: found.append(ol.grad(swapped)(x, 2000))) > 2000 * x.nbytes
    np.testing.assert_allclose(with_checkpoints, found[0], rtol=1e-12)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_resident_memory_is_bounded_on_a_device(device):
    script = f"""
import re, numpy as np, offload as ol, test_checkpoints as t
def peak():
    return int(re.search(r"VmHWM:\\s*(\\d+)", open("/proc/self/status").read())[1]) << 10
x = ol.device({device.platform.name!r}).array(np.linspace(0, 1, 1 << 15))
ol.grad(t.swapped)(x, 60)
before = peak()
ol.grad(t.swapped)(x, 1000)
print((peak() - before) / x.nbytes)
"""
    here = Path(__file__).parent
    environment = os.environ | {"PYTHONPATH": f"{here}:{here.parent / 'support'}"}
    command = [sys.executable, "-c", script]
    states = subprocess.check_output(command, env=environment, text=True, timeout=200)
    assert float(states) < 16 * 1000**0.5


def test_a_short_run_replays_nothing(monkeypatch):
    monkeypatch.setattr(segments.Log, "begin_segment", lambda log: pytest.fail("a checkpoint"))
    check(lambda x: swapped(x, 100), np.linspace(0, 1, 4096), second_order=False)


@pytest.mark.parametrize("program", [by_rows, by_views_of_rows])
def test_a_history_is_not_copied_at_each_step(program, peak_bytes):
    x, steps = np.linspace(0, 1, 512), 2000
    ol.grad(program)(x, 10)
    assert peak_bytes(lambda: ol.grad(program)(x, steps)) < 6 * steps * x.nbytes


@pytest.mark.parametrize("program", [swapped, fresh, formulas, by_rows, by_views_of_rows, noisy])
def test_replays_give_the_same_derivatives(program, many_segments):
    many_segments(3)
    check(lambda x: program(x, 11), np.linspace(0.2, 1, 9))


def test_replays_on_a_device(device, many_segments):
    x = np.linspace(0.2, 1, 9)
    expected = [ol.grad(program)(x, 11) for program in (swapped, fresh)]
    many_segments(3)
    found = [ol.grad(program)(device.array(x), 11).numpy() for program in (swapped, fresh)]
    np.testing.assert_allclose(found, expected, rtol=1e-12)


def test_a_pullback_replays_as_often_as_it_is_called(many_segments):
    x = np.linspace(0.2, 1, 9)
    expected = ol.grad(swapped)(x, 11)
    many_segments(2)
    pull = ol.vjp(lambda x: swapped(x, 11), x)[1]
    x[:] = 0
    np.testing.assert_allclose([pull(1.0)[0], pull(-1.0)[0]], [expected, -expected], rtol=1e-12)


def test_the_program_runs_once(many_segments):
    many_segments(2)
    seen = []

    def f(x):
        for n in rounds(9):
            seen.append(n)
            x = np.sin(x)
        return np.sum(x)

    ol.grad(f)(np.ones(4))
    assert seen == list(range(9))


def random_key(draw, length):
    start = draw.randrange(12 - 2 * length + 1)
    return draw.choice(
        [
            slice(start, start + length),
            slice(start + 2 * length - 1, start or None, -2) if start else slice(0, 2 * length, 2),
            np.array([draw.randrange(-12, 12) for _ in range(length)]),
            np.isin(np.arange(12), draw.sample(range(12), length)),
        ]
    )


def random_moves(seed):
    draw, moves = random.Random(seed), []
    for _ in range(25):
        length = draw.randint(1, 6)
        keys = [random_key(draw, length) for _ in range(2)] if draw.random() < 0.7 else [..., ...]
        moves.append((draw.randrange(9), *(draw.randrange(4) for _ in range(3)), *keys))
    return moves


def play(x, moves):
    arrays, total = [x, np.ones(12), np.cos(x), np.linspace(0, 1, 24)[::-2]], 0.0
    for move, a, b, c, key, other in moves:
        if move == 0:
            arrays[a] = np.sin(arrays[b]) * arrays[c]
        elif move == 1:
            arrays[a][key] = arrays[b][other]
        elif move == 2:
            arrays[a][key] *= np.cos(arrays[b][other])
        elif move == 3:
            arrays[a][key] -= arrays[b][other]
        elif move == 4:
            arrays[a][key] = 0.5
        elif move == 5:
            arrays[a] = arrays[b][::-1] if c else np.full(12, 0.3)
        elif move == 6:
            arrays[a][b] = np.sin(total) * arrays[c][a]
        elif move == 7:
            np.add.at(arrays[a], key, np.sin(arrays[b][other]))
        else:
            total = total + np.sum(arrays[a][key] * arrays[b][other])
    return total + sum(np.sum(np.sin(array) * x) for array in arrays)


@pytest.mark.parametrize("seed", range(40))
def test_random_writes_through_views(seed, many_segments):
    if seed % 4:
        many_segments(seed % 7 + 1)
    moves = random_moves(seed)
    check(lambda x: play(x, moves), np.linspace(0.2, 1, 12))
