"""How the reverse sweep of a body gets the values that the forward sweep had there."""

from __future__ import annotations

from collections.abc import Callable

from offload_compiler import ir
from offload_compiler.analysis.reachability import reachable
from offload_compiler.gradients.adjoint.replay import Forward, Replay
from offload_compiler.gradients.adjoint.tree import (
    Body,
    Branch,
    Step,
    TreeBuilder,
    free_values,
    results,
    walk,
)


class Scope:
    """One run of a body. Its forward sweep comes just ahead, so all its values are at hand."""

    def __init__(self, body: Body, parent: Scope | None, forward: Forward) -> None:
        self.body, self.parent, self.forward = body, parent, forward
        self.definers = {value: step for step in body.steps for value in results(step)}
        self.round: set[ir.Value] = set()
        """The counter and the parameters, if it is a loop's."""
        self.done = len(body.steps)
        """How many of its steps have not been undone."""
        self.cotangents: dict[ir.Value, ir.Value] = {}

    def owns(self, value: ir.Value) -> bool:
        return self.parent is None or value in self.definers or value in self.round

    def value(self, value: ir.Value) -> ir.Value:
        if isinstance(value, ir.Const):
            return value
        scope = self
        while scope.parent is not None and not scope.owns(value):
            scope = scope.parent
        return scope.own_value(value)

    def own_value(self, value: ir.Value) -> ir.Value:
        return self.forward.value(value)

    def kept(self, value: ir.Value) -> ir.Value:
        """What stands for a value of the forward sweep's copy of the body."""
        return value

    def varies_in_loop(self, value: ir.Value) -> bool:
        """Whether it is defined in the innermost loop around. True if there is none."""
        if self.parent is None or self.owns(value):
            return True
        return not self.round and self.parent.varies_in_loop(value)


class SplitScope(Scope):
    """Its forward sweep ran long before. A value is computed again if it can be, and else kept."""

    def __init__(
        self,
        body: Body,
        parent: Scope,
        replay: Replay,
        builder: TreeBuilder,
        keep: Callable[[ir.Value], ir.Value],
        again: Callable[[Callable[[ir.Value], ir.Value]], Forward],
    ) -> None:
        """It is emitted where the builder is. `again` makes a copier, given the outer values."""
        super().__init__(body, parent, parent.forward)
        self._replay, self._builder, self._out, self._keep = replay, builder, builder.current, keep
        self._places = {step: place for place, step in enumerate(body.steps)}
        self.known = (copier := again(self.value)).values
        self._copier = copier
        self._kept: dict[ir.Value, ir.Value] = {}

    def kept(self, value: ir.Value) -> ir.Value:
        if isinstance(value, ir.Const) or (value.source and value.source.name == "storage"):
            return value
        if value not in self._kept:
            self._kept[value] = self._keep(value)
        return self._kept[value]

    def own_value(self, value: ir.Value) -> ir.Value:
        def sources(step: Step) -> list[Step]:
            return [s for s in map(self._step_to_repeat, free_values([step])) if s is not None]

        if (step := self._step_to_repeat(value)) is not None:
            with self._builder.inside(self._out):
                for each in sorted(reachable([step], sources), key=self._places.__getitem__):
                    self._copier.step(each)
        if value not in self.known:
            self.known[value] = self.kept(self.forward.value(value))
        return self.known[value]

    def _step_to_repeat(self, value: ir.Value) -> Step | None:
        if value in self.known or (step := self.definers.get(value)) is None:
            return None
        return step if all(self._repeats(each, step) for each in walk([step])) else None

    def _repeats(self, step: Step, whole: Step) -> bool:
        if not isinstance(step, ir.Op):
            return isinstance(step, Branch)
        if step.name != "load":
            return step.name == "locate" or (step.name in ir.PURE and step.name != "storage")
        replay = self._replay
        if replay.memory.of(step) in replay.cached:
            return replay.is_final(step)
        place = self._places[whole]
        between = self.body.steps[min(place, self.done) : max(place, self.done)]
        return not any(replay.may_change(each, step) for each in between)
