"""A fifth batch of kernels from fields that the mini-apps do not cover."""

import math

import numpy as np

from applications.bodies import application, scratch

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


def protein_data(rng, n=60_000, atoms=20_000):
    chains = rng.integers(0, atoms - 8, (n, 1)) + np.cumsum(rng.integers(1, 3, (n, 4)), axis=1) - 1
    return (n,), (rng.normal(size=(atoms, 3)), chains, np.zeros(n))


def bond(positions, a, b):
    x, y = positions[b, 0] - positions[a, 0], positions[b, 1] - positions[a, 1]
    return x, y, positions[b, 2] - positions[a, 2]


def cross(u, v):
    return u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0]


def dot(u, v):
    return u[0] * v[0] + u[1] * v[1] + u[2] * v[2]


@application("dihedral angles of a protein", protein_data)
def dihedrals(i, positions, chains, angle):
    first = bond(positions, chains[i, 0], chains[i, 1])
    middle = bond(positions, chains[i, 1], chains[i, 2])
    beyond = cross(middle, bond(positions, chains[i, 2], chains[i, 3]))
    sine = math.sqrt(dot(middle, middle)) * dot(first, beyond)
    angle[i] = math.atan2(sine, dot(cross(first, middle), beyond))


def covariance_data(rng, n=10_000, size=6):
    roots = rng.normal(size=(n, size, size))
    return (n,), (roots @ roots.transpose(0, 2, 1) + np.eye(size), np.zeros_like(roots))


@application("Cholesky factors of covariances", covariance_data)
def cholesky(i, matrices, lower):
    for row in range(matrices.shape[1]):
        for column in range(row + 1):
            rest = matrices[i, row, column]
            for k in range(column):
                rest -= lower[i, row, k] * lower[i, column, k]
            if row == column:
                lower[i, row, column] = math.sqrt(rest)
            else:
                lower[i, row, column] = rest / lower[i, column, column]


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


def arm_data(rng, n=10_000, joints=7):
    return (n,), (rng.uniform(-3, 3, (n, joints)), rng.random((joints, 3)), np.zeros((n, 3)))


@application("a robot arm's kinematics", arm_data)
def kinematics(i, angles, links, tip):
    x = y = z = 0.0
    for joint in range(len(links) - 1, -1, -1):
        length, twist, offset = links[joint, 0], links[joint, 1], links[joint, 2]
        y, z = y * math.cos(twist) - z * math.sin(twist), y * math.sin(twist) + z * math.cos(twist)
        c, s = math.cos(angles[i, joint]), math.sin(angles[i, joint])
        x, y, z = (x + length) * c - y * s, (x + length) * s + y * c, z + offset
    tip[i, 0], tip[i, 1], tip[i, 2] = x, y, z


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


def fingerprint_data(rng, n=400, words=16):
    queries, library = rng.integers(0, 1 << 62, (2, n, words))
    return (n, n), (queries, library, np.zeros((n, n), f32))


def ones_in(word):
    word -= (word >> 1) & 0x5555555555555555
    word = (word & 0x3333333333333333) + ((word >> 2) & 0x3333333333333333)
    return ((word + (word >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56 & 0xFF


@application("Tanimoto similarity of molecules", fingerprint_data)
def tanimoto(i, j, queries, library, similarity):
    both = either = 0
    for word in range(queries.shape[1]):
        both += ones_in(queries[i, word] & library[j, word])
        either += ones_in(queries[i, word] | library[j, word])
    similarity[i, j] = both / either


def catchment_data(rng, n=1500, days=120):
    weather = rng.exponential(4, days) * (rng.random(days) < 0.4), rng.normal(3, 7, days)
    parameters = rng.uniform((-1, 2, 100, 1, 0.02), (1, 5, 400, 4, 0.3), (n, 5))
    return (n,), (*weather, rng.exponential(1, days), parameters, np.zeros(n))


@application("calibrating a model of runoff", catchment_data)
def runoff(i, rain, warmth, observed, parameters, misfit):
    snow, soil, store, error = 0.0, 50.0, 0.0, 0.0
    for day in range(len(rain)):
        if warmth[day] < parameters[i, 0]:
            snow, water = snow + rain[day], 0.0
        else:
            melted = min(snow, parameters[i, 1] * (warmth[day] - parameters[i, 0]))
            snow, water = snow - melted, rain[day] + melted
        recharge = water * (soil / parameters[i, 2]) ** parameters[i, 3]
        soil = max(soil + water - recharge - 0.1 * max(warmth[day], 0.0), 1.0)
        flow = parameters[i, 4] * (store + recharge)
        store += recharge - flow
        error += (flow - observed[day]) ** 2
    misfit[i] = error


def climate_data(rng, years=40, n=60):
    return (n, n), (rng.normal(size=(years, n, n)).astype(f32), np.zeros((n, n)))


@application("Mann-Kendall tests of trends", climate_data)
def trends(i, j, series, score):
    years, rises = len(series), 0
    for first in range(years - 1):
        for later in range(first + 1, years):
            if series[later, i, j] > series[first, i, j]:
                rises += 1
            elif series[later, i, j] < series[first, i, j]:
                rises -= 1
    score[i, j] = rises / math.sqrt(years * (years - 1) * (2 * years + 5) / 18)


def noise_data(rng, n=200):
    turns = rng.uniform(0, 2 * np.pi, 256)
    slopes = np.stack([np.cos(turns), np.sin(turns)], axis=1)
    return (n, n), (np.tile(rng.permutation(256), 2), slopes, 4, np.zeros((n, n)))


@application("terrain from gradient noise", noise_data)
def noise(i, j, order, slopes, octaves, height):
    total, frequency, corner = 0.0, 0.013, scratch(4)
    for _ in range(octaves):
        column, row = int(j * frequency), int(i * frequency)
        x, y = j * frequency - column, i * frequency - row
        for k in range(4):
            way = order[order[(column + k % 2) & 255] + ((row + k // 2) & 255)]
            corner[k] = slopes[way, 0] * (x - k % 2) + slopes[way, 1] * (y - k // 2)
        u, v = x * x * (3 - 2 * x), y * y * (3 - 2 * y)
        low, high = corner[0] + u * (corner[1] - corner[0]), corner[2] + u * (corner[3] - corner[2])
        total += (low + v * (high - low)) / frequency
        frequency *= 2
    height[i, j] = total
