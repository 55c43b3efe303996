"""Times one workload in every tool, in turns, with each result checked.

Each tool has a forked process of its own, since their LLVMs and thread pools would clash in one.
They all read the very same pages of input.
"""

import ctypes
import importlib
import multiprocessing
import os
import re
import sys
import time
import traceback
from pathlib import Path

import numpy as np

from contestants import MODULES

ROUNDS = 15
RUNS_PER_TURN = 3
SETTLE_SECONDS = 0.02
"""Lets the last contestant's threads stop spinning."""
LONGEST_TURN_SECONDS = 0.25
WARM_UP_SECONDS = 0.3
TUNING_SECONDS = 2
"""Of launches of each of our variants, in which timing settles its schedule."""

_THREAD_VARIABLES = (
    "OFFLOAD_THREADS NUMBA_NUM_THREADS OMP_NUM_THREADS HL_NUM_THREADS POCL_CPU_MAX_CU_COUNT"
)
_QUIET = {"TI_SKIP_VERSION_CHECK": "ON", "KMP_BLOCKTIME": "5", "PYTHONWARNINGS": "ignore"}
LIMITED_TO_AVX2 = {
    "OFFLOAD_HOST_CPU": "avx2",
    "NUMBA_CPU_NAME": "x86-64-v3",
    "NUMBA_CPU_FEATURES": "",
    "POCL_LLVM_CPU_NAME": "haswell",
    "POCL_KERNELLIB_NAME": "avx2",
}


def best_of_turn(run):
    """The least of a few times; of one, if it is long."""
    time.sleep(SETTLE_SECONDS)
    times = []
    while len(times) < RUNS_PER_TURN and sum(times) < LONGEST_TURN_SECONDS:
        start = time.perf_counter()
        run()
        times.append(time.perf_counter() - start)
    return min(times)


def _serve(connection, tool, name, workload, threads):
    os.environ.update(dict.fromkeys(_THREAD_VARIABLES.split(), str(threads)) | _QUIET)
    for stream in (sys.stdout, sys.stderr):  # the peers' banners and remarks
        os.dup2(os.open(os.devnull, os.O_WRONLY), stream.fileno())
    try:
        _compete(connection, tool, name, workload)
    except Exception:
        connection.send(RuntimeError(traceback.format_exc()))


def _compete(connection, tool, name, workload):
    module = importlib.import_module(f"contestants.{MODULES[tool]}")
    output, runs = np.empty(*workload.output), {}
    output.fill(0)
    _forget_freed_memory()
    before = memory("VmRSS")
    for label, workloads in module.variants().items():
        if name in workloads:
            output[...] = np.int8(-1)
            runs[label] = workloads[name](output, *workload.inputs)
            runs[label]()
            if not workload.is_right(output):
                raise ValueError(f"{label} gave a wrong result for {name}")
    _forget_freed_memory()
    for run in runs.values():
        end = time.perf_counter() + (TUNING_SECONDS if tool == "offload" else WARM_UP_SECONDS)
        while time.perf_counter() < end:
            run()
        if tool == "offload" and not _is_right_again(run, output, workload):
            raise ValueError(f"{tool} gave a wrong result for {name} once it was tuned")
    connection.send(module.version())
    while connection.recv():
        connection.send({label: best_of_turn(run) for label, run in runs.items()})
    connection.send(memory("VmHWM") - before)


def _is_right_again(run, output, workload):
    output[...] = np.int8(-1)
    run()
    return workload.is_right(output)


def _forget_freed_memory():
    """What the inputs and the check left behind must not count, nor hide what a run takes."""
    ctypes.CDLL(None).malloc_trim(0)
    Path("/proc/self/clear_refs").write_text("5")


def memory(key):
    """In bytes. Unlike `ru_maxrss`, these do not start at the parent's peak."""
    return int(re.search(rf"{key}:\s*(\d+)", Path("/proc/self/status").read_text())[1]) << 10


def measure(name, workload, threads, tools, rounds=ROUNDS):
    """Each variant's least time by tool, each tool's version, and the memory that it added."""
    context, ends, versions, best = multiprocessing.get_context("fork"), {}, {}, {}
    for tool in tools:
        ends[tool], theirs = context.Pipe()
        arguments = (theirs, tool, name, workload, threads)
        context.Process(target=_serve, args=arguments, daemon=True).start()
        theirs.close()
    for tool, end in ends.items():
        versions[tool] = end.recv()
        if isinstance(versions[tool], Exception):
            raise SystemExit(f"{versions[tool]}\n{tool} failed on {name}; --tools leaves it out")
    for _ in range(rounds):
        for tool, end in ends.items():
            end.send(True)
            known = best.setdefault(tool, {})
            known.update({label: min(t, known.get(label, t)) for label, t in end.recv().items()})
    peaks = {}
    for tool, end in ends.items():
        end.send(False)
        peaks[tool] = end.recv()
    for child in multiprocessing.active_children():
        child.join()
    return {tool: times for tool, times in best.items() if times}, versions, peaks
