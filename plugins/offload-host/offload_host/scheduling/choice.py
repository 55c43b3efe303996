"""The schedule that a kernel starts with."""

import math

from offload_compiler import ir
from offload_compiler.analysis.axes import orders_of_axes
from offload_compiler.analysis.uses import names_in
from offload_compiler.passes.renumber_axes import renumbered
from offload_host import cpu
from offload_host.options import Options
from offload_host.plan.jagged import lanes_for_stretches, weigh_stretches
from offload_host.plan.profile import profile
from offload_host.plan.repeats import may_repeat
from offload_host.plan.strategy import is_jagged_nest, needs_lanes
from offload_host.plan.variant import Schedule
from offload_host.scheduling.prices import price
from offload_host.scheduling.workload import workload

WIDTHS = (1, 4, 8, 16, 32, 64)
_USUAL_ROW = 16
"""Of a group whose size comes with the launch."""
_WORTH_DOUBLING = 1.06
"""What a vector of twice the registers must gain: it compiles more slowly, and idles more."""


def schedules_for(kernel: ir.Kernel, options: Options) -> list[Schedule]:
    """The main one, and scalar code too if the launch may turn out too narrow for vectors."""
    main = schedule_for(kernel, options.cpu, orders_of_axes(kernel)[0], options.lanes)
    may_not_fill = kernel.grid.group is None and (profile(kernel).has_loops or kernel.grid.rank > 1)
    needs_scalar = main.lanes > 1 and may_not_fill and options.lanes is None
    return [main, main._replace(lanes=1)] if needs_scalar else [main]


def schedule_for(
    kernel: ir.Kernel, level: cpu.Level, axes: tuple[int, ...], lanes: int | None = None
) -> Schedule:
    kernel = renumbered(kernel, axes)
    mask_bits = 1 if level.has_masks else max(profile(kernel).usual_bits, 32)
    width = min(lanes or _cheapest_width(kernel, level), most_lanes(kernel))
    schedule = Schedule(level, width, mask_bits, lanes is None, axes, along=1)
    return schedule._replace(ends="overlapping") if may_repeat(kernel) else schedule


def most_lanes(kernel: ir.Kernel) -> int:
    group = kernel.grid.group
    if not group and "arena" in names_in(kernel.function):  # whose reserved blocks serve one
        return 1
    return 1 << ((group[-1] or _USUAL_ROW) - 1).bit_length() if group else WIDTHS[-1]


def prices_of_widths(kernel: ir.Kernel, level: cpu.Level) -> dict[int, float]:
    if "arena" in names_in(kernel.function):  # each lane would gather from blocks of its own
        return {1: price(workload(kernel), 1, level)}
    widths = (n for n in WIDTHS if n <= min(most_lanes(kernel), level.vector_bits // 8))
    return {lanes: price(workload(kernel), lanes, level) for lanes in widths}


def _cheapest_width(kernel: ir.Kernel, level: cpu.Level) -> int:
    if needs_lanes(kernel):
        return level.vector_bits // 32
    width, names = lanes_for_stretches(level), names_in(kernel.function)
    if "arena" in names:
        return 1
    if stretches := weigh_stretches(kernel, level, width):
        return width if all(costs.may_pay(width) for costs in stretches.values()) else 1
    if is_jagged_nest(kernel):  # with barriers, only the phases that are so do without vectors
        return 1 if ir.COLLECTIVES.isdisjoint(names) else level.vector_bits // 32
    prices = prices_of_widths(kernel, level)
    return first_width(prices, level.vector_bits // profile(kernel).usual_bits)


def first_width(prices: dict[int, float], register: int) -> int:
    """Timing widens it later, if the kernel runs for long enough to repay that."""
    doublings = {lanes: math.log2(max(lanes / register, 1)) for lanes in prices}
    return min(prices, key=lambda lanes: prices[lanes] * _WORTH_DOUBLING ** doublings[lanes])
