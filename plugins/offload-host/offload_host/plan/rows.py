"""How many neighbouring rows are worth running at once, and which values they share."""

import math

from offload_compiler import ir
from offload_compiler.analysis.cache import per_kernel
from offload_compiler.analysis.divergence import VARYING, Divergence, Stride
from offload_compiler.analysis.loops import split_constant
from offload_compiler.analysis.ranges import ranges_of
from offload_host.plan.lanes import speculating
from offload_host.plan.variant import Schedule

_CHAINS = 8
"""Vector registers that keep two units with a latency of four busy."""
_MOST_OPERATIONS, _MOST_IN_A_STENCIL = 80, 200
_ONE_IN = 8
"""At least so many of a stencil's loads must be shared."""
_NOT_JAMMED = ir.SUBGROUP_OPS | {"message", "external", "call", "arena"}


def rows_to_jam(kernel: ir.Kernel, schedule: Schedule) -> int:
    """1 if there is nothing to gain."""
    if bits := carried_beside_shared_loads(kernel):
        most = max(_CHAINS // math.ceil(bits * schedule.lanes / schedule.level.vector_bits), 1)
        rows = schedule.rows or (1 << most.bit_length() - 1 if schedule.lanes > 1 else 1)
    elif schedule.rows and reads_neighbouring_rows(kernel):
        rows = schedule.rows
    else:
        return 1
    return math.gcd(rows, kernel.grid.group[-2] if kernel.grid.group else 0)


def _can_jam(kernel: ir.Kernel, most_operations: int) -> bool:
    grid, operations = kernel.grid, list(ir.operations([kernel.function.body]))
    if grid.rank == 1 or not (grid.fixed_group if grid.group else grid.small):
        return False
    is_private = any(value.type is ir.types.PRIVATE for op in operations for value in op.results)
    if is_private or len(operations) > most_operations:
        return False
    if not _NOT_JAMMED.isdisjoint(op.name for op in operations):
        return False
    across, rows = speculating(kernel), rows_of(kernel)
    jumps = (s for s in ir.walk([kernel.function.body]) if isinstance(s, ir.Jump))
    return not across.diverges_in_loops and all(
        jump in across.may_guess for jump in jumps if rows.parts(jump)
    )


@per_kernel
def reads_neighbouring_rows(kernel: ir.Kernel) -> bool:
    """Whether rows can run at once, and each loads much that the next does too, as in a stencil."""
    if not _can_jam(kernel, _MOST_IN_A_STENCIL) or speculating(kernel).loops:
        return False
    ranges, rows = ranges_of(kernel), rows_of(kernel)
    loads = [ir.Address.of(op) for op in ir.operations([kernel.function.body]) if op.name == "load"]

    def place(at: ir.Address, shift: int) -> tuple[object, ...]:
        terms = (split_constant(index, ranges) for index in at.indices)
        moved = ((v, n + shift * bool(v and not rows.is_uniform(v))) for v, n in terms)
        return at.base, *moved

    own = {place(at, 0) for at in loads}
    shared = sum(place(at, 0) != place(at, 1) in own for at in loads)
    return shared > 0 and _ONE_IN * shared >= len(loads)


@per_kernel
def carried_beside_shared_loads(kernel: ir.Kernel) -> int:
    """In bits, for each row. 0 if rows cannot run at once, or would share no load in a loop."""
    if not _can_jam(kernel, _MOST_OPERATIONS):
        return 0
    across, rows = speculating(kernel), rows_of(kernel)
    carried_bits = 0
    for loop in across.loops:
        loads = [s.result for s in ir.operations(loop.body) if s.name == "load"]
        if any(rows.is_uniform(load) and not across.is_uniform(load) for load in loads):
            own = (param.type.bits for param in loop.params if not rows.is_uniform(param))
            carried_bits = max(carried_bits, sum(own))
    return carried_bits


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
