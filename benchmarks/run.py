"""Times offload beside its peers, with results checked, and prints Markdown tables.

python benchmarks/run.py [PART or WORKLOAD ...]
"""

import argparse
import os
import statistics
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

HERE = Path(__file__).resolve().parent
sys.path.insert(0, str(HERE.parent / "examples"))

import numpy as np  # noqa: E402

import everyday  # noqa: E402
import overheads  # noqa: E402
import throughput  # noqa: E402
import workloads  # noqa: E402
from contestants import BY_HAND, MODULES  # noqa: E402
from gpu import launch_cost  # noqa: E402
from offload.settings import usable_cpus  # noqa: E402
from offload_host import cpu  # noqa: E402

PARTS = ("table", "avx2", "everyday", "scale", "overheads", "arrays", "streams")
COMPUTE_BOUND = ("black_scholes", "nbody", "mandelbrot", "matmul")
THREAD_COUNTS = tuple(dict.fromkeys((1, usable_cpus())))


def as_time(seconds):
    scale, unit = (1e6, "µs") if seconds < 1e-4 else (1e3, "ms") if seconds < 0.9995 else (1, "s")
    return f"{seconds * scale:.3g} {unit}"


def print_row(*cells):
    print("|", *(f"{cell} |" for cell in cells), flush=True)


def print_head(title, *cells):
    print(f"\n### {title}\n")
    print_row(*cells)
    print("|---" * len(cells) + "|")


def fastest(times):
    label = min(times, key=times.get)
    return times[label], label


def comparison(ours, theirs):
    """Cells for our time, the fastest peer's, and the ratio."""
    (mine, mode), (other, peer) = fastest(ours), fastest(theirs)
    note = " (fast math)" * ("fast" in mode)
    return as_time(mine) + note, f"{as_time(other)} ({peer})", f"**{other / mine:.2f}**"


def bandwidth(threads):
    """Bytes a second: the better of NumPy reading, and NumPy copying, 512 MiB."""
    source, target = np.ones((2, threads, (1 << 26) // threads), np.int64)

    def seconds(function):
        with ThreadPoolExecutor(threads) as pool:
            return throughput.best_of_turn(lambda: list(pool.map(function, source, target)))

    reading = min(seconds(lambda a, _: a.max()) for _ in range(3))
    copying = min(seconds(lambda a, b: np.copyto(b, a)) for _ in range(3))
    return max(source.nbytes / reading, 2 * source.nbytes / copying)


def split_by_hand(times):
    """The peers' times, and apart from them those of code that is blocked into lanes by hand."""
    flat = {label: t for tool in times.keys() - {"offload"} for label, t in times[tool].items()}
    by_hand = {label: flat.pop(label) for label in list(flat) if label.endswith(BY_HAND)}
    return flat, by_hand


def main_table(names, tools, heading):
    results, versions = {}, {}
    for threads in THREAD_COUNTS:
        rate = bandwidth(threads)
        columns = ("work", "offload", "fastest peer", "speed ratio", "of bandwidth")
        print_head(f"{heading}{threads} thread{'s' * (threads > 1)}", *columns)
        for name in names:
            workload = workloads.ALL[name](1)
            times, versions, _ = throughput.measure(name, workload, threads, tools)
            results[name, threads] = workload.title, times
            ours, (peers, by_hand) = times["offload"], split_by_hand(times)
            share = f"{workload.traffic / fastest(ours)[0] / rate:.0%}" if workload.traffic else ""
            if peers:
                print_row(workload.title, *comparison(ours, peers), share)
            if by_hand:
                print_row("the same, against C in SIMD lanes", *comparison(ours, by_hand), "")
        print(
            f"\nNumPy moves {rate / 1e9:.1f} GB/s. Geometric means of our speed over each peer's:"
        )
        rows = [times for (_, count), (_, times) in results.items() if count == threads]
        print(", ".join(f"{t} {m:.2f}" for t in tools[1:] if (m := geometric_mean(rows, t))) + ".")
    print_scaling(results)
    print(f"\nVersions: {'; '.join(versions.values())}.")
    return [row for (_, threads), row in results.items() if threads == 1]


def speed_ratio(times, tool):
    theirs = [t for label, t in times.get(tool, {}).items() if not label.endswith(BY_HAND)]
    return min(theirs) / fastest(times["offload"])[0] if theirs else None


def geometric_mean(rows, tool):
    ratios = [ratio for times in rows if (ratio := speed_ratio(times, tool))]
    return statistics.geometric_mean(ratios) if ratios else None


def print_scaling(results):
    gains = []
    for name in (name for name in COMPUTE_BOUND if (name, 1) in results):
        one, many = (fastest(results[name, n][1]["offload"])[0] for n in (1, THREAD_COUNTS[-1]))
        gains.append(f"{results[name, 1][0].partition(',')[0]} {one / many:.2f}")
    if gains and THREAD_COUNTS[1:]:
        print(f"\nOur speed on {THREAD_COUNTS[-1]} threads over one: {', '.join(gains)}.")


def everyday_table(names):
    columns = ("work", "offload", "Numba", "speed ratio", "with no fast math on either side")
    print_head("More kernels, one thread", *columns)
    for name in names:
        workload = everyday.ALL[name](1)
        times, _, _ = throughput.measure(name, workload, 1, ("offload", "Numba"))
        plain = times["Numba"]["Numba"] / times["offload"]["offload"]
        print_row(workload.title, *comparison(times["offload"], times["Numba"]), f"{plain:.2f}")


def scale_table():
    print_head("Ten times the work", "work", "time", "memory beyond the arrays, MiB")
    for name, make in workloads.ALL.items():
        seconds, memory = [], []
        for scale in (1, 10):
            workload = make(scale)
            times, _, peaks = throughput.measure(name, workload, THREAD_COUNTS[-1], ["offload"], 4)
            seconds.append(fastest(times["offload"])[0])
            memory.append(f"{peaks['offload'] / 2**20:.0f}")
        print_row(workload.title, f"{seconds[1] / seconds[0]:.1f} times", " → ".join(memory))


def overheads_table():
    print_head("Overheads", "what", "offload", "peer", "our time over the peer's")
    rows, gpu = overheads.measure(), launch_cost.measure()
    rows += overheads.ways_of_launching()
    bare = {"cuda-bindings": gpu.pop("cuda-bindings")}
    rows += [
        (f"Python's part of a GPU launch, {n}", {"offload": t, **bare}) for n, t in gpu.items()
    ]
    for title, times in rows:
        ours, (theirs, peer) = times.pop("offload"), fastest(times)
        ratio = f"**{ours / theirs:.{2 if ours > theirs / 100 else 3}f}**"
        print_row(title, as_time(ours), f"{as_time(theirs)} ({peer})", ratio)
    costs = overheads.own_costs()
    print(f"\n`import offload` takes {as_time(costs['import'])}.", end=" ")
    print(f"An idle second after a launch takes {as_time(costs['idle'])} of CPU.")


def parse_arguments():
    known = (*PARTS, *workloads.ALL, *everyday.ALL)
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(known))
    parser.add_argument("--tools", nargs="+", choices=list(MODULES)[1:], default=list(MODULES)[1:])
    parser.add_argument("--chart", metavar="FILE.svg", help="draw the table for one thread")
    options = parser.parse_args()
    if unknown := set(options.names) - set(known):
        parser.error(f"nothing is named {unknown.pop()}; choose from {', '.join(known)}")
    return options


def main():
    options, level = parse_arguments(), cpu.default_level().name
    names, tools = options.names or PARTS, ["offload", *options.tools]
    print(f"{cpu.model_name()}, {level}, Python {sys.version.split()[0]}, {time.strftime('%Y-%m')}")
    if chosen := [name for name in workloads.ALL if name in names or "table" in names]:
        rows = main_table(chosen, tools, "")
        if options.chart:
            from chart import draw

            ratios = {
                t: {tool: speed_ratio(times, tool) for tool in tools[1:]} for t, times in rows
            }
            draw(ratios, options.chart)
    if chosen := [name for name in everyday.ALL if name in names or "everyday" in names]:
        everyday_table(chosen)
    if "scale" in names:
        scale_table()
    if "overheads" in names:
        overheads_table()
    if "arrays" in names:
        print("\n### Whole arrays\n", flush=True)
        serial = os.environ | {"OFFLOAD_THREADS": "1"}
        subprocess.run([sys.executable, HERE / "whole_arrays.py"], env=serial, check=True)
    if "streams" in names:
        print("\n### Streams\n", flush=True)
        subprocess.run([sys.executable, HERE / "streams.py"], check=True)
    if "avx2" in names and level == "avx512":  # on an AVX2 machine, that was the first table
        os.environ.update(throughput.LIMITED_TO_AVX2)
        main_table(list(workloads.ALL), tools, "Limited to AVX2, ")


if __name__ == "__main__":
    main()
