"""Which of a kernel's array parameters it may write."""

from offload_compiler import ir
from offload_compiler.analysis.pointers import origins_of


def written_parameters(function: ir.Function) -> list[int]:
    """Their positions."""
    bases = {op.args[0] for op in ir.operations([function.body]) if op.name in ("store", "atomic")}
    written = set[ir.Value]().union(*map(origins_of(function), bases))
    return [position for position, param in enumerate(function.params) if param in written]
