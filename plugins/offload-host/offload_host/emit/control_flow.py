"""Control flow for a vector of work-items, with masks. Code only runs while some lane is on."""

import functools
from collections.abc import Callable, Iterator, Sequence

from offload_compiler import ir
from offload_compiler.analysis.divergence import VARYING
from offload_compiler.ir.types import I32
from offload_compiler.llvm.arithmetic import register_type
from offload_compiler.llvm.builder import Operand, Variable
from offload_compiler.llvm.scalar import is_done
from offload_host.emit import checks
from offload_host.emit.tallies import Tally
from offload_host.emit.vectors import Vectors
from offload_host.plan.tallies import counts_rounds


class ControlFlow:
    def __init__(self, vectors: Vectors, lower_op: Callable[[ir.Op], None]) -> None:
        self._vectors, self._b, self._lower_op = vectors, vectors.b, lower_op
        self._slots, self._ends = vectors.scalar.slots, vectors.scalar.ends
        self._tallies: dict[ir.Value, Tally] = {}
        self._arrived: dict[ir.Block, Variable] = {}

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        waiting: list[ir.Op] = []
        for statement in statements:
            if isinstance(statement, ir.Op) and statement.name in ir.PURE:
                waiting.append(statement)
                continue
            test = checks.high_bits_test(self._vectors, statement)
            source = test and test.args[0].source
            while waiting and (test is None or source in waiting):
                self._lower_op(waiting.pop(0))
            if test is not None and isinstance(statement, ir.Op):
                checks.check_high_bits(self._vectors, statement, test, waiting, self._lower_op)
                waiting.clear()
            elif isinstance(statement, ir.Op):
                self._lower_op(statement)
            elif isinstance(statement, ir.Jump):
                self._jump(statement)
            elif isinstance(statement, ir.Block):
                self._block(statement)
            else:
                self._loop(statement)
        for op in waiting:
            self._lower_op(op)

    def _declare(self, values: Sequence[ir.Value]) -> None:
        v = self._vectors
        for value in values:
            lanes = v.width if v.lanes.stride(value) is VARYING else 0
            self._slots[value] = self._b.variable(register_type(value.type).times(lanes))

    def _assign(
        self, targets: Sequence[ir.Value], sources: Sequence[ir.Value], only: Operand | None = None
    ) -> None:
        v = self._vectors
        for target, source in zip(targets, sources, strict=True):
            if target in self._tallies:
                continue
            slot = self._slots[target]
            value = v.vector(source) if slot.type.lanes else v.operand(source)
            if only is not None and slot.type.lanes:
                value = self._b.select(only, value, self._b.get(slot))
            self._b.set(slot, value)

    def _block(self, block: ir.Block) -> None:
        v = self._vectors
        b, mask = self._b, v.mask
        self._ends[block] = b.label()
        self._declare(block.results)
        if block in v.lanes.gathering:
            for result in block.results:
                b.set(self._slots[result], 0)
        if loses_lanes := v.lanes.loses_lanes(block):
            self._arrived[block] = v.masks.variable()
            b.set(self._arrived[block], 0)
        self.statements(block.body)
        b.start(self._ends[block])
        v.mask = v.masks.get(self._arrived[block]) if loses_lanes else mask
        if loses_lanes and block in v.lanes.gathering:
            self._resume_if_empty(block)
        for result in block.results:
            if result in self._tallies:
                self._tallies[result].settle()
        self._fetch(block.results)

    def _jump(self, jump: ir.Jump) -> None:
        v = self._vectors
        if jump.when is None:
            self._leave(jump)
            return
        b, varying = self._b, []
        for reason, holds in _alternatives(jump.when, holds=True):
            condition = v.operand(reason) if holds else b.invert(v.operand(reason))
            if v.lanes.is_uniform(reason):
                with b.when(condition):
                    self._leave(jump)
            else:
                varying.append(condition)
        if varying:
            condition = functools.reduce(functools.partial(b.binary, "or"), varying)
            leaving, staying = v.masks.split(v.mask, condition)
            self._arrive(jump, leaving)
            v.mask = staying
            self._resume_if_empty(jump)

    def _loop(self, loop: ir.Loop) -> None:
        v, b, head = self._vectors, self._b, self._b.label()
        remaining = v.masks.variable() if v.lanes.loses_lanes(loop) else None
        self._declare(loop.params)
        self._assign(loop.params, loop.inits)
        if isinstance(loop, ir.For):
            self._declare([loop.counter])
            self._assign([loop.counter], [loop.start])
        tallies = self._start_tallies(loop)
        if remaining:
            v.masks.set(remaining, v.mask)
        b.start(head)
        self._fetch(loop.params)
        v.mask = v.masks.get(remaining) if remaining else v.mask
        if isinstance(loop, ir.For):
            self._test(loop)
        self.statements(loop.body)
        if loop.nexts is not None:
            self._assign(loop.params, loop.nexts)  # lanes that left took their results with them
            if isinstance(loop, ir.For):
                b.set(
                    self._slots[loop.counter],
                    b.binary("add", v.operand(loop.counter), loop.step),
                )
            if remaining:
                v.masks.set(remaining, v.mask)
            for tally in tallies:
                tally.count()
            b.branch(head)

    def _test(self, loop: ir.For) -> None:
        v, b, ends = self._vectors, self._b, (loop.counter, loop.stop)
        self._fetch([loop.counter])
        if v.lanes.is_uniform(loop.done):
            counter, stop = map(v.operand, ends)
        else:
            low, high = v.ranges.with_last(loop)
            fits = I32.min <= low and high <= I32.max and v.ranges.fits(loop.stop, I32)
            counter, stop = map(v.narrowed if fits else v.vector, ends)
        v.values[loop.done] = is_done(b, loop, counter, stop)

    def _fetch(self, values: Sequence[ir.Value]) -> None:
        self._vectors.values.update((value, self._b.get(self._slots[value])) for value in values)

    def _start_tallies(self, loop: ir.Loop) -> list[Tally]:
        """Results that say how many rounds a lane ran. Counting costs less than blending."""
        v = self._vectors
        jumps = [s for s in ir.walk(v.scalar.function.body.body) if isinstance(s, ir.Jump)]
        b, tallies = self._b, []
        for block in (block for block in self._ends if block in v.lanes.gathering):
            arrivals = [jump for jump in jumps if jump.target is block]
            for position, result in enumerate(block.results if loop in block.body else ()):
                slot, first = self._slots[result], counts_rounds(loop, arrivals, position)
                if first is not None and slot.type.lanes:
                    b.set(slot, b.resize(v.vector(first), slot.type))
                    self._tallies[result] = Tally(v, slot)
                    tallies.append(self._tallies[result])
        return tallies

    def _leave(self, jump: ir.Jump) -> None:
        """All the lanes that are on take the jump. Go on with those that wait nearest."""
        v = self._vectors
        self._arrive(jump, v.mask)
        is_partial = jump in v.lanes.partial
        self._b.branch(self._ends[v.lanes.waiting_at[jump][-1] if is_partial else jump.target])

    def _arrive(self, jump: ir.Jump, mask: Operand | None) -> None:
        v = self._vectors
        target = jump.target
        self._assign(target.results, jump.args, mask if target in v.lanes.gathering else None)
        if (arrived := self._arrived.get(target)) is not None:
            v.masks.add_to(arrived, mask)

    def _resume_if_empty(self, at: ir.Statement) -> None:
        v = self._vectors
        nearest = v.lanes.waiting_at[at][-1]
        self._b.branch_if(self._b.invert(v.any(v.active())), self._ends[nearest])


def _alternatives(condition: ir.Value, *, holds: bool) -> Iterator[tuple[ir.Value, bool]]:
    """Its parts, any of which is enough, so that a uniform one can be a plain branch."""
    op = condition.source
    if op is not None and op.name == "not":
        yield from _alternatives(op.args[0], holds=not holds)
    elif op is not None and op.name == ("or" if holds else "and"):
        for arg in op.args:
            yield from _alternatives(arg, holds=holds)
    else:
        yield condition, holds
