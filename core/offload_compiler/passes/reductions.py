"""Declare the parameters of a counted loop that its rounds only accumulate into.

for %j: int64 in 0 to %n with (%sum: float64) = (0.0):        ... (%sum: float64 reduce add) ...
  %1: float64 = add %sum, %x
  again(%1)
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.ir.reductions import reduction_operator
from offload_compiler.passes.rewrite import Rewriter


def recognise_reductions(kernel: ir.Kernel) -> ir.Kernel:
    counted = (loop for loop in ir.loops([kernel.function.body]) if isinstance(loop, ir.For))
    is_news = any(_reductions(loop) != loop.reductions for loop in counted)
    return _Declarer().kernel(kernel) if is_news else kernel


def _reductions(loop: ir.For) -> dict[ir.Value, str]:
    return {param: found for param in loop.params if (found := reduction_operator(loop, param))}


class _Declarer(Rewriter):
    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        super().loop(loop, inits)
        if isinstance(copy := self.builder.statements[-1], ir.For):
            copy.reductions = _reductions(copy)
