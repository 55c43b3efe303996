"""Where lanes loop over ranges that overlap, step through their union together.

    for j in range(start, stop):      if the union is short:
        use(x[j])                         for j in range(min of starts, max of stops):
                                              if start <= j < stop: use(x[j])
                                      else: the loop as it was

Each lane still sees its own values of j, in order. But j is now the same in all of them, so
gathers become single loads. Searches among neighbours that are sorted by place gain the most.
"""

from collections.abc import Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.ir.types import BOOL
from offload_compiler.passes.ranges import Ranges
from offload_compiler.passes.rewrite import Rewriter
from offload_host.codegen.counted import as_counted
from offload_host.codegen.lanes import Lanes

_LANES_PER_ROUND_SAVED = 6
"""Gathering this many elements takes about as long as one round of the sweep."""


class _Candidate(NamedTuple):
    counter: int
    """Its position among the loop's parameters."""
    stop: ir.Value
    exit: ir.Jump
    gathers: int


def sweep_ranges(kernel: ir.Kernel, width: int) -> ir.Function:
    lanes = Lanes(kernel, hopeful=False)
    found = {loop: match for loop in lanes.loops if (match := _match(loop, lanes)) is not None}
    return (
        _Sweeper(found, Ranges(kernel), width).function(kernel.function)
        if found
        else kernel.function
    )


def _match(loop: ir.Loop, lanes: Lanes) -> _Candidate | None:
    """An innermost loop that counts in ones."""
    if (counted := as_counted(loop)) is None or counted.step != 1:
        return None
    position, counter, _, stop, _, exit = counted
    tests, rest = ir.operations(loop.body[:2]), loop.body[3:]
    inside = list(ir.walk(rest))
    if any(
        isinstance(s, ir.Loop) or getattr(s, "name", "") in ("shuffle", "ballot") for s in inside
    ):
        return None
    if lanes.stride(counter) is not None or {counter, *(t.result for t in tests)} & set(exit.args):
        return None
    gathers = _gathers_saved(rest, counter, lanes)
    return _Candidate(position, stop, exit, gathers) if gathers else None


def _gathers_saved(body: Sequence[ir.Statement], counter: ir.Value, lanes: Lanes) -> int:
    becomes_uniform, count = {counter}, 0
    for op in ir.operations(body):
        varying = {arg for arg in op.args if not lanes.is_uniform(arg)}
        if varying and varying <= becomes_uniform and (op.name in ir.PURE or op.name == "load"):
            becomes_uniform.add(op.result)
            count += op.name == "load" and op.args[0].type is not ir.types.PRIVATE
    return count


class _Sweeper(Rewriter):
    def __init__(self, found: dict[ir.Loop, _Candidate], ranges: Ranges, width: int) -> None:
        super().__init__()
        self._found = found
        self._ranges = ranges
        self._width = width

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if (candidate := self._found.get(loop)) is not None:
            with self.builder.block() as apart:
                self._sweep(loop, list(inits), candidate, apart)
        super().loop(loop, inits)

    def _sweep(
        self, loop: ir.Loop, inits: list[ir.Value], candidate: _Candidate, apart: ir.Block
    ) -> None:
        builder, op, position = self.builder, self.builder.op, candidate.counter
        start, stop = inits[position], self.value(candidate.stop)
        has_rounds = op("lt", start, stop, type=BOOL)

        def across(kind: str, value: ir.Value, otherwise: int) -> ir.Value:
            chosen = op("select", has_rounds, value, ir.Const(value.type, otherwise))
            return builder.emit("across", [chosen], [value.type], kind)[0]

        inits[position] = across("min", start, self._ranges[loop.inits[position]][1])
        end = across("max", stop, self._ranges[candidate.stop][0])
        worth = builder.const(
            start.type, 1 + candidate.gathers * self._width // _LANES_PER_ROUND_SAVED
        )
        union = op("floordiv", op("sub", op("max", end, inits[position]), inits[position]), worth)
        longest = across("max", op("sub", stop, start), 0)
        is_far_flung = op(
            "or",
            op("gt", union, longest, type=BOOL),
            op("lt", union, builder.const(start.type, 0), type=BOOL),
        )
        builder.jump(apart, when=is_far_flung)

        with builder.loop(inits) as sweep:
            self.define(loop.params, sweep.params)
            counter, exit = sweep.params[position], candidate.exit
            others = [param for param in sweep.params if param is not counter]
            builder.jump(
                self.blocks[exit.target], self.all(exit.args), op("ge", counter, end, type=BOOL)
            )
            with builder.block() as one_round:
                is_idle = op(
                    "or", op("lt", counter, start, type=BOOL), op("ge", counter, stop, type=BOOL)
                )
                builder.jump(one_round, others, is_idle)
                test, negation, _, *rest = loop.body
                for decided, holds in ((test, True), (negation, False)):
                    assert isinstance(decided, ir.Op)
                    self.values[decided.result] = ir.Const(BOOL, holds)
                self.statements(rest)
                if builder.reachable:
                    nexts = self.all(loop.nexts or ())
                    builder.jump(one_round, nexts[:position] + nexts[position + 1 :])
            one_round.results = [ir.Value(param.type) for param in others]
            sweep.nexts = list(one_round.results)
            sweep.nexts.insert(position, op("add", counter, ir.Const(counter.type, 1)))
