"""Cuts a long loop that writes memory into segments, which are run again one at a time.

    for %t from 0 to %n:                loop over segments %k:
      ...                                 for %t from where the last one ended to %n:
                                            ...; leave if the work has reached (%k + 1) states

The forward sweep then keeps only a copy of the state at the start of each segment. Each is longer
than the last by one state's worth of work, so n rounds need about sqrt(n) states, with n unknown.
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.gradients.adjoint.memory import WRITING
from offload_compiler.gradients.adjoint.replay import Replay
from offload_compiler.gradients.adjoint.shadows import Companions, Shadows
from offload_compiler.gradients.adjoint.snapshots import Extent, length_of
from offload_compiler.gradients.adjoint.tree import (
    FALSE,
    Body,
    Branch,
    Repeat,
    TreeBuilder,
    bodies,
    free_values,
    index,
    operations,
    walk,
)
from offload_compiler.ir.types import BOOL, I64, PRIVATE, SHARED

LEAST_WORK = 1 << 16
"""Of a segment, in rounds of its loops. Their records take about a megabyte."""
_FEW_ROUNDS = 16


class State(NamedTuple):
    written: Sequence[Extent]
    """The memory that a segment may change, by its parameters and by values from outside."""
    shadows: Sequence[Extent]
    """Those of the blocks that it hands on, by the values that it yields."""


class _Sizes(Companions):
    """Beside each pointer goes the size of its block, in bytes. That of an argument is 0."""

    def __getitem__(self, pointer: ir.Value) -> ir.Value:
        return self.known.get(pointer, index(0))

    def follow(self, op: ir.Op) -> None:
        if op.name == "allocate":
            self.known[op.result] = op.args[0]
        elif op.name == "storage":
            self.known[op.result] = index(op.storage.size)
        elif op.name == "select" and op.result.type.is_pointer:
            arms = (self[arm] for arm in op.args[1:])
            self.known[op.result] = self.builder.op("select", op.args[0], *arms)


class Cutter:
    """It changes the tree, and `states` has the new loops."""

    def __init__(
        self, body: Body, replay: Replay, kernel: ir.Kernel, shadows: Shadows, *, is_alone: bool
    ) -> None:
        self._replay, self._memory, self._shadows = replay, replay.memory, shadows
        self._is_alone, self._builder = is_alone, TreeBuilder()
        self._params = params = kernel.function.params
        self._arrays = {params[array.position]: array for array in kernel.arrays}
        self._types: defaultdict[ir.Value, set[ir.Type]] = defaultdict(set)
        for op in operations(body.steps):
            if op.name in ("load", *WRITING):
                self._types[self._memory.of(op)].add(op.element)
        chosen = [pair for pair in _outermost_loops(body) if self._should_cut(pair[1])]
        self._sizes = _Sizes(lambda value: value.type.is_pointer)
        if chosen:
            self._sizes.add_to(body)
        self.states = dict(self._cut(*pair) for pair in chosen)

    def _undone_in(self, loop: Repeat) -> list[ir.Op]:
        return [op for op in operations([loop]) if op in self._replay.undone]

    def _should_cut(self, loop: Repeat) -> bool:
        replay, memory = self._replay, self._memory
        ends = [end.value for end in (loop.start, loop.stop) if isinstance(end, ir.Const)]
        if replay.is_pure(loop) or (
            ends[1:] and len(range(ends[0], ends[1], loop.step)) <= _FEW_ROUNDS
        ):
            return False
        ops, undone = list(operations([loop])), self._undone_in(loop)
        has_inner = any(isinstance(step, Repeat) for step in walk(loop.body.steps))
        if not has_inner and any(op.args[0].type is not PRIVATE for op in undone):
            return False  # one pass over an array keeps no more than a copy of it would
        if any(op.name in ir.COLLECTIVES | ir.SUBGROUP_OPS | {"external"} for op in ops):
            return False
        accessed = {memory.of(op) for op in ops if op.name in ("load", *WRITING)}
        places = {memory.of(op) for op in undone}
        places |= {memory[param] for param in loop.params if param.type.is_pointer}
        return (
            accessed.isdisjoint(replay.cached)
            and all(op.args[0].type is not SHARED for op in undone)
            and (self._is_alone or not any(memory.is_outside(op.args[0]) for op in undone))
            and all(len(self._types[place]) <= 1 for place in places)
            and not any(type.is_pointer for place in accessed for type in self._types[place])
        )

    def _block(self, own: ir.Value, pointer: ir.Value, size: ir.Value) -> Extent:
        """With the elements of `own`."""
        (element,) = self._types[self._memory[own]]
        return Extent(pointer, element, (), size)

    def _cut(self, around: Body, loop: Repeat) -> tuple[Repeat, State]:
        memory, sizes = self._memory, self._sizes
        places = {memory.of(op) for op in self._undone_in(loop)}
        used = dict.fromkeys([*free_values(loop.body.steps), *loop.body.yields])
        outside = [v for v in free_values([loop]) if v in used and v not in self._arrays]
        outer = _loop_around(loop, around)
        first, last = (dict(zip(loop.params, v, strict=True)) for v in (outer.params, loop.results))
        written = [self._block(v, v, sizes[v]) for v in outside if memory[v] in places]
        written += [self._block(v, first[v], first[sizes[v]]) for v in first if memory[v] in places]
        for pointer, array in self._arrays.items():
            if memory[pointer] in places:
                whole = self._block(pointer, pointer, index(array.itemsize))
                written.append(whole._replace(axes=array.axes(self._params)))
        moved = [
            self._block(v, last[shadow], last[sizes[shadow]])
            for v in first
            if (shadow := self._shadows.known.get(v)) is not None
        ]
        self._end_by_work(loop, outer, written)
        return outer, State(written, moved)

    def _end_by_work(self, loop: Repeat, outer: Repeat, state: Sequence[Extent]) -> None:
        builder, op = self._builder, self._builder.op
        with builder.ahead_of(outer.body):
            size: ir.Value = index(0)
            for extent in state:
                size = op("add", size, length_of(builder, extent))
            budget = op(
                "max", op("mul", size, op("add", outer.counter, index(1))), index(LEAST_WORK)
            )
        has_left = loop.leaves or FALSE
        so_far, _ = loop.carry(index(0)), loop.carry(FALSE)
        with builder.inside(loop.body):
            work = op("add", so_far, self._work_in(loop.body))
            loop.body.yields += work, has_left
            loop.leaves = op("or", has_left, op("ge", work, budget, type=BOOL))
        loop.start = outer.carry(loop.start)
        outer.results[-1], loop.end = loop.end, ir.Value(loop.end.type)
        outer.body.yields.append(loop.end)
        with builder.inside(outer.body):
            test = "ge" if loop.step > 0 else "le"
            is_done = op(test, loop.end, loop.stop, type=BOOL) if loop.stop else FALSE
            outer.leaves = op("or", loop.results[-1], is_done)

    def _work_in(self, body: Body) -> ir.Value:
        """One, and the rounds of the loops in it that write. It is computed at the body's end."""
        builder = self._builder
        work: ir.Value = index(1)
        for step in list(body.steps):
            if isinstance(step, ir.Op) or not any(op.name in WRITING for op in operations([step])):
                continue
            if isinstance(step, Branch):
                own = step.add_result(*map(self._work_in, step.arms))
            elif any(isinstance(inner, Repeat) for inner in walk(step.body.steps)):
                total, each = step.carry(index(0)), self._work_in(step.body)
                with builder.inside(step.body):
                    step.body.yields.append(builder.op("add", total, each))
                own = step.results[-1]
            else:
                with builder.inside(body):
                    own = builder.rounds(step.start, step.end, step.step)
            with builder.inside(body):
                work = builder.op("add", work, builder.cast(own, I64))
        return work


def _outermost_loops(body: Body) -> Iterator[tuple[Body, Repeat]]:
    for step in body.steps:
        if isinstance(step, Repeat):
            yield body, step
        else:
            for arm in bodies(step):
                yield from _outermost_loops(arm)


def _loop_around(loop: Repeat, around: Body) -> Repeat:
    """It takes the loop's place and its results, and runs it again from where it ended."""
    outer = Repeat(index(0), None, 1)
    loop.inits = [*map(outer.carry, loop.inits)]
    outer.results, loop.results = loop.results, outer.results
    outer.body.steps, outer.body.yields = [loop], list(loop.results)
    around.steps[around.steps.index(loop)] = outer
    return outer
