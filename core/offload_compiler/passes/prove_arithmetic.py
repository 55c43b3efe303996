"""Drop the checks of arithmetic that cannot overflow, and test only the end at which the rest can.

for %j: int64 from 0 to %n with (%count: int64) = (0):      for %j ...
  %1: bool = add_overflows %count, 1                          %2: int64 = add %count, 1
  check<0> %1                                                 again(%2)
  %2: int64 = add %count, 1
  again(%2)
"""

from offload_compiler import ir
from offload_compiler.analysis.growth import growth_of
from offload_compiler.analysis.uses import names_in
from offload_compiler.passes.rewrite import Rewriter


def prove_arithmetic(kernel: ir.Kernel) -> ir.Kernel:
    if ir.OVERFLOW_TESTS.isdisjoint(names_in(kernel.function)):
        return kernel
    growth = growth_of(kernel)

    class Decider(Rewriter):
        def op(self, op: ir.Op) -> None:
            if op in growth.safe:
                self.values[op.result] = ir.Const(op.result.type, False)
            elif op in growth.one_sided:
                value, bounds = growth.one_sided[op]
                self.values[op.result] = self.builder.op(
                    "lies_outside", self.value(value), type=op.result.type, info=bounds
                )
            else:
                super().op(op)

    return Decider().kernel(kernel) if growth.safe or growth.one_sided else kernel
