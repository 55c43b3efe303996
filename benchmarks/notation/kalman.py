"""A Kalman filter of (x, y, tx, ty, q/p) through ten planes in a dipole field, for each track."""

import functools
import math

import numba
import numpy as np

import offload as ol
from applications.bodies import as_kernel
from applications.contests import Contest

PLANES, GAP, KICK, RESOLUTION, SCATTERING = 10, 10.0, 0.003, 1e-4, 1e-6


def with_matrices(track, hits, states, covariances, chi2):
    x, C, F, total = np.zeros(5), np.eye(5), np.eye(5), 0.0
    for plane in range(PLANES):
        bend = KICK * GAP * math.sqrt(1 + x[2] * x[2])
        F[0, 2], F[1, 3], F[2, 4], F[0, 4] = GAP, GAP, bend, bend * GAP / 2
        x = F @ x
        C = F @ C @ F.T
        C[2, 2] += SCATTERING * x[4] * x[4]
        C[3, 3] += SCATTERING * x[4] * x[4]
        weight = np.linalg.inv(C[:2, :2] + RESOLUTION * np.eye(2))
        residual = hits[plane, :, track] - x[:2]
        total += residual @ weight @ residual
        gain = C[:, :2] @ weight
        x = x + gain @ residual
        C = C - gain @ C[:2]
    states[:, track], covariances[:, :, track], chi2[track] = x, C, total


def multiply(a, b, out):
    for i in range(5):
        for j in range(5):
            total = a[i, 0] * b[0, j]
            for k in range(1, 5):
                total += a[i, k] * b[k, j]
            out[i, j] = total


def with_loops(track, hits, states, covariances, chi2):
    x, gain, total = ol.private(5, ol.f64), ol.private((5, 2), ol.f64), 0.0
    C, F, T = ol.private((5, 5), ol.f64), ol.private((5, 5), ol.f64), ol.private((5, 5), ol.f64)
    for i in range(5):
        x[i] = 0
        for j in range(5):
            C[i, j] = F[i, j] = i == j
    for plane in range(PLANES):
        bend = KICK * GAP * math.sqrt(1 + x[2] * x[2])
        F[0, 2], F[1, 3], F[2, 4], F[0, 4] = GAP, GAP, bend, bend * GAP / 2
        x[0] += F[0, 2] * x[2] + F[0, 4] * x[4]
        x[1] += F[1, 3] * x[3]
        x[2] += F[2, 4] * x[4]
        multiply(F, C, T)
        multiply(T, F.T, C)
        C[2, 2] += SCATTERING * x[4] * x[4]
        C[3, 3] += SCATTERING * x[4] * x[4]
        a, b, c = C[0, 0] + RESOLUTION, C[0, 1], C[1, 1] + RESOLUTION
        inverse = 1 / (a * c - b * b)
        u, v = hits[plane, 0, track] - x[0], hits[plane, 1, track] - x[1]
        total += (c * u * u - 2 * b * u * v + a * v * v) * inverse
        for i in range(5):
            gain[i, 0] = (C[i, 0] * c - C[i, 1] * b) * inverse
            gain[i, 1] = (C[i, 1] * a - C[i, 0] * b) * inverse
            x[i] += gain[i, 0] * u + gain[i, 1] * v
            T[0, i], T[1, i] = C[0, i], C[1, i]
        for i in range(5):
            for j in range(5):
                C[i, j] -= gain[i, 0] * T[0, j] + gain[i, 1] * T[1, j]
    chi2[track] = total
    for i in range(5):
        states[i, track] = x[i]
        for j in range(5):
            covariances[i, j, track] = C[i, j]


def generate(rng, count):
    x, y, tx, ty, q = rng.normal(0, [[0.1], [0.1], [0.1], [0.1], [0.5]], (5, count))
    hits = np.empty((PLANES, 2, count))
    for plane in hits:
        turn = KICK * GAP * q * np.sqrt(1 + tx**2)
        x, y, tx = x + GAP * (tx + turn / 2), y + GAP * ty, tx + turn
        tx, ty = rng.normal([tx, ty], math.sqrt(SCATTERING) * abs(q))
        plane[:] = rng.normal([x, y], math.sqrt(RESOLUTION))
    return hits


def contests(count=2000):
    hits = generate(np.random.default_rng(0), count)
    outputs = [np.zeros((*shape, count)) for shape in ((5,), (5, 5), ())]
    compiled = numba.njit(with_matrices)

    @numba.njit
    def in_numba(hits, states, covariances, chi2):
        for track in range(count):
            compiled(track, hits, states, covariances, chi2)

    ours, loops, numbas = (
        [functools.partial(run, hits, *outputs)]
        for run in (
            as_kernel(with_matrices, 1).over(count, on="host"),
            as_kernel(with_loops, 1).over(count, on="host"),
            in_numba,
        )
    )
    for title, theirs in (("our loops", loops), ("the same source in Numba", numbas)):
        yield Contest(f"a Kalman filter with `@`, over {title}", ours, theirs, [], lambda: outputs)
