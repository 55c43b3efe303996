"""Let an atomic sum check its own overflow, where nothing else needs the element's old value.

    %1 = atomic<operator=add> (%bins + 0)[...], %v   atomic<operator=add overflow=2> ..., %v
    %2 = add_overflows %1, %v
    check<2> %2, %1, %v

It can then be privatised, or be done once for a whole vector.
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.uses import names_in, users_of
from offload_compiler.passes.rewrite import Rewriter


def fold_checks_into_sums(kernel: ir.Kernel) -> ir.Kernel:
    function = kernel.function
    if not names_in(function) >= {"atomic", "add_overflows"}:
        return kernel
    users, sites, folded = users_of(function), dict[ir.Op, int](), set[ir.Statement]()
    for statement in ir.walk([function.body]):
        body = statement.body if isinstance(statement, ir.Block | ir.Loop) else []
        for atomic, test, check in zip(body, body[1:], body[2:], strict=False):
            match atomic, test, check:
                case ir.Op(name="atomic"), ir.Op(name="add_overflows"), ir.Op(name="check"):
                    terms = _named([atomic.result, atomic.args[-1]])
                    is_its_own = terms == _named(test.args) == _named(check.args[1:])
                    is_all = (users[atomic.result], users[test.result]) == ({test, check}, {check})
                    if atomic.access.atomic == "add" and is_its_own and is_all:
                        sites[atomic] = check.number
                        folded |= {test, check}

    class Folder(Rewriter):
        def op(self, op: ir.Op) -> None:
            if op in sites:
                self.annotated(op, op.access._replace(overflow=sites[op]))
            elif op not in folded:
                super().op(op)

    return Folder().kernel(kernel) if sites else kernel


def _named(values: Sequence[ir.Value]) -> set[object]:
    return set(map(ir.key_of, values))
