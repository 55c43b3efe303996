"""Turn checks into reports and jumps. Checks that follow each other share one.

    check<0> %a, %i             block:
    check<1> %b, %j               leave block() if (likely (not (%a or %b)))
                                  report (select %a, 0, 1), (select %a, %i, %j)
                                  leave the kernel

A helper that can fail returns whether it has, after its results.
"""

import functools
import itertools
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.gpu.failing import can_fail
from offload_compiler.gpu.lowering.base import Lowering
from offload_compiler.gpu.traits import Traits
from offload_compiler.ir.expression import Expression
from offload_compiler.ir.types import BOOL, I32, I64, U64


class Faults(Lowering[Traits]):
    concerns = frozenset({"check"})

    def for_helper(self, kernel: ir.Kernel) -> "Faults":
        return Faults(kernel, self.traits, self.helpers)

    def result_types(self) -> list[ir.Type]:
        return super().result_types() + [BOOL] * self.is_helper

    def give_up(self, op: ir.Op) -> None:
        """After that operation's fault has been reported."""
        body = self.source.function.body
        failed = [self.number(BOOL, True)] * self.is_helper
        self.leave(self.blocks[body], *self.zeros(body.results), *failed)

    def jump(self, jump: ir.Jump) -> None:
        if self.is_helper and jump.target is self.source.function.body:
            jump = ir.Jump(jump.target, [*jump.args, ir.Const(BOOL, False)], jump.when)
        super().jump(jump)

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        for are_checks, part in itertools.groupby(statements, _is_check):
            if not are_checks:
                super().statements(list(part))
            elif self.builder.reachable:
                self._exit(list(ir.operations(list(part))))

    def op(self, op: ir.Op) -> None:
        if op.name != "call" or not can_fail(op):
            super().op(op)
            return
        *results, failed = self.call(self.helper(op.callee), self.all(op.args))
        self.define(op.results, results)
        with self.when(self.wrap(failed), rarely=True):
            self.give_up(op)

    def _exit(self, checks: list[ir.Op]) -> None:
        # A later condition may rest on an earlier one's being false, so this is no plain `or`.
        conditions = [self.of(check.args[0]) for check in checks]
        failed = conditions[-1]  # if that is certain, nothing follows
        if not failed.known:
            failed = functools.reduce(lambda first, second: first.choose(True, second), conditions)
        with self.when(failed, rarely=True):
            word = functools.cache(lambda value: self.of(value).bits.to(U64))
            chosen: list[Expression] = []
            for check, condition in zip(checks[::-1], conditions[::-1], strict=True):
                own = [self.number(I32, check.number), *map(word, check.args[1:])]
                common = list(map(condition.choose, own, chosen))
                chosen = common + max(own, chosen, key=len)[len(common) :]
            self.builder.emit("report", [part.value for part in (chosen[0].to(I64), *chosen[1:])])
            self.give_up(checks[0])


def _is_check(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Op) and statement.name == "check"
