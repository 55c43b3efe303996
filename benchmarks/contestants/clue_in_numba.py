"""The example's CLUE in Numba: the same tiles, the same radix sort and the same searches.

Indices are unsigned where that spares Numba its wrap of negative ones.
"""

import math

import numba
import numpy as np
from numba import prange

from clue import MOST_TILES_PER_POINT, OUTLIER

f32, u32 = np.float32, np.uint32
DIGIT_BITS = 11


@numba.njit(inline="always")
def cell(value, origin, per_unit, count):
    return max(0, min(np.int32((value - origin) * per_unit), count - 1))


@numba.njit(inline="always")
def window(tiling, x, y, reach):
    left, bottom, per_unit, columns, rows = tiling
    reach = reach * f32(1.000001)
    return (
        cell(y - reach, bottom, per_unit, rows),
        cell(y + reach, bottom, per_unit, rows),
        cell(x - reach, left, per_unit, columns),
        cell(x + reach, left, per_unit, columns),
    )


def find_tiles(x, y, tiling, tiles, order):
    left, bottom, per_unit, columns, rows = tiling
    for i in prange(len(x)):
        tiles[i] = cell(y[i], bottom, per_unit, rows) * columns + cell(
            x[i], left, per_unit, columns
        )
        order[i] = i


def sort_pass(keys, values, new_keys, new_values, shift, width, stretches):
    table, size = np.zeros((stretches, 1 << width), np.int64), -(-len(keys) // stretches)
    mask = (1 << width) - 1
    for stretch in prange(stretches):
        counts = table[stretch]
        for key in keys[stretch * size : (stretch + 1) * size]:
            counts[u32(key >> shift & mask)] += 1
    total = 0
    for digit in range(1 << width):
        for stretch in range(stretches):
            table[stretch, digit], total = total, total + table[stretch, digit]
    for stretch in prange(stretches):
        places = table[stretch]
        for i in range(u32(stretch * size), u32(min((stretch + 1) * size, len(keys)))):
            digit = u32(keys[i] >> shift & mask)
            place = u32(places[digit])
            places[digit] += 1
            new_keys[place], new_values[place] = keys[i], values[i]


def arrange(x, y, weight, tiles, order, by_tile, starts):
    for i in prange(len(x)):
        source = u32(order[i])
        by_tile[0, i], by_tile[1, i], by_tile[2, i] = x[source], y[source], weight[source]
        for tile in range(u32(tiles[i - 1] + 1 if i > 0 else 0), u32(tiles[i] + 1)):
            starts[tile] = i
    for tile in range(tiles[-1] + 1, len(starts)):
        starts[tile] = len(tiles)


def find_density(xs, ys, weights, tiling, starts, dc, density):
    for i in prange(len(xs)):
        x, y, others = xs[i], ys[i], f32(0)
        first_row, last_row, first, last = window(tiling, x, y, dc)
        for row in range(first_row, last_row + 1):
            tile = row * tiling[3]
            for j in range(u32(starts[u32(tile + first)]), u32(starts[u32(tile + last + 1)])):
                is_near = max(abs(xs[j] - x), abs(ys[j] - y)) <= dc
                weight = weights[j]
                others += weight if is_near & (j != u32(i)) else f32(0)
        density[i] = weights[i] + f32(0.5) * others


def find_higher(xs, ys, tiling, starts, order, density, dc, rhoc, dm, higher, is_seed):
    for i in prange(len(xs)):
        x, y, own_density, own_index = xs[i], ys[i], density[i], order[i]
        nearest, nearest_index, least = -1, np.int32(2**31 - 1), f32(3e38)
        first_row, last_row, first, last = window(tiling, x, y, dm)
        for row in range(first_row, last_row + 1):
            tile = row * tiling[3]
            for j in range(u32(starts[u32(tile + first)]), u32(starts[u32(tile + last + 1)])):
                dx, dy = xs[j] - x, ys[j] - y
                distance = dx * dx + dy * dy
                if distance <= least and max(abs(dx), abs(dy)) <= dm:
                    other, index = density[j], order[j]
                    is_higher = other > own_density or (other == own_density and index > own_index)
                    if is_higher and (distance < least or index < nearest_index):
                        nearest, nearest_index, least = np.int64(j), index, distance
        is_alone = nearest < 0 or max(abs(xs[nearest] - x), abs(ys[nearest] - y)) > dc
        is_seed[u32(own_index)] = is_alone and own_density >= rhoc
        higher[i] = -1 if is_alone and own_density >= rhoc else nearest


def follow_chains(higher, order, is_seed, seeds_so_far, cluster):
    for i in prange(len(higher)):
        top = u32(i)
        while higher[top] >= 0:
            top = u32(higher[top])
        seed = u32(order[top])
        cluster[u32(order[i])] = seeds_so_far[seed] - 1 if is_seed[seed] else OUTLIER


@numba.njit
def running_count(flags):
    return np.cumsum(flags)


def build(jit):
    steps = (find_tiles, sort_pass, arrange, find_density, find_higher, follow_chains)
    run = {step: jit(step) for step in steps}

    def clue(cluster, x, y, weight, dc, rhoc, dm):
        count, left, bottom = len(x), float(x.min()), float(y.min())
        width, height = float(x.max()) - left, float(y.max()) - bottom
        most = MOST_TILES_PER_POINT * count
        size = max(min(dc, dm), math.sqrt(width * height / most), width / most, height / most)
        columns, rows = np.int32(width / size + 1), np.int32(height / size + 1)
        tiling = (f32(left), f32(bottom), f32(1 / size), columns, rows)
        tiles, order, new_tiles, new_order, higher = np.empty((5, count), np.int32)
        by_tile, density = np.empty((3, count), f32), np.empty(count, f32)
        is_seed, starts = np.empty(count, np.bool_), np.empty(rows * columns + 1, np.int32)

        run[find_tiles](x, y, tiling, tiles, order)
        bits = int(rows * columns).bit_length()
        digit = -(-bits // -(-bits // DIGIT_BITS))
        for shift in range(0, bits, digit):
            run[sort_pass](
                tiles, order, new_tiles, new_order, shift, digit, numba.get_num_threads()
            )
            tiles, order, new_tiles, new_order = new_tiles, new_order, tiles, order
        run[arrange](x, y, weight, tiles, order, by_tile, starts)
        run[find_density](*by_tile, tiling, starts, f32(dc), density)
        limits = f32(dc), f32(rhoc), f32(dm)
        run[find_higher](*by_tile[:2], tiling, starts, order, density, *limits, higher, is_seed)
        run[follow_chains](higher, order, is_seed, running_count(is_seed), cluster)

    return clue
