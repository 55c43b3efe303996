"""Builds IR, folding constants and dropping what cannot be reached."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from offload_compiler.ir import types
from offload_compiler.ir.fold import constant, fold
from offload_compiler.ir.nodes import (
    Block,
    Const,
    For,
    Info,
    Jump,
    Loop,
    Op,
    Statement,
    Value,
    Where,
)
from offload_compiler.ir.ops import COMPARISONS
from offload_compiler.ir.types import Type


class Builder:
    def __init__(self) -> None:
        self.statements: list[Statement] = []
        self.reachable = True
        self.exact = False
        self.where: Where | None = None
        self._jumps: dict[Block, list[Jump]] = {}
        self._targets: list[Block] = []
        """Of each jump, in order."""

    const = staticmethod(constant)

    def op(self, name: str, *args: Value, type: Type | None = None, info: Info = None) -> Value:
        """A pure operation. By default its type is that of its last argument."""
        if type is None:
            type = types.WEAK_BOOL if name in COMPARISONS else args[-1].type
        return fold(name, args, type, info) or self._append(name, args, type, info)

    def cast(self, value: Value, type: Type) -> Value:
        return self.op("cast", value, type=type)

    def emit(
        self, name: str, args: Sequence[Value], results: Sequence[Type] = (), info: Info = None
    ) -> Sequence[Value]:
        op = Op(name, args, info, self.exact)
        op.where = self.where
        op.results = [Value(type, op) for type in results]
        if self.reachable:
            self.statements.append(op)
        return op.results

    def _append(self, name: str, args: Sequence[Value], type: Type, info: Info) -> Value:
        """`emit` for one result, which is most of what a pass does."""
        op = Op(name, args, info, self.exact)
        op.where, op.results = self.where, [result := Value(type, op)]
        if self.reachable:
            self.statements.append(op)
        return result

    def check(self, failed: Value, site: int, values: Sequence[Value] = ()) -> None:
        if not isinstance(failed, Const) or failed.value:
            self.emit("check", [failed, *values], info=site)
            self.reachable &= not isinstance(failed, Const)

    def jump(
        self, target: Block, args: Sequence[Value] = (), when: Value | None = None
    ) -> Jump | None:
        """Returns None if the jump is never taken."""
        if not self.reachable or (isinstance(when, Const) and not when.value):
            return None
        jump = Jump(target, args, None if isinstance(when, Const) else when)
        self.statements.append(jump)
        self._jumps[target].append(jump)
        self._targets.append(target)
        self.reachable = jump.when is not None
        return jump

    def jumps_to(self, block: Block) -> list[Jump]:
        return self._jumps[block]

    @contextmanager
    def block(self) -> Iterator[Block]:
        block = Block()
        self._jumps[block] = []
        with self._inside(block):
            yield block
        self.reachable = bool(self._jumps[block])

    @contextmanager
    def loop(self, inits: Sequence[Value]) -> Iterator[Loop]:
        loop = Loop(inits)
        with self._inside(loop):
            yield loop
        self.reachable = False

    @contextmanager
    def counted(
        self, start: Value, stop: Value, step: int, inits: Sequence[Value]
    ) -> Iterator[For]:
        """The body must begin by jumping out when the loop is `done`."""
        loop = For(start, stop, step, inits)
        with self._inside(loop):
            yield loop
        self.reachable = False

    @contextmanager
    def before(self, statements: list[Statement], later: Statement) -> Iterator[None]:
        """Go back, to add statements ahead of one of these."""
        saved = self.statements, self.reachable
        self.statements, self.reachable = [], True
        try:
            yield
            if self.statements:
                place = statements.index(later)
                statements[place:place] = self.statements
        finally:
            self.statements, self.reachable = saved

    def checkpoint(self) -> tuple[int, int]:
        return len(self.statements), len(self._targets)

    def roll_back(self, checkpoint: tuple[int, int]) -> None:
        length, jumps = checkpoint
        del self.statements[length:]
        while len(self._targets) > jumps:
            self._jumps[self._targets.pop()].pop()
        self.reachable = True

    @contextmanager
    def _inside(self, construct: Block | Loop) -> Iterator[None]:
        outer = self.statements
        if self.reachable:
            outer.append(construct)
        self.statements = construct.body
        try:
            yield
        finally:
            self.statements = outer
