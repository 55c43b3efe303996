"""What a queued launch costs its caller on Vulkan.

python benchmarks/gpu/vulkan_launch.py [FILTER]

It is the calling thread's own time, so the work of a driver's threads does not count.
"""

import sys
import time
import timeit

import offload as ol
from offload.fastpath import library as fast_path

LAUNCHES, ROUNDS, SIZE = 500, 15, 256


@ol.kernel
def saxpy(a, x, y):
    i = ol.global_id()
    y[i] += a * x[i]


def main(chosen="vulkan"):
    fast_path.load(fast_path.compile_into(""))  # or it would arrive in mid-run
    device = ol.device(chosen)
    queue, x, y = device.queue(), device.zeros(SIZE, "f4"), device.zeros(SIZE, "f4")
    x.fill(1)
    launcher = saxpy.over(SIZE, on=queue)
    with queue.capture() as graph:
        for _ in range(100):
            launcher(1.0, x, y)
    calls = {
        "a launcher": (lambda: launcher(1.0, x, y), LAUNCHES, 1),
        "with over() each time": (lambda: saxpy.over(SIZE, on=queue)(1.0, x, y), LAUNCHES, 1),
        "each of 100 in a graph": (graph.launch, LAUNCHES // 100, 100),
    }
    print(device.name)
    for name, (call, count, launches) in calls.items():
        times = []
        for _ in range(ROUNDS):
            times.append(timeit.timeit(call, number=count, timer=time.thread_time))
            queue.synchronize()
        print(f"{name}: {1e6 * min(times) / count / launches:.1f} µs")
    assert (y.numpy() == len(calls) * ROUNDS * LAUNCHES).all()


if __name__ == "__main__":
    main(*sys.argv[1:])
