"""Sends the updates of a small array's shadow to float64 totals. See `gradients/totals.py`.

    atomic<add> %shadow[%k by 4], %v        atomic<add> %totals[%copy * %size + %k by 8], %v

The array is dense, and the totals hold whole copies of it, one after another.
"""

from collections.abc import Mapping

from offload_compiler import ir
from offload_compiler.gradients.adjoint.tree import index
from offload_compiler.ir.types import F64, I64
from offload_compiler.passes.rewrite import Rewriter


def update_totals(
    kernel: ir.Kernel, lengths: Mapping[ir.Value, ir.Value], copies: int
) -> ir.Kernel:
    """`lengths`: of the totals, by their pointers."""

    class Redirector(Rewriter):
        def op(self, op: ir.Op) -> None:
            if op.name != "atomic" or (length := lengths.get(op.args[0])) is None:
                super().op(op)
                return
            builder = self.builder
            place = builder.op("floordiv", self._offset(op), index(op.element.size))
            start = builder.op(
                "mul",
                own_copy(builder, kernel.grid.rank, index(copies)),
                builder.op("floordiv", length, index(copies)),
            )
            address = [
                op.args[0],
                index(0),
                builder.op("add", start, place),
                length,
                index(F64.size),
            ]
            access = op.access._replace(element=F64, rank=1, proven=frozenset([0]))
            builder.emit(
                "atomic", [*address, builder.cast(self.value(op.args[-1]), F64)], [F64], access
            )

        def _offset(self, op: ir.Op) -> ir.Value:
            """A constant where it can be, since the host keeps such an element in a register."""
            builder, at = self.builder, ir.Address.of(op)
            if len(op.access.proven) < op.access.rank:
                access = op.access._replace(element=None, atomic="", hint="")
                return builder.emit("locate", self.all(op.args[:-1]), [I64], access)[0]
            offset = self.value(at.offset)
            for pair in zip(self.all(at.indices), self.all(at.strides), strict=True):
                offset = builder.op("add", offset, builder.op("mul", *pair))
            return offset

    return Redirector().kernel(kernel) if lengths else kernel


def own_copy(builder: ir.Builder, rank: int, copies: ir.Value) -> ir.Value:
    """Neighbouring work-items get different ones."""
    own: ir.Value = index(0)
    if not (isinstance(copies, ir.Const) and copies.value == 1):
        for axis in range(rank):
            own = builder.op("add", own, builder.op("global_id", type=I64, info=axis))
    return builder.op("mod", own, copies)
