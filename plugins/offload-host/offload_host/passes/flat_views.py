"""Index an array itself, where each lane has a slice of it, as in `x[start:stop][j]`.

    %1: int64 = mul %start, 4                   %1: int64 = add %start, %j
    %2 = load (%x + %1)[%j of %length by 4]     %2 = load (%x + 0)[%1 of ... by 4]

The lanes then differ in an index, which fits 32 bits, and not in an address, which takes 64.
"""

from offload_compiler import ir
from offload_compiler.analysis.divergence import VARYING
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.ir.types import GLOBAL, I32, I64
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter
from offload_host.plan.lanes import lanes_of
from offload_host.plan.variant import Schedule


def flatten_views(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    loads = (op for op in ir.operations([kernel.function.body]) if op.name == "load")
    starts = {op: start for op in loads if (start := _start_of_slice(kernel, op))}
    return remove_dead_code(_Flattener(starts).kernel(kernel)) if starts else kernel


def _start_of_slice(kernel: ir.Kernel, op: ir.Op) -> ir.Value | None:
    at, ranges = ir.Address.of(op), ranges_of(kernel)
    match at.offset.source, at.strides:
        case ir.Op(name="mul", args=[start, ir.Const() as size]), [ir.Const() as stride] if (
            size.value == stride.value
            and at.base.type is GLOBAL
            and lanes_of(kernel).stride(start) is VARYING
            and ranges.is_in_bounds(op, 0)
            and ranges.is_nonnegative(start)
            and ranges[start][1] + ranges[at.indices[0]][1] <= I32.max
        ):
            return start
    return None


class _Flattener(Rewriter):
    def __init__(self, starts: dict[ir.Op, ir.Value]) -> None:
        super().__init__()
        self._starts = starts

    def op(self, op: ir.Op) -> None:
        if op not in self._starts:
            super().op(op)
            return
        base, _, index, _, stride = self.all(op.args)
        flat = self.builder.op("add", self.value(self._starts[op]), index)
        args = [base, ir.Const(I64, 0), flat, ir.Const(I64, I32.max), stride]
        access = op.access._replace(
            site=None, proven=frozenset([0]), proven_if_idle=frozenset(), hint=""
        )
        self.define(op.results, self.builder.emit("load", args, [op.result.type], access))
