"""In a speculative version, check ahead of the first effect the indices that are used after it.

    store<site=0> (%a + 0)[%k of %n by 8], %x         require 0 <= %k < %n and 0 <= %k + 1 < %n
    %1: int64 = add %k, 1                             store<proven=0> ...
    store<site=1> (%a + 0)[%1 of %n by 8], %y         store<proven=0> ...

Past that point a bad index could not start again, so each access would carry its own cold path to
wrap and report. With none, a scatter's neighbouring points share their checks and their arithmetic.
"""

import functools
import itertools
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.ir.types import BOOL
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter
from offload_compiler.passes.simplify import simplify
from offload_host.plan.restarts import has_an_effect
from offload_host.plan.variant import Schedule


def check_early(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    body = kernel.function.body.body
    ahead = list(itertools.takewhile(lambda statement: not has_an_effect(statement, kernel), body))
    checker = _Checker(kernel, ahead, body[len(ahead) :])
    return remove_dead_code(simplify(checker.kernel(kernel))) if checker.axes else kernel


def _goes_on(statement: ir.Statement) -> bool:
    """Whether every work-item that starts it reaches what follows."""
    inside = set(ir.walk([statement]))
    return all(s.target in inside for s in inside if isinstance(s, ir.Jump))


class _Checker(Rewriter):
    def __init__(
        self, kernel: ir.Kernel, ahead: Sequence[ir.Statement], rest: Sequence[ir.Statement]
    ) -> None:
        super().__init__()
        self._body, self._ahead, self._rest = kernel.function.body.body, ahead, rest
        self._at_hand = {*kernel.function.params, *(v for s in ahead for v in ir.outputs(s))}
        self._is_known = functools.cache(self._can_compute)
        self._computed = functools.cache(self._compute)
        self.axes: dict[ir.Op, set[int]] = {}
        ranges = ranges_of(kernel)
        for op in itertools.takewhile(_goes_on, rest):
            if isinstance(op, ir.Op) and op.name in ir.ACCESSES and op.access.site is not None:
                at = ir.Address.of(op)
                for axis, pair in enumerate(zip(at.indices, at.extents, strict=True)):
                    is_open = ranges[pair[0]][1] >= 0 and not ranges.is_in_bounds(op, axis)
                    if is_open and all(map(self._is_known, pair)):
                        self.axes.setdefault(op, set()).add(axis)

    def _can_compute(self, value: ir.Value) -> bool:
        if isinstance(value, ir.Const) or value in self._at_hand:
            return True
        op = value.source
        return op is not None and op.name in ir.PURE and all(map(self._is_known, op.args))

    def _compute(self, value: ir.Value) -> ir.Value:
        if value in self._at_hand or (op := value.source) is None:
            return self.value(value)
        args = [self._computed(arg) for arg in op.args]
        self.builder.exact = op.exact
        return self.builder.op(op.name, *args, type=value.type, info=op.info)

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        if statements is not self._body:
            super().statements(statements)
            return
        super().statements(self._ahead)
        if self.builder.reachable:
            self._require_bounds()
        super().statements(self._rest)

    def _require_bounds(self) -> None:
        pairs = (
            (ir.Address.of(op), axis) for op, axes in self.axes.items() for axis in sorted(axes)
        )
        op = self.builder.op
        holds: ir.Value = ir.Const(BOOL, True)
        for pair in dict.fromkeys((at.indices[axis], at.extents[axis]) for at, axis in pairs):
            index, extent = map(self._computed, pair)
            holds = op("and", holds, op("ge", index, ir.Const(index.type, 0), type=BOOL))
            holds = op("and", holds, op("lt", index, extent, type=BOOL))
        self.builder.emit("require", [holds])

    def op(self, op: ir.Op) -> None:
        if op in self.axes:
            self.annotated(op, op.access._replace(proven=op.access.proven | self.axes[op]))
        else:
            super().op(op)
