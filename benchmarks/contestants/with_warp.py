"""The workloads in Warp, on its CPU device, which has one thread."""

import functools

import numpy as np
import warp as wp

wp.config.log_level = wp.LOG_WARNING
wp.set_module_options({"enable_backward": False, "fast_math": True, "optimization_level": 3})

BLOCK = 4096
Floats, Integers = wp.array(dtype=float), wp.array(dtype=int)
Matrix, Image = wp.array2d(dtype=float), wp.array2d(dtype=int)


@wp.kernel
def triad(a: Floats, b: Floats, c: Floats, scale: float):
    i = wp.tid()
    a[i] = b[i] + scale * c[i]


@wp.kernel
def dot(total: Floats, x: Floats, y: Floats):
    first, partial = wp.tid() * BLOCK, float(0)
    for i in range(first, first + BLOCK):
        partial += x[i] * y[i]
    wp.atomic_add(total, 0, partial)


@wp.kernel
def stencil(out: Matrix, grid: Matrix):
    i, j = wp.tid()
    around = grid[i, j + 1] + grid[i + 2, j + 1] + grid[i + 1, j] + grid[i + 1, j + 2]
    out[i, j] = 0.25 * around - grid[i + 1, j + 1]


@wp.func
def normal_cdf(x: float):
    return 0.5 + 0.5 * wp.erf(x * 0.70710678)


@wp.kernel
def black_scholes(
    prices: Floats, spot: Floats, strike: Floats, years: Floats, rate: float, volatility: float
):
    i = wp.tid()
    spread = volatility * wp.sqrt(years[i])
    d1 = (wp.log(spot[i] / strike[i]) + (rate + 0.5 * volatility * volatility) * years[i]) / spread
    discounted = strike[i] * wp.exp(-rate * years[i])
    prices[i] = spot[i] * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)


@wp.kernel
def nbody(pull: Matrix, x: Floats, y: Floats, z: Floats, mass: Floats):
    i = wp.tid()
    own, total = wp.vec3(x[i], y[i], z[i]), wp.vec3()
    for j in range(mass.shape[0]):
        apart = wp.vec3(x[j], y[j], z[j]) - own
        inverse = 1.0 / wp.sqrt(wp.dot(apart, apart) + 0.01)
        total += mass[j] * inverse * inverse * inverse * apart
    for axis in range(3):
        pull[axis, i] = total[axis]


@wp.kernel
def mandelbrot(counts: Image, step: float, rounds: int):
    row, column = wp.tid()
    real, imaginary = float(column) * step - 2.0, float(row) * step - 1.5
    x, y, count = float(0), float(0), int(0)  # noqa: RUF046, UP018
    while count < rounds and x * x + y * y <= 4.0:
        following = x * x - y * y + real
        y = 2.0 * x * y + imaginary
        x = following
        count += 1
    counts[row, column] = count


@wp.kernel
def matmul(c: Matrix, a: Matrix, b: Matrix):
    row = wp.tid()
    for column in range(c.shape[1]):
        c[row, column] = 0.0
    for k in range(a.shape[1]):
        factor = a[row, k]
        for column in range(c.shape[1]):
            c[row, column] = c[row, column] + factor * b[k, column]


@wp.kernel
def histogram(counts: Integers, values: Floats):
    wp.atomic_add(counts, int(values[wp.tid()] * 256.0), 1)


@wp.kernel
def spmv(y: Floats, starts: Integers, columns: Integers, values: Floats, x: Floats):
    row, total = wp.tid(), float(0)
    for entry in range(starts[row], starts[row + 1]):
        total += values[entry] * x[columns[entry]]
    y[row] = total


def prepare(kernel, output, *inputs):
    length = len(inputs[0]) if kernel in (dot, nbody, histogram, matmul) else None
    shape = length // BLOCK if kernel is dot else length or output.shape
    arguments = [
        wp.from_dlpack(value) if isinstance(value, np.ndarray) else value
        for value in (output, *inputs)
    ]
    command = wp.launch(kernel, shape, arguments, device="cpu", record_cmd=True)

    def run(kept_alive=arguments):
        if kernel in (dot, histogram):
            output.fill(0)
        command.launch()

    return run


def variants():
    wp.init()
    kernels = (triad, dot, stencil, black_scholes, nbody, mandelbrot, matmul, histogram, spmv)
    return {"Warp": {kernel.key: functools.partial(prepare, kernel) for kernel in kernels}}


def version():
    return f"Warp {wp.__version__}"
