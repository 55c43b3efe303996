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
from applications import timing  # noqa: E402
from contestants import BY_HAND, MODULES  # noqa: E402
from gpu import launch_cost  # noqa: E402
from offload.settings import usable_cpus  # noqa: E402
from offload_host import cpu  # noqa: E402

APART = {
    "notation": ("NumPy's and Awkward's notation", ["-m", "notation"]),
    "spellings": ("Spellings of a loop", ["spellings.py"]),
    "graphs": ("Graphs beyond the caches", ["graphs.py"]),
    "time_loops": ("Time loops beyond the caches", ["time_loops.py"]),
    "dense": ("Products and sums beside NumPy's", ["dense.py"]),
    "events": ("Queries on events", ["events.py"]),
    "functions": ("Whole functions", ["whole_functions.py"]),
    "gradients": ("Gradients", ["gradients.py"]),
    "recursion": ("Recursion", ["recursion.py"]),
    "operations": ("Computing with Arrays", ["array_operations.py"]),
    "updates": ("Shared updates", ["updates.py"]),
    "launches": ("Ways of launching", ["launches.py"]),
    "arrays": ("Whole arrays", ["whole_arrays.py"]),
    "allocating": ("Memory at run time", ["allocating.py"]),
    "growth": ("How compile time grows", ["compile_time.py"]),
}
"""Programs that run on one thread: each one's heading, and Python's arguments."""
PARTS = ("applications", "table", "avx2", "everyday", "scale", "overheads", "streams", *APART)
SUMMARIES = {"geometric mean": statistics.geometric_mean, "median": statistics.median, "worst": min}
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


def main_table(names, tools, heading, thread_counts=THREAD_COUNTS):
    results, versions = {}, {}
    for threads in thread_counts:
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
    if thread_counts[1:]:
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
    if gains:
        print(f"\nOur speed on {THREAD_COUNTS[-1]} threads over one: {', '.join(gains)}.")


def applications_table(level, sets):
    """Returns the ratios by title, on one thread."""
    columns = {f"{n} thread{'s' * (n > 1)}": timing.measure(n, {}, sets) for n in THREAD_COUNTS}
    if level == "avx512":
        columns["AVX2, 1 thread"] = timing.measure(1, throughput.LIMITED_TO_AVX2, sets)
    first = next(iter(columns.values()))
    print_head("Applications, over Numba", "work", "offload", *columns)
    for name in first:
        rows = list(zip(*(column[name] for column in columns.values()), strict=True))
        for row in rows:
            print_row(row[0].title, as_time(min(row[0].ours)), *(f"{t.ratio:.2f}" for t in row))
        for label, measure in SUMMARIES.items():
            found = (measure([t.ratio for t in column[name]]) for column in columns.values())
            print_row(f"*{label} of {name}*", "", *(f"*{ratio:.2f}*" for ratio in found))
    timings = [timed for found in first.values() for timed in found]
    compiling = [timed.compiling for timed in timings]
    print(f"\nOur first run takes {statistics.geometric_mean(compiling):.2f} of Numba's,", end=" ")
    print(f"and at most {max(compiling):.2f}.")
    return {timed.title: timed.ratio for timed in timings}


def print_headline(ratios):
    worst, best = (pick(ratios, key=ratios.get) for pick in (min, max))
    mean = statistics.geometric_mean(ratios.values())
    print(
        f"\nOver Numba on one thread, the mean of {len(ratios)} workloads is {mean:.2f}:", end=" "
    )
    print(f"from {ratios[worst]:.2f} ({worst}) to {ratios[best]:.2f} ({best}).")


def everyday_table(names):
    columns = ("work", "offload", "Numba", "speed ratio", "with no fast math on either side")
    ratios = {}
    print_head("More kernels, one thread", *columns)
    for name in names:
        workload = everyday.ALL[name](1)
        times, _, _ = throughput.measure(name, workload, 1, ("offload", "Numba"))
        plain = times["Numba"]["Numba"] / times["offload"]["offload"]
        print_row(workload.title, *comparison(times["offload"], times["Numba"]), f"{plain:.2f}")
        ratios[workload.title] = speed_ratio(times, "Numba")
    return ratios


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
    known = (*PARTS, "held_out", *workloads.ALL, *everyday.ALL)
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
    sets = () if "applications" in names else ("held_out",)
    over_numba = applications_table(level, sets) if {"applications", "held_out"} & {*names} else {}
    if chosen := [name for name in workloads.ALL if name in names or "table" in names]:
        rows = main_table(chosen, tools, "")
        over_numba |= {t: speed_ratio(times, "Numba") for t, times in rows if "Numba" in times}
        if options.chart:
            from chart import draw

            ratios = {
                t: {tool: speed_ratio(times, tool) for tool in tools[1:]} for t, times in rows
            }
            draw(ratios, options.chart)
    if chosen := [name for name in everyday.ALL if name in names or "everyday" in names]:
        over_numba |= everyday_table(chosen)
    if over_numba:
        print_headline(over_numba)
    if "scale" in names:
        scale_table()
    if "overheads" in names:
        overheads_table()
    serial = dict.fromkeys(("OFFLOAD_THREADS", "NUMBA_NUM_THREADS", "OPENBLAS_NUM_THREADS"), "1")
    for heading, words in (part for name, part in APART.items() if name in names):
        print(f"\n### {heading}\n", flush=True)
        subprocess.run([sys.executable, *words], cwd=HERE, env=os.environ | serial, check=True)
    if "streams" in names:
        print("\n### Streams\n", flush=True)
        subprocess.run([sys.executable, HERE / "streams.py"], check=True)
    if "avx2" in names and level == "avx512":  # on an AVX2 machine, that was the first table
        os.environ.update(throughput.LIMITED_TO_AVX2)
        main_table(list(workloads.ALL), tools, "Limited to AVX2, ", [1])


if __name__ == "__main__":
    main()
