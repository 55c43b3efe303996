"""Gas flow in two dimensions. A whole time step, with its CFL condition, is one graph.

The scheme is fifth-order WENO with the HLLC flux and third-order Runge-Kutta. The state is the
density, the two momenta and the energy, and never leaves the device.

python examples/euler.py [--on FILTER] [--plot OUT.png]
"""

import math
from typing import Any

import numpy as np

import offload as ol
from common import figure, parse_arguments

GHOSTS = 3
GAMMA = 1.4
COURANT = 0.8

Numbers = Any
"""An array, of NumPy's or ours or within a kernel, or one of its numbers."""


def weno5(a: Numbers, b: Numbers, c: Numbers, d: Numbers, e: Numbers) -> Numbers:
    """The value at the face between `c` and `d`, from the smoothest of three parabolas."""
    rough0 = 13 / 12 * (a - 2 * b + c) ** 2 + 0.25 * (a - 4 * b + 3 * c) ** 2
    rough1 = 13 / 12 * (b - 2 * c + d) ** 2 + 0.25 * (b - d) ** 2
    rough2 = 13 / 12 * (c - 2 * d + e) ** 2 + 0.25 * (3 * c - 4 * d + e) ** 2
    w0, w1, w2 = 0.1 / (1e-6 + rough0) ** 2, 0.6 / (1e-6 + rough1) ** 2, 0.3 / (1e-6 + rough2) ** 2
    total = w0 * (2 * a - 7 * b + 11 * c) + w1 * (-b + 5 * c + 2 * d) + w2 * (2 * c + 5 * d - e)
    return total / (6 * (w0 + w1 + w2))


def conserved(w: Numbers) -> Numbers:
    density, u, v, pressure = w
    energy = pressure / (GAMMA - 1) + 0.5 * density * (u * u + v * v)
    return np.array([density, density * u, density * v, energy])


def flux(w: Numbers, q: Numbers, axis: int) -> Numbers:
    f = q * w[1 + axis]
    f[1 + axis] += w[3]
    f[3] += w[3] * w[1 + axis]
    return f


def star(w: Numbers, q: Numbers, wave: Numbers, contact: Numbers, axis: int) -> Numbers:
    """The state between an outer wave and the contact, which have these speeds."""
    u = w[1 + axis]
    density = w[0] * (wave - u) / (wave - contact)
    energy = q[3] / w[0] + (contact - u) * (contact + w[3] / (w[0] * (wave - u)))
    state = density * np.array([1.0, w[1], w[2], energy], w.dtype)
    state[1 + axis] = density * contact
    return state


def hllc(left: Numbers, right: Numbers, axis: int) -> Numbers:
    ul, ur = left[1 + axis], right[1 + axis]
    cl, cr = math.sqrt(GAMMA * left[3] / left[0]), math.sqrt(GAMMA * right[3] / right[0])
    sl, sr = min(ul - cl, ur - cr), max(ul + cl, ur + cr)
    ml, mr = left[0] * (sl - ul), right[0] * (sr - ur)
    contact = (right[3] - left[3] + ml * ul - mr * ur) / (ml - mr)
    ql, qr = conserved(left), conserved(right)
    if sl >= 0:
        return flux(left, ql, axis)
    if contact >= 0:
        return flux(left, ql, axis) + sl * (star(left, ql, sl, contact, axis) - ql)
    if sr > 0:
        return flux(right, qr, axis) + sr * (star(right, qr, sr, contact, axis) - qr)
    return flux(right, qr, axis)


@ol.kernel
def primitives(q: Numbers, w: Numbers) -> None:
    i, j = ol.global_id(0), ol.global_id(1)
    density, mx, my, energy = q[:, i, j]
    pressure = (GAMMA - 1) * (energy - 0.5 * (mx * mx + my * my) / density)
    w[:, i, j] = density, mx / density, my / density, pressure


@ol.kernel
def fluxes(w: Numbers, f: Numbers, axis: int) -> None:
    i, j = ol.global_id(0), ol.global_id(1)
    di, dj = (1, 0) if axis == 0 else (0, 1)
    s = [w[:, i + GHOSTS + k * di, j + GHOSTS + k * dj] for k in range(-3, 3)]
    left, right = weno5(s[0], s[1], s[2], s[3], s[4]), weno5(s[5], s[4], s[3], s[2], s[1])
    f[:, i, j] = hllc(left, right, axis)


@ol.kernel
def update(
    start: Numbers,
    q: Numbers,
    fx: Numbers,
    fy: Numbers,
    out: Numbers,
    weight: float,
    dt: Numbers,
    dx: float,
    dy: float,
) -> None:
    """The states come without their ghost cells. `dt` is an Array with no axes."""
    i, j = ol.global_id(0), ol.global_id(1)
    change = (fx[:, i, j] - fx[:, i + 1, j]) / dx + (fy[:, i, j] - fy[:, i, j + 1]) / dy
    out[:, i, j] = weight * start[:, i, j] + (1 - weight) * (q[:, i, j] + dt * change)


@ol.elementwise
def rate(density: float, mx: float, my: float, energy: float, dx: float, dy: float) -> float:
    """The cells that the fastest waves cross in a unit of time."""
    sound = math.sqrt(
        GAMMA * (GAMMA - 1) * (energy - 0.5 * (mx * mx + my * my) / density) / density
    )
    return (abs(mx / density) + sound) / dx + (abs(my / density) + sound) / dy


def inner(q: ol.Array) -> ol.Array:
    return q[:, GHOSTS:-GHOSTS, GHOSTS:-GHOSTS]


def fill_ghosts(q: ol.Array) -> None:
    """The gas flows freely out of every side."""
    q[:, :GHOSTS] = q[:, GHOSTS, None]
    q[:, -GHOSTS:] = q[:, -GHOSTS - 1, None]
    q[:, :, :GHOSTS] = q[:, :, GHOSTS, None]
    q[:, :, -GHOSTS:] = q[:, :, -GHOSTS - 1, None]


class Solver:
    def __init__(self, state: Numbers, dx: float, dy: float, on: str | None = None) -> None:
        device, (_, nx, ny) = ol.device(on), state.shape
        self.queue, self.dx, self.dy = device.queue(), dx, dy
        self.q = device.array(np.pad(state, ((0, 0), (GHOSTS, GHOSTS), (GHOSTS, GHOSTS)), "edge"))
        self.between, self.w = self.q.copy(), self.q.copy()
        self.fx = device.empty((4, nx + 1, ny), state.dtype)
        self.fy = device.empty((4, nx, ny + 1), state.dtype)
        self.t, self.end = device.zeros((), state.dtype), device.array(np.inf, state.dtype)
        with self.queue.capture() as self.graph:
            self.step()

    def stage(self, q: ol.Array, out: ol.Array, weight: float, dt: ol.Array) -> None:
        fill_ghosts(q)
        primitives.over(q.shape[1:], on=self.queue)(q, self.w)
        fluxes.over(self.fx.shape[1:], on=self.queue)(self.w, self.fx, 0)
        fluxes.over(self.fy.shape[1:], on=self.queue)(self.w, self.fy, 1)
        update.over(inner(q).shape[1:], on=self.queue)(
            inner(self.q), inner(q), self.fx, self.fy, inner(out), weight, dt, self.dx, self.dy
        )

    def step(self) -> None:
        fastest = rate(*inner(self.q), self.dx, self.dy).max()
        dt = np.minimum(COURANT / fastest, self.end - self.t)
        self.stage(self.q, self.between, 0.0, dt)
        self.stage(self.between, self.between, 0.75, dt)
        self.stage(self.between, self.q, 1 / 3, dt)
        self.t += dt

    def run_until(self, end: float, steps_per_look: int = 10) -> None:
        """A step past the end has no length, so the host need seldom wait to look at the time."""
        self.end[...] = end
        while self.t < self.end:
            for _ in range(steps_per_look):
                self.graph.launch()


def quadrants(n: int) -> Numbers:
    """Four shocks that meet: Lax and Liu's third configuration."""
    x, y = np.meshgrid(*[((np.arange(n) + 0.5) / n > 0.8).astype(int)] * 2, indexing="ij")
    west = [[0.138, 1.206, 1.206, 0.029], [0.5323, 1.206, 0, 0.3]]
    east = [[0.5323, 0, 1.206, 0.3], [1.5, 0, 0, 1.5]]
    return conserved(np.moveaxis(np.array([west, east])[x, y], -1, 0))


def main() -> None:
    options, n = parse_arguments(__doc__), 96
    solver = Solver(quadrants(n), 1 / n, 1 / n, options.on)
    solver.run_until(0.6)
    density = inner(solver.q)[0]
    asymmetry = abs(density - density.T).max()
    print(f"at t = {solver.t:.2f} the density is from {density.min():.3f} to {density.max():.3f}")
    print(f"it is symmetric about the diagonal to {asymmetry:.0e}")
    if options.plot:
        with figure(options.plot) as axes:
            axes.imshow(density.numpy().T, origin="lower", cmap="magma")


if __name__ == "__main__":
    main()
