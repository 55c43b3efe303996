"""The same workloads in Numba, with `parallel=True`, and float32 kept by typed constants."""

import math
from types import SimpleNamespace

import numba
import numpy as np
from numba import prange

import clue_in_numba

f32 = np.float32


def triad(a, b, c, scale):
    for i in prange(len(a)):
        a[i] = b[i] + scale * c[i]


def mandelbrot(counts, step, rounds):
    for row in prange(counts.shape[0]):
        imaginary = f32(row) * step - f32(1.5)
        for column in range(counts.shape[1]):
            real = f32(column) * step - f32(2)
            x, y, count = f32(0), f32(0), 0
            while count < rounds and x * x + y * y <= f32(4):
                x, y = x * x - y * y + real, f32(2) * x * y + imaginary
                count += 1
            counts[row, column] = count


def black_scholes(prices, spot, strike, years, rate, volatility):
    half, root_half = f32(0.5), f32(math.sqrt(0.5))
    for i in prange(len(prices)):
        spread = volatility * math.sqrt(years[i])
        drift = (rate + half * volatility * volatility) * years[i]
        d1 = (math.log(spot[i] / strike[i]) + drift) / spread
        discounted = strike[i] * math.exp(-rate * years[i])
        first = half + half * math.erf(d1 * root_half)
        second = half + half * math.erf((d1 - spread) * root_half)
        prices[i] = spot[i] * first - discounted * second


def build(fastmath):
    """The workloads, by name."""
    jit = numba.njit(parallel=True, fastmath=fastmath, error_model="numpy")
    compiled = {body.__name__: jit(body) for body in (triad, mandelbrot, black_scholes)}

    def returning_output(function):
        def run(output, *inputs):
            function(output, *inputs)
            return output

        return run

    def launch(a, b, c, scale, count):
        function = compiled["triad"]
        for _ in range(count):
            function(a, b, c, scale)
        return np.array(a)

    workloads = {name: returning_output(function) for name, function in compiled.items()}
    return SimpleNamespace(**workloads, launch=launch, clue=clue_in_numba.build(jit))
