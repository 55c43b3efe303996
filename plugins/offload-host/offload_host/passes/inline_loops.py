"""Inline the helpers that hold one of the author's loops, since only the kernel's own can poll.

%1: float64 = call<iterate> %x, %n          %1: float64 = block1:
                                              for %j: int64 from 0 to %n ...
"""

from offload_compiler import ir
from offload_compiler.analysis.cache import per_function
from offload_compiler.analysis.procedures import callees_of
from offload_compiler.passes.inline import inline_calls
from offload_compiler.pipeline import optimise


def inline_loops(kernel: ir.Kernel) -> ir.Kernel:
    if not any(map(_has_a_loop, callees_of(kernel.function))):
        return kernel
    return optimise(inline_calls(kernel, lambda callee: None if _has_a_loop(callee) else callee))


@per_function
def _has_a_loop(function: ir.Function) -> bool:
    """The library's operations have no lines, and its loops are short."""
    in_loops = (op for loop in ir.loops([function.body]) for op in ir.operations(loop.body))
    return any(op.where for op in in_loops) or any(map(_has_a_loop, callees_of(function)))
