"""Renumber a launch's axes, so that neighbouring work-items follow the arrays' memory.

    %i = global_id<0>                 %i = global_id<1>
    %j = global_id<1>                 %j = global_id<0>
    store (%out + 0)[%j, %i], ...     store (%out + 0)[%j, %i], ...

Every later pass takes the last axis to vary fastest. The target reorders the launch's shape.
"""

from offload_compiler import ir
from offload_compiler.passes.rewrite import Rewriter


def renumbered(kernel: ir.Kernel, axes: tuple[int, ...]) -> ir.Kernel:
    """`axes` are the launch's own, from the slowest to the fastest. `()` keeps them."""

    class Renumberer(Rewriter):
        def op(self, op: ir.Op) -> None:
            if op.name in ("global_id", "global_size"):
                place = axes.index(op.number)
                self.values[op.result] = self.builder.op(op.name, type=op.result.type, info=place)
            else:
                super().op(op)

    return Renumberer().kernel(kernel) if axes else kernel
