"""Time loops under `ol.jit` on arrays that no cache holds, beside their launches one by one.

python benchmarks/time_loops.py
"""

import time
from unittest import mock

import numpy as np

import offload as ol
from offload_compiler.jit import deferral
from settling import settle

STEPS, ROUNDS = 32, 3


def smooth(old, new):
    for i in range(1, old.shape[0] - 1):
        for j in range(1, old.shape[1] - 1):
            around = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
            new[i, j] = old[i, j] + 0.2 * (around - 4 * old[i, j])


def heat(u, v, _):
    for _ in range(STEPS):
        smooth(u, v)
        u, v = v, u


def heat_in_place(u, *_):
    for _ in range(STEPS):
        u[1:-1, 1:-1] += 0.2 * (
            u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1]
        )


def maxwell(ex, ey, hz):
    for _ in range(STEPS // 3):
        ey[1:, :] -= 0.5 * (hz[1:, :] - hz[:-1, :])
        ex[:, 1:] -= 0.5 * (hz[:, 1:] - hz[:, :-1])
        hz[:-1, :-1] -= 0.7 * (ex[:-1, 1:] - ex[:-1, :-1] + ey[1:, :-1] - ey[:-1, :-1])


def leapfrog(x, v, stiffness):
    for _ in range(STEPS // 2):
        v -= 0.01 * stiffness * x
        x += 0.01 * v


def ratio(function, shape=(4000, 3000)):
    jitted, start = ol.jit(function), np.random.default_rng(0).random((3, *shape))
    arrays, best, results = start.copy(), {}, []

    def one_by_one():
        with mock.patch.object(deferral, "LARGE_BYTES", np.inf):
            together()

    def together():
        jitted(*arrays)

    for run in (one_by_one, together):
        settle(run)
    for run in [one_by_one, together] * ROUNDS:
        arrays[...] = start
        began = time.perf_counter()
        run()
        best[run] = min(best.get(run, np.inf), time.perf_counter() - began)
        results += [arrays.copy()] if len(results) < 2 else []
    if not np.array_equal(*results):
        raise ValueError(f"{function.__name__} gives another result in tiles")
    return best[one_by_one] / best[together]


if __name__ == "__main__":
    for function in (heat, heat_in_place, maxwell, leapfrog):
        print(f"{function.__name__}: {ratio(function):.2f} times as fast in tiles")
