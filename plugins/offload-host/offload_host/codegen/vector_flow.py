"""Control flow for a vector of work-items, with masks. Code only runs while some lane is on.

A value whose stride is known is held as a scalar, that of lane 0; a varying one as a vector.
"""

import functools
from collections.abc import Iterator, Sequence

from offload_compiler import ir
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.arithmetic import register_type
from offload_compiler.llvm.builder import Operand, Variable, constant, constants
from offload_compiler.passes.divergence import VARYING
from offload_host.codegen.counted import counts_rounds
from offload_host.codegen.lanes import Lanes
from offload_host.codegen.masks import Masks
from offload_host.codegen.work_item import Position, WorkItemLowering
from offload_host.codegen.workspace import Workspace


class VectorFlow(WorkItemLowering):
    def __init__(
        self,
        workspace: Workspace,
        kernel: ir.Kernel,
        position: Position,
        lanes: Lanes,
        mask: Operand | None,
    ) -> None:
        super().__init__(workspace, kernel, position)
        self.lanes = lanes
        self.width = workspace.lanes
        self.mask = mask
        """None while all lanes are known to be on."""
        self._masks = Masks(self.b, self.width, workspace.mask_bits, workspace.level.vector_bits)
        self._tallied: set[ir.Value] = set()
        self._arrived: dict[ir.Block, Variable] = {}

    # Vectors and masks

    def vector(self, value: ir.Value) -> Operand:
        operand, stride = self.operand(value), self.lanes.stride(value)
        return operand if stride is VARYING else self.spread(operand, stride)

    def spread(self, first: Operand, stride: int) -> Operand:
        vector = self.b.splat(first, self.width)
        steps = constants(first.type, range(0, stride * self.width, stride)) if stride else None
        return vector if steps is None else self.b.binary("add", vector, steps)

    def active(self) -> Operand:
        return self.mask or constant(llvm.I1.times(self.width), 1)

    def among_active(self, condition: Operand) -> Operand:
        return condition if self.mask is None else self._masks.split(self.mask, condition)[0]

    def bits(self, mask: Operand) -> Operand:
        return self.b.reinterpret(mask, llvm.integer(self.width))

    def any(self, mask: Operand) -> Operand:
        return self._masks.any(mask)

    # Control flow

    def declare(self, values: Sequence[ir.Value]) -> None:
        for value in values:
            lanes = self.width if self.lanes.stride(value) is VARYING else 0
            self.slots[value] = self.b.variable(register_type(value.type).times(lanes))

    def assign(
        self, targets: Sequence[ir.Value], sources: Sequence[ir.Value], only: Operand | None = None
    ) -> None:
        for target, source in zip(targets, sources, strict=True):
            if target in self._tallied:
                continue
            slot = self.slots[target]
            value = self.vector(source) if slot.type.lanes else self.operand(source)
            if only is not None and slot.type.lanes:
                value = self.b.select(only, value, self.b.get(slot))
            self.b.set(slot, value)

    def block(self, block: ir.Block) -> None:
        b, mask = self.b, self.mask
        self.ends[block] = b.label()
        self.declare(block.results)
        if block in self.lanes.gathering:
            for result in block.results:
                b.set(self.slots[result], 0)
        if loses_lanes := self._loses_lanes(block):
            self._arrived[block] = self._masks.variable()
            b.set(self._arrived[block], 0)
        self.statements(block.body)
        b.start(self.ends[block])
        self.mask = self._masks.get(self._arrived[block]) if loses_lanes else mask
        if loses_lanes and block in self.lanes.gathering:
            self._resume_if_empty(block)
        self.fetch(block.results)

    def jump(self, jump: ir.Jump) -> None:
        if jump.when is None:
            self._leave(jump)
            return
        b, varying = self.b, []
        for reason, holds in _alternatives(jump.when, holds=True):
            condition = self.operand(reason) if holds else b.invert(self.operand(reason))
            if self.lanes.is_uniform(reason):
                with b.when(condition):
                    self._leave(jump)
            else:
                varying.append(condition)
        if varying:
            condition = functools.reduce(functools.partial(b.binary, "or"), varying)
            leaving, staying = self._masks.split(self.mask, condition)
            self._arrive(jump, leaving)
            self.mask = staying
            self._resume_if_empty(jump)

    def loop(self, loop: ir.Loop) -> None:
        self.spend_ahead(loop)
        b, head = self.b, self.b.label()
        remaining = self._masks.variable() if self._loses_lanes(loop) else None
        self.declare(loop.params)
        self.assign(loop.params, loop.inits)
        tallies = self._start_tallies(loop)
        if remaining:
            self._masks.set(remaining, self.mask)
        b.start(head)
        self.fetch(loop.params)
        self.mask = self._masks.get(remaining) if remaining else self.mask
        self.enter_loop(loop)
        self.statements(loop.body)
        if loop.nexts is not None:
            self.assign(loop.params, loop.nexts)  # lanes that left took their results with them
            if remaining:
                self._masks.set(remaining, self.mask)
            for slot in tallies:
                minus_one = b.resize(self._masks.twin(self.active()), slot.type, signed=True)
                b.set(slot, b.binary("sub", b.get(slot), minus_one))
            b.branch(head)

    def _start_tallies(self, loop: ir.Loop) -> list[Variable]:
        """Results that say how many rounds a lane ran. Counting costs less than blending."""
        jumps = [s for s in ir.walk(self.function.body.body) if isinstance(s, ir.Jump)]
        b, slots = self.b, []
        for block in (block for block in self.ends if block in self.lanes.gathering):
            arrivals = [jump for jump in jumps if jump.target is block]
            for position, result in enumerate(block.results if loop in block.body else ()):
                slot, first = self.slots[result], counts_rounds(loop, arrivals, position)
                if first is not None and slot.type.lanes:
                    b.set(slot, b.resize(self.vector(first), slot.type))
                    self._tallied.add(result)
                    slots.append(slot)
        return slots

    def _leave(self, jump: ir.Jump) -> None:
        """All the lanes that are on take the jump. Go on with those that wait nearest."""
        self._arrive(jump, self.mask)
        is_partial = jump in self.lanes.partial
        self.b.branch(self.ends[self.lanes.waiting_at[jump][-1] if is_partial else jump.target])

    def _arrive(self, jump: ir.Jump, mask: Operand | None) -> None:
        target = jump.target
        self.assign(target.results, jump.args, mask if target in self.lanes.gathering else None)
        if (arrived := self._arrived.get(target)) is not None:
            self._masks.add_to(arrived, mask)

    def _resume_if_empty(self, at: ir.Statement) -> None:
        nearest = self.lanes.waiting_at[at][-1]
        self.b.branch_if(self.b.invert(self.any(self.active())), self.ends[nearest])

    def _loses_lanes(self, construct: ir.Block | ir.Loop) -> bool:
        inside = set(ir.walk([construct]))
        return any(jump in inside and jump.target not in inside for jump in self.lanes.partial)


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
