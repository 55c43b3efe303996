"""Recursive functions, beside Numba's native calls with no checks.

    python benchmarks/recursion.py

Prints the least CPU time for each, on one thread.
"""

import os
import time

import numba
import numpy as np

import offload as ol

ROUNDS = 7


def programs(jit):
    """Each by its name. It takes arrays, and leaves its result in the last."""

    @jit
    def fibonacci(n):
        return n if n < 2 else fibonacci(n - 1) + fibonacci(n - 2)

    @jit
    def quicksort(a, low, high):
        if low >= high:
            return
        pivot, i, j = a[(low + high) // 2], low, high
        while i <= j:
            while a[i] < pivot:
                i += 1
            while a[j] > pivot:
                j -= 1
            if i <= j:
                a[i], a[j] = a[j], a[i]
                i, j = i + 1, j - 1
        quicksort(a, low, j)
        quicksort(a, i, high)

    @jit
    def nearest(points, low, high, axis, query, best):
        """In a k-d tree whose nodes are the medians of ranges."""
        if low >= high:
            return best
        middle = (low + high) // 2
        dx, dy = points[middle, 0] - query[0], points[middle, 1] - query[1]
        best, gap = min(best, dx * dx + dy * dy), dy if axis else dx
        if gap > 0:
            best = nearest(points, low, middle, 1 - axis, query, best)
            low = middle + 1
        else:
            best = nearest(points, middle + 1, high, 1 - axis, query, best)
            high = middle
        return nearest(points, low, high, 1 - axis, query, best) if gap * gap < best else best

    @jit
    def queens(size, columns, left, right):
        if columns == (1 << size) - 1:
            return 1
        count, free = 0, ~(columns | left | right) & ((1 << size) - 1)
        while free:
            bit = free & -free
            free ^= bit
            count += queens(size, columns | bit, (left | bit) << 1, (right | bit) >> 1)
        return count

    def of_fibonacci(n, out):
        out[0] = fibonacci(n[0])

    def of_quicksort(given, out):
        for k in range(len(out)):
            out[k] = given[k]
        quicksort(out, 0, len(out) - 1)

    def of_nearest(points, queries, out):
        for k in range(len(out)):
            out[k] = nearest(points, 0, len(points), 0, queries[k], np.inf)

    def of_queens(n, out):
        out[0] = queens(n[0], 0, 0, 0)

    return of_fibonacci, of_quicksort, of_nearest, of_queens


def as_a_tree(points, axis=0):
    if len(points) > 1:
        points[:] = points[np.argsort(points[:, axis])]
        as_a_tree(points[: len(points) // 2], 1 - axis)
        as_a_tree(points[len(points) // 2 + 1 :], 1 - axis)
    return points


def cpu_time(run, *args):
    start = time.process_time()
    run(*args)
    return time.process_time() - start


def main():
    os.environ["OFFLOAD_THREADS"] = "1"
    random = np.random.default_rng(0)
    points, queries = as_a_tree(random.random((30_000, 2))), random.random((50_000, 2))
    cases = {
        "Fibonacci of 32": ([np.array([32])], 1),
        "quicksort of 200,000 floats": ([random.random(200_000)], 200_000),
        "50,000 searches of a k-d tree": ([points, queries], len(queries)),
        "11 queens": ([np.array([11])], 1),
    }
    print("| program | offload | Numba |\n|---|---|---|")
    both = zip(cases.items(), programs(lambda f: f), programs(numba.njit), strict=True)
    for (title, (inputs, size)), ours, theirs in both:
        runs, outs = (ol.kernel(ours).over(1, on="host"), numba.njit(theirs)), np.zeros((2, size))
        turns = [
            [cpu_time(run, *inputs, out) for run, out in zip(runs, outs, strict=True)]
            for _ in range(ROUNDS)
        ]
        if not np.array_equal(*outs):
            raise ValueError(f"the results of {title} differ")
        print(f"| {title} |", *(f"{seconds * 1e3:.1f} ms |" for seconds in np.min(turns, axis=0)))


if __name__ == "__main__":
    main()
