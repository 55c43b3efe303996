"""The lanes that take part in a shuffle or a ballot under a branch.

Asking the hardware which are active may give only some of those that took the branch, or some from
another round of a loop. So each work-item keeps the mask of those on its path, and wherever that
can part, they all meet to vote.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from offload_compiler import ir
from offload_compiler.gpu.containment import ContainedLowering
from offload_compiler.gpu.frame import can_fail
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand, constant

_ALL = constant(llvm.I64, -1)
"""Those that have left the kernel are not waited for."""


class ConvergentLowering(ContainedLowering):
    def lower(self, args: Sequence[Operand]) -> list[Operand]:
        body = self.function.body
        self._open: list[ir.Block] = []
        self._apart = {
            op
            for op in ir.operations([body] * self.dialect.names_lanes)
            if ir.OPS[op.name].effect is ir.Effect.EXCHANGE
            and set(self.divergence.waiting_at[op]) - {body}
        }
        if self._apart:
            self._mask = self.b.variable(llvm.I64)
            self.b.set(self._mask, _ALL)
        return super().lower(args)

    def lanes_at(self, op: ir.Op) -> Operand:
        return self.b.get(self._mask) if op in self._apart else _ALL

    def _votes(self, statements: Sequence[ir.Statement]) -> bool:
        return bool(self._apart) and not self._apart.isdisjoint(ir.walk(statements))

    def block(self, block: ir.Block) -> None:
        self._open.append(block)
        super().block(block)
        self._open.pop()

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        if not self._votes(statements):
            super().statements(statements)
            return
        for statement in statements:
            if not self._may_part(statement):
                super().statements([statement])
                continue
            with self._meeting_again():
                super().statements([statement])
            if not isinstance(statement, ir.Jump):
                self.fetch(ir.outputs(statement))

    def _may_part(self, statement: ir.Statement) -> bool:
        """Nothing follows a loop or a plain jump: their lanes meet at the end of a block."""
        if isinstance(statement, ir.Op):
            return self.contains_faults and can_fail(statement)
        if isinstance(statement, ir.Jump):
            return self.divergence.splits(statement)
        return isinstance(statement, ir.Block)

    def enter_loop(self, loop: ir.Loop) -> None:
        if self.contains_faults and self._votes(loop.body):
            with self._meeting_again():
                super().enter_loop(loop)
        else:
            super().enter_loop(loop)

    @contextmanager
    def _meeting_again(self) -> Iterator[None]:
        """All who start this code meet after it. Only then do those who jumped go their way."""
        b, ends = self.b, {block: self.ends[block] for block in self._open}
        mask, way, meeting = b.get(self._mask), b.variable(llvm.I32), b.label()
        detours = {block: b.label() for block in ends}
        self.ends.update(detours)
        b.set(way, 0)
        yield
        self.ends.update(ends)
        for number, label in enumerate(detours.values(), 1):
            b.branch(meeting)
            b.start(label)
            b.set(way, number)
        b.start(meeting)
        staying = self.dialect.ballot(b, b.compare("eq", b.get(way), 0), mask)
        b.set(self._mask, staying)
        for number, label in enumerate(ends.values(), 1):
            b.branch_if(b.compare("eq", b.get(way), number), label)
