"""Make a For of each loop that counts, however it was spelled.

    loop (%j: int64) = (0):                  for %j: int64 in 0 to %n:
      %1: bool = gt %n, %j                     leave block0() if done
      %2: bool = not %1                        ...
      leave block0() if %2
      ...
      %3: int64 = add 1, %j
      again(%3)

The test may be either way round, strict or not, and at the top or the bottom. A loop around a
barrier stays as it is, since it is a loop of the group and not of a work-item.
"""

from collections.abc import Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.ranges import Ranges, ranges_of
from offload_compiler.analysis.uses import defined_in
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter


class _Count(NamedTuple):
    position: int
    """Of the counter among the loop's parameters."""
    step: int
    limit: ir.Value
    is_inclusive: bool
    exit: ir.Jump
    tests_last: bool


def canonicalise_loops(kernel: ir.Kernel) -> ir.Kernel:
    plain = [loop for loop in ir.loops([kernel.function.body]) if not isinstance(loop, ir.For)]
    counts = {loop: count for loop in plain if (count := _match(loop, ranges_of(kernel)))}
    return remove_dead_code(_Canonicaliser(counts).kernel(kernel)) if counts else kernel


def _match(loop: ir.Loop, ranges: Ranges) -> _Count | None:
    if loop.nexts is None or any(op.name in ir.COLLECTIVES for op in ir.operations(loop.body)):
        return None
    invariant = _Invariants(loop)
    rest = (s for s in loop.body if not (isinstance(s, ir.Op) and _may_lead(s, invariant)))
    first = next(rest, None)
    last = next((s for s in reversed(loop.body) if not _is_pure(s)), None)
    for jump, tests_last in ((first, False), (last, True)):
        if not isinstance(jump, ir.Jump) or (test := _to_go_on(jump)) is None:
            continue
        if tests_last and not all(arg in loop.nexts or invariant(arg) for arg in jump.args):
            continue
        for name, tested, limit in (test, (ir.MIRRORED[test[0]], test[2], test[1])):
            candidates = loop.nexts if tests_last else loop.params
            if tested in candidates and tested.type.is_signed and invariant(limit):
                position = candidates.index(tested)
                step = _step(loop.params[position], loop.nexts[position])
                count = _Count(position, step, limit, name in ("le", "ge"), jump, tests_last)
                if step and _arrives(count, name, ranges[loop.inits[position]], ranges[limit]):
                    return count
    return None


def _is_pure(statement: ir.Statement) -> bool:
    return isinstance(statement, ir.Op) and statement.name in ir.PURE


class _Invariants:
    """Says whether a value can be computed once, ahead of the loop."""

    def __init__(self, loop: ir.Loop) -> None:
        self._varying = defined_in(loop)
        # What the loop loads before anything else, it loads at least once.
        may_load = not any(
            op.name in ir.CLOBBERS
            and not (op.name == "store" and op.args[0].type is ir.types.PRIVATE)
            for op in ir.operations(loop.body)
        )
        for op in loop.body:
            if not isinstance(op, ir.Op):
                may_load = False
                continue
            is_load = op.name == "load" and not op.access.ordered
            is_load = is_load and may_load and op.args[0].type is not ir.types.PRIVATE
            if (is_load or op.name in ir.PURE) and self._varying.isdisjoint(op.args):
                self._varying.remove(op.result)
            else:
                may_load &= op.name in ir.PURE

    def __call__(self, value: ir.Value) -> bool:
        return value not in self._varying


def _may_lead(op: ir.Op, invariant: _Invariants) -> bool:
    return op.name in ir.PURE or (op.name == "load" and invariant(op.result))


def _to_go_on(jump: ir.Jump) -> tuple[str, ir.Value, ir.Value] | None:
    """The comparison that holds where the jump is not taken."""
    op, holds = jump.when.source if jump.when else None, False
    while op is not None and op.name == "not":
        op, holds = op.args[0].source, not holds
    if op is None or op.name not in ir.COMPARISONS:
        return None
    return op.name if holds else ir.NEGATED[op.name], op.args[0], op.args[1]


def _step(param: ir.Value, following: ir.Value) -> int:
    """0 unless it is a constant."""
    match following.source:
        case ir.Op(name="add", args=[other, ir.Const() as step] | [ir.Const() as step, other]):
            return int(step.value) if other is param else 0
        case ir.Op(name="sub", args=[other, ir.Const() as step]):
            return -int(step.value) if other is param else 0
    return 0


def _arrives(count: _Count, name: str, start: tuple[int, int], limit: tuple[int, int]) -> bool:
    """Whether the counter runs towards the limit, and passes it without wrapping."""
    step, largest = abs(count.step), count.limit.type.max
    if count.step < 0:
        name, start, limit = ir.MIRRORED[name], (-start[1], -start[0]), (-limit[1], -limit[0])
        largest += 1
    if name == "ne":
        return step == 1 and start[1] + count.tests_last <= limit[0]
    last = max(limit[1] - (name == "lt"), start[1] if count.tests_last else -largest)
    return name in ("lt", "le") and last + step <= largest and step <= count.limit.type.max


class _Canonicaliser(Rewriter):
    def __init__(self, counts: dict[ir.Loop, _Count]) -> None:
        super().__init__()
        self._counts = counts

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if (count := self._counts.get(loop)) is None or loop.nexts is None:
            super().loop(loop, inits)
            return
        builder, invariant, position = self.builder, _Invariants(loop), count.position
        ahead = {s for s in loop.body if isinstance(s, ir.Op) and s.results and invariant(s.result)}
        self.statements([statement for statement in loop.body if statement in ahead])
        start, stop = inits[position], self.value(count.limit)
        towards = ir.Const(start.type, 1 if count.step > 0 else -1)
        if count.is_inclusive:
            stop = builder.op("add", stop, towards)
        if count.tests_last:  # the first round always runs
            stop = builder.op(
                "max" if count.step > 0 else "min", stop, builder.op("add", start, towards)
            )
        others = [*inits[:position], *inits[position + 1 :]]
        body = [statement for statement in loop.body if statement not in ahead]
        before, after = body[: body.index(count.exit)], body[body.index(count.exit) + 1 :]
        with builder.counted(start, stop, count.step, others) as copy:
            params = [*copy.params[:position], copy.counter, *copy.params[position:]]
            self.define(loop.params, params)
            if count.tests_last:
                carried = dict(zip(loop.nexts, params, strict=True))
                args = [carried.get(arg) or self.value(arg) for arg in count.exit.args]
                builder.jump(self.blocks[count.exit.target], args, copy.done)
            else:
                self.statements(before)
                builder.jump(self.blocks[count.exit.target], self.all(count.exit.args), copy.done)
            # Computed again past the exit, they leave in the header only what the exit needs.
            self.statements(before)
            self.statements(after)
            if builder.reachable:
                nexts = self.all(loop.nexts)
                copy.nexts = [*nexts[:position], *nexts[position + 1 :]]
