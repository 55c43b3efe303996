"""In a speculative version, require that a sum of small terms has too few of them to overflow.

for %j from 0 to %n with (%s: int32) = (0):     require %n <= 4210752
  %t: int32 = cast %byte                        for %j from 0 to %n with (%s: int32) = (0):
  check<0> (add_overflows %s, %t)                 %t: int32 = cast %byte
  again(add %s, %t)                               again(add %s, %t)
"""

from collections import defaultdict
from collections.abc import Iterator, Sequence

from offload_compiler import ir
from offload_compiler.analysis.growth import Growth, growth_of
from offload_compiler.analysis.loops import trip_count
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.analysis.uses import names_in
from offload_compiler.ir.types import BOOL, I64
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter
from offload_host.plan.lanes import FAR_FROM_WRAPPING
from offload_host.plan.restarts import before_effects
from offload_host.plan.variant import Schedule

_OF_SUMS = frozenset({"add_overflows", "sub_overflows"})
_USUAL_ROUNDS = 1024
"""A lower limit would send too many launches to the general version."""


def assume_short_sums(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    if _OF_SUMS.isdisjoint(names_in(kernel.function)) or not any(ir.loops([kernel.function.body])):
        return kernel
    wanted = dict(_limits_by_test(kernel))
    proven = Growth(kernel, _least(list(wanted.values()))).safe if wanted else set()
    limits = _least([each for test, each in wanted.items() if test in proven])
    if not limits:
        return kernel
    return remove_dead_code(_Assumer(limits, Growth(kernel, limits).safe).kernel(kernel))


def _least(limits: Sequence[dict[ir.Loop, int]]) -> dict[ir.Loop, int]:
    loops = dict.fromkeys(loop for each in limits for loop in each)
    return {loop: min(each[loop] for each in limits if loop in each) for loop in loops}


def _limits_by_test(kernel: ir.Kernel) -> Iterator[tuple[ir.Op, dict[ir.Loop, int]]]:
    """The loops that carry a sum share half of its type's room. The rest is for its start."""
    body, ranges, growth = kernel.function.body, ranges_of(kernel), growth_of(kernel)
    owners = {param: loop for loop in ir.loops([body]) for param in loop.params}
    origins: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
    for statement in ir.walk([body]):
        for source, target in ir.transfers(statement):
            origins[target].append(source)
        if isinstance(statement, ir.Op) and statement.name in ("add", "sub", "select"):
            origins[statement.result] += statement.args[-2:]

    def can_limit(loop: ir.Loop) -> bool:
        ends = (loop.start, loop.stop) if isinstance(loop, ir.For) else ()
        is_tame = all(max(map(abs, ranges[end])) < FAR_FROM_WRAPPING for end in ends)
        return bool(ends) and is_tame and loop in before_effects(kernel)

    for test in (op for op in ir.operations([body]) if op.name in _OF_SUMS):
        parts = list(test.args)
        for part in parts:
            parts += [origin for origin in dict.fromkeys(origins[part]) if origin not in parts]
        room = (
            test.args[0].type.max // 2 // max(min(max(map(abs, growth[a])) for a in test.args), 1)
        )
        loops = []
        for loop in dict.fromkeys(owners[part] for part in parts if part in owners):
            count = trip_count(loop, ranges) if isinstance(loop, ir.For) else None
            room //= count or 1
            loops += [loop] * (count is None)
        if loops and all(map(can_limit, loops)):
            limit = int(room ** (1 / len(loops)))
            if limit >= _USUAL_ROUNDS:
                yield test, dict.fromkeys(loops, limit)


class _Assumer(Rewriter):
    def __init__(self, limits: dict[ir.Loop, int], safe: set[ir.Op]) -> None:
        super().__init__()
        self._limits, self._safe = limits, safe

    def op(self, op: ir.Op) -> None:
        if op in self._safe:
            self.values[op.result] = ir.Const(op.result.type, False)
        else:
            super().op(op)

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if isinstance(loop, ir.For) and loop in self._limits:
            builder = self.builder
            ends = [builder.cast(end, I64) for end in self.all([loop.stop, loop.start])]
            span = builder.op("sub", *(ends if loop.step > 0 else ends[::-1]))
            limit = ir.Const(I64, self._limits[loop])
            builder.emit("require", [builder.op("le", span, limit, type=BOOL)])
        super().loop(loop, inits)
