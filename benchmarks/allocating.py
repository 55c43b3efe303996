"""Kernels that allocate at run time, each beside the same source in Numba.

OFFLOAD_THREADS=1 NUMBA_NUM_THREADS=1 python benchmarks/allocating.py
"""

import numpy as np

from applications.bodies import Application
from applications.contests import of_one_source
from applications.timing import time_contest


def copy_and_smooth(e, starts, x, out):
    own = x[starts[e] : starts[e + 1]].copy()
    for k in range(1, len(own)):
        own[k] += 0.5 * own[k - 1]
    out[e] = own[-1] + own[len(own) // 2]


def events(mean):
    def make(rng):
        starts = np.append(0, (1 + rng.poisson(mean, 600_000 // mean)).cumsum())
        return (len(starts) - 1,), (starts, rng.random(starts[-1]), np.zeros(len(starts) - 1))

    return make


def explicit_steps(i, lengths, start, steps, out):
    u = start[: lengths[i]] + i
    for _ in range(steps):
        u = u + 0.001 * (u[::-1] - u)
    out[i] = u[0]


def states(length):
    steps = 2_000_000 // (length + 20)
    return lambda rng: ((2,), (np.full(2, length), rng.random(length), steps, np.zeros(2)))


def edit_distance(i, words, lengths, out):
    a, b = words[i, : lengths[i]], words[i - 1, : lengths[i - 1]]
    previous = np.arange(len(b) + 1)
    for y in range(len(a)):
        row = np.empty(len(b) + 1, np.int64)
        row[0] = y + 1
        for x in range(len(b)):
            row[x + 1] = min(previous[x] + (a[y] != b[x]), previous[x + 1] + 1, row[x] + 1)
        previous = row
    out[i] = previous[-1]


def words(rng, count=10_000):
    lengths = rng.integers(3, 16, count)
    return (count,), (rng.integers(4, size=(count, 16)), lengths, np.zeros(count, np.int64))


def pyramid(i, lengths, signal, out):
    levels = [signal[: lengths[i]].copy()]
    while len(levels[-1]) > 1:
        finer = levels[-1]
        half = len(finer) // 2
        levels.append(0.5 * (finer[:half] + finer[half : 2 * half]))
    total = 0.0
    for level in levels:
        total += level[i % len(level)]
    out[i] = total


def signals(rng, count=5000):
    return (count,), (rng.integers(16, 256, count), rng.random(256), np.zeros(count))


def buckets(i, keys, count, out):
    groups = [[-1] for _ in range(count)]
    for position in range(keys.shape[1]):
        groups[keys[i, position] % count].append(position)
    total = 0
    for group in groups:
        total += len(group) * group[-1]
    out[i] = total


def keys(rng, count=400):
    return (count,), (rng.integers(1 << 20, size=(count, 500)), 50, np.zeros(count, np.int64))


WORKS = [
    *((f"a copy of each event's {n} hits", copy_and_smooth, events(n)) for n in (8, 200)),
    *(
        (f"time steps that each make a new array of {n:,}", explicit_steps, states(n))
        for n in (20, 2000, 400_000)
    ),
    ("edit distances, with a new row for each letter", edit_distance, words),
    ("a list of ever coarser arrays", pyramid, signals),
    ("a list of 50 lists that grow", buckets, keys),
]

if __name__ == "__main__":
    print("| work | speed ratio |\n|---|---|")
    for work in WORKS:
        timing = time_contest(of_one_source(Application(*work)))
        print(f"| {timing.title} | {timing.ratio:.2f} |", flush=True)
