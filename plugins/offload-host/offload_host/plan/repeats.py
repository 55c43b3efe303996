"""Whether a work-item may run twice, so that a row's last vector can overlap the one before it."""

from offload_compiler import ir
from offload_compiler.analysis.pointers import origins_of
from offload_compiler.analysis.uses import names_in
from offload_compiler.analysis.writes import written_parameters

_ONLY_ONCE = ir.SERIAL | ir.SUBGROUP_OPS | {"fence", "notify", "arena"}


def may_repeat(kernel: ir.Kernel) -> bool:
    """Provided that its arrays do not overlap: it reads none of those that it writes.

    Not with one axis, which a graph cuts into tiles: the inputs of an earlier one may be gone.
    """
    function = kernel.function
    if kernel.grid.group or kernel.grid.rank == 1 or not _ONLY_ONCE.isdisjoint(names_in(function)):
        return False
    arrays = {function.params[array.position] for array in kernel.arrays}
    written = {function.params[position] for position in written_parameters(function)}
    for op in ir.operations([function.body]):
        if op.name in ("load", "store") and op.args[0].type is ir.types.GLOBAL:
            origins = origins_of(function)(op.args[0])
            if not origins <= (arrays if op.name == "store" else arrays - written):
                return False
        elif op.name == "call" and any(arg.type.is_pointer for arg in op.args):
            return False
    return True
