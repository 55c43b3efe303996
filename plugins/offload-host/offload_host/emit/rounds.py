"""Lowers scalar code in which some loops run a vector of their rounds at a time."""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.divergence import VARYING
from offload_compiler.analysis.uses import names_in
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.scalar import index
from offload_host.emit.frame import Frame
from offload_host.emit.vector import VectorLowering
from offload_host.emit.vectors import Vectors
from offload_host.emit.work_item import Position, WorkItemLowering
from offload_host.plan.lanes import lanes_of
from offload_host.plan.rounds import EACH_ROUND


def scalar_lowering(
    frame: Frame, kernel: ir.Kernel, position: Position, restart: str = ""
) -> WorkItemLowering:
    kind = _RoundsLowering if "round_lane" in names_in(kernel.function) else WorkItemLowering
    return kind(frame, kernel, position, restart)


def _is_for_each_lane(op: ir.Op) -> bool:
    """Even where its arguments are the same in all."""
    is_update = op.name == "atomic" and op.access.hint == EACH_ROUND
    return is_update or op.name in ("across", "in_any_round")


class _RoundsLowering(WorkItemLowering):
    """Keeps the control flow that all lanes share, and hands the rest to the latest vector."""

    def __init__(self, frame: Frame, kernel: ir.Kernel, position: Position, restart: str) -> None:
        super().__init__(frame, kernel, position, restart)
        self._lanes, self._once = lanes_of(kernel), WorkItemLowering(frame, kernel, position)
        self._once.values, self._once.slots, self._once.ends = self.values, self.slots, self.ends
        self._vector: VectorLowering

    def op(self, op: ir.Op) -> None:
        if op.name == "round_lane":
            self._vector = VectorLowering(Vectors(self._once, op.number, None, ""))
            self.values[op.result] = index(0)
        elif _is_for_each_lane(op) or not all(map(self._lanes.is_uniform, op.args)):
            self._vector.op(op)
        else:
            super().op(op)

    def block(self, block: ir.Block) -> None:
        if block in self._lanes.gathering:
            self._vector.block(block)
        else:
            super().block(block)

    def type_of(self, value: ir.Value) -> llvm.Type:
        is_vector = self._lanes.stride(value) is VARYING
        return super().type_of(value).times(self._vector.vectors.width if is_vector else 0)

    def assign(self, targets: Sequence[ir.Value], sources: Sequence[ir.Value]) -> None:
        for target, source in zip(targets, sources, strict=True):
            slot = self.slots[target]
            read = self._vector.vectors.vector if slot.type.lanes else self.operand
            self.b.set(slot, read(source))
