"""Where lanes loop over ranges that overlap, step through their union together.

    for j in range(start, stop):      if the union is short:
        use(x[j])                         for j in range(min of starts, max of stops):
                                              if start <= j < stop: use(x[j])
                                      else: the loop as it was

Each lane still sees its own values of j, in order. But j is now the same in all of them, so
gathers become single loads. Searches among neighbours that are sorted by place gain the most.
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.divergence import VARYING
from offload_compiler.analysis.ranges import Ranges, ranges_of
from offload_compiler.ir.types import BOOL
from offload_compiler.passes.rewrite import Rewriter
from offload_host.plan.jagged import are_consecutive
from offload_host.plan.lanes import Lanes, lanes_of
from offload_host.plan.variant import Schedule

_GATHERED_LANE, _SHORTEST_ROUND = 4, 24
"""In vector operations."""


def make_loops_uniform(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    counted = (loop for loop in ir.loops([kernel.function.body]) if isinstance(loop, ir.For))
    found = {loop: gathers for loop in counted if (gathers := _gain(loop, lanes_of(kernel)))}
    worth = {
        loop: 1
        + gathers * schedule.lanes * _GATHERED_LANE // _round(loop, lanes_of(kernel), schedule)
        for loop, gathers in found.items()
    }
    return _Uniter(worth, ranges_of(kernel)).kernel(kernel) if worth else kernel


def _round(loop: ir.For, lanes: Lanes, schedule: Schedule) -> int:
    """Its arithmetic, which the union repeats more often."""
    varying = (
        op.result
        for op in ir.operations(loop.round)
        if op.name in ir.PURE and op.result.type.is_float and not lanes.is_uniform(op.result)
    )
    bits = sum(value.type.bits for value in varying) * schedule.lanes
    return max(bits // schedule.level.vector_bits, _SHORTEST_ROUND)


def _gain(loop: ir.For, lanes: Lanes) -> int:
    """The gathers that it saves, for an innermost loop that counts in ones from varying starts."""
    if loop.step != 1 or lanes.stride(loop.counter) is not VARYING or any(ir.loops(loop.body)):
        return 0
    if len(loop.header) > 1 or loop.counter in loop.exit.args or loop.nexts is None:
        return 0
    if any(ir.OPS[op.name].effect is ir.Effect.EXCHANGE for op in ir.operations(loop.body)):
        return 0
    return 0 if are_consecutive(loop, lanes) else _gathers_saved(loop.round, loop.counter, lanes)


def _gathers_saved(body: Sequence[ir.Statement], counter: ir.Value, lanes: Lanes) -> int:
    becomes_uniform, count = {counter}, 0
    for op in ir.operations(body):
        varying = {arg for arg in op.args if not lanes.is_uniform(arg)}
        if varying and varying <= becomes_uniform and (op.name in ir.PURE or op.name == "load"):
            becomes_uniform.add(op.result)
            count += op.name == "load" and op.args[0].type is not ir.types.PRIVATE
    return count


class _Uniter(Rewriter):
    def __init__(self, worth: dict[ir.For, int], ranges: Ranges) -> None:
        """`worth`: how many rounds over the union take as long as one with gathers."""
        super().__init__()
        self._worth = worth
        self._ranges = ranges

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if isinstance(loop, ir.For) and loop in self._worth:
            with self.builder.block() as apart:
                self._over_union(loop, inits, *self._union(loop, apart))
        super().loop(loop, inits)

    def _union(self, loop: ir.For, apart: ir.Block) -> tuple[ir.Value, ir.Value]:
        """Its ends. Leaves `apart` if it is too long."""
        builder, op = self.builder, self.builder.op
        start, stop = self.value(loop.start), self.value(loop.stop)
        has_rounds = op("lt", start, stop, type=BOOL)

        def across(kind: str, value: ir.Value, otherwise: int) -> ir.Value:
            chosen = op("select", has_rounds, value, ir.Const(value.type, otherwise))
            return builder.emit("across", [chosen], [value.type], kind)[0]

        first = across("min", start, self._ranges[loop.start][1])
        end = across("max", stop, self._ranges[loop.stop][0])
        worth = builder.const(start.type, self._worth[loop])
        union = op("floordiv", op("sub", op("max", end, first), first), worth)
        longest = across("max", op("sub", stop, start), 0)
        is_far_flung = op(
            "or",
            op("gt", union, longest, type=BOOL),
            op("lt", union, builder.const(start.type, 0), type=BOOL),
        )
        builder.jump(apart, when=is_far_flung)
        return first, end

    def _over_union(
        self, loop: ir.For, inits: Sequence[ir.Value], first: ir.Value, end: ir.Value
    ) -> None:
        builder, op = self.builder, self.builder.op
        start, stop = self.value(loop.start), self.value(loop.stop)
        with builder.counted(first, end, 1, inits) as union:
            self.define(ir.outputs(loop), ir.outputs(union))
            self.jump(loop.exit)
            with builder.block() as one_round:
                is_early = op("lt", union.counter, start, type=BOOL)
                is_late = op("ge", union.counter, stop, type=BOOL)
                builder.jump(one_round, union.params, op("or", is_early, is_late))
                self.statements(loop.round)
                if builder.reachable:
                    builder.jump(one_round, self.all(loop.nexts or ()))
            one_round.results = [ir.Value(param.type) for param in union.params]
            union.nexts = list(one_round.results)
