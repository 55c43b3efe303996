"""Stencils and other sweeps over a grid."""

import math

import numpy as np

from applications.bodies import application, scratch, seeded, uniform

f32 = np.float32


def photograph_data(rng, n=120, radius=2):
    image = rng.random((n, n), f32)
    return (n, n), (image, radius, f32(0.2), f32(30), np.zeros_like(image))


@application("a bilateral filter", photograph_data)
def bilateral(i, j, image, radius, spatial, tonal, out):
    total = weights = f32(0)
    for row in range(max(i - radius, 0), min(i + radius + 1, image.shape[0])):
        for column in range(max(j - radius, 0), min(j + radius + 1, image.shape[1])):
            apart, unlike = (
                f32((row - i) ** 2 + (column - j) ** 2),
                image[row, column] - image[i, j],
            )
            weight = math.exp(-spatial * apart - tonal * unlike * unlike)
            total, weights = total + weight * image[row, column], weights + weight
    out[i, j] = total / weights


def alloy_data(rng, n=400):
    return (n, n), (rng.uniform(-1, 1, (n, n)), 0.5, 0.01, np.zeros((n, n)))


def laplacian(field, i, j):
    rows, columns = field.shape
    around = field[(i - 1) % rows, j] + field[(i + 1) % rows, j]
    return around + field[i, (j - 1) % columns] + field[i, (j + 1) % columns] - 4 * field[i, j]


@application("grains in an alloy, by Allen-Cahn", alloy_data)
def grains(i, j, phase, stiffness, dt, following):
    driving = phase[i, j] - phase[i, j] ** 3 + stiffness * laplacian(phase, i, j)
    following[i, j] = phase[i, j] + dt * driving


def calorimeter_data(rng, events=40, rings=56, sectors=72):
    towers = rng.exponential(1, (events, rings, sectors)).astype(f32)
    return towers.shape, (towers, f32(2), np.zeros_like(towers))


@application("seeds of jets in a calorimeter", calorimeter_data)
def seeds(event, ring, sector, towers, threshold, jets):
    centre, total, is_peak = towers[event, ring, sector], f32(0), True
    if centre > threshold:
        for eta in range(max(ring - 2, 0), min(ring + 3, towers.shape[1])):
            for step in range(-2, 3):
                energy = towers[event, eta, (sector + step) % towers.shape[2]]
                total += energy
                is_peak &= energy <= centre
    jets[event, ring, sector] = total if is_peak else f32(0)


def image_data(rng, n=256):
    return (n, n), (rng.integers(256, size=(n, n), dtype=np.uint8), np.zeros((n, n), np.uint8))


@application("median filter", image_data)
def median_filter(row, column, image, out):
    window, count = scratch(9, np.uint8), 0
    for y in range(row - 1, row + 2):
        for x in range(column - 1, column + 2):
            value = image[min(max(y, 0), image.shape[0] - 1), min(max(x, 0), image.shape[1] - 1)]
            place = count
            while place > 0 and window[place - 1] > value:
                window[place] = window[place - 1]
                place -= 1
            window[place] = value
            count += 1
    out[row, column] = window[4]


def spin_data(rng, n=1000):
    return (n, n // 2), (rng.choice(np.array([-1, 1], np.int8), (n, n)), 1, 0.44)


@application("Ising checkerboard", spin_data)
def ising(row, half, spins, colour, beta):
    n, column = len(spins), 2 * half + (row + colour) % 2
    field = int(spins[(row + 1) % n, column]) + int(spins[(row - 1) % n, column])
    field += int(spins[row, (column + 1) % n]) + int(spins[row, (column - 1) % n])
    _, u = uniform(seeded(row * n + column))
    change = 2 * int(spins[row, column]) * field
    if change <= 0 or u < math.exp(-beta * change):
        spins[row, column] = -spins[row, column]


def gas_data(rng, n=300):
    state = rng.random((n + 1, n, 4)) * (0.5, 0.2, 0.2, 0.5) + (1, 0, 0, 2)
    return (n, n), (state, 1.4, np.zeros((n, n, 4)))


def euler_flux(state, gamma):
    density, along, across, energy = state[0], state[1], state[2], state[3]
    u = along / density
    pressure = (gamma - 1) * (energy - 0.5 * (along * along + across * across) / density)
    sound = math.sqrt(gamma * pressure / density)
    return along, along * u + pressure, across * u, (energy + pressure) * u, u - sound, u + sound


@application("HLL fluxes of a gas", gas_data)
def hll_flux(i, j, state, gamma, flux):
    left, right = euler_flux(state[i, j], gamma), euler_flux(state[i + 1, j], gamma)
    slow, fast = min(left[4], right[4], 0.0), max(left[5], right[5], 0.0)
    for k in range(4):
        jump = state[i + 1, j, k] - state[i, j, k]
        flux[i, j, k] = (fast * left[k] - slow * right[k] + slow * fast * jump) / (fast - slow)


def cavity_data(rng, n=64):
    fields = rng.normal(size=(6, n, n, n)).astype(f32)
    return (n - 1,) * 3, (*fields, rng.integers(0, 4, (n, n, n), np.uint8), rng.random((4, 2), f32))


@application("Maxwell's equations on a Yee grid", cavity_data)
def yee(a, b, c, ex, ey, ez, hx, hy, hz, material, coefficients):
    i, j, k = a + 1, b + 1, c + 1
    decay, gain = coefficients[material[i, j, k], 0], coefficients[material[i, j, k], 1]
    curl = hz[i, j, k] - hz[i, j - 1, k] - hy[i, j, k] + hy[i, j, k - 1]
    ex[i, j, k] = decay * ex[i, j, k] + gain * curl
    curl = hx[i, j, k] - hx[i, j, k - 1] - hz[i, j, k] + hz[i - 1, j, k]
    ey[i, j, k] = decay * ey[i, j, k] + gain * curl
    curl = hy[i, j, k] - hy[i - 1, j, k] - hx[i, j, k] + hx[i, j - 1, k]
    ez[i, j, k] = decay * ez[i, j, k] + gain * curl


def stereo_data(rng, rows=60, columns=200, window=5, farthest=16):
    left, right = rng.integers(0, 256, (2, rows + window, columns + window + farthest), np.uint8)
    return (rows, columns), (left, right, window, farthest, np.zeros((rows, columns), np.int32))


@application("stereo matching of blocks", stereo_data)
def stereo(i, j, left, right, window, farthest, disparity):
    least, best = 1 << 30, 0
    for shift in range(farthest):
        cost = 0
        for row in range(i, i + window):
            for column in range(j, j + window):
                cost += abs(np.int32(left[row, column]) - np.int32(right[row, column + shift]))
        if cost < least:
            least, best = cost, shift
    disparity[i, j] = best


def lattice_data(rng, side=10):
    sites = np.arange(side**4).reshape((side,) * 4)
    ahead = np.stack([np.roll(sites, -1, axis).ravel() for axis in range(4)], axis=1)
    links = rng.normal(size=(side**4, 4, 3, 3, 2)).view(np.complex128)[..., 0]
    quarks = rng.normal(size=(side**4, 3, 2)).view(np.complex128)[..., 0]
    return (side**4,), (ahead, links, quarks, np.zeros_like(quarks))


@application("quarks hopping on a lattice", lattice_data)
def hopping(site, ahead, links, quarks, out):
    for colour in range(3):
        total = 0j
        for direction in range(4):
            neighbour = ahead[site, direction]
            for other in range(3):
                total += links[site, direction, colour, other] * quarks[neighbour, other]
        out[site, colour] = total


def wind_data(rng, n=400):
    y, x = np.indices((n, n)) * (2 * math.pi / n)
    winds = 5 * np.sin(x) * np.cos(y), -5 * np.cos(x) * np.sin(y)
    return (n, n), (rng.random((n, n)), *winds, 0.7, np.zeros((n, n)))


@application("semi-Lagrangian advection", wind_data)
def advect(i, j, tracer, u, v, dt, out):
    rows, columns = tracer.shape
    y, x = i - dt * v[i, j], j - dt * u[i, j]
    top, left = math.floor(y), math.floor(x)
    down, across = y - top, x - left
    top, left = top % rows, left % columns
    bottom, right = (top + 1) % rows, (left + 1) % columns
    upper = (1 - across) * tracer[top, left] + across * tracer[top, right]
    lower = (1 - across) * tracer[bottom, left] + across * tracer[bottom, right]
    out[i, j] = (1 - down) * upper + down * lower


def terrain_data(rng, n=500):
    height = rng.normal(size=(n, n)).cumsum(0).cumsum(1).astype(f32)
    return (n, n), (height, np.zeros((n, n), np.int8))


@application("directions of drainage", terrain_data)
def drainage(i, j, height, direction):
    steepest, way = 0.0, -1
    for di in range(-1, 2):
        for dj in range(-1, 2):
            row, column = i + di, j + dj
            if (di or dj) and 0 <= row < height.shape[0] and 0 <= column < height.shape[1]:
                slope = np.float64(height[i, j] - height[row, column]) / math.sqrt(di**2 + dj**2)
                if slope > steepest:
                    steepest, way = slope, 3 * di + dj + 4
    direction[i, j] = way


def satellite_data(rng, n=500):
    red, infrared = rng.integers(1, 10_000, (2, n, n), np.uint16)
    return (n, n), (red, infrared, rng.integers(0, 16, (n, n), np.uint8), np.zeros((n, n), f32))


@application("vegetation under clouds", satellite_data)
def vegetation(i, j, red, infrared, quality, index):
    if quality[i, j] & 0b1010 == 0b1010:
        index[i, j] = math.nan
    else:
        r, n = f32(red[i, j]) * f32(1e-4), f32(infrared[i, j]) * f32(1e-4)
        index[i, j] = f32(2.5) * (n - r) / (n + f32(2.4) * r + f32(1))


def ocean_data(rng, levels=30, n=80):
    water = rng.uniform(0, 28, (levels, n, n)), rng.uniform(33, 37, (levels, n, n))
    floor = rng.integers(0, levels, (n // 8, n // 8)).repeat(8, 0).repeat(8, 1)
    return (n, n), (*water, floor, rng.uniform(5, 200, levels), np.zeros((levels, n, n)))


@application("pressure in an ocean", ocean_data)
def ocean(i, j, temperature, salinity, floor, thickness, pressure):
    above = 0.0
    for level in range(floor[i, j]):
        t, s = temperature[level, i, j], salinity[level, i, j]
        pure = 999.84 + t * (6.79e-2 + t * (-9.1e-3 + t * 1e-4))
        density = pure + s * (0.824 - 4.09e-3 * t + 7.6e-5 * t * t - 5.7e-3 * math.sqrt(s))
        weight = 9.81 * density * thickness[level] / (1 - above / 2.2e9)
        pressure[level, i, j] = above + weight / 2
        above += weight


def register_data(rng, qubits=18):
    amplitudes = rng.normal(size=(1 << qubits, 2)).view(np.complex128)[:, 0]
    gate = np.linalg.qr(rng.normal(size=(2, 2, 2)).view(np.complex128)[..., 0]).Q
    return (1 << qubits - 1,), (amplitudes, gate, 7)


@application("a gate on a quantum register", register_data)
def qubit_gate(pair, amplitudes, gate, target):
    low = (pair >> target << target + 1) | (pair & (1 << target) - 1)
    high = low | 1 << target
    zero, one = amplitudes[low], amplitudes[high]
    amplitudes[low] = gate[0, 0] * zero + gate[0, 1] * one
    amplitudes[high] = gate[1, 0] * zero + gate[1, 1] * one


def bayer_data(rng, rows=900, columns=1200):
    raw = rng.integers(4096, size=(2 * rows, 2 * columns), dtype=np.uint16)
    return (rows, columns), (raw, np.zeros((rows, columns), np.uint16))


@application("brightness of a camera's mosaic", bayer_data)
def mosaic(y, x, raw, light):
    green = np.int32(raw[2 * y, 2 * x + 1]) + np.int32(raw[2 * y + 1, 2 * x])
    red, blue = np.int32(raw[2 * y, 2 * x]), np.int32(raw[2 * y + 1, 2 * x + 1])
    light[y, x] = (77 * red + 75 * green + 29 * blue) >> 8
