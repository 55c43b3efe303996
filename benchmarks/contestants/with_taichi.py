"""The workloads in Taichi, on the CPU, with its default of fast math."""

import functools
import os

import numpy as np
import taichi as ti

BLOCK = 4096
Floats, Integers = ti.types.ndarray(ti.f32, 1), ti.types.ndarray(ti.i32, 1)
Matrix, Image = ti.types.ndarray(ti.f32, 2), ti.types.ndarray(ti.i32, 2)


@ti.kernel
def triad(a: Floats, b: Floats, c: Floats, scale: ti.f32):
    for i in range(a.shape[0]):
        a[i] = b[i] + scale * c[i]


@ti.kernel
def dot(total: Floats, x: Floats, y: Floats):
    total[0] = 0
    for block in range(x.shape[0] // BLOCK):
        partial = 0.0
        for i in range(block * BLOCK, (block + 1) * BLOCK):
            partial += x[i] * y[i]
        total[0] += partial


@ti.kernel
def stencil(out: Matrix, grid: Matrix):
    for i in range(out.shape[0]):
        for j in range(out.shape[1]):
            around = grid[i, j + 1] + grid[i + 2, j + 1] + grid[i + 1, j] + grid[i + 1, j + 2]
            out[i, j] = 0.25 * around - grid[i + 1, j + 1]


@ti.func
def normal_cdf(x):
    """Taichi has no erf. This is formula 26.2.17 of Abramowitz and Stegun."""
    t = 1 / (1 + 0.2316419 * abs(x))
    series = 0.31938153 + t * (
        -0.356563782 + t * (1.781477937 + t * (-1.821255978 + t * 1.330274429))
    )
    tail = 0.39894228 * ti.exp(-0.5 * x * x) * t * series
    return ti.select(x > 0, 1 - tail, tail)


@ti.kernel
def black_scholes(
    prices: Floats, spot: Floats, strike: Floats, years: Floats, rate: ti.f32, volatility: ti.f32
):
    for i in range(prices.shape[0]):
        spread = volatility * ti.sqrt(years[i])
        d1 = (ti.log(spot[i] / strike[i]) + (rate + 0.5 * volatility**2) * years[i]) / spread
        discounted = strike[i] * ti.exp(-rate * years[i])
        prices[i] = spot[i] * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)


@ti.kernel
def nbody(pull: Matrix, x: Floats, y: Floats, z: Floats, mass: Floats):
    for i in range(mass.shape[0]):
        own, total = ti.Vector([x[i], y[i], z[i]]), ti.Vector([0.0, 0.0, 0.0])
        for j in range(mass.shape[0]):
            apart = ti.Vector([x[j], y[j], z[j]]) - own
            inverse = ti.rsqrt(apart.dot(apart) + 0.01)
            total += mass[j] * inverse * inverse * inverse * apart
        for axis in ti.static(range(3)):
            pull[axis, i] = total[axis]


@ti.kernel
def mandelbrot(counts: Image, step: ti.f32, rounds: ti.i32):
    for row, column in ti.ndrange(counts.shape[0], counts.shape[1]):
        real, imaginary = column * step - 2, row * step - 1.5
        x, y, count = 0.0, 0.0, 0
        while count < rounds and x * x + y * y <= 4:
            x, y = x * x - y * y + real, 2 * x * y + imaginary
            count += 1
        counts[row, column] = count


@ti.kernel
def matmul(c: Matrix, a: Matrix, b: Matrix):
    for row in range(c.shape[0]):
        for column in range(c.shape[1]):
            c[row, column] = 0
        for k in range(a.shape[1]):
            factor = a[row, k]
            for column in range(c.shape[1]):
                c[row, column] = c[row, column] + factor * b[k, column]


@ti.kernel
def _histogram(counts: Integers, values: Floats, copies: Image):
    size = values.shape[0] // copies.shape[0]
    ti.loop_config(block_dim=1)
    for part in range(copies.shape[0]):
        for i in range(part * size, (part + 1) * size):
            bin = int(values[i] * 256)
            copies[part, bin] = copies[part, bin] + 1  # += would be atomic
        for bin in range(256):
            counts[bin] += copies[part, bin]


def histogram(counts, values):
    counts.fill(0)
    _histogram(counts, values, np.zeros((64, len(counts)), np.int32))


@ti.kernel
def spmv(y: Floats, starts: Integers, columns: Integers, values: Floats, x: Floats):
    for row in range(y.shape[0]):
        total = 0.0
        for entry in range(starts[row], starts[row + 1]):
            total += values[entry] * x[columns[entry]]
        y[row] = total


def variants():
    threads = int(os.environ["OFFLOAD_THREADS"])
    ti.init(ti.cpu, cpu_max_num_threads=threads, offline_cache=False)
    kernels = (triad, dot, stencil, black_scholes, nbody, mandelbrot, matmul, histogram, spmv)
    return {"Taichi": {k.__name__: functools.partial(functools.partial, k) for k in kernels}}


def version():
    return f"Taichi {'.'.join(map(str, ti.__version__))}"
