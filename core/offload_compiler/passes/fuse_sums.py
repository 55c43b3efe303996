"""Let a loop's running sum take its products unrounded, in one fused multiply-add each.

    loop (%s: float64) = (0.0):           loop (%s: float64) = (0.0):
      %1: float64 = mul %x, %y              %1: float64 = mul %x, %y
      %2: float64 = add %s, %1              %2: float64 = add<fused> %s, %1
      again(%2)                             again(%2)

A running sum is a parameter that the rounds only add to, perhaps in branches or in inner loops.
Everywhere else a product is rounded, so that `e * e - p * p` is 0 where the two are equal.
"""

from collections import defaultdict

from offload_compiler import ir
from offload_compiler.analysis.uses import defined_in
from offload_compiler.passes.rewrite import Rewriter


def fuse_running_sums(kernel: ir.Kernel) -> ir.Kernel:
    if kernel.math != "default":
        return kernel
    flow = _Flow(kernel.function)
    chosen = {
        op
        for loop in ir.loops([kernel.function.body])
        for op in flow.additions(loop)
        if not (op.exact or op.info) and any(a.source and a.source.name == "mul" for a in op.args)
    }

    class Marker(Rewriter):
        def op(self, op: ir.Op) -> None:
            if op in chosen:
                self.values[op.result] = self.builder.op(op.name, *self.all(op.args), info=ir.FUSED)
            else:
                super().op(op)

    return Marker().kernel(kernel) if chosen else kernel


class _Flow:
    def __init__(self, function: ir.Function) -> None:
        self._readers: defaultdict[ir.Value, list[ir.Op]] = defaultdict(list)
        self._targets: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
        for statement in ir.walk([function.body]):
            if isinstance(statement, ir.Op):
                for arg in statement.args:
                    self._readers[arg].append(statement)
            for source, target in ir.transfers(statement):
                self._targets[source].append(target)

    def additions(self, loop: ir.Loop) -> list[ir.Op]:
        sums = [param for param in loop.params if param.type.is_float]
        inside = defined_in(loop) if sums else set()
        return [op for param in sums for op in self._chain(param, loop, inside)]

    def _chain(self, param: ir.Value, loop: ir.Loop, inside: set[ir.Value]) -> list[ir.Op]:
        """Empty if a round does anything else with the parameter."""
        links, found = [param], []
        for link in links:
            following = [target for target in self._targets[link] if target in inside]
            for op in self._readers[link]:
                is_sum = op.name == "add" or (op.name == "sub" and op.args[1] is not link)
                if not (is_sum or op.name == "select") or op.args.count(link) > 1:
                    return []
                found += [op] * is_sum
                following.append(op.result)
            links += [value for value in dict.fromkeys(following) if value not in links]
        is_carried = loop.nexts is not None and loop.nexts[loop.params.index(param)] in links
        return found if is_carried and len(set(links) & set(loop.params)) == 1 else []
