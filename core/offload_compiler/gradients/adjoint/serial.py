"""Lets one work-item take the turns of them all, so that their updates have an order.

    %i = global_id<0>                   for %i from 0 to %n:
    %a[0] = mul %a[0], %x[%i]             %a[0] = mul %a[0], %x[%i]

The grid's extents become further parameters.
"""

from collections.abc import Sequence

from offload.backend.target import GridKind
from offload_compiler import ir
from offload_compiler.analysis.uses import names_in
from offload_compiler.gradients.adjoint.tree import index
from offload_compiler.ir.types import I64, SHARED
from offload_compiler.passes.rewrite import Rewriter

_OF_GROUPS = ir.COLLECTIVES | ir.SUBGROUP_OPS | {"local_id", "group_id", "group_size"}


def has_groups(kernel: ir.Kernel) -> bool:
    """Whether it could tell how its work-items are grouped."""
    function = kernel.function
    has_shared = any(
        op.result.type is SHARED for op in ir.operations([function.body]) if op.name == "storage"
    )
    return has_shared or not _OF_GROUPS.isdisjoint(names_in(function))


def serialise(kernel: ir.Kernel) -> ir.Kernel:
    function, extents = kernel.function, [ir.Value(I64) for _ in range(kernel.grid.rank)]
    turns = _Turns(extents)
    turns.define(function.params, function.params)
    with turns.builder.block() as body:
        turns.along(function.body)
        turns.builder.jump(body)
    whole = ir.Function(function.name, [*function.params, *extents], body)
    return kernel._replace(function=whole, grid=GridKind(1, None, small=True))


class _Turns(Rewriter):
    def __init__(self, extents: Sequence[ir.Value]) -> None:
        super().__init__()
        self._extents, self._ids = extents, list[ir.Value]()

    def along(self, body: ir.Block) -> None:
        if (axis := len(self._ids)) == len(self._extents):
            self.block(body)
            return
        builder = self.builder
        with builder.block() as done, builder.counted(index(0), self._extents[axis], 1, ()) as loop:
            builder.jump(done, when=loop.done)
            self._ids.append(loop.counter)
            self.along(body)
            loop.nexts = [] if builder.reachable else None

    def op(self, op: ir.Op) -> None:
        if op.name in ("global_id", "global_size"):
            values = self._ids if op.name == "global_id" else self._extents
            self.values[op.result] = values[op.number]
        else:
            super().op(op)
