"""Let a warp run along the axis in which the arrays are dense, so that its accesses coalesce.

    %i = global_id<0>                               %i = global_id<1>
    %j = global_id<1>                               %j = global_id<0>
    store (%out + 0)[%i by 8, %j by %pitch]         store (%out + 0)[%i by 8, %j by %pitch]

A kernel that has groups or subgroups knows its neighbours, and keeps its order.
"""

from offload_compiler import ir
from offload_compiler.analysis.axes import orders_of_axes
from offload_compiler.analysis.uses import names_in
from offload_compiler.gpu.prologue import Prologue
from offload_compiler.passes.renumber_axes import renumbered


def order_axes(kernel: ir.Kernel, prologue: Prologue) -> ir.Kernel:
    if ir.SUBGROUP_OPS.isdisjoint(names_in(prologue.inlined.function)):
        prologue.axes = orders_of_axes(prologue.inlined)[0]
    return renumbered(kernel, prologue.axes)
