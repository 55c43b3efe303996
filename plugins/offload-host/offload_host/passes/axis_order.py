"""Renumber a launch's axes in the schedule's order. Emission reorders the launch's shape."""

from offload_compiler import ir
from offload_compiler.passes.renumber_axes import renumbered
from offload_host.plan.variant import Schedule


def order_axes(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    return renumbered(kernel, schedule.axes)
