"""The solver of examples/euler.py as one writes it for Numba: with scalars, and no small arrays."""

import math

import numpy as np
from numba import njit, prange

import euler
from euler import COURANT, GAMMA, GHOSTS

inline = njit(inline="always", error_model="numpy")
weno5 = inline(euler.weno5)


@inline
def hllc(rl, ul, vl, pl, rr, ur, vr, pr):
    cl, cr = math.sqrt(GAMMA * pl / rl), math.sqrt(GAMMA * pr / rr)
    sl, sr = min(ul - cl, ur - cr), max(ul + cl, ur + cr)
    ml, mr = rl * (sl - ul), rr * (sr - ur)
    contact = (pr - pl + ml * ul - mr * ur) / (ml - mr)
    if contact >= 0:
        r, u, v, p, s, z = rl, ul, vl, pl, sl, min(sl, 0.0)
    else:
        r, u, v, p, s, z = rr, ur, vr, pr, sr, max(sr, 0.0)
    e = p / (GAMMA - 1) + 0.5 * r * (u * u + v * v)
    k = r * (s - u) / (s - contact)
    star = k * (e / r + (contact - u) * (contact + p / (r * (s - u))))
    return (
        r * u + z * (k - r),
        r * u * u + p + z * (k * contact - r * u),
        r * u * v + z * (k - r) * v,
        (e + p) * u + z * (star - e),
    )


@inline
def faces_x(w, k, i, j):
    j += GHOSTS
    a, b, c = w[k, i, j], w[k, i + 1, j], w[k, i + 2, j]
    d, e, f = w[k, i + 3, j], w[k, i + 4, j], w[k, i + 5, j]
    return weno5(a, b, c, d, e), weno5(f, e, d, c, b)


@inline
def faces_y(w, k, i, j):
    i += GHOSTS
    a, b, c = w[k, i, j], w[k, i, j + 1], w[k, i, j + 2]
    d, e, f = w[k, i, j + 3], w[k, i, j + 4], w[k, i, j + 5]
    return weno5(a, b, c, d, e), weno5(f, e, d, c, b)


def stage(start, q, out, w, fx, fy, weight, dt, dx, dy):
    nx, ny = fy.shape[1], fx.shape[2]
    for i in prange(nx + 2 * GHOSTS):
        for j in range(ny + 2 * GHOSTS):
            r, mx, my, e = q[0, i, j], q[1, i, j], q[2, i, j], q[3, i, j]
            w[0, i, j], w[1, i, j], w[2, i, j] = r, mx / r, my / r
            w[3, i, j] = (GAMMA - 1) * (e - 0.5 * (mx * mx + my * my) / r)
    for i in prange(nx + 1):
        for j in range(ny):
            (rl, rr), (ul, ur) = faces_x(w, 0, i, j), faces_x(w, 1, i, j)
            (vl, vr), (pl, pr) = faces_x(w, 2, i, j), faces_x(w, 3, i, j)
            fx[0, i, j], fx[1, i, j], fx[2, i, j], fx[3, i, j] = hllc(
                rl, ul, vl, pl, rr, ur, vr, pr
            )
    for i in prange(nx):
        for j in range(ny + 1):
            (rl, rr), (ul, ur) = faces_y(w, 0, i, j), faces_y(w, 2, i, j)
            (vl, vr), (pl, pr) = faces_y(w, 1, i, j), faces_y(w, 3, i, j)
            fy[0, i, j], fy[2, i, j], fy[1, i, j], fy[3, i, j] = hllc(
                rl, ul, vl, pl, rr, ur, vr, pr
            )
    for k in range(4):
        for i in prange(nx):
            for j in range(ny):
                change = (fx[k, i, j] - fx[k, i + 1, j]) / dx + (fy[k, i, j] - fy[k, i, j + 1]) / dy
                at = k, i + GHOSTS, j + GHOSTS
                out[at] = weight * start[at] + (1 - weight) * (q[at] + dt * change)


def fastest_rate(q, dx, dy):
    fastest = 0.0
    for i in prange(q.shape[1] - 2 * GHOSTS):
        for j in range(GHOSTS, q.shape[2] - GHOSTS):
            row = i + GHOSTS
            r, mx, my, e = q[0, row, j], q[1, row, j], q[2, row, j], q[3, row, j]
            sound = math.sqrt(GAMMA * (GAMMA - 1) * (e - 0.5 * (mx * mx + my * my) / r) / r)
            fastest = max(fastest, (abs(mx / r) + sound) / dx + (abs(my / r) + sound) / dy)
    return fastest


def compiled(parallel):
    return [njit(f, error_model="numpy", parallel=parallel) for f in (stage, fastest_rate)]


class Solver:
    def __init__(self, state, dx, dy, functions):
        (_, nx, ny), (self.stage, self.fastest_rate) = state.shape, functions
        padded = np.pad(state, ((0, 0), (GHOSTS, GHOSTS), (GHOSTS, GHOSTS)), "edge")
        self.q, self.dx, self.dy = np.ascontiguousarray(padded), dx, dy
        self.between, self.w = np.zeros_like(self.q), np.zeros_like(self.q)
        self.fx, self.fy = np.empty((4, nx + 1, ny)), np.empty((4, nx, ny + 1))

    def step(self):
        dt, between = COURANT / self.fastest_rate(self.q, self.dx, self.dy), self.between
        for q, out, weight in (
            (self.q, between, 0.0),
            (between, between, 0.75),
            (between, self.q, 1 / 3),
        ):
            euler.fill_ghosts(q)
            self.stage(self.q, q, out, self.w, self.fx, self.fy, weight, dt, self.dx, self.dy)
