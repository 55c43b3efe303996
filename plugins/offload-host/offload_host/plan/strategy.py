"""Which phases do without vectors, and how little work is worth a thread."""

import math

from offload_compiler import ir
from offload_compiler.analysis.loops import is_rare
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.analysis.uses import names_in
from offload_host.plan.profile import Profile, profile
from offload_host.plan.variant import Schedule

_CYCLES_WORTH_A_THREAD = 12_000
MANY_CHECKS = 48
_CHECKS_WORTH_A_GROWTH = 10
_USUAL_GROUP = 256
"""Of a group whose size comes with the launch."""
_ARITHMETIC_WORTH_A_WALK = 12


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


def is_large(kernel: ir.Kernel) -> bool:
    """Each check is a cold path, and LLVM's time grows faster than their number.

    A place where a list can grow is a far longer one.
    """
    accesses = (op for op in ir.operations([kernel.function.body]) if op.name in ir.ACCESSES)
    is_in_bounds = ranges_of(kernel).is_in_bounds
    checked = [op for op in accesses if not all(is_in_bounds(op, n) for n in range(op.access.rank))]
    growths = sum(map(is_rare, ir.loops([kernel.function.body])))
    return len(checked) + _CHECKS_WORTH_A_GROWTH * growths > MANY_CHECKS


def grain(kernel: ir.Kernel, work: Profile, schedule: Schedule) -> int:
    """The fewest units worth giving to a thread. A loop, or foreign code, may run for any time."""
    if work.has_loops or "external" in names_in(kernel.function):
        return 1
    lanes = schedule.lanes
    registers = max(lanes * work.usual_bits // schedule.level.vector_bits, 1)
    whole = registers * (2 + work.arithmetic + 2 * work.runs)
    per_vector = whole + lanes * (work.gathers + 20 * work.by_lane)
    vectors = (math.prod(kernel.grid.group) or _USUAL_GROUP) // lanes if kernel.grid.group else 1
    return max(2, _CYCLES_WORTH_A_THREAD // (per_vector * max(vectors, 1)))
