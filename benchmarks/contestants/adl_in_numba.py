"""The queries of examples/adl.py as the same loops in Numba, on the same Awkward array.

The constants are float32, or Numba would compute in float64.
"""

import math

import numpy as np
from numba import njit

import adl

f32 = np.float32
BINS, TOP_MASS, Z_MASS = adl.BINS, f32(adl.TOP_MASS), f32(adl.Z_MASS)
ZERO, PI, TAU, NEAR, FAR = map(f32, (0, math.pi, math.tau, 0.4**2, math.inf))
jit = njit(error_model="numpy")


@jit
def fill(counts, high, value):
    if 0 <= value < high:
        counts[min(int(value * f32(BINS / high)), BINS - 1)] += 1


@jit
def momentum(p):
    pt, phi, mass = p.pt, p.phi, p.mass
    z = pt * math.sinh(p.eta)
    return pt * math.cos(phi), pt * math.sin(phi), z, math.sqrt(pt * pt + z * z + mass * mass)


@jit
def plus(a, b):
    return a[0] + b[0], a[1] + b[1], a[2] + b[2], a[3] + b[3]


@jit
def mass_of(p):
    return math.sqrt(max(p[3] * p[3] - p[0] * p[0] - p[1] * p[1] - p[2] * p[2], ZERO))


@jit
def missing_energy(events, counts, high):
    for event in events:
        fill(counts, high, event.met)


@jit
def jet_pt(events, counts, high):
    for event in events:
        for jet in event.jets:
            fill(counts, high, jet.pt)


@jit
def central_jet_pt(events, counts, high):
    for event in events:
        for jet in event.jets:
            if abs(jet.eta) < 1:
                fill(counts, high, jet.pt)


@jit
def missing_energy_with_two_jets(events, counts, high):
    for event in events:
        hard = 0
        for jet in event.jets:
            hard += jet.pt > 40
        if hard >= 2:
            fill(counts, high, event.met)


@jit
def has_a_z(muons):
    for i in range(len(muons)):
        for j in range(i + 1, len(muons)):
            a, b = muons[i], muons[j]
            if a.charge != b.charge and 60 < mass_of(plus(momentum(a), momentum(b))) < 120:
                return True
    return False


@jit
def missing_energy_with_a_z(events, counts, high):
    for event in events:
        if has_a_z(event.muons):
            fill(counts, high, event.met)


@jit
def top_candidate(events, pts, highest_pt, tags, highest_tag):
    for event in events:
        jets, nearest, pt, tag = event.jets, FAR, ZERO, ZERO
        for i in range(len(jets)):
            for j in range(i + 1, len(jets)):
                for k in range(j + 1, len(jets)):
                    a, b, c = jets[i], jets[j], jets[k]
                    total = plus(plus(momentum(a), momentum(b)), momentum(c))
                    distance = abs(mass_of(total) - TOP_MASS)
                    if distance < nearest:
                        nearest, pt = distance, math.hypot(total[0], total[1])
                        tag = max(a.btag, b.btag, c.btag)
        if nearest < FAR:
            fill(pts, highest_pt, pt)
            fill(tags, highest_tag, tag)


@jit
def is_near(jet, leptons):
    for lepton in leptons:
        turn = (lepton.phi - jet.phi + PI) % TAU - PI
        if lepton.pt > 10 and (lepton.eta - jet.eta) ** 2 + turn**2 < NEAR:
            return True
    return False


@jit
def isolated_jets_pt(events, counts, high):
    for event in events:
        total = ZERO
        for jet in event.jets:
            if jet.pt > 30 and not is_near(jet, event.muons) and not is_near(jet, event.electrons):
                total += jet.pt
        fill(counts, high, total)


@jit
def best_pair(leptons, flavour, nearest, pair):
    for i in range(len(leptons)):
        for j in range(i + 1, len(leptons)):
            a, b = leptons[i], leptons[j]
            if a.charge != b.charge:
                distance = abs(mass_of(plus(momentum(a), momentum(b))) - Z_MASS)
                if distance < nearest:
                    nearest, pair = distance, (flavour, i, j)
    return nearest, pair


@jit
def hardest_other(leptons, flavour, pair, pt, phi):
    for k in range(len(leptons)):
        if leptons[k].pt > pt and not (flavour == pair[0] and k in pair[1:]):
            pt, phi = leptons[k].pt, leptons[k].phi
    return pt, phi


@jit
def transverse_mass(events, counts, high):
    for event in events:
        if len(event.muons) + len(event.electrons) < 3:
            continue
        nearest, pair = best_pair(event.electrons, 0, FAR, (-1, -1, -1))
        nearest, pair = best_pair(event.muons, 1, nearest, pair)
        if nearest < FAR:
            pt, phi = hardest_other(event.electrons, 0, pair, f32(-1), ZERO)
            pt, phi = hardest_other(event.muons, 1, pair, pt, phi)
            squared = f32(2) * pt * event.met * (f32(1) - math.cos(phi - event.met_phi))
            fill(counts, high, math.sqrt(squared))
