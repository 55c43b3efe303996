"""Make the host compute what is the same for a whole launch, if it takes float64 or a division.

    function f(%dt: float, ...):                function f(%dt: float, ..., %2: float32):
      %1: float = mul %dt, 0.5
      %2: float32 = cast %1

So arithmetic on Python's floats costs a float32 kernel nothing, and runs where there is no float64.
"""

from offload_compiler import ir
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.analysis.uses import users_of
from offload_compiler.gpu.prologue import Prologue
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter


def hoist_launch_constants(kernel: ir.Kernel, prologue: Prologue) -> ir.Kernel:
    users, costly = users_of(kernel.function), dict[ir.Value, None]()
    for op in ir.operations([kernel.function.body]):
        if op.name in ir.PURE and prologue.can_compute(op.result):
            is_double = any(v.type.is_float and v.type.bits == 64 for v in (*op.args, op.result))
            if is_double or ir.OPS[op.name].cost > 1 or not costly.keys().isdisjoint(op.args):
                costly[op.result] = None
    added = {
        value: ir.Value(value.type)
        for value in costly
        if not all(isinstance(u, ir.Op) and u.results and u.result in costly for u in users[value])
    }
    if not added:
        return kernel
    known, ranges = dict(kernel.known), ranges_of(kernel)
    for position, value in enumerate(added, len(kernel.function.params)):
        prologue.added[position] = prologue.word(value)
        if value.type.is_integer:
            known[position] = ranges[value]

    class Hoister(Rewriter):
        def function(self, function: ir.Function) -> ir.Function:
            copy = super().function(function)
            copy.params += added.values()
            return copy

        def op(self, op: ir.Op) -> None:
            if op.results and op.result in added:
                self.values[op.result] = added[op.result]
            else:
                super().op(op)

    return remove_dead_code(Hoister().kernel(kernel._replace(known=known)))
