"""The cycles that a work-item takes under a schedule, as far as they can be told from its code."""

import math
from typing import NamedTuple

from offload_host import cpu
from offload_host.scheduling.workload import Timed, Workload

_FIRST_CACHE = 1 << 14


class Rates(NamedTuple):
    """In cycles, unless they say otherwise. Fitted to the benchmarks' times at each width."""

    scalar: float = 0.17
    """For each unit in the table of operations. `vector` is the same for a register."""
    vector: float = 0.22
    scalar_access: float = 0.7
    scalar_divide: float = 0.72
    vector_divide: float = 0.46
    wide_product: float = 1.3
    run: float = 1.5
    interleaved: float = 2.6
    byte: float = 0.092
    """For what a launch streams through the caches, which no width speeds up."""
    gather: float = 1.0
    """For each lane, as are `walk`, `scatter` and `update`."""
    walk: float = 1.4
    scatter: float = 1.3
    update: float = 4.2
    mask: float = 2.1
    """To split the lanes and see if any is left."""
    misprediction: float = 1.4
    """Its cost times its odds, at a branch on data."""
    loop_end: float = 9.4
    unevenness: float = 0.074
    """How much longer the longest lane runs, for each doubling of the lanes."""
    spill: float = 0.3
    """How much slower a round is if it has twice as many values as registers."""
    window: float = 210.0
    """The operations that a CPU looks ahead, and so overlaps with those of the next round."""
    rounds: float = 34.0
    """Of a loop whose length is not known."""
    along_gain: float = 0.57
    """What each further lane adds to the speed of a loop that runs in vectors of its rounds."""
    along_start: float = 6.3
    overhead: float = 2.6
    """For each vector, and each round."""
    ways: float = 0.029
    """How much slower walks get for each lane beyond the ways of the cache."""
    row: float = 0.77
    """For each lane, to shuffle a further element of its row into place."""
    row_end: float = 0.022
    """How much a row's last, partial vector adds, for each lane."""
    miss: float = 0.18
    """How much slower it gets for each doubling of private arrays that overfill the cache."""


_WITH_MASKS = Rates()
_WITHOUT_MASKS = Rates(
    scalar=0.09,
    vector_divide=0.25,
    wide_product=1.1,
    run=0.68,
    interleaved=3.1,
    byte=0.035,
    gather=1.4,
    walk=1.2,
    scatter=1.1,
    update=3.2,
    mask=1.2,
    misprediction=2.7,
    loop_end=12.0,
    unevenness=0.27,
    spill=0.22,
    window=240.0,
    rounds=21.0,
    overhead=2.9,
    ways=0.039,
    row=0.68,
    row_end=0.017,
    miss=0.2,
)
"""Fitted with AVX2, and used for NEON too."""


def price(work: Workload, lanes: int, level: cpu.Level) -> float:
    rates = _WITH_MASKS if level.has_masks else _WITHOUT_MASKS
    if lanes == 1:
        return _scalar(work.body, level, rates)
    row_ends = 1 + rates.row_end * lanes * work.has_rows
    misses = 1 + rates.miss * math.log2(max(lanes * work.private_bytes / _FIRST_CACHE, 1))
    counts = work.body.counts.by_all.items()
    streamed = sum(n * bits / 8 for (kind, bits), n in counts if kind in ("run", "interleaved"))
    own = _vector(work.body, lanes, level, rates) * row_ends * misses / lanes
    return math.hypot(own, rates.byte * streamed)


def _scalar(work: Timed, level: cpu.Level, rates: Rates) -> float:
    each = {
        "divide": rates.scalar_divide,
        "branch": rates.misprediction,
        **dict.fromkeys(("compute", "wide_product", "uniform", "check", "exit"), rates.scalar),
        "update": rates.update,
    }
    busy = sum(
        n * each.get(kind, rates.scalar_access) for (kind, _), n in work.counts.by_one.items()
    )
    own = _overlapped(busy + rates.scalar, sum(work.counts.by_one.values()), work, rates)
    for loop in work.inner:
        rounds = rates.rounds if loop.counts.count is None else loop.counts.count
        each_round, ending = _scalar(loop, level, rates), rates.loop_end * loop.counts.is_uneven
        if loop.along_bits:
            gain = 1 + rates.along_gain * (level.vector_bits / max(loop.along_bits, 32) - 1)
            each_round = each_round / gain + rates.gather * loop.along_gathers
            ending += rates.along_start
        own += loop.counts.reached * (rounds * each_round + ending)
    return own


def _vector(work: Timed, lanes: int, level: cpu.Level, rates: Rates) -> float:
    busy, operations = rates.overhead, 0.0
    by_register = {
        "compute": rates.vector,
        "divide": rates.vector_divide,
        "wide_product": rates.wide_product,
        "run": rates.run,
        "interleaved": rates.interleaved,
    }
    crowding = 1 + rates.ways * max(lanes - 8, 0)
    by_lane = {"gather": rates.gather, "walk": rates.walk * crowding, "update": rates.update}
    by_lane |= {
        "row": rates.row * crowding,
        "gather_store": rates.scatter,
        "walk_store": rates.scatter * crowding,
    }
    for (kind, bits), count in work.counts.by_all.items():
        if kind in by_lane:
            times, rate = float(lanes), by_lane[kind]
        elif kind in by_register:
            times, rate = max(bits * lanes / level.vector_bits, 1), by_register[kind]
        elif kind in ("uniform", "uniform_load"):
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
        rounds = rates.rounds if loop.counts.count is None else loop.counts.count
        longest = 1 + rates.unevenness * math.log2(lanes) * loop.counts.is_uneven
        entered = 1 - (1 - loop.counts.reached) ** lanes
        inner = rounds * longest * _vector(loop, lanes, level, rates)
        own += entered * (inner + rates.loop_end * loop.counts.is_uneven)
    return own


def _overlapped(busy: float, operations: float, work: Timed, rates: Rates) -> float:
    """A round takes as long as its units are busy, or as it waits for what it cannot overlap."""
    waiting = max(work.chain, work.path * min(operations / rates.window, 1))
    return math.hypot(busy, waiting)
