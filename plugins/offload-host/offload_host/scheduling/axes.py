"""In which order a launch's axes walk through memory best."""

from offload_compiler import ir
from offload_compiler.analysis.divergence import VARYING, Divergence, Stride
from offload_compiler.ir.types import GLOBAL
from offload_compiler.passes.rewrite import Rewriter
from offload_host.plan.lanes import dense_axis
from offload_host.plan.profile import weighted_operations


def orders_of_axes(kernel: ir.Kernel) -> list[tuple[int, ...]]:
    """One for each axis that may be the innermost, the best first. `()` is the launch's own."""
    own = tuple(range(kernel.grid.rank))
    if kernel.grid.group is not None or len(own) == 1:
        return [()]
    distances = {axis: _distance(kernel, axis) for axis in own}
    if 2 * min(distances.values()) >= distances[own[-1]]:  # it is the likeliest to be long
        distances[own[-1]] = -1
    best = sorted(own, key=lambda axis: -distances[axis])
    orders = [(*(other for other in best if other != axis), axis) for axis in reversed(best)]
    return [() if order == own else order for order in orders]


def renumbered(kernel: ir.Kernel, axes: tuple[int, ...]) -> ir.Kernel:
    class Renumberer(Rewriter):
        def op(self, op: ir.Op) -> None:
            if op.name in ("global_id", "global_size"):
                place = axes.index(op.number)
                self.values[op.result] = self.builder.op(op.name, type=op.result.type, info=place)
            else:
                super().op(op)

    return Renumberer().kernel(kernel) if axes else kernel


def _distance(kernel: ir.Kernel, axis: int) -> int:
    """How far the accesses move in all when this id rises by one: 0 for the next element."""

    def seed(steps: Divergence, op: ir.Op) -> Stride:
        return int(op.info == axis) if op.name in ir.POSITIONS else steps.derive(op)

    steps, total = Divergence(kernel.function, seed), 0
    for op, weight in weighted_operations(kernel):
        if op.name in ir.ACCESSES and op.name != "locate" and op.args[0].type is GLOBAL:
            total += weight * _reach(op, steps) * (1 + (op.name != "load"))
    return total


def _reach(op: ir.Op, steps: Divergence) -> int:
    """In array axes, counted from the dense one. A view that moves is one further than any."""
    at, rank = ir.Address.of(op), op.access.rank
    if not (steps.is_uniform(at.base) and steps.is_uniform(at.offset)):
        return rank + 1
    dense = dense_axis(op)
    moving = [axis for axis, index in enumerate(at.indices) if steps.stride(index) != 0]
    if dense is None:
        return rank - min(moving, default=rank)
    is_gathered = steps.stride(at.indices[dense]) is VARYING
    return max((abs(axis - dense) or is_gathered for axis in moving), default=0)
