"""One number of a distribution. Those of a RandomState take its frozen steps, in its order."""

import math
from typing import Any

import numpy as np

from offload_compiler.api.bits import bitcast
from offload_compiler.stdlib.draws.engines import (
    BINOMIAL,
    LEGACY,
    MODERN,
    ROUND,
    Engine,
    exp,
    log,
    normal,
    of_c,
    of_numpy,
    power,
    two_uniforms,
    uniform,
    up_to,
)

_SMALL_MEAN = 30.0


def integer(e: Engine, first: Any, last: Any) -> Any:
    """An int64. The distance between them may need all 64 bits."""
    start = bitcast(np.int64(first), np.uint64)
    span = bitcast(np.int64(last), np.uint64) - start
    if e.kind == MODERN:
        drawn = of_numpy(e, "bounded_uint64", np.uint64, start, span, np.uint64(0), np.int32(0))
        return bitcast(drawn, np.int64)
    return bitcast(start + up_to(e, span), np.int64)


def exponential(e: Engine) -> float:
    if e.kind == MODERN:
        return float(of_numpy(e, "standard_exponential", np.float64))
    return -log(e, 1.0 - uniform(e))


def rayleigh(e: Engine) -> float:
    if e.kind == LEGACY:
        return math.sqrt(-2.0 * of_c(e, "log1p", np.log1p, -uniform(e)))
    return math.sqrt(2.0 * exponential(e))


def above_zero(e: Engine) -> float:
    """A uniform number."""
    while (u := uniform(e)) == 0.0:
        pass
    return u


def laplace(e: Engine) -> float:
    u = above_zero(e)
    return -log(e, 2.0 - u - u) if u >= 0.5 else log(e, u + u)


def logistic(e: Engine) -> float:
    u = above_zero(e)
    return log(e, u / (1.0 - u))


def gamma(e: Engine, shape: float) -> float:
    if e.kind == MODERN:
        return float(of_numpy(e, "standard_gamma", np.float64, shape))
    if shape == 0.0:
        return 0.0
    if e.kind == ROUND:
        return _gamma_of_a_round(e, shape)
    if shape == 1.0:
        return exponential(e)
    return _gamma_below_one(e, shape) if shape < 1.0 else _gamma_above_one(e, shape)


def _gamma_of_a_round(e: Engine, shape: float) -> float:
    """By Marsaglia and Tsang's method, which scales a number down for a shape below one."""
    if not math.isfinite(shape):
        return shape
    shifted = shape + (2.0 / 3.0 if shape < 1.0 else -1.0 / 3.0)
    spread = 1.0 / math.sqrt(9 * shifted)
    while True:
        x, (u, spare) = normal(e), two_uniforms(e)
        root = 1.0 + spread * x
        cube = root * root * root
        if root > 0.0 and log(e, 1.0 - u) < 0.5 * x * x + shifted * (1.0 - cube + log(e, cube)):
            break
    return shifted * cube * (exp(e, log(e, 1.0 - spare) / shape) if shape < 1.0 else 1.0)


def _gamma_below_one(e: Engine, shape: float) -> float:
    while True:
        u = uniform(e)
        limit = exponential(e)
        if u > 1.0 - shape:
            tail = -log(e, (1.0 - u) / shape)
            u, limit = 1.0 - shape + shape * tail, limit + tail
        if (found := power(e, u, 1.0 / shape)) <= limit:
            return found


def _gamma_above_one(e: Engine, shape: float) -> float:
    """By Marsaglia and Tsang's method."""
    shifted = shape - 1.0 / 3.0
    spread = 1.0 / math.sqrt(9 * shifted)
    while True:
        x = normal(e)
        if (root := 1.0 + spread * x) <= 0.0:
            continue
        cube, u = root * root * root, uniform(e)
        if u < 1.0 - 0.0331 * (x * x) * (x * x):
            return shifted * cube
        if log(e, u) < 0.5 * x * x + shifted * (1.0 - cube + log(e, cube)):
            return shifted * cube


def beta(e: Engine, a: float, b: float) -> float:
    if e.kind == MODERN:
        return float(of_numpy(e, "beta", np.float64, a, b))
    if not (a <= 1.0 and b <= 1.0):
        first = gamma(e, a)
        return first / (first + gamma(e, b))
    while True:  # Johnk's method
        u = uniform(e)
        v = uniform(e)
        x, y = power(e, u, 1.0 / a), power(e, v, 1.0 / b)
        if 0.0 < x + y <= 1.0:
            return x / (x + y)
        if x + y == 0.0:  # both have underflowed
            x, y = log(e, u) / a, log(e, v) / b
            x, y = x - max(x, y), y - max(x, y)
            return exp(e, x - log(e, exp(e, x) + exp(e, y)))


def poisson(e: Engine, mean: float) -> int:
    if e.kind != ROUND:
        return int(of_numpy(e, "poisson", np.int64, mean))
    width = 0.931 + 2.53 * math.sqrt(mean)  # the constants are of Hörmann's transformed rejection
    bend = 0.02483 * width - 0.059
    while True:
        u, v = two_uniforms(e)
        if mean <= _SMALL_MEAN:
            break
        edge = 0.5 - abs(u - 0.5)
        count = np.floor((np.divide(2 * bend, edge) + width) * (u - 0.5) + mean + 0.43)
        if not 0 <= count < 2.0**63:
            continue
        if edge >= 0.07 and v <= 0.9277 - 3.6224 / (width - 2):
            return int(count)
        hat = v * (1.1239 + 1.1328 / (width - 3.4)) / (bend / (edge * edge) + width)
        if log(e, hat * math.sqrt(math.tau * (count + 1))) <= _log_of_scaled_mass(count, mean):
            return int(count)
    mass, found = math.exp(-mean), 0
    while u > mass > 0.0:
        found += 1
        u, mass = u - mass, mass * mean / found
    return found


def _log_of_scaled_mass(count: float, mean: float) -> float:
    """Poisson's, times the root of 2π(count + 1). By Stirling's series, with nothing to cancel."""
    n = count + 1
    series = (1 / 12 - (1 / 360 - 1 / (1260 * n * n)) / (n * n)) / n
    return float(n - mean - count * np.log1p((n - mean) / mean) - series)


def binomial(e: Engine, n: int, p: float) -> int:
    if e.kind == MODERN:
        return int(of_numpy(e, "binomial", np.int64, p, np.int64(n), e.words[BINOMIAL]))
    count = 0
    if e.kind == ROUND:
        while n * min(p, 1.0 - p) > _SMALL_MEAN:  # the median of n uniform numbers settles half
            rank = 1 + n // 2
            below = _gamma_above_one(e, float(rank))
            median = below / (below + _gamma_above_one(e, float(n + 1 - rank)))
            if median >= p:
                n, p = rank - 1, p / median
            else:
                count, n, p = count + rank, n - rank, (p - median) / (1.0 - median)
    rarer = _rare_successes(e, n, p if p <= 0.5 else 1.0 - p)
    return count + (rarer if p <= 0.5 else n - rarer)


def _rare_successes(e: Engine, n: int, p: float) -> int:
    mean, q = n * p, 1.0 - p
    if e.kind == LEGACY and mean > _SMALL_MEAN:
        return int(of_numpy(e, "binomial_btpe", np.int64, np.int64(n), p, e.words[BINOMIAL]))
    of_none = exp(e, n * log(e, q))
    most = int(min(float(n), mean + 10.0 * math.sqrt(mean * q + 1)))
    while True:
        left, mass, found = uniform(e), of_none, 0
        while left > mass and found <= most:
            found += 1
            left, mass = left - mass, (n - found + 1) * p * mass / (found * q)
        if found <= most:
            return found
