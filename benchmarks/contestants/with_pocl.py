"""The workloads in OpenCL C, on PoCL, in place on the host's arrays."""

import functools
from pathlib import Path

import numpy as np
import pyopencl as cl

_NAMES = "triad dot stencil black_scholes nbody mandelbrot matmul histogram spmv"
_PER_WORK_ITEM = {"dot": 4096, "histogram": 65536, "black_scholes": 16, "nbody": 1}
_GROUPS = {"matmul": (16, 16), "dot": (1,), "histogram": (1,)}


def _platform():
    return next(platform for platform in cl.get_platforms() if "Portable" in platform.name)


@functools.cache
def _program():
    context = cl.Context(_platform().get_devices()[:1])
    source = Path(__file__).with_name("workloads.cl").read_text()
    return cl.CommandQueue(context), cl.Program(context, source).build(["-cl-fast-relaxed-math"])


def prepare(name, output, *inputs):
    queue, program = _program()
    kernel = cl.Kernel(program, "dot_product" if name == "dot" else name)
    arguments = [
        cl.Buffer(queue.context, cl.mem_flags.USE_HOST_PTR, hostbuf=value)
        if isinstance(value, np.ndarray)
        else np.int32(value)
        if isinstance(value, int)
        else value
        for value in (output, *inputs)
    ]
    kernel.set_args(*arguments)
    each = _PER_WORK_ITEM.get(name)
    shape = (len(inputs[0]) // each,) if each else output.shape[::-1]

    def run(kept_alive=arguments):
        if name in ("dot", "histogram"):
            output.fill(0)
        cl.enqueue_nd_range_kernel(queue, kernel, shape, _GROUPS.get(name)).wait()

    return run


def variants():
    return {"PoCL": {name: functools.partial(prepare, name) for name in _NAMES.split()}}


def version():
    return f"PoCL {_platform().version.split()[3]}"
