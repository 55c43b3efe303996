"""Takes a procedure, and those within it, out of their places, and finds what each call keeps."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.procedures import end_of

Path = Sequence[tuple[ir.Block | ir.Loop, int]]
"""To a statement: each construct around it from the outside in, and the place in its body."""


class Procedure:
    """A jump to `body` returns."""

    def __init__(self, start: ir.Op) -> None:
        self.start = start
        self.params = list(start.results)
        self.body = ir.Block()
        self.captured: dict[ir.Value, None] = {}
        """The values of the procedures around it that it needs. Each call passes them on."""


class Call(NamedTuple):
    op: ir.Op
    caller: Procedure
    callee: Procedure
    path: Path


class Lifted:
    """It changes the statements that it is given."""

    def __init__(self, start: ir.Op, rest: Sequence[ir.Statement]) -> None:
        self.procedures: list[Procedure] = []
        self.hoisted: list[ir.Op] = []
        """The pure operations that give the same in every call."""
        self._callees: dict[ir.Op, Procedure] = {}
        self.first = self._lift(start, rest, {})
        """The call from outside."""
        self._drop_invariants()
        self._own = {
            value: procedure
            for procedure in self.procedures
            for value in (*procedure.params, *_defined([procedure.body]))
        }
        for procedure in self.procedures:
            self._hoist(procedure.body.body)
        self.calls = {
            op: Call(op, procedure, self._callees[op], path)
            for procedure in self.procedures
            for op, path in _calls_in(procedure.body, ())
        }
        self._capture()

    def _lift(
        self, start: ir.Op, rest: Sequence[ir.Statement], around: dict[int, Procedure]
    ) -> ir.Op:
        """Returns the call that stands for it."""
        self.procedures.append(procedure := Procedure(start))
        call, body = ir.Op("recurse", start.args, start.info, exact=False), list(rest)
        self._callees[call], call.where = procedure, start.where
        if body and isinstance(end := body[-1], ir.Op) and end.name == "end_procedure":
            body[-1], call.results = ir.Jump(procedure.body, end.args, None), end.results
            procedure.body.results = [ir.Value(result.type) for result in end.results]
        procedure.body.body = body
        self._lift_within(body, around | {start.procedure.number: procedure})
        return call

    def _lift_within(self, statements: list[ir.Statement], around: dict[int, Procedure]) -> None:
        for at, statement in enumerate(statements):
            if isinstance(statement, ir.Block | ir.Loop):
                self._lift_within(statement.body, around)
            elif isinstance(statement, ir.Op) and statement.name == "recurse":
                self._callees[statement] = around[statement.procedure.number]
            elif isinstance(statement, ir.Op) and statement.name == "procedure":
                end = end_of(statements, at) + 1
                statements[at:end] = [self._lift(statement, statements[at + 1 : end], around)]

    def _drop_invariants(self) -> None:
        """A parameter that is only passed on stands for its first argument."""
        same: dict[ir.Value, ir.Value] = {}

        def resolved(value: ir.Value) -> ir.Value:
            return resolved(same[value]) if value in same else value

        for procedure in reversed(self.procedures):
            first, *others = calls = [op for op, to in self._callees.items() if to is procedure]
            for at, param in enumerate(procedure.params):
                if all(resolved(call.args[at]) in (param, first.args[at]) for call in others):
                    same[param] = first.args[at]
            for call in calls:
                pairs = zip(call.args, procedure.params, strict=True)
                call.args = [arg for arg, param in pairs if param not in same]
            procedure.params = [param for param in procedure.params if param not in same]
        for statement in ir.walk([procedure.body for procedure in self.procedures]):
            if isinstance(statement, ir.Op | ir.Jump):
                statement.args = list(map(resolved, statement.args))
            if isinstance(statement, ir.Jump):
                statement.when = statement.when and resolved(statement.when)
            if isinstance(statement, ir.For):
                statement.start, statement.stop = (
                    resolved(statement.start),
                    resolved(statement.stop),
                )
            if isinstance(statement, ir.Loop):
                statement.inits = list(map(resolved, statement.inits))
                statement.nexts = statement.nexts and list(map(resolved, statement.nexts))

    def _hoist(self, statements: list[ir.Statement]) -> None:
        kept: list[ir.Statement] = []
        for each in statements:
            if isinstance(each, ir.Block | ir.Loop):
                self._hoist(each.body)
            is_pure = isinstance(each, ir.Op) and each.name in ir.PURE and each.name != "storage"
            if isinstance(each, ir.Op) and is_pure and self._own.keys().isdisjoint(each.args):
                self.hoisted.append(each)
                del self._own[each.result]
            else:
                kept.append(each)
        statements[:] = kept

    def _capture(self) -> None:
        count = -1
        while count < (count := sum(len(procedure.captured) for procedure in self.procedures)):
            for procedure in self.procedures:
                for value in self._read([procedure.body]):
                    if self._own[value] is not procedure:
                        procedure.captured[value] = None

    def arguments(self, op: ir.Op) -> list[ir.Value]:
        return [*op.args, *self._callees[op].captured]

    def _read(self, statements: Sequence[ir.Statement]) -> list[ir.Value]:
        """But for what is the same in every call."""
        return [
            value
            for each in ir.walk(statements)
            for value in (self.arguments(each) if each in self._callees else ir.inputs(each))
            if value in self._own
        ]

    def kept_by(self, call: Call) -> list[ir.Value]:
        """The values from before it that are used after it."""
        kept: dict[ir.Value, None] = {}
        later, targets, is_reached = set(call.op.results), set[ir.Block](), True

        def take(statements: Sequence[ir.Statement], more: Iterable[ir.Value] = ()) -> None:
            later.update(_defined(statements))
            read = (*self._read(statements), *filter(self._own.__contains__, more))
            kept.update((value, None) for value in read if value not in later)
            targets.update(s.target for s in ir.walk(statements) if isinstance(s, ir.Jump))

        for construct, at in reversed(call.path):
            nexts = construct.nexts if isinstance(construct, ir.Loop) else None
            counts = isinstance(construct, ir.For) and nexts is not None
            if is_reached:
                ends = (construct.counter, construct.stop) if counts else ()  # type: ignore[union-attr]
                take(construct.body[at + 1 :], (*(nexts or ()), *ends))
            if is_reached and nexts is not None:
                later.update(ir.outputs(construct))
                take(construct.body, nexts)
            later.update(ir.outputs(construct))
            is_reached = construct in targets
        return list(kept)


def _defined(statements: Sequence[ir.Statement]) -> Iterator[ir.Value]:
    return (value for statement in ir.walk(statements) for value in ir.outputs(statement))


def _calls_in(construct: ir.Block | ir.Loop, outer: Path) -> Iterator[tuple[ir.Op, Path]]:
    for at, statement in enumerate(construct.body):
        if isinstance(statement, ir.Block | ir.Loop):
            yield from _calls_in(statement, (*outer, (construct, at)))
        elif isinstance(statement, ir.Op) and statement.name == "recurse":
            yield statement, (*outer, (construct, at))
