"""Faults in a kernel with barriers, which a work-item may not simply leave.

One that fails is *dead*: it writes nothing more, skips whatever only some of its group run, and
follows the rest to the next barrier. There the whole group sees a flag and leaves together.
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.divergence import across_group
from offload_compiler.gpu.frame import Frame, can_fail
from offload_compiler.gpu.function import CallSites, FunctionLowering
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand, constant

_NEVER = (1 << 31) - 1


def _before_a_collective(statements: Sequence[ir.Statement]) -> set[ir.Statement]:
    listed = list(ir.walk(statements))
    ends = [0]
    for position, statement in enumerate(listed):
        if isinstance(statement, ir.Op) and statement.name in ir.COLLECTIVES:
            ends.append(position + 1)
        elif isinstance(statement, ir.Loop):
            inner = list(ir.walk(statement.body))
            if any(isinstance(s, ir.Op) and s.name in ir.COLLECTIVES for s in inner):
                ends.append(position + 1 + len(inner))
    return set(listed[: max(ends)])


class ContainedLowering(FunctionLowering):
    def __init__(self, frame: Frame, kernel: ir.Kernel, calls: CallSites) -> None:
        super().__init__(frame, kernel, calls)
        self.divergence = across_group(kernel.function)
        self._end = self.b.label()
        self._early = _before_a_collective([kernel.function.body])
        self.contains_faults = any(isinstance(s, ir.Op) and can_fail(s) for s in self._early)
        self._current: tuple[ir.Op, str] | None = None
        """The operation being lowered, and the label after it."""

    def lower(self, args: Sequence[Operand]) -> list[Operand]:
        if self.contains_faults:
            b = self.b
            # The flag holds the round of the fault. A slower work-item, still reading it after the
            # barrier before, must not take a fault of the next round for a reason to leave.
            self._flag = self.frame.shared(self, 4, 4)
            self._dead, self._round = b.variable(llvm.I1), b.variable(llvm.I32)
            b.set(self._dead, 0)
            b.set(self._round, 0)
            b.store(constant(llvm.I32, _NEVER), self._flag)
            self.dialect.barrier(b)
        super().lower(args)
        self.b.start(self._end)
        if self.contains_faults and self.dialect.ends_with_barrier:
            self.dialect.barrier(self.b)
        return []

    def barrier(self) -> None:
        b = self.b
        self.dialect.barrier(b)
        if self.contains_faults:
            ended = b.get(self._round)
            with b.when(b.compare("ule", b.load(llvm.I32, self._flag), ended), rarely=True):
                b.finish()
            b.set(self._round, b.binary("and", b.binary("add", ended, 1), _NEVER >> 1))
            b.set(self._dead, 0)

    def declare(self, values: Sequence[ir.Value]) -> None:
        super().declare(values)
        for value in values if self.contains_faults else ():  # a dead work-item arrives with none
            self.b.set(self.slots[value], 0)

    def enter_loop(self, loop: ir.Loop) -> None:
        if (
            self.contains_faults
            and loop in self._early
            and (waiting := self.divergence.waiting_at[loop])
        ):
            self.b.branch_if(self.b.get(self._dead), self.ends[waiting[0]], likely=False)

    def op(self, op: ir.Op) -> None:
        if not self.contains_faults or op.name in ir.PURE or op.name in ir.COLLECTIVES:
            super().op(op)
            return
        b, after = self.b, self.b.label()
        self._current = (op, after)
        self.declare(op.results)
        if self._is_skipped_when_dead(op):
            b.branch_if(b.get(self._dead), after, likely=False)
        super().op(op)
        if b.is_open:
            self.assign(op.results, op.results)
        b.start(after)
        self.fetch(op.results)
        if op.name == "check" and isinstance(op.args[0], ir.Const):
            b.unreachable()

    def _is_uniform(self, op: ir.Op) -> bool:
        """Whether all who run it fail alike."""
        count = {"check": 1, "store": len(op.args) - 1}.get(op.name, len(op.args))
        return op.name != "call" and all(map(self.divergence.is_uniform, op.args[:count]))

    def _is_skipped_when_dead(self, op: ir.Op) -> bool:
        if op.name in ("store", "atomic", "message"):
            return True
        if op.name == "call":
            return not all(map(self.divergence.is_uniform, op.args))
        # A row that was out of bounds has the offset 0, which an empty array does not hold.
        if op.name != "load":
            return False
        # An index of an array expression relies on an earlier check, and has none of its own.
        is_trusted = op.access.site is None and len(op.access.proven) < op.access.rank
        return not all(map(self.divergence.is_uniform, op.args if is_trusted else op.args[1:2]))

    def give_up(self) -> None:
        b = self.b
        if self._current is None or self._current[0] not in self._early:
            b.branch(self._end)
            return
        op, after = self._current
        waiting = self.divergence.waiting_at[op]
        is_whole_group = self._is_uniform(op) and op.name not in ("store", "atomic")
        if not waiting and is_whole_group:
            b.finish()
            return
        b.set(self._dead, 1)
        b.store(b.get(self._round), self._flag)
        b.branch(self.ends[waiting[0]] if waiting else after)
