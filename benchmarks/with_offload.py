"""The workloads as ordinary portable kernels, with checks on."""

import math

import numpy as np

import clue as clue_example
import offload as ol

TILE = 16


@ol.kernel
def _triad(a, b, c, scale):
    i = ol.global_id()
    a[i] = b[i] + scale * c[i]


def triad(a, b, c, scale):
    _triad.over(len(a))(a, b, c, scale)
    return a


@ol.kernel
def _mandelbrot(counts, step, rounds):
    row, column = ol.global_id(0), ol.global_id(1)
    real, imaginary = ol.f32(column) * step - 2, ol.f32(row) * step - 1.5
    x, y, count = ol.f32(0), ol.f32(0), 0
    while count < rounds and x * x + y * y <= 4:
        x, y = x * x - y * y + real, 2 * x * y + imaginary
        count += 1
    counts[row, column] = count


def mandelbrot(counts, step, rounds):
    _mandelbrot.over(counts.shape)(counts, step, rounds)
    return counts


def _normal_cdf(x):
    return 0.5 + 0.5 * math.erf(x * math.sqrt(0.5))


@ol.kernel
def _black_scholes(prices, spot, strike, years, rate, volatility):
    i = ol.global_id()
    spread = volatility * math.sqrt(years[i])
    d1 = (math.log(spot[i] / strike[i]) + (rate + 0.5 * volatility**2) * years[i]) / spread
    discounted = strike[i] * math.exp(-rate * years[i])
    prices[i] = spot[i] * _normal_cdf(d1) - discounted * _normal_cdf(d1 - spread)


def black_scholes(prices, *market):
    _black_scholes.over(len(prices))(prices, *market)
    return prices


@ol.kernel
def _matmul(c, a, b):
    row, column = ol.global_id(0), ol.global_id(1)
    y, x = ol.local_id(0), ol.local_id(1)
    tile_a, tile_b = ol.shared((TILE, TILE), ol.f32), ol.shared((TILE, TILE), ol.f32)
    total = 0.0
    for start in range(0, a.shape[1], TILE):
        tile_a[y, x] = a[row, start + x]
        tile_b[y, x] = b[start + y, column]
        ol.barrier()
        for k in range(TILE):
            total += tile_a[y, k] * tile_b[k, x]
        ol.barrier()
    c[row, column] = total


def matmul(c, a, b):
    _matmul.over(c.shape, group=(TILE, TILE))(c, a, b)
    return c


def clue(x, y, weight, dc, rhoc, dm):
    return clue_example.clue(clue_example.Points(x, y, weight), dc, rhoc, dm, ol.device())


def launch(a, b, c, scale, count):
    launcher = _triad.over(len(a))
    for _ in range(count):
        launcher(a, b, c, scale)
    return np.array(a)
