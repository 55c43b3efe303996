"""Leave the array level: the axes of maps, filters, reductions and assignments become plain loops.

map %i: int64 from 0 to %n:            for %i: int64 from 0 to %n:
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.passes.rewrite import Rewriter


def make_loops_plain(kernel: ir.Kernel) -> ir.Kernel:
    loops = ir.loops([kernel.function.body])
    has_roles = any(isinstance(loop, ir.For) and loop.role for loop in loops)
    return _Eraser().kernel(kernel) if has_roles else kernel


class _Eraser(Rewriter):
    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        super().loop(loop, inits)
        if isinstance(copy := self.builder.statements[-1], ir.For):
            copy.role = ""
