"""In a speculative version, require that the lanes' own stretches are short or even enough.

    for %j from %start to %stop:        %length = max (%stop - %start), 0
      ...                               require longest * VECTOR < sum(%length * SCALAR + MISS)
                                        for %j from %start to %stop: ...

Otherwise the work-items of that vector run one by one, as scalar code.
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.ir.types import BOOL, I32
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter
from offload_host.plan.jagged import MISPREDICTION, SHORT, Costs, weigh_stretches
from offload_host.plan.variant import Schedule

_MOST_PRODUCT = 1 << 24
"""Of a length and a cost, so that a sum over the lanes fits 32 bits."""


def require_balance(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    costs = weigh_stretches(kernel, schedule.level, schedule.lanes) if schedule.is_chosen else {}
    return remove_dead_code(_Balancer(costs).kernel(kernel)) if costs else kernel


class _Balancer(Rewriter):
    def __init__(self, costs: dict[ir.For, Costs]) -> None:
        super().__init__()
        self._costs = costs

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if isinstance(loop, ir.For) and loop in self._costs:
            self._require(loop, self._costs[loop])
        super().loop(loop, inits)

    def _require(self, loop: ir.For, costs: Costs) -> None:
        builder, op, type = self.builder, self.builder.op, loop.counter.type
        length = op("max", op("sub", *self.all([loop.stop, loop.start])), ir.Const(type, 0))
        most = builder.const(type, min(_MOST_PRODUCT // max(costs) + 1, type.max))
        length = builder.cast(op("min", length, most), I32)
        each = op("mul", length, ir.Const(I32, costs.scalar))
        beyond = op("max", op("sub", length, ir.Const(I32, SHORT)), ir.Const(I32, 0))
        each = op("sub", each, op("mul", beyond, ir.Const(I32, costs.saved)))
        (apart,) = builder.emit(
            "across", [op("add", each, ir.Const(I32, MISPREDICTION))], [I32], "add"
        )
        together = op("mul", length, ir.Const(I32, costs.vector))
        builder.emit("require", [op("le", together, apart, type=BOOL)])
