"""The cycles that a work-item takes under a schedule, as far as they can be told from its code."""

import math
from typing import NamedTuple

from offload_host import cpu
from offload_host.scheduling.workload import Round, Workload

_FIRST_CACHE = 1 << 14


class Rates(NamedTuple):
    """In cycles, unless they say otherwise. Fitted to the benchmarks' times at each width."""

    scalar: float = 0.21
    """For each unit in the table of operations. `vector` is the same for a register."""
    vector: float = 0.22
    scalar_access: float = 0.61
    scalar_divide: float = 0.74
    vector_divide: float = 0.56
    wide_product: float = 1.2
    run: float = 1.6
    gather: float = 1.0
    """For each lane, as are `walk`, `scatter` and `update`."""
    walk: float = 1.5
    scatter: float = 1.4
    update: float = 4.6
    mask: float = 1.8
    """To split the lanes and see if any is left."""
    misprediction: float = 1.9
    """Its cost times its odds, at a branch on data."""
    loop_end: float = 9.9
    unevenness: float = 0.094
    """How much longer the longest lane runs, for each doubling of the lanes."""
    spill: float = 0.29
    """How much slower a round is if it has twice as many values as registers."""
    window: float = 200.0
    """The operations that a CPU looks ahead, and so overlaps with those of the next round."""
    rounds: float = 29.0
    """Of a loop whose length is not known."""
    llvm_gain: float = 3.9
    overhead: float = 2.6
    """For each vector, and each round."""
    ways: float = 0.051
    """How much slower walks get for each lane beyond the ways of the cache."""
    row: float = 0.65
    """For each lane, to shuffle a further element of its row into place."""
    row_end: float = 0.021
    """How much a row's last, partial vector adds, for each lane."""
    miss: float = 0.19
    """How much slower it gets for each doubling of private arrays that overfill the cache."""


_WITH_MASKS = Rates()
_WITHOUT_MASKS = Rates(
    scalar=0.1,
    scalar_access=0.85,
    vector_divide=0.29,
    run=0.66,
    gather=1.4,
    update=3.6,
    mask=1.3,
    misprediction=3.2,
    loop_end=12.0,
    unevenness=0.37,
    rounds=21.0,
    llvm_gain=3.5,
    overhead=3.1,
    row=0.53,
    row_end=0.014,
)
"""Fitted with AVX2, and used for NEON too."""


def price(work: Workload, lanes: int, level: cpu.Level) -> float:
    rates = _WITH_MASKS if level.has_masks else _WITHOUT_MASKS
    if lanes == 1:
        return _scalar(work.body, rates)
    row_ends = 1 + rates.row_end * lanes * work.has_rows
    misses = 1 + rates.miss * math.log2(max(lanes * work.private_bytes / _FIRST_CACHE, 1))
    return _vector(work.body, lanes, level, rates) * row_ends * misses / lanes


def _scalar(work: Round, rates: Rates) -> float:
    each = {
        "divide": rates.scalar_divide,
        "branch": rates.misprediction,
        **dict.fromkeys(("compute", "wide_product", "uniform", "check", "exit"), rates.scalar),
        "update": rates.update,
    }
    busy = sum(n * each.get(kind, rates.scalar_access) for (kind, _), n in work.by_one.items())
    own = _overlapped(busy + rates.scalar, sum(work.by_one.values()), work, rates)
    if work.is_vector_loop:
        own = busy / rates.llvm_gain
    for loop in work.inner:
        rounds = rates.rounds if loop.count is None else loop.count
        own += loop.reached * (rounds * _scalar(loop, rates) + rates.loop_end * loop.is_uneven)
    return own


def _vector(work: Round, lanes: int, level: cpu.Level, rates: Rates) -> float:
    busy, operations = rates.overhead, 0.0
    by_register = {
        "compute": rates.vector,
        "divide": rates.vector_divide,
        "wide_product": rates.wide_product,
        "run": rates.run,
    }
    crowding = 1 + rates.ways * max(lanes - 8, 0)
    by_lane = {"gather": rates.gather, "walk": rates.walk * crowding, "update": rates.update}
    by_lane |= {
        "row": rates.row * crowding,
        "gather_store": rates.scatter,
        "walk_store": rates.scatter * crowding,
    }
    for (kind, bits), count in work.by_all.items():
        if kind in by_lane:
            times, rate = float(lanes), by_lane[kind]
        elif kind in by_register:
            times, rate = max(bits * lanes / level.vector_bits, 1), by_register[kind]
        elif kind == "uniform":
            times, rate = 1, rates.scalar
        else:
            times, rate = (
                max(32 * lanes / level.vector_bits, 1),
                rates.mask / (1 + (kind == "check")),
            )
        busy, operations = busy + count * times * rate, operations + count * times
    registers = 32 if level.has_masks or level.arch == "aarch64" else 16
    needed = work.live_bits * lanes / level.vector_bits + 4
    busy *= 1 + rates.spill * math.log2(max(needed / registers, 1))
    own = _overlapped(busy, operations, work, rates)
    for loop in work.inner:
        rounds = rates.rounds if loop.count is None else loop.count
        longest = 1 + rates.unevenness * math.log2(lanes) * loop.is_uneven
        entered = 1 - (1 - loop.reached) ** lanes
        inner = rounds * longest * _vector(loop, lanes, level, rates)
        own += entered * (inner + rates.loop_end * loop.is_uneven)
    return own


def _overlapped(busy: float, operations: float, work: Round, rates: Rates) -> float:
    """A round takes as long as its units are busy, or as it waits for what it cannot overlap."""
    waiting = max(work.chain, work.path * min(operations / rates.window, 1))
    return math.hypot(busy, waiting)
