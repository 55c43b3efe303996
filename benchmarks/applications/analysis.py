"""The eight queries of IRIS-HEP's benchmarks for analysis languages, a work-item for each event.

The constants are float32, or Numba would compute in float64.
"""

import math
from typing import Any, NamedTuple

import numpy as np

from applications.bodies import add, application

f32 = np.float32
ZERO, PI, BINS = f32(0), f32(math.pi), 100


class Particles(NamedTuple):
    start: Any
    pt: Any
    eta: Any
    phi: Any
    mass: Any
    tag: Any
    """The charge, or a jet's b-tag."""


class Events(NamedTuple):
    muons: Particles
    electrons: Particles
    jets: Particles
    met: Any
    met_phi: Any
    weight: Any


def particles(rng, counts, least_pt, mass, tag):
    n = counts.sum()
    pt, eta = least_pt + rng.exponential(25, n), rng.normal(0, 1.5, n)
    columns = pt, eta, rng.uniform(-math.pi, math.pi, n), np.full(n, mass)
    return Particles(np.concatenate([[0], counts.cumsum()]), *np.array(columns, f32), tag(n))


def events(rng, n=200_000):
    """Multiplicities are about those of top-quark pairs. Each histogram has two columns."""

    def charges(count):
        return rng.choice(np.array([-1, 1], np.int32), count)

    muons, electrons = (particles(rng, rng.poisson(0.8, n), 5, 0.1, charges) for _ in range(2))
    jets = particles(rng, rng.poisson(3.5, n), 15, 8, lambda count: rng.random(count, f32))
    whole = rng.exponential(45, n), rng.uniform(-math.pi, math.pi, n), rng.choice([1, 1, -1], n)
    return (n,), (Events(muons, electrons, jets, *np.array(whole, f32)), np.zeros((BINS + 2, 2)))


def fill(histogram, x, weight):
    row = 0 if x < 0 else 1 + int(x * f32(BINS / 200)) if x < 200 else BINS + 1
    add(histogram, (row, 0), weight)
    add(histogram, (row, 1), weight * weight)


def momentum(of, i):
    pt, mass = of.pt[i], of.mass[i]
    z = pt * math.sinh(of.eta[i])
    energy = math.sqrt(pt * pt + z * z + mass * mass)
    return pt * math.cos(of.phi[i]), pt * math.sin(of.phi[i]), z, energy


def plus(a, b):
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]


def mass_of(p):
    return math.sqrt(max(p[3] * p[3] - p[0] * p[0] - p[1] * p[1] - p[2] * p[2], ZERO))


@application("1: missing energy", events)
def query_1(e, events, histogram):
    fill(histogram, events.met[e], events.weight[e])


@application("2: all jets", events)
def query_2(e, events, histogram):
    jets = events.jets
    for j in range(jets.start[e], jets.start[e + 1]):
        fill(histogram, jets.pt[j], events.weight[e])


@application("3: central jets", events)
def query_3(e, events, histogram):
    jets = events.jets
    for j in range(jets.start[e], jets.start[e + 1]):
        if abs(jets.eta[j]) < 1:
            fill(histogram, jets.pt[j], events.weight[e])


@application("4: two hard jets", events)
def query_4(e, events, histogram):
    jets, count = events.jets, 0
    for j in range(jets.start[e], jets.start[e + 1]):
        if jets.pt[j] > 40:
            count += 1
    if count >= 2:
        fill(histogram, events.met[e], events.weight[e])


@application("5: a pair of muons", events)
def query_5(e, events, histogram):
    muons, is_found = events.muons, False
    for i in range(muons.start[e], muons.start[e + 1]):
        for j in range(i + 1, muons.start[e + 1]):
            if muons.tag[i] != muons.tag[j]:
                is_found |= 60 < mass_of(plus(momentum(muons, i), momentum(muons, j))) < 120
    if is_found:
        fill(histogram, events.met[e], events.weight[e])


@application("6: the best three jets", events)
def query_6(e, events, histogram):
    jets = events.jets
    first, end = jets.start[e], jets.start[e + 1]
    best, pt = f32(np.inf), ZERO
    for i in range(first, end - 2):
        one = momentum(jets, i)
        for j in range(i + 1, end - 1):
            two = plus(one, momentum(jets, j))
            for k in range(j + 1, end):
                three = plus(two, momentum(jets, k))
                distance = abs(mass_of(three) - f32(172.5))
                if distance < best:
                    best, pt = distance, math.sqrt(three[0] * three[0] + three[1] * three[1])
    if end - first >= 3:
        fill(histogram, pt, events.weight[e])


def is_near(leptons, e, eta, phi):
    is_found = False
    for i in range(leptons.start[e], leptons.start[e + 1]):
        if leptons.pt[i] > 10:
            around = (leptons.phi[i] - phi + PI) % (PI + PI) - PI
            if (leptons.eta[i] - eta) ** 2 + around**2 < f32(0.16):
                is_found = True
                break
    return is_found


@application("7: jets away from leptons", events)
def query_7(e, events, histogram):
    jets, total = events.jets, ZERO
    for j in range(jets.start[e], jets.start[e + 1]):
        eta, phi = jets.eta[j], jets.phi[j]
        if jets.pt[j] > 30 and not (
            is_near(events.muons, e, eta, phi) or is_near(events.electrons, e, eta, phi)
        ):
            total += jets.pt[j]
    fill(histogram, total, events.weight[e])


def best_pair(leptons, e, best):
    a = b = -1
    for i in range(leptons.start[e], leptons.start[e + 1]):
        for j in range(i + 1, leptons.start[e + 1]):
            if leptons.tag[i] != leptons.tag[j]:
                mass = mass_of(plus(momentum(leptons, i), momentum(leptons, j)))
                if abs(mass - f32(91.2)) < best:
                    best, a, b = abs(mass - f32(91.2)), i, j
    return best, a, b


def hardest_other(leptons, e, a, b, pt, phi):
    for i in range(leptons.start[e], leptons.start[e + 1]):
        if i != a and i != b and leptons.pt[i] > pt:
            pt, phi = leptons.pt[i], leptons.phi[i]
    return pt, phi


@application("8: a third lepton", events)
def query_8(e, events, histogram):
    muons, electrons = events.muons, events.electrons
    if muons.start[e + 1] - muons.start[e] + electrons.start[e + 1] - electrons.start[e] < 3:
        return
    best, a, b = best_pair(electrons, e, f32(np.inf))
    best, c, d = best_pair(muons, e, best)
    if c >= 0:
        a = b = -1
    elif a < 0:
        return
    pt, phi = hardest_other(electrons, e, a, b, f32(-1), ZERO)
    pt, phi = hardest_other(muons, e, c, d, pt, phi)
    squared = f32(2) * pt * events.met[e] * (f32(1) - math.cos(phi - events.met_phi[e]))
    fill(histogram, math.sqrt(squared), events.weight[e])
