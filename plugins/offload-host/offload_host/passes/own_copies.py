"""In scalar speculative code, require the thread's copies of the privatised arrays.

    atomic<operator=add hint=privatised> ...        require has_copies
                                                    atomic<operator=add hint=copied> ...

Each such atomic is then a plain `+=`, with no locked path beside it to stop LLVM's optimisations.
"""

from offload_compiler import ir
from offload_compiler.passes.rewrite import annotate
from offload_host.passes.speculation import requiring
from offload_host.plan.variant import Schedule


def assume_copies(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    atomics = (op for op in ir.operations([kernel.function.body]) if op.name == "atomic")
    copied = {op: op.access._replace(hint="copied") for op in atomics if op.access.hint}
    if schedule.lanes > 1 or not copied:
        return kernel
    return requiring(annotate(kernel, copied), "has_copies")
