"""The workloads in Halide, scheduled by hand, with two sizes of register block.

Its axes are in the reverse of NumPy's order. Sizes are known when it compiles.
"""

import functools
import importlib.metadata
import math
import os

import halide as hl

from workloads import BINS

x, y, outer, inner, row = map(hl.Var, ("x", "y", "outer", "inner", "row"))
CHUNK = 1 << 16


def f32(number):
    return hl.f32(float(number))


def in_chunks(function, lanes):
    return function.split(x, outer, x, CHUNK).parallel(outer).vectorize(x, lanes)


def triad(result, lanes, b, c, scale):
    result[x] = b[x] + f32(scale) * c[x]
    in_chunks(result, lanes)


def dot(result, lanes, a, b):
    partial, along = hl.Func(), hl.RDom([(0, CHUNK // lanes)])
    at = y * CHUNK + along.x * lanes + x
    partial[x, y] = f32(0)
    partial[x, y] += a[at] * b[at]
    parts = hl.RDom([(0, lanes), (0, a.width() // CHUNK)])
    result[x] = hl.sum(partial[parts.x, parts.y])
    partial.compute_root().update().reorder(x, along.x, y).vectorize(x, lanes).parallel(y)


def stencil(result, lanes, grid):
    around = grid[x + 1, y] + grid[x + 1, y + 2] + grid[x, y + 1] + grid[x + 2, y + 1]
    result[x, y] = f32(0.25) * around - grid[x + 1, y + 1]
    result.vectorize(x, lanes).parallel(y, 32)


def black_scholes(result, lanes, spot, strike, years, rate, volatility):
    def normal_cdf(value):
        return f32(0.5) + f32(0.5) * hl.erf(value * f32(math.sqrt(0.5)))

    spread = f32(volatility) * hl.sqrt(years[x])
    d1 = (hl.log(spot[x] / strike[x]) + f32(rate + 0.5 * volatility**2) * years[x]) / spread
    discounted = strike[x] * hl.exp(f32(-rate) * years[x])
    result[x] = spot[x] * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)
    in_chunks(result, lanes)


def nbody(result, lanes, *bodies):
    *places, mass = bodies
    pull, other = hl.Func(), hl.RDom([(0, mass.width())])
    dx, dy, dz = apart = [place[other.x] - place[x] for place in places]
    square = dx * dx + dy * dy + dz * dz + f32(0.01)
    guess = hl.fast_inverse_sqrt(square)  # and a step of Newton's, as the other tools take
    inverse = guess * (f32(1.5) - f32(0.5) * square * guess * guess)
    strength = mass[other.x] * inverse * inverse * inverse
    pull[x] = (f32(0),) * 3
    pull[x] = tuple(pull[x][axis] + strength * along for axis, along in enumerate(apart))
    result[x, y] = hl.mux(y, [pull[x][axis] for axis in range(3)])
    result.bound(y, 0, 3).split(x, outer, x, lanes).reorder(x, y, outer)
    result.vectorize(x).unroll(y).parallel(outer)
    pull.compute_at(result, outer).vectorize(x).update().reorder(x, other.x).vectorize(x)


def matmul(result, lanes, a, b):
    total, k = hl.Func(), hl.RDom([(0, a.width())])
    total[x, y] = f32(0)
    total[x, y] += a[k.x, y] * b[x, k.x]
    result[x, y] = total[x, y]
    result.tile(x, y, inner, row, lanes, 4).vectorize(inner).unroll(row).parallel(y)
    total.compute_at(result, x).vectorize(x).unroll(y)
    total.update().reorder(x, y, k.x).vectorize(x).unroll(y)


def histogram(result, lanes, values):
    partial, along = hl.Func(), hl.RDom([(0, CHUNK)])
    partial[x, y] = 0
    partial[hl.clamp(hl.i32(values[y * CHUNK + along.x] * BINS), 0, BINS - 1), y] += 1
    result[x] = hl.sum(partial[x, hl.RDom([(0, values.width() // CHUNK)]).x])
    partial.compute_root().vectorize(x, lanes).update().parallel(y)
    result.vectorize(x, lanes)


def prepare(define, vectors, output, *inputs):
    is_limited = os.environ.get("OFFLOAD_HOST_CPU") == "avx2"
    target = hl.Target("x86-64-linux-sse41-avx-avx2-fma-f16c" if is_limited else "host")
    lanes = vectors * target.natural_vector_size(hl.Float(32))
    given = [hl.Buffer(value) if getattr(value, "ndim", 0) else value for value in inputs]
    result = hl.Func()
    define(result, lanes, *given)
    compiled = result.compile_to_callable([], target)
    return functools.partial(compiled, hl.Buffer(output))


def variants():
    """Halide has no loop that ends early or has a length for each row: no Mandelbrot or CSR."""
    return {
        f"Halide, {vectors} vectors": {
            define.__name__: functools.partial(prepare, define, vectors)
            for define in (triad, dot, stencil, black_scholes, nbody, matmul, histogram)
        }
        for vectors in (2, 4)
    }


def version():
    return f"Halide {importlib.metadata.version('halide')}"
