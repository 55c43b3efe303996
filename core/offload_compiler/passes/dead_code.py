"""Drop what no effect depends on, block results and loop parameters included.

loop (%i, %unused) = (0, 0):          loop (%i) = (0):
  %1 = mul %unused, 2                   store %a[%i]
  store %a[%i]                          again(%i + 1)
  again(%i + 1, %1)
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.uses import is_removable, used_values
from offload_compiler.passes.rewrite import Rewriter


def remove_dead_code(kernel: ir.Kernel) -> ir.Kernel:
    return _Pruner(used_values(kernel.function)).kernel(kernel)


class _Pruner(Rewriter):
    def __init__(self, used: set[ir.Value]) -> None:
        super().__init__()
        self._used = used

    def _kept(self, values: Sequence[ir.Value], owners: Sequence[ir.Value]) -> list[ir.Value]:
        return [v for v, owner in zip(values, owners, strict=True) if owner in self._used]

    def value(self, value: ir.Value) -> ir.Value:
        return self.values.get(value, value)

    def define(self, old: Sequence[ir.Value], new: Sequence[ir.Value]) -> None:
        super().define(old if len(old) == len(new) else self._kept(old, old), new)

    def op(self, op: ir.Op) -> None:
        if not is_removable(op) or op.result in self._used:
            super().op(op)

    def jump(self, jump: ir.Jump) -> None:
        super().jump(ir.Jump(jump.target, self._kept(jump.args, jump.target.results), jump.when))

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        with self.copying(loop, self._kept(inits, loop.params)) as copy:
            self.define(loop.params, copy.params)
            self.statements(loop.body)
            if self.builder.reachable and loop.nexts is not None:
                copy.nexts = self.all(self._kept(loop.nexts, loop.params))
