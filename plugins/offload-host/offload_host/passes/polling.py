"""Let a signal stop any long loop: each counts its work, and polls when enough has gathered.

A counted loop is strip-mined, so that its rounds stay free of calls and LLVM can vectorise them:

    for %j from 0 to %n:           loop with (%from) = (0):
      ...                            %to = min %n, (%from + STRIP)
                                     poll (%to - %from) * COST
                                     for %j from %from to %to: ...
                                     leave if %to >= %n
                                     again(%to)

One that takes a light step along an array ends about as soon as a call of NumPy on it would, so it
polls once, ahead, as does one of few rounds. Any other polls in each round. One that is sure to be
brief counts as part of what is around it.
"""

import itertools
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.cache import per_function, per_kernel
from offload_compiler.analysis.loops import is_rare, most_rounds
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.ir.types import BOOL, I32, I64
from offload_compiler.passes.rewrite import Rewriter
from offload_host.plan.lanes import lanes_of
from offload_host.plan.variant import Schedule

_LIGHT, _HEAVY, _BRIEF, _STRIP = 1 << 7, 1 << 10, 1 << 14, 1 << 22
"""Amounts of work, in the units of the table of operations."""
_FEW_ROUNDS = 1 << 12
_ROUNDS_IN_LIBRARY = 2
"""Its loops are for rare arguments, and take a few dozen rounds at most."""


def insert_polls(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    return _Poller(kernel, schedule).kernel(kernel) if _costs_of(kernel).long else kernel


def unpolled_cost(kernel: ir.Kernel) -> int:
    """The most work that a work-item does outside the loops that poll."""
    return _costs_of(kernel).total


class _Costs:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel = kernel
        self.long: dict[ir.Loop, int] = {}
        """The loops that must poll, with the cost of a round."""
        self.total = self._of(kernel.function.body.body)

    def _of(self, statements: Sequence[ir.Statement]) -> int:
        total = 0
        for statement in statements:
            if isinstance(statement, ir.Loop):
                total += self._of_loop(statement)
            elif isinstance(statement, ir.Block):
                total += self._of(statement.body)
            else:
                total += _cost(statement) if isinstance(statement, ir.Op) else 1
        return total

    def _of_loop(self, loop: ir.Loop) -> int:
        if is_rare(loop):  # it is one light pass over memory, which the loops around it have filled
            return 1
        cost, rounds = 1 + self._of(loop.body), most_rounds(loop, ranges_of(self._kernel))
        if rounds is not None and rounds * cost <= _BRIEF:
            return rounds * cost
        self.long[loop] = cost
        return 1


_costs_of = per_kernel(_Costs)


def _cost(op: ir.Op) -> int:
    return _cost_of_callee(op.callee) if op.name == "call" else ir.OPS[op.name].cost


@per_function
def _cost_of_callee(function: ir.Function) -> int:
    rounds = _ROUNDS_IN_LIBRARY if any(ir.loops([function.body])) else 1
    return rounds * sum(map(_cost, ir.operations([function.body])))


def _widened_from(value: ir.Value) -> Sequence[ir.Value]:
    return value.source.args if value.source and value.source.name == "cast" else ()


class _Poller(Rewriter):
    def __init__(self, kernel: ir.Kernel, schedule: Schedule) -> None:
        super().__init__()
        self._long, self._ranges = _costs_of(kernel).long, ranges_of(kernel)
        self._lanes = lanes_of(kernel) if schedule.lanes > 1 else None

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if (cost := self._long.get(loop)) is None:
            super().loop(loop, inits)
        elif isinstance(loop, ir.For) and self._ends_soon(loop, cost):
            op, (start, stop) = self.builder.op, self.all([loop.start, loop.stop])
            length = self.builder.cast(op("sub", op("max", start, stop), start), I64)
            self.builder.emit("poll", [op("mul", length, ir.Const(I64, cost))])
            super().loop(loop, inits)
        elif isinstance(loop, ir.For) and self._can_strip(loop):
            self._strip_mine(loop, inits, cost)
        else:
            header = loop.header if isinstance(loop, ir.For) else []
            with self.copying(loop, inits) as copy:
                self.define(loop.params, copy.params)
                self.statements(header)
                self.builder.emit("poll", [ir.Const(I64, cost)])
                self.statements(loop.body[len(header) :])
                if self.builder.reachable and loop.nexts is not None:
                    copy.nexts = self.all(loop.nexts)

    def _ends_soon(self, loop: ir.For, cost: int) -> bool:
        lanes, ends = self._lanes, (loop.start, loop.stop)
        if loop.step != 1 or any(inner in self._long for inner in ir.loops(loop.body)):
            return False
        if lanes is not None and not all(map(lanes.is_uniform, ends)):
            return False
        is_one_strip = self._ranges.most_rounds(loop) <= min(_STRIP // cost, _FEW_ROUNDS)
        return is_one_strip or (cost <= _LIGHT and self._steps_along_an_array(loop))

    def _steps_along_an_array(self, loop: ir.For) -> bool:
        """In every round, and in bounds."""
        for op in itertools.takewhile(lambda s: isinstance(s, ir.Op), loop.round):
            if isinstance(op, ir.Op) and op.name in ir.ACCESSES:
                at = ir.Address.of(op)
                for axis, (index, extent) in enumerate(zip(at.indices, at.extents, strict=True)):
                    is_counter = loop.counter in (index, *_widened_from(index))
                    is_short = self._ranges.fits(extent, I32)
                    if is_counter and is_short and self._ranges.is_in_bounds(op, axis):
                        return True
        return False

    def _can_strip(self, loop: ir.For) -> bool:
        """Not where a round already costs far more than a poll, and LLVM would gain nothing."""
        if self._long[loop] > _HEAVY or any(map(self._is_slow, ir.operations(loop.body))):
            return False
        if any(inner in self._long for inner in ir.loops(loop.body)):
            return False
        if loop.nexts is None or _STRIP * abs(loop.step) > loop.counter.type.max:
            return False
        lanes = self._lanes
        return lanes is None or (
            lanes.is_uniform(loop.start) and not any(s in lanes.partial for s in loop.body)
        )

    def _is_slow(self, op: ir.Op) -> bool:
        axes = range(op.access.rank) if op.name in ir.ACCESSES else ()
        return op.name in ir.SERIAL or not all(self._ranges.is_in_bounds(op, axis) for axis in axes)

    def _strip_mine(self, loop: ir.For, inits: Sequence[ir.Value], cost: int) -> None:
        builder, op, type = self.builder, self.builder.op, loop.counter.type
        nearer, farther, is_past = ("min", "max", "ge") if loop.step > 0 else ("max", "min", "le")
        span, stop = max(_STRIP // cost, 1) * loop.step, self.value(loop.stop)
        low, high = self._ranges.with_last(loop)
        with builder.loop([self.value(loop.start), *inits]) as strips:
            unwrapped = first = op("assume", strips.params[0], info=ir.Bounds(low, high))
            if not type.min <= (high if span > 0 else low) + span <= type.max:
                unwrapped = op(
                    nearer, first, ir.Const(type, (type.max if span > 0 else type.min) - span)
                )
            limit = op(nearer, op("add", unwrapped, ir.Const(type, span)), stop)
            length = builder.cast(op("sub", op(farther, limit, first), first), I64)
            weight = max(cost // abs(loop.step), 1) * (1 if span > 0 else -1)
            builder.emit("poll", [op("mul", length, ir.Const(I64, weight))])
            with builder.block() as strip:
                ending = self._strip(loop, first, limit, strips.params[1:], strip)
            strip.results = [ir.Value(value.type) for value in ending]
            # The original header runs once, when the last strip has ended.
            self.define(ending, strip.results)
            self.values[loop.done] = op(is_past, limit, stop, type=BOOL)
            self.statements(loop.header)
            strips.nexts = [limit, *self.all(loop.params)]

    def _strip(
        self,
        loop: ir.For,
        first: ir.Value,
        limit: ir.Value,
        inits: Sequence[ir.Value],
        end: ir.Block,
    ) -> list[ir.Value]:
        """Returns the values of the original that the strip hands on."""
        is_read = any(loop.counter in ir.inputs(statement) for statement in loop.header)
        ending = [*loop.params, *[loop.counter] * is_read]
        with self.builder.counted(first, limit, loop.step, inits) as copy:
            self.define([loop.counter, *loop.params], [copy.counter, *copy.params])
            self.builder.jump(end, self.all(ending), copy.done)
            self.statements([*loop.header[:-1], *loop.round])
            if self.builder.reachable and loop.nexts is not None:
                copy.nexts = self.all(loop.nexts)
        return ending
