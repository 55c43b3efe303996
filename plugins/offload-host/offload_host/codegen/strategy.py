"""Chooses how many work-items a vector holds, and how little work is worth a thread."""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from offload.compiler import ir
from offload.compiler.passes.divergence import VARYING
from offload_host import cpu
from offload_host.codegen.lanes import Lanes
from offload_host.target import Options

_CYCLES_WORTH_A_THREAD = 12_000
_ROUNDS_PER_LOOP = 8
_MOST_LANES = 64
_LONG_CHAIN = 40
_USUAL_ROW, _USUAL_GROUP = 16, 256
"""Of a group whose size comes with the launch."""
_LANES_PER_CACHE_LINE = 16
_SLOW_OPERATIONS = {"div": 8, "sqrt": 8, "floordiv": 12, "mod": 12, "atomic": 20, "message": 1000}


class Profile(NamedTuple):
    """Operations for one work-item, each weighted by the loops around it."""

    arithmetic: int
    """On values that differ among the lanes."""
    runs: int
    gathers: int
    by_lane: int
    has_loops: bool
    diverges_in_loops: bool


def profile(kernel: ir.Kernel) -> Profile:
    lanes = Lanes(kernel, hopeful=True)
    arithmetic = runs = gathers = by_lane = 0
    for op, weight in _weighted(kernel.function.body.body, 1):
        if op.name in ("atomic", "message", "external"):
            by_lane += weight
        elif op.name in ("load", "store"):
            is_run = lanes.is_contiguous(op)
            runs, gathers = runs + weight * is_run, gathers + weight * (not is_run)
        elif op.name != "cast" and op.results and lanes.stride(op.result) is VARYING:
            arithmetic += weight * _SLOW_OPERATIONS.get(op.name, 1)
    return Profile(arithmetic, runs, gathers, by_lane, bool(lanes.loops), lanes.diverges_in_loops)


def _weighted(statements: Sequence[ir.Statement], weight: int) -> Iterator[tuple[ir.Op, int]]:
    for statement in statements:
        if isinstance(statement, ir.Op):
            yield statement, weight
        elif isinstance(statement, ir.Block):
            yield from _weighted(statement.body, weight)
        elif isinstance(statement, ir.Loop):
            yield from _weighted(statement.body, weight * _ROUNDS_PER_LOOP)


def lanes_for(kernel: ir.Kernel, work: Profile, options: Options) -> int:
    lanes = options.lanes or _choose_lanes(kernel, work, options.cpu)
    return _fit_to_group(lanes, kernel.grid.group)


def _choose_lanes(kernel: ir.Kernel, work: Profile, level: cpu.Level) -> int:
    lanes = level.vector_bits // 32
    operations = {op.name for op in ir.operations([kernel.function.body])}
    if not operations & {"lane_id", "subgroup_size", "shuffle", "ballot"}:
        # A gather costs what scalar loads do, so only the arithmetic beside it can gain.
        needed = (1.5 if level.has_gathers else 4) * (1 if work.diverges_in_loops else 0.25)
        if work.arithmetic + 2 * work.runs < needed * (work.gathers + 2 * work.by_lane):
            return 1
        is_chain = work.has_loops or work.arithmetic >= _LONG_CHAIN
        if is_chain and work.gathers * 20 < work.arithmetic:
            lanes *= 2  # each step waits for the last, so give the CPU two to overlap
        elif lanes < _LANES_PER_CACHE_LINE and not (work.gathers or work.by_lane):
            lanes *= 2  # fewer checks for each line keep more loads in flight
    return min(lanes, _MOST_LANES)


def _fit_to_group(lanes: int, group: tuple[int, ...] | None) -> int:
    if group is None:
        return lanes
    return min(lanes, 1 << ((group[-1] or _USUAL_ROW) - 1).bit_length())


def grain(kernel: ir.Kernel, work: Profile, lanes: int) -> int:
    """The fewest units worth giving to a thread. A loop may run for any time."""
    if work.has_loops:
        return 1
    per_vector = 2 + work.arithmetic + 2 * work.runs + lanes * (work.gathers + 20 * work.by_lane)
    vectors = (math.prod(kernel.grid.group) or _USUAL_GROUP) // lanes if kernel.grid.group else 1
    return max(2, _CYCLES_WORTH_A_THREAD // (per_vector * max(vectors, 1)))
