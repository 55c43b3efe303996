"""Drop what no effect depends on, block results and loop parameters included.

loop (%i, %unused) = (0, 0):          loop (%i) = (0):
  %1 = mul %unused, 2                   store %a[%i]
  store %a[%i]                          again(%i + 1)
  again(%i + 1, %1)
"""

from collections import defaultdict
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.passes.rewrite import Rewriter


def remove_dead_code(function: ir.Function) -> ir.Function:
    return _Pruner(used_values(function)).function(function)


def _is_removable(op: ir.Op) -> bool:
    if op.name in ("load", "locate"):
        return bool(op.info.site is None and not op.info.ordered)
    return op.name in ir.PURE or op.name == "restore"


def used_values(function: ir.Function) -> set[ir.Value]:
    needs: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
    pending = list(function.body.results)
    for statement in ir.walk(function.body.body):
        if isinstance(statement, ir.Op):
            (needs[statement.result] if _is_removable(statement) else pending).extend(
                statement.args
            )
        elif isinstance(statement, ir.Jump):
            pending += [statement.when] if statement.when else []
            for result, arg in zip(statement.target.results, statement.args, strict=True):
                needs[result].append(arg)
        elif isinstance(statement, ir.Loop):
            for sources in (statement.inits, statement.nexts or ()):
                for param, source in zip(statement.params, sources, strict=False):
                    needs[param].append(source)
    used: set[ir.Value] = set()
    while pending:
        if (value := pending.pop()) not in used:
            used.add(value)
            pending += needs.get(value, ())
    return used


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
        if not _is_removable(op) or op.result in self._used:
            super().op(op)

    def jump(self, jump: ir.Jump) -> None:
        super().jump(ir.Jump(jump.target, self._kept(jump.args, jump.target.results), jump.when))

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        with self.builder.loop(self._kept(inits, loop.params)) as copy:
            self.define(loop.params, copy.params)
            self.statements(loop.body)
            if self.builder.reachable and loop.nexts is not None:
                copy.nexts = self.all(self._kept(loop.nexts, loop.params))
