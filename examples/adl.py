"""The eight queries of IRIS-HEP's benchmarks for analysis languages, on Awkward arrays of events.

python examples/adl.py [NANOAOD.root] [--on FILTER] [--plot OUT.png]

With no file, the events are generated. It needs awkward, and uproot to read a file.
"""

import itertools
import math
from typing import Any, NamedTuple

import awkward as ak
import numpy as np

import offload as ol
from common import figure, parse_arguments

BINS, TOP_MASS, Z_MASS = 50, 172.5, 91.2
KINEMATICS = ("pt", "eta", "phi", "mass")
COLLECTIONS = {"muons": "Muon", "electrons": "Electron", "jets": "Jet"}


class Histogram(NamedTuple):
    counts: Any
    high: float

    def fill(self, value: Any) -> None:
        if 0 <= value < self.high:
            ol.atomic_add(self.counts, min(int(value * (BINS / self.high)), BINS - 1), 1)


class Momentum(NamedTuple):
    x: Any
    y: Any
    z: Any
    energy: Any

    def __add__(self, other: Any) -> "Momentum":
        x, y, z, energy = other
        return Momentum(self.x + x, self.y + y, self.z + z, self.energy + energy)

    @property
    def mass(self) -> Any:
        return math.sqrt(max(self.energy**2 - self.x**2 - self.y**2 - self.z**2, 0))


def momentum(p: Any) -> Momentum:
    z = p.pt * math.sinh(p.eta)
    energy = math.sqrt(p.pt**2 + z**2 + p.mass**2)
    return Momentum(p.pt * math.cos(p.phi), p.pt * math.sin(p.phi), z, energy)


@ol.kernel
def missing_energy(events: Any, histogram: Histogram) -> None:
    histogram.fill(events[ol.global_id()].met)


@ol.kernel
def jet_pt(events: Any, histogram: Histogram) -> None:
    for jet in events[ol.global_id()].jets:
        histogram.fill(jet.pt)


@ol.kernel
def central_jet_pt(events: Any, histogram: Histogram) -> None:
    for jet in events[ol.global_id()].jets:
        if abs(jet.eta) < 1:
            histogram.fill(jet.pt)


@ol.kernel
def missing_energy_with_two_jets(events: Any, histogram: Histogram) -> None:
    event = events[ol.global_id()]
    if np.count_nonzero(event.jets.pt > 40) >= 2:
        histogram.fill(event.met)


@ol.kernel
def missing_energy_with_a_z(events: Any, histogram: Histogram) -> None:
    event = events[ol.global_id()]
    for a, b in itertools.combinations(event.muons, 2):
        if a.charge != b.charge and 60 < (momentum(a) + momentum(b)).mass < 120:
            histogram.fill(event.met)
            return


@ol.kernel
def top_candidate(events: Any, pt: Histogram, btag: Histogram) -> None:
    jets, nearest, best = events[ol.global_id()].jets, math.inf, (0.0, 0.0)
    for a, b, c in itertools.combinations(jets, 3):
        total = momentum(a) + momentum(b) + momentum(c)
        if (distance := abs(total.mass - TOP_MASS)) < nearest:
            nearest, best = distance, (math.hypot(total.x, total.y), max(a.btag, b.btag, c.btag))
    if nearest < math.inf:
        pt.fill(best[0])
        btag.fill(best[1])


def is_near(jet: Any, leptons: Any) -> bool:
    for lepton in leptons:
        turn = (lepton.phi - jet.phi + math.pi) % math.tau - math.pi
        if lepton.pt > 10 and (lepton.eta - jet.eta) ** 2 + turn**2 < 0.4**2:
            return True
    return False


@ol.kernel
def isolated_jets_pt(events: Any, histogram: Histogram) -> None:
    event, total = events[ol.global_id()], 0.0
    for jet in event.jets:
        if jet.pt > 30 and not is_near(jet, event.muons) and not is_near(jet, event.electrons):
            total += jet.pt
    histogram.fill(total)


@ol.kernel
def transverse_mass(events: Any, histogram: Histogram) -> None:
    """Of the missing energy and the hardest lepton outside the pair that is most like a Z."""
    event = events[ol.global_id()]
    if len(event.muons) + len(event.electrons) < 3:
        return
    flavours, nearest, pair = (event.electrons, event.muons), math.inf, (-1, -1, -1)
    for flavour, leptons in enumerate(flavours):
        for i, j in itertools.combinations(range(len(leptons)), 2):
            a, b = leptons[i], leptons[j]
            if a.charge != b.charge:
                distance = abs((momentum(a) + momentum(b)).mass - Z_MASS)
                if distance < nearest:
                    nearest, pair = distance, (flavour, i, j)
    if nearest == math.inf:
        return
    pt, phi = -1.0, 0.0
    for flavour, leptons in enumerate(flavours):
        for k, lepton in enumerate(leptons):
            if lepton.pt > pt and not (flavour == pair[0] and k in pair[1:]):
                pt, phi = lepton.pt, lepton.phi
    histogram.fill(math.sqrt(2 * pt * event.met * (1 - math.cos(phi - event.met_phi))))


QUERIES: dict[ol.Kernel, dict[str, float]] = {
    missing_energy: {"1: missing energy": 200},
    jet_pt: {"2: jet pT": 200},
    central_jet_pt: {"3: central jet pT": 200},
    missing_energy_with_two_jets: {"4: missing energy, 2 jets": 200},
    missing_energy_with_a_z: {"5: missing energy, a Z": 200},
    top_candidate: {"6: top candidate pT": 200, "6: its best b-tag": 1},
    isolated_jets_pt: {"7: isolated jets' pT": 400},
    transverse_mass: {"8: transverse mass": 200},
}
"""Each one's histograms, with their upper ends."""


def read(path: str) -> Any:
    import uproot

    with uproot.open(path) as file:
        tree = file["Events"]
        fields = {"met": tree["MET_pt"].array(), "met_phi": tree["MET_phi"].array()}
        for name, prefix in COLLECTIONS.items():
            extra = {"btag": "btagCSVV2"} if name == "jets" else {"charge": "charge"}
            branches = {key: key for key in KINEMATICS} | extra
            fields[name] = ak.zip({k: tree[f"{prefix}_{b}"].array() for k, b in branches.items()})
    return ak.zip(fields, depth_limit=1)


def generate(count: int = 100_000) -> Any:
    rng = np.random.default_rng(1)

    def particles(mean: float, least_pt: float, mass: float) -> Any:
        counts = rng.poisson(mean, count)
        n = counts.sum()
        drawn = (
            least_pt + rng.exponential(25, n),
            rng.normal(0, 1.5, n),
            rng.uniform(-3.14, 3.14, n),
        )
        columns = dict(
            zip(KINEMATICS, np.array([*drawn, np.full(n, mass)], np.float32), strict=True)
        )
        tags = {"charge": rng.choice([-1, 1], n), "btag": rng.random(n, np.float32)}
        return ak.unflatten(ak.zip(columns | tags), counts)

    met, met_phi = np.array(
        [rng.exponential(40, count), rng.uniform(-3.14, 3.14, count)], np.float32
    )
    leptons = {"muons": particles(1.2, 5, 0.106), "electrons": particles(0.8, 5, 0)}
    fields = {**leptons, "jets": particles(3, 15, 8), "met": met, "met_phi": met_phi}
    return ak.zip(fields, depth_limit=1)


def main() -> None:
    options = parse_arguments(__doc__, file="a NanoAOD file")
    events = read(options.file) if options.file else generate()
    filled: dict[str, Histogram] = {}
    for query, ranges in QUERIES.items():
        own = {
            title: Histogram(np.zeros(BINS, np.int32), float(high))
            for title, high in ranges.items()
        }
        query.over(len(events), on=options.on)(events, *own.values())
        filled |= own
    for title, histogram in filled.items():
        print(f"{title:28} {histogram.counts.sum():7} entries")
    if options.plot:
        with figure(options.plot, rows=3, columns=3) as panels:
            for axes, (title, (counts, high)) in zip(panels.flat, filled.items(), strict=True):
                axes.stairs(counts, np.linspace(0, high, BINS + 1))
                axes.set(title=title, xlabel="GeV" * (high > 1))


if __name__ == "__main__":
    main()
