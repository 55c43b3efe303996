"""Replace calls by their callees' bodies, and weak types by the plain ones that hold them.

    %1: int = call<twice> %0          %1: int64 = add %0, %0

A policy says which calls stay. By default, a callee that does nothing but compute stays if its
author asked for that, or if the kernel would otherwise be too large to compile.
"""

import functools
import math
from collections.abc import Callable, Sequence

from offload.errors import CompileError
from offload_compiler import ir
from offload_compiler.analysis.cache import per_function
from offload_compiler.analysis.procedures import call_graph, callees_of
from offload_compiler.ir.types import CONSTANT, plain
from offload_compiler.passes.return_faults import return_faults
from offload_compiler.passes.rewrite import Rewriter

Policy = Callable[[ir.Function], ir.Function | None]
"""What to call in a function's place, or None to inline it."""

_LARGEST = 40_000
"""Operations, after inlining. LLVM takes about a minute for so many."""
_SLOW = 10_000
_SIZES_KEPT = (math.inf, 1000, 32)


def inline_calls(kernel: ir.Kernel, policy: Policy | None = None) -> ir.Kernel:
    if policy is None and _fitting_policy(kernel.function) is None:
        kernel = kernel.with_function(return_faults(kernel.function, _computes_and_checks))
    return _Inliner(policy or default_policy(kernel.function)).kernel(kernel)


def _limit(function: ir.Function) -> int:
    return max(_LARGEST, 4 * sum(len(_own_operations(f)) for f in call_graph(function)))


@per_function
def _fitting_policy(function: ir.Function) -> Policy | None:
    """The first that keeps the kernel within bounds, from the one that keeps the fewest calls."""
    limit = _limit(function)
    return next((p for p in map(_KeepLarge, _SIZES_KEPT) if p.size(function) <= limit), None)


def default_policy(function: ir.Function) -> Policy:
    if (fitting := _fitting_policy(function)) is not None:
        return fitting
    policy, limit = _KeepLarge(_SIZES_KEPT[-1]), _limit(function)
    size, callees = policy.size(function), call_graph(function)[1:]
    culprit = min((f for f in callees if policy.size(f) > limit), key=policy.size, default=function)
    raise CompileError(
        f"{function.name} grows to {size:,} operations when the calls in {culprit.name}() are "
        f"inlined, and the limit is {limit:,}; make repeated calls in a loop, or let the helpers "
        "take and return only numbers, with no indexing, so that they can stay functions"
    )


def refuse_many_copies(function: ir.Function) -> None:
    """For a kernel that another compiler can take, which keeps its calls."""
    once = sum(len(_own_operations(each)) for each in call_graph(function))
    if (size := _KeepLarge(math.inf).size(function)) > max(_SLOW, 3 * once):
        raise CompileError(
            f"inlining its calls makes {size:,} operations of {once:,}, which is slow to compile"
        )


def _own_operations(function: ir.Function) -> list[ir.Op]:
    return list(ir.operations([function.body]))


class _KeepLarge:
    def __init__(self, least: float) -> None:
        self._least = least
        self.size = functools.cache(self._measure)
        self._flat = functools.cache(lambda callee: _Inliner(self).function(callee))

    def __call__(self, callee: ir.Function) -> ir.Function | None:
        return self._flat(callee) if self._keeps(callee) else None

    def _keeps(self, callee: ir.Function) -> bool:
        is_wanted = callee.inline is False or self.size(callee) >= self._least
        return is_wanted and bool(callee.body.results) and _only_computes(callee)

    def _measure(self, function: ir.Function) -> int:
        callees = callees_of(function)
        inlined = sum(self.size(callee) for callee in callees if not self._keeps(callee))
        return len(_own_operations(function)) + inlined


@per_function
def _only_computes(function: ir.Function) -> bool:
    return all(
        _only_computes(op.callee) if op.name == "call" else _computes(op)
        for op in ir.operations([function.body])
    )


@per_function
def _computes_and_checks(function: ir.Function) -> bool:
    return not any(result.type.is_pointer for result in function.body.results) and all(
        _computes_and_checks(op.callee)
        if op.name == "call"
        else _computes(op) or op.name == "check"
        for op in ir.operations([function.body])
    )


def _computes(op: ir.Op) -> bool:
    if op.name == "load":
        return op.args[0].type is CONSTANT and op.access.site is None
    return op.name in ir.PURE and ir.OPS[op.name].scope is ir.Scope.FUNCTION


class _Inliner(Rewriter):
    def __init__(self, policy: Policy) -> None:
        super().__init__()
        self._kept_apart = policy
        self._caller: ir.Where | None = None
        self._ahead = ir.Builder()

    def function(self, function: ir.Function) -> ir.Function:
        copy = super().function(function)
        copy.body.body[:0] = self._ahead.statements
        return copy

    def parameters(self, params: Sequence[ir.Value]) -> Sequence[ir.Value]:
        return [ir.Value(plain(param.type)) for param in params]

    def type(self, value: ir.Value) -> ir.Type:
        return plain(value.type)

    def value(self, value: ir.Value) -> ir.Value:
        if isinstance(value, ir.Const):
            return ir.Const(plain(value.type), value.value)
        return self.values[value]

    def op(self, op: ir.Op) -> None:
        # The lines of our own library would tell the author nothing.
        self.builder.where = where = op.where or self._caller
        if op.name == "storage" and op.storage.is_the_launchs:
            if not self._ahead.statements:
                self._ahead.op("storage", type=op.result.type, info=op.storage)
            self.define(op.results, ir.outputs(self._ahead.statements[0]))
        elif op.name == "storage":  # each call of a helper has arrays of its own
            info = ir.Storage(op.storage.size, op.storage.unit)
            self.values[op.result] = self.builder.op("storage", type=op.result.type, info=info)
        elif op.name == "call" and (apart := self._kept_apart(op.callee)) is not None:
            results = [result.type for result in apart.body.results]
            self.define(op.results, self.builder.emit("call", self.all(op.args), results, apart))
        elif op.name == "call":
            callee = op.callee
            self.define(callee.params, self.all(op.args))
            outer, self._caller = self._caller, where
            self.block(callee.body)
            self._caller = outer
            if self.builder.reachable:
                self.define(op.results, self.all(callee.body.results))
        else:
            super().op(op)
