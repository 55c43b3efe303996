"""One loop, spelled in several ways, which should all take about the same time.

    python benchmarks/spellings.py

Prints the least CPU time of each on one thread, over that of `range`.
"""

import os
import time

import numpy as np

import offload as ol

ROUNDS = 40


def with_range(term, i, x, n):
    total = ol.f32(0)
    for j in range(n):
        total += term(i, j, x)
    return total


def while_less(term, i, x, n):
    total, j = ol.f32(0), 0
    while j < n:
        total += term(i, j, x)
        j += 1
    return total


def while_greater(term, i, x, n):
    total, j = ol.f32(0), 0
    while n > j:
        total += term(i, j, x)
        j = 1 + j
    return total


def while_inclusive(term, i, x, n):
    total, j = ol.f32(0), 0
    while j <= n - 1:
        total += term(i, j, x)
        j += 1
    return total


def break_first(term, i, x, n):
    total, j = ol.f32(0), 0
    while True:
        if j >= n:
            break
        total += term(i, j, x)
        j += 1
    return total


def break_last(term, i, x, n):
    total, j = ol.f32(0), 0
    while True:
        total += term(i, j, x)
        j += 1
        if j >= n:
            return total


def private_total(term, i, x, n):
    total = ol.private(1, ol.f32)
    total[0] = 0
    for j in range(n):
        total[0] += term(i, j, x)
    return total[0]


SPELLINGS = (
    with_range,
    while_less,
    while_greater,
    while_inclusive,
    break_first,
    break_last,
    private_total,
)


def along_a_row(i, j, x):
    return x[i, j]


def down_a_column(i, j, x):
    return x[j, i]


def against_all(i, j, x):
    return abs(x[0, i] - x[1, j])


def launcher(spelling, term, math, size):
    def kernel(out, x):
        out[ol.global_id()] = spelling(term, ol.global_id(), x, len(x))

    return ol.kernel(kernel, math=math).over(size, on="host")


def main():
    os.environ["OFFLOAD_THREADS"] = "1"
    x = np.random.default_rng(0).random((1000, 1000), np.float32)
    print(f"{'':22}", *(f"{spelling.__name__:>15}" for spelling in SPELLINGS))
    for term in (along_a_row, down_a_column, against_all):
        for math in ("default", "fast"):
            launches = [launcher(spelling, term, math, len(x)) for spelling in SPELLINGS]
            outs, least = (
                np.zeros((len(launches), len(x)), np.float32),
                np.full(len(launches), np.inf),
            )
            for _ in range(ROUNDS):
                for number, launch in enumerate(launches):
                    start = time.process_time()
                    launch(outs[number], x)
                    least[number] = min(least[number], time.process_time() - start)
            assert np.allclose(outs, outs[0], rtol=1e-4)
            print(f"{term.__name__:14} {math:7}", *(f"{t:15.2f}" for t in least / least[0]))


if __name__ == "__main__":
    main()
