"""Where only a group's first work-item acts, run that one alone, as scalar code.

%1: int64 = local_id<0>               store (%total + 0)[], %sum
%2: bool = ne %1, 0
leave block0() if %2
store (%total + 0)[], %sum
"""

from offload_compiler import ir
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter
from offload_compiler.passes.simplify import simplify


def keep_to_leader(kernel: ir.Kernel) -> ir.Kernel:
    return as_the_first(kernel) if _is_for_leader(kernel) else kernel


def as_the_first(kernel: ir.Kernel) -> ir.Kernel:
    return remove_dead_code(_AsTheFirst().kernel(kernel))


def _is_for_leader(kernel: ir.Kernel) -> bool:
    operations = ir.operations([kernel.function.body])
    sources = (arg.source for op in operations if op.name in ir.COMPARISONS for arg in op.args)
    tests_ids = any(source and source.name == "local_id" for source in sources)
    return tests_ids and only_leader_acts(kernel)


def only_leader_acts(kernel: ir.Kernel) -> bool:
    """Whether it is enough to run the work-item whose local ids are all zero, as scalar code."""
    operations = list(ir.operations([kernel.function.body]))
    if any(value.type is ir.types.PRIVATE for op in operations for value in op.results):
        return False
    return ir.SUBGROUP_OPS.isdisjoint(op.name for op in operations) and all(
        size == 1 or _others_are_idle(kernel, axis)
        for axis, size in enumerate(kernel.grid.group or ())
    )


def _others_are_idle(kernel: ir.Kernel, axis: int) -> bool:
    others = _PastTheFirst(axis).kernel(kernel)
    statements = list(ir.walk([remove_dead_code(simplify(others)).function.body]))
    return all(map(_is_idle, statements))


def _is_idle(statement: ir.Statement) -> bool:
    """What the whole group does alike, the leader does for it."""
    if not isinstance(statement, ir.Op):
        return True
    is_for_group = statement.name == "save" and statement.slot.is_uniform
    return is_for_group or statement.name in ir.PURE or statement.name in ("restore", "go_on")


class _AsTheFirst(Rewriter):
    def op(self, op: ir.Op) -> None:
        if op.name == "local_id":
            self.values[op.result] = ir.Const(op.result.type, 0)
        else:
            super().op(op)


class _PastTheFirst(Rewriter):
    def __init__(self, axis: int) -> None:
        super().__init__()
        self._axis = axis

    def op(self, op: ir.Op) -> None:
        super().op(op)
        if op.name == "local_id" and op.info == self._axis:
            position = self.values[op.result]
            self.values[op.result] = self.builder.op("max", position, ir.Const(position.type, 1))
