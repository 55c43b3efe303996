"""The workloads in Numba, with `parallel=True`, and float32 kept by typed constants.

Indices are unsigned, or count up from zero, where that spares Numba its wrap of negative ones.
"""

import functools
import math

import numba
import numpy as np
from numba import prange

import everyday
from contestants import clue_in_numba

f32, u32 = np.float32, np.uint32


def triad(a, b, c, scale):
    for i in prange(len(a)):
        a[i] = b[i] + scale * c[i]


def dot(total, x, y):
    """In blocks, or a float32 sum with no fastmath would be 2% off."""
    result, block = 0.0, 4096
    for number in prange(-(-len(x) // block)):
        xs, ys = x[number * block : (number + 1) * block], y[number * block : (number + 1) * block]
        partial = f32(0)
        for i in range(len(xs)):
            partial += xs[i] * ys[i]
        result += partial
    total[0] = result


def stencil(out, grid):
    for row in prange(out.shape[0]):
        above, here, below, result = grid[row], grid[row + 1], grid[row + 2], out[row]
        for i in range(len(result)):
            around = above[i + 1] + below[i + 1] + (here[i] + here[i + 2])
            result[i] = f32(0.25) * around - here[i + 1]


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


def nbody(pull, x, y, z, mass):
    for i in prange(len(mass)):
        along_x = along_y = along_z = f32(0)
        for j in range(len(mass)):
            dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
            inverse = f32(1) / math.sqrt(dx * dx + dy * dy + dz * dz + f32(0.01))
            strength = mass[j] * inverse * inverse * inverse
            along_x += strength * dx
            along_y += strength * dy
            along_z += strength * dz
        pull[0, i], pull[1, i], pull[2, i] = along_x, along_y, along_z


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


def matmul(c, a, b):
    for row in prange(len(c)):
        result = c[row]
        result[:] = 0
        for k in range(a.shape[1]):
            factor, line = a[row, k], b[k]
            for column in range(len(result)):
                result[column] += factor * line[column]


def histogram(counts, values):
    threads, bins = numba.get_num_threads(), f32(len(counts))
    copies, size = np.zeros((threads, len(counts)), np.int32), -(-len(values) // threads)
    for thread in prange(threads):
        own, part = copies[thread], values[thread * size : (thread + 1) * size]
        for i in range(len(part)):
            own[u32(part[i] * bins)] += 1
    for bin in range(len(counts)):
        counts[bin] = 0
        for thread in range(threads):
            counts[bin] += copies[thread, bin]


def spmv(y, starts, columns, values, x):
    for row in prange(len(y)):
        total = f32(0)
        for entry in range(u32(starts[row]), u32(starts[row + 1])):
            total += values[entry] * x[u32(columns[entry])]
        y[row] = total


_LOOPS = """
def run(shape, {arrays}):
    for i in prange(shape[0]):
        for j in range({columns}):
            for k in range({depth}):
                body({position}, {arrays})
"""


def compiler(fastmath):
    return numba.njit(parallel=True, fastmath=fastmath, error_model="numpy")


def prepare_everyday(body, shape, jit, *arrays):
    """The body is inlined into plain loops, as if it had been written there."""
    source = _LOOPS.format(
        arrays=", ".join("abc"[: len(arrays)]),
        position=", ".join("ijk"[: len(shape)]),
        columns="shape[1]" if shape[1:] else 1,
        depth="shape[2]" if shape[2:] else 1,
    )
    names = {"prange": prange, "body": numba.njit(inline="always")(body)}
    exec(source, names)
    return functools.partial(jit(names["run"]), shape, *arrays)


def _workloads(jit):
    bodies = (triad, dot, stencil, black_scholes, nbody, mandelbrot, matmul, histogram, spmv)
    found = {body.__name__: jit(body) for body in bodies} | {"clue": clue_in_numba.build(jit)}
    more = {n: functools.partial(prepare_everyday, *b, jit) for n, b in everyday.BODIES.items()}
    return {name: functools.partial(functools.partial, run) for name, run in found.items()} | more


def variants():
    return {"Numba": _workloads(compiler(False)), "Numba, fastmath": _workloads(compiler(True))}


def version():
    return f"Numba {numba.__version__}"
