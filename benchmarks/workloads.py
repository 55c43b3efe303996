"""Each workload's inputs, and how its result is verified without offload or the peer."""

import math
from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from clue import Points, clue_in_numpy, generate_event

f32 = np.float32
LAUNCHES = 20_000


class Workload(NamedTuple):
    title: str
    arguments: tuple[Any, ...]
    """The first is the output, except for CLUE."""
    is_right: Callable[[np.ndarray], bool]
    peer: str = "Numba"
    repeats_inside: int = 1


def _uniform(low, high, shape, seed):
    return np.random.default_rng(seed).uniform(low, high, shape).astype(f32)


def triad(size=1 << 24):
    b, c = _uniform(1, 2, size, 1), _uniform(1, 2, size, 2)
    arguments = (np.empty_like(b), b, c, f32(3))
    return Workload("triad, 16M", arguments, lambda a: np.allclose(a, b + 3 * c, rtol=1e-6))


def launch():
    small = triad(8)
    arguments = (*small.arguments, LAUNCHES)
    return Workload("one launch, 8 elements", arguments, small.is_right, repeats_inside=LAUNCHES)


def mandelbrot(size=1024, rounds=256):
    step = f32(3 / size)
    axis = np.arange(size, dtype=f32) * step
    point = ((axis - 2)[None, :] + 1j * (axis - 1.5)[:, None]).ravel()
    expected, left, z = np.zeros(size * size, np.int32), np.arange(size * size), 0 * point
    for _ in range(rounds):
        inside = z.real**2 + z.imag**2 <= 4
        left, z = left[inside], z[inside] ** 2 + point[left[inside]]
        expected[left] += 1

    def is_right(counts):
        return np.mean(counts.ravel() != expected) < 0.005  # the edge is chaotic in the last bit

    arguments = (np.empty((size, size), np.int32), step, rounds)
    return Workload("Mandelbrot, 1024², 256 rounds", arguments, is_right)


def black_scholes(size=1 << 22, rate=0.02, volatility=0.3):
    market = _uniform(5, 30, size, 1), _uniform(1, 100, size, 2), _uniform(0.25, 10, size, 3)
    spot, strike, years = (column[::64].astype(float) for column in market)
    spread = volatility * np.sqrt(years)
    d1 = (np.log(spot / strike) + (rate + volatility**2 / 2) * years) / spread
    cdf = np.vectorize(lambda x: math.erfc(-x / math.sqrt(2)) / 2)
    expected = spot * cdf(d1) - strike * np.exp(-rate * years) * cdf(d1 - spread)

    def is_right(prices):
        return np.isfinite(prices).all() and np.allclose(prices[::64], expected, atol=5e-5)

    arguments = (np.empty(size, f32), *market, f32(rate), f32(volatility))
    return Workload("Black-Scholes, 4M", arguments, is_right)


def matmul(size=512):
    a, b = _uniform(0, 1, (size, size), 1), _uniform(0, 1, (size, size), 2)
    expected = np.einsum("ik,kj->ij", a.astype(float), b.astype(float))  # starts no BLAS threads
    title, arguments = "tiled matmul with barriers, 512²", (np.empty_like(a), a, b)
    return Workload(title, arguments, lambda c: np.allclose(c, expected, rtol=1e-5), "PoCL")


def clue(size=1_000_000):
    """All pairs would take hours, so a corner of the event is checked, away from its cut edges."""
    points, rule = generate_event(size), (1.3, 10.0, 1.3)
    (corner,) = np.nonzero((points.x < 130) & (points.y < 130))
    part = Points(*(column[corner] for column in points))
    inner = (part.x < 100) & (part.y < 100)
    expected = clue_in_numpy(part, *rule)[inner]
    seen = []

    def is_right(cluster):
        actual = cluster[corner][inner]
        pairs = len(set(zip(actual.tolist(), expected.tolist(), strict=True)))
        is_same_partition = pairs == len(set(actual)) == len(set(expected))
        seen.append(cluster.copy())
        # Fast math may break a tie in distance the other way.
        agrees_with_others = np.mean(cluster != seen[0]) < 1e-4
        return is_same_partition and np.array_equal(actual < 0, expected < 0) and agrees_with_others

    return Workload("CLUE, 1M points", (*points, *rule), is_right)


ALL = {w.__name__: w for w in (triad, mandelbrot, clue, black_scholes, matmul, launch)}
