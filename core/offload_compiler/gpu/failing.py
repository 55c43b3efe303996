"""Which operations can stop a launch."""

from collections.abc import Iterable

from offload_compiler import ir
from offload_compiler.analysis.cache import per_function
from offload_compiler.analysis.index_ends import Index
from offload_compiler.analysis.uses import names_in


def can_fail(op: ir.Op) -> bool:
    if op.name == "call":
        return function_can_fail(op.callee)
    return op.name == "check" or (op.name in ir.ACCESSES and op.access.site is not None)


@per_function
def function_can_fail(function: ir.Function) -> bool:
    return any(map(can_fail, ir.operations([function.body])))


def provable(function: ir.Function, indices: Iterable[Index]) -> list[Index]:
    """A work-item that outlives its fault may reach an access that trusts the check that failed."""
    outlives = function_can_fail(function) and not ir.COLLECTIVES.isdisjoint(names_in(function))
    return [index for index in indices if index.high is not None or not outlives]
