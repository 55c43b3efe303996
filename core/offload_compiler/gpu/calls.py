"""Which helpers stay functions on a GPU, for LLVM's cost model to inline or not.

The rest are inlined here, where ranges then remove their checks: those that are small or called
once, which LLVM would inline too, and those that need the kernel's own frame.
"""

from collections import Counter

from offload_compiler import ir
from offload_compiler.analysis.divergence import across_group
from offload_compiler.analysis.pointers import is_allocated, origins_of
from offload_compiler.lower.memories import mixes_spaces
from offload_compiler.lower.plain_loops import make_loops_plain
from offload_compiler.passes.generalise import share_specialisations
from offload_compiler.passes.inline import inline_calls
from offload_compiler.passes.pool_storage import has_array_variables
from offload_compiler.pipeline import Analysis, optimise, place

_SMALL = 48


def with_helpers(analysis: Analysis) -> ir.Kernel:
    kernel = analysis.with_calls
    if mixes_spaces(kernel.function):
        return analysis.kernel
    function = share_specialisations(kernel.function)
    policy = _Policy(kernel, function)
    kernel = inline_calls(kernel.with_function(function), policy)
    if not any(policy.kept.values()) or has_array_variables(kernel.function):
        return analysis.kernel
    kernel = optimise(place(_with_blocks_in_view(kernel)))
    if _count_allocations(kernel) > _count_allocations(analysis.kernel):  # a call hinders fusion
        return analysis.kernel
    # A call hides which of its results are the same for a whole group.
    waiting_at = across_group(kernel.function).waiting_at
    collectives = (op for op in ir.operations([kernel.function.body]) if op.name in ir.COLLECTIVES)
    return analysis.kernel if any(waiting_at[op] for op in collectives) else kernel


def _count_allocations(kernel: ir.Kernel) -> int:
    return sum(op.name == "allocate" for op in ir.operations([kernel.function.body]))


def _with_blocks_in_view(kernel: ir.Kernel) -> ir.Kernel:
    """Inline the helpers that are given allocated memory, so that it can be placed."""
    origins = origins_of(kernel.function)
    calls = (op for op in ir.operations([kernel.function.body]) if op.name == "call")
    given = {op.callee for op in calls if any(is_allocated(o) for a in op.args for o in origins(a))}
    if not given:
        return kernel
    return _with_blocks_in_view(inline_calls(kernel, lambda f: None if f in given else f))


class _Policy:
    def __init__(self, kernel: ir.Kernel, function: ir.Function) -> None:
        self.kept: dict[ir.Function, ir.Function | None] = {}
        self._kernel = kernel._replace(known={})
        self._sites: Counter[ir.Function] = Counter()
        callers = [function]
        for caller in callers:
            for op in ir.operations([caller.body]):
                if op.name == "call":
                    callers += [] if op.callee in self._sites else [op.callee]
                    self._sites[op.callee] += 1

    def __call__(self, callee: ir.Function) -> ir.Function | None:
        if callee not in self.kept:
            self.kept[callee] = self._decide(callee)
        return self.kept[callee]

    def _decide(self, callee: ir.Function) -> ir.Function | None:
        if callee.inline or (callee.inline is None and self._sites[callee] == 1):
            return None
        if any(param.type is ir.types.PRIVATE for param in callee.params):
            return None  # its address would keep the array out of registers
        if any(result.type.is_pointer for result in callee.body.results):
            return None  # nothing would tell what it is to
        inlined = inline_calls(self._kernel.with_function(callee), self)
        flat = optimise(make_loops_plain(inlined)).function
        flat.callers = self._sites[callee]
        names = [op.name for op in ir.operations([flat.body])]
        returns = any(
            isinstance(s, ir.Jump) and s.target is flat.body for s in ir.walk([flat.body])
        )
        is_small = callee.inline is None and len(names) < _SMALL
        needs_kernel = any(ir.OPS[name].scope is not ir.Scope.FUNCTION for name in names)
        return None if is_small or not returns or needs_kernel else flat
