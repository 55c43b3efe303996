"""Updates that work-items share, beside Numba's serial loop with no checks.

    python benchmarks/updates.py

Prints the least CPU time for each update, on one thread.
"""

import functools
import os
import time

import numba
import numpy as np

import offload as ol

COUNT, ROUNDS = 1 << 21, 15


def total(i, keys, terms, out):
    out[0] += terms[i]


def count(i, keys, terms, out):
    out[keys[i]] += 1


def count_down(i, keys, terms, out):
    out[keys[i]] -= 1


def deposit(i, keys, terms, out):
    out[keys[i]] += terms[i]


CASES = [
    ("`total[0] += x[i]`, float64", total, 1, "f8"),
    ("`counts[k[i]] += 1`, 256 int64", count, 256, "i8"),
    ("`sums[k[i]] += x[i]`, 256 float64", deposit, 256, "f8"),
    ("the same, 16 MiB of float64", deposit, COUNT, "f8"),
    ("the same, float64 terms of 256 float32", deposit, 256, "f4"),
    ("`counts[k[i]] -= 1`, 256 int64", count_down, 256, "i8"),
]


@ol.kernel
def ours(body, keys, terms, out):
    body(ol.global_id(), keys, terms, out)


@numba.njit
def theirs(body, keys, terms, out):
    for i in range(len(keys)):
        body(i, keys, terms, out)


def least_time(run):
    times = []
    for _ in range(ROUNDS):
        start = time.process_time()
        run()
        times.append(time.process_time() - start)
    return min(times)


def main():
    os.environ["OFFLOAD_THREADS"] = "1"
    random = np.random.default_rng(0)
    print("| update | offload | Numba |\n|---|---|---|")
    for title, body, size, dtype in CASES:
        keys, terms = random.integers(size, size=COUNT), random.integers(2, size=COUNT) * 1.0
        outs = np.zeros((2, size), dtype)
        runs = (ours.over(COUNT, on="host"), body), (theirs, numba.njit(body))
        times = [
            least_time(functools.partial(*run, keys, terms, out))
            for run, out in zip(runs, outs, strict=True)
        ]
        if not np.array_equal(*outs):
            raise ValueError(f"the results of {title} differ")
        print(f"| {title} |", *(f"{seconds / COUNT * 1e9:.2f} ns |" for seconds in times))


if __name__ == "__main__":
    main()
