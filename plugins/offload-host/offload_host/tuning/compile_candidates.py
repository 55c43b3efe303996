"""The other process: compiles a kernel's candidates from its recipe."""

import pickle
import sys
import time

from offload.backend.target import ENTRY
from offload.cache import Entry, cache_in
from offload_compiler import ir
from offload_host import abi, runtime
from offload_host.compile_kernels import compile_planned
from offload_host.pipeline import prepare, variant_of
from offload_host.plan.variant import Schedule
from offload_host.scheduling.candidates import candidates, candidates_in_tiles

_DEEPEST = 5000
_SECONDS, _AT_LEAST = 0.9, 3
"""No more candidates are begun after so much of the CPU's time, once there are so many."""


def compile_candidates(
    kernel: ir.Kernel, first: Schedule, *, in_tiles: bool = False
) -> dict[str, bytes]:
    """The code of each, by its schedule in words."""
    codes: dict[str, bytes] = {}
    end = time.process_time() + _SECONDS
    kernel = prepare(kernel)
    schedules = (candidates_in_tiles if in_tiles else candidates)(kernel, first)
    for schedule in schedules[: abi.MOST_SCHEDULES - 1]:
        if len(codes) >= _AT_LEAST and time.process_time() > end:
            break
        if (variant := variant_of(kernel, schedule)).runs_rows_in_order or not in_tiles:
            codes[str(schedule)] = compile_planned({ENTRY: [variant]}, schedule.level)
    return codes


def main() -> None:
    """The codes go into the cache too, for the program may end before they are ready."""
    folder, key, recipe = sys.argv[1], sys.argv[2], sys.stdin.buffer.read()
    sys.setrecursionlimit(_DEEPEST)
    kernel, first = pickle.loads(recipe)
    codes = compile_candidates(kernel, first, in_tiles=(in_tiles := sys.argv[3:] == ["tiles"]))
    output = codes if in_tiles else (runtime.code_of_part("tuner", folder), codes)
    cache_in(folder).put(key, Entry(pickle.dumps(codes), {}))
    sys.stdout.buffer.write(pickle.dumps(output))
