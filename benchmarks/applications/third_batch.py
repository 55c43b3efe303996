"""A third batch of kernels from fields that the mini-apps do not cover."""

import math

import numpy as np

from applications.bodies import add, application, scratch, seeded, uniform

f32 = np.float32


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


def terrain_data(rng, n=500):
    height = rng.normal(size=(n, n)).cumsum(0).cumsum(1).astype(f32)
    return (n, n), (height, np.zeros((n, n), np.int8))


@application("directions of drainage", terrain_data)
def drainage(i, j, height, direction):
    steepest, way = 0.0, -1
    for di in range(-1, 2):
        for dj in range(-1, 2):
            row, column = i + di, j + dj
            if (di or dj) and 0 <= row < height.shape[0] and 0 <= column < height.shape[1]:
                slope = np.float64(height[i, j] - height[row, column]) / math.sqrt(di**2 + dj**2)
                if slope > steepest:
                    steepest, way = slope, 3 * di + dj + 4
    direction[i, j] = way


def packet_data(rng, n=6000):
    table = np.arange(256, dtype=np.uint32)
    for _ in range(8):
        table = np.where(table & 1, table >> 1 ^ np.uint32(0xEDB88320), table >> 1)
    start = np.cumsum([0, *rng.integers(40, 200, n)])
    payload = rng.integers(0, 256, start[-1], np.uint8)
    return (n,), (start, payload, table, np.zeros(n, np.uint32))


@application("checksums of packets", packet_data)
def checksums(packet, start, payload, table, out):
    crc = np.uint32(0xFFFFFFFF)
    for at in range(start[packet], start[packet + 1]):
        crc = np.uint32(table[(crc ^ payload[at]) & 0xFF] ^ (crc >> 8))
    out[packet] = crc ^ np.uint32(0xFFFFFFFF)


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


def survey_data(rng, depth=64, width=128, traces=96, samples=1000):
    shots, receivers = rng.uniform(0, width, (2, traces)).astype(f32)
    recorded = rng.normal(size=(traces, samples)).astype(f32)
    return (depth, width), (recorded, shots, receivers, f32(3.1), np.zeros((depth, width), f32))


@application("Kirchhoff migration", survey_data)
def migrate(z, x, recorded, shots, receivers, slowness, image):
    total, down = f32(0), f32(z * z)
    for trace in range(len(recorded)):
        there = math.sqrt((f32(x) - shots[trace]) ** 2 + down)
        back = math.sqrt((f32(x) - receivers[trace]) ** 2 + down)
        sample = int((there + back) * slowness)
        if sample < recorded.shape[1]:
            total += recorded[trace, sample] * f32(z) / (there + back + f32(1))
    image[z, x] = total


def border_data(rng, n=20_000, corners=40):
    angle, radius = np.sort(rng.uniform(0, 2 * math.pi, corners)), rng.uniform(0.4, 1, corners)
    polygon = np.column_stack([radius * np.cos(angle), radius * np.sin(angle)])
    return (n,), (rng.uniform(-1, 1, (n, 2)), polygon, np.zeros(n, np.bool_))


@application("points in a polygon", border_data)
def inside(i, points, polygon, is_inside):
    x, y, is_odd, last = points[i, 0], points[i, 1], False, len(polygon) - 1
    for k in range(len(polygon)):
        x0, y0, x1, y1 = polygon[last, 0], polygon[last, 1], polygon[k, 0], polygon[k, 1]
        if (y0 > y) != (y1 > y) and x < x0 + (y - y0) * (x1 - x0) / (y1 - y0):
            is_odd = not is_odd
        last = k
    is_inside[i] = is_odd


def genotype_data(rng, n=1500, people=400, window=8):
    genotypes = rng.choice(np.array([-1, 0, 1, 2], np.int8), (n + window, people))
    return (n,), (genotypes, np.zeros((n, window)))


@application("linkage of genetic variants", genotype_data)
def linkage(variant, genotypes, correlation):
    for lag in range(correlation.shape[1]):
        count = sum_a = sum_b = sum_aa = sum_bb = sum_ab = 0
        for person in range(genotypes.shape[1]):
            a = np.int64(genotypes[variant, person])
            b = np.int64(genotypes[variant + lag + 1, person])
            if a >= 0 and b >= 0:
                count += 1
                sum_a, sum_b = sum_a + a, sum_b + b
                sum_aa, sum_bb, sum_ab = sum_aa + a * a, sum_bb + b * b, sum_ab + a * b
        spread = (count * sum_aa - sum_a**2) * (count * sum_bb - sum_b**2)
        correlation[variant, lag] = (count * sum_ab - sum_a * sum_b) ** 2 / spread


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
