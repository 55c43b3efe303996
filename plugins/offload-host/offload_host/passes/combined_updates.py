"""Where all the lanes of a vector update one element, combine their terms and update it once.

    atomic<add> (%totals + 0)[%day ...], %x       %first = across<min> %day
                                                  if no lane has %day != %first:
                                                      atomic<add> (%totals + 0)[%first ...], %x
                                                  else: the atomic as it was

One by one, each update of a run would wait for the last.
"""

import functools

from offload_compiler import ir
from offload_compiler.analysis.uses import used_values
from offload_compiler.ir.types import BOOL, U64
from offload_compiler.passes.rewrite import Rewriter
from offload_host.plan.atomics import may_combine
from offload_host.plan.lanes import lanes_of
from offload_host.plan.variant import Schedule


def combinable(kernel: ir.Kernel) -> set[ir.Op]:
    """The atomics in which only the indices differ among the lanes."""
    lanes, used, found = lanes_of(kernel), used_values(kernel.function), set()
    for op in ir.operations([kernel.function.body]):
        if op.name == "atomic" and op.result not in used and may_combine(op, kernel):
            at = ir.Address.of(op)
            is_one_view = all(map(lanes.is_uniform, (at.base, at.offset, *at.extents, *at.strides)))
            if is_one_view and any(lanes.stride(index) is None for index in at.indices):
                found.add(op)
    return found


def combine_updates(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    chosen = combinable(kernel) if schedule.combines else set()
    return _Combiner(kernel, chosen).kernel(kernel) if chosen else kernel


class _Combiner(Rewriter):
    def __init__(self, kernel: ir.Kernel, chosen: set[ir.Op]) -> None:
        super().__init__()
        self._lanes, self._chosen = lanes_of(kernel), chosen

    def op(self, op: ir.Op) -> None:
        if op not in self._chosen:
            super().op(op)
            return
        b = self.builder
        varying = [i for i in ir.Address.of(op).indices if not self._lanes.is_uniform(i)]
        firsts = {i: b.emit("across", [self.value(i)], [i.type], "min")[0] for i in varying}
        differences = (b.op("ne", self.value(i), first, type=BOOL) for i, first in firsts.items())
        differs = functools.reduce(functools.partial(b.op, "or"), differences)
        others = b.emit("ballot", [differs], [U64])[0]
        place = [firsts.get(arg) or self.value(arg) for arg in op.args[:-1]]
        with b.block() as done:
            with b.block() as apart:
                b.jump(apart, when=b.op("ne", others, ir.Const(U64, 0), type=BOOL))
                b.emit("atomic", [*place, self.value(op.args[-1])], [op.result.type], op.info)
                b.jump(done)
            super().op(op)
            b.jump(done)
