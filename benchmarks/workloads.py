"""Each workload's inputs, and how its result is checked without offload or a peer.

`scale` multiplies the work.
"""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from clue import Points, clue_in_numpy, generate_event

f32 = np.float32
BINS = 256


class Workload(NamedTuple):
    title: str
    output: tuple[Any, Any]
    """The shape and the dtype of the first argument."""
    inputs: tuple[Any, ...]
    is_right: Callable[[np.ndarray], bool]
    traffic: int = 0
    """The bytes that it must read and write, if memory is what limits it."""


def uniform(low, high, shape, seed):
    return np.random.default_rng(seed).random(shape, f32) * f32(high - low) + f32(low)


def close_to(expected, **tolerance):
    return lambda actual: np.allclose(actual, expected, **tolerance)


def shape_of(name, output, inputs):
    """Of the work-items."""
    return inputs[0].shape if name in ("dot", "nbody", "histogram") else output.shape


def triad(scale):
    size = scale << 24
    b, c = uniform(1, 2, size, 1), uniform(1, 2, size, 2)
    is_right = close_to(b + 3 * c, rtol=1e-6)
    return Workload("triad, 16M", (size, f32), (b, c, f32(3)), is_right, 12 * size)


def dot(scale):
    size = scale << 24
    x, y = uniform(0, 1, size, 1), uniform(0, 1, size, 2)
    is_right = close_to((x * y).sum(dtype=float), rtol=2e-3 * scale)
    return Workload("dot, 16M", (1, f32), (x, y), is_right, 8 * size)


def stencil(scale):
    """The output is the grid's interior."""
    grid = uniform(0, 1, (2048 * scale + 2, 2050), 1)
    expected = (grid[:-2, 1:-1] + grid[2:, 1:-1] + grid[1:-1, :-2] + grid[1:-1, 2:]) / 4
    expected -= grid[1:-1, 1:-1]
    title, is_right = "5-point stencil, 2048²", close_to(expected, atol=1e-6)
    return Workload(title, (expected.shape, f32), (grid,), is_right, 2 * expected.nbytes)


def black_scholes(scale, rate=0.02, volatility=0.3):
    size = scale << 22
    market = uniform(5, 30, size, 1), uniform(1, 100, size, 2), uniform(0.25, 10, size, 3)
    spot, strike, years = (column[::64].astype(float) for column in market)
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    cdf = np.vectorize(lambda x: math.erfc(-x / math.sqrt(2)) / 2)
    expected = spot * cdf(d1) - strike * np.exp(-rate * years) * cdf(d1 - spread)

    def is_right(prices):
        return (prices > -0.5).all() and np.allclose(prices[::64], expected, atol=5e-5)

    inputs = (*market, f32(rate), f32(volatility))
    return Workload("Black-Scholes, 4M", (size, f32), inputs, is_right)


def nbody(scale):
    size = round(4096 * math.sqrt(scale))
    places, mass = uniform(-1, 1, (3, size), 1), uniform(0.5, 1.5, size, 2)
    apart = places[:, None, :].astype(float) - places[:, ::16, None]
    expected = (apart * (mass / ((apart**2).sum(axis=0) + 0.01) ** 1.5)).sum(axis=2)

    def is_right(pull):
        return (pull != -1).all() and np.allclose(pull[:, ::16], expected, atol=size * 2e-5)

    return Workload("n-body, 4096", ((3, size), f32), (*places, mass), is_right)


def mandelbrot(scale, rounds=256):
    size = round(16 * math.sqrt(scale)) * 64
    step = f32(3 / size)
    axis = np.arange(size, dtype=f32) * step
    point = ((axis - 2)[None, :] + 1j * (axis - 1.5)[::8, None]).ravel()
    expected, left, z = np.zeros(point.size, np.int32), np.arange(point.size), 0 * point
    for _ in range(rounds):
        inside = z.real**2 + z.imag**2 <= 4
        left, z = left[inside], z[inside] ** 2 + point[left[inside]]
        expected[left] += 1

    def is_right(counts):  # the edge is chaotic in the last bit
        return (counts >= 0).all() and np.mean(counts[::8].ravel() != expected) < 0.005

    title = "Mandelbrot, 1024², 256 rounds"
    return Workload(title, ((size, size), np.int32), (step, rounds), is_right)


def matmul(scale):
    a, b = uniform(0, 1, (512 * scale, 512), 1), uniform(0, 1, (512, 512), 2)
    expected = np.einsum("ik,kj->ij", a.astype(float), b.astype(float))  # starts no BLAS threads
    title = "tiled matmul with barriers, 512²"
    return Workload(title, (a.shape, f32), (a, b), close_to(expected, rtol=1e-5))


def histogram(scale):
    values = uniform(0, 1, scale << 24, 1)
    expected = np.bincount((values * BINS).astype(np.int32), minlength=BINS)
    title, output = "256-bin histogram, 16M", (BINS, np.int32)
    return Workload(title, output, (values,), lambda counts: np.array_equal(counts, expected))


def spmv(scale):
    """Rows of 1 to 200 entries, 8 on average, whose columns lie within 4096 of the diagonal."""
    size, random = scale * 1_000_000, np.random.default_rng(1)
    lengths = np.minimum(random.geometric(1 / 8, size), 200)
    starts = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    rows = np.repeat(np.arange(size, dtype=np.int32), lengths)
    columns = (rows + random.integers(-4096, 4096, len(rows), np.int32)) % size
    values, x = uniform(0, 1, len(rows), 2), uniform(0, 1, size, 3)
    is_right = close_to(np.bincount(rows, values * x[columns]), rtol=1e-5)
    title, inputs = "CSR matrix × vector, 1M uneven rows", (starts, columns, values, x)  # noqa: RUF001
    return Workload(title, (size, f32), inputs, is_right)


def clue(scale):
    """All pairs would take hours, so a corner of the event is checked, away from its cut edges."""
    points, rule = generate_event(scale * 1_000_000), (1.3, 10.0, 1.3)
    (corner,) = np.nonzero((points.x < 130) & (points.y < 130))
    part = Points(*(column[corner] for column in points))
    inner = (part.x < 100) & (part.y < 100)
    expected = clue_in_numpy(part, *rule)[inner]

    def is_right(cluster):
        actual = cluster[corner][inner]
        pairs = len(set(zip(actual.tolist(), expected.tolist(), strict=True)))
        is_same_partition = pairs == len(set(actual)) == len(set(expected))
        return is_same_partition and np.array_equal(actual < 0, expected < 0)

    return Workload("CLUE, 1M points", (len(points.x), np.int32), (*points, *rule), is_right)


ALL = {
    make.__name__: make
    for make in (
        triad,
        dot,
        stencil,
        black_scholes,
        nbody,
        mandelbrot,
        matmul,
        histogram,
        spmv,
        clue,
    )
}
