"""The workloads as ordinary portable kernels, with checks on."""

import functools
import math

import clue as clue_example
import everyday
import offload as ol
from workloads import shape_of

TILE = 16
GROUP = 256


def triad(a, b, c, scale):
    i = ol.global_id()
    a[i] = b[i] + scale * c[i]


def dot(total, x, y):
    i = ol.global_id()
    partial = ol.group_sum(x[i] * y[i] if i < len(x) else 0.0)
    if ol.local_id() == 0:
        ol.atomic_add(total, 0, partial)


def stencil(out, grid):
    row, column = ol.global_id(0) + 1, ol.global_id(1) + 1
    around = grid[row - 1, column] + grid[row + 1, column]
    around += grid[row, column - 1] + grid[row, column + 1]
    out[row - 1, column - 1] = 0.25 * around - grid[row, column]


def normal_cdf(x):
    return 0.5 + 0.5 * math.erf(x * math.sqrt(0.5))


def black_scholes(prices, spot, strike, years, rate, volatility):
    i = ol.global_id()
    spread = volatility * math.sqrt(years[i])
    d1 = (math.log(spot[i] / strike[i]) + (rate + 0.5 * volatility**2) * years[i]) / spread
    discounted = strike[i] * math.exp(-rate * years[i])
    prices[i] = spot[i] * normal_cdf(d1) - discounted * normal_cdf(d1 - spread)


def nbody(pull, x, y, z, mass):
    i = ol.global_id()
    along_x = along_y = along_z = 0.0
    for j in range(len(mass)):
        dx, dy, dz = x[j] - x[i], y[j] - y[i], z[j] - z[i]
        inverse = 1 / math.sqrt(dx * dx + dy * dy + dz * dz + 0.01)
        strength = mass[j] * inverse * inverse * inverse
        along_x += strength * dx
        along_y += strength * dy
        along_z += strength * dz
    pull[0, i], pull[1, i], pull[2, i] = along_x, along_y, along_z


def mandelbrot(counts, step, rounds):
    row, column = ol.global_id(0), ol.global_id(1)
    real, imaginary = ol.f32(column) * step - 2, ol.f32(row) * step - 1.5
    x, y, count = ol.f32(0), ol.f32(0), 0
    while count < rounds and x * x + y * y <= 4:
        x, y = x * x - y * y + real, 2 * x * y + imaginary
        count += 1
    counts[row, column] = count


def matmul(c, a, b):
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


def histogram(counts, values):
    ol.atomic_add(counts, ol.i32(values[ol.global_id()] * len(counts)), 1)


def spmv(y, starts, columns, values, x):
    row, total = ol.global_id(), 0.0
    for entry in range(starts[row], starts[row + 1]):
        total += values[entry] * x[columns[entry]]
    y[row] = total


def launcher(function, mode, output, inputs, on=None):
    shape = shape_of(function.__name__, output, inputs)
    group = {dot: GROUP, matmul: (TILE, TILE)}.get(function)
    return ol.kernel(function, math=mode).over(shape, group=group, on=on)


def prepare(function, mode, output, *inputs):
    launch = launcher(function, mode, output, inputs)

    def run():
        if function in ACCUMULATING:
            output.fill(0)
        launch(output, *inputs)

    return run


def clue(cluster, x, y, weight, *rule):
    def run():
        cluster[:] = clue_example.clue(clue_example.Points(x, y, weight), *rule, ol.device())

    return run


def prepare_everyday(body, shape, mode, *arrays):
    def run(*arrays):
        if len(shape) == 1:
            body(ol.global_id(), *arrays)
        elif len(shape) == 2:
            body(ol.global_id(0), ol.global_id(1), *arrays)
        else:
            body(ol.global_id(0), ol.global_id(1), ol.global_id(2), *arrays)

    return functools.partial(ol.kernel(run, math=mode).over(shape), *arrays)


KERNELS = (triad, dot, stencil, black_scholes, nbody, mandelbrot, matmul, histogram, spmv)
ACCUMULATING = (dot, histogram)


def variants():
    default, fast = (
        {function.__name__: functools.partial(prepare, function, mode) for function in KERNELS}
        | {n: functools.partial(prepare_everyday, *b, mode) for n, b in everyday.BODIES.items()}
        for mode in ("default", "fast")
    )
    return {"offload": {**default, "clue": clue}, "offload, fast math": fast}


def version():
    return f"offload {ol.__version__}"
