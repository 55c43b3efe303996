"""Kernels that the compiler was not tuned on, in varied dtypes, layouts and shapes.

They give the headline figure. One that guides a change to the compiler moves to its kind's file,
and a new one takes its place.
"""

import math

import numpy as np

from applications.bodies import add, application, scratch, seeded, uniform

f32 = np.float32


def frame_data(rng, rows=400, columns=530):
    counts = rng.integers(-50, 9000, size=(3 * rows, 3 * columns), dtype=np.int16)
    dark = rng.integers(200, size=(rows, columns), dtype=np.uint8)
    return (rows, columns), (counts, dark, np.zeros((rows, columns), np.int32))


@application("binning a detector's frame three by three", frame_data)
def binning(y, x, counts, dark, binned):
    total = 0
    for down in range(3):
        for across in range(3):
            total += int(counts[3 * y + down, 3 * x + across])
    binned[y, x] = max(total - 9 * int(dark[y, x]), 0)


def wind_data(rng, shape=(96, 80, 40)):
    u, v, out = (np.asfortranarray(rng.normal(size=shape).astype(f32)) for _ in range(3))
    return tuple(n - 2 for n in shape), (u, v, out)


@application("vorticity of winds in Fortran's order", wind_data)
def vorticity(i, j, k, u, v, out):
    spin = v[i + 2, j + 1, k] - v[i, j + 1, k] - u[i + 1, j + 2, k] + u[i + 1, j, k]
    out[i + 1, j + 1, k] = f32(0.5) * spin


def trades_data(rng, stocks=700, days=1500):
    prices = np.exp(rng.normal(0, 0.01, (days, stocks)).cumsum(0))
    return (stocks,), (prices, np.zeros(stocks))


@application("the deepest fall of each price", trades_data)
def drawdown(s, prices, worst):
    peak, fall = prices[0, s], 0.0
    for day in range(len(prices)):
        peak = max(peak, prices[day, s])
        fall = max(fall, 1 - prices[day, s] / peak)
    worst[s] = fall


def pulse_data(rng, traces=3000, samples=512):
    signal = rng.integers(-20, 20, (traces, samples), dtype=np.int16)
    signal[np.arange(traces), rng.integers(100, samples, traces)] = 400
    return (traces,), (signal, np.zeros(traces, np.int32))


@application("the arrival of a pulse in each trace", pulse_data)
def arrival(t, signal, when):
    found = -1
    for sample in range(signal.shape[1]):
        if signal[t, sample] > 100:
            found = sample
            break
    when[t] = found


def array_data(rng, directions=400, antennas=64, samples=96):
    weights = np.exp(1j * rng.random((directions, antennas))).astype(np.complex64)
    voltages = (rng.normal(size=(antennas, samples, 2)) @ [1, 1j]).astype(np.complex64)
    return (directions, samples), (weights, voltages, np.zeros((directions, samples), f32))


@application("beams of an antenna array", array_data)
def beams(d, s, weights, voltages, power):
    total = np.complex64(0)
    for antenna in range(len(voltages)):
        total += weights[d, antenna] * voltages[antenna, s]
    power[d, s] = total.real * total.real + total.imag * total.imag


def ports_data(rng, ships=2500, ports=300):
    places = [rng.uniform(-1.2, 1.2, n) for n in (ships, ships, ports, ports)]
    return (ships,), (*places, np.zeros(ships, np.int32))


@application("the nearest port, on a sphere", ports_data)
def nearest_port(i, latitude, longitude, port_latitude, port_longitude, nearest):
    best, which = 9.0, 0
    for p in range(len(port_latitude)):
        north = math.sin(0.5 * (port_latitude[p] - latitude[i]))
        east = math.sin(0.5 * (port_longitude[p] - longitude[i]))
        arc = north * north + math.cos(latitude[i]) * math.cos(port_latitude[p]) * east * east
        if arc < best:
            best, which = arc, p
    nearest[i] = which


def life_data(rng, n=1000):
    cells = (rng.random((n + 2, n + 2)) < 0.3).astype(np.uint8)
    return (n, n), (cells, np.zeros_like(cells))


@application("the game of life", life_data)
def life(y, x, cells, following):
    around = 0
    for dy in range(3):
        for dx in range(3):
            around += cells[y + dy, x + dx]
    following[y + 1, x + 1] = around == 3 or (around == 4 and cells[y + 1, x + 1] == 1)


def pipes_data(rng, n=60_000):
    return (n,), (10 ** rng.uniform(3.5, 7, n), 10 ** rng.uniform(-6, -2, n), np.zeros(n))


@application("friction in pipes, by iteration", pipes_data)
def colebrook(i, reynolds, roughness, friction):
    x, change = 7.0, 1.0
    while change > 1e-10:
        better = -2 * math.log10(roughness[i] / 3.7 + 2.51 * x / reynolds[i])
        x, change = better, abs(better - x)
    friction[i] = 1 / (x * x)


def cells_data(rng, n=800):
    labels = np.kron(rng.integers(500, size=(n // 20, n // 20)), np.ones((20, 20), np.int32))
    return (n, n), (labels.astype(np.int32), rng.random((n, n), f32), np.zeros(500))


@application("the light in each labelled cell", cells_data)
def cell_light(y, x, labels, image, totals):
    add(totals, labels[y, x], np.float64(image[y, x]))


def neutron_data(rng, n=30_000):
    return (n,), (np.zeros(n, np.int32),)


@application("neutrons through a slab", neutron_data)
def slab(i, collisions):
    state, depth, direction, count = seeded(i), 0.0, 1.0, 0
    while 0 <= depth < 8 and count < 400:
        state, draw = uniform(state)
        depth -= direction * math.log(1 - draw)
        state, draw = uniform(state)
        direction, count = 2 * draw - 1, count + 1
    collisions[i] = count


def ratings_data(rng, n=60_000, users=20_000, items=5000, factors=48):
    pairs = rng.integers(users, size=n, dtype=np.int32), rng.integers(items, size=n, dtype=np.int32)
    tastes = rng.random((users, factors), f32), rng.random((items, factors), f32)
    return (n,), (*pairs, *tastes, np.zeros(n, f32))


@application("ratings from latent factors", ratings_data)
def ratings(i, user, item, tastes, traits, rating):
    total = f32(0)
    for k in range(tastes.shape[1]):
        total += tastes[user[i], k] * traits[item[i], k]
    rating[i] = total


def scan_data(rng, n=700):
    return (n, n), (rng.integers(256, size=(n, n), dtype=np.uint8), np.zeros((n, n), np.uint8))


@application("straightening a scanned page", scan_data)
def straighten(y, x, page, out):
    u, v = 0.998 * x - 0.06 * y + 20, 0.06 * x + 0.998 * y - 20
    if 0 <= u < page.shape[1] - 1 and 0 <= v < page.shape[0] - 1:
        column, row = int(u), int(v)
        a, b = u - column, v - row
        upper = (1 - a) * page[row, column] + a * page[row, column + 1]
        lower = (1 - a) * page[row + 1, column] + a * page[row + 1, column + 1]
        out[y, x] = int((1 - b) * upper + b * lower)


def routes_data(rng, n=220):
    return (n, n), (rng.integers(1, 1000, (n, n), dtype=np.int32), np.zeros((n, n), np.int32))


@application("the shortest routes of two legs", routes_data)
def two_legs(i, j, distance, shortest):
    best = distance[i, j]
    for k in range(len(distance)):
        best = min(best, distance[i, k] + distance[k, j])
    shortest[i, j] = best


def sound_data(rng, n=400_000):
    both = rng.normal(0, 0.3, (n, 2)).astype(f32)
    return (n,), (both[:, 0], both[:, 1], np.zeros(n, np.int8))


@application("companding the two channels of a sound", sound_data)
def compand(i, left, right, out):
    middle = min(max(f32(0.5) * (left[i] + right[i]), f32(-1)), f32(1))
    level = math.log(f32(1) + f32(255) * abs(middle)) * f32(22.9)
    out[i] = int(level) if middle >= 0 else -int(level)


def words_data(rng, n=4000, length=14):
    words = rng.integers(97, 103, (n, length), dtype=np.uint8)
    return (n,), (words, words[0].copy(), np.zeros(n, np.int32))


@application("edit distances to one word", words_data)
def edits(i, words, query, distance):
    row = scratch(15, np.int32)
    for j in range(15):
        row[j] = j
    for a in range(14):
        diagonal = row[0]
        row[0] = a + 1
        for b in range(14):
            swapped = diagonal + np.int32(words[i, a] != query[b])
            diagonal = row[b + 1]
            row[b + 1] = min(swapped, min(row[b], diagonal) + np.int32(1))
    distance[i] = row[14]


def station_data(rng, stations=12, hours=60_000):
    return (stations,), (rng.normal(10, 8, (stations, hours)), np.zeros((stations, 2)))


@application("degree-days at a few stations", station_data)
def degree_days(s, temperature, totals):
    heating, cooling = 0.0, 0.0
    for hour in range(temperature.shape[1]):
        heating += max(15.5 - temperature[s, hour], 0.0)
        cooling += max(temperature[s, hour] - 22.0, 0.0)
    totals[s, 0], totals[s, 1] = heating / 24, cooling / 24


def keys_data(rng, n=200_000, size=1 << 21):
    table = rng.integers(1, 1 << 40, size) * (rng.random(size) < 0.5)
    return (n,), (rng.integers(1, 1 << 40, n), table, np.zeros(n, np.int32))


@application("probing a table of keys", keys_data)
def probe(i, keys, table, steps):
    slot, count = (keys[i] * 40503 >> 7) & (len(table) - 1), 0
    while table[slot] != 0 and table[slot] != keys[i]:
        slot, count = (slot + 1) & (len(table) - 1), count + 1
    steps[i] = count


def tensor_data(rng, n=40_000):
    return (n,), (rng.normal(size=(n, 3, 3)) * 0.1 + np.eye(3), np.zeros((n, 3, 3)))


@application("strain from deformation gradients", tensor_data)
def strain(e, gradient, out):
    for a in range(3):
        for b in range(3):
            total = 0.0
            for c in range(3):
                total += gradient[e, c, a] * gradient[e, c, b]
            out[e, a, b] = 0.5 * (total - (a == b))


def cube_data(rng, bands=24, rows=200, columns=300):
    cube = rng.integers(1, 4000, (rows, columns, bands), dtype=np.int16)
    gain, out = rng.random(bands, f32), np.zeros((bands, rows, columns), f32)
    return (rows, columns, bands), (cube, gain, out)


@application("calibrating a spectral cube, band by band", cube_data)
def bands(y, x, band, cube, gain, out):
    out[band, y, x] = gain[band] * f32(cube[y, x, band])


def spectrum_data(rng, points=5000, lines=500):
    centres, widths = np.sort(rng.uniform(0, 1000, lines)), rng.uniform(0.05, 0.4, lines)
    return (points,), (np.linspace(0, 1000, points), centres, widths, np.zeros(points))


@application("absorption by the lines that are near", spectrum_data)
def absorption(i, frequency, centres, widths, depth):
    total = 0.0
    for line in range(len(centres)):
        offset = frequency[i] - centres[line]
        if abs(offset) < 25 * widths[line]:
            total += widths[line] / (offset * offset + widths[line] * widths[line])
    depth[i] = total
