"""A second batch of kernels from fields that the mini-apps do not cover."""

import math

import numpy as np

from applications.bodies import add, application, scratch

f32 = np.float32


def series_data(rng, n=300, length=60):
    return (n,), (rng.normal(size=(n, length)).cumsum(1), rng.normal(size=length), np.zeros(n))


@application("dynamic time warping", series_data)
def time_warp(s, series, query, distance):
    row, width = scratch(64), len(query)
    for j in range(width + 1):
        row[j] = math.inf
    row[0] = 0.0
    for i in range(series.shape[1]):
        diagonal = row[0]
        row[0] = math.inf
        for j in range(1, width + 1):
            best = min(diagonal, row[j], row[j - 1])
            diagonal = row[j]
            row[j] = best + abs(series[s, i] - query[j - 1])
    distance[s] = row[width]


def graph(rng, n, low, high, reach):
    lists = [
        np.unique((v + rng.integers(-reach, reach, rng.integers(low, high))) % n) for v in range(n)
    ]
    start = np.cumsum([0, *map(len, lists)]).astype(np.int32)
    return start, np.concatenate(lists).astype(np.int32)


def network_data(rng, n=2000):
    return (n,), (*graph(rng, n, 5, 30, 100), np.zeros(n, np.int64))


@application("counting triangles", network_data)
def count_triangles(v, start, neighbours, triangles):
    count = 0
    for entry in range(start[v], start[v + 1]):
        u = neighbours[entry]
        a, b = start[v], start[u]
        while a < start[v + 1] and b < start[u + 1]:
            if neighbours[a] < neighbours[b]:
                a += 1
            elif neighbours[a] > neighbours[b]:
                b += 1
            else:
                count += 1
                a += 1
                b += 1
    triangles[v] = count


def orbit_data(rng, n=30_000):
    elements = rng.random((n, 3)) * (4, 0.8, 2 * math.pi) + (0.5, 0, 0)
    return (n,), (elements, 1.7, np.zeros((n, 2)))


@application("Kepler's equation", orbit_data)
def kepler(i, elements, time, position):
    axis, eccentricity, phase = elements[i, 0], elements[i, 1], elements[i, 2]
    mean = (phase + time / axis**1.5) % (2 * math.pi)
    anomaly = mean + eccentricity * math.sin(mean)
    for _ in range(20):
        step = anomaly - eccentricity * math.sin(anomaly) - mean
        step /= 1 - eccentricity * math.cos(anomaly)
        anomaly -= step
        if abs(step) < 1e-12:
            break
    position[i, 0] = axis * (math.cos(anomaly) - eccentricity)
    position[i, 1] = axis * math.sqrt(1 - eccentricity**2) * math.sin(anomaly)


def liquid_data(rng, n=1200):
    return (n,), (rng.random((n, 3)) * 10, 10.0, np.zeros(100, np.int64))


@application("radial distribution", liquid_data)
def radial_distribution(i, x, box, counts):
    for j in range(i + 1, len(x)):
        squared = 0.0
        for axis in range(3):
            apart = x[i, axis] - x[j, axis]
            apart -= box * np.rint(apart / box)
            squared += apart * apart
        shell = int(math.sqrt(squared) / (box / 2) * len(counts))
        if shell < len(counts):
            add(counts, shell, 2)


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


def audio_data(rng, channels=64, samples=4000):
    sections = np.tile(f32([0.2, 0.4, 0.2, -0.4, 0.2]), (4, 1))
    signal = rng.normal(size=(channels, samples)).astype(f32)
    return (channels,), (signal, sections, np.zeros_like(signal))


@application("cascaded biquad filters", audio_data)
def biquads(channel, signal, sections, out):
    first, second = scratch(8, f32), scratch(8, f32)
    for s in range(len(sections)):
        first[s] = second[s] = 0
    for t in range(signal.shape[1]):
        x = signal[channel, t]
        for s in range(len(sections)):
            y = sections[s, 0] * x + first[s]
            first[s] = sections[s, 1] * x - sections[s, 3] * y + second[s]
            second[s] = sections[s, 2] * x - sections[s, 4] * y
            x = y
        out[channel, t] = x


def web_data(rng, n=30_000):
    degree = rng.integers(1, 30, n).astype(np.int32)
    return (n,), (*graph(rng, n, 1, 30, n), degree, rng.random(n), 0.85, np.zeros(n))


@application("a round of PageRank", web_data)
def pagerank(page, start, sources, degree, rank, damping, out):
    total = 0.0
    for entry in range(start[page], start[page + 1]):
        source = sources[entry]
        total += rank[source] / degree[source]
    out[page] = (1 - damping) / len(rank) + damping * total


def tissue_data(rng, n=8000, size=48):
    directions = rng.normal(size=(n, 3))
    directions /= np.linalg.norm(directions, axis=1, keepdims=True)
    density = rng.random((size, size, size), f32)
    return (n,), (rng.uniform(1, size - 1, (n, 3)), directions, density, np.zeros(n))


@application("rays through voxels", tissue_data)
def radiological_path(ray, origins, directions, density, depth):
    cell, step = scratch(3, np.int64), scratch(3, np.int64)
    crossing, spacing = scratch(3), scratch(3)
    for axis in range(3):
        along, origin = directions[ray, axis], origins[ray, axis]
        cell[axis], step[axis] = int(origin), 1 if along > 0 else -1
        spacing[axis] = abs(1 / along)
        crossing[axis] = (cell[axis] + (1 if along > 0 else 0) - origin) / along
    travelled = total = 0.0
    while True:
        axis = 0 if crossing[0] < crossing[1] else 1
        if crossing[2] < crossing[axis]:
            axis = 2
        total += (crossing[axis] - travelled) * density[cell[0], cell[1], cell[2]]
        travelled = crossing[axis]
        crossing[axis] += spacing[axis]
        cell[axis] += step[axis]
        if not 0 <= cell[axis] < density.shape[axis]:
            break
    depth[ray] = total


def spline_data(rng, n=60_000, count=40):
    knots = np.concatenate([[0] * 4, np.sort(rng.random(count - 4)), [1] * 4])
    return (n,), (rng.random(n), knots, rng.normal(size=count), np.zeros(n))


@application("cubic B-splines", spline_data)
def de_boor(i, x, knots, control, out):
    low, high = 3, len(control)
    while high - low > 1:
        middle = (low + high) // 2
        if x[i] < knots[middle]:
            high = middle
        else:
            low = middle
    points = scratch(4)
    for j in range(4):
        points[j] = control[low - 3 + j]
    for level in range(1, 4):
        for j in range(3, level - 1, -1):
            left, right = knots[low - 3 + j], knots[low + 1 + j - level]
            share = (x[i] - left) / (right - left)
            points[j] = (1 - share) * points[j - 1] + share * points[j]
    out[i] = points[3]


def forest_data(rng, n=4000, trees=30, depth=7, features=12):
    inner, nodes = 2**depth - 1, 2 ** (depth + 1) - 1
    feature = rng.integers(features, size=(trees, nodes), dtype=np.int32)
    feature[:, inner:] = -1
    feature[:, 15:][rng.random((trees, nodes - 15)) < 0.15] = -1
    cuts, scores = rng.random((2, trees, nodes), f32)
    return (n,), (rng.random((n, features), f32), feature, cuts, scores, np.zeros(n, f32))


@application("boosted decision trees", forest_data)
def decision_forest(i, x, feature, cut, score, out):
    total = f32(0)
    for tree in range(len(feature)):
        node = 0
        while feature[tree, node] >= 0:
            if x[i, feature[tree, node]] < cut[tree, node]:
                node = 2 * node + 1
            else:
                node = 2 * node + 2
        total += score[tree, node]
    out[i] = total
