"""For each access, the barriers that may be the last before it. The kernel's start is barrier 0."""

from collections.abc import Mapping, Sequence

from offload.races.footprint import FIRST_ROUND, Interval
from offload_compiler import ir

_Last = frozenset[tuple[int, frozenset[tuple[int, int]]]]
"""Barriers, each with its lags."""


def last_barriers(
    function: ir.Function, loops: Mapping[ir.Loop, int]
) -> dict[ir.Op, Sequence[Interval]]:
    flow = _Flow(function, loops)
    flow.visit([function.body], frozenset({(0, frozenset())}))
    return {
        op: sorted(Interval(barrier, sorted(lags)) for barrier, lags in last)
        for op, last in flow.before.items()
    }


class _Flow:
    def __init__(self, function: ir.Function, loops: Mapping[ir.Loop, int]) -> None:
        self.before: dict[ir.Op, _Last] = {}
        self._loops = loops
        barriers = (op for op in ir.operations([function.body]) if op.name in ir.COLLECTIVES)
        self._numbers = {op: number for number, op in enumerate(barriers, start=1)}
        self._arrivals: dict[ir.Block, _Last] = {}
        self._around: list[int] = []

    def visit(self, statements: Sequence[ir.Statement], last: _Last) -> _Last:
        for statement in statements:
            if isinstance(statement, ir.Op):
                if statement.name in ir.ACCESSES:
                    self.before[statement] = last
                elif statement in self._numbers:
                    lags = frozenset((loop, 0) for loop in self._around)
                    last = frozenset({(self._numbers[statement], lags)})
            elif isinstance(statement, ir.Jump):
                self._arrivals[statement.target] |= last
                last = last if statement.when else frozenset()
            elif isinstance(statement, ir.Block):
                self._arrivals[statement] = frozenset()
                self.visit(statement.body, last)
                last = self._of_enclosing_loops(self._arrivals.pop(statement))
            else:
                self._visit_loop(statement, last)
                last = frozenset()
        return last

    def _of_enclosing_loops(self, last: _Last) -> _Last:
        around = self._around
        return frozenset(
            (b, frozenset(lag for lag in lags if lag[0] in around)) for b, lags in last
        )

    def _visit_loop(self, loop: ir.Loop, last: _Last) -> None:
        if not any(op in self._numbers for op in ir.operations(loop.body)):
            self.visit(loop.body, last)
            return
        number, start = self._loops[loop], (-1, frozenset[tuple[int, int]]())
        arrivals = dict(self._arrivals)
        self._around.append(number)
        at_end = self.visit(loop.body, frozenset({start}))
        self._arrivals = arrivals
        ends = [(barrier, lags - {(number, 0)}) for barrier, lags in at_end if barrier >= 0]
        if len(ends) < len(at_end):  # a round may pass no barrier
            self.visit(loop.body, last.union(ends))
        else:
            first = {(barrier, lags | {(number, FIRST_ROUND)}) for barrier, lags in last}
            later = {(barrier, lags | {(number, 1)}) for barrier, lags in ends}
            self.visit(loop.body, frozenset(first | later))
        self._around.pop()
