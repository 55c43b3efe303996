"""Work-items add to elements that they share."""

import math

import numpy as np

from applications.bodies import add, application, scratch


def fem_residual_data(rng, n=250):
    ids = np.arange(n * n, dtype=np.int32).reshape(n, n)
    a, b, c, d = ids[:-1, :-1], ids[1:, :-1], ids[1:, 1:], ids[:-1, 1:]
    triangles = np.stack([a, b, c, a, c, d], -1).reshape(-1, 3)
    points = np.indices((n, n)).reshape(2, -1).T + 0.3 * rng.random((n * n, 2))
    return (len(triangles),), (triangles, points.copy(), rng.random(n * n), np.zeros(n * n))


@application("finite-element residual", fem_residual_data)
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


def edge_data(rng, n=300, angles=90):
    theta = np.linspace(0, np.pi, angles, endpoint=False)
    votes = np.zeros((angles, 3 * n), np.int32)
    return (n, n), (rng.random((n, n)) < 0.1, np.cos(theta), np.sin(theta), votes)


@application("a Hough transform", edge_data)
def hough(y, x, is_edge, cosines, sines, votes):
    if is_edge[y, x]:
        for angle in range(len(cosines)):
            distance = x * cosines[angle] + y * sines[angle]
            add(votes, (angle, int(distance + is_edge.shape[1] + 0.5)), 1)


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
