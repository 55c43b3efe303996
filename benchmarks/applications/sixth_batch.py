"""A sixth batch of kernels from fields that the mini-apps do not cover."""

import math

import numpy as np

from applications.bodies import add, application, scratch, seeded, uniform

f32 = np.float32


def wake_data(rng, n=1200, segments=200):
    filament = rng.normal(size=(segments + 1, 3)).cumsum(0)
    return (n,), (rng.normal(size=(n, 3)) * 5, filament, rng.random(segments), np.zeros((n, 3)))


@application("a rotor's wake, by Biot-Savart", wake_data)
def wake(i, points, filament, strength, velocity):
    for k in range(len(strength)):
        ax, ay = points[i, 0] - filament[k, 0], points[i, 1] - filament[k, 1]
        az = points[i, 2] - filament[k, 2]
        bx, by = points[i, 0] - filament[k + 1, 0], points[i, 1] - filament[k + 1, 1]
        bz = points[i, 2] - filament[k + 1, 2]
        a, b = math.sqrt(ax * ax + ay * ay + az * az), math.sqrt(bx * bx + by * by + bz * bz)
        scale = strength[k] * (a + b) / (a * b * (a * b + ax * bx + ay * by + az * bz) + 1e-6)
        velocity[i, 0] += scale * (ay * bz - az * by)
        velocity[i, 1] += scale * (az * bx - ax * bz)
        velocity[i, 2] += scale * (ax * by - ay * bx)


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


def register_data(rng, qubits=18):
    amplitudes = rng.normal(size=(1 << qubits, 2)).view(np.complex128)[:, 0]
    gate = np.linalg.qr(rng.normal(size=(2, 2, 2)).view(np.complex128)[..., 0]).Q
    return (1 << qubits - 1,), (amplitudes, gate, 7)


@application("a gate on a quantum register", register_data)
def qubit_gate(pair, amplitudes, gate, target):
    low = (pair >> target << target + 1) | (pair & (1 << target) - 1)
    high = low | 1 << target
    zero, one = amplitudes[low], amplitudes[high]
    amplitudes[low] = gate[0, 0] * zero + gate[0, 1] * one
    amplitudes[high] = gate[1, 0] * zero + gate[1, 1] * one


def survey_data(rng, n=150, prisms=12):
    corners = rng.uniform((0, 0, 1), (n, n, 9), (prisms, 3))
    return (n, n), (corners, rng.uniform(1, 5, prisms), np.zeros((n, n)))


@application("the gravity of buried prisms", survey_data)
def anomaly(i, j, corners, density, gravity):
    total = 0.0
    for prism in range(len(density)):
        for corner in range(4):
            x = corners[prism, 0] + 3 * (corner & 1) - i
            y = corners[prism, 1] + 3 * (corner >> 1) - j
            z = corners[prism, 2]
            r = math.sqrt(x * x + y * y + z * z)
            term = z * math.atan(x * y / (z * r)) - x * math.log(r + y) - y * math.log(r + x)
            total += density[prism] * (term if corner in (0, 3) else -term)
    gravity[i, j] = total


def counter_data(rng, n=4000):
    return (n,), (rng.uniform(0.5, 0.95, n), 60, np.zeros(n), np.zeros(50, np.int64))


@application("waiting in a queue", counter_data)
def waiting(i, load, customers, mean_wait, longest_waits):
    state, wait, total, longest = seeded(i), 0.0, 0.0, 0.0
    for _ in range(customers):
        state, service = uniform(state)
        state, arrival = uniform(state)
        wait = max(wait - load[i] * math.log(1 - service) + math.log(1 - arrival), 0.0)
        total, longest = total + wait, max(longest, wait)
    mean_wait[i] = total / customers
    add(longest_waits, min(int(longest), len(longest_waits) - 1), 1)


def satellite_data(rng, n=500):
    red, infrared = rng.integers(1, 10_000, (2, n, n), np.uint16)
    return (n, n), (red, infrared, rng.integers(0, 16, (n, n), np.uint8), np.zeros((n, n), f32))


@application("vegetation under clouds", satellite_data)
def vegetation(i, j, red, infrared, quality, index):
    if quality[i, j] & 0b1010 == 0b1010:
        index[i, j] = math.nan
    else:
        r, n = f32(red[i, j]) * f32(1e-4), f32(infrared[i, j]) * f32(1e-4)
        index[i, j] = f32(2.5) * (n - r) / (n + f32(2.4) * r + f32(1))


def motif_data(rng, n=150_000, length=12):
    return (n,), (
        rng.integers(0, 4, n + length, np.uint8),
        rng.normal(size=(length, 4)),
        np.zeros(n),
    )


@application("scanning DNA for a motif", motif_data)
def motif(i, bases, weights, score):
    forward = backward = 0.0
    for k in range(len(weights)):
        forward += weights[k, bases[i + k]]
        backward += weights[len(weights) - 1 - k, 3 - bases[i + k]]
    score[i] = max(forward, backward)


ORDER, LAGS = 8, 9


def speech_data(rng, n=1500, samples=160):
    return (n,), (rng.normal(size=(n, samples)), np.zeros((n, ORDER)))


@application("linear prediction of speech", speech_data)
def prediction(frame, signal, coefficients):
    lagged, earlier = scratch(LAGS), scratch(ORDER)
    for lag in range(LAGS):
        total = 0.0
        for t in range(lag, signal.shape[1]):
            total += signal[frame, t] * signal[frame, t - lag]
        lagged[lag] = total
    error = lagged[0]
    for m in range(ORDER):
        rest = lagged[m + 1]
        for k in range(m):
            earlier[k] = coefficients[frame, k]
            rest -= earlier[k] * lagged[m - k]
        coefficients[frame, m] = reflection = rest / error
        for k in range(m):
            coefficients[frame, k] = earlier[k] - reflection * earlier[m - 1 - k]
        error *= 1 - reflection**2


def ocean_data(rng, levels=30, n=80):
    water = rng.uniform(0, 28, (levels, n, n)), rng.uniform(33, 37, (levels, n, n))
    floor = rng.integers(0, levels, (n // 8, n // 8)).repeat(8, 0).repeat(8, 1)
    return (n, n), (*water, floor, rng.uniform(5, 200, levels), np.zeros((levels, n, n)))


@application("pressure in an ocean", ocean_data)
def ocean(i, j, temperature, salinity, floor, thickness, pressure):
    above = 0.0
    for level in range(floor[i, j]):
        t, s = temperature[level, i, j], salinity[level, i, j]
        pure = 999.84 + t * (6.79e-2 + t * (-9.1e-3 + t * 1e-4))
        density = pure + s * (0.824 - 4.09e-3 * t + 7.6e-5 * t * t - 5.7e-3 * math.sqrt(s))
        weight = 9.81 * density * thickness[level] / (1 - above / 2.2e9)
        pressure[level, i, j] = above + weight / 2
        above += weight


def mesh_data(rng, n=60_000):
    corners = np.arange(n)[:, None] // 2 + rng.integers(0, 60, (n, 3))
    shape = rng.normal(size=(n // 2 + 60, 3)).astype(f32), corners.astype(np.int32)
    return (n,), (*shape, np.zeros_like(shape[0]))


@application("normals of a mesh", mesh_data)
def normals(face, positions, corners, summed):
    a, b, c = corners[face, 0], corners[face, 1], corners[face, 2]
    for axis in range(3):
        p, q = (axis + 1) % 3, (axis + 2) % 3
        area = (positions[b, p] - positions[a, p]) * (positions[c, q] - positions[a, q])
        area -= (positions[b, q] - positions[a, q]) * (positions[c, p] - positions[a, p])
        for corner in range(3):
            add(summed, (corners[face, corner], axis), area)
