"""Check a loop's indices once, ahead of it, at the ends of their ranges.

    for j in range(start, stop):      if start >= 0 and stop < len(x):
        use(x[j + 1])                     the loop, with no check and no wrap
                                      else: the loop as it was

Ahead of its first effect, a speculative version needs no second loop: it requires the condition,
and starts again in the general version if that fails. Vectors never have a second loop.
"""

import functools
from collections import defaultdict
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.analysis.uses import defined_in
from offload_compiler.ir.types import BOOL
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter
from offload_compiler.passes.simplify import simplify
from offload_host.plan.guards import tests_indices
from offload_host.plan.restarts import before_effects, is_speculative
from offload_host.plan.variant import Form

Index = tuple[ir.Op, int]
"""An access and one of its axes."""
_Ends = tuple[ir.Value, ir.Value]


def version_loops(kernel: ir.Kernel, form: Form) -> ir.Kernel:
    if not any(isinstance(loop, ir.For) for loop in ir.loops([kernel.function.body])):
        return kernel
    plan = _Plan(kernel, may_copy=form.lanes == 1)
    return remove_dead_code(simplify(_Hoister(plan).kernel(kernel))) if plan.hoisted else kernel


class _Plan:
    """Gives each index to the outermost loop ahead of which its ends are known."""

    def __init__(self, kernel: ir.Kernel, *, may_copy: bool) -> None:
        self.restartable = before_effects(kernel) if is_speculative(kernel) else frozenset()
        self._may_copy = may_copy
        self.hoisted: defaultdict[ir.Loop, list[Index]] = defaultdict(list)
        self.counters: dict[ir.Value, ir.For] = {}
        self._inside = functools.cache(defined_in)
        self.is_invariant = functools.cache(self._is_invariant)
        self._has_ends = functools.cache(self._find_ends)
        self.ranges = ranges_of(kernel)
        self._visit(kernel.function.body.body, [], {})

    def _visit(
        self, statements: Sequence[ir.Statement], loops: list[ir.Loop], guards: dict[ir.Block, int]
    ) -> None:
        """`guards`: blocks that a test of indices may have left, and the depth of its loop.

        What such a test protects is often out of bounds at the ends, so it is not hoisted past it.
        """
        for statement in statements:
            if isinstance(statement, ir.For):
                self.counters[statement.counter] = statement
                self._visit(statement.round, [*loops, statement], guards)
            elif isinstance(statement, ir.Loop):
                self._visit(statement.body, [*loops, statement], guards)
            elif isinstance(statement, ir.Block):
                self._visit(statement.body, loops, guards)
                guards.pop(statement, None)
            elif isinstance(statement, ir.Jump):
                if statement.when is not None and tests_indices(statement.when):
                    guards[statement.target] = len(loops)
            elif statement.name in ir.ACCESSES:
                self._place(statement, loops[max(guards.values(), default=0) :])

    def _place(self, op: ir.Op, loops: Sequence[ir.Loop]) -> None:
        at = ir.Address.of(op)
        for axis, (index, extent) in enumerate(zip(at.indices, at.extents, strict=True)):
            if self.ranges.is_in_bounds(op, axis) or self.ranges[index][1] < 0:
                continue
            for loop in loops:
                is_allowed = self._may_copy or loop in self.restartable
                if is_allowed and self.is_invariant(extent, loop) and self._has_ends(index, loop):
                    self.hoisted[loop].append((op, axis))
                    break

    def _is_invariant(self, value: ir.Value, loop: ir.Loop) -> bool:
        if value not in self._inside(loop):
            return True
        op = value.source
        return bool(op and op.name in ir.PURE and all(self.is_invariant(a, loop) for a in op.args))

    def _find_ends(self, value: ir.Value, loop: ir.Loop) -> bool:
        if self.is_invariant(value, loop):
            return True
        if (counted := self.counters.get(value)) is not None:
            return self._has_ends(counted.start, loop) and self._has_ends(counted.stop, loop)
        op = value.source
        return bool(op and self._is_monotonic(op) and all(self._has_ends(a, loop) for a in op.args))

    def _is_monotonic(self, op: ir.Op) -> bool:
        """In each argument, so that its ends are among those of the arguments' ends."""
        type = op.result.type
        if op.name == "cast":
            return op.args[0].type.is_integer and self.ranges.fits(op.args[0], type)
        if op.name == "floordiv":
            return self.ranges[op.args[1]][0] > 0
        may_wrap = self.ranges[op.result] == (type.min, type.max)
        return op.name in ("min", "max") or (op.name in ("add", "sub", "mul") and not may_wrap)


class _Hoister(Rewriter):
    def __init__(self, plan: _Plan) -> None:
        super().__init__()
        self._plan = plan
        self._proven: set[Index] = set()
        self._is_fallback = False

    def op(self, op: ir.Op) -> None:
        if op.name in ir.ACCESSES:
            axes = {axis for axis in range(op.access.rank) if (op, axis) in self._proven}
            self.annotated(op, op.access._replace(proven=op.access.proven | axes))
        else:
            super().op(op)

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        indices = [] if self._is_fallback else self._plan.hoisted.get(loop, [])
        if not indices:
            super().loop(loop, inits)
            return
        conditions = _Bounds(self, self._plan, loop).conditions(indices)
        self._proven.update(indices)
        if loop in self._plan.restartable:
            for condition in conditions:
                self.builder.emit("require", [condition])
            super().loop(loop, inits)
            return
        with self.builder.block() as unproven:
            for condition in conditions:
                self.builder.jump(unproven, when=self.builder.op("not", condition))
            if self.builder.reachable:
                super().loop(loop, inits)
        self._proven.difference_update(indices)
        if self.builder.reachable:
            self._is_fallback = True
            super().loop(loop, inits)
            self._is_fallback = False


class _Bounds:
    """Computes, ahead of a loop, the least and the greatest that values in it can be."""

    def __init__(self, hoister: _Hoister, plan: _Plan, loop: ir.Loop) -> None:
        self._hoister, self._plan, self._loop = hoister, plan, loop
        self._inside = defined_in(loop)
        self._op = hoister.builder.op
        self._ends = functools.cache(self._compute_ends)

    def conditions(self, indices: Sequence[Index]) -> list[ir.Value]:
        lows: dict[ir.Value, None] = {}
        limits: defaultdict[ir.Value, dict[ir.Value, None]] = defaultdict(dict)
        for op, axis in indices:
            at = ir.Address.of(op)
            low, high = self._ends(at.indices[axis])
            lows[low] = None
            if op.access.site is not None:
                limits[high][self._ends(at.extents[axis])[0]] = None
        # Columns share an index, and LLVM finds the least of their lengths once for a launch.
        least = functools.partial(functools.reduce, functools.partial(self._op, "min"))
        return [
            *(self._op("ge", low, ir.Const(low.type, 0), type=BOOL) for low in lows),
            *(self._op("lt", high, least(extents), type=BOOL) for high, extents in limits.items()),
        ]

    def _compute_ends(self, value: ir.Value) -> _Ends:
        if value not in self._inside:
            return self._hoister.value(value), self._hoister.value(value)
        if (counted := self._plan.counters.get(value)) is not None:
            return self._of_counter(counted)
        op, type = value.source, value.type
        assert op is not None
        ends = [self._ends(arg) for arg in op.args]
        if self._plan.is_invariant(value, self._loop):
            self._hoister.builder.exact = op.exact
            same = self._op(op.name, *(low for low, _ in ends), type=type, info=op.info)
            return same, same
        if op.name in ("mul", "floordiv"):
            firsts, seconds = map(dict.fromkeys, ends)
            corners = [self._op(op.name, a, b, type=type) for a in firsts for b in seconds]
            low, high = (
                functools.reduce(functools.partial(self._op, name), corners)
                for name in ("min", "max")
            )
            return low, high
        if op.name == "sub":
            ends[1] = ends[1][1], ends[1][0]
        low, high = (self._op(op.name, *side, type=type) for side in zip(*ends, strict=True))
        return low, high

    def _of_counter(self, counted: ir.For) -> _Ends:
        op, type, ranges = self._op, counted.counter.type, self._plan.ranges
        if counted.step < 0:
            last = op("add", self._ends(counted.stop)[0], ir.Const(type, 1))
            lowest = ir.Const(type, ranges[counted.counter][0])
            return op("max", last, lowest), self._ends(counted.start)[1]
        first, latest_start = self._ends(counted.start)
        last = op("sub", self._ends(counted.stop)[1], ir.Const(type, 1))
        if counted.step > 1 and first is latest_start and ranges.is_nonnegative(counted.start):
            last = op("sub", last, op("mod", op("sub", last, first), ir.Const(type, counted.step)))
        # Beyond the counter's known range, what is computed from it might wrap.
        greatest = ranges[counted.counter][1]
        return first, op("min", last, ir.Const(type, greatest)) if greatest < type.max - 1 else last
