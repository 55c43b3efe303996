"""The workloads in numba-cuda, with float32 kept by typed constants."""

import math

from numba import cuda, float32

TILE, GROUP = 16, 256
kernel = cuda.jit(fastmath=True)


@kernel
def triad(a, b, c, scale):
    i = cuda.grid(1)
    if i < len(a):
        a[i] = b[i] + scale * c[i]


@kernel
def dot(total, x, y):
    i, own = cuda.grid(1), cuda.threadIdx.x
    partials, distance = cuda.shared.array(GROUP, float32), GROUP // 2
    partials[own] = x[i] * y[i] if i < len(x) else float32(0)
    while distance:
        cuda.syncthreads()
        if own < distance:
            partials[own] += partials[own + distance]
        distance //= 2
    if own == 0:
        cuda.atomic.add(total, 0, partials[0])


@kernel
def stencil(out, grid):
    j, i = cuda.grid(2)
    if i < out.shape[0] and j < out.shape[1]:
        around = grid[i, j + 1] + grid[i + 2, j + 1] + grid[i + 1, j] + grid[i + 1, j + 2]
        out[i, j] = float32(0.25) * around - grid[i + 1, j + 1]


@kernel
def black_scholes(prices, spot, strike, years, rate, volatility):
    i, half, root_half = cuda.grid(1), float32(0.5), float32(0.70710678)
    if i < len(prices):
        spread = volatility * math.sqrt(years[i])
        drift = (rate + half * volatility * volatility) * years[i]
        d1 = (math.log(spot[i] / strike[i]) + drift) / spread
        first = spot[i] * (half + half * math.erf(d1 * root_half))
        second = strike[i] * (half + half * math.erf((d1 - spread) * root_half))
        prices[i] = first - second * math.exp(-rate * years[i])


@kernel
def nbody(pull, x, y, z, mass):
    i = cuda.grid(1)
    if i < len(mass):
        own_x, own_y, own_z = x[i], y[i], z[i]
        sum_x = sum_y = sum_z = float32(0)
        for j in range(len(mass)):
            dx, dy, dz = x[j] - own_x, y[j] - own_y, z[j] - own_z
            inverse = float32(1) / math.sqrt(dx * dx + dy * dy + dz * dz + float32(0.01))
            weight = mass[j] * inverse * inverse * inverse
            sum_x, sum_y, sum_z = sum_x + weight * dx, sum_y + weight * dy, sum_z + weight * dz
        pull[0, i], pull[1, i], pull[2, i] = sum_x, sum_y, sum_z


@kernel
def mandelbrot(counts, step, rounds):
    column, row = cuda.grid(2)
    if row < counts.shape[0] and column < counts.shape[1]:
        real, imaginary = float32(column) * step - float32(2), float32(row) * step - float32(1.5)
        x, y, count = float32(0), float32(0), 0
        while count < rounds and x * x + y * y <= float32(4):
            x, y, count = x * x - y * y + real, float32(2) * x * y + imaginary, count + 1
        counts[row, column] = count


@kernel
def matmul(c, a, b):
    column, row = cuda.grid(2)
    x, y, total = cuda.threadIdx.x, cuda.threadIdx.y, float32(0)
    tile_a = cuda.shared.array((TILE, TILE), float32)
    tile_b = cuda.shared.array((TILE, TILE), float32)
    for start in range(0, a.shape[1], TILE):
        tile_a[y, x], tile_b[y, x] = a[row, start + x], b[start + y, column]
        cuda.syncthreads()
        for k in range(TILE):
            total += tile_a[y, k] * tile_b[k, x]
        cuda.syncthreads()
    c[row, column] = total


@kernel
def histogram(counts, values):
    i = cuda.grid(1)
    if i < len(values):
        cuda.atomic.add(counts, int(values[i] * float32(256)), 1)


@kernel
def spmv(y, starts, columns, values, x):
    row, total = cuda.grid(1), float32(0)
    if row < len(y):
        for entry in range(starts[row], starts[row + 1]):
            total += values[entry] * x[columns[entry]]
        y[row] = total
