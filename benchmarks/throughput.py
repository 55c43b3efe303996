"""Times workloads beside their peers, interleaved, in this process. Prints a JSON line for each."""

import json
import sys
import time

import with_numba
import with_offload
import workloads

ROUNDS = 9
SETTLE_SECONDS = 0.03
"""Lets the last contestant's threads stop spinning."""


def contestants(name, peer):
    found = {"offload": getattr(with_offload, name)}
    if peer == "PoCL":
        import with_pocl

        return found | {f"PoCL {with_pocl.version()}": getattr(with_pocl, name)}
    for label, fastmath in (("Numba", False), ("Numba, fastmath", True)):
        found[label] = getattr(with_numba.build(fastmath), name)
    return found


def measure(name):
    workload = workloads.ALL[name]()
    functions = contestants(name, workload.peer)
    for label, function in functions.items():
        if name != "clue":
            workload.arguments[0][...] = -1
        if not workload.is_right(function(*workload.arguments)):
            raise SystemExit(f"{label} gave a wrong result for {name}")
    best = dict.fromkeys(functions, float("inf"))
    for _ in range(ROUNDS):
        for label, function in functions.items():
            time.sleep(SETTLE_SECONDS)
            for _ in range(2):
                start = time.perf_counter()
                function(*workload.arguments)
                best[label] = min(best[label], time.perf_counter() - start)
    return workload.title, {k: seconds / workload.repeats_inside for k, seconds in best.items()}


if __name__ == "__main__":
    for workload_name in sys.argv[1:]:
        print(json.dumps(measure(workload_name)), flush=True)
