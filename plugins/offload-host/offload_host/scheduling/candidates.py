"""The schedules that are worth timing beside a kernel's first, the likeliest first."""

from collections.abc import Iterator

from offload_compiler import ir
from offload_compiler.analysis.axes import orders_of_axes
from offload_compiler.passes.renumber_axes import renumbered
from offload_host.abi import MOST_IN_TILES
from offload_host.passes.combined_updates import combinable
from offload_host.passes.idle_rounds import searches
from offload_host.passes.lookahead import Foresight
from offload_host.plan.deferral import costly_branch, uneven_loop
from offload_host.plan.profile import profile
from offload_host.plan.rounds import vector_loops
from offload_host.plan.rows import carried_beside_shared_loads, reads_neighbouring_rows
from offload_host.plan.variant import Schedule
from offload_host.scheduling.choice import WIDTHS, most_lanes, prices_of_widths, schedule_for

_PANEL = 64
_TOO_DEAR = 6
"""A launch that tries a schedule priced at so many times the first would be felt."""
_SCALAR_ROWS = 4
_STENCIL_ROWS = (4, 2)


def candidates(kernel: ir.Kernel, first: Schedule) -> list[Schedule]:
    """`kernel` has its axes in the launch's order."""
    ordered = renumbered(kernel, first.axes)
    found = [*_transformed(ordered, first), *_resized(ordered, first)]
    for axes in orders_of_axes(kernel):
        if axes != first.axes:
            found.append(schedule_for(kernel, first.level, axes))
            break
    return [f for f in dict.fromkeys(found) if f != first and f.lanes <= most_lanes(kernel)]


def candidates_in_tiles(kernel: ir.Kernel, first: Schedule) -> list[Schedule]:
    """For a launch that finds its rows in the cache. They keep the order of the axes."""
    ordered, cached = renumbered(kernel, first.axes), first._replace(in_tiles=True)
    widths = [n for n in (2 * first.lanes, 4 * first.lanes) if n in WIDTHS[1:]]
    found = [cached, *(cached._replace(lanes=n) for n in widths[:1])]
    if reads_neighbouring_rows(ordered):
        found += [cached._replace(rows=rows) for rows in _STENCIL_ROWS]
        found += [cached._replace(lanes=n, rows=_STENCIL_ROWS[-1]) for n in widths[:1]]
    found += [cached._replace(lanes=n) for n in widths[1:]]
    others = (each for each in candidates(kernel, first) if not (each.panel or each.rows))
    return [*found, *(each for each in others if each.axes == first.axes)][: MOST_IN_TILES - 1]


def _transformed(kernel: ir.Kernel, first: Schedule) -> Iterator[Schedule]:
    """Those with a transformation that pays for some data, and costs for other."""
    level, work, scalar = first.level, profile(kernel), first._replace(lanes=1)
    register = level.vector_bits // max(work.usual_bits, 16)
    if bits := carried_beside_shared_loads(kernel):
        yield from _blocked(kernel, first, bits)
    elif kernel.grid.rank > 1 and work.gathers and not kernel.grid.group:
        yield first._replace(panel=max(_PANEL, first.lanes))
    elif reads_neighbouring_rows(kernel):
        yield from (first._replace(lanes=max(register, 4), rows=rows) for rows in _STENCIL_ROWS)
    if work.jagged_depth:  # the soonest compiled, and the best where the CPU foresees the lengths
        yield scalar._replace(along=0)
    yield from _deferring(kernel, first, register)
    if vector_loops(kernel):
        yield from (scalar._replace(along=registers) for registers in (1, 2))
    if searches(kernel):
        yield scalar._replace(skips=True)
    if combinable(kernel):
        yield first._replace(lanes=max(register, level.vector_bits // 32), combines=True)
    if Foresight(kernel).gathers:
        yield scalar._replace(looks_ahead=True)
    if kernel.grid.rank > 1 and first.lanes > 1 and not (first.ends or kernel.grid.group):
        yield first._replace(ends="masked")
        if work.gathers and not (work.has_loops or level.has_masks):
            lanes = min(max(first.lanes, 16), level.vector_bits // 16)
            yield first._replace(lanes=lanes, ends="scalar")


def _deferring(kernel: ir.Kernel, first: Schedule, register: int) -> Iterator[Schedule]:
    """Their vectors stay full, so they may be wide enough to hide a chain."""
    wide = first._replace(lanes=min(4 * register, WIDTHS[-1]), is_chosen=False)
    if uneven_loop(kernel):
        yield from (wide._replace(lanes=n, refills=True) for n in (wide.lanes // 2, wide.lanes))
    if costly_branch(kernel):
        yield wide._replace(compacts=True)


def _blocked(kernel: ir.Kernel, first: Schedule, bits: int) -> Iterator[Schedule]:
    """Blocks of accumulators that fill half of the registers, as a matrix product wants."""
    level, across = first.level, max(first.level.vector_bits // bits, 1)
    registers = 16 if level.has_masks or level.arch == "aarch64" else 8
    for vectors in (4, 2):
        lanes = min(1 << (across * vectors).bit_length() - 1, WIDTHS[-1])
        blocked = first._replace(lanes=lanes, rows=registers // vectors)
        if lanes > 1:
            yield blocked if kernel.grid.group else blocked._replace(panel=lanes, packs=True)
    if profile(kernel).walks:
        yield first._replace(lanes=1, rows=_SCALAR_ROWS)


def _resized(kernel: ir.Kernel, first: Schedule) -> Iterator[Schedule]:
    prices = prices_of_widths(kernel, first.level)
    affordable = _TOO_DEAR * prices.get(first.lanes, min(prices.values()))
    cheapest = [n for n in sorted(prices, key=prices.__getitem__) if prices[n] < affordable]
    # Scalar code comes early, since data that no price foresees most often favours it.
    for lanes in sorted(cheapest, key=lambda lanes: lanes > 1):
        yield first._replace(lanes=lanes)
    if first.lanes == 1 and vector_loops(kernel):
        yield first._replace(along=0)
    if first.lanes > 1 and profile(kernel).jagged_depth:
        yield first._replace(is_chosen=False)
