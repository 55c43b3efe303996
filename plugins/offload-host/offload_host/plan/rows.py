"""How many neighbouring rows are worth running at once, and which values they share."""

import math

from offload_compiler import ir
from offload_compiler.analysis.cache import per_kernel
from offload_compiler.analysis.divergence import VARYING, Divergence, Stride
from offload_host.plan.lanes import speculating

_CHAINS = 8
"""Vector registers that keep two units with a latency of four busy."""
_MOST_OPERATIONS = 80
_NOT_JAMMED = ir.SUBGROUP_OPS | {"message", "external", "call", "invoke"}


def rows_to_jam(kernel: ir.Kernel, lanes: int, vector_bits: int) -> int:
    """1 if there is nothing to gain."""
    grid, operations = kernel.grid, list(ir.operations([kernel.function.body]))
    if lanes == 1 or grid.rank == 1 or not (grid.fixed_group if grid.group else grid.small):
        return 1
    is_private = any(value.type is ir.types.PRIVATE for op in operations for value in op.results)
    if is_private or len(operations) > _MOST_OPERATIONS:
        return 1
    if not _NOT_JAMMED.isdisjoint(op.name for op in operations):
        return 1
    across, rows = speculating(kernel), rows_of(kernel)
    for statement in ir.walk([kernel.function.body]):
        is_parting = isinstance(statement, ir.Jump) and rows.parts(statement)
        if is_parting and statement not in across.may_guess:
            return 1
    carried_bits = 0
    for loop in across.loops:
        loads = [s.result for s in ir.operations(loop.body) if s.name == "load"]
        if any(rows.is_uniform(load) and not across.is_uniform(load) for load in loads):
            own = (param.type.bits for param in loop.params if not rows.is_uniform(param))
            carried_bits = max(carried_bits, sum(own))
    if not carried_bits or across.diverges_in_loops:
        return 1
    most = max(_CHAINS // math.ceil(carried_bits * lanes / vector_bits), 1)
    return math.gcd(1 << most.bit_length() - 1, grid.group[-2] if grid.group else 0)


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
