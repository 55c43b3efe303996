"""How many neighbouring rows are worth running at once, and which values they share."""

import math

from offload_compiler import ir
from offload_compiler.analysis.cache import per_kernel
from offload_compiler.analysis.divergence import VARYING, Divergence, Stride
from offload_host.plan.lanes import speculating
from offload_host.plan.variant import Schedule

_CHAINS = 8
"""Vector registers that keep two units with a latency of four busy."""
_MOST_OPERATIONS = 80
_NOT_JAMMED = ir.SUBGROUP_OPS | {"message", "external", "call", "arena"}


def rows_to_jam(kernel: ir.Kernel, schedule: Schedule) -> int:
    """1 if there is nothing to gain."""
    if not (bits := carried_beside_shared_loads(kernel)):
        return 1
    most = max(_CHAINS // math.ceil(bits * schedule.lanes / schedule.level.vector_bits), 1)
    rows = schedule.rows or (1 << most.bit_length() - 1 if schedule.lanes > 1 else 1)
    return math.gcd(rows, kernel.grid.group[-2] if kernel.grid.group else 0)


@per_kernel
def carried_beside_shared_loads(kernel: ir.Kernel) -> int:
    """In bits, for each row. 0 if rows cannot run at once, or would share no load in a loop."""
    grid, operations = kernel.grid, list(ir.operations([kernel.function.body]))
    if grid.rank == 1 or not (grid.fixed_group if grid.group else grid.small):
        return 0
    is_private = any(value.type is ir.types.PRIVATE for op in operations for value in op.results)
    if is_private or len(operations) > _MOST_OPERATIONS:
        return 0
    if not _NOT_JAMMED.isdisjoint(op.name for op in operations):
        return 0
    across, rows = speculating(kernel), rows_of(kernel)
    for statement in ir.walk([kernel.function.body]):
        is_parting = isinstance(statement, ir.Jump) and rows.parts(statement)
        if is_parting and statement not in across.may_guess:
            return 0
    carried_bits = 0
    for loop in across.loops:
        loads = [s.result for s in ir.operations(loop.body) if s.name == "load"]
        if any(rows.is_uniform(load) and not across.is_uniform(load) for load in loads):
            own = (param.type.bits for param in loop.params if not rows.is_uniform(param))
            carried_bits = max(carried_bits, sum(own))
    return 0 if across.diverges_in_loops else carried_bits


class Rows(Divergence):
    """Which values are the same in neighbouring rows, given that these take the same branches."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self.axis = kernel.grid.rank - 2
        super().__init__(kernel.function, lambda _, op: self._stride_of(op))

    def parts(self, jump: ir.Jump) -> bool:
        return jump.when is not None and not self.is_uniform(jump.when)

    def splits(self, jump: ir.Jump) -> bool:
        return False

    def _stride_of(self, op: ir.Op) -> Stride:
        if op.name in ir.POSITIONS:
            return VARYING if op.info == self.axis else 0
        return self.derive(op)


rows_of = per_kernel(Rows)
