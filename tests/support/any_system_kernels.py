import math

import numpy as np

import offload as ol


@ol.kernel
def saxpy(a: ol.f32, x: ol.Array1D[ol.f32], y: ol.Array1D[ol.f32]):
    y[ol.global_id()] += a * x[ol.global_id()]


@ol.kernel
def mix(x: ol.Array1D[ol.f64], out: ol.Array1D[ol.f64]):
    i = ol.global_id()
    out[i] = math.sin(x[i] * 1e12) + np.floor(x[i]) + (1, 2, 3, 5, 8, 13)[i % 6] + np.float16(x[i])


@ol.kernel
def meet(flags: ol.Array1D[ol.i64]):
    """Counts itself in, and ends only when it is told to."""
    ol.atomic_add(flags, 0, 1 + ol.local_id())
    while ol.atomic_add(flags, 1, 0) == 0:
        pass


@ol.kernel
def greet(number: ol.i32):
    print("kernel says", number)


@ol.kernel
def last_of_ramps(lengths: ol.Array1D[ol.i64]):
    i = ol.global_id()
    ramps = [np.arange(lengths[i]) + k for k in range(i + 1)]
    lengths[i] = ramps[-1][-1]
