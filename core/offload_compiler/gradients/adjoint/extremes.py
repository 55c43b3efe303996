"""Contended minima and maxima. The derivative is that of one work-item whose value is the result.

So the result must be known first. For an argument, a launch ahead of the derivative's makes only
those updates. In shared memory, the forward sweep does.
"""

from collections import defaultdict

from offload_compiler import ir
from offload_compiler.gradients.adjoint.activity import Activity
from offload_compiler.gradients.adjoint.memory import WRITING, Memory
from offload_compiler.gradients.adjoint.tree import Body, operations, used_in
from offload_compiler.ir.types import BOOL, SHARED
from offload_compiler.passes.rewrite import Rewriter


def is_extreme(op: ir.Op) -> bool:
    return op.name == "atomic" and op.element.is_float and op.access.atomic in ("min", "max")


def extremes_in(body: Body, memory: Memory, activity: Activity) -> set[ir.Op]:
    """Those whose results can be had."""
    accesses: defaultdict[ir.Value, list[ir.Op]] = defaultdict(list)
    for op in operations(body.steps):
        if op.name in ("load", *WRITING) and op.args[0] in activity:
            accesses[memory.of(op)].append(op)
    found, used = set[ir.Op](), used_in(body)
    for ops in accesses.values():
        own = [op for op in ops if is_extreme(op) and op.result not in used]
        others = [op for op in ops if op not in own]
        if own and own[0].args[0].type is SHARED:
            first = memory.reach(own[0]).start
            others = [op for op in others if op.name != "load" and memory.position[op] >= first]
        found.update(() if others else own)
    return found


def round_alike(kernel: ir.Kernel) -> ir.Kernel:
    """A winner is known by its value, which every kernel made of this one must compute alike."""

    class Unfuser(Rewriter):
        def op(self, op: ir.Op) -> None:
            if op.info == ir.FUSED:
                self.values[op.result] = self.builder.op(op.name, *self.all(op.args))
            else:
                super().op(op)

    if not any(map(is_extreme, ir.operations([kernel.function.body]))):
        return kernel
    return Unfuser().kernel(kernel)._replace(math="strict")


def has_won(builder: ir.Builder, address: list[ir.Value], value: ir.Value, op: ir.Op) -> ir.Value:
    (result,) = builder.emit("load", address, [op.element], op.access._replace(atomic="", hint=""))
    return builder.op("eq", value, result, type=BOOL)
