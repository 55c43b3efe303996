"""Python's time for one launch on a CUDA queue, beside the bare binding's. It needs no GPU.

python benchmarks/gpu/launch_cost.py
"""

import ctypes
import json
import os
import subprocess
import sys
import tempfile
import time
import timeit
from pathlib import Path

import offload as ol
from offload.fastpath import library as fast_path

LAUNCHES, ROUNDS = 20_000, 9


def saxpy(a, x, y):
    i = ol.global_id()
    y[i] += a * x[i]


def time_launches():
    from cuda.bindings import driver as cu

    fast_path.load(fast_path.compile_into(""))  # or it would arrive in mid-run
    device, kernel = ol.device("cuda"), ol.kernel(saxpy)
    queue, x, y = device.queue(), device.empty(1024, "f4"), device.empty(1024, "f4")
    launcher = kernel.over(1024, on=queue)
    function, stream, addresses = cu.CUfunction(1), cu.CUstream(queue.handle), (x.handle, y.handle)
    types = (ctypes.c_int, ctypes.c_float, ctypes.c_void_p, ctypes.c_void_p)

    def bare():
        arguments = ((1024, 2.0, addresses[0], addresses[1]), types)
        (status,) = cu.cuLaunchKernel(function, 4, 1, 1, 256, 1, 1, 0, stream, arguments, 0)
        if status:
            raise RuntimeError(status)

    calls = {
        "cuda-bindings": bare,
        "a launcher": lambda: launcher(2.0, x, y),
        "with over() each time": lambda: kernel.over(1024, on=queue)(2.0, x, y),
    }
    times = [
        {n: timeit.timeit(f, number=LAUNCHES, timer=time.process_time) for n, f in calls.items()}
        for _ in range(ROUNDS)
    ]
    queue.synchronize()
    return {name: min(each[name] for each in times) / LAUNCHES for name in calls}


def measure():
    """In a process that finds our driver, which does nothing, in place of NVIDIA's."""
    with tempfile.TemporaryDirectory() as folder:
        source, library = Path(__file__).with_name("null_driver.c"), f"{folder}/libcuda.so.1"
        flags = ["-O2", "-shared", "-fPIC", "-Wl,-soname,libcuda.so.1"]
        subprocess.run(["gcc", *flags, source, "-o", library], check=True)
        environment = os.environ | {"LD_LIBRARY_PATH": folder}
        return json.loads(subprocess.check_output([sys.executable, __file__, "-"], env=environment))


if __name__ == "__main__":
    print(json.dumps(time_launches() if sys.argv[1:] else measure()))
