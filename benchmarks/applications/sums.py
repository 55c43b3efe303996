"""Each work-item goes through a whole set of sources."""

import math

import numpy as np

from applications.bodies import application, scratch

f32 = np.float32


def fingerprint_data(rng, n=400, words=16):
    queries, library = rng.integers(0, 1 << 62, (2, n, words))
    return (n, n), (queries, library, np.zeros((n, n), f32))


def ones_in(word):
    word -= (word >> 1) & 0x5555555555555555
    word = (word & 0x3333333333333333) + ((word >> 2) & 0x3333333333333333)
    return ((word + (word >> 4)) & 0x0F0F0F0F0F0F0F0F) * 0x0101010101010101 >> 56 & 0xFF


@application("Tanimoto similarity of molecules", fingerprint_data)
def tanimoto(i, j, queries, library, similarity):
    both = either = 0
    for word in range(queries.shape[1]):
        both += ones_in(queries[i, word] & library[j, word])
        either += ones_in(queries[i, word] | library[j, word])
    similarity[i, j] = both / either


def climate_data(rng, years=40, n=60):
    return (n, n), (rng.normal(size=(years, n, n)).astype(f32), np.zeros((n, n)))


@application("Mann-Kendall tests of trends", climate_data)
def trends(i, j, series, score):
    years, rises = len(series), 0
    for first in range(years - 1):
        for later in range(first + 1, years):
            if series[later, i, j] > series[first, i, j]:
                rises += 1
            elif series[later, i, j] < series[first, i, j]:
                rises -= 1
    score[i, j] = rises / math.sqrt(years * (years - 1) * (2 * years + 5) / 18)


def sinogram_data(rng, n=128, views=90):
    angles = np.linspace(0, math.pi, views, dtype=f32)
    return (n, n), (
        rng.random((views, n), f32),
        np.cos(angles),
        np.sin(angles),
        np.zeros((n, n), f32),
    )


@application("tomographic back-projection", sinogram_data)
def backprojection(row, column, sinogram, cosine, sine, image):
    centre = f32(len(image) / 2)
    x, y, total = f32(column) - centre, f32(row) - centre, f32(0)
    for view in range(len(sinogram)):
        t = x * cosine[view] + y * sine[view] + centre
        cell = math.floor(t)
        if 0 <= cell < sinogram.shape[1] - 1:
            share = t - f32(cell)
            total += sinogram[view, cell] * (f32(1) - share) + sinogram[view, cell + 1] * share
    image[row, column] = total


def light_curve_data(rng, n=1000, observations=150):
    times = np.sort(rng.uniform(0, 300, observations))
    return (n,), (times, rng.normal(size=observations), np.linspace(0.1, 9, n), np.zeros(n))


@application("a Lomb-Scargle periodogram", light_curve_data)
def periodogram(i, times, flux, frequencies, power):
    yc = ys = cc = ss = cs = 0.0
    for k in range(len(times)):
        c, s = math.cos(frequencies[i] * times[k]), math.sin(frequencies[i] * times[k])
        yc, ys = yc + flux[k] * c, ys + flux[k] * s
        cc, ss, cs = cc + c * c, ss + s * s, cs + c * s
    power[i] = (ss * yc**2 + cc * ys**2 - 2 * cs * yc * ys) / (2 * (cc * ss - cs**2))


def molecule_data(rng, n=60, primitives=3, nuclei=6):
    basis = (
        rng.normal(size=(n, 3)),
        rng.uniform(0.1, 4, (n, primitives)),
        rng.random((n, primitives)),
    )
    return (n, n), (*basis, rng.normal(size=(nuclei, 3)), np.zeros((n, n)))


@application("nuclear attraction integrals", molecule_data)
def attraction(i, j, centres, exponents, weights, nuclei, out):
    apart = total = 0.0
    for axis in range(3):
        apart += (centres[i, axis] - centres[j, axis]) ** 2
    for m in range(exponents.shape[1]):
        for n in range(exponents.shape[1]):
            a, b = exponents[i, m], exponents[j, n]
            overlap = weights[i, m] * weights[j, n] * math.exp(-a * b / (a + b) * apart)
            for nucleus in range(len(nuclei)):
                t = 0.0
                for axis in range(3):
                    middle = (a * centres[i, axis] + b * centres[j, axis]) / (a + b)
                    t += (a + b) * (middle - nuclei[nucleus, axis]) ** 2
                boys = 1.0 if t < 1e-12 else 0.5 * math.sqrt(math.pi / t) * math.erf(math.sqrt(t))
                total -= 2 * math.pi / (a + b) * overlap * boys
    out[i, j] = total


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


def anomaly_data(rng, n=150, prisms=12):
    corners = rng.uniform((0, 0, 1), (n, n, 9), (prisms, 3))
    return (n, n), (corners, rng.uniform(1, 5, prisms), np.zeros((n, n)))


@application("the gravity of buried prisms", anomaly_data)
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


def migrate_data(rng, depth=64, width=128, traces=96, samples=1000):
    shots, receivers = rng.uniform(0, width, (2, traces)).astype(f32)
    recorded = rng.normal(size=(traces, samples)).astype(f32)
    return (depth, width), (recorded, shots, receivers, f32(3.1), np.zeros((depth, width), f32))


@application("Kirchhoff migration", migrate_data)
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
