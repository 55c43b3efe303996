"""More kinds of kernel than the main table has. One source serves offload and Numba.

Each body takes its position, then its output and its inputs.
"""

import math

import numpy as np

from workloads import Workload, close_to, uniform

f32 = np.float32
ALL = {}
BODIES = {}


def workload(title, output, make_inputs, expected, shape=None):
    """`expected` takes the inputs. `shape` is the launch's, if it is not the output's."""

    def register(body):
        def make(scale):
            inputs = make_inputs()
            is_right = close_to(expected(*inputs), rtol=2e-3, atol=1e-4)
            return Workload(title, output, inputs, is_right)

        ALL[body.__name__], BODIES[body.__name__] = make, (body, shape or output[0])
        return body

    return register


def floats(*shapes):
    return lambda: tuple(uniform(0, 1, shape, seed) for seed, shape in enumerate(shapes))


def integers(limit, size):
    return np.random.default_rng(0).integers(0, limit, size, np.int32)


@workload("matrix × vector, 2048²", ((2048,), f32), floats((2048, 2048), 2048), np.inner)  # noqa: RUF001
def matvec(row, y, a, x):
    total = f32(0)
    for column in range(len(x)):
        total += a[row, column] * x[column]
    y[row] = total


@workload(
    "plain matmul, 384²",
    ((384, 384), f32),
    floats((384, 384), (384, 384)),
    lambda a, b: np.einsum("ik,kj", a, b),
)
def plain_matmul(row, column, c, a, b):
    total = f32(0)
    for k in range(len(b)):
        total += a[row, k] * b[k, column]
    c[row, column] = total


@workload("transpose, 2000²", ((2000, 2000), f32), floats((2000, 2000)), np.transpose)
def transpose(row, column, out, a):
    out[row, column] = a[column, row]


def _convolved(image, weights):
    return np.einsum("ijkl,kl", np.lib.stride_tricks.sliding_window_view(image, (5, 5)), weights)


@workload("5² convolution, 1024²", ((1024, 1024), f32), floats((1028, 1028), (5, 5)), _convolved)
def convolution(row, column, out, image, weights):
    total = f32(0)
    for down in range(weights.shape[0]):
        for across in range(weights.shape[1]):
            total += weights[down, across] * image[row + down, column + across]
    out[row, column] = total


@workload("64-tap filter, 1M", ((1 << 20,), f32), floats((1 << 20) + 63, 64), np.correlate)
def filter_taps(i, out, signal, taps):
    total = f32(0)
    for k in range(len(taps)):
        total += taps[k] * signal[i + k]
    out[i] = total


@workload(
    "random gather, 4M from 64k",
    ((1 << 22,), f32),
    lambda: (uniform(0, 1, 1 << 16, 0), integers(1 << 16, 1 << 22)),
    np.take,
)
def gather(i, out, table, places):
    out[i] = table[places[i]]


@workload(
    "binary search, 256k in 4k",
    ((1 << 18,), np.int32),
    lambda: (np.sort(uniform(0, 1, 4096, 0)), uniform(0, 1, 1 << 18, 1)),
    np.searchsorted,
)
def binary_search(i, out, table, keys):
    low, high = 0, len(table)
    while low < high:
        middle = (low + high) // 2
        if table[middle] < keys[i]:
            low = middle + 1
        else:
            high = middle
    out[i] = low


@workload(
    "running sums of rows, 2048²",
    ((2048, 2048), f32),
    floats((2048, 2048)),
    lambda a: a.cumsum(axis=1),
    shape=(2048,),
)
def row_scan(row, out, a):
    total = f32(0)
    for column in range(a.shape[1]):
        total += a[row, column]
        out[row, column] = total


@workload(
    "scaling row by row, 1024²",
    ((1024, 1024), f32),
    floats((1024, 1024), 1024),
    lambda a, factors: a * factors[:, None],
    shape=(1024,),
)
def row_scale(row, out, a, factors):
    factor = factors[row]
    for column in range(a.shape[1]):
        out[row, column] = a[row, column] * factor


@workload(
    "lengths of (n, 3) vectors, 1M",
    ((1 << 20,), f32),
    floats((1 << 20, 3)),
    lambda points: np.sqrt((points**2).sum(axis=1)),
)
def lengths(i, out, points):
    x, y, z = points[i, 0], points[i, 1], points[i, 2]
    out[i] = math.sqrt(x * x + y * y + z * z)


@workload(
    "nearest of 32 centres, 64k by 16",
    ((1 << 16,), f32),
    floats((1 << 16, 16), (32, 16)),
    lambda points, centres: ((points[:, None] - centres) ** 2).sum(axis=2).min(axis=1),
)
def nearest_centre(i, out, points, centres):
    least = f32(1e30)
    for centre in range(len(centres)):
        distance = f32(0)
        for axis in range(points.shape[1]):
            apart = points[i, axis] - centres[centre, axis]
            distance += apart * apart
        least = min(least, distance)
    out[i] = least


def _collatz_steps(starts):
    values, steps = starts.copy(), np.zeros(len(starts), np.int32)
    while (going := values > 1).any():
        values = np.where(going, np.where(values % 2, 3 * values + 1, values // 2), 1)
        steps += going
    return steps


@workload(
    "Collatz steps in int64, 64k",
    ((1 << 16,), np.int32),
    lambda: (np.arange(1, 65537),),
    _collatz_steps,
)
def collatz(i, out, starts):
    value, steps = starts[i], 0
    while value > 1:
        value = 3 * value + 1 if value % 2 else value // 2
        steps += 1
    out[i] = steps


@workload(
    "threshold of bytes, 4M",
    ((1 << 22,), np.uint8),
    lambda: (integers(256, 1 << 22).astype(np.uint8),),
    lambda image: np.where(image > 100, image, 0),
)
def threshold(i, out, image):
    out[i] = image[i] if image[i] > 100 else 0


@workload(
    "saxpy in cache, float64, 32k",
    ((1 << 15,), np.float64),
    lambda: (np.linspace(0, 1, 1 << 15), np.linspace(1, 2, 1 << 15)),
    lambda x, y: 2.5 * x + y,
)
def small_saxpy(i, out, x, y):
    out[i] = 2.5 * x[i] + y[i]


def _laplacian(u):
    return sum(np.roll(u, step, axis) for step in (1, -1) for axis in range(3)) - 6 * u


@workload("periodic Laplacian, 128³", ((128,) * 3, f32), floats((128,) * 3), _laplacian)
def laplacian(i, j, k, out, u):
    n = len(u)
    around = u[i - 1, j, k] + u[i, j - 1, k] + u[i, j, k - 1]
    around += u[(i + 1) % n, j, k] + u[i, (j + 1) % n, k] + u[i, j, (k + 1) % n]
    out[i, j, k] = around - f32(6) * u[i, j, k]


@workload(
    "sin and exp in float64, 1M",
    ((1 << 20,), np.float64),
    lambda: (np.linspace(0, 20, 1 << 20),),
    lambda x: np.sin(x) * np.exp(-x),
)
def damped_wave(i, out, x):
    out[i] = math.sin(x[i]) * math.exp(-x[i])
