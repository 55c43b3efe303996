"""Chooses how many work-items a vector holds, and how little work is worth a thread."""

import math

from offload_compiler import ir
from offload_compiler.analysis.loops import is_rare
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.analysis.uses import names_in
from offload_host import cpu
from offload_host.options import Options
from offload_host.plan.jagged import lanes_for_stretches, weigh_stretches
from offload_host.plan.profile import Profile, profile
from offload_host.plan.rows import rows_to_jam
from offload_host.plan.variant import Form

_CYCLES_WORTH_A_THREAD = 12_000
_MOST_LANES = 64
MANY_CHECKS = 48
_CHECKS_WORTH_A_GROWTH = 10
_LONG_CHAIN = 40
_WIDE = 8
"""So many operations at a time, on average, keep every pipe busy."""
_LANES_TO_HIDE_LOADS = 16
_USUAL_ROW, _USUAL_GROUP = 16, 256
"""Of a group whose size comes with the launch."""
_CACHE_WAYS = 8
"""Rows a power of two apart fall into one set of the cache, which two arrays' rows may overfill."""
_ARITHMETIC_WORTH_A_WALK = 12


def lanes_for(kernel: ir.Kernel, work: Profile, options: Options) -> int:
    lanes = options.lanes or _choose_lanes(kernel, work, options.cpu)
    if (group := kernel.grid.group) is None:
        return lanes
    return min(lanes, 1 << ((group[-1] or _USUAL_ROW) - 1).bit_length())


def _choose_lanes(kernel: ir.Kernel, work: Profile, level: cpu.Level) -> int:
    operations = names_in(kernel.function)
    if needs_lanes(kernel):
        return level.vector_bits // 32
    if "arena" in operations:  # each lane would gather from blocks of its own
        return 1
    width = lanes_for_stretches(level)
    if stretches := weigh_stretches(kernel, level, width):
        return width if all(costs.may_pay(width) for costs in stretches.values()) else 1
    # A kernel with barriers is judged phase by phase.
    is_whole = ir.COLLECTIVES.isdisjoint(operations)
    is_serial = is_whole and (
        is_jagged_nest(kernel) or work.searches or _mostly_scatters(work, level)
    )
    if is_serial or _is_better_as_scalar(work, level):
        return 1
    if 2 * work.walks > work.gathers:
        rows = _CACHE_WAYS if work.stretches == 1 else 4 if work.walks_wait else 2
        rows *= 1 + (work.arithmetic >= 2 * _ARITHMETIC_WORTH_A_WALK * work.walks)
        return min(rows, level.vector_bits // 32)
    bits = max(8 * work.usual_type.size, 32 if work.gathers or work.by_lane else 8)
    if level.name == "avx2" and is_whole and (lanes := _avx2_lanes(work, bits)):
        return lanes
    has_flat_atomics = "atomic" in operations and kernel.grid.rank == 1 and not kernel.grid.group
    registers = _registers(work, level, has_flat_atomics=has_flat_atomics)
    lanes = max(level.vector_bits // bits * registers, level.vector_bits // 32)
    if lanes > level.vector_bits // 16 and rows_to_jam(kernel, Form(level, lanes)) > 1:
        lanes //= 2  # more rows share more loads than a longer vector would
    return min(lanes, _MOST_LANES)


def _avx2_lanes(work: Profile, bits: int) -> int | None:
    """Where its 16 registers, and loads that go lane by lane, call for another width."""
    one_register = 256 // bits
    if work.draws_in_loops and work.diverges_in_loops:  # random lengths leave most lanes waiting
        return one_register
    if work.carried >= 8 and work.gathers > 8:  # a second register for each would be spilled
        return one_register
    if not work.has_loops and 5 * work.gathers >= work.arithmetic > 0:
        return one_register
    is_brief_chain = work.arithmetic >= _LONG_CHAIN and 0 < work.gathers <= 8 and not work.has_loops
    return _LANES_TO_HIDE_LOADS if work.chases or is_brief_chain else None


def is_jagged_nest(kernel: ir.Kernel) -> bool:
    """At each level of it, most lanes would wait for the longest, and gather what they read."""
    work = profile(kernel)
    return work.jagged_depth > 1 and work.gathers > 0 and not needs_lanes(kernel)


def gains_little_from_vectors(kernel: ir.Kernel) -> bool:
    """Whether it has too little arithmetic for its accesses to beat one plain loop."""
    work = profile(kernel)
    accesses = work.runs + work.gathers + 2 * work.by_lane
    return is_jagged_nest(kernel) or work.arithmetic < _ARITHMETIC_WORTH_A_WALK * accesses


def needs_lanes(kernel: ir.Kernel) -> bool:
    return not ir.SUBGROUP_OPS.isdisjoint(names_in(kernel.function))


def _mostly_scatters(work: Profile, level: cpu.Level) -> bool:
    """Unpacking each lane's address and value then costs more than vectors save."""
    unpacked = work.gathers + 2 * work.by_lane
    return work.by_lane > 2 and not level.has_masks and work.arithmetic < 4 * unpacked


def _is_better_as_scalar(work: Profile, level: cpu.Level) -> bool:
    if work.arithmetic < _ARITHMETIC_WORTH_A_WALK * work.walks:
        is_quick = work.usual_type.is_integer or (work.stretches > 2 and not work.walks_wait)
        if is_quick or work.walks_are_vectors or work.diverges_in_loops:
            return True
    has_wide_integers = work.usual_type.is_integer and work.usual_type.bits == 64
    if has_wide_integers and work.diverges_in_loops and not (level.has_masks or work.gathers):
        return True  # too few lanes to pay for those that idle
    # A gather costs what scalar loads do, so only the arithmetic beside it can gain.
    needed = (1.5 if level.has_gathers else 4) * (1 if work.diverges_in_loops else 0.25)
    return work.arithmetic + 2 * work.runs < needed * (work.gathers + 2 * work.by_lane)


def _registers(work: Profile, level: cpu.Level, *, has_flat_atomics: bool) -> int:
    """For each value. Where each step waits for the last, the CPU overlaps several."""
    is_chain = work.has_loops or work.arithmetic >= _LONG_CHAIN
    if level.arch == "aarch64" and not work.gathers:
        return _neon_registers(work, is_chain=is_chain)
    if not is_chain:
        if work.gathers:
            return 1
        if has_flat_atomics:  # the updates go one by one, and wait less for a long run of indices
            return 4
        # Fewer checks for each cache line keep more loads in flight.
        return 1 if level.vector_bits >= 512 else 2
    if work.gathers * 20 >= work.arithmetic + work.runs:
        return 1
    if not work.has_loops and work.arithmetic >= _WIDE * max(work.longest_chain, _LONG_CHAIN):
        return 1  # one work-item's own steps overlap, and their values already fill the registers
    spare = 4 if level.has_masks else 2
    if work.carried > 4 * spare:  # a second register for each would leave none to compute in
        return 1
    if work.only_sums and work.carried > 2:  # the rounds overlap, and more would spill
        return spare // 2
    return 4 if work.carried + work.diverges_in_loops <= spare else 2


def _neon_registers(work: Profile, *, is_chain: bool) -> int:
    """NEON has 32 of them and up to four pipes, but takes no operand from memory."""
    if not work.has_loops:
        return 2 if is_chain else 4  # a long chain's constants need the rest; four are a cache line
    live = work.carried + work.diverges_in_loops
    return 8 if live <= 1 else 2 if live > 6 or (work.only_sums and work.carried > 2) else 4


def is_large(kernel: ir.Kernel) -> bool:
    """Each check is a cold path, and LLVM's time grows faster than their number.

    A place where a list can grow is a far longer one.
    """
    accesses = (op for op in ir.operations([kernel.function.body]) if op.name in ir.ACCESSES)
    is_in_bounds = ranges_of(kernel).is_in_bounds
    checked = [op for op in accesses if not all(is_in_bounds(op, n) for n in range(op.access.rank))]
    growths = sum(map(is_rare, ir.loops([kernel.function.body])))
    return len(checked) + _CHECKS_WORTH_A_GROWTH * growths > MANY_CHECKS


def grain(kernel: ir.Kernel, work: Profile, lanes: int) -> int:
    """The fewest units worth giving to a thread. A loop, or foreign code, may run for any time."""
    if work.has_loops or "external" in names_in(kernel.function):
        return 1
    per_vector = 2 + work.arithmetic + 2 * work.runs + lanes * (work.gathers + 20 * work.by_lane)
    vectors = (math.prod(kernel.grid.group) or _USUAL_GROUP) // lanes if kernel.grid.group else 1
    return max(2, _CYCLES_WORTH_A_THREAD // (per_vector * max(vectors, 1)))
