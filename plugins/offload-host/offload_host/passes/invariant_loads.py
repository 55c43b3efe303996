"""In a speculative version, load ahead of a loop what is the same in each of its rounds.

    for j in range(count[i]):           require 0 <= i < len(first)
        use(x[first[i] + j])            start = first[i]
                                        for j in range(count[i]):
                                            use(x[start + j])

LLVM cannot move a load whose mask changes, nor one past a poll. And the checks of the indices that
are computed from it can then leave the loop too.
"""

from collections.abc import Iterator, Sequence

from offload_compiler import ir
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.analysis.uses import defined_in
from offload_compiler.ir.types import BOOL, GLOBAL, U64
from offload_compiler.passes.checks import remove_checks
from offload_compiler.passes.rewrite import Rewriter
from offload_compiler.passes.simplify import simplify
from offload_host.plan.guards import tests_indices
from offload_host.plan.restarts import before_effects
from offload_host.plan.variant import Schedule

_MOST_LOADS = 32
"""More would only move to the stack."""


def hoist_loads(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    hoisted: dict[ir.Loop, list[ir.Op]] = {}
    moved: set[ir.Op] = set()
    for loop in ir.loops([kernel.function.body]):
        if isinstance(loop, ir.For) and loop in before_effects(kernel):
            hoisted[loop] = _invariants(kernel, loop, moved)
            moved.update(hoisted[loop])
    return remove_checks(simplify(_Hoister(hoisted, moved).kernel(kernel))) if moved else kernel


def _invariants(kernel: ir.Kernel, loop: ir.For, moved: set[ir.Op]) -> list[ir.Op]:
    """The loads, what is required of them, and what both are computed from, in order."""
    clobbers = [op for op in ir.operations([loop]) if op.name in ir.CLOBBERS]
    changing = set(defined_in(loop)).difference(result for op in moved for result in op.results)
    candidates, loads = [], 0
    for op in _unguarded(loop.round, set()):
        if op.name == "check":  # it may vouch for the shape of what follows
            break
        if op in moved or not changing.isdisjoint(op.args):
            continue
        is_load = op.name == "load" and _may_move(kernel, op, clobbers)
        if op.name in ir.PURE or op.name == "require" or (is_load and loads < _MOST_LOADS):
            loads += is_load
            candidates.append(op)
            changing.difference_update(op.results)
    needed, chosen = set[ir.Value](), []
    for op in reversed(candidates if loads else []):
        if op.name not in ir.PURE or op.result in needed:
            needed.update(op.args)
            chosen.append(op)
    return chosen[::-1]


def _unguarded(statements: Sequence[ir.Statement], guards: set[ir.Block]) -> Iterator[ir.Op]:
    """What a test of indices protects is often out of bounds, and would restart every vector."""
    for statement in statements:
        if isinstance(statement, ir.Block):
            yield from _unguarded(statement.body, guards)
            guards.discard(statement)
        elif isinstance(statement, ir.Loop):
            body = statement.round if isinstance(statement, ir.For) else statement.body
            yield from _unguarded(body, guards)
        elif isinstance(statement, ir.Jump):
            if statement.when is not None and tests_indices(statement.when):
                guards.add(statement.target)
        elif not guards:
            yield statement


def _may_move(kernel: ir.Kernel, load: ir.Op, clobbers: Sequence[ir.Op]) -> bool:
    at, ranges = ir.Address.of(load), ranges_of(kernel)
    if load.access.ordered or any(ranges[index][1] < 0 for index in at.indices):
        return False
    return _is_always_there(kernel, at) and all(_spares(kernel, op, load) for op in clobbers)


def _is_always_there(kernel: ir.Kernel, at: ir.Address) -> bool:
    """An argument itself. A view of one may exist only if the loop is entered."""
    params = kernel.function.params
    return isinstance(at.offset, ir.Const) and any(
        params[array.position] is at.base
        and array.rank == len(at.extents) > 0
        and params[array.position + 1] is at.extents[0]
        and all(isinstance(extent, ir.Const) or extent in params for extent in at.extents)
        for array in kernel.arrays
    )


def _spares(kernel: ir.Kernel, clobber: ir.Op, load: ir.Op) -> bool:
    if clobber.name in ("invoke", "defer"):  # the arena and the queue lie in no argument
        return True
    if clobber.name not in ("store", "atomic") or clobber.access.ordered:
        return False
    if clobber.name == "atomic" and not clobber.access.hint:
        return False
    written = clobber.args[0]
    is_another = written is not load.args[0] and written in kernel.function.params
    is_own = written.type is not GLOBAL or clobber.access.region > 0
    return is_own or (kernel.disjoint and is_another)


class _Hoister(Rewriter):
    def __init__(self, hoisted: dict[ir.Loop, list[ir.Op]], moved: set[ir.Op]) -> None:
        super().__init__()
        self._hoisted, self._moved = hoisted, moved

    def op(self, op: ir.Op) -> None:
        if op not in self._moved:
            super().op(op)

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        for op in self._hoisted.get(loop, ()):
            self.builder.exact, self.builder.where = op.exact, op.where
            if op.name == "load":
                self._require_bounds(ir.Address.of(op))
                self.annotated(op, op.access._replace(proven=frozenset(range(op.access.rank))))
            else:
                super().op(op)
        super().loop(loop, inits)

    def _require_bounds(self, at: ir.Address) -> None:
        """Even those that were proven: the proof may hold only in the loop."""
        builder = self.builder
        for pair in zip(at.indices, at.extents, strict=True):
            unsigned = (builder.cast(self.value(value), U64) for value in pair)
            builder.emit("require", [builder.op("lt", *unsigned, type=BOOL)])
