"""Long formulas and small matrices, for each element."""

import math

import numpy as np

from applications.bodies import application, scratch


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


def flame_data(rng, n=4000, species=9, reactions=24):
    taking_part = rng.integers(0, species, (reactions, 4))
    arrhenius = rng.uniform((1, -1, 500), (9, 1, 9000), (reactions, 3))
    state = rng.uniform(900, 2400, n), rng.random((n, species))
    return (n,), (*state, taking_part, arrhenius, np.zeros((n, species)))


@application("rates of combustion", flame_data)
def combustion(cell, temperature, concentration, taking_part, arrhenius, production):
    log_t = math.log(temperature[cell])
    for species in range(production.shape[1]):
        production[cell, species] = 0.0
    for r in range(len(arrhenius)):
        exponent = arrhenius[r, 1] * log_t - arrhenius[r, 2] / temperature[cell]
        rate = arrhenius[r, 0] * math.exp(exponent)
        rate *= concentration[cell, taking_part[r, 0]] * concentration[cell, taking_part[r, 1]]
        for k in range(4):
            production[cell, taking_part[r, k]] += rate if k >= 2 else -rate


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


def coating_data(rng, n=4000, layers=12):
    stack = rng.uniform(1.3, 2.4, layers), rng.uniform(50, 150, layers)
    return (n,), (np.linspace(400, 800, n), *stack, np.zeros(n))


@application("reflection from thin films", coating_data)
def coating(i, wavelength, refraction, thickness, reflectance):
    electric, magnetic = 1 + 0j, 1.52 + 0j
    for layer in range(len(thickness)):
        phase = 2 * math.pi * refraction[layer] * thickness[layer] / wavelength[i]
        c, s = math.cos(phase), 1j * math.sin(phase)
        electric, magnetic = (
            c * electric + s * magnetic / refraction[layer],
            s * refraction[layer] * electric + c * magnetic,
        )
    reflectance[i] = abs((electric - magnetic) / (electric + magnetic)) ** 2


def geoid_data(rng, n=3000, degree=16):
    terms = rng.normal(size=(2, degree, degree)) * 10.0 ** -np.arange(degree)
    return (n,), (rng.uniform(-1.5, 1.5, n), rng.uniform(-3, 3, n), *terms, np.zeros(n))


@application("spherical harmonics", geoid_data)
def harmonics(i, latitude, longitude, cosines, sines, potential):
    x, across = math.sin(latitude[i]), math.cos(latitude[i])
    diagonal, total = 1.0, 0.0
    for m in range(len(cosines)):
        c, s = math.cos(m * longitude[i]), math.sin(m * longitude[i])
        before, legendre = 0.0, diagonal
        for n in range(m, len(cosines)):
            total += legendre * (cosines[n, m] * c + sines[n, m] * s)
            following = ((2 * n + 1) * x * legendre - (n + m) * before) / (n - m + 1)
            before, legendre = legendre, following
        diagonal *= (2 * m + 1) * across
    potential[i] = total


def neuron_data(rng, n=4000):
    state = np.tile([-65, 0.05, 0.6, 0.32], (n, 1))
    return (n,), (state, rng.uniform(0, 15, n), 0.02, 20, np.zeros(n, np.int32))


@application("Hodgkin-Huxley neurons", neuron_data)
def neurons(i, state, current, dt, steps, spikes):
    v, m, h, n = state[i, 0], state[i, 1], state[i, 2], state[i, 3]
    for _ in range(steps):
        opening = 0.1 * (v + 40) / (1 - math.exp(-(v + 40) / 10))
        m += dt * (opening * (1 - m) - 4 * math.exp(-(v + 65) / 18) * m)
        h += dt * (0.07 * math.exp(-(v + 65) / 20) * (1 - h) - h / (1 + math.exp(-(v + 35) / 10)))
        opening = 0.01 * (v + 55) / (1 - math.exp(-(v + 55) / 10))
        n += dt * (opening * (1 - n) - 0.125 * math.exp(-(v + 65) / 80) * n)
        leaving = 120 * m**3 * h * (v - 50) + 36 * n**4 * (v + 77) + 0.3 * (v + 54.4)
        before, v = v, v + dt * (current[i] - leaving)
        if before < 0 <= v:
            spikes[i] += 1
    state[i, 0], state[i, 1], state[i, 2], state[i, 3] = v, m, h, n


def mixture_data(rng, n=15_000, k=6, d=4):
    components = rng.normal(size=(k, d)), rng.uniform(0.5, 2, (k, d)), np.log(rng.random(k))
    return (n,), (rng.normal(size=(n, d)), *components, np.zeros((n, k)))


@application("a Gaussian mixture's E step", mixture_data)
def responsibilities(i, points, means, precisions, priors, out):
    largest = -math.inf
    for k in range(len(means)):
        score = priors[k]
        for d in range(points.shape[1]):
            score -= 0.5 * precisions[k, d] * (points[i, d] - means[k, d]) ** 2
        out[i, k] = score
        largest = max(largest, score)
    total = 0.0
    for k in range(len(means)):
        out[i, k] = math.exp(out[i, k] - largest)
        total += out[i, k]
    for k in range(len(means)):
        out[i, k] /= total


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


def tensor_data(rng, n=10_000):
    halves = rng.normal(size=(n, 3, 3))
    return (n,), (halves + halves.transpose(0, 2, 1), np.zeros((n, 3)))


@application("principal stresses, by Jacobi", tensor_data)
def principal_stresses(i, stress, principal):
    a = scratch(9)
    for k in range(9):
        a[k] = stress[i, k // 3, k % 3]
    for _ in range(10):
        if abs(a[1]) + abs(a[2]) + abs(a[5]) < 1e-12:
            break
        for p in range(2):
            for q in range(p + 1, 3):
                if abs(a[3 * p + q]) > 1e-15:
                    theta = (a[4 * q] - a[4 * p]) / (2 * a[3 * p + q])
                    t = math.copysign(1.0, theta) / (abs(theta) + math.sqrt(theta * theta + 1))
                    c = 1 / math.sqrt(t * t + 1)
                    for k in range(3):
                        u, v = a[3 * k + p], a[3 * k + q]
                        a[3 * k + p], a[3 * k + q] = c * (u - t * v), c * (t * u + v)
                    for k in range(3):
                        u, v = a[3 * p + k], a[3 * q + k]
                        a[3 * p + k], a[3 * q + k] = c * (u - t * v), c * (t * u + v)
    for k in range(3):
        principal[i, k] = a[4 * k]
