"""A graph beside the same launches one by one, on arrays that no cache holds.

python benchmarks/graphs.py
"""

import time

import numpy as np

import offload as ol
from settling import settle

STEPS, ROUNDS = 16, 5


@ol.kernel
def diffuse(old, new):
    i, j = ol.global_id(0), ol.global_id(1)
    if 0 < i < old.shape[0] - 1 and 0 < j < old.shape[1] - 1:
        around = old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1]
        new[i, j] = old[i, j] + 0.2 * (around - 4 * old[i, j])


@ol.kernel
def relax(old, new):
    i, j, k = ol.global_id(0) + 1, ol.global_id(1) + 1, ol.global_id(2) + 1
    across = old[i - 1, j, k] + old[i + 1, j, k] + old[i, j - 1, k] + old[i, j + 1, k]
    new[i, j, k] = (across + old[i, j, k - 1] + old[i, j, k + 1]) / 6


@ol.kernel
def blend(x, y):
    i = ol.global_id()
    y[i] = 0.5 * (x[i] + y[i]) + 1


def ratio(kernel, shape, margin):
    queue = ol.device("host").queue()
    launch = kernel.over(tuple(extent - 2 * margin for extent in shape), on=queue)
    start = np.random.default_rng(0).random((2, *shape))
    pair = start.copy()

    def steps():
        for step in range(STEPS):
            launch(pair[step % 2], pair[1 - step % 2])

    with queue.capture() as graph:
        steps()
    for run in (steps, graph.launch):
        settle(lambda run=run: (run(), queue.synchronize()))
    best, results = {}, []
    for run in [steps, graph.launch] * ROUNDS:
        pair[...] = start
        began = time.perf_counter()
        run()
        queue.synchronize()
        best[run] = min(best.get(run, np.inf), time.perf_counter() - began)
        results += [pair.copy()] if len(results) < 2 else []
    if not np.array_equal(*results):
        raise ValueError(f"the graph of {kernel.__name__} gives another result")
    return best[steps] / best[graph.launch]


if __name__ == "__main__":
    for case in (
        (diffuse, (4000, 3000), 0),
        (relax, (1200, 100, 100), 1),
        (blend, (12_000_000,), 0),
    ):
        print(f"{case[0].__name__} on {case[1]}: {ratio(*case):.2f} times as fast as a graph")
