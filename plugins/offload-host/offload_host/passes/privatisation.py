"""Let each thread have its own copy of an array that the kernel only accumulates into.

    atomic<operator=add> (%bins + 0)[...], 1        atomic<operator=add hint=privatised> ...

Atomics on the copy need no lock. All those on the array must be of one kind, with unused results,
and no fence may promise that others see them.
"""

from offload_compiler import ir
from offload_compiler.analysis.uses import names_in, used_values, users_of
from offload_compiler.passes.rewrite import annotate
from offload_host.plan.atomics import may_regroup


def privatise_accumulators(kernel: ir.Kernel) -> ir.Kernel:
    function = kernel.function
    marked: dict[ir.Op, ir.Access] = {}
    for array in kernel.arrays if names_in(function) & {"atomic", "fence"} == {"atomic"} else ():
        users = users_of(function)[function.params[array.position]]
        atomics = [s for s in users if isinstance(s, ir.Op) and s.name == "atomic"]
        locates = [s for s in users if isinstance(s, ir.Op) and s.name == "locate"]
        kinds = {(op.access.atomic, op.element, op.access.overflow is None) for op in atomics}
        if len(kinds) == 1 and len(atomics) + len(locates) == len(users):
            first, is_unused = (
                atomics[0],
                used_values(function).isdisjoint(op.result for op in atomics),
            )
            size = first.element.size
            is_whole = size == array.itemsize or (kernel.aligned and array.itemsize % size == 0)
            if is_unused and is_whole and may_regroup(first, kernel):
                marked |= {op: op.access._replace(hint="privatised") for op in atomics}
    return annotate(kernel, marked)
