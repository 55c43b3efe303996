"""Compute a map's elements where they are read, so that its array needs no memory.

    %y = allocate %bytes, 0                       reduce %j from 0 to %n with (%s) = (0.0):
    map %i from 0 to %n:                            %1 = neg (load %x[%j])
      store %y[%i], neg (load %x[%i])               again(add %s, %1)
    reduce %j from 0 to %n with (%s) = (0.0):
      again(add %s, (load %y[%j]))

`planning.py` says when. A small array of a known size is left alone: it becomes registers.
"""

from collections.abc import Hashable, Sequence

from offload_compiler import ir
from offload_compiler.ir.array_loops import MAP, REDUCE
from offload_compiler.ir.types import BOOL, I64
from offload_compiler.lower.planning import Planner
from offload_compiler.lower.producers import Producer, producers_in
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter

_MOST_LEFT_ALONE = 64
_ZERO = ir.Const(I64, 0)


def fuse_maps(kernel: ir.Kernel) -> ir.Kernel:
    if not (producers := producers_in(kernel.function, MAP, longer_than=_MOST_LEFT_ALONE)):
        return kernel
    plan = Planner(kernel, producers)
    if not (plan.fused or plan.unread):
        return kernel
    return remove_dead_code(Fuser(plan).kernel(plan.kernel))


class Fuser(Rewriter):
    def __init__(self, plan: Planner) -> None:
        super().__init__()
        self.is_fusing = True
        self._schedule, self._unread = plan.schedule(), {producer.block for producer in plan.unread}
        self._dropped: set[ir.Statement] = {producer.block for producer in plan.fused}
        for producer in (*plan.fused, *plan.unread):
            self._dropped.update(producer.allocations, producer.stores)
        self._source_of = {load: producer for producer in plan.fused for load in producer.reads}
        self._at_hand: dict[Hashable, dict[ir.Op, ir.Value]] = {}
        """For a map and some indices: what each of its stores would have stored."""
        stored = (store.args[-1].source for producer in plan.fused for store in producer.stores)
        math = plan.kernel.math
        self._rounded = {op for op in stored if op and op.name == "mul" and math == "default"}
        """A running sum must not take these unrounded, since it could not from memory."""

    def block(self, block: ir.Block) -> None:
        if not (self.is_fusing and block in self._dropped):
            super().block(block)
        if self.is_fusing and block in self._unread:
            for loop in ir.loops(self.builder.statements[-1:]):
                if isinstance(loop, ir.For) and loop.role == MAP:
                    loop.role = REDUCE

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if not (self.is_fusing and isinstance(loop, ir.For) and loop in self._schedule):
            super().loop(loop, inits)
            return
        with self.copying(loop, inits) as copy:
            self.define(loop.params, copy.params)
            self.statements(loop.header)
            for producer, level, use in self._schedule[loop]:
                self._run(producer, level, self.value(use.indices[level]))
                if level == len(producer.axes) - 1 and self.builder.reachable:
                    key = _key(producer, self.all(use.indices))
                    self._at_hand[key] = self._element(producer)
            self.statements(loop.round)
            if self.builder.reachable and loop.nexts is not None:
                copy.nexts = self.all(loop.nexts)

    def op(self, op: ir.Op) -> None:
        if self.is_fusing and op in self._source_of:
            self._read(op, self._source_of[op])
        elif not (self.is_fusing and op in self._dropped):
            self.builder.exact |= op in self._rounded
            super().op(op)

    def _run(self, producer: Producer, level: int, index: ir.Value) -> None:
        """One round of an axis, but for the axes within it."""
        axis = producer.axes[level]
        self.values[axis.counter] = index
        self.statements(axis.round if axis is producer.axes[-1] else axis.round[:-1])

    def _element(self, producer: Producer) -> dict[ir.Op, ir.Value]:
        return {store: self.value(store.args[-1]) for store in producer.stores}

    def _read(self, load: ir.Op, producer: Producer) -> None:
        read, at = producer.reads[load], ir.Address.of(load)
        indices, extents = self.all(at.indices), self.all(at.extents)
        if load.access.site is not None:
            self._check(indices, extents, load.access.site)
        if (element := self._at_hand.get(_key(producer, read.indices(indices)))) is None:
            wrapped = [self._wrapped(*pair) for pair in zip(indices, extents, strict=True)]
            for level, index in enumerate(read.indices(wrapped)):
                self._run(producer, level, index)
            if not self.builder.reachable:
                return
            element = self._element(producer)
        self.values[load.result] = element[read.store]

    def _wrapped(self, index: ir.Value, extent: ir.Value) -> ir.Value:
        op = self.builder.op
        return op("select", op("lt", index, _ZERO, type=BOOL), op("add", index, extent), index)

    def _check(self, indices: Sequence[ir.Value], extents: Sequence[ir.Value], site: int) -> None:
        op = self.builder.op
        for index, extent in zip(indices, extents, strict=True):
            is_low = op("lt", self._wrapped(index, extent), _ZERO, type=BOOL)
            failed = op("or", is_low, op("ge", index, extent, type=BOOL))
            self.builder.check(failed, site, [*indices, *extents])


def _key(producer: Producer, indices: Sequence[ir.Value]) -> Hashable:
    return producer, *map(ir.key_of, indices)
