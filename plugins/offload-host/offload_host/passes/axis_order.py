"""Renumber a launch's axes in the schedule's order, so that lanes follow the arrays' memory.

    %i = global_id<0>                 %i = global_id<1>
    %j = global_id<1>                 %j = global_id<0>
    store (%out + 0)[%j, %i], ...     store (%out + 0)[%j, %i], ...

Every later pass takes the last axis to be the innermost. Emission reorders the launch's shape.
"""

from offload_compiler import ir
from offload_host.plan.variant import Schedule
from offload_host.scheduling.axes import renumbered


def order_axes(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    return renumbered(kernel, schedule.axes)
