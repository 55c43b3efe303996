"""In scalar code, run neighbouring rounds of a loop in the lanes of a vector.

    for j in range(n):             for first in range(0, n, 8):
        if x[j] > 0:                   j = first + round_lane
            y[j] = x[j] + k            if x[j] > 0:
                                           if in_any_round(overflows(x[j] + k)): those 8 one by one
                                           y[j] = x[j] + k

The last vector is masked. Sums that may be reordered get a part in each lane. A vector gives up,
before its first store, where a check would fail or an index must wrap, and so does a loop whose
arrays lie so that a round may depend on an earlier one. The loop as it was then runs those rounds,
so a fault comes from the same line and leaves the same memory.
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.loops import RARE, most_rounds
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.ir.types import BOOL, GLOBAL, I32, I64, PRIVATE, U64
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter
from offload_host.passes.narrow import narrow_vectors
from offload_host.passes.round_addresses import RoundAddresses
from offload_host.plan.atomics import identity
from offload_host.plan.rounds import EACH_ROUND, VectorLoop, vector_loops
from offload_host.plan.variant import WIDEST, Schedule


def vectorise_loops(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    found = vector_loops(kernel) if schedule.lanes == 1 and schedule.along else {}
    chosen = {loop: v for loop, v in found.items() if schedule.along > 1 or v.is_beyond_llvm()}
    if not chosen:
        return kernel
    return narrow_vectors(remove_dead_code(_Splitter(chosen, schedule).kernel(kernel)), schedule)


class _Splitter(Rewriter):
    def __init__(self, chosen: dict[ir.Loop, VectorLoop], schedule: Schedule) -> None:
        super().__init__()
        self._chosen, self._schedule = chosen, schedule
        direct = (each for loop in chosen for each in loop.body if isinstance(each, ir.Op))
        self._loads = {op for op in direct if op.name == "load"}

    def op(self, op: ir.Op) -> None:
        if op in self._loads:  # so that LLVM neither vectorises nor unrolls what is left
            self.annotated(op, op.access._replace(hint=RARE))
        else:
            super().op(op)

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if not isinstance(loop, ir.For) or loop not in self._chosen:
            super().loop(loop, inits)
            return
        b, vectors = self.builder, _Vectors(self, self._chosen[loop], self._schedule)
        if vectors.runs_all:
            _, *carried = vectors.run(vectors.start, inits)
            self._leave_if_done(loop, vectors.end, carried, ir.Const(BOOL, True))
            return
        with b.loop([vectors.start, *inits]) as again:
            first, *carried = vectors.run(vectors.bounded(again.params[0]), again.params[1:])
            left = b.cast(b.op("sub", vectors.end, first), U64)
            count = b.cast(b.op("min", left, ir.Const(U64, vectors.width)), first.type)
            limit = vectors.bounded(b.op("add", first, count))
            with b.block() as passed, b.counted(vectors.bounded(first), limit, 1, carried) as copy:
                self.define([loop.counter, *loop.params], [copy.counter, *copy.params])
                b.jump(passed, copy.params, copy.done)
                self.statements([s for s in loop.body if s is not loop.exit])
                copy.nexts = self.all(loop.nexts or ()) if b.reachable else None
            passed.results = [ir.Value(param.type) for param in loop.params]
            is_done = b.op("ge", limit, vectors.end, type=BOOL)
            self._leave_if_done(loop, limit, passed.results, is_done)
            again.nexts = [limit, *passed.results] if b.reachable else None

    def _leave_if_done(
        self, loop: ir.For, counter: ir.Value, carried: Sequence[ir.Value], done: ir.Value
    ) -> None:
        self.define(ir.outputs(loop), [counter, done, *carried])
        self.statements(loop.header)


class _Vectors(Rewriter):
    """Builds the vectors of one loop, in the function that `outer` is building."""

    def __init__(self, outer: Rewriter, plan: VectorLoop, schedule: Schedule) -> None:
        super().__init__()
        b, rounds = outer.builder, plan.rounds
        self.builder, self._outer, self._plan, self._rounds = b, outer, plan, rounds
        self._loop, ranges = rounds.loop, ranges_of(rounds.kernel)
        self._bounds = ir.Bounds(*ranges.with_last(rounds.loop))
        self.width = _width(plan, schedule)
        self.start, stop = outer.all([rounds.loop.start, rounds.loop.stop])
        self.end = b.op("max", self.start, stop)
        self._addresses = RoundAddresses(b, rounds, outer.value)
        self._is_safe = self._addresses.are_independent(
            plan.pairs, self.width, self.start, self.end
        )
        sizes = (op.element.size for op in rounds.accesses if op.name != "locate")
        self._masks_the_last = schedule.level.has_masks or (
            schedule.level.has_gathers and min(sizes, default=4) >= 4
        )
        may_fail = any(map(rounds.may_fail, rounds.operations))
        may_give_up = may_fail or plan.pairs or any(map(rounds.doubtful_axes, rounds.accesses))
        self._short = {link for each in plan.short_sums() for link in each.links}
        most = I32.max // max((each.growth or 1 for each in plan.short_sums()), default=1)
        is_long = self._short and ranges.most_rounds(rounds.loop) > most
        self._most_rounds = most // self.width * self.width if is_long else None
        """Before the short parts must be added up."""
        self.runs_all = self._masks_the_last and not (may_give_up or is_long)
        self._lane: ir.Value
        self._way_out: tuple[ir.Block, Sequence[ir.Value]]
        self._dead_end: tuple[ir.Block, Sequence[ir.Value]]

    def value(self, value: ir.Value) -> ir.Value:
        return self.values.get(value) or self._outer.value(value)

    def bounded(self, counter: ir.Value) -> ir.Value:
        return self.builder.op("assume", counter, info=self._bounds)

    def type(self, value: ir.Value) -> ir.Type:
        return I32 if value in self._short else value.type

    def run(self, first: ir.Value, carried: Sequence[ir.Value]) -> list[ir.Value]:
        """Gives the first round that has not run, and what is carried into it."""
        b, kinds = self.builder, [each.operator for each in self._plan.sums]
        (self._lane,) = b.emit("round_lane", [], [I64], self.width)
        types = [*map(self.type, self._loop.params)]
        parts: Sequence[ir.Value] = [*map(b.const, types, map(identity, kinds, types))]
        with b.block() as ended:
            b.jump(ended, [first, *parts], b.op("not", self._is_safe))
            reached, *parts = self._whole_vectors(ended, first, parts)
            if self._masks_the_last:
                # It is the last unless none is left, or the short parts are full.
                left = b.op("sub", b.op("sub", self.end, reached), ir.Const(I64, 1))
                is_other = b.op("ge", b.cast(left, U64), ir.Const(U64, self.width - 1), type=BOOL)
                b.jump(ended, [reached, *parts], is_other)
                reached, parts = self.end, self._round(ended, reached, parts, is_whole=False)
            b.jump(ended, [reached, *parts])
        ended.results = [ir.Value(type) for type in (first.type, *types)]
        b.exact, totals = False, [ended.results[0]]
        for kind, value, part in zip(kinds, carried, ended.results[1:], strict=True):
            (whole,) = b.emit("across", [part], [part.type], kind)
            totals.append(b.op(kind, value, b.cast(whole, value.type)))
        return totals

    def _whole_vectors(
        self, ended: ir.Block, first: ir.Value, parts: Sequence[ir.Value]
    ) -> list[ir.Value]:
        b = self.builder
        length = b.op("and", b.op("sub", self.end, first), ir.Const(I64, -self.width))
        if self._most_rounds:  # with room for the last vector
            most = ir.Const(U64, self._most_rounds - self.width)
            length = b.cast(b.op("min", b.cast(length, U64), most), I64)
        stop = self.bounded(b.op("add", first, length))
        with b.block() as whole, b.counted(first, stop, self.width, parts) as each:
            b.jump(whole, each.params, each.done)
            each.nexts = list(self._round(ended, each.counter, each.params, is_whole=True))
        whole.results = [ir.Value(part.type) for part in parts]
        return [stop, *whole.results]

    def _round(
        self, ended: ir.Block, first: ir.Value, parts: Sequence[ir.Value], *, is_whole: bool
    ) -> Sequence[ir.Value]:
        b, loop, one = self.builder, self._loop, ir.Const(I64, 1)
        self._way_out = ended, [first, *parts]
        beyond = b.op("add", first, ir.Const(I64, self.width)) if is_whole else self.end
        for is_bad in self._addresses.foreseen_faults(first, b.op("sub", beyond, one)):
            b.jump(*self._way_out, is_bad)
        with b.block() as done:
            self._dead_end = done, parts
            if not is_whole:
                sides = (b.cast(v, I32) for v in (self._lane, b.op("sub", self.end, first)))
                b.jump(done, parts, b.op("ge", *sides, type=BOOL))
            self.define([loop.counter, *loop.params], [b.op("add", first, self._lane), *parts])
            self.statements([s for s in loop.body if s is not loop.exit])
            b.jump(done, self.all(loop.nexts or ()) if b.reachable else ())
        self.blocks[done], results = done, [ir.Value(part.type) for part in parts]
        self.close_block(done, results)
        return self.all(results)

    def op(self, op: ir.Op) -> None:
        b = self.builder
        if op.results and op.result in self._rounds.cycles:
            self.values[op.result] = self._lane
        elif op.name in ("add", "sub") and op.result in self._short:
            self.values[op.result] = b.op(op.name, *(b.cast(v, I32) for v in self.all(op.args)))
        elif op.name == "unpredictable":
            self.values[op.result] = self.value(op.args[0])
        elif op.name == "require":
            self._give_up_if(b.op("not", self.value(op.args[0])))
        elif op.name == "check":
            self._give_up_if(self.value(op.args[0]))
            if isinstance(op.args[0], ir.Const):  # nothing follows, but the block needs an end
                b.jump(*self._dead_end)
        elif op.name == "load_if":
            with b.block() as skipped:
                unwanted = b.op("not", self.value(op.args[-1]))
                b.jump(skipped, [b.const(op.result.type, 0)], unwanted)
                b.jump(skipped, self._access(op, "load", []))
            skipped.results = [ir.Value(op.result.type)]
            self.define(op.results, skipped.results)
        elif op.name in ir.ACCESSES:
            operands = self.all(ir.Address.of(op).operands)
            self.define(op.results, self._access(op, op.name, operands))
        else:
            super().op(op)

    def _access(self, op: ir.Op, name: str, operands: list[ir.Value]) -> Sequence[ir.Value]:
        b, at, rounds = self.builder, ir.Address.of(op), self._rounds
        base, offset, indices = self.value(at.base), self.value(at.offset), self.all(at.indices)
        extents, doubtful = self.all(at.extents), rounds.doubtful_axes(op)
        for axis in doubtful:
            if rounds.stride(at.indices[axis]) == 0:
                indices[axis] = self._addresses.wrapped(indices[axis], extents[axis])
            if not rounds.is_foreseen(op, axis):
                self._give_up_if(self._addresses.is_outside(op, indices[axis], extents[axis]))
        base = b.cast(base, GLOBAL) if base.type is PRIVATE else base  # the lanes share it
        axes = frozenset(range(op.access.rank))
        hint = EACH_ROUND if name == "atomic" else ""
        access = op.access._replace(site=None, proven=axes, proven_if_idle=frozenset(), hint=hint)
        args = [base, offset, *indices, *extents, *self.all(at.strides), *operands]
        return b.emit(name, args, [result.type for result in op.results], access)

    def _give_up_if(self, holds: ir.Value) -> None:
        if not isinstance(holds, ir.Const) or holds.value:
            self.builder.jump(*self._way_out, self.builder.emit("in_any_round", [holds], [BOOL])[0])


def _width(plan: VectorLoop, schedule: Schedule) -> int:
    rounds = plan.rounds
    if rounds.cycles:
        return max(rounds.cycles.values())
    registers = schedule.along * (2 if plan.sums else 1)  # a sum waits for its last term
    most = most_rounds(rounds.loop, ranges_of(rounds.kernel)) or 1
    wanted = registers * schedule.level.vector_bits // plan.usual_bits()
    return min(wanted, WIDEST, 1 << (most - 1).bit_length())
