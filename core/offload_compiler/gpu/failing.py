"""Which operations can stop a launch."""

from offload_compiler import ir
from offload_compiler.analysis.cache import per_function


def can_fail(op: ir.Op) -> bool:
    if op.name == "call":
        return function_can_fail(op.callee)
    return op.name == "check" or (op.name in ir.ACCESSES and op.access.site is not None)


@per_function
def function_can_fail(function: ir.Function) -> bool:
    return any(map(can_fail, ir.operations([function.body])))
