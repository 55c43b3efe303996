"""Names each storage once, so that one value stands for its memory.

    block1: %a = storage<@0>; ...           %a = storage<@0>
    block2: %b = storage<@0>; ...           block1: ...
                                            block2: ...

Pooling and unrolling leave several names, to each of which inlining would give memory of its own.
"""

from collections import Counter
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.passes.rewrite import Rewriter


def name_storage_once(kernel: ir.Kernel) -> ir.Kernel:
    ops = (op for op in ir.operations([kernel.function.body]) if op.name == "storage")
    counts = Counter((op.storage, op.result.type) for op in ops)
    repeated = [kind for kind, count in counts.items() if count > 1]
    named: dict[ir.Storage, ir.Value] = {}

    class Namer(Rewriter):
        def statements(self, statements: Sequence[ir.Statement]) -> None:
            for storage, type in repeated if statements is kernel.function.body.body else ():
                named[storage] = self.builder.op("storage", type=type, info=storage)
            super().statements(statements)

        def op(self, op: ir.Op) -> None:
            if op.name == "storage" and op.storage in named:
                self.values[op.result] = named[op.storage]
            else:
                super().op(op)

    return Namer().kernel(kernel) if repeated else kernel
