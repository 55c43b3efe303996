"""Times offload beside its peers, with results verified, and prints a Markdown table.

python benchmarks/run.py [WORKLOAD ...]
"""

import argparse
import json
import os
import subprocess
import sys
from pathlib import Path

import offload as ol
import startup

HERE = Path(__file__).resolve().parent
NAMES = ("triad", "mandelbrot", "clue", "black_scholes", "matmul", "launch", "startup")
THREAD_VARIABLES = (
    "OFFLOAD_THREADS",
    "NUMBA_NUM_THREADS",
    "POCL_CPU_MAX_CU_COUNT",
    "POCL_MAX_PTHREAD_COUNT",
)


def format_time(seconds):
    return f"{seconds * 1e6:.2f} µs" if seconds < 1e-4 else f"{seconds * 1e3:.1f} ms"


def print_row(title, threads, times):
    ours = times.pop("offload")
    peer = min(times, key=times.get)
    cells = (title, threads, format_time(ours), f"{format_time(times[peer])} ({peer})")
    print("|", *(f"{cell} |" for cell in cells), f"{times[peer] / ours:.2f} |", flush=True)


def throughput_rows(names, threads):
    """In a process of its own, since a peer reads its thread count once."""
    environment = os.environ | dict.fromkeys(THREAD_VARIABLES, str(threads))
    environment["PYTHONPATH"] = str(HERE.parent / "examples")
    command = [sys.executable, HERE / "throughput.py", *names]
    output = subprocess.run(command, env=environment, stdout=subprocess.PIPE, check=True).stdout
    return map(json.loads, output.splitlines())


def main():
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("names", nargs="*", metavar="WORKLOAD", help=", ".join(NAMES))
    names = parser.parse_args().names or NAMES
    if unknown := set(names) - set(NAMES):
        parser.error(f"no workload is named {unknown.pop()}; choose from {', '.join(NAMES)}")
    info = ol.device("host").info
    print(f"{info['name']}, {info['cpu_level']}, Python {sys.version.split()[0]}\n")
    print("| work | threads | offload | fastest peer | our speed over the peer's |")
    print("|---|---|---|---|---|")
    for threads in dict.fromkeys((1, info["threads"])):
        for title, times in throughput_rows([n for n in names if n != "startup"], threads):
            print_row(title, threads, times)
    if "startup" in names:
        for title, times in startup.measure():
            print_row(title, info["threads"], times)
        print(f"\n`import offload` takes {startup.import_seconds() * 1e3:.2f} ms.")


if __name__ == "__main__":
    main()
