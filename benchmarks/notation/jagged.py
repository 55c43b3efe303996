"""The queries of `applications.analysis`, step for step, on an Awkward array of events."""

import functools
import math

import awkward as ak
import numpy as np

from applications import analysis
from applications.analysis import PI, ZERO, f32, fill, mass_of, plus
from applications.bodies import ALL, as_kernel
from applications.contests import Contest


def momentum(particle):
    pt, mass = particle.pt, particle.mass
    z = pt * math.sinh(particle.eta)
    energy = math.sqrt(pt * pt + z * z + mass * mass)
    return pt * math.cos(particle.phi), pt * math.sin(particle.phi), z, energy


def query_1(e, events, histogram):
    fill(histogram, events[e].met, events[e].weight)


def query_2(e, events, histogram):
    for jet in events[e].jets:
        fill(histogram, jet.pt, events[e].weight)


def query_3(e, events, histogram):
    for jet in events[e].jets:
        if abs(jet.eta) < 1:
            fill(histogram, jet.pt, events[e].weight)


def query_4(e, events, histogram):
    if np.sum(events[e].jets.pt > 40) >= 2:
        fill(histogram, events[e].met, events[e].weight)


def query_5(e, events, histogram):
    muons, is_found = events[e].muons, False
    for i in range(len(muons)):
        for j in range(i + 1, len(muons)):
            if muons[i].tag != muons[j].tag:
                is_found |= 60 < mass_of(plus(momentum(muons[i]), momentum(muons[j]))) < 120
    if is_found:
        fill(histogram, events[e].met, events[e].weight)


def query_6(e, events, histogram):
    jets, best, pt = events[e].jets, f32(np.inf), ZERO
    for i in range(len(jets) - 2):
        one = momentum(jets[i])
        for j in range(i + 1, len(jets) - 1):
            two = plus(one, momentum(jets[j]))
            for k in range(j + 1, len(jets)):
                three = plus(two, momentum(jets[k]))
                distance = abs(mass_of(three) - f32(172.5))
                if distance < best:
                    best, pt = distance, math.sqrt(three[0] * three[0] + three[1] * three[1])
    if len(jets) >= 3:
        fill(histogram, pt, events[e].weight)


def is_near(leptons, jet):
    for lepton in leptons:
        if lepton.pt > 10:
            around = (lepton.phi - jet.phi + PI) % (PI + PI) - PI
            if (lepton.eta - jet.eta) ** 2 + around**2 < f32(0.16):
                return True
    return False


def query_7(e, events, histogram):
    event, total = events[e], ZERO
    for jet in event.jets:
        if jet.pt > 30 and not (is_near(event.muons, jet) or is_near(event.electrons, jet)):
            total += jet.pt
    fill(histogram, total, event.weight)


def best_pair(leptons, best):
    a = b = -1
    for i in range(len(leptons)):
        for j in range(i + 1, len(leptons)):
            if leptons[i].tag != leptons[j].tag:
                mass = mass_of(plus(momentum(leptons[i]), momentum(leptons[j])))
                if abs(mass - f32(91.2)) < best:
                    best, a, b = abs(mass - f32(91.2)), i, j
    return best, a, b


def hardest_other(leptons, a, b, pt, phi):
    for i, lepton in enumerate(leptons):
        if i != a and i != b and lepton.pt > pt:
            pt, phi = lepton.pt, lepton.phi
    return pt, phi


def query_8(e, events, histogram):
    event = events[e]
    if len(event.muons) + len(event.electrons) < 3:
        return
    best, a, b = best_pair(event.electrons, f32(np.inf))
    best, c, d = best_pair(event.muons, best)
    if c >= 0:
        a = b = -1
    elif a < 0:
        return
    pt, phi = hardest_other(event.electrons, a, b, f32(-1), ZERO)
    pt, phi = hardest_other(event.muons, c, d, pt, phi)
    squared = f32(2) * pt * event.met * (f32(1) - math.cos(phi - event.met_phi))
    fill(histogram, math.sqrt(squared), event.weight)


def as_awkward(field):
    if not isinstance(field, analysis.Particles):
        return field
    columns = field._asdict()
    counts = np.diff(columns.pop("start"))
    return ak.unflatten(ak.zip(columns), counts)


def contests():
    shape, (flat, histogram) = analysis.events(np.random.default_rng(0))
    events = ak.zip({name: as_awkward(f) for name, f in flat._asdict().items()}, depth_limit=1)
    for query in (query_1, query_2, query_3, query_4, query_5, query_6, query_7, query_8):
        title, on_columns, _ = ALL[query.__name__]
        ours, theirs = (
            [functools.partial(as_kernel(body, 1).over(shape, on="host"), given, histogram)]
            for body, given in ((query, events), (on_columns, flat))
        )
        title = f"query {title[0]} on Awkward's arrays, over flat columns"
        yield Contest(title, ours, theirs, [histogram], lambda: [histogram])
