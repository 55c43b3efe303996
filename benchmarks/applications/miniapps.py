"""Fifteen kernels of the kinds that simulation codes have."""

import math

import numpy as np

from applications.bodies import add, application, scratch, seeded, uniform

CX = (0, 1, 0, -1, 0, 1, -1, -1, 1)
CY = (0, 0, 1, 0, -1, 1, 1, -1, -1)
OPPOSITE = (0, 3, 4, 1, 2, 7, 8, 5, 6)
WEIGHT = (4 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 9, 1 / 36, 1 / 36, 1 / 36, 1 / 36)


def lbm_data(rng, n=384):
    f = np.array(WEIGHT)[:, None, None] * (1 + 0.1 * rng.random((9, n, n)))
    return (n, n), (f, np.zeros_like(f), rng.random((n, n)) < 0.02, 1.6)


@application("lattice Boltzmann, D2Q9", lbm_data)
def lbm_d2q9(y, x, src, dst, solid, omega):
    ny, nx = solid.shape
    f = scratch(9)
    rho = ux = uy = 0.0
    for q in range(9):
        f[q] = src[q, (y - CY[q]) % ny, (x - CX[q]) % nx]
        rho += f[q]
        ux += CX[q] * f[q]
        uy += CY[q] * f[q]
    if solid[y, x]:
        for q in range(9):
            dst[q, y, x] = f[OPPOSITE[q]]
    else:
        ux /= rho
        uy /= rho
        for q in range(9):
            cu = 3.0 * (CX[q] * ux + CY[q] * uy)
            eq = WEIGHT[q] * rho * (1.0 + cu + 0.5 * cu * cu - 1.5 * (ux * ux + uy * uy))
            dst[q, y, x] = f[q] + omega * (eq - f[q])


def xs_data(rng, n=20_000, nuclides=68, points=2000):
    grid = rng.random((nuclides, points, 6))
    grid[:, :, 0] = np.sort(grid[:, :, 0], axis=1)
    counts = np.array([34, 5, 4, 4, 27, 21, 21, 21, 21, 21, 9, 9], np.int32)
    members = rng.integers(nuclides, size=(12, 34), dtype=np.int32)
    materials = rng.integers(12, size=n, dtype=np.int32)
    return (n,), (
        rng.random(n),
        materials,
        counts,
        members,
        rng.random((12, 34)),
        grid,
        np.zeros((n, 5)),
    )


@application("cross-section lookup", xs_data)
def xs_lookup(i, energy, material, counts, members, density, grid, out):
    e, m = energy[i], material[i]
    macro = scratch(5)
    for c in range(5):
        macro[c] = 0.0
    for j in range(counts[m]):
        table = grid[members[m, j]]
        low, high = 0, table.shape[0] - 1
        while high - low > 1:
            middle = (low + high) // 2
            if table[middle, 0] > e:
                high = middle
            else:
                low = middle
        t = (table[high, 0] - e) / (table[high, 0] - table[low, 0])
        for c in range(5):
            macro[c] += density[m, j] * (
                table[high, c + 1] - t * (table[high, c + 1] - table[low, c + 1])
            )
    for c in range(5):
        out[i, c] = macro[c]


def dock_data(rng, poses=256):
    def atoms(n, spread):
        table = rng.random((n, 6), np.float32)
        table[:, :3] = (table[:, :3] - 0.5) * spread
        table[:, 3] += 1
        table[:, 4:] -= 0.5
        return table

    return (poses,), (
        rng.random((6, poses), np.float32),
        atoms(26, 8),
        atoms(900, 30),
        np.zeros(poses, np.float32),
    )


@application("docking energy, float32", dock_data)
def docking(p, poses, ligand, protein, out):
    sa, ca = math.sin(poses[0, p]), math.cos(poses[0, p])
    sb, cb = math.sin(poses[1, p]), math.cos(poses[1, p])
    one, total = np.float32(1), np.float32(0)
    for a in range(ligand.shape[0]):
        u = ca * ligand[a, 0] - sa * ligand[a, 1]
        y = sa * ligand[a, 0] + ca * ligand[a, 1] + poses[4, p]
        x = cb * u + sb * ligand[a, 2] + poses[3, p]
        z = cb * ligand[a, 2] - sb * u + poses[5, p]
        for b in range(protein.shape[0]):
            dx, dy, dz = x - protein[b, 0], y - protein[b, 1], z - protein[b, 2]
            r = math.sqrt(dx * dx + dy * dy + dz * dz)
            contact = ligand[a, 3] + protein[b, 3]
            gap = r - contact
            if gap < 0:
                total += np.float32(76) * (one - r / contact)
            if gap < 4:
                fade = one if gap < 0 else one - gap * np.float32(0.25)
                total += np.float32(45) * ligand[a, 4] * protein[b, 4] * fade
                if ligand[a, 5] < 0 or protein[b, 5] < 0:
                    total += (ligand[a, 5] + protein[b, 5]) * fade
    out[p] = total


FACES = ((0, 1, 2, 3), (0, 4, 5, 1), (1, 5, 6, 2), (2, 6, 7, 3), (3, 7, 4, 0), (4, 7, 6, 5))


def hex_data(rng, n=36):
    ids = np.arange((n + 1) ** 3, dtype=np.int32).reshape((n + 1,) * 3)
    ring = ((0, 0), (0, 1), (1, 1), (1, 0))
    corners = [ids[k : k + n, j : j + n, i : i + n].ravel() for k in (0, 1) for j, i in ring]
    x, y, z = np.indices(ids.shape).reshape(3, -1) + 0.2 * rng.random((3, ids.size))
    return (n**3,), (np.stack(corners, 1), x, y, z, rng.random(n**3), np.zeros((n**3, 8, 3)))


@application("forces on hexahedra", hex_data)
def hex_forces(e, nodes, x, y, z, pressure, force):
    px, py, pz, normal = scratch(8), scratch(8), scratch(8), scratch(24)
    for k in range(8):
        node = nodes[e, k]
        px[k], py[k], pz[k] = x[node], y[node], z[node]
    for k in range(24):
        normal[k] = 0.0
    for face in range(6):
        a, b, c, d = FACES[face]
        ux, uy, uz = px[c] - px[a], py[c] - py[a], pz[c] - pz[a]
        vx, vy, vz = px[d] - px[b], py[d] - py[b], pz[d] - pz[b]
        for k in (a, b, c, d):
            normal[3 * k] += 0.125 * (uy * vz - uz * vy)
            normal[3 * k + 1] += 0.125 * (uz * vx - ux * vz)
            normal[3 * k + 2] += 0.125 * (ux * vy - uy * vx)
    for k in range(8):
        for axis in range(3):
            force[e, k, axis] = -pressure[e] * normal[3 * k + axis]


def deposit_data(rng, n=300_000, cells=32):
    x, y, z = rng.random((3, n)) * cells
    return (n,), (x, y, z, rng.random(n), np.zeros((cells + 1,) * 3))


@application("particle-in-cell deposit", deposit_data)
def pic_deposit(p, x, y, z, charge, rho):
    i, j, k = int(x[p]), int(y[p]), int(z[p])
    fx, fy, fz = x[p] - i, y[p] - j, z[p] - k
    for a in range(2):
        for b in range(2):
            for c in range(2):
                w = (fx if a else 1 - fx) * (fy if b else 1 - fy) * (fz if c else 1 - fz)
                add(rho, (i + a, j + b, k + c), w * charge[p])


def push_data(rng, n=200_000, cells=64):
    return (n,), (
        rng.random((n, 3)) * cells,
        rng.normal(size=(n, 3)),
        rng.normal(size=(cells + 1, cells + 1, 6)),
        0.05,
    )


def bilinear(field, i, j, fx, fy, c):
    low = field[i, j, c] * (1 - fy) + field[i, j + 1, c] * fy
    return low * (1 - fx) + (field[i + 1, j, c] * (1 - fy) + field[i + 1, j + 1, c] * fy) * fx


@application("particle-in-cell push", push_data)
def pic_push(p, x, u, field, dt):
    i, j = int(x[p, 0]), int(x[p, 1])
    fx, fy, h = x[p, 0] - i, x[p, 1] - j, 0.5 * dt
    ex, ey, ez = (
        bilinear(field, i, j, fx, fy, 0),
        bilinear(field, i, j, fx, fy, 1),
        bilinear(field, i, j, fx, fy, 2),
    )
    bx, by, bz = (
        bilinear(field, i, j, fx, fy, 3),
        bilinear(field, i, j, fx, fy, 4),
        bilinear(field, i, j, fx, fy, 5),
    )
    ux, uy, uz = u[p, 0] + h * ex, u[p, 1] + h * ey, u[p, 2] + h * ez
    g = h / math.sqrt(1 + ux * ux + uy * uy + uz * uz)
    tx, ty, tz = g * bx, g * by, g * bz
    s = 2 / (1 + tx * tx + ty * ty + tz * tz)
    wx, wy, wz = ux + uy * tz - uz * ty, uy + uz * tx - ux * tz, uz + ux * ty - uy * tx
    u[p, 0] = ux + s * (wy * tz - wz * ty) + h * ex
    u[p, 1] = uy + s * (wz * tx - wx * tz) + h * ey
    u[p, 2] = uz + s * (wx * ty - wy * tx) + h * ez
    for axis in range(3):
        x[p, axis] = (x[p, axis] + dt * u[p, axis]) % (field.shape[0] - 1)


def lj_data(rng, side=20, cells=8):
    box = side * 1.06
    x = (
        np.indices((side,) * 3).reshape(3, -1).T + 0.5 + 0.3 * (rng.random((side**3, 3)) - 0.5)
    ) * 1.06
    cell = np.ravel_multi_index((x * cells / box).astype(int).T, (cells,) * 3)
    order = np.argsort(cell, kind="stable")
    start = np.searchsorted(cell[order], np.arange(cells**3 + 1)).astype(np.int32)
    return (len(x),), (np.ascontiguousarray(x[order]), start, cells, box, np.zeros(x.shape))


@application("Lennard-Jones with cell lists", lj_data)
def lennard_jones(i, x, start, cells, box, force):
    xi, yi, zi = x[i, 0], x[i, 1], x[i, 2]
    cx, cy, cz = int(xi * cells / box), int(yi * cells / box), int(zi * cells / box)
    fx = fy = fz = 0.0
    for a in range(cx - 1, cx + 2):
        for b in range(cy - 1, cy + 2):
            for c in range(cz - 1, cz + 2):
                cell = ((a % cells) * cells + b % cells) * cells + c % cells
                sx, sy, sz = (a // cells) * box, (b // cells) * box, (c // cells) * box
                for j in range(start[cell], start[cell + 1]):
                    dx, dy, dz = xi - x[j, 0] - sx, yi - x[j, 1] - sy, zi - x[j, 2] - sz
                    r2 = dx * dx + dy * dy + dz * dz
                    if r2 < 6.25 and j != i:
                        inverse = 1 / r2
                        sixth = inverse * inverse * inverse
                        f = 48 * sixth * (sixth - 0.5) * inverse
                        fx += f * dx
                        fy += f * dy
                        fz += f * dz
    force[i, 0], force[i, 1], force[i, 2] = fx, fy, fz


LAPLACE = (-205 / 72, 8 / 5, -1 / 5, 8 / 315, -1 / 560)


def wave_data(rng, n=96):
    return (n, n, n), tuple(rng.random((3, n + 8, n + 8, n + 8)))


@application("25-point wave equation", wave_data)
def wave_25pt(a, b, c, now, before, speed):
    i, j, k = a + 4, b + 4, c + 4
    total = 3 * LAPLACE[0] * now[i, j, k]
    for r in range(1, 5):
        total += LAPLACE[r] * (
            now[i - r, j, k]
            + now[i + r, j, k]
            + now[i, j - r, k]
            + now[i, j + r, k]
            + now[i, j, k - r]
            + now[i, j, k + r]
        )
    before[i, j, k] = 2 * now[i, j, k] - before[i, j, k] + speed[i, j, k] * total


def trace_data(rng, n=128):
    spheres = rng.random((16, 5)) * (6, 3, 4, 0.6, 0.6) + (-3, -1, 3, 0.3, 0.3)
    spheres[0] = 0, -101, 4, 100, 0.7
    return (n, n), (spheres, 4, np.zeros((n, n)))


@application("path tracer", trace_data)
def path_tracer(row, column, spheres, samples, image):
    state, light = seeded(row * image.shape[1] + column), 0.0
    for _ in range(samples):
        ox = oy = oz = 0.0
        dx, dy, dz, weight = column / image.shape[1] - 0.5, 0.5 - row / image.shape[0], 0.7, 1.0
        for _bounce in range(6):
            norm = 1 / math.sqrt(dx * dx + dy * dy + dz * dz)
            dx, dy, dz = dx * norm, dy * norm, dz * norm
            nearest, hit = 1e30, -1
            for s in range(spheres.shape[0]):
                lx, ly, lz = spheres[s, 0] - ox, spheres[s, 1] - oy, spheres[s, 2] - oz
                b = lx * dx + ly * dy + lz * dz
                square = b * b - (lx * lx + ly * ly + lz * lz) + spheres[s, 3] ** 2
                if square > 0:
                    t = b - math.sqrt(square)
                    if 1e-4 < t < nearest:
                        nearest, hit = t, s
            if hit < 0:
                light += weight * (0.6 + 0.4 * dy)
                break
            ox, oy, oz = ox + nearest * dx, oy + nearest * dy, oz + nearest * dz
            state, u = uniform(state)
            state, v = uniform(state)
            ring, radius = 2 * math.sqrt(u - u * u), spheres[hit, 3]
            dx = (ox - spheres[hit, 0]) / radius + ring * math.cos(2 * math.pi * v)
            dy = (oy - spheres[hit, 1]) / radius + ring * math.sin(2 * math.pi * v)
            dz = (oz - spheres[hit, 2]) / radius + 1 - 2 * u
            weight *= spheres[hit, 4]
    image[row, column] = light / samples


def van_der_pol(x, v, mu):
    return v, mu * (1 - x * x) * v - x


def ode_data(rng, n=512):
    return (n,), (rng.random(n) * 8 + 0.2, 10.0, np.zeros((n, 2)))


@application("adaptive Runge-Kutta", ode_data)
def ode_ensemble(i, mu, end, out):
    x, v, t, h = 2.0, 0.0, 0.0, 1e-3
    a1, b1 = van_der_pol(x, v, mu[i])
    while t < end:
        h = min(h, end - t)
        a2, b2 = van_der_pol(x + 0.5 * h * a1, v + 0.5 * h * b1, mu[i])
        a3, b3 = van_der_pol(x + 0.75 * h * a2, v + 0.75 * h * b2, mu[i])
        nx, nv = x + h * (2 * a1 + 3 * a2 + 4 * a3) / 9, v + h * (2 * b1 + 3 * b2 + 4 * b3) / 9
        a4, b4 = van_der_pol(nx, nv, mu[i])
        error = (
            h
            / 72e-7
            * max(abs(6 * a2 - 5 * a1 + 8 * a3 - 9 * a4), abs(6 * b2 - 5 * b1 + 8 * b3 - 9 * b4))
        )
        if error <= 1:
            x, v, t, a1, b1 = nx, nv, t + h, a4, b4
        h *= min(4.0, max(0.2, 0.9 * (error + 1e-12) ** (-1 / 3)))
    out[i, 0], out[i, 1] = x, v


def align_data(rng, pairs=256, length=150):
    a, b = rng.integers(20, size=(2, pairs, length), dtype=np.uint8)
    scores = (rng.integers(-3, 1, (20, 20)) + 6 * np.eye(20)).astype(np.int32)
    return (pairs,), (
        a,
        b,
        scores,
        np.zeros((pairs, length + 1), np.int32),
        np.zeros(pairs, np.int32),
    )


@application("Smith-Waterman", align_data)
def smith_waterman(p, a, b, scores, rows, out):
    row, best = rows[p], 0
    for j in range(b.shape[1] + 1):
        row[j] = 0
    for i in range(a.shape[1]):
        diagonal = left = 0
        for j in range(b.shape[1]):
            up = row[j + 1]
            left = max(0, diagonal + scores[a[p, i], b[p, j]], up - 2, left - 2)
            row[j + 1] = left
            diagonal = up
            best = max(best, left)
    out[p] = best


def bfs_data(rng, n=200_000):
    start = np.concatenate([[0], np.minimum(rng.zipf(1.8, n) + 3, 2000).cumsum()])
    level = np.where(rng.random(n) < 0.05, 3, -1).astype(np.int32)
    return (n,), (
        start,
        rng.integers(n, size=start[-1], dtype=np.int32),
        level,
        3,
        np.full(n, -1, np.int32),
    )


@application("a level of breadth-first search", bfs_data)
def bfs_level(v, start, edges, level, depth, parent):
    if level[v] < 0:
        for e in range(start[v], start[v + 1]):
            if level[edges[e]] == depth:
                parent[v] = edges[e]
                break


def thomas_data(rng, systems=2048, n=256):
    low, diagonal, high, x = rng.random((4, systems, n))
    return (systems,), (low, diagonal + 3, high, x)


@application("tridiagonal systems", thomas_data)
def tridiagonal(s, low, diagonal, high, x):
    n, c = x.shape[1], scratch(256)
    c[0] = high[s, 0] / diagonal[s, 0]
    x[s, 0] /= diagonal[s, 0]
    for k in range(1, n):
        pivot = 1 / (diagonal[s, k] - low[s, k] * c[k - 1])
        c[k] = high[s, k] * pivot
        x[s, k] = (x[s, k] - low[s, k] * x[s, k - 1]) * pivot
    for k in range(n - 2, -1, -1):
        x[s, k] -= c[k] * x[s, k + 1]


def slab_data(rng, n=50_000):
    return (n,), (5.0, 0.9, np.zeros(n, np.int32))


@application("Monte Carlo transport", slab_data)
def monte_carlo(i, thickness, albedo, fate):
    state, depth, cosine, collisions = seeded(i), 0.0, 1.0, 0
    while True:
        state, u = uniform(state)
        depth -= cosine * math.log(1 - u)
        state, u = uniform(state)
        if depth < 0 or depth > thickness or u > albedo:
            break
        state, u = uniform(state)
        cosine = 2 * u - 1
        collisions += 1
    fate[i] = collisions


def particle_data(rng, n=300_000):
    return (n,), (
        rng.random((n, 3)),
        rng.normal(size=(n, 3)),
        rng.normal(size=(n, 3)),
        rng.random(n) + 1,
        0.01,
    )


@application("(n, 3) particles in a box", particle_data)
def aos_particles(i, x, v, force, mass, dt):
    for axis in range(x.shape[1]):
        v[i, axis] += dt * force[i, axis] / mass[i]
        x[i, axis] += dt * v[i, axis]
        if x[i, axis] < 0 or x[i, axis] > 1:
            v[i, axis] = -v[i, axis]
