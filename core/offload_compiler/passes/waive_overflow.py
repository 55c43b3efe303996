"""Check for overflow only where the bits that it loses can reach a result.

    %1: int = unwrapped<0> (mul %h, 31), %f          %1: int = mul %h, 31
    %2: int = and %1, 255                            %2: int = and %1, 255
    %3: int = unwrapped<1> (add %2, %n), %g          check<1> %g
    store %p, %3                                     store %p, (add %2, %n)

A helper is copied for each way in which its callers use its results.
"""

import functools

from offload_compiler import ir
from offload_compiler.analysis.demanded_bits import (
    MARKS,
    Context,
    Demands,
    context_of,
    demanded_bits,
    has_marks,
    is_waived,
)
from offload_compiler.ir.types import BOOL
from offload_compiler.passes.rewrite import Rewriter


def waive_overflow(kernel: ir.Kernel) -> ir.Kernel:
    return kernel.with_function(_Copies().of((kernel.function, ())))


def waived_sites(kernel: ir.Kernel) -> frozenset[int]:
    """Those that at least one call has no use for."""
    (copies := _Copies()).of((kernel.function, ()))
    return frozenset(copies.waived)


class _Copies:
    def __init__(self) -> None:
        self.waived: set[int] = set()
        self.of = functools.cache(self._copy)

    def _copy(self, context: Context) -> ir.Function:
        function = context[0]
        if not has_marks(function):
            return function
        return _Resolver(self, demanded_bits(*context)).function(function)


class _Resolver(Rewriter):
    def __init__(self, copies: _Copies, demands: Demands) -> None:
        super().__init__()
        self._copies, self._demands = copies, demands

    def op(self, op: ir.Op) -> None:
        builder = self.builder
        if op.name == "call":
            callee = self._copies.of(context_of(op, self._demands))
            types = [result.type for result in op.results]
            self.define(op.results, builder.emit("call", self.all(op.args), types, callee))
        elif op.name == "narrow_math":
            return
        elif op.name in MARKS:
            value, *check = self.all(op.args)
            self.values[op.result] = builder.cast(value, op.result.type)
            if op.name in ("wrapped", "whole"):
                return
            if is_waived(op, self._demands):
                self._copies.waived.add(op.number)
                return
            if op.name == "signed":
                bounds = ir.Bounds(0, op.result.type.max)
                check = [builder.op("lies_outside", value, type=BOOL, info=bounds), value]
            builder.check(check[0], op.number, check[1:])
        elif op.name not in ir.OVERFLOW_TESTS or op.result in self._demands:
            super().op(op)
        else:
            self.values[op.result] = ir.Const(op.result.type, False)
