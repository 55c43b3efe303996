"""Value and gradient, beside the forward run, JAX, Warp and an adjoint by hand.

    python benchmarks/gradients.py [PROGRAM...] [--without jax warp]

Prints the least CPU time on one core, and how the others' compare. Needs jax and warp-lang.
"""

import argparse
import importlib
import os
import statistics
import time

import numpy as np

os.environ["OFFLOAD_THREADS"] = "1"
os.environ["JAX_PLATFORMS"] = "cpu"

import offload as ol
from differentiable import in_offload, problems

ROUNDS, WARM_SECONDS = 5, 1.0
PROGRAMS = {
    "wave": "wave, launches in a Python loop",
    "wave_with_prange": "wave, `ol.jit` with a `prange`",
    "wave_with_arrays": "wave, `ol.jit` on whole arrays",
    "heat": "reaction and diffusion",
    "bodies": "attracting bodies",
    "likelihood": "likelihood",
}
PEERS = {"jax": "JAX", "warp": "Warp"}


def cpu_time(run, point):
    start = time.process_time()
    run(point)
    return time.process_time() - start


def measure(runs, point):
    """The least time of each. They take turns, and each follows a run of its own."""
    for name in ("forward", "ours", "by hand"):
        if name in runs:
            runs[name](point)
            spent = 0.0
            while spent < WARM_SECONDS:  # schedules are timed, and the fast path is learnt
                spent += cpu_time(runs[name], point)
    turns = [
        {name: min(cpu_time(run, point), cpu_time(run, point)) for name, run in runs.items()}
        for _ in range(ROUNDS)
    ]
    return {name: min(turn[name] for turn in turns) for name in runs}


def check(runs, point, title):
    value, gradient = runs["ours"](point)
    for name, run in runs.items():
        theirs = (run(point), gradient) if name == "forward" else run(point)
        is_close = np.abs(theirs[1] - gradient).max() <= 1e-8 * np.abs(gradient).max()
        if not (is_close and np.isclose(theirs[0], value, rtol=1e-9, atol=0)):
            raise ValueError(f"{title}: the results differ from those of {name}")


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("programs", nargs="*", help=", ".join(PROGRAMS))
    parser.add_argument("--without", nargs="+", default=[], choices=list(PEERS))
    options = parser.parse_args()
    if hasattr(os, "sched_setaffinity"):  # JAX takes a thread for each core that it may use
        os.sched_setaffinity(0, [max(os.sched_getaffinity(0))])
    peers = {
        title: importlib.import_module(f"differentiable.in_{name}")
        for name, title in PEERS.items()
        if name not in options.without
    }
    others, made, over_warp = [*peers, "by hand"], {}, {}
    print("| program | forward | with gradient | ratio |", *(f"{name} |" for name in others))
    print("|---" * (4 + len(others)) + "|")
    for name in options.programs or PROGRAMS:
        problem, program = name.partition("_")[0], getattr(in_offload, name)
        if problem not in made:
            made[problem] = {title: peer.value_and_grad(problem) for title, peer in peers.items()}
        runs = {"forward": program, "ours": ol.value_and_grad(program), **made[problem]}
        if problem == "wave":
            runs["by hand"] = in_offload.wave_by_hand()
        check(runs, problems.POINTS[problem], name)
        times = measure(runs, problems.POINTS[problem])
        forward, ours = times["forward"], times["ours"]
        print(
            f"| {PROGRAMS[name]} | {forward * 1e3:.2f} ms | {ours * 1e3:.2f} ms |",
            f"{ours / forward:.1f} |",
            *(f"{times[other] / ours:.2f} |" if other in times else "|" for other in others),
            flush=True,
        )
        if "Warp" in times and name == problem:
            over_warp[name] = times["Warp"] / ours
    if over_warp:
        mean = statistics.geometric_mean(over_warp.values())
        print(f"\nOver Warp, the geometric mean of {', '.join(over_warp)} is {mean:.1f}.")


if __name__ == "__main__":
    main()
