"""Processor time for each way of launching, beside Numba's smallest `prange` call.

python benchmarks/launches.py
"""

import collections
import importlib.util
import itertools
import time

import numba
import numpy as np

import offload as ol
from offload.fastpath import library

ROUNDS, REPEATS, GRAPH = 9, 2000, 200
NUMBA = "Numba"

Thirty = collections.namedtuple("Thirty", [f"a{number}" for number in range(30)])


@numba.njit(parallel=True)
def theirs(a, x, y):
    for i in numba.prange(len(x)):
        y[i] += a * x[i]


@ol.kernel
def saxpy(a, x, y):
    i = ol.global_id()
    y[i] += a * x[i]


@ol.kernel
def with_loop(a, x, y):
    for j in range(len(x)):
        y[ol.global_id()] += a * x[j]


@ol.kernel
def first_of_many(arrays):
    i = ol.global_id()
    arrays.a0[i] += arrays.a29[i]


def cases(queue):
    """Each one's title, a call, and how many launches that makes."""
    device, a = queue.device, np.float32(2)
    x, y = np.zeros((2, 8), np.float32)
    ours = [device.zeros(8, np.float32) for _ in range(30)]
    launch, looping = saxpy.over(8, on=queue), with_loop.over(8, on=queue)
    many, thirty = first_of_many.over(8, on=queue), Thirty(*ours)
    long, sizes = device.zeros(300, np.float32), itertools.cycle(range(1, 301))
    with queue.capture() as graph:
        for _ in range(GRAPH):
            launch(a, ours[0], ours[1])

    def waited(call):
        return lambda: (call(), queue.synchronize())

    yield NUMBA, lambda: theirs(a, x, y), 1
    yield "a launch on a host queue", lambda: launch(a, ours[0], ours[1]), 1
    yield "the same, waiting for each", waited(lambda: launch(a, ours[0], ours[1])), 1
    yield "the same, of a kernel with a loop", waited(lambda: looping(a, ours[0], ours[1])), 1
    yield (
        "queued, with a new size each time",
        lambda: saxpy.over(next(sizes), on=queue)(a, long, long),
        1,
    )
    yield "queued, with keywords", lambda: launch(a, y=ours[1], x=ours[0]), 1
    yield "queued, with a NamedTuple of 30 arrays", lambda: many(thirty), 1
    if importlib.util.find_spec("torch"):
        import torch

        direct, (first, second) = saxpy.over(8), torch.zeros(2, 8)
        yield "a launch on PyTorch tensors", lambda: direct(a, first, second), 1
    yield "device.empty from the cache", lambda: device.empty(8, np.float32), 1
    yield f"each launch in a graph of {GRAPH}", waited(graph.launch), GRAPH


def time_cases():
    """Seconds of processor time, on every thread, until the queue has finished."""
    library.load(library.compile_into(""))  # or it would arrive in mid-run
    queue = ol.device("host").queue()
    listed, best = list(cases(queue)), {}
    for _ in range(ROUNDS):
        for title, call, launches in listed:
            repeats, start = max(REPEATS // launches, 50), time.process_time()
            for _ in range(repeats):
                call()
            queue.synchronize()
            seconds = (time.process_time() - start) / repeats / launches
            best[title] = min(seconds, best.get(title, seconds))
    return best


if __name__ == "__main__":
    times = time_cases()
    print("| what | offload | over Numba's |\n|---|---|---|")
    for title, seconds in times.items():
        print(f"| {title} | {seconds * 1e6:.3g} µs | {seconds / times[NUMBA]:.2f} |")
