"""Compute an assignment's value straight into its target, where that changes no result.

    %y = allocate %bytes, 0                     if %out and %x overlap in no way that matters:
    map %i from 0 to %n:                          assign %j from 0 to %n:
      store %y[%i], neg (load %x[%i])               store %out[%j], neg (load %x[%j])
    assign %j from 0 to %n:                     else:
      store %out[%j], (load %y[%j])               as before

They may overlap where each element is read before it is written, as in `a[:-1] = a[1:]`.
"""

import functools
from collections import defaultdict
from collections.abc import Hashable, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.ir.array_loops import ASSIGN, MAP, axes_from, axis_in
from offload_compiler.ir.types import BOOL, I64
from offload_compiler.lower.aliasing import only_reads
from offload_compiler.lower.fusion import Fuser
from offload_compiler.lower.planning import Planner, Use
from offload_compiler.lower.producers import Producer, is_one, producers_in
from offload_compiler.passes.dead_code import remove_dead_code

_MOST_COPIED = 256
"""Elements, of a known number. They lie in a work-item's own storage, and need no test."""
_ZERO, _ONE, _TRUE = ir.Const(I64, 0), ir.Const(I64, 1), ir.Const(BOOL, True)


class _Hazard(NamedTuple):
    load: ir.Op
    store: ir.Op
    is_in_step: bool
    """Whether both are at the assignment's own indices."""
    within: tuple[ir.Block, ir.Block]
    """The map, and the assignment."""


def assign_in_place(kernel: ir.Kernel) -> ir.Kernel:
    if not (producers := producers_in(kernel.function, MAP, longer_than=_MOST_COPIED)):
        return kernel
    plan = _Planner(kernel, producers)
    return remove_dead_code(_Versioner(plan).kernel(plan.kernel)) if plan.fused else kernel


def _layout(access: ir.Op) -> list[tuple[ir.Value, ir.Value, ir.Value]]:
    """The index, the extent and the stride of each axis, but for those of length 1."""
    at = ir.Address.of(access)
    return [
        axis for axis in zip(at.indices, at.extents, at.strides, strict=True) if not is_one(axis[1])
    ]


def _view(access: ir.Op) -> list[ir.Value]:
    at = ir.Address.of(access)
    return [at.base, at.offset, *at.extents, *at.strides]


class _Planner(Planner):
    def __init__(self, kernel: ir.Kernel, producers: Sequence[Producer]) -> None:
        self.values: defaultdict[ir.Statement, list[Producer]] = defaultdict(list)
        """For each assignment, the maps that are fused into it, from the last to the first."""
        self.hazards: defaultdict[ir.Statement, dict[Hashable, _Hazard]] = defaultdict(dict)
        super().__init__(kernel, producers)
        self.unread = []

    def is_undisturbed(self, producer: Producer, uses: Sequence[Use]) -> bool:
        order = self.order
        if len({use.loops[:1] for use in uses}) != 1 or not uses[0].loops:
            return False
        axis = axis_in(block := order.parent[uses[0].loops[0]])
        if (
            axis is None
            or axis.role != ASSIGN
            or order.parent[block] is not order.parent[producer.block]
        ):
            return False
        assert isinstance(block, ir.Block)
        effects = [op for op in ir.operations([block]) if not only_reads(op)]
        between = order.end[producer.block], order.start[block]
        may_change = functools.partial(self.aliasing.may_change, producer.sources, *between)
        if any(op.name != "store" for op in effects) or self.may_alias(may_change):
            return False
        hazards = [
            _Hazard(
                load, store, self._is_in_step(producer, uses, load, store), (producer.block, block)
            )
            for load in producer.sources
            for store in effects
            if self.may_alias(functools.partial(self.aliasing.may_meet, load, store))
        ]
        views = (
            (v, each.within) for each in hazards for v in (*_view(each.load), *_view(each.store))
        )
        if not all(self.is_known_ahead(*pair) for pair in views):
            return False
        self.values[block].append(producer)
        for hazard in hazards:
            load, store = ((a.element, *map(order.number, _view(a))) for a in hazard[:2])
            if not (hazard.is_in_step and load == store):
                self.hazards[block][load, store, hazard.is_in_step] = hazard
        return True

    def is_known_ahead(self, value: ir.Value, within: Sequence[ir.Block]) -> bool:
        if not any(self.order.defines(block, value) for block in within):
            return True
        op = value.source
        return (
            op is not None
            and op.name in ir.PURE
            and all(self.is_known_ahead(a, within) for a in op.args)
        )

    def _is_in_step(
        self, producer: Producer, uses: Sequence[Use], load: ir.Op, store: ir.Op
    ) -> bool:
        use, first = uses[0], uses[0].loops[0]
        assert isinstance(first, ir.For)
        given = dict(zip((axis.counter for axis in producer.axes), use.indices, strict=True))
        counters = [axis.counter for axis in axes_from(first) if not is_one(axis.stop)]
        read = [given.get(index) for index, _, _ in _layout(load)]
        written = [index for index, _, _ in _layout(store)]
        return len(uses) == 1 and use.is_hoisted and read == written == counters


class _Versioner(Fuser):
    def __init__(self, plan: _Planner) -> None:
        super().__init__(plan)
        self._plan = plan

    def block(self, block: ir.Block) -> None:
        if not (self.is_fusing and (hazards := self._plan.hazards.get(block))):
            super().block(block)
            return
        builder = self.builder
        is_safe = self._all([self._is_harmless(hazard) for hazard in hazards.values()])
        with builder.block() as done:
            with builder.block() as overlapping:
                builder.jump(overlapping, when=builder.op("not", is_safe))
                if builder.reachable:
                    super().block(block)
                builder.jump(done)
            self.is_fusing = False
            for producer in reversed(self._plan.values[block]):
                self.statements([*producer.allocations, producer.block])
            self.statements([block])
            self.is_fusing = True
            builder.jump(done)

    def _all(self, conditions: Sequence[ir.Value]) -> ir.Value:
        return functools.reduce(functools.partial(self.builder.op, "and"), [_TRUE, *conditions])

    def _test(self, name: str, first: ir.Value, second: ir.Value) -> ir.Value:
        return self.builder.op(name, first, second, type=BOOL)

    def _ahead(self, value: ir.Value, hazard: _Hazard) -> ir.Value:
        if not any(self._plan.order.defines(block, value) for block in hazard.within):
            return self.value(value)
        op = value.source
        assert op is not None
        args = (self._ahead(arg, hazard) for arg in op.args)
        return self.builder.op(op.name, *args, type=value.type, info=op.info)

    def _is_harmless(self, hazard: _Hazard) -> ir.Value:
        op, test, accesses = self.builder.op, self._test, hazard[:2]
        bases = [self._ahead(access.args[0], hazard) for access in accesses]
        source, target = (self._ahead(access.args[1], hazard) for access in accesses)
        if bases[0] is not bases[1]:
            first, second = (self.builder.cast(base, I64) for base in bases)
            source, target = op("add", first, source), op("add", second, target)
        read, written = (
            [(self._ahead(n, hazard), self._ahead(s, hazard)) for _, n, s in _layout(access)]
            for access in accesses
        )
        sizes = [ir.Const(I64, access.element.size) for access in accesses]
        low, high = self._span(source, read, sizes[0])
        least, greatest = self._span(target, written, sizes[1])
        is_apart = op("or", test("le", high, least), test("le", greatest, low))
        if not (hazard.is_in_step and written and sizes[0].value <= sizes[1].value):
            return is_apart
        is_alike = self._all([test("eq", a[1], b[1]) for a, b in zip(read, written, strict=True)])
        # Where addresses rise by at least a step, the next read must lie past the last write.
        step = reach = written[-1][1]
        rises = [
            test("ge", step, sizes[1]),
            test("ge", op("add", source, step), op("add", target, sizes[1])),
        ]
        for extent, stride in reversed(written):
            rises.append(test("ge", stride, reach))
            reach = op("add", reach, op("mul", stride, op("sub", extent, _ONE)))
        is_ahead = op("or", test("eq", source, target), self._all(rises))
        return op("or", is_apart, op("and", is_alike, is_ahead))

    def _span(
        self, start: ir.Value, axes: Sequence[tuple[ir.Value, ir.Value]], size: ir.Value
    ) -> tuple[ir.Value, ir.Value]:
        """The lowest address, and that past the highest."""
        op, low, high = self.builder.op, start, start
        for extent, stride in axes:
            reach = op("mul", op("max", op("sub", extent, _ONE), _ZERO), stride)
            low, high = (
                op("add", low, op("min", reach, _ZERO)),
                op("add", high, op("max", reach, _ZERO)),
            )
        return low, op("add", high, size)
