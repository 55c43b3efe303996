"""Check an innermost loop's indices once, ahead of it, where that leaves it with no check at all.

for j in range(start[i], start[i + 1]):     if 0 <= start[i] and start[i + 1] <= len(x):
    use(x[j])                                   the loop, which can now be unrolled
                                            else: the loop as it was
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.index_ends import IndexEnds, as_proven
from offload_compiler.analysis.loops import invariants_of
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.gpu.failing import provable
from offload_compiler.gpu.prologue import Prologue
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter

_LARGEST = 300
"""In statements. Beside more, the checks cost less than a second copy."""

_Plan = tuple[list[ir.Value], dict[ir.Op, ir.Access]]


def version_loops(kernel: ir.Kernel, _: Prologue) -> ir.Kernel:
    plans = {loop: _plan(kernel, loop) for loop in ir.loops([kernel.function.body])}
    return remove_dead_code(_Versioner(plans).kernel(kernel)) if any(plans.values()) else kernel


def _plan(kernel: ir.Kernel, loop: ir.Loop) -> _Plan | None:
    statements, operations = list(ir.walk(loop.body)), list(ir.operations(loop.body))
    if not isinstance(loop, ir.For) or len(statements) > _LARGEST or any(ir.loops(loop.body)):
        return None
    if any(ir.OPS[op.name].scope in (ir.Scope.GROUP, ir.Scope.SUBGROUP) for op in operations):
        return None  # those that must meet could be in different copies
    ends, ranges = IndexEnds(kernel, invariants_of(loop)), ranges_of(kernel)
    indices = provable(kernel.function, ends.indices([loop]))
    in_doubt = sum(
        not ranges.is_in_bounds(op, axis)
        for op in operations
        if op.name in ir.ACCESSES
        for axis in range(op.access.rank)
    )
    is_worthwhile = len(indices) == in_doubt > 0 and ranges.most_rounds(loop) > 2
    return (ends.conditions(indices), as_proven(indices)) if is_worthwhile else None


class _Versioner(Rewriter):
    def __init__(self, plans: dict[ir.Loop, _Plan | None]) -> None:
        super().__init__()
        self._plans = plans
        self._accesses: dict[ir.Op, ir.Access] = {}

    def op(self, op: ir.Op) -> None:
        if op in self._accesses:
            self.annotated(op, self._accesses[op])
        else:
            super().op(op)

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if plan := self._plans[loop]:
            builder, (conditions, self._accesses) = self.builder, plan
            with builder.block() as in_doubt:
                for condition in self.ahead(conditions):
                    builder.jump(in_doubt, when=builder.op("not", condition))
                if builder.reachable:
                    super().loop(loop, inits)
            self._accesses = {}
        if self.builder.reachable:
            super().loop(loop, inits)
