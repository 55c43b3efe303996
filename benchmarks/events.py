"""The queries of examples/adl.py beside the same loops in Numba, on 300,000 events.

OFFLOAD_THREADS=1 python benchmarks/events.py [FILE.root [QUERY ...]]

The file's events are repeated. It is a NanoAOD file, or scikit-hep-testdata's uproot-HZZ.root, and
needs uproot. With no file, the events are generated.
"""

import sys
from pathlib import Path

import awkward as ak
import numpy as np

sys.path.append(str(Path(__file__).parents[1] / "examples"))

import adl
from contestants import adl_in_numba
from settling import measure, print_head

EVENTS = 300_000


def read(path):
    import uproot

    with uproot.open(path) as file:
        if "events" not in file:
            return adl.read(path)
        given = file["events"].arrays()
    fields = {
        "met": np.hypot(given.MET_px, given.MET_py),
        "met_phi": np.arctan2(given.MET_py, given.MET_px),
    }
    for name, prefix in adl.COLLECTIONS.items():
        x, y, z, energy = (given[f"{prefix}_{part}"] for part in ("Px", "Py", "Pz", "E"))
        pt = np.hypot(x, y)
        mass = np.sqrt(np.maximum(energy**2 - pt**2 - z**2, np.float32(0)))
        tag = {"btag": given.Jet_btag} if name == "jets" else {"charge": given[f"{prefix}_Charge"]}
        angles = {"eta": np.arcsinh(z / pt), "phi": np.arctan2(y, x)}
        fields[name] = ak.zip({"pt": pt, "mass": mass, **angles, **tag})
    return ak.zip(fields, depth_limit=1)


def contest(query, highs, events):
    ours, theirs = ([adl.Histogram(np.zeros(adl.BINS, np.int32), h) for h in highs] for _ in "ab")
    launch, loop = query.over(len(events)), getattr(adl_in_numba, query.__name__)
    calls = lambda: launch(events, *ours), lambda: loop(events, *sum(theirs, ()))

    def check():
        for histogram in (*ours, *theirs):
            histogram.counts[:] = 0
        for call in calls:
            call()
        for (mine, _), (numbas, _) in zip(ours, theirs, strict=True):
            if abs(mine - numbas).sum() > 2e-3 * numbas.sum():  # rounding may cross an edge
                raise ValueError(f"the results of {query.__name__} differ")

    check()
    times = measure(*calls)
    check()
    return times


if __name__ == "__main__":
    sample = read(sys.argv[1]) if sys.argv[1:] else adl.generate(EVENTS)
    repeated = ak.to_packed(sample[np.arange(EVENTS) % len(sample)])
    print_head("Numba")
    for number, (query, ranges) in enumerate(adl.QUERIES.items(), start=1):
        if str(number) in sys.argv[2:] or not sys.argv[2:]:
            times = contest(query, [float(high) for high in ranges.values()], repeated)
            print(f"| {next(iter(ranges))} | {times} |", flush=True)
