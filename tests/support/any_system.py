"""A program for any system. It runs a fat image of `SOURCE` with no compiler, or its own kernels.

python any_system.py [IMAGE]
"""

import json
import os
import signal
import sys
import threading
import time

import numpy as np

import offload as ol
from offload.launch.launcher import Route

SOURCE = os.path.join(os.path.dirname(__file__), "any_system_kernels.py")


def raises(kind, action):
    try:
        action()
    except kind as error:
        return str(error)
    raise AssertionError(f"no {kind.__name__}")


def sines_on_the_pool(kernels):
    """The kernel needs tables, a call, float16 and, on the oldest x86-64, the C library."""
    x, out = np.linspace(0, 9, 200_000), np.zeros(200_000)
    kernels["mix"].over(len(x))(x, out)
    expected = np.sin(x * 1e12) + np.floor(x) + np.resize([1, 2, 3, 5, 8, 13], len(x))
    assert np.allclose(out, expected + x.astype(np.float16))
    assert "any_system_kernels.py:" in raises(IndexError, lambda: kernels["mix"].over(4)(x, x[:3]))


def kernels_allocate(kernels):
    launch = kernels["last_of_ramps"].over(3)
    assert "bytes" in raises(ol.OutOfMemoryError, lambda: launch(np.array([1, 1 << 42, 1])))
    launch(lengths := np.array([5, 100_000, 2000]))
    assert lengths.tolist() == [4, 100_000, 2001]


def threads_meet(kernels):
    flags = np.zeros(2, np.int64)
    launch = threading.Thread(target=kernels["meet"].over(3, group=1), args=(flags,))
    launch.start()
    deadline = time.monotonic() + 120
    while flags[0] < 3 and time.monotonic() < deadline:
        time.sleep(0.01)
    arrived, flags[1] = flags[0], 1
    launch.join()
    assert arrived == 3


def ctrl_c_ends_a_launch_and_a_wait(kernels):
    signal.signal(signal.SIGINT, signal.default_int_handler)
    flags, queue = np.zeros(2, np.int64), ol.device().queue()

    def interrupt():
        while flags[0] == 0:
            time.sleep(0.01)
        time.sleep(0.3)
        if hasattr(signal, "pthread_kill"):
            signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)
        else:  # Windows too runs the C handler on a thread of its own
            signal.raise_signal(signal.SIGINT)

    for on in (None, queue):
        flags[0] = 0
        threading.Thread(target=interrupt).start()
        launch = kernels["meet"].over(3, group=1, on=on)
        raises(KeyboardInterrupt, lambda launch=launch: (launch(flags), queue.synchronize()))
    flags[1] = 1
    queue.synchronize()


def launches_take_the_fast_path(kernels):
    device = ol.device()
    queue, x, y = device.queue(), device.array(np.ones(50_000, "f4")), device.zeros(50_000, "f4")
    launches = [kernels["saxpy"].over(n, on=on) for n in (8, len(x)) for on in (device, queue)]
    general, prepare = [], Route.prepare
    Route.prepare = lambda *args: general.append(1) or prepare(*args)
    for _ in range(3):
        general.clear()
        for launch in launches * 20:
            launch(1.0, x, y)
        for thread in threading.enumerate():
            if thread.name == "offload-fast-path":
                thread.join()
    assert not general
    with queue.capture() as graph:
        launches[-1](1.0, x, y)
    graph.launch()
    assert y.numpy()[[0, -1]].tolist() == [241, 121]


def streams_run(kernels):
    class Doubler:
        def __init__(self, queue):
            self.queue = queue

        async def process(self, number):
            value = self.queue.device.array(np.full(1, number, "f4"))
            kernels["saxpy"].over(1, on=self.queue)(1.0, value, value)
            await self.queue
            return value.numpy()[0]

    results = []
    ol.streams.run(Doubler, range(50), streams=2, sink=lambda _, result: results.append(result))
    assert sorted(results) == list(range(0, 100, 2))


def main(image=None):
    os.environ["OFFLOAD_THREADS"] = "3"
    if image is None:
        import any_system_kernels

        kernels = vars(any_system_kernels)
    else:
        sys.modules["llvmlite"] = sys.modules["offload_compiler"] = None
        kernels = ol.load(image, on="host")
    sines_on_the_pool(kernels)
    kernels_allocate(kernels)
    threads_meet(kernels)
    ctrl_c_ends_a_launch_and_a_wait(kernels)
    launches_take_the_fast_path(kernels)
    streams_run(kernels)
    kernels["greet"].over(1)(7)
    facts = {name: ol.device().info[name] for name in ("arch", "cpu_level")}
    print(json.dumps(facts | {"compiled": bool(sys.modules.get("llvmlite"))}))


if __name__ == "__main__":
    main(*sys.argv[1:])
