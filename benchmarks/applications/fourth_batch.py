"""A fourth batch of kernels from fields that the mini-apps do not cover."""

import math

import numpy as np

from applications.bodies import add, application, scratch

f32 = np.float32


def cavity_data(rng, n=64):
    fields = rng.normal(size=(6, n, n, n)).astype(f32)
    return (n - 1,) * 3, (*fields, rng.integers(0, 4, (n, n, n), np.uint8), rng.random((4, 2), f32))


@application("Maxwell's equations on a Yee grid", cavity_data)
def yee(a, b, c, ex, ey, ez, hx, hy, hz, material, coefficients):
    i, j, k = a + 1, b + 1, c + 1
    decay, gain = coefficients[material[i, j, k], 0], coefficients[material[i, j, k], 1]
    curl = hz[i, j, k] - hz[i, j - 1, k] - hy[i, j, k] + hy[i, j, k - 1]
    ex[i, j, k] = decay * ex[i, j, k] + gain * curl
    curl = hx[i, j, k] - hx[i, j, k - 1] - hz[i, j, k] + hz[i - 1, j, k]
    ey[i, j, k] = decay * ey[i, j, k] + gain * curl
    curl = hy[i, j, k] - hy[i - 1, j, k] - hx[i, j, k] + hx[i, j - 1, k]
    ez[i, j, k] = decay * ez[i, j, k] + gain * curl


def stereo_data(rng, rows=60, columns=200, window=5, farthest=16):
    left, right = rng.integers(0, 256, (2, rows + window, columns + window + farthest), np.uint8)
    return (rows, columns), (left, right, window, farthest, np.zeros((rows, columns), np.int32))


@application("stereo matching of blocks", stereo_data)
def stereo(i, j, left, right, window, farthest, disparity):
    least, best = 1 << 30, 0
    for shift in range(farthest):
        cost = 0
        for row in range(i, i + window):
            for column in range(j, j + window):
                cost += abs(np.int32(left[row, column]) - np.int32(right[row, column + shift]))
        if cost < least:
            least, best = cost, shift
    disparity[i, j] = best


def lattice_data(rng, side=10):
    sites = np.arange(side**4).reshape((side,) * 4)
    ahead = np.stack([np.roll(sites, -1, axis).ravel() for axis in range(4)], axis=1)
    links = rng.normal(size=(side**4, 4, 3, 3, 2)).view(np.complex128)[..., 0]
    quarks = rng.normal(size=(side**4, 3, 2)).view(np.complex128)[..., 0]
    return (side**4,), (ahead, links, quarks, np.zeros_like(quarks))


@application("quarks hopping on a lattice", lattice_data)
def hopping(site, ahead, links, quarks, out):
    for colour in range(3):
        total = 0j
        for direction in range(4):
            neighbour = ahead[site, direction]
            for other in range(3):
                total += links[site, direction, colour, other] * quarks[neighbour, other]
        out[site, colour] = total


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


LAYERS = 40


def atmosphere_data(rng, n=3000):
    optics = rng.uniform(0.01, 0.5, (n, LAYERS)), rng.uniform(0.1, 0.95, (n, LAYERS))
    return (n,), (*optics, rng.uniform(0.05, 0.8, n), np.zeros((n, LAYERS)))


@application("two-stream radiation in columns", atmosphere_data)
def radiation(column, depth, scattering, surface, downward):
    reflected, passed, albedo = scratch(LAYERS), scratch(LAYERS), scratch(LAYERS)
    below = surface[column]
    for layer in range(LAYERS - 1, -1, -1):
        loss, turned = 2 - 1.25 * scattering[column, layer], 0.75 * scattering[column, layer]
        k = math.sqrt(loss**2 - turned**2)
        e = math.exp(-k * depth[column, layer])
        denominator = k * (1 + e * e) + loss * (1 - e * e)
        reflected[layer], passed[layer] = (
            turned * (1 - e * e) / denominator,
            2 * k * e / denominator,
        )
        albedo[layer] = below
        below = reflected[layer] + passed[layer] ** 2 * below / (1 - reflected[layer] * below)
    flux = 1.0
    for layer in range(LAYERS):
        flux *= passed[layer] / (1 - reflected[layer] * albedo[layer])
        downward[column, layer] = flux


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


def parity_data(rng, n=30_000, bits=60_000):
    start = np.cumsum([0, *rng.integers(5, 10, n)])
    edges = rng.integers(0, bits, start[-1], np.int32), rng.normal(size=start[-1]).astype(f32)
    return (n,), (start, *edges, rng.normal(size=bits).astype(f32))


@application("min-sum decoding of a parity code", parity_data)
def parity_checks(check, start, bit, message, belief):
    least, second, where, is_odd = f32(1e30), f32(1e30), -1, False
    for edge in range(start[check], start[check + 1]):
        incoming = belief[bit[edge]] - message[edge]
        is_odd ^= incoming < 0
        if abs(incoming) < least:
            least, second, where = abs(incoming), least, edge
        elif abs(incoming) < second:
            second = abs(incoming)
    for edge in range(start[check], start[check + 1]):
        size = f32(0.75) * (second if edge == where else least)
        message[edge] = -size if is_odd != (belief[bit[edge]] < message[edge]) else size


def edge_data(rng, n=300, angles=90):
    theta = np.linspace(0, np.pi, angles, endpoint=False)
    votes = np.zeros((angles, 3 * n), np.int32)
    return (n, n), (rng.random((n, n)) < 0.1, np.cos(theta), np.sin(theta), votes)


@application("a Hough transform", edge_data)
def hough(y, x, is_edge, cosines, sines, votes):
    if is_edge[y, x]:
        for angle in range(len(cosines)):
            distance = x * cosines[angle] + y * sines[angle]
            add(votes, (angle, int(distance + is_edge.shape[1] + 0.5)), 1)


def policy_data(rng, n=20_000):
    mortality = np.minimum(np.outer([1, 0.7], 5e-5 * 1.095 ** np.arange(121)), 1)
    holders = rng.integers(20, 70, n), rng.integers(0, 2, n), rng.integers(5, 41, n)
    contracts = rng.uniform(1e4, 5e5, n), rng.uniform(100, 3000, n)
    return (n,), (*holders, *contracts, mortality, rng.uniform(0.01, 0.04, 41), np.zeros(n))


@application("reserves for life insurance", policy_data)
def reserves(i, age, sex, term, insured, premium, mortality, interest, reserve):
    in_force, discount, value = 1.0, 1.0, 0.0
    for year in range(term[i]):
        dying = mortality[sex[i], age[i] + year]
        value -= in_force * discount * premium[i]
        discount /= 1 + interest[year]
        value += in_force * dying * discount * insured[i]
        in_force *= (1 - dying) * (0.9 if year < 3 else 0.97)
    reserve[i] = value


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
