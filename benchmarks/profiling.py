"""What a profile adds to launches of about 100 microseconds.

python benchmarks/profiling.py [FILTER]
"""

import contextlib
import sys
import time

import numpy as np

import offload as ol

SECONDS_EACH, LAUNCHES, ROUNDS = 1e-4, 100, 15


@ol.kernel
def relax(x, out):
    i = ol.global_id()
    out[i] = np.cos(x[i])


def ways_to_launch(device, size):
    queue, x, out = device.queue(), device.array(np.ones(size)), device.zeros(size)

    def launches(on):
        launcher = relax.over(size, on=on)
        for _ in range(LAUNCHES):
            launcher(x, out)

    with queue.capture() as graph:
        launches(queue)
    ways = {"at once": lambda: launches(device), "queued": lambda: launches(queue)}
    return ways | {"as a graph": graph.launch}, queue


def seconds_each(way, queue, around=contextlib.nullcontext):
    with around():
        way()  # makes the calls that the next round repeats
        queue.synchronize()
        start = time.perf_counter()
        way()
        queue.synchronize()
        return (time.perf_counter() - start) / LAUNCHES


def main():
    device, size = ol.device(sys.argv[1] if sys.argv[1:] else "host:serial"), 100_000
    for _ in range(2):
        ways, queue = ways_to_launch(device, size)
        took = min(seconds_each(ways["as a graph"], queue) for _ in range(5))
        size = int(size * SECONDS_EACH / took)
    ways, queue = ways_to_launch(device, size)
    for name, way in ways.items():
        pairs = [
            (seconds_each(way, queue), seconds_each(way, queue, ol.profile)) for _ in range(ROUNDS)
        ]
        plain, profiled = np.min(pairs, axis=0)
        times = f"{plain * 1e6:6.1f} us, profiled {profiled * 1e6:6.1f} us"
        print(f"{name:12} {times}: {profiled / plain - 1:+.1%}")


if __name__ == "__main__":
    main()
