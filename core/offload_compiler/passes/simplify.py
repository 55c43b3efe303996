"""Decide comparisons from ranges, which removes needless checks, and reuse equal operations.

A load gives what was last loaded from or stored to its place, unless that may have changed.
One from a table, at a constant index, is that element.

%i = local_id<0>                  %i = local_id<0>
%1 = lt %i, 0                     %2 = add %i, 1
check %1
%2 = add %i, 1
%3 = add %i, 1
"""

from collections.abc import Hashable, Sequence

import numpy as np

from offload_compiler import ir
from offload_compiler.analysis.memory import Contents, Held, Place
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.passes.rewrite import Rewriter


def simplify(kernel: ir.Kernel) -> ir.Kernel:
    return _Simplifier(kernel).kernel(kernel)


class _Simplifier(Rewriter):
    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__()
        self._ranges = ranges_of(kernel)
        self._available: dict[Hashable, ir.Value] = {}
        self._memory = Contents(set(kernel.function.params) if kernel.disjoint else ())

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        for op in ir.operations(loop.body):
            self._memory.forget_what_changes(op)
        super().loop(loop, inits)

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        outer, in_memory = len(self._available), dict(self._memory.known)
        super().statements(statements)
        self._memory.merge_with(in_memory)
        while len(self._available) > outer:
            self._available.popitem()

    def op(self, op: ir.Op) -> None:
        if op.name in ir.PURE:
            self.values[op.result] = self._decide(op) or self._reuse(op, op.info)
        elif op.name in ("load", "locate") and (known := self._look_up(op)) is not None:
            self.values[op.result] = known
        elif op.name == "locate":
            self.values[op.result] = self._reuse(op, op.access.site is None)
        elif op.name == "load" and not op.access.ordered:
            if (place := Place.of(op, self.all(op.args))) not in self._memory.known:
                super().op(op)
                self._memory.known[place] = Held(self.values[op.result])
            self.values[op.result] = self._memory.known[place].value
        elif op.name == "check":
            if (passed := (op.name, failed := self.value(op.args[0]))) not in self._available:
                super().op(op)
                self._available[passed] = failed
        elif op.name == "store":
            self._memory.store(Place.of(op, args := self.all(op.args)), args[-1])
            super().op(op)
        else:
            self._memory.forget_what_changes(op)
            super().op(op)

    def _reuse(self, op: ir.Op, info: Hashable) -> ir.Value:
        args = [
            (a.type, repr(a.value)) if isinstance(a, ir.Const) else a for a in self.all(op.args)
        ]
        key = (op.name, op.result.type, info, op.exact, *args)
        if key not in self._available:
            super().op(op)
            self._available[key] = self.values[op.result]
        return self._available[key]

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
        if len(op.args) != 2 or not op.args[0].type.is_integer:
            return None
        first, second = op.args
        if op.name == "add" and (difference := second.source) and difference.name == "sub":
            whole, part = self.all(difference.args)
            if part is self.value(first) and whole.type is op.result.type:
                return whole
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
