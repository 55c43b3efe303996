"""Kernels from fields that the mini-apps do not cover."""

import math

import numpy as np

from applications.bodies import add, application, scratch, seeded, uniform

f32 = np.float32


def fluid_data(rng, n=20_000):
    start = np.concatenate([[0], rng.integers(20, 45, n).cumsum()]).astype(np.int32)
    own = np.repeat(np.arange(n), np.diff(start))
    near = ((own + rng.integers(-300, 300, len(own))) % n).astype(np.int32)
    return (n,), (rng.random((n, 3)), rng.random(n), start, near, 0.4, np.zeros(n))


@application("smoothed-particle density", fluid_data)
def sph_density(i, x, mass, start, near, h, density):
    total = 0.0
    for entry in range(start[i], start[i + 1]):
        j, squared = near[entry], 0.0
        for axis in range(x.shape[1]):
            squared += (x[i, axis] - x[j, axis]) ** 2
        q = math.sqrt(squared) / h
        if q < 1:
            total += mass[j] * (1 - 1.5 * q * q + 0.75 * q * q * q)
        elif q < 2:
            total += mass[j] * 0.25 * (2 - q) ** 3
    density[i] = total / (math.pi * h**3)


def sinogram_data(rng, n=128, views=90):
    angles = np.linspace(0, math.pi, views, dtype=f32)
    return (n, n), (
        rng.random((views, n), f32),
        np.cos(angles),
        np.sin(angles),
        np.zeros((n, n), f32),
    )


@application("tomographic back-projection", sinogram_data)
def backprojection(row, column, sinogram, cosine, sine, image):
    centre = f32(len(image) / 2)
    x, y, total = f32(column) - centre, f32(row) - centre, f32(0)
    for view in range(len(sinogram)):
        t = x * cosine[view] + y * sine[view] + centre
        cell = math.floor(t)
        if 0 <= cell < sinogram.shape[1] - 1:
            share = t - f32(cell)
            total += sinogram[view, cell] * (f32(1) - share) + sinogram[view, cell + 1] * share
    image[row, column] = total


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


def option_data(rng, n=512):
    return (n,), (rng.uniform(50, 150, n), rng.uniform(0.1, 0.5, n), 100.0, 127, np.zeros(n))


@application("American options on a tree", option_data)
def binomial_tree(i, spot, volatility, strike, steps, price):
    up, discount = math.exp(volatility[i] * math.sqrt(1 / steps)), math.exp(-0.03 / steps)
    p, value = (1 / discount - 1 / up) / (up - 1 / up), scratch(128)
    for node in range(steps + 1):
        value[node] = max(strike - spot[i] * up ** (2.0 * node - steps), 0.0)
    for step in range(steps - 1, -1, -1):
        here = spot[i] * up ** (-1.0 * step)
        for node in range(step + 1):
            held = discount * (p * value[node + 1] + (1 - p) * value[node])
            value[node] = max(held, strike - here)
            here *= up * up
    price[i] = value[0]


def markov_data(rng, n=256, length=200, states=6):
    logs = np.log(rng.random((states, states))), np.log(rng.random((states, 20)))
    return (n,), (rng.integers(20, size=(n, length), dtype=np.int32), *logs, np.zeros(n))


@application("Viterbi scores", markov_data)
def viterbi(s, symbols, transition, emission, score):
    states, old, new = len(transition), scratch(16), scratch(16)
    for state in range(states):
        old[state] = emission[state, symbols[s, 0]]
    for t in range(1, symbols.shape[1]):
        for state in range(states):
            best = -math.inf
            for before in range(states):
                best = max(best, old[before] + transition[before, state])
            new[state] = best + emission[state, symbols[s, t]]
        for state in range(states):
            old[state] = new[state]
    best = -math.inf
    for state in range(states):
        best = max(best, old[state])
    score[s] = best


def mesh_data(rng, n=250):
    ids = np.arange(n * n, dtype=np.int32).reshape(n, n)
    a, b, c, d = ids[:-1, :-1], ids[1:, :-1], ids[1:, 1:], ids[:-1, 1:]
    triangles = np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)
    points = np.indices((n, n)).reshape(2, -1).T + 0.3 * rng.random((n * n, 2))
    return (len(triangles),), (triangles, points.copy(), rng.random(n * n), np.zeros(n * n))


@application("finite-element residual", mesh_data)
def fem_residual(e, triangles, points, u, residual):
    b, c = scratch(3), scratch(3)
    for k in range(3):
        following, last = triangles[e, (k + 1) % 3], triangles[e, (k + 2) % 3]
        b[k], c[k] = points[following, 1] - points[last, 1], points[last, 0] - points[following, 0]
    area = 0.5 * (b[0] * c[1] - b[1] * c[0])
    for k in range(3):
        total = 0.0
        for m in range(3):
            total += (b[k] * b[m] + c[k] * c[m]) * u[triangles[e, m]]
        add(residual, triangles[e, k], total / (4 * area))


def visibility_data(rng, n=40_000, size=256):
    places = rng.uniform(8, size - 8, (n, 2))
    return (n,), (places, rng.normal(size=n), rng.random((8, 7)), np.zeros((size, size)))


@application("gridding visibilities", visibility_data)
def gridding(i, places, visibility, taper, grid):
    phases, support = taper.shape
    u, v = int(places[i, 0]), int(places[i, 1])
    along_u, along_v = int((places[i, 0] - u) * phases), int((places[i, 1] - v) * phases)
    for a in range(support):
        for b in range(support):
            weight = taper[along_u, a] * taper[along_v, b]
            add(grid, (u + a - support // 2, v + b - support // 2), weight * visibility[i])


def read_data(rng, n=10_000):
    start = np.concatenate([[0], rng.integers(80, 150, n).cumsum()])
    return (n,), (
        start,
        rng.integers(4, size=start[-1], dtype=np.uint8),
        15,
        np.zeros(30_011, np.int32),
    )


@application("counting k-mers", read_data)
def count_kmers(r, start, bases, k, counts):
    code, mask = 0, (1 << 2 * k) - 1
    for position in range(start[r], start[r + 1]):
        code = (code << 2 | int(bases[position])) & mask
        if position - start[r] >= k - 1:
            add(counts, code * 2654435761 % len(counts), 1)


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
