"""A plain matrix product beside NumPy's BLAS, and the sums of columns beside NumPy's.

OFFLOAD_THREADS=1 OPENBLAS_NUM_THREADS=1 python benchmarks/dense.py [WORD ...]
"""

import functools
import sys

import numpy as np

import offload as ol
from settling import measure, print_head


@ol.kernel
def matmul(a, b, c):
    i, j, total = ol.global_id(0), ol.global_id(1), 0.0
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    c[i, j] = total


def products(side, dtype):
    a, b, ours, theirs = (np.random.default_rng(n).random((side, side), dtype) for n in range(4))
    launch = matmul.over((side, side))
    return lambda: launch(a, b, ours) or ours, lambda: np.matmul(a, b, theirs)


def column_sums():
    table = np.random.default_rng(0).random((1500, 1100))
    return lambda: ol.sum(table, axis=0), lambda: np.sum(table, axis=0)


ROWS = {
    f"matmul, {side}² {dtype}": functools.partial(products, side, dtype)
    for dtype in ("float32", "float64")
    for side in (1024, 1100)
} | {"sum(axis=0), 1500 by 1100 float64": column_sums}

if __name__ == "__main__":
    print_head("NumPy")
    for title, make in ROWS.items():
        if all(word in title for word in sys.argv[1:]):
            ours, theirs = make()
            ours(), theirs()
            times = measure(ours, theirs)
            np.testing.assert_allclose(ours(), theirs(), rtol=1e-4)
            print(f"| {title} | {times} |", flush=True)
