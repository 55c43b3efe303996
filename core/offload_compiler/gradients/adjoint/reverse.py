"""Reverse-mode differentiation: run the kernel again, and then pull cotangents back through it.

    %1 = load %x[%i]                    %1 = load %x[%i]
    store %y[%i], (mul %1, %1)          %2 = load %shadow_y[%i]; store %shadow_y[%i], 0
                                        %shadow_x[%i] += add (mul %1, %2), (mul %1, %2)

A branch or a loop that writes nothing is run once more when its turn comes, and so keeps nothing.
One that does keeps the values that cannot be computed again.
"""

import functools
from collections.abc import Callable, Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.gradients.adjoint.activity import Activity
from offload_compiler.gradients.adjoint.checkpoints import Checkpoints, Sites
from offload_compiler.gradients.adjoint.extremes import has_won
from offload_compiler.gradients.adjoint.memory import WRITING, Memory
from offload_compiler.gradients.adjoint.partials import Pullback, cotangent_type, has_rule
from offload_compiler.gradients.adjoint.pruning import Dependences
from offload_compiler.gradients.adjoint.records import Record, bind
from offload_compiler.gradients.adjoint.replay import Forward, Replay
from offload_compiler.gradients.adjoint.scopes import Scope, SplitScope
from offload_compiler.gradients.adjoint.sealing import Library
from offload_compiler.gradients.adjoint.segments import State
from offload_compiler.gradients.adjoint.shadows import Shadows
from offload_compiler.gradients.adjoint.snapshots import move, restore, save
from offload_compiler.gradients.adjoint.tree import (
    TRUE,
    Body,
    Branch,
    Construct,
    Repeat,
    TreeBuilder,
    free_values,
    index,
    key_of,
    operations,
    zero,
)
from offload_compiler.gradients.adjoint.writes import CONTENDED, OWN, UPDATE
from offload_compiler.gradients.derivations import Zeros
from offload_compiler.ir.types import BOOL, I64, SHARED, U64


class Problem(NamedTuple):
    body: Body
    activity: Activity
    shadows: Shadows
    library: Library
    rank: int
    """Of the launch."""
    inputs: Mapping[ir.Op, bool]
    """The loads of elements that the kernel never writes, and whether their shadows are updated."""
    takes: bool
    """Whether it changes the shadows of the arguments' elements that the kernel writes."""
    extremes: Collection[ir.Op]
    segments: Mapping[Repeat, State]
    finds_extremes: bool = False
    """Whether it only makes those updates of the arguments, and changes no shadow."""
    zeros: Zeros = "strict"


class _Element(ir.Value):
    """Of an input. Its cotangent is summed as a value's is, and then added to its shadow."""

    def __init__(self, load: ir.Op) -> None:
        super().__init__(load.element)
        self.load, self.proven = load, load.access.proven
        """The axes on which none of its loads may count from the end."""


class Reversal:
    def __init__(self, problem: Problem, replay: Replay) -> None:
        self._problem, self._replay, self._active = problem, replay, problem.activity
        self.builder = TreeBuilder()
        self.originals: dict[ir.Op, ir.Op] = {}
        self._elements: dict[object, _Element] = {}
        is_nested = any(map(problem.library.is_a_tangent, operations(problem.body.steps)))
        self._zeros: Zeros = "nested" if is_nested and problem.zeros == "strict" else problem.zeros
        scope = self._joint(problem.body, None, {})
        self._sweep(scope, ())
        self.of_parameters = scope.cotangents

    def _forward(self, outer: Callable[[ir.Value], ir.Value]) -> Forward:
        shadows, rank = self._problem.shadows.makers, self._problem.rank
        return Forward(self.builder, outer, self._replay, shadows, self.originals, rank)

    def _joint(self, body: Body, parent: Scope | None, round: dict[ir.Value, ir.Value]) -> Scope:
        forward = self._forward(parent.value if parent else lambda value: value)
        forward.values.update(round)
        forward.body(body)
        scope = Scope(body, parent, forward)
        scope.round = set(round)
        return scope

    def _split(self, body: Body, parent: Scope, keep: Callable[[ir.Value], ir.Value]) -> SplitScope:
        return SplitScope(body, parent, self._replay, self.builder, keep, self._forward)

    def _add(self, scope: Scope, value: ir.Value, share: ir.Value | None) -> None:
        is_nothing = share is None or (isinstance(share, ir.Const) and share.value == 0)
        if share and not is_nothing and (isinstance(value, _Element) or value in self._active):
            earlier = scope.cotangents.get(value)
            scope.cotangents[value] = self.builder.op("add", earlier, share) if earlier else share

    def _sweep(self, scope: Scope, of_yields: Iterable[ir.Value | None]) -> None:
        """It leaves the cotangents of the values that the body's steps do not define."""
        builder, steps = self.builder, scope.body.steps
        builder.exact = False
        for value, cotangent in zip(scope.body.yields, of_yields, strict=True):
            self._add(scope, value, cotangent)
        for scope.done, step in reversed([*enumerate(steps, 1)]):
            if isinstance(step, ir.Op):
                builder.where = step.where
                self._op(scope, step)
                continue
            given = [scope.cotangents.pop(result, None) for result in step.results]
            if any(given) or any(map(self._has_work, operations([step]))):
                if isinstance(step, Branch):
                    self._branch(scope, step, given)
                else:
                    self._loop(scope, step, given)
        scope.done = 0
        self._settle_elements(scope)

    def _has_work(self, op: ir.Op) -> bool:
        is_active = op.name in WRITING and op.args[0] in self._active
        return is_active or op in self._replay.undone or op.name in ir.COLLECTIVES

    def _op(self, scope: Scope, op: ir.Op) -> None:
        if op.name in WRITING:
            self._write(scope, op)
            return
        cotangent = scope.cotangents.pop(op.result, None) if op.results else None
        if cotangent is None:
            if op.name in ir.COLLECTIVES:
                self.builder.emit("barrier", [], info=op.site)
        elif op.name == "load":
            self._load(scope, op, cotangent)
        elif has_rule(op):
            problem, is_active = self._problem, self._active.__contains__
            rule = Pullback(
                self.builder, problem.library, op, cotangent, scope.value, is_active, self._zeros
            )
            for arg, share in rule.shares():
                self._add(scope, arg, share)

    def _in_shadow(self, scope: Scope, op: ir.Op) -> list[ir.Value]:
        base, *rest = op.args[: 2 + 3 * op.access.rank]
        return [*map(scope.value, (self._problem.shadows[base], *rest))]

    def _may_change(self, op: ir.Op) -> bool:
        memory = self._replay.memory
        return self._problem.takes or memory.of(op) not in memory.arguments

    def _load(self, scope: Scope, op: ir.Op, cotangent: ir.Value) -> None:
        if op not in self._problem.inputs:
            if self._may_change(op):
                self._update(scope, op, cotangent, op.access.proven)
        elif self._problem.inputs[op]:
            key = op.element, *map(key_of, op.args)
            element = self._elements.setdefault(key, _Element(op))
            element.proven &= op.access.proven
            self._add(scope, element, cotangent)

    def _update(self, scope: Scope, load: ir.Op, share: ir.Value, proven: frozenset[int]) -> None:
        args = [*self._in_shadow(scope, load), self.builder.cast(share, load.element)]
        access = load.access._replace(atomic="add", hint=UPDATE, ordered=False, proven=proven)
        self.builder.emit("atomic", args, [load.element], access)

    def _settle_elements(self, scope: Scope) -> None:
        """Update their shadows, unless the loop around reads the same element in each round."""
        builder = self.builder
        direct = {
            (op.element, *map(key_of, op.args))
            for op in scope.body.steps
            if isinstance(op, ir.Op) and op.name == "load"
        }
        for element in [each for each in scope.cotangents if isinstance(each, _Element)]:
            load = element.load
            if any(map(scope.varies_in_loop, load.args)):
                builder.where, total = load.where, scope.cotangents.pop(element)
                if (load.element, *map(key_of, load.args)) in direct:
                    self._update(scope, load, total, element.proven)
                else:  # if nothing has read it, it may not exist
                    with builder.only_if(builder.op("ne", total, zero(total.type), type=BOOL)):
                        self._update(scope, load, total, element.proven)

    def _write(self, scope: Scope, op: ir.Op) -> None:
        builder, access = self.builder, op.access._replace(atomic="", hint="", ordered=False)
        if op in self._replay.undone:
            old = scope.kept(scope.forward.overwritten[op])
            builder.emit("store", [*map(scope.value, op.args[:-1]), old], [], access)
        scope.done -= 1
        if not (op.element.is_float and op.args[0] in self._active):
            return
        if self._problem.finds_extremes:
            if op in self._problem.extremes and op.args[0].type is not SHARED:
                builder.emit(op.name, [*map(scope.value, op.args)], [op.element], op.access)
            return
        address, nothing = self._in_shadow(scope, op), zero(op.element)
        exchange = access._replace(atomic="exchange")
        if op in self._problem.extremes:
            *place, value = map(scope.value, op.args)
            is_winner, winning, losing = has_won(builder, place, value, op), Body(), Body()
            with builder.inside(winning):
                winning.yields = [
                    *builder.emit("atomic", [*address, nothing], [op.element], exchange)
                ]
            losing.yields = [nothing]
            (taken,) = builder.branch(is_winner, winning, losing)
        elif op.access.hint == CONTENDED:  # `collisions.py` looks at the value, and puts in a zero
            args, watched = [*address, scope.value(op.args[-1])], exchange._replace(hint=CONTENDED)
            (taken,) = builder.emit("atomic", args, [op.element], watched)
        elif op.name == "store" and op.access.hint != OWN:  # one of those that store here takes it
            (taken,) = builder.emit("atomic", [*address, nothing], [op.element], exchange)
        else:
            (taken,) = builder.emit("load", address, [op.element], access)
            if op.name == "store" and self._may_change(op):
                builder.emit("store", [*address, nothing], [], access._replace(hint=OWN))
        self._add(scope, op.args[-1], builder.cast(taken, cotangent_type(op.element)))

    def _branch(self, scope: Scope, branch: Branch, given: Sequence[ir.Value | None]) -> None:
        builder, condition, arms = self.builder, scope.value(branch.condition), (Body(), Body())
        left: list[dict[ir.Value, ir.Value]] = []
        for arm, out in zip(branch.arms, arms, strict=True):
            with builder.inside(out):
                if self._replay.is_pure(branch):
                    inner = self._joint(arm, scope, {})
                else:
                    keep = functools.partial(_kept_from_arm, scope, branch, arm)
                    inner = self._split(arm, scope, keep)
                self._sweep(inner, given)
            left.append(inner.cotangents)
        both = left[0] | left[1]
        for out, own in zip(arms, left, strict=True):
            out.yields = [own.get(value, zero(like.type)) for value, like in both.items()]
        for value, share in zip(both, builder.branch(condition, *arms), strict=True):
            self._add(scope, value, share)

    def _loop(self, scope: Scope, loop: Repeat, given: Sequence[ir.Value | None]) -> None:
        builder, start = self.builder, scope.value(loop.start)
        stop = scope.value(loop.end if loop.leaves or loop.stop is None else loop.stop)
        rounds, counter = builder.rounds(start, stop, loop.step), ir.Value(start.type)
        if any(op.name in ("shuffle", "ballot") for op in operations([loop])):
            self._check_in_step(loop, rounds)
        back = Repeat(builder.op("sub", rounds, index(1)), index(-1), -1)
        carried = {
            param: back.carry(cotangent or zero(cotangent_type(param.type)))
            for param, cotangent in zip(loop.params, given, strict=True)
            if param.type.is_float and param in self._active
        }
        state = {param: ir.Value(param.type) for param in loop.params}
        record = None if self._replay.is_pure(loop) else Record(*scope.forward.loops[loop])
        with builder.inside(back.body):
            if record is None:
                inner = self._joint(loop.body, scope, {loop.counter: counter, **state})
            elif loop in self._problem.segments:
                inner = self._segment(scope, loop, counter, record)
            else:
                inner = split = self._split(loop.body, scope, record.keep)
                split.known[loop.counter], split.round = counter, {loop.counter, *loop.params}
            self._sweep(inner, map(carried.get, loop.params))
            nexts = [inner.cotangents.pop(param, zero(own.type)) for param, own in carried.items()]
            back.body.yields = nexts + [
                builder.op("add", back.carry(zero(share.type)), share)
                for share in inner.cotangents.values()
            ]
        needed = [] if record else _needed_state(loop, back.body, state)
        is_a_sum = nexts == [*carried.values()]
        if record is None and is_a_sum and self._has_no_order(loop):
            back.start, back.stop, back.step, back.counter = start, stop, loop.step, counter
            back.end = ir.Value(counter.type)
            for place in needed:
                back.carry(scope.value(loop.inits[place]))
                back.params[-1] = state[loop.params[place]]
                back.body.yields.append(inner.value(loop.body.yields[place]))
            builder.add(back)
            found = back.results
        else:
            with builder.ahead_of(back.body):
                own = _counter_at(builder, back.counter, start, loop.step)
                bind([counter], builder.emit("cast", [own], [own.type]))
            if record is not None:
                record.finish(builder, back, rounds, scope.kept, self._sites(loop).no_memory)
            found = self._in_reverse(
                scope, loop, back, rounds, {n: state[loop.params[n]] for n in needed}
            )
        inits = [
            init for init, param in zip(loop.inits, loop.params, strict=True) if param in carried
        ]
        for value, share in zip([*inits, *inner.cotangents], found, strict=False):
            self._add(scope, value, share)

    def _segment(self, scope: Scope, loop: Repeat, counter: ir.Value, record: Record) -> Scope:
        """Run it again, from the state that the forward sweep has saved."""
        builder, earlier, state = self.builder, scope.forward.value, self._problem.segments[loop]
        with builder.ahead_of(scope.forward.loops[loop][0].body):
            site = self._sites(loop).no_memory
            copies = [save(builder, extent.at(earlier), site) for extent in state.written]
        round = {loop.counter: counter} | {p: record.keep(earlier(p)) for p in loop.params}
        for extent, copy in zip(state.written, copies, strict=True):
            restore(builder, extent.at(lambda v: round.get(v) or scope.value(v)), record.keep(copy))
        inner = self._joint(loop.body, scope, round)
        for shadow in state.shadows:
            move(builder, shadow.at(inner.value), record.keep(earlier(shadow.pointer)))
        return inner

    def _in_reverse(
        self, scope: Scope, loop: Repeat, back: Repeat, rounds: ir.Value, state: dict[int, ir.Value]
    ) -> list[ir.Value]:
        """`state`: by their places, what stands for the parameters that `back` reads."""
        builder, start = self.builder, scope.value(loop.start)
        if not state:
            builder.add(back)
            return back.results

        def advance(round: ir.Value, values: Sequence[ir.Value]) -> list[ir.Value]:
            forward = self._forward(scope.value)
            forward.define(loop.params, [zero(param.type) for param in loop.params])
            forward.define([loop.params[place] for place in state], values)
            forward.values[loop.counter] = _counter_at(builder, round, start, loop.step)
            nexts = forward.body(loop.body)
            return [nexts[place] for place in state]

        first = [scope.value(loop.inits[place]) for place in state]
        is_on_host = self._problem.library.unit.backend == "host"
        table = Checkpoints(
            builder, rounds, first, advance, self._sites(loop), is_on_host=is_on_host
        )
        return table.reverse(back, [*state.values()])

    def _has_no_order(self, loop: Repeat) -> bool:
        """Whether no round's shadows are changed by another's."""
        memory = self._replay.memory
        accesses = [
            op
            for op in operations([loop])
            if op.name in ir.ACCESSES
            and op.args[0] in self._active
            and not self._replay.is_local(op.args[0], loop)
        ]
        written = {memory.of(op) for op in accesses if op.name in WRITING}
        return all(op.name == "atomic" for op in accesses if memory.of(op) in written)

    def _check_in_step(self, loop: Repeat, rounds: ir.Value) -> None:
        """Lanes that count down from different numbers would exchange other rounds' values."""
        builder = self.builder
        (present,) = builder.emit("ballot", [TRUE], [U64])
        first = builder.cast(builder.op("trailing_zeros", present), I64)
        (theirs,) = builder.emit("shuffle", [rounds, first], [I64])
        problem = "the gradient of the loop around this line needs as many rounds in every lane"
        cure = ", since they exchange values; run the greatest number, and guard the work"
        site = self._problem.library.site("ValueError", _line_in(loop), problem + cure)
        builder.check(builder.op("ne", rounds, theirs, type=BOOL), site)

    def _sites(self, loop: Construct) -> Sites:
        where = _line_in(loop)
        site, start = self._problem.library.site, "the gradient of the loop around this line "
        cure = "; launch a kernel for each of its rounds, or for a few of them"
        size = ("int64", False, "", ",")
        return Sites(
            site("MemoryError", where, start + "has no memory left for ", size, " bytes" + cure),
            site("OverflowError", where, start + "cannot follow so many rounds" + cure),
        )


def _line_in(loop: Construct) -> ir.Where:
    return next((op.where for op in operations([loop]) if op.where), ("<unknown>", 0))


def _kept_from_arm(scope: Scope, branch: Branch, arm: Body, value: ir.Value) -> ir.Value:
    pair = (value, zero(value.type)) if arm is branch.arms[0] else (zero(value.type), value)
    return scope.kept(scope.forward.branches[branch].add_result(*pair))


def _counter_at(builder: TreeBuilder, round: ir.Value, start: ir.Value, step: int) -> ir.Value:
    return builder.op("add", start, builder.cast(builder.op("mul", round, index(step)), start.type))


def _needed_state(loop: Repeat, back: Body, state: Mapping[ir.Value, ir.Value]) -> list[int]:
    """The places of the parameters that `back` reads, and of those that these follow from."""

    def effects(body: Body) -> list[ir.Op]:
        return [op for op in operations(body.steps) if op.name in (*ir.COLLECTIVES, "check")]

    memory = Memory(back, ())
    made = {
        memory[op.result] for op in operations(back.steps) if op.name in ("storage", "allocate")
    }
    made -= {memory[value] for value in free_values(back.steps)}
    writes = (op for op in operations(back.steps) if op.name in WRITING and not op.access.region)
    roots = [*effects(back), *(op for op in writes if memory.of(op) not in made)]
    read = Dependences(back, memory).of([*roots, *back.yields])
    needed = {place for place, param in enumerate(loop.params) if state[param] in read}
    forward = Dependences(loop.body, Memory(loop.body, ()))
    while needed:
        read = forward.of([*effects(loop.body), *(loop.body.yields[place] for place in needed)])
        if not (more := {place for place, p in enumerate(loop.params) if p in read} - needed):
            break
        needed |= more
    return sorted(needed)
