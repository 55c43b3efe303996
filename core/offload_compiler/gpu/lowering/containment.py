"""Faults in a kernel with barriers, which a work-item may not simply leave.

One that fails is *dead*. It computes only what is the same for its whole group, which is enough to
follow the rest to the next barrier. There they all see a flag, and leave together.

    check<0> %a                 block:
    store %x[%i]                  leave block() if dead
    barrier                       if %a: report; dead = True; flag = round; leave block()
                                  store %x[%i]
                                barrier
                                leave the kernel if flag <= round
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from offload_compiler import ir
from offload_compiler.analysis.divergence import across_group
from offload_compiler.analysis.uses import users_of
from offload_compiler.gpu.failing import can_fail
from offload_compiler.gpu.lowering.base import escapes
from offload_compiler.gpu.lowering.faults import Faults
from offload_compiler.gpu.traits import Traits
from offload_compiler.ir.expression import Expression
from offload_compiler.ir.types import BOOL, SHARED, U32

_NEVER = (1 << 31) - 1


def lower_faults(kernel: ir.Kernel, traits: Traits) -> ir.Kernel:
    early = _before_a_collective(kernel.function)
    is_contained = any(isinstance(s, ir.Op) and can_fail(s) for s in early)
    return (_ContainedFaults if is_contained else Faults).run(kernel, traits)


def _has_collective(statements: Sequence[ir.Statement]) -> bool:
    return any(op.name in ir.COLLECTIVES for op in ir.operations(statements))


def _before_a_collective(function: ir.Function) -> set[ir.Statement]:
    listed, end = list(ir.walk([function.body])), 0
    for position, statement in enumerate(listed):
        if isinstance(statement, ir.Op | ir.Loop) and _has_collective([statement]):
            end = max(end, position + len(list(ir.walk([statement]))))
    return set(listed[:end])


def _is_pure(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Op) and statement.name in ir.PURE


class _ContainedFaults(Faults):
    def body(self, body: ir.Block) -> None:
        function = self.source.function
        self._divergence, self._early = across_group(function), _before_a_collective(function)
        self._escape: tuple[ir.Block, list[Expression]] | None = None
        """Within code that the dead skip: where they go, and with what."""
        self._kernel = self.blocks[body]
        # The flag holds the round of the fault. A slower work-item, still reading it after the
        # barrier before, must not take a fault of the next round for a reason to leave.
        self._flag = self.place(self.given("storage", SHARED, ir.Storage(4, 4)), U32)
        self._dead = self.variable(self.number(BOOL, False))
        self._round = self.variable(self.number(U32, 0))
        self._flag.store(_NEVER)
        self.barrier()
        if not self.traits.ends_with_barrier:
            self.statements(body.body)
            return
        with self.builder.block() as self.blocks[body]:
            self.statements(body.body)
        self.barrier()
        self.leave(self._kernel)

    def give_up(self, op: ir.Op) -> None:
        if op not in self._early:
            super().give_up(op)
        elif self._escape is None:  # the whole group has failed alike
            self.leave(self._kernel)
        else:
            self._dead.store(True)
            self._flag.store(self._round.load())
            self.leave(self._escape[0], *self._escape[1])

    def op(self, op: ir.Op) -> None:
        super().op(op)
        if op.name in ir.COLLECTIVES:
            ended = self._round.load()
            with self.when(self._flag.load() <= ended, rarely=True):
                self.leave(self._kernel)
            self._round.store((ended + 1) & (_NEVER >> 1))
            self._dead.store(False)

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        start = 0
        while self._escape is None and start < len(statements) and self.builder.reachable:
            first, end = statements[start], start + 1
            is_own = isinstance(first, ir.Op | ir.Loop)
            if is_own and (waiting := self._divergence.waiting_at.get(first)):
                # Only some of the group get here, so no barrier comes before that block's end.
                with self._skipped_by_the_dead(self.blocks[waiting[0]], waiting[0].results):
                    super().statements(statements[start:])
                return
            if self._is_private(first):
                for at in range(end, len(statements)):
                    if self._is_private(statements[at]):
                        end = at + 1
                    elif not _is_pure(statements[at]):
                        break
                self._private_part(statements[start:end])
            else:
                super().statements([first])
            start = end
        super().statements(statements[start:])

    def _is_private(self, statement: ir.Statement) -> bool:
        """Whether it is more than arithmetic, and has no part in the group's way to a barrier."""
        if isinstance(statement, ir.Jump | ir.Loop) or _is_pure(statement):
            return False
        if _has_collective([statement]):
            return False
        if isinstance(statement, ir.Block):
            if escapes([statement]) or statement not in escapes(statement.body):
                return False
        elif statement.name == "check":
            return not self._divergence.is_uniform(statement.args[0])
        return not any(map(self._divergence.is_uniform, statement.results))

    def _private_part(self, statements: Sequence[ir.Statement]) -> None:
        is_uniform = self._divergence.is_uniform
        common = {s: None for s in statements if _is_pure(s) and is_uniform(ir.outputs(s)[0])}
        own = [statement for statement in statements if statement not in common]
        inside, users = set(ir.walk(own)), users_of(self.source.function)
        kept = [value for s in own for value in ir.outputs(s) if not users[value] <= inside]
        super().statements(list(common))
        with self.builder.block() as block, self._skipped_by_the_dead(block, kept):
            super().statements(own)
            self.builder.jump(block, self.all(kept))
        block.results = [ir.Value(value.type) for value in kept]
        self.define(kept, block.results)

    @contextmanager
    def _skipped_by_the_dead(self, block: ir.Block, results: Sequence[ir.Value]) -> Iterator[None]:
        self._escape = block, self.zeros(results)
        self.leave(block, *self._escape[1], when=self._dead.load())
        yield
        self._escape = None
