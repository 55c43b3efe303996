"""Replace calls by their callees' bodies, and weak types by the plain ones that hold them.

    %1: int = call twice %0          %1: int64 = add %0, %0

A policy says which calls stay. By default, only those that the author asked to keep, if the callee
does nothing but compute.
"""

import functools
from collections.abc import Callable, Sequence

from offload_compiler import ir
from offload_compiler.ir.types import CONSTANT, plain
from offload_compiler.passes.rewrite import Rewriter

Policy = Callable[[ir.Function], ir.Function | None]
"""What to call in a function's place, or None to inline it."""


def inline_calls(function: ir.Function, policy: Policy | None = None) -> ir.Function:
    return _Inliner(policy or functools.cache(_as_asked)).function(function)


def _as_asked(callee: ir.Function) -> ir.Function | None:
    if callee.inline is not False:
        return None
    flat = inline_calls(callee)
    return flat if flat.body.results and _only_computes(flat) else None


def _only_computes(function: ir.Function) -> bool:
    return all(
        op.name in ("table", "call")
        or (op.name in ir.PURE and op.args)
        or (op.name == "load" and op.args[0].type is CONSTANT and op.info.site is None)
        for op in ir.operations([function.body])
    )


class _Inliner(Rewriter):
    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self._kept_apart = policy
        self._caller: ir.Where | None = None

    def parameters(self, params: Sequence[ir.Value]) -> Sequence[ir.Value]:
        return [ir.Value(plain(param.type)) for param in params]

    def type(self, value: ir.Value) -> ir.Type:
        return plain(value.type)

    def value(self, value: ir.Value) -> ir.Value:
        if isinstance(value, ir.Const):
            return ir.Const(plain(value.type), value.value)
        return self.values[value]

    def op(self, op: ir.Op) -> None:
        # The lines of our own library would tell the author nothing.
        self.builder.where = where = op.where or self._caller
        if op.name == "storage":  # each call of a helper has arrays of its own
            info = ir.Storage(op.info.size, op.info.unit)
            self.values[op.result] = self.builder.op("storage", type=op.result.type, info=info)
        elif op.name == "call" and (apart := self._kept_apart(op.info)) is not None:
            results = [result.type for result in apart.body.results]
            self.define(op.results, self.builder.emit("call", self.all(op.args), results, apart))
        elif op.name == "call":
            callee: ir.Function = op.info
            self.define(callee.params, self.all(op.args))
            outer, self._caller = self._caller, where
            self.block(callee.body)
            self._caller = outer
            if self.builder.reachable:
                self.define(op.results, self.all(callee.body.results))
        else:
            super().op(op)
