"""A program to freeze: kernels in the script, a helper beside it, and a library's image."""

import sys
import threading

import numpy as np
import shapes
import smoothing

import offload as ol
from offload.launch.launcher import Route


@ol.kernel
def fill(x):
    x[ol.global_id()] = shapes.bump(ol.global_id() / len(x))


@ol.kernel
def clear(x: ol.Array1D[ol.f32]):
    x[ol.global_id()] = 0


x = np.zeros(300_000)
fill.over(len(x))(x)
assert np.isclose(ol.sum(x), np.exp(-((np.arange(len(x)) / len(x)) ** 2)).sum())
for _ in range(60):
    fill.over(1)(x)
for thread in threading.enumerate():
    if thread.name == "offload-fast-path":  # a copy of this program is compiling it
        thread.join()
for _ in range(2):
    fill.over(1)(x)
prepare, Route.prepare = Route.prepare, None  # only the fast path can do without
fill.over(1)(x)
Route.prepare = prepare
print(smoothing.moving_mean([1, 2, 3, 5], 2), "llvmlite" in sys.modules)
if "--build" in sys.argv:  # SPIR-V is compiled in a child process
    print(ol.Image.read(ol.build(clear, "spirv64")).runs_on("spirv64"))
