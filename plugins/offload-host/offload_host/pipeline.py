"""The host's passes, and how they make the variants and versions of a kernel."""

from offload_compiler import ir
from offload_compiler.passes.manager import Pass, check_names, observe, run_passes
from offload_host.options import Options
from offload_host.passes.arena import use_thread_arena
from offload_host.passes.axis_order import order_axes
from offload_host.passes.balanced_loops import require_balance
from offload_host.passes.barrier_fission import split_at_barriers
from offload_host.passes.checked_sums import fold_checks_into_sums
from offload_host.passes.combined_updates import combine_updates
from offload_host.passes.deferral import defer_lanes, resume_lanes
from offload_host.passes.disjoint_arrays import assume_disjoint
from offload_host.passes.early_checks import check_early
from offload_host.passes.flat_views import flatten_views
from offload_host.passes.guard_widening import widen_guards
from offload_host.passes.idle_rounds import skip_idle_rounds
from offload_host.passes.idle_vectors import skip_idle_vectors
from offload_host.passes.if_conversion import convert_ifs
from offload_host.passes.inline_loops import inline_loops
from offload_host.passes.invariant_loads import hoist_loads
from offload_host.passes.inverse_roots import refine_powers
from offload_host.passes.leaders import keep_to_leader
from offload_host.passes.long_sums import split_long_sums
from offload_host.passes.lookahead import look_ahead
from offload_host.passes.loop_vectors import vectorise_loops
from offload_host.passes.loop_versioning import version_loops
from offload_host.passes.narrow import narrow_vectors
from offload_host.passes.non_temporal import mark_non_temporal
from offload_host.passes.own_copies import assume_copies
from offload_host.passes.packing import pack_panels
from offload_host.passes.polling import insert_polls, unpolled_cost
from offload_host.passes.prefetch import mark_prefetches
from offload_host.passes.privatisation import privatise_accumulators
from offload_host.passes.reciprocals import multiply_by_reciprocals
from offload_host.passes.row_accesses import combine_rows
from offload_host.passes.serial_strides import serialise_strides
from offload_host.passes.short_sums import assume_short_sums
from offload_host.passes.small_indices import assume_small_indices
from offload_host.passes.speculation import speculate
from offload_host.passes.store_forwarding import forward_stores
from offload_host.passes.uniform_loops import make_loops_uniform
from offload_host.passes.unroll_and_jam import unroll_and_jam
from offload_host.passes.zero_terms import drop_zero_terms
from offload_host.plan import strategy
from offload_host.plan.jagged import weigh_stretches
from offload_host.plan.profile import profile
from offload_host.plan.repeats import may_repeat
from offload_host.plan.rows import rows_to_jam
from offload_host.plan.variant import Phase, Schedule, Variant
from offload_host.scheduling import choice

_Passes = tuple[Pass[Schedule], ...]

BEFORE_PLANNING: tuple[Pass[()], ...] = (
    Pass("host.store-forwarding", forward_stores),
    Pass("host.inline-loops", inline_loops, is_required=True),
    Pass("host.arena", use_thread_arena, is_required=True),
    Pass("host.long-sums", split_long_sums, is_required=True),
    Pass("host.checked-sums", fold_checks_into_sums),
    Pass("host.privatisation", privatise_accumulators),
    Pass("host.non-temporal", mark_non_temporal),
)
BEFORE_FISSION: _Passes = (
    Pass("host.axis-order", order_axes, is_required=True),
    Pass("host.lookahead", look_ahead),
)
# The kernel is then split at its barriers, and these start the versions of each phase.
LEADER = Pass("host.leader", keep_to_leader)
SERIAL_STRIDES = Pass("host.serial-strides", serialise_strides)
SPECULATION = Pass("host.speculation", speculate)
IDLE_VECTORS = Pass("host.idle-vectors", skip_idle_vectors)
UNROLL_AND_JAM = Pass("host.unroll-and-jam", unroll_and_jam)
DEFERRAL = Pass("host.deferral", defer_lanes)
RESUMPTION = Pass("host.resumption", resume_lanes, is_required=True)

LOOP_VERSIONING = Pass("host.loop-versioning", version_loops)
POLLING = Pass("host.polling", insert_polls, is_required=True)
RECIPROCALS = Pass("host.reciprocals", multiply_by_reciprocals)
NARROW = Pass("host.narrow", narrow_vectors)
ASSUMPTIONS: _Passes = (
    Pass("host.small-indices", assume_small_indices),
    Pass("host.short-sums", assume_short_sums),
    Pass("host.own-copies", assume_copies),
    Pass("host.disjoint-arrays", assume_disjoint),
    Pass("host.invariant-loads", hoist_loads),
    Pass("host.guard-widening", widen_guards),
    LOOP_VERSIONING,
    Pass("host.early-checks", check_early),
    Pass("host.zero-terms", drop_zero_terms),
)
"""For speculative versions."""
IF_CONVERSION = Pass("host.if-conversion", convert_ifs)
IDLE_ROUNDS = Pass("host.idle-rounds", skip_idle_rounds)
PACKING = Pass("host.packing", pack_panels)
LOOP_VECTORS = Pass("host.loop-vectors", vectorise_loops)
SCALAR: _Passes = (RECIPROCALS, IDLE_ROUNDS, POLLING, IF_CONVERSION, LOOP_VECTORS)
VECTOR: _Passes = (
    Pass("host.uniform-loops", make_loops_uniform),
    Pass("host.inverse-roots", refine_powers),
    RECIPROCALS,
    Pass("host.combined-updates", combine_updates),
    Pass("host.row-accesses", combine_rows),
    Pass("host.flat-views", flatten_views),
    NARROW,
    POLLING,
)
SPECULATIVE: _Passes = (
    Pass("host.balanced-loops", require_balance),
    *ASSUMPTIONS,
    PACKING,
    Pass("host.prefetch", mark_prefetches),
    *VECTOR,
)


class _Fission:
    """It makes several functions of one, so it is no Pass, but it can be dumped like one."""

    name, is_required = "host.barrier-fission", True


PASSES = (
    *BEFORE_PLANNING,
    *BEFORE_FISSION,
    LEADER,
    SERIAL_STRIDES,
    SPECULATION,
    IDLE_VECTORS,
    UNROLL_AND_JAM,
    DEFERRAL,
    RESUMPTION,
    *SPECULATIVE,
    IDLE_ROUNDS,
    IF_CONVERSION,
    LOOP_VECTORS,
)


def prepare(kernel: ir.Kernel) -> ir.Kernel:
    check_names("host", (*PASSES, _Fission()))
    return run_passes(BEFORE_PLANNING, kernel)


def variants_of(kernel: ir.Kernel, options: Options) -> list[Variant]:
    """The main one first."""
    kernel = prepare(kernel)
    first, *others = choice.schedules_for(kernel, options)
    return [variant_of(kernel, first), *(variant_of(kernel, f, is_main=False) for f in others)]


def variant_of(kernel: ir.Kernel, schedule: Schedule, *, is_main: bool = True) -> Variant:
    """Of a kernel that has been prepared."""
    kernel = run_passes(BEFORE_FISSION, kernel, schedule)
    work, parts = profile(kernel), split_at_barriers(kernel)
    for part, _ in parts:
        observe(_Fission.name, part, is_changed=part is not kernel)
    has_barriers = len(parts) > 1
    phases = [
        _versions(part, schedule, is_main=is_main, has_barriers=has_barriers)._replace(
            collective=collective,
            poll_cost=unpolled_cost(part) if has_barriers and work.has_loops else 0,
        )
        for part, collective in parts
    ]
    name, grain = (
        "vector" if schedule.lanes > 1 else "scalar",
        strategy.grain(kernel, work, schedule),
    )
    return Variant(name, schedule, kernel, phases, grain, work.by_lane)


def _versions(kernel: ir.Kernel, schedule: Schedule, *, is_main: bool, has_barriers: bool) -> Phase:
    """A variant other than the main one is for odd shapes, and not worth much time to compile."""
    led, scalar = LEADER(kernel), schedule.for_one_lane()
    if led is kernel:
        led = SERIAL_STRIDES(kernel, schedule)
    if schedule.lanes == 1 or led is not kernel:
        phase = _scalar(led, scalar) if is_main else Phase(POLLING(led, scalar))
        if is_main and led is kernel and (joint := UNROLL_AND_JAM(kernel, schedule)) is not kernel:
            joint = run_passes((*ASSUMPTIONS, *SCALAR), joint, schedule)
            return phase._replace(jammed=joint, rows=rows_to_jam(kernel, schedule))
        return phase._replace(is_for_leader=led is not kernel)
    if (deferring := DEFERRAL(kernel, schedule)) is not kernel:
        resumed = run_passes(VECTOR, RESUMPTION(kernel, schedule), schedule)
        return _vector(kernel, deferring, schedule)._replace(resumed=resumed)
    if schedule.is_chosen and has_barriers and strategy.is_jagged_nest(kernel):
        idle = _speculative(IDLE_VECTORS, kernel, schedule)
        return _scalar(kernel, scalar)._replace(speculative=idle, is_lane_by_lane=True)
    return _vector(kernel, kernel, schedule)


def _speculative(start: Pass[Schedule], kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel | None:
    version = start(kernel, schedule)
    own = schedule._replace(packs=schedule.packs and start is UNROLL_AND_JAM)  # there is one panel
    return None if version is kernel else run_passes(SPECULATIVE, version, own)


def _vector(kernel: ir.Kernel, in_vectors: ir.Kernel, schedule: Schedule) -> Phase:
    """`in_vectors` is the kernel, or a form of it that defers lanes."""
    scalar, usual = schedule.for_one_lane(), _speculative(SPECULATION, in_vectors, schedule)
    if usual and schedule.is_chosen and weigh_stretches(kernel, schedule.level, schedule.lanes):
        return _scalar(kernel, scalar)._replace(speculative=usual, is_lane_by_lane=True)
    jammed = _speculative(UNROLL_AND_JAM, kernel, schedule) if in_vectors is kernel else None
    rows = rows_to_jam(kernel, schedule) if jammed else 1
    is_lane_by_lane = schedule.ends == "scalar" or strategy.is_large(kernel)
    if usual and is_lane_by_lane and not strategy.needs_lanes(kernel):
        phase = Phase(POLLING(kernel, scalar), usual, jammed, rows, is_lane_by_lane=True)
    else:
        phase = Phase(run_passes(VECTOR, in_vectors, schedule), usual, jammed, rows)
    return phase._replace(overlaps=schedule.ends == "overlapping" and may_repeat(kernel))


def _scalar(kernel: ir.Kernel, schedule: Schedule) -> Phase:
    if strategy.is_large(kernel) or (usual := SPECULATION(kernel, schedule)) is kernel:
        return Phase(run_passes((LOOP_VERSIONING, *SCALAR), kernel, schedule))
    usual = run_passes((*ASSUMPTIONS, *SCALAR), usual, schedule)
    return Phase(POLLING(kernel, schedule), scalar_speculative=usual)
