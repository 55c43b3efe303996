"""Replace calls by their callees' bodies, and weak types by the plain ones that hold them.

    %1: int = call twice %0          %1: int64 = add %0, %0

A call stays only if the author asked for that, and the callee does nothing but compute.
"""

from collections.abc import Sequence

from offload.compiler import ir
from offload.compiler.ir.types import CONSTANT, plain
from offload.compiler.passes.rewrite import Rewriter


def inline_calls(function: ir.Function) -> ir.Function:
    return _Inliner().function(function)


def _only_computes(function: ir.Function) -> bool:
    return all(
        op.name in ("table", "call")
        or (op.name in ir.PURE and op.args)
        or (op.name == "load" and op.args[0].type is CONSTANT and op.info.site is None)
        for op in ir.operations([function.body])
    )


class _Inliner(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self._apart: dict[ir.Function, ir.Function | None] = {}

    def _kept_apart(self, callee: ir.Function) -> ir.Function | None:
        if callee.inline is False and callee not in self._apart:
            flat = inline_calls(callee)
            self._apart[callee] = flat if flat.body.results and _only_computes(flat) else None
        return self._apart.get(callee)

    def parameters(self, params: Sequence[ir.Value]) -> Sequence[ir.Value]:
        return [ir.Value(plain(param.type)) for param in params]

    def type(self, value: ir.Value) -> ir.Type:
        return plain(value.type)

    def value(self, value: ir.Value) -> ir.Value:
        if isinstance(value, ir.Const):
            return ir.Const(plain(value.type), value.value)
        return self.values[value]

    def op(self, op: ir.Op) -> None:
        if op.name == "storage":  # each call of a helper has arrays of its own
            info = ir.Storage(op.info.size)
            self.values[op.result] = self.builder.op("storage", type=op.result.type, info=info)
        elif op.name == "call" and (apart := self._kept_apart(op.info)) is not None:
            results = [result.type for result in apart.body.results]
            self.define(op.results, self.builder.emit("call", self.all(op.args), results, apart))
        elif op.name == "call":
            callee: ir.Function = op.info
            self.define(callee.params, self.all(op.args))
            self.block(callee.body)
            if self.builder.reachable:
                self.define(op.results, self.all(callee.body.results))
        else:
            super().op(op)
