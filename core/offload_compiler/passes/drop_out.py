"""Let a work-item that returns ahead of a barrier drop out of it, as it does in CUDA.

    leave end() if %c                    %alive = not %c
    store ...                            block: leave it if not %alive; store ...
    barrier                              barrier

No target lets part of a group miss a barrier. So such a work-item is only marked *dead*: it skips
all work, and follows its group along the *spine*, which is the collectives and the control flow
that leads to them. Where it lacks a value that steers that, the living vote. It adds nothing to a
sum or an extreme.
"""

import math
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.divergence import across_group
from offload_compiler.analysis.uses import users_of
from offload_compiler.ir.types import BOOL, I32
from offload_compiler.passes.rewrite import Rewriter

_TRUE, _FALSE = ir.Const(BOOL, True), ir.Const(BOOL, False)


def drop_out(kernel: ir.Kernel) -> ir.Kernel:
    """It must come before loops are counted."""
    spine = _Spine(kernel.function)
    if not spine.is_left_early:
        return kernel
    voted: set[ir.Jump] = set()
    while True:
        follower = _Follower(spine, voted)
        result = follower.kernel(kernel)
        is_uniform = across_group(result.function).is_uniform
        split = next((jump for jump, when in follower.steering if not is_uniform(when)), None)
        if split is None:
            return result
        voted.add(split)


class _Spine:
    def __init__(self, function: ir.Function) -> None:
        self.function, self._divergence = function, across_group(function)
        self.exits = {function.body}
        """The blocks after which the work-item does nothing more."""
        for construct in ir.walk([function.body]):
            match getattr(construct, "body", ()):
                case [*_, ir.Block() as last, ir.Jump(when=None, target=to)] if to in self.exits:
                    self.exits.add(last)
        self.collectives = [o for o in ir.operations([function.body]) if o.name in ir.COLLECTIVES]
        waiting = {block for op in self.collectives for block in self._divergence.waiting_at[op]}
        self.is_left_early = bool(waiting) and waiting <= self.exits

    def _is_taken_by_all(self, jump: ir.Jump) -> bool:
        """Of those that have not returned."""
        divergence = self._divergence
        return not divergence.splits(jump) and self.exits.issuperset(divergence.waiting_at[jump])

    def holds(self, statement: ir.Statement) -> bool:
        if isinstance(statement, ir.Jump):
            is_the_end = statement.when is None and statement.target not in self.exits
            return is_the_end or self._is_taken_by_all(statement)
        inner = set(ir.walk([statement]))
        return not inner.isdisjoint(self.collectives) or any(
            isinstance(s, ir.Jump)
            and s.target not in inner | self.exits
            and self._is_taken_by_all(s)
            for s in inner
        )

    def returns_in(self, statement: ir.Statement) -> bool:
        return any(isinstance(s, ir.Jump) and s.target in self.exits for s in ir.walk([statement]))

    def kills_in(self, statements: Sequence[ir.Statement]) -> bool:
        """Whether a work-item can become dead there."""
        return any(
            self.kills_in(getattr(s, "body", ())) if self.holds(s) else self.returns_in(s)
            for s in statements
        )


class _Follower(Rewriter):
    def __init__(self, spine: _Spine, voted: set[ir.Jump]) -> None:
        super().__init__()
        self.steering: list[tuple[ir.Jump, ir.Value]] = []
        """The conditions on the spine that are not put to the vote."""
        self._spine, self._voted = spine, voted
        self._alive: ir.Value = _TRUE
        self._counted: ir.Value = _TRUE
        """The last `_alive` that was seen to hold for some work-item."""
        self._mortal: set[ir.Block] = set()
        """The blocks that have `_alive` as a last result."""
        self._guard: tuple[ir.Block, list[ir.Value]] | None = None
        """Off the spine: the block that the dead skip, and the results that they give it."""

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        if self._guard is not None:
            super().statements(statements)
            return
        work: list[ir.Statement] = []
        made: set[ir.Value] = set()
        for statement in statements:
            is_pure = isinstance(statement, ir.Op) and statement.name in ir.PURE
            if is_pure and made.isdisjoint(ir.inputs(statement)):
                super().statements([statement])
            elif (is_on_spine := self._spine.holds(statement)) or self._spine.returns_in(statement):
                self._guarded(work)
                work, made = [], set()
                (super().statements if is_on_spine else self._guarded)([statement])
            else:
                work.append(statement)
                made.update(ir.outputs(statement))
        self._guarded(work)

    def _guarded(self, work: Sequence[ir.Statement]) -> None:
        builder = self.builder
        if not (work and builder.reachable):
            return
        inner, users = set(ir.walk(work)), users_of(self._spine.function)
        made = (v for s in work if not isinstance(s, ir.Loop) for v in ir.outputs(s))
        kept = [value for value in made if not users[value] <= inner]
        skipped: list[ir.Value] = [*_blanks(kept), _FALSE]
        with builder.block() as block:
            self._guard = block, skipped
            builder.jump(block, skipped, builder.op("not", self._alive))
            super().statements(work)
            if builder.reachable:
                builder.jump(block, [*self.all(kept), _TRUE])
            self._guard = None
        stand_in, alive = ir.Block(), ir.Value(BOOL)
        self.blocks[stand_in] = block
        self.close_block(stand_in, [*kept, alive])
        if builder.reachable and any(map(self._spine.returns_in, work)):
            self._alive = self.values[alive]

    def _vote(self, condition: ir.Value) -> ir.Value:
        """Whether it holds for any living work-item."""
        builder = self.builder
        ballot = builder.cast(builder.op("and", self._alive, condition), I32)
        (most,) = builder.emit("group_max", [ballot], [I32], self._spine.collectives[0].info)
        return builder.op("gt", most, ir.Const(I32, 0), type=BOOL)

    def _end_if_all_are_dead(self) -> None:
        """A loop might never end without the returns that they have taken."""
        if self._alive is not self._counted:
            are_dead = self.builder.op("not", self._vote(_TRUE))
            self.builder.jump(self.blocks[self._spine.function.body], [], are_dead)

    def op(self, op: ir.Op) -> None:
        if op.name in ir.COLLECTIVES and op.args:
            value, neutral = self.value(op.args[0]), _neutral(op.name, op.result.type)
            given = self.builder.op("select", self._alive, value, neutral)
            self.define(op.results, self.builder.emit(op.name, [given], [given.type], op.info))
        else:
            super().op(op)

    def jump(self, jump: ir.Jump) -> None:
        when = jump.when and self.value(jump.when)
        if self._guard is not None and jump.target in self._spine.exits:
            self.builder.jump(*self._guard, when)
            return
        if self._guard is None and when is not None and jump in self._voted:
            when = self._vote(when)
        elif self._guard is None and when is not None:
            self.steering.append((jump, when))
        self._leave(jump.target, self.all(jump.args), when)

    def _leave(self, block: ir.Block, args: Sequence[ir.Value], when: ir.Value | None) -> None:
        alive = [self._alive] if block in self._mortal else []
        self.builder.jump(self.blocks[block], [*args, *alive], when)

    def block(self, block: ir.Block) -> None:
        if self._guard is not None:
            super().block(block)
            return
        before, alive = self._alive, [ir.Value(BOOL)] * self._spine.kills_in(block.body)
        self._mortal |= {block} if alive else set()
        with self.builder.block() as self.blocks[block]:
            self.statements(block.body)
            self._leave(block, _blanks(block.results), None)  # if the living have all left
        self.close_block(block, [*block.results, *alive])
        self._alive = self.values[alive[0]] if alive and self.builder.reachable else before

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if self._guard is not None:
            super().loop(loop, inits)
            return
        self._end_if_all_are_dead()
        counted, is_mortal = self._counted, self._spine.kills_in(loop.body)
        with self.builder.loop([*inits, *[self._alive] * is_mortal]) as copy:
            self.define(loop.params, copy.params[: len(inits)])
            self._alive = self._counted = copy.params[-1] if is_mortal else self._alive
            self.statements(loop.body)
            if self.builder.reachable and loop.nexts is not None:
                self._end_if_all_are_dead()
                copy.nexts = [*self.all(loop.nexts), *[self._alive] * is_mortal]
            else:
                self.builder.jump(self.blocks[self._spine.function.body])
        self._counted = counted

    def function(self, function: ir.Function) -> ir.Function:
        self.define(function.params, function.params)
        with self.builder.block() as body:
            self.blocks[function.body] = body
            self.statements(function.body.body)
            self.builder.jump(body)
        return ir.Function(function.name, function.params, body)


def _blanks(values: Sequence[ir.Value]) -> list[ir.Value]:
    return [ir.Builder.const(value.type, 0) for value in values]


def _neutral(name: str, type: ir.Type) -> ir.Const:
    least, greatest = (-math.inf, math.inf) if type.is_float else (type.min, type.max)
    zero = -0.0 if type.is_float else 0
    return ir.Const(type, {"group_min": greatest, "group_max": least}.get(name, zero))
