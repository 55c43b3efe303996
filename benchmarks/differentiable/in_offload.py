"""Written forward only; and for the wave, with its adjoint by hand too."""

import math

import numpy as np

import offload as ol
from differentiable.problems import (
    BODIES,
    BODY_STEPS,
    CELLS,
    DEPTH,
    DT,
    EVENTS,
    HEAT_STEPS,
    OBSERVED,
    PLATE,
    SOFTENING,
    SOURCE,
    TICK,
    WAVE_STEPS,
    WAVELET,
)

GRID, INSIDE = (CELLS, CELLS), (CELLS - 2, CELLS - 2)


def laplacian(u, i, j):
    return u[i + 1, j] + u[i - 1, j] + u[i, j + 1] + u[i, j - 1] - 4 * u[i, j]


@ol.kernel
def advance(old, u, new, c, push):
    i, j = ol.global_id(0) + 1, ol.global_id(1) + 1
    source = push if (i, j) == SOURCE else 0
    new[i, j] = 2 * u[i, j] - old[i, j] + (c[i, j] * DT) ** 2 * laplacian(u, i, j) + source


def wave(c):
    old, u, new = np.zeros(GRID), np.zeros(GRID), np.zeros(GRID)
    traces, step = np.empty_like(OBSERVED), advance.over(INSIDE)
    for n in range(WAVE_STEPS):
        step(old, u, new, c, WAVELET[n])
        old, u, new = u, new, old
        traces[n] = u[:, DEPTH]
    return 0.5 * np.sum((traces - OBSERVED) ** 2)


@ol.jit
def wave_with_prange(c):
    old, u, new = np.zeros(GRID), np.zeros(GRID), np.zeros(GRID)
    traces = np.empty_like(OBSERVED)
    for n in range(WAVE_STEPS):
        for i in ol.prange(1, CELLS - 1):
            for j in range(1, CELLS - 1):
                new[i, j] = 2 * u[i, j] - old[i, j] + (c[i, j] * DT) ** 2 * laplacian(u, i, j)
        new[SOURCE] += WAVELET[n]
        old, u, new = u, new, old
        traces[n] = u[:, DEPTH]
    return 0.5 * np.sum((traces - OBSERVED) ** 2)


@ol.jit
def wave_with_arrays(c):
    old, u, new = np.zeros(GRID), np.zeros(GRID), np.zeros(GRID)
    traces, scale = np.empty_like(OBSERVED), (c[1:-1, 1:-1] * DT) ** 2
    for n in range(WAVE_STEPS):
        new[1:-1, 1:-1] = (
            2 * u[1:-1, 1:-1]
            - old[1:-1, 1:-1]
            + scale * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * u[1:-1, 1:-1])
        )
        new[SOURCE] += WAVELET[n]
        old, u, new = u, new, old
        traces[n] = u[:, DEPTH]
    return 0.5 * np.sum((traces - OBSERVED) ** 2)


@ol.kernel
def retreat(later, adjoint, new, c, u, before, observed, gradient):
    i, j = ol.global_id(0) + 1, ol.global_id(1) + 1

    def scaled(i, j):
        return (c[i, j] * DT) ** 2 * adjoint[i, j]

    around = scaled(i + 1, j) + scaled(i - 1, j) + scaled(i, j + 1) + scaled(i, j - 1)
    total = 2 * adjoint[i, j] - later[i, j] + around - 4 * scaled(i, j)
    if j == DEPTH:
        total += u[i, j] - observed[i]
    new[i, j] = total
    gradient[i, j] += total * 2 * c[i, j] * DT**2 * laplacian(before, i, j)


def wave_by_hand():
    """Its history is allocated once, for all calls."""
    u = np.zeros((WAVE_STEPS + 2, *GRID))
    forward, backward = advance.over(INSIDE), retreat.over(INSIDE)

    def value_and_gradient(c):
        for n in range(WAVE_STEPS):
            forward(u[n], u[n + 1], u[n + 2], c, WAVELET[n])
        later, adjoint, new, gradient = (np.zeros(GRID) for _ in range(4))
        for n in reversed(range(WAVE_STEPS)):
            backward(later, adjoint, new, c, u[n + 2], u[n + 1], OBSERVED[n], gradient)
            later, adjoint, new = adjoint, new, later
        return 0.5 * np.sum((u[2:, :, DEPTH] - OBSERVED) ** 2), gradient

    return value_and_gradient


@ol.kernel
def react(u, new):
    i, j = ol.global_id(0) + 1, ol.global_id(1) + 1
    new[i, j] = u[i, j] + 0.2 * laplacian(u, i, j) + 0.1 * u[i, j] * (1 - u[i, j])


def heat(start):
    u, new = start.copy(), start.copy()
    for _ in range(HEAT_STEPS):
        react.over((PLATE - 2, PLATE - 2))(u, new)
        u, new = new, u
    return np.sum(u * u)


@ol.kernel
def attract(x, v, new_x, new_v):
    i, ax, ay, az = ol.global_id(), 0.0, 0.0, 0.0
    for j in range(x.shape[1]):
        dx, dy, dz = x[0, j] - x[0, i], x[1, j] - x[1, i], x[2, j] - x[2, i]
        inverse = 1 / math.sqrt(dx * dx + dy * dy + dz * dz + SOFTENING)
        pull = inverse * inverse * inverse
        ax, ay, az = ax + dx * pull, ay + dy * pull, az + dz * pull
    for axis, a in enumerate((ax, ay, az)):
        speed = v[axis, i] + TICK * a
        new_v[axis, i], new_x[axis, i] = speed, x[axis, i] + TICK * speed


def bodies(x):
    v = np.zeros_like(x)
    for _ in range(BODY_STEPS):
        new_x, new_v = np.empty_like(x), np.empty_like(x)
        attract.over(BODIES)(x, v, new_x, new_v)
        x, v = new_x, new_v
    return np.sum(x * x)


@ol.jit
def likelihood(parameters):
    share, mean, width, rate = parameters[0], parameters[1], parameters[2], parameters[3]
    total = 0.0
    for i in ol.prange(len(EVENTS)):
        z = (EVENTS[i] - mean) / width
        peak = math.exp(-0.5 * z * z) / (width * math.sqrt(2 * math.pi))
        total -= math.log(share * peak + (1 - share) * rate * math.exp(-rate * EVENTS[i]))
    return total
