"""The gas flow of euler.py, split over MPI ranks. The halos travel while the interior is computed.

Each rank has a slab of rows. In the end rank 0 solves the whole too, and compares the bits.

mpiexec -n 2 python -m mpi4py examples/euler_ranks.py [--on gpu:local] [--plot OUT.png]
"""

from typing import Any

import numpy as np
from mpi4py import MPI

import offload as ol
from common import figure, parse_arguments
from euler import COURANT, GHOSTS, Solver, fluxes, inner, primitives, quadrants, rate, update

SIDE, STEPS = 96, 40


class Slab:
    def __init__(self, comm: MPI.Cartcomm, state: Any, dx: float, dy: float, on: str) -> None:
        device, (_, nx, ny) = ol.device(on), state.shape
        self.comm, self.queue, self.dx, self.dy = comm, device.queue(), dx, dy
        self.below, self.above = comm.Shift(0, 1)  # PROC_NULL at the domain's ends
        self.q = device.array(np.pad(state, ((0, 0), (GHOSTS, GHOSTS), (GHOSTS, GHOSTS)), "edge"))
        self.between, self.w = np.zeros_like(self.q), np.zeros_like(self.q)
        self.fx = device.empty((4, nx + 1, ny), state.dtype)
        self.fy = device.empty((4, nx, ny + 1), state.dtype)

    def start_exchange(self, q: Any) -> list[MPI.Request]:
        q[:, :, :GHOSTS] = q[:, :, GHOSTS, None]
        q[:, :, -GHOSTS:] = q[:, :, -GHOSTS - 1, None]
        if self.below == MPI.PROC_NULL:
            q[:, :GHOSTS] = q[:, GHOSTS, None]
        if self.above == MPI.PROC_NULL:
            q[:, -GHOSTS:] = q[:, -GHOSTS - 1, None]
        return [
            self.comm.Irecv(q[:, :GHOSTS], self.below),
            self.comm.Irecv(q[:, -GHOSTS:], self.above),
            self.comm.Isend(q[:, GHOSTS : 2 * GHOSTS], self.below),
            self.comm.Isend(q[:, -2 * GHOSTS : -GHOSTS], self.above),
        ]

    def convert(self, q: Any, rows: slice) -> None:
        primitives.over(q[:, rows].shape[1:], on=self.queue)(q[:, rows], self.w[:, rows])

    def cross_faces(self, first: int, end: int) -> None:
        """Face `i` needs the rows from `i` to `i + 5`, counted with the halo."""
        fx = self.fx[:, first:end]
        fluxes.over(fx.shape[1:], on=self.queue)(self.w[:, first:], fx, 0)

    def stage(self, q: Any, out: Any, weight: float, dt: ol.Array) -> None:
        faces, requests = self.fx.shape[1], self.start_exchange(q)

        self.convert(q, slice(GHOSTS, -GHOSTS))
        self.cross_faces(GHOSTS, faces - GHOSTS)
        fluxes.over(self.fy.shape[1:], on=self.queue)(self.w, self.fy, 1)

        MPI.Request.Waitall(requests)  # the queue works meanwhile

        self.convert(q, slice(GHOSTS))
        self.convert(q, slice(-GHOSTS, None))
        self.cross_faces(0, GHOSTS)
        self.cross_faces(faces - GHOSTS, faces)
        update.over(inner(q).shape[1:], on=self.queue)(
            inner(self.q), inner(q), self.fx, self.fy, inner(out), weight, dt, self.dx, self.dy
        )

    def step(self) -> None:
        fastest = rate(*inner(self.q), self.dx, self.dy).max()
        self.comm.Allreduce(MPI.IN_PLACE, fastest, MPI.MAX)
        dt = COURANT / fastest
        self.stage(self.q, self.between, 0.0, dt)
        self.stage(self.between, self.between, 0.75, dt)
        self.stage(self.between, self.q, 1 / 3, dt)


def main() -> None:
    options, world = parse_arguments(__doc__), MPI.COMM_WORLD
    if world.size > SIDE // (2 * GHOSTS):
        raise SystemExit(
            f"a slab needs {2 * GHOSTS} rows; use {SIDE // (2 * GHOSTS)} ranks or fewer"
        )
    comm, on = ol.mpi.wrap(world.Create_cart([world.size])), options.on or "host:local"
    start = quadrants(SIDE)
    slab = Slab(comm, np.array_split(start, comm.size, axis=1)[comm.rank], 1 / SIDE, 1 / SIDE, on)
    for _ in range(STEPS):
        slab.step()
    slabs = comm.gather(inner(slab.q).numpy())
    if slabs is None:
        return
    joined, whole = np.concatenate(slabs, axis=1), Solver(start, 1 / SIDE, 1 / SIDE, on)
    for _ in range(STEPS):
        whole.graph.launch()
    difference = abs(joined - inner(whole.q).numpy()).max()
    print(f"at t = {whole.t:.3f}, {comm.size} ranks and one domain differ by {difference}")
    if options.plot:
        with figure(options.plot) as axes:
            axes.imshow(joined[0].T, origin="lower", cmap="magma")


if __name__ == "__main__":
    main()
