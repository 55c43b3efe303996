"""Graphs, trees and neighbour lists: the data says where to read."""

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


def parity_data(rng, n=30_000, bits=60_000):
    start = np.cumsum([0, *rng.integers(5, 10, n)])
    edges = rng.integers(0, bits, start[-1], np.int32), rng.normal(size=start[-1]).astype(f32)
    return (n,), (start, *edges, rng.normal(size=bits).astype(f32))


@application("min-sum decoding of a parity code", parity_data)
def parity_checks(check, start, bit, message, belief):
    least, second, where, is_odd = f32(1e30), f32(1e30), -1, False
    for edge in range(start[check], start[check + 1]):
        incoming = belief[bit[edge]] - message[edge]
        is_odd ^= incoming < 0
        if abs(incoming) < least:
            least, second, where = abs(incoming), least, edge
        elif abs(incoming) < second:
            second = abs(incoming)
    for edge in range(start[check], start[check + 1]):
        size = f32(0.75) * (second if edge == where else least)
        message[edge] = -size if is_odd != (belief[bit[edge]] < message[edge]) else size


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


def contact_data(rng, n=40_000):
    start = np.cumsum([0, *rng.poisson(8, n)]).astype(np.int32)
    contacts = rng.integers(0, n, start[-1], np.int32)
    health = rng.choice(np.array([0, 1, 2], np.int8), n, p=[0.7, 0.1, 0.2])
    return (n,), (start, contacts, health, 0.05, health.copy(), np.zeros(3, np.int64))


@application("a day of an epidemic", contact_data)
def epidemic(person, start, contacts, health, chance, tomorrow, census):
    state, now = seeded(person), health[person]
    if now == 0:
        for entry in range(start[person], start[person + 1]):
            if health[contacts[entry]] == 1:
                state, draw = uniform(state)
                if draw < chance:
                    now = np.int8(1)
                    break
    elif now == 1:
        state, draw = uniform(state)
        if draw < 0.1:
            now = np.int8(2)
    tomorrow[person] = now
    add(census, now, 1)


def normals_data(rng, n=60_000):
    corners = np.arange(n)[:, None] // 2 + rng.integers(0, 60, (n, 3))
    shape = rng.normal(size=(n // 2 + 60, 3)).astype(f32), corners.astype(np.int32)
    return (n,), (*shape, np.zeros_like(shape[0]))


@application("normals of a mesh", normals_data)
def normals(face, positions, corners, summed):
    a, b, c = corners[face, 0], corners[face, 1], corners[face, 2]
    for axis in range(3):
        p, q = (axis + 1) % 3, (axis + 2) % 3
        area = (positions[b, p] - positions[a, p]) * (positions[c, q] - positions[a, q])
        area -= (positions[b, q] - positions[a, q]) * (positions[c, p] - positions[a, p])
        for corner in range(3):
            add(summed, (corners[face, corner], axis), area)
