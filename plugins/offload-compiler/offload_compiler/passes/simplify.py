"""Decide comparisons from ranges, which removes needless checks, and reuse equal operations.

A load is reused too, until anything may have been written. One from a table, at a constant index,
is that element.

%i = local_id<0>                  %i = local_id<0>
%1 = lt %i, 0                     %2 = add %i, 1
check %1
%2 = add %i, 1
%3 = add %i, 1
"""

from collections.abc import Hashable, Sequence

import numpy as np

from offload_compiler import ir
from offload_compiler.analysis.ranges import Ranges, ranges_of
from offload_compiler.passes.rewrite import Rewriter


def simplify(kernel: ir.Kernel) -> ir.Kernel:
    return _Simplifier(ranges_of(kernel)).kernel(kernel)


def _may_write(op: ir.Op) -> bool:
    return op.name in ir.CLOBBERS or (op.name == "load" and op.access.ordered)


class _Simplifier(Rewriter):
    def __init__(self, ranges: Ranges) -> None:
        super().__init__()
        self._ranges = ranges
        self._available: dict[Hashable, ir.Value] = {}
        self._memory = 0
        """Counts what may have changed it."""

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        self._memory += any(map(_may_write, ir.operations(loop.body)))
        super().loop(loop, inits)

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        outer = len(self._available)
        super().statements(statements)
        while len(self._available) > outer:
            self._available.popitem()

    def op(self, op: ir.Op) -> None:
        is_load = op.name == "load" and not op.access.ordered
        if (is_load or op.name == "locate") and (known := self._look_up(op)) is not None:
            self.values[op.result] = known
        elif op.name not in ir.PURE and not is_load:
            self._memory += _may_write(op)
            super().op(op)
        elif (decided := self._decide(op)) is not None:
            self.values[op.result] = decided
        else:
            args = [
                (a.type, repr(a.value)) if isinstance(a, ir.Const) else a for a in self.all(op.args)
            ]
            detail = (self._memory, op.access.site is None) if is_load else op.info
            key = (op.name, op.result.type, detail, op.exact, *args)
            if key not in self._available:
                super().op(op)
                self._available[key] = self.values[op.result]
            self.values[op.result] = self._available[key]

    def _look_up(self, op: ir.Op) -> ir.Const | None:
        base, is_locate = self.value(op.args[0]), op.name == "locate"
        table = base.source.data if base.source and base.source.name == "table" else b""
        if not (table or is_locate):
            return None
        at = ir.Address.of(ir.Op(op.name, self.all(op.args), op.info, op.exact))
        if (offset := at.constant_offset()) is None or is_locate:
            return None if offset is None else ir.Const(op.result.type, offset)
        if not 0 <= offset <= len(table) - op.element.size:
            return None
        item = np.frombuffer(table, op.element.dtype, 1, offset).item()
        return ir.Const(op.result.type, item) if item == item else None  # a nan has a payload

    def _decide(self, op: ir.Op) -> ir.Value | None:
        if op.name == "load" or len(op.args) != 2 or not op.args[0].type.is_integer:
            return None
        first, second = op.args
        (low, high), (least, greatest) = self._ranges[first], self._ranges[second]
        if op.name in ("min", "max") and (high <= least or greatest <= low):
            return self.value(first if (high <= least) == (op.name == "min") else second)
        if op.name not in ir.COMPARISONS:
            return None
        possible = {
            "lt": low < greatest,
            "eq": low <= greatest and least <= high,
            "gt": high > least,
        }
        accepted = {"le": ("lt", "eq"), "ge": ("gt", "eq"), "ne": ("lt", "gt")}.get(
            op.name, (op.name,)
        )
        outcomes = {order in accepted for order, can_be in possible.items() if can_be}
        return ir.Const(op.result.type, outcomes.pop()) if len(outcomes) == 1 else None
