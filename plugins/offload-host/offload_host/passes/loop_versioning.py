"""Check a loop's indices once, ahead of it, at the ends of their ranges.

    for j in range(start, stop):      if start >= 0 and stop < len(x):
        use(x[j + 1])                     the loop, with no check and no wrap
                                      else: the loop as it was

Ahead of its first effect, a speculative version needs no second loop: it requires the condition,
and starts again in the general version if that fails. Vectors never have a second loop.
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.index_ends import Index, IndexEnds
from offload_compiler.analysis.loops import invariants_of
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter
from offload_compiler.passes.simplify import simplify
from offload_host.plan.guards import tests_indices
from offload_host.plan.restarts import before_effects, is_speculative
from offload_host.plan.variant import Schedule


def version_loops(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    if not any(isinstance(loop, ir.For) for loop in ir.loops([kernel.function.body])):
        return kernel
    plan = _Plan(kernel, may_copy=schedule.lanes == 1)
    return remove_dead_code(simplify(_Hoister(plan).kernel(kernel))) if plan.hoisted else kernel


class _Plan:
    """Gives each index to the outermost loop ahead of which its ends are known."""

    def __init__(self, kernel: ir.Kernel, *, may_copy: bool) -> None:
        self.restartable = before_effects(kernel) if is_speculative(kernel) else frozenset()
        self.hoisted: dict[ir.Loop, tuple[list[Index], list[ir.Value]]] = {}
        """Each with the conditions that prove its indices."""
        self._within_reach: dict[ir.Op, Sequence[ir.Loop]] = {}
        self._visit(kernel.function.body.body, [], {})
        placed: set[tuple[ir.Op, int]] = set()
        for loop in ir.loops([kernel.function.body]):
            if may_copy or loop in self.restartable:
                ends = IndexEnds(kernel, invariants_of(loop), are_reached=True)
                found = (index for index in ends.indices([loop]) if index[:2] not in placed)
                if indices := [i for i in found if loop in self._within_reach[i.access]]:
                    self.hoisted[loop] = indices, ends.conditions(indices)
                    placed.update(index[:2] for index in indices)

    def _visit(
        self, statements: Sequence[ir.Statement], loops: list[ir.Loop], guards: dict[ir.Block, int]
    ) -> None:
        """`guards`: blocks that a test of indices may have left, and the depth of its loop.

        What such a test protects is often out of bounds at the ends, so it is not hoisted past it.
        """
        for statement in statements:
            if isinstance(statement, ir.For):
                self._visit(statement.round, [*loops, statement], guards)
            elif isinstance(statement, ir.Loop):
                self._visit(statement.body, [*loops, statement], guards)
            elif isinstance(statement, ir.Block):
                self._visit(statement.body, loops, guards)
                guards.pop(statement, None)
            elif isinstance(statement, ir.Jump):
                if statement.when is not None and tests_indices(statement.when):
                    guards[statement.target] = len(loops)
            elif statement.name in ir.ACCESSES:
                self._within_reach[statement] = loops[max(guards.values(), default=0) :]


class _Hoister(Rewriter):
    def __init__(self, plan: _Plan) -> None:
        super().__init__()
        self._plan = plan
        self._proven: set[tuple[ir.Op, int]] = set()
        self._is_fallback = False

    def op(self, op: ir.Op) -> None:
        if op.name in ir.ACCESSES:
            axes = {axis for axis in range(op.access.rank) if (op, axis) in self._proven}
            self.annotated(op, op.access._replace(proven=op.access.proven | axes))
        else:
            super().op(op)

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if self._is_fallback or loop not in self._plan.hoisted:
            super().loop(loop, inits)
            return
        indices = [index[:2] for index in self._plan.hoisted[loop][0]]
        conditions = self.ahead(self._plan.hoisted[loop][1])
        self._proven.update(indices)
        if loop in self._plan.restartable:
            for condition in conditions:
                self.builder.emit("require", [condition])
            super().loop(loop, inits)
            return
        with self.builder.block() as unproven:
            for condition in conditions:
                self.builder.jump(unproven, when=self.builder.op("not", condition))
            if self.builder.reachable:
                super().loop(loop, inits)
        self._proven.difference_update(indices)
        if self.builder.reachable:
            self._is_fallback = True
            super().loop(loop, inits)
            self._is_fallback = False
