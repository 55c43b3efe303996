"""Number the sets of blocks that no pointer confuses, so that a store to one spares the others.

    %new = allocate %size, 0            %new = allocate %size, 0
    %1 = load (%a + 0)[]                %1 = load (%a + 0)[]
    store (%new + 0)[], %1              store<region=1> (%new + 0)[], %1

The arguments are region 0, with every block that a variable may hold in place of one.
"""

from collections import defaultdict

from offload_compiler import ir
from offload_compiler.analysis.pointers import is_allocated, origins_of
from offload_compiler.analysis.reachability import reachable
from offload_compiler.analysis.uses import names_in
from offload_compiler.passes.rewrite import annotate


def mark_regions(kernel: ir.Kernel) -> ir.Kernel:
    function = kernel.function
    if "allocate" not in names_in(function):
        return kernel
    origins, firsts = origins_of(function), dict[ir.Op, ir.Value | None]()
    confused: defaultdict[ir.Value | None, set[ir.Value | None]] = defaultdict(set)
    for op in ir.operations([function.body]):
        if op.name in ir.ACCESSES and op.args[0].type is ir.types.GLOBAL:
            first, *rest = {o if is_allocated(o) else None for o in origins(op.args[0])} or {None}
            firsts[op] = first
            for other in rest:
                confused[first].add(other)
                confused[other].add(first)
    numbers, count = dict[ir.Value | None, int](), 0
    for first in (None, *firsts.values()):
        if first not in numbers:
            numbers |= dict.fromkeys(reachable([first], confused.__getitem__), count)
            count += 1
    changed = (op for op, first in firsts.items() if op.access.region != numbers[first])
    return annotate(kernel, {op: op.access._replace(region=numbers[firsts[op]]) for op in changed})
