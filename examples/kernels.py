"""Five everyday kernels, annotated so that they can be built ahead of time.

offload build examples/kernels.py -t host sm_90 gfx90a spirv64 -o kernels.fat
offload report examples/kernels.py -t host sm_90 gfx90a
"""

import math

import offload as ol

TILE = 16

Vector = ol.Array1D[ol.f32]
Matrix = ol.Array2D[ol.f32]


@ol.kernel
def saxpy(a: ol.f32, x: Vector, y: Vector) -> None:
    i = ol.global_id()
    y[i] += a * x[i]


@ol.kernel
def stencil(grid: Matrix, out: Matrix) -> None:
    """Over the shape of the grid's interior."""
    row, column = ol.global_id(0) + 1, ol.global_id(1) + 1
    sides = grid[row, column - 1] + grid[row, column + 1]
    out[row, column] = 0.25 * (grid[row - 1, column] + grid[row + 1, column] + sides)


@ol.kernel
def matmul(a: Matrix, b: Matrix, c: Matrix) -> None:
    """In groups of (TILE, TILE), which must divide the shapes."""
    row, column, y, x = ol.global_id(0), ol.global_id(1), ol.local_id(0), ol.local_id(1)
    tile_a, tile_b = ol.shared((TILE, TILE), ol.f32), ol.shared((TILE, TILE), ol.f32)
    total = 0.0
    for start in range(0, a.shape[1], TILE):
        tile_a[y, x], tile_b[y, x] = a[row, start + x], b[start + y, column]
        ol.barrier()
        for k in range(TILE):
            total += tile_a[y, k] * tile_b[k, x]
        ol.barrier()
    c[row, column] = total


@ol.kernel
def reduction(x: Vector, total: Vector) -> None:
    """In groups of any size."""
    i = ol.global_id()
    partial = ol.group_sum(x[i] if i < len(x) else 0.0)
    if ol.local_id() == 0:
        ol.atomic_add(total, 0, partial)


@ol.kernel
def nbody(x: Vector, y: Vector, z: Vector, mass: Vector, pull: Matrix) -> None:
    i = ol.global_id()
    own_x, own_y, own_z = x[i], y[i], z[i]
    along_x = along_y = along_z = ol.f32(0)
    for j in range(len(mass)):
        dx, dy, dz = x[j] - own_x, y[j] - own_y, z[j] - own_z
        square = dx * dx + dy * dy + dz * dz + 0.01
        strength = mass[j] / (square * math.sqrt(square))
        along_x, along_y, along_z = (
            along_x + strength * dx,
            along_y + strength * dy,
            along_z + strength * dz,
        )
    pull[0, i], pull[1, i], pull[2, i] = along_x, along_y, along_z
