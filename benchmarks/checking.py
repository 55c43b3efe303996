"""How much slower `offload check` makes kernels, on one thread and without their compilation.

python benchmarks/checking.py
"""

import json
import os
import subprocess
import sys
import time

import numpy as np

import offload as ol
from offload.fastpath import library
from offload.settings import read_settings

N, SIDE, TILE = 1 << 18, 256, 16
REPEATS = 10


@ol.kernel
def saxpy(a, x, y):
    i = ol.global_id()
    y[i] += a * x[i]


@ol.kernel
def stencil(old, new):
    i, j = ol.global_id(0) + 1, ol.global_id(1) + 1
    new[i, j] = 0.25 * (old[i - 1, j] + old[i + 1, j] + old[i, j - 1] + old[i, j + 1])


@ol.kernel
def brighten(image, out):
    out[ol.global_id()] = min(int(image[ol.global_id()]) + 10, 255)


@ol.kernel
def product(a, b, out):
    i, j, total = ol.global_id(0), ol.global_id(1), np.float32(0)
    for k in range(a.shape[1]):
        total += a[i, k] * b[k, j]
    out[i, j] = total


@ol.kernel
def tiled_product(a, b, out):
    left, right = ol.shared((TILE, TILE), np.float32), ol.shared((TILE, TILE), np.float32)
    i, j, row, column = ol.global_id(0), ol.global_id(1), ol.local_id(0), ol.local_id(1)
    total = np.float32(0)
    for start in range(0, a.shape[1], TILE):
        left[row, column], right[row, column] = a[i, start + column], b[start + row, j]
        ol.barrier()
        for k in range(TILE):
            total += left[row, k] * right[k, column]
        ol.barrier()
    out[i, j] = total


@ol.kernel
def histogram(keys, bins):
    bins[keys[ol.global_id()] & 255] += 1


@ol.kernel
def scatter(keys, x, out):
    out[keys[ol.global_id()]] = x[ol.global_id()]


@ol.kernel
def follow(keys, x):
    i = ol.global_id()
    x[2 * i] = x[2 * keys[i] + 1]


@ol.kernel
def own_stretches(offsets, x, out):
    for j in range(offsets[ol.global_id()], offsets[ol.global_id() + 1]):
        out[j] = 2 * x[j]


@ol.kernel
def clip(x, out):
    if x[ol.global_id()] > 0.5:
        out[ol.global_id()] = 0.5


def measure():
    rng = np.random.default_rng(0)
    x, square = rng.random(N, np.float32), rng.random((SIDE, SIDE), np.float32)
    keys, field = rng.permutation(N), rng.random((514, 514), np.float32)
    image = rng.integers(0, 256, N, np.uint8)
    launches = {
        "saxpy": (saxpy.over(N), np.float32(2), x, x.copy()),
        "saxpy of 10": (saxpy.over(10), np.float32(2), x, x.copy()),
        "stencil": (stencil.over((512, 512)), field, field.copy()),
        "brighten": (brighten.over(N), image, image.copy()),
        "clip": (clip.over(N), x, x.copy()),
        "product": (product.over((SIDE, SIDE)), square, square, square.copy()),
        "tiled product": (
            tiled_product.over((SIDE, SIDE), group=(TILE, TILE)),
            square,
            square,
            square.copy(),
        ),
        "histogram": (histogram.over(N), keys, np.zeros(256, int)),
        "scatter": (scatter.over(N), keys, x, x.copy()),
        "scatter in order": (scatter.over(N), np.arange(N), x, x.copy()),
        "scatter of 10": (scatter.over(10), keys, x, x.copy()),
        "follow": (follow.over(N), keys, np.zeros(2 * N, np.float32)),
        "own stretches": (own_stretches.over(N // 32), np.arange(0, N + 1, 32), x, x.copy()),
    }
    best = dict.fromkeys(launches, np.inf)
    for name, (launcher, *arguments) in launches.items():
        for _ in range(4):
            start = time.thread_time()
            for _ in range(REPEATS):
                launcher(*arguments)
            best[name] = min(best[name], (time.thread_time() - start) / REPEATS)
    print(json.dumps(best))


def times_under(*command):
    words = [sys.executable, *command, __file__, "--measure"]
    output = subprocess.check_output(words, env=os.environ | {"OFFLOAD_THREADS": "1"}, text=True)
    return json.loads(output.partition("\n")[0])


def main():
    library.compile_into(read_settings().cache)  # or the first launches would do without it
    plain, checked = times_under(), times_under("-m", "offload", "check")
    for name in plain:
        times = f"{plain[name] * 1e6:9.1f} us, checked {checked[name] * 1e6:9.1f} us"
        print(f"{name:18} {times}: {checked[name] / plain[name]:5.1f} times")


if __name__ == "__main__":
    measure() if "--measure" in sys.argv else main()
