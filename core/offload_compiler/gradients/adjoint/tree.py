"""Control flow with no jumps: two-way branches, and loops that end between rounds.

Such code can be run backwards a step at a time. Its operations and values are the IR's.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from offload_compiler import ir
from offload_compiler.ir.types import BOOL, I64


class Body:
    def __init__(self) -> None:
        self.steps: list[Step] = []
        self.yields: list[ir.Value] = []


class Branch:
    """Its results are what the first arm yields if the condition holds, and else the second."""

    def __init__(self, condition: ir.Value, first: Body, second: Body) -> None:
        self.condition, self.arms = condition, (first, second)
        self.results = [ir.Value(value.type) for value in first.yields]

    def add_result(self, first: ir.Value, second: ir.Value) -> ir.Value:
        self.arms[0].yields.append(first)
        self.arms[1].yields.append(second)
        self.results.append(ir.Value(first.type))
        return self.results[-1]


class Repeat:
    """Each round yields the next one's parameters, and the last round the results."""

    def __init__(self, start: ir.Value, stop: ir.Value | None, step: int) -> None:
        self.start, self.stop, self.step = start, stop, step
        self.counter, self.end = ir.Value(start.type), ir.Value(start.type)
        """`end` is the counter after the last round."""
        self.inits: list[ir.Value] = []
        self.params: list[ir.Value] = []
        self.results: list[ir.Value] = []
        self.body = Body()
        self.leaves: ir.Value | None = None
        """Whether this round is the last, though the counter has not reached its stop."""

    def carry(self, init: ir.Value) -> ir.Value:
        """A new parameter. The caller adds what the body yields for it."""
        self.inits.append(init)
        self.params.append(ir.Value(init.type))
        self.results.append(ir.Value(init.type))
        return self.params[-1]


Construct = Branch | Repeat
Step = ir.Op | Branch | Repeat

TRUE, FALSE = ir.Const(BOOL, True), ir.Const(BOOL, False)


def index(number: int) -> ir.Const:
    return ir.Const(I64, number)


def zero(type: ir.Type) -> ir.Const:
    return ir.Const(type, 0) if type.is_pointer else ir.Builder.const(type, 0)


def is_same(first: ir.Value, second: ir.Value) -> bool:
    return key_of(first) == key_of(second)


def key_of(value: ir.Value) -> object:
    return (value.type, repr(value.value)) if isinstance(value, ir.Const) else value


def bodies(step: Step) -> Sequence[Body]:
    if isinstance(step, ir.Op):
        return ()
    return step.arms if isinstance(step, Branch) else [step.body]


def walk(steps: Iterable[Step]) -> Iterator[Step]:
    pending = [iter(steps)]
    while pending:
        for step in pending[-1]:
            yield step
            if not isinstance(step, ir.Op):
                pending += [iter(body.steps) for body in reversed(bodies(step))]
                break
        else:
            pending.pop()


def operations(steps: Iterable[Step]) -> Iterator[ir.Op]:
    return (step for step in walk(steps) if isinstance(step, ir.Op))


def steering(step: Construct) -> list[ir.Value]:
    """What decides which of its bodies run, and how often."""
    if isinstance(step, Branch):
        return [step.condition]
    return [value for value in (step.start, step.stop, step.leaves) if value is not None]


def transfers(step: Step) -> Iterator[tuple[ir.Value, ir.Value]]:
    """Each value that it passes on, with the result or the parameter that receives it."""
    if isinstance(step, Branch):
        for arm in step.arms:
            yield from zip(arm.yields, step.results, strict=True)
    elif isinstance(step, Repeat):
        yield from zip(step.inits, step.params, strict=True)
        yield from zip(step.body.yields, step.params, strict=True)
        yield from zip(step.params, step.results, strict=True)


def results(step: Step) -> Sequence[ir.Value]:
    """The values that later steps see."""
    return [*step.results, step.end] if isinstance(step, Repeat) else step.results


def _read_by(step: Step) -> Sequence[ir.Value]:
    if isinstance(step, ir.Op):
        return step.args
    return [*steering(step), *(value for value, _ in transfers(step))]


def used_in(body: Body) -> set[ir.Value]:
    return {value for step in walk(body.steps) for value in _read_by(step)}


def free_values(steps: Sequence[Step]) -> list[ir.Value]:
    """Those from outside that they read."""
    own = {value for step in walk(steps) for value in results(step)}
    own.update(
        v for loop in walk(steps) if isinstance(loop, Repeat) for v in (loop.counter, *loop.params)
    )
    read = dict.fromkeys(value for step in walk(steps) for value in _read_by(step))
    return [value for value in read if value not in own and not isinstance(value, ir.Const)]


class TreeBuilder(ir.Builder):
    def __init__(self) -> None:
        super().__init__()
        self.current = Body()
        self.statements = _as_statements(self.current)

    @contextmanager
    def inside(self, body: Body) -> Iterator[Body]:
        outer = self.current, self.exact, self.where
        self.current, self.statements = body, _as_statements(body)
        try:
            yield body
        finally:
            self.current, self.exact, self.where = outer
            self.statements = _as_statements(self.current)

    @contextmanager
    def ahead_of(self, body: Body, step: Step | None = None) -> Iterator[None]:
        """Go back, to add steps ahead of one of the body's, or of them all."""
        with self.inside(Body()) as added:
            yield
        place = body.steps.index(step) if step else 0
        body.steps[place:place] = added.steps

    @property
    def last(self) -> ir.Op:
        op = self.current.steps[-1]
        assert isinstance(op, ir.Op)
        return op

    def add(self, step: Step) -> None:
        self.current.steps.append(step)

    def branch(self, condition: ir.Value, first: Body, second: Body) -> list[ir.Value]:
        """What both arms yield alike needs no result."""
        if isinstance(condition, ir.Const):
            taken = first if condition.value else second
            self.current.steps += taken.steps
            return taken.yields
        pairs = list(zip(first.yields, second.yields, strict=True))
        if not (first.steps or second.steps):
            return [a if is_same(a, b) else self.op("select", condition, a, b) for a, b in pairs]
        first.yields, second.yields = [], []
        self.add(branch := Branch(condition, first, second))
        return [a if is_same(a, b) else branch.add_result(a, b) for a, b in pairs]

    @contextmanager
    def only_if(self, condition: ir.Value) -> Iterator[None]:
        with self.inside(Body()) as body:
            yield
        self.branch(condition, body, Body())

    @contextmanager
    def repeat(self, start: ir.Value, stop: ir.Value | None, step: int = 1) -> Iterator[Repeat]:
        loop = Repeat(start, stop, step)
        with self.inside(loop.body):
            yield loop
        self.add(loop)

    def rounds(self, start: ir.Value, stop: ir.Value, step: int) -> ir.Value:
        """The length of that range."""
        low, high = (self.cast(end, I64) for end in ((start, stop) if step > 0 else (stop, start)))
        span = self.op("add", self.op("sub", high, low), index(abs(step) - 1))
        return self.op("max", self.op("floordiv", span, index(abs(step))), index(0))

    def at(
        self, base: ir.Value, offset: ir.Value, place: ir.Value, count: ir.Value, size: int
    ) -> list[ir.Value]:
        """The address of one of so many neighbouring elements."""
        return ir.Address(base, offset, [place], [count], [index(size)], ()).flatten()


def _as_statements(body: Body) -> list[Any]:
    return body.steps


def within_bounds(element: ir.Type, region: int = 0) -> ir.Access:
    """For an address that `TreeBuilder.at` gives."""
    return ir.Access(element, 1, None, proven=frozenset([0]), region=region)


class Copier:
    def __init__(
        self, builder: TreeBuilder, outer: Callable[[ir.Value], ir.Value] = lambda value: value
    ) -> None:
        """`outer` gives what stands for a value that is defined outside of what is copied."""
        self.builder, self._outer = builder, outer
        self.values: dict[ir.Value, ir.Value] = {}

    def value(self, value: ir.Value) -> ir.Value:
        if isinstance(value, ir.Const):
            return value
        return self.values.get(value) or self._outer(value)

    def all(self, values: Iterable[ir.Value]) -> list[ir.Value]:
        return [*map(self.value, values)]

    def define(self, old: Sequence[ir.Value], new: Sequence[ir.Value]) -> None:
        self.values.update(zip(old, new, strict=True))

    def body(self, body: Body) -> list[ir.Value]:
        """Copy its steps to where the builder is, and give what it yields."""
        for step in body.steps:
            self.step(step)
        return self.all(body.yields)

    def step(self, step: Step) -> None:
        if isinstance(step, ir.Op):
            self.op(step)
        elif isinstance(step, Branch):
            self.branch(step)
        else:
            self.repeat(step)

    def op(self, op: ir.Op) -> None:
        builder, args = self.builder, self.all(op.args)
        builder.exact, builder.where = op.exact, op.where
        if op.name in ir.PURE:
            self.values[op.result] = builder.op(op.name, *args, type=op.result.type, info=op.info)
        else:
            types = [result.type for result in op.results]
            self.define(op.results, builder.emit(op.name, args, types, op.info))

    def branch(self, branch: Branch) -> None:
        arms = Body(), Body()
        for arm, copy in zip(branch.arms, arms, strict=True):
            with self.builder.inside(copy):
                copy.yields = self.body(arm)
        self.define(branch.results, self.builder.branch(self.value(branch.condition), *arms))

    def repeat(self, loop: Repeat) -> Repeat:
        start, stop = self.value(loop.start), loop.stop and self.value(loop.stop)
        inits = self.all(loop.inits)
        with self.builder.repeat(start, stop, loop.step) as copy:
            self.define([loop.counter, *loop.params], [copy.counter, *map(copy.carry, inits)])
            copy.body.yields = self.body(loop.body)
            copy.leaves = loop.leaves and self.value(loop.leaves)
        self.define(results(loop), results(copy))
        return copy
