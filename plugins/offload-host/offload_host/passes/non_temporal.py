"""Let the stores to an array that is never read pass the caches, so that no line of it is fetched.

    store (%out + 0)[...], %x            store<hint=non_temporal> (%out + 0)[...], %x

They do so only where they are whole vectors, and the launch turns out too large for any cache.
"""

from offload_compiler import ir
from offload_compiler.passes.rewrite import annotate

_MOST_ARRAYS = 4
"""A CPU combines the writes to only a few lines at a time."""


def mark_non_temporal(kernel: ir.Kernel) -> ir.Kernel:
    accesses = [op for op in ir.operations([kernel.function.body]) if op.name in ir.ACCESSES]
    read = {op.args[0] for op in accesses if op.name in ("load", "atomic")}
    unread = set(kernel.function.params) - read
    stores = [op for op in accesses if op.name == "store" and op.args[0] in unread]
    if len({op.args[0] for op in stores}) > _MOST_ARRAYS:
        return kernel
    return annotate(kernel, {op: op.access._replace(hint="non_temporal") for op in stores})
