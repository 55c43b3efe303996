"""In which order a launch's axes walk through memory best."""

from collections.abc import Iterator, Sequence

from offload_compiler import ir
from offload_compiler.analysis.divergence import VARYING, Divergence, Stride
from offload_compiler.ir.types import GLOBAL

ROUNDS_PER_LOOP = 8
"""A guess, for weighing what is in one against what is not."""


def dense_axis(op: ir.Op) -> int | None:
    """The last axis of an access along which elements are known to be neighbours."""
    size = op.access.element.size if op.access.element else 0
    strides = enumerate(ir.Address.of(op).strides)
    dense = (
        n for n, stride in strides if isinstance(stride, ir.Const) and abs(stride.value) == size
    )
    return max(dense, default=None)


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


def _distance(kernel: ir.Kernel, axis: int) -> int:
    """How far the accesses move in all when this id rises by one: 0 for the next element."""

    def seed(steps: Divergence, op: ir.Op) -> Stride:
        return int(op.info == axis) if op.name in ir.POSITIONS else steps.derive(op)

    steps, accesses = Divergence(kernel.function, seed), _accesses(kernel.function.body.body, 1)
    return sum(weight * _reach(op, steps) * (1 + (op.name != "load")) for op, weight in accesses)


def _accesses(statements: Sequence[ir.Statement], weight: int) -> Iterator[tuple[ir.Op, int]]:
    for each in statements:
        if isinstance(each, ir.Block | ir.Loop):
            rounds = ROUNDS_PER_LOOP if isinstance(each, ir.Loop) else 1
            yield from _accesses(each.body, weight * rounds)
        elif isinstance(each, ir.Op) and each.name in ir.ACCESSES - {"locate"}:
            yield from [(each, weight)] * (each.args[0].type is GLOBAL)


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
