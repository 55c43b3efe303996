"""In a speculative version, require that the arrays do not overlap, where that saves loads.

    %1 = load (%scale + 0)[%i ...]          require are_disjoint
    store (%out + 0)[%i ..., 0 ...], %1     %1 = load (%scale + 0)[%i ...]
    %2 = load (%scale + 0)[%i ...]          store (%out + 0)[%i ..., 0 ...], %1
    store (%out + 0)[%i ..., 1 ...], %2     store (%out + 0)[%i ..., 1 ...], %1

LLVM is told too, and keeps in registers what a loop would load again after each store. A kernel
that loads all before it stores is left alone, so it is as fast in place.
"""

from collections.abc import Iterator

from offload_compiler import ir
from offload_compiler.ir.types import GLOBAL
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.simplify import simplify
from offload_host.passes.speculation import requiring
from offload_host.plan.lanes import lanes_of
from offload_host.plan.variant import Schedule


def assume_disjoint(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    if not (late := list(_loads_after_writes(kernel))):
        return kernel
    assumed = remove_dead_code(simplify(kernel._replace(disjoint=True)))
    if schedule.lanes > 1 and all(map(lanes_of(kernel).is_run, late)):
        gains = _count_loads(assumed) < _count_loads(kernel)
        return requiring(assumed, "are_disjoint") if gains else kernel
    return requiring(assumed, "are_disjoint")


def _loads_after_writes(kernel: ir.Kernel) -> Iterator[ir.Op]:
    """Those that may follow a write to another array."""
    written: set[ir.Value] = set()
    for statement in ir.walk(kernel.function.body.body):
        if isinstance(statement, ir.Op | ir.Loop):
            writes = (op for op in ir.operations([statement]) if op.name in ("store", "atomic"))
            written.update(op.args[0] for op in writes if op.args[0].type is GLOBAL)
        if isinstance(statement, ir.Op) and statement.name == "load":
            base = statement.args[0]
            if base.type is GLOBAL and written - {base}:
                yield statement


def _count_loads(kernel: ir.Kernel) -> int:
    return sum(op.name == "load" for op in ir.operations([kernel.function.body]))
