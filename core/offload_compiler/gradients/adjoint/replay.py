"""Runs a kernel again, with only those writes that the reverse sweep needs to see.

The reverse sweep *undoes* each of them, so it finds memory as it was at the same step, and can read
again what was read there. That fails where work-items contend for an element. Such memory is
*cached*: it is left as it is, and what was loaded from it is kept.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Container

from offload_compiler import ir
from offload_compiler.gradients.adjoint.memory import MAKING, WRITING, Memory
from offload_compiler.gradients.adjoint.shadows import clear
from offload_compiler.gradients.adjoint.tree import (
    Body,
    Branch,
    Construct,
    Copier,
    Repeat,
    Step,
    TreeBuilder,
    operations,
    results,
    walk,
)
from offload_compiler.gradients.adjoint.writes import EXPOSED, OWN
from offload_compiler.ir.types import SHARED


class Replay:
    def __init__(self, body: Body, memory: Memory, needed: Collection[ir.Op]) -> None:
        """`needed`: the loads whose values count."""
        self.memory, position = memory, memory.position
        loads: defaultdict[ir.Value, list[ir.Op]] = defaultdict(list)
        for load in needed:
            loads[memory.of(load)].append(load)
        writes = [op for op in operations(body.steps) if op.name in WRITING]
        self.writes = {
            op
            for op in writes
            if any(memory.may_precede(op, load) for load in loads[memory.of(op)])
        }
        self.cached = {memory.of(op) for op in self.writes if op.access.hint not in (OWN, EXPOSED)}
        self.undone = {
            op
            for op in self.writes
            if (place := memory.of(op)) not in self.cached
            and (
                place in memory.arguments
                or any(memory.may_precede(load, op) for load in loads[place])
            )
        }
        self._last_write = {memory.of(op): position[op] for op in writes if op in self.writes}
        self._outside = {memory.of(op) for op in self.writes if memory.is_outside(op.args[0])}
        self._spans = dict.fromkeys(memory.arguments, (-1, -1))
        for step in walk(body.steps):
            for place in (memory[value] for value in step.results if value.type.is_pointer):
                self._spans[place] = self._spans.get(place, (position[step],))[0], position[step]
        self._is_pure: dict[Construct, bool] = {}

    def is_local(self, pointer: ir.Value, construct: Construct) -> bool:
        """Whether its memory is made in a body of the construct, and does not outlast that."""
        memory = self.memory
        first, last = self._spans.get(memory[pointer], (-1, -1))
        return memory.position[construct] < first <= last <= memory.last_inside[construct]

    def is_final(self, load: ir.Op) -> bool:
        """Whether nothing changes its memory afterwards."""
        return self._last_write.get(self.memory.of(load), -1) < self.memory.reach(load).start

    def may_change(self, step: Step, load: ir.Op) -> bool:
        """Whether the step may change what the load would give."""
        place = self.memory.of(load)
        return place in self._last_write and any(
            self.memory.of(op) is place
            if op in self.writes
            else op.name in ir.COLLECTIVES and place in self._outside
            for op in operations([step])
        )

    def is_pure(self, construct: Construct) -> bool:
        """Whether it can be run once more when the reverse sweep gets to it."""
        if construct not in self._is_pure:
            self._is_pure[construct] = all(
                self._repeats(op, construct) for op in operations([construct])
            )
        return self._is_pure[construct]

    def _repeats(self, op: ir.Op, construct: Construct) -> bool:
        if op in self.writes or op.name in MAKING:
            return self.is_local(op.result if op.name in MAKING else op.args[0], construct)
        if op.name == "load":
            return self.memory.of(op) not in self.cached or self.is_final(op)
        return not self._outside if op.name in ir.COLLECTIVES else op.name != "external"


class Forward(Copier):
    """Copies steps for the forward sweep, and notes what the reverse one will ask for."""

    def __init__(
        self,
        builder: TreeBuilder,
        outer: Callable[[ir.Value], ir.Value],
        replay: Replay,
        shadows: Container[ir.Op],
        originals: dict[ir.Op, ir.Op],
        rank: int,
    ) -> None:
        """`shadows`: the operations that make them. `originals` gets that of each new access."""
        super().__init__(builder, outer)
        self._replay, self._shadows, self._originals, self._rank = replay, shadows, originals, rank
        self._root = builder.current
        self.overwritten: dict[ir.Op, ir.Value] = {}
        self.branches: dict[Branch, Branch] = {}
        self.loops: dict[Repeat, tuple[Repeat, Body]] = {}
        """The copy of each, and the body that this is in."""

    def op(self, op: ir.Op) -> None:
        builder = self.builder
        if op.name in WRITING and op not in self._replay.writes:
            if op.results:  # an atomic whose result counts is an obstacle, which this load shows
                builder.emit(
                    "load",
                    self.all(op.args[: 2 + 3 * op.access.rank]),
                    [op.element],
                    op.access._replace(atomic="", hint=""),
                )
                self.values[op.result], self._originals[builder.last] = builder.last.result, op
            return
        if op in self._replay.undone:
            access = op.access._replace(atomic="", hint="")
            (old,) = builder.emit("load", self.all(op.args[:-1]), [op.element], access)
            self.overwritten[op] = old
        # Storage cannot be kept in a record, so it is made where the reverse sweep sees it.
        with builder.inside(self._root if op.name == "storage" else builder.current):
            super().op(op)
            if op in self._shadows:
                clear(builder, pointer := self.values[op.result], self._rank)
                if pointer.type is SHARED:
                    builder.emit(
                        "barrier", [], info=ir.Site("collective", *(op.where or ("", 0)), "")
                    )
            elif op.name in ("load", "atomic", "external"):
                self._originals[builder.last] = op

    def branch(self, branch: Branch) -> None:
        if self._replay.is_pure(branch):
            super().branch(branch)
            return
        arms = Body(), Body()
        for arm, own in zip(branch.arms, arms, strict=True):
            with self.builder.inside(own):
                own.yields = self.body(arm)
        copy = self.branches[branch] = Branch(self.value(branch.condition), *arms)
        self.builder.add(copy)
        self.define(results(branch), results(copy))

    def repeat(self, loop: Repeat) -> Repeat:
        self.loops[loop] = (copy := super().repeat(loop)), self.builder.current
        return copy
