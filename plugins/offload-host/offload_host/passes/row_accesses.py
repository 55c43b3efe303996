"""Combine a work-item's accesses to neighbouring elements, which would each be a gather or scatter.

    %x = load (%p + 0)[%j of %n by 24, 0 of 3 by 8]     %x, %y = load_row (%p + 0)[%j ..., 0 ...]
    %y = load (%p + 0)[%j of %n by 24, 1 of 3 by 8]

Loads move up to the first of them; stores and privatised atomics move down to the last. The row
keeps the first one's indices, so that a bad one is reported as before.
"""

from collections.abc import Iterator, Sequence

from offload_compiler import ir
from offload_compiler.analysis.loops import split_constant
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.ir.types import BOOL, I64, U64
from offload_compiler.passes.rewrite import Rewriter
from offload_host.plan.lanes import lanes_of
from offload_host.plan.neighbours import Member, find_rows
from offload_host.plan.variant import Schedule


def combine_rows(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    rows = find_rows(kernel, lanes_of(kernel))
    return _Combiner(kernel, rows).kernel(kernel) if rows else kernel


class _Combiner(Rewriter):
    def __init__(self, kernel: ir.Kernel, rows: Sequence[Sequence[Member]]) -> None:
        super().__init__()
        self._ranges = ranges_of(kernel)
        self._rows = {member.op: row for row in rows for member in row}

    def op(self, op: ir.Op) -> None:
        if (row := self._rows.get(op)) is None:
            super().op(op)
        elif op is row[0 if op.name == "load" else -1].op:
            self._combine(row)

    def _combine(self, row: Sequence[Member]) -> None:
        builder, first = self.builder, row[0].op
        ordered = sorted(row, key=lambda member: member.position)
        base, offset, *axes = self.all(first.args[: 2 + 3 * first.access.rank])
        offset = builder.op("add", offset, ir.Const(I64, ordered[0].position - row[0].position))
        builder.where, access = first.where, first.access._replace(proven_if_idle=frozenset())
        if first.name == "load":
            access = access._replace(proven=access.proven | set(self._require_bounds(row)))
            types = [member.op.result.type for member in ordered]
            loaded = builder.emit("load_row", [base, offset, *axes], types, access)
            self.define([member.op.result for member in ordered], loaded)
        else:
            values = [self.value(member.op.args[-1]) for member in ordered]
            builder.emit(f"{first.name}_row", [base, offset, *axes, *values], (), access)

    def _require_bounds(self, row: Sequence[Member]) -> Iterator[int]:
        """On the axes where a later load's index is the first's plus a constant."""
        op, first = self.builder.op, ir.Address.of(row[0].op)
        for axis, (index, extent) in enumerate(zip(first.indices, first.extents, strict=True)):
            indices = [ir.Address.of(member.op).indices[axis] for member in row]
            constants = [split_constant(each, self._ranges)[1] for each in indices]
            is_proven = row[0].checks_before == row[-1].checks_before and all(
                self._ranges.is_in_bounds(member.op, axis) for member in row
            )
            if isinstance(index, ir.Const) or len(set(constants)) == 1 or is_proven:
                continue
            for constant in (min(constants), max(constants)):
                moved = op("add", self.value(index), ir.Const(I64, constant - constants[0]))
                sides = (self.builder.cast(side, U64) for side in (moved, self.value(extent)))
                self.builder.emit("require", [op("lt", *sides, type=BOOL)])
            yield axis
