"""How far a speculative version can go, and still start again in the general one."""

from collections.abc import Iterator

from offload_compiler import ir
from offload_compiler.analysis.cache import per_kernel
from offload_compiler.analysis.uses import names_in


def is_speculative(kernel: ir.Kernel) -> bool:
    return "speculate" in names_in(kernel.function)


def has_an_effect(statement: ir.Statement, kernel: ir.Kernel) -> bool:
    """With no barrier to keep them for, a work-item's own arrays are filled anew by a restart."""

    def is_own(op: ir.Op) -> bool:
        return op.name == "store" and (op.args[0].type is ir.types.PRIVATE or op.access.region > 0)

    writes = (op for op in ir.operations([statement]) if op.name in ir.WRITES)
    return any(kernel.grid.group or not is_own(op) for op in writes)


@per_kernel
def before_effects(kernel: ir.Kernel) -> frozenset[ir.Statement]:
    """Ahead of these statements, nothing has had an effect."""

    def found() -> Iterator[ir.Statement]:
        for statement in ir.walk(kernel.function.body.body):
            yield statement  # an access is checked before it has its effect
            if not isinstance(statement, ir.Block) and has_an_effect(statement, kernel):
                return

    return frozenset(found())
