"""Make shuffles of 32 bits, and tell them and the ballots which lanes take part.

    leave block() if %a         mask = vote (not %a), mask
    %1 = ballot %b              leave block() if %a
                                %1 = vote %b, mask

Asking the hardware which lanes are active may give only some of those that took a branch, or some
from another round of a loop. So each work-item keeps the mask of those on its path, and wherever
that can part, they all meet to vote. Those that have left the kernel are not waited for.
"""

from collections.abc import Callable, Sequence

from offload_compiler import ir
from offload_compiler.analysis.divergence import across_group
from offload_compiler.gpu.lowering.base import Lowering, escapes
from offload_compiler.gpu.traits import Traits
from offload_compiler.ir.expression import Expression
from offload_compiler.ir.types import I64, U32, U64

_Detour = Callable[[Sequence[Expression], Expression | None], None]


def in_words(value: Expression, move: Callable[[Expression], Expression]) -> Expression:
    """Moves a value among lanes, 32 bits at a time."""
    bits = value.bits
    result = move(bits.to(U32)).to(bits.type)
    if bits.type is U64:
        result |= move((bits >> 32).to(U32)).to(U64) << 32
    return result.view(value.type)


class Convergence(Lowering[Traits]):
    concerns = frozenset({"shuffle", "ballot"})

    def body(self, body: ir.Block) -> None:
        self._divergence = across_group(self.source.function)
        self._detours: dict[ir.Block, _Detour] = {}
        self._all = self.number(U64, -1)
        self._apart: set[ir.Statement] = {
            op
            for op in ir.operations([body] * self.traits.names_lanes)
            if op.name in self.concerns and set(self._divergence.waiting_at[op]) - {body}
        }
        if self._apart:
            self._mask = self.variable(self._all)
        super().body(body)

    def op(self, op: ir.Op) -> None:
        if op.name not in self.concerns:
            super().op(op)
            return
        value, lanes = self.of(op.args[0]), self._mask.load() if op in self._apart else self._all
        if op.name == "ballot":
            self.replace(op, self.emit("vote", U64, value, lanes))
            return
        lane = self.of(op.args[1]).to(U32) & (self.given("subgroup_size", I64).to(U32) - 1)
        self.replace(op, in_words(value, lambda w: self.emit("read_lane", U32, w, lane, lanes)))

    def _votes(self, statements: Sequence[ir.Statement]) -> bool:
        return bool(self._apart) and not self._apart.isdisjoint(ir.walk(statements))

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if isinstance(loop, ir.For) and self._votes(loop.body):
            self.uncounted(loop, inits)
        else:
            super().loop(loop, inits)

    def jump(self, jump: ir.Jump) -> None:
        when = None if jump.when is None else self.of(jump.when)
        self._leave(jump.target, list(map(self.of, jump.args)), when)

    def _leave(self, target: ir.Block, args: Sequence[Expression], when: Expression | None) -> None:
        if target in self._detours:
            self._detours[target](args, when)
        else:
            self.leave(self.blocks[target], *args, when=when)

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        if not self._votes(statements):
            super().statements(statements)
            return
        for statement in statements:
            if not self.builder.reachable:
                return
            if isinstance(statement, ir.Block) and (
                self._ways_out(statement) or self._votes([statement])
            ):
                self._meet_after(statement)
                continue
            # Nothing follows a loop or a plain jump: their lanes meet at the end of a block.
            if isinstance(statement, ir.Jump) and self._divergence.splits(statement):
                assert statement.when is not None
                self._keep_those(~self.of(statement.when), self._mask.load())
            super().statements([statement])

    def _ways_out(self, block: ir.Block) -> list[ir.Block]:
        return [target for target in escapes([block]) if target is not self.source.function.body]

    def _keep_those(self, staying: Expression, lanes: Expression) -> None:
        self._mask.store(self.emit("vote", U64, staying, lanes))

    def _meet_after(self, block: ir.Block) -> None:
        """All who enter it meet after it. Only then do those who jumped further go their way."""
        lanes, outer, targets = self._mask.load(), self._detours, [block, *self._ways_out(block)]

        def detour(way: int) -> _Detour:
            def leave(args: Sequence[Expression], when: Expression | None) -> None:
                parts = [self.zeros(target.results) for target in targets]
                parts[way] = list(args)
                flat = [value for part in parts for value in part]
                self.leave(meeting, self.number(U32, way), *flat, when=when)

            return leave

        self._detours = {target: detour(way) for way, target in enumerate(targets)}
        with self.builder.block() as meeting:
            self.statements(block.body)
        self._detours = outer
        types = [result.type for target in targets for result in target.results]
        taken, *values = self.results(meeting, [U32, *types])
        self._keep_those(taken.eq(0), lanes)
        for way, target in enumerate(targets):
            args, values = values[: len(target.results)], values[len(target.results) :]
            if way == 0:
                self.define(block.results, [arg.value for arg in args])
            else:
                is_last = way == len(targets) - 1 and block not in escapes(block.body)
                self._leave(target, args, None if is_last else taken.eq(way))
