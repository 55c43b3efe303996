"""Move checks up to an earlier one, so that `gpu.faults` makes one exit of them all.

    check<0> %a                 %b = ge %j, %n
    %1 = load %x[%i]            check<0> %a
    %b = ge %j, %n              check<1> %b
    check<1> %b                 %1 = load %x[%i]

A check passes only loads and arithmetic, and never another check. So the same fault is reported,
after the same effects.
"""

from collections.abc import Iterator, Sequence

from offload_compiler import ir
from offload_compiler.gpu.lowering.base import Lowering
from offload_compiler.gpu.traits import Traits

_MOST_CHECKS, _FARTHEST = 8, 16
"""What a check reports stays in registers until the exit, and what it tests from there on."""


class NeighbouringChecks(Lowering[Traits]):
    concerns = frozenset({"check"})

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        super().statements(list(_reordered(statements)))


def _is_movable(statement: ir.Statement) -> bool:
    is_check = isinstance(statement, ir.Op) and statement.name == "check"
    return is_check and not isinstance(ir.inputs(statement)[0], ir.Const)


def _can_be_passed(op: ir.Op) -> bool:
    return op.name in ir.PURE or op.name == "load"


def _reordered(statements: Sequence[ir.Statement]) -> Iterator[ir.Statement]:
    checks: list[ir.Statement] = []
    later: dict[ir.Op, None] = {}
    for statement in statements:
        if checks and isinstance(statement, ir.Op):
            if _can_be_passed(statement):
                later[statement] = None
                continue
            has_room = len(checks) < _MOST_CHECKS and len(later) <= _FARTHEST
            if has_room and _is_movable(statement):
                needed = _needed_by(statement, later)
                if all(op.name in ir.PURE for op in needed):
                    yield from (op for op in later if op in needed)
                    later = {op: None for op in later if op not in needed}
                    checks.append(statement)
                    continue
        yield from (*checks, *later)
        checks, later = [], {}
        if _is_movable(statement):
            checks.append(statement)
        else:
            yield statement
    yield from (*checks, *later)


def _needed_by(check: ir.Op, among: dict[ir.Op, None]) -> set[ir.Op]:
    needed, pending = set[ir.Op](), list(check.args)
    while pending:
        if (op := pending.pop().source) is not None and op in among and op not in needed:
            needed.add(op)
            pending += op.args
    return needed
