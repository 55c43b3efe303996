"""From the IR's blocks and jumps to a tree, for code that is known to run without a fault.

    block1:                                 %code = branch %c: yield 1
      block2:                                       else: ...; yield 2 if %d else 1
        leave block2() if %c                branch %code == 1: store
        ...
        leave block1() if %d
        leave block2()
      store

Checks and printing go, and so does each path that ends in a `raise`. Where paths to different
blocks meet, a code tells which one they are bound for. Arithmetic on integers moves out as far as
its arguments allow, so that an address which a loop does not change is defined outside it.
"""

from collections import Counter
from collections.abc import Callable, Hashable, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.gradients.adjoint.tree import (
    Body,
    Repeat,
    TreeBuilder,
    index,
    is_same,
    key_of,
    results,
    zero,
)
from offload_compiler.ir.types import BOOL, CONSTANT, SHARED

_DROPPED = ("check", "message", "notify", "fence")
_Target = ir.Block | ir.Loop
"""A loop stands for its next round."""


class _Outcome(NamedTuple):
    """Where the paths through some statements are bound, and with what."""

    code: ir.Value
    args: dict[_Target, list[ir.Value]]


_Path = Callable[[], _Outcome | None]
"""Emits some statements. None if they never end."""


class _OpenLoop(NamedTuple):
    source: ir.Loop
    params: list[ir.Value]
    """Its own, then the places for what its exits give, and last their code."""
    places: dict[ir.Block, list[int]]


def _joined(statements: Sequence[ir.Statement]) -> list[ir.Statement]:
    """Jumps in a row that do the same become one, so that `a and b` is one branch."""
    builder = ir.Builder()
    last: ir.Jump | None = None
    for statement in statements:
        if isinstance(statement, ir.Jump) and statement.when is not None:
            if last and last.when and _do_the_same(last, statement):
                builder.statements.remove(last)
                either = builder.op("or", last.when, statement.when, type=BOOL)
                statement = ir.Jump(last.target, last.args, either)
            last = statement
        elif not (isinstance(statement, ir.Op) and may_move(statement)):
            last = None
        builder.statements.append(statement)
    return builder.statements


def _exit_of(construct: _Target) -> list[ir.Statement]:
    return [construct.exit] if isinstance(construct, ir.For) else []


def _round_of(construct: _Target) -> list[ir.Statement]:
    done = _exit_of(construct)
    return [statement for statement in construct.body if statement not in done]


def _do_the_same(first: ir.Jump, second: ir.Jump) -> bool:
    return first.target is second.target and all(map(is_same, first.args, second.args))


def structured(function: ir.Function) -> Body:
    """It reads the function's parameters, and yields its results."""
    return _Structurer(function).body


class _Structurer:
    def __init__(self, function: ir.Function) -> None:
        self._builder = TreeBuilder()
        self.body = self._builder.current
        self._values = {param: param for param in function.params}
        self._depths = dict.fromkeys(function.params, 0)
        self._open: list[tuple[Body, dict[Hashable, ir.Value]]] = [(self.body, {})]
        self._loops: list[_OpenLoop] = []
        self._codes: dict[_Target, int] = {}
        self._continuations: dict[ir.Block, _Path] = {}
        self._arrivals, self._escaped = Counter[ir.Block](), set[ir.Block]()
        self._bodies: dict[_Target, list[ir.Statement]] = {}
        self._survey([function.body], [])
        outcome = self._sequence(self._bodies[function.body], lambda: None)
        blank = [zero(result.type) for result in function.body.results]
        self.body.yields = outcome.args[function.body] if outcome else [*blank]

    def _survey(self, statements: Sequence[ir.Statement], around: list[_Target]) -> None:
        for statement in statements:
            if isinstance(statement, ir.Jump):
                left = around[around.index(statement.target) + 1 :]
                self._escaped.update(each for each in left if isinstance(each, ir.Block))
                self._arrivals[statement.target] += 1 + any(isinstance(e, ir.Loop) for e in left)
            elif not isinstance(statement, ir.Op):
                body = self._bodies[statement] = _joined(_round_of(statement))
                self._survey([*_exit_of(statement), *body], [*around, statement])

    def _all(self, values: Sequence[ir.Value]) -> list[ir.Value]:
        return [v if isinstance(v, ir.Const) else self._values[v] for v in values]

    def _define(self, old: Sequence[ir.Value], new: Sequence[ir.Value]) -> None:
        self._values.update(zip(old, new, strict=True))
        for value in new:
            self._depths.setdefault(value, len(self._open) - 1)

    def _code(self, target: _Target) -> ir.Value:
        return index(self._codes.setdefault(target, len(self._codes) + 1))

    def _sequence(self, statements: Sequence[ir.Statement], end: _Path) -> _Outcome | None:
        for number, statement in enumerate(statements, 1):

            def rest(number: int = number) -> _Outcome | None:
                return self._sequence(statements[number:], end)

            if isinstance(statement, ir.Op):
                if statement.name == "check" and isinstance(statement.args[0], ir.Const):
                    return None
                self._op(statement)
            elif isinstance(statement, ir.Jump):
                return self._jump(statement, rest)
            elif isinstance(statement, ir.Loop):
                return self._loop(statement)
            elif statement in self._escaped and self._arrivals[statement] == 1:
                self._continuations[statement] = rest
                return self._sequence(self._bodies[statement], lambda: None)
            else:
                outcome = self._sequence(self._bodies[statement], lambda: None)
                if outcome is None or statement not in outcome.args:
                    return outcome
                self._define(statement.results, outcome.args.pop(statement))
                if outcome.args:
                    return self._unless_escaped(statement, outcome, rest)
        return end()

    def _unless_escaped(self, block: ir.Block, escapes: _Outcome, rest: _Path) -> _Outcome | None:
        has_arrived = self._builder.op("eq", escapes.code, self._code(block), type=BOOL)
        if len(escapes.args) == 1:
            escapes = escapes._replace(code=self._code(*escapes.args))
        return self._fork(has_arrived, rest, lambda: escapes)

    def _op(self, op: ir.Op) -> None:
        if op.name in _DROPPED:
            return
        builder, args, info = self._builder, self._all(op.args), op.info
        depth = here = len(self._open) - 1
        if op.name in ir.ACCESSES:
            info = op.access._replace(site=None, region=0)
        is_total = op.name in ir.PURE or op.name == "locate"
        if may_move(op):
            depths = (self._depths[arg] for arg in args if not isinstance(arg, ir.Const))
            depth = min(max(depths, default=0), here)
        if op.name == "locate" and depth < here:  # what was proved here may not hold there
            info = op.access._replace(site=None, region=0, proven=frozenset())
        body, known = self._open[depth]
        types = [result.type for result in op.results]
        with builder.inside(body):
            builder.exact, builder.where = op.exact, op.where
            if not is_total:
                self._define(op.results, builder.emit(op.name, args, types, info))
                return
            if (key := (op.name, info, op.exact, *types, *map(key_of, args))) not in known:
                known[key] = builder.op(op.name, *args, type=types[0], info=info)
                self._depths.setdefault(known[key], depth)
        self._values[op.result] = known[key]

    def _jump(self, jump: ir.Jump, rest: _Path) -> _Outcome | None:
        def taken() -> _Outcome | None:
            return self._arrive(jump.target, self._all(jump.args))

        return self._fork(self._all([jump.when])[0], taken, rest) if jump.when else taken()

    def _arrive(self, target: ir.Block, args: list[ir.Value]) -> _Outcome | None:
        if target in self._continuations:
            self._define(target.results, args)
            return self._continuations[target]()
        if not self._loops or target not in (loop := self._loops[-1]).places:
            return _Outcome(self._code(target), {target: args})
        nexts = [*loop.params[:-1], self._code(target)]
        for place, arg in zip(loop.places[target], args, strict=True):
            nexts[place] = arg
        return _Outcome(self._code(loop.source), {loop.source: nexts})

    def _within(self, body: Body, path: _Path) -> _Outcome | None:
        self._open.append((body, {}))
        with self._builder.inside(body):
            outcome = path()
        self._open.pop()
        return outcome

    def _fork(self, condition: ir.Value, first: _Path, second: _Path) -> _Outcome | None:
        if isinstance(condition, ir.Const):
            return first() if condition.value else second()
        arms = Body(), Body()
        one, other = self._within(arms[0], first), self._within(arms[1], second)
        if one is None or other is None:
            self._builder.current.steps += arms[one is None].steps
            return one or other
        merged = one.args | other.args
        for arm, outcome in zip(arms, (one, other), strict=True):
            arm.yields = [outcome.code]
            for target, like in merged.items():
                arm.yields += outcome.args.get(target, [zero(value.type) for value in like])
        values = iter(self._builder.branch(condition, *arms))
        code = next(values)
        return _Outcome(code, {to: [next(values) for _ in like] for to, like in merged.items()})

    def _loop(self, loop: ir.Loop) -> _Outcome | None:
        if isinstance(loop, ir.For):
            start, stop = self._all([loop.start, loop.stop])
            node = Repeat(start, stop, loop.step)
        else:
            node = Repeat(index(0), None, 1)
        statements = self._bodies[loop]
        places, extra = _places_of_exits(loop)
        blanks = [*map(zero, extra), index(0)]
        params = [*map(node.carry, [*self._all(loop.inits), *blanks])]

        def again() -> _Outcome | None:
            nexts = [*self._all(loop.nexts or ()), *blanks]
            return _Outcome(self._code(loop), {loop: nexts}) if loop.nexts is not None else None

        def one_round() -> _Outcome | None:
            self._define([*params, node.counter], [*params, node.counter])
            self._enter(loop, params, node.counter)
            outcome = self._sequence(statements, again)
            if outcome and places:
                node.leaves = self._builder.op("ne", outcome.args[loop][-1], index(0), type=BOOL)
            return outcome

        self._loops.append(_OpenLoop(loop, params, places))
        outcome = self._within(node.body, one_round)
        self._loops.pop()
        if outcome is None:  # so it has no round
            return self._after(loop, [], node.inits, node.start) if node.stop else None
        node.body.yields = outcome.args[loop]
        self._builder.add(node)
        self._define(results(node), results(node))
        return self._after(loop, [*places.items()], node.results, node.end)

    def _enter(self, loop: ir.Loop, params: Sequence[ir.Value], counter: ir.Value) -> None:
        self._define(loop.params, params[: len(loop.params)])
        if isinstance(loop, ir.For):
            self._define([loop.counter], [counter])

    def _after(
        self,
        loop: ir.Loop,
        exits: list[tuple[ir.Block, list[int]]],
        final: Sequence[ir.Value],
        end: ir.Value,
    ) -> _Outcome | None:
        if not exits:
            if not isinstance(loop, ir.For):
                return None
            self._enter(loop, final, end)
            done = ir.Jump(loop.exit.target, loop.exit.args, None)
            return self._sequence([*loop.header[:-1], done], lambda: None)
        (target, places), *others = exits

        def taken() -> _Outcome | None:
            return self._arrive(target, [final[place] for place in places])

        if not others and not isinstance(loop, ir.For):
            return taken()
        is_taken = self._builder.op("eq", final[-1], self._code(target), type=BOOL)
        return self._fork(is_taken, taken, lambda: self._after(loop, others, final, end))


def may_move(op: ir.Op) -> bool:
    """Whether it is a cheap part of an address or a condition, and can be computed anywhere."""
    if op.name == "apply" or not (op.name in ir.PURE or op.name == "locate"):
        return False
    type = op.result.type
    return type in (SHARED, CONSTANT) or not (type.is_float or type.is_pointer)


def _places_of_exits(
    loop: ir.Loop,
) -> tuple[dict[ir.Block, list[int]], list[ir.Type]]:
    """Which parameter takes each result of a block that the round leaves, and the new ones' types.

    A variable keeps its own, so that a sum is seen to be one.
    """
    inside = set(ir.walk(_round_of(loop)))
    leaving = [s for s in ir.walk(loop.body) if isinstance(s, ir.Jump) and s.target not in inside]
    own = {
        value: place
        for values in (loop.nexts or (), loop.params)
        for place, value in enumerate(values)
    }
    places: dict[ir.Block, list[int]] = {}
    extra: list[ir.Type] = []
    for target in dict.fromkeys(jump.target for jump in leaving if jump in inside):
        chosen = places[target] = []
        for given in zip(*(jump.args for jump in leaving if jump.target is target), strict=True):
            free = [own[value] for value in given if value in own and own[value] not in chosen]
            chosen.append(free[0] if free else len(loop.params) + len(extra))
            extra += [] if free else [given[0].type]
    return places, extra
