"""Make a speculative version fit for a row's last vector, whose idle lanes lie past the row's end.

    require_below %j, %n                            require_below %j, %n
    %1 = load<proven=0 proven_if_idle=0> ...        %1 = load<proven=0> ...

Its guards then hold for the lanes that are on, and the rest are masked. That still saves the checks
of each access that the general version would make.
"""

from offload_compiler import ir
from offload_compiler.passes.rewrite import annotate
from offload_host.plan.variant import Schedule


def mask_row_ends(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    accesses = (op for op in ir.operations([kernel.function.body]) if op.name in ir.ACCESSES)
    whole = (op for op in accesses if op.access.proven_if_idle)
    return annotate(kernel, {op: op.access._replace(proven_if_idle=frozenset()) for op in whole})
