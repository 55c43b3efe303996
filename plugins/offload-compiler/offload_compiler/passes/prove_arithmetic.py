"""Drop the checks of arithmetic that cannot overflow.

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
    return without_tests(kernel, growth_of(kernel).safe)


def without_tests(kernel: ir.Kernel, safe: set[ir.Op]) -> ir.Kernel:
    class Decider(Rewriter):
        def op(self, op: ir.Op) -> None:
            if op in safe:
                self.values[op.result] = ir.Const(op.result.type, False)
            else:
                super().op(op)

    return Decider().kernel(kernel) if safe else kernel
