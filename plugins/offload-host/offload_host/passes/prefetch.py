"""Prefetch ahead of vectors that move along a row, once for each row.

%1 = load (%a + 0)[%i ...]           %1 = load<hint=prefetch> (%a + 0)[%i ...]
%2 = load (%a + 0)[%next ...]        %2 = load (%a + 0)[%next ...]
"""

from offload_compiler import ir
from offload_compiler.analysis.axes import dense_axis
from offload_compiler.passes.rewrite import annotate
from offload_host.plan.lanes import lanes_of
from offload_host.plan.variant import Schedule

_MOST_ROWS = 12
"""More are mostly a stencil's, and already in the cache: prefetches would crowd out the loads."""


def mark_prefetches(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    firsts: dict[tuple[object, ...], ir.Op] = {}
    for op in ir.operations([kernel.function.body]):
        is_plain = op.name in ("load", "store") and not op.access.hint
        if is_plain and (axis := dense_axis(op)) is not None and axis in op.access.proven_if_idle:
            at, lanes = ir.Address.of(op), lanes_of(kernel)
            if (
                lanes.is_run(op)
                and lanes.stride(at.indices[axis]) == 1
                and not lanes.waiting_at[op]
            ):
                others = (*at.indices[:axis], *at.indices[axis + 1 :])
                firsts.setdefault((at.base, *map(ir.key_of, others)), op)
    if len(firsts) > _MOST_ROWS or schedule.in_tiles:
        return kernel
    return annotate(kernel, {op: op.access._replace(hint="prefetch") for op in firsts.values()})
