"""Reduce what a filter keeps while it runs, so that `x[x > 0].sum()` needs no memory.

    %y = allocate %bytes, 0                       reduce %i from 0 to %n with (%s, %k) = (0.0, 0):
    %count = filter %i from 0 to %n with (%k):      if %x[%i] > 0: again(add %s, %x[%i], %k + 1)
      if %x[%i] > 0: store %y[%k], %x[%i]           else: again(%s, %k)
    reduce %j from 0 to %count with (%s) = (0.0):
      again(add %s, (load %y[%j]))

The filter itself stays, with no stores, if its count or its checks are still needed.
"""

from collections.abc import Callable, Sequence

from offload_compiler import ir
from offload_compiler.analysis.uses import users_of
from offload_compiler.ir.array_loops import FILTER, REDUCE
from offload_compiler.lower.aliasing import aliasing_of
from offload_compiler.lower.order import order_of
from offload_compiler.lower.planning import CHEAP
from offload_compiler.lower.producers import Producer, producers_in
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter


def fuse_filters(kernel: ir.Kernel) -> ir.Kernel:
    function, fuser = kernel.function, _Fuser()
    for producer in producers_in(function, FILTER):
        if len(producer.axes) > 1 or (reductions := _reductions(function, producer)) is None:
            continue
        readers = {*producer.reads, *reductions}
        is_needed = (
            producer.can_fail or not users_of(function)[producer.block.results[0]] <= readers
        )
        if producer.cost <= CHEAP or len(reductions) + is_needed <= 1:
            fuser.add(producer, reductions, is_needed=is_needed)
    return remove_dead_code(fuser.kernel(kernel)) if fuser.dropped else kernel


def _reductions(function: ir.Function, producer: Producer) -> set[ir.For] | None:
    """Those that run along its array, unless anything else reads that."""
    order, found = order_of(function), set()
    depth, (count,) = len(order.loops_around[producer.block]), producer.block.results
    for load in producer.reads:
        match (
            order.loops_around[load][depth:],
            producer.reads[load].indices(ir.Address.of(load).indices),
        ):
            case [ir.For(role=role) as loop, *_], [index] if (
                role == REDUCE and index is loop.counter
            ):
                if loop.stop is not count or load.access.site is not None:
                    return None
                found.add(loop)
            case _:
                return None
    first, last = order.end[producer.block], max((order.end[loop] for loop in found), default=0)
    return None if aliasing_of(function).may_change(producer.sources, first, last) else found


class _Fuser(Rewriter):
    def __init__(self) -> None:
        super().__init__()
        self.dropped: set[ir.Statement] = set()
        self._filter_of: dict[ir.Loop, Producer] = {}
        self._stores: dict[ir.Op, ir.Op] = {}
        """For each load, the store whose value it takes."""
        self._instead: dict[ir.Op, Callable[[], None]] = {}
        """While a filter runs for a reduction: what takes the place of its last store."""
        self._states: dict[ir.Block, list[ir.Value]] = {}
        """Then, for each of its blocks: the reduction's state, which they pass on too."""

    def add(self, producer: Producer, reductions: set[ir.For], *, is_needed: bool) -> None:
        self.dropped.update(
            producer.allocations, producer.stores, [] if is_needed else [producer.block]
        )
        self._filter_of |= dict.fromkeys(reductions, producer)
        self._stores |= {load: read.store for load, read in producer.reads.items()}

    def op(self, op: ir.Op) -> None:
        if op in self._instead:
            self._instead[op]()
        elif op in self._stores:
            self.values[op.result] = self.value(self._stores[op].args[-1])
        elif op not in self.dropped:
            super().op(op)

    def jump(self, jump: ir.Jump) -> None:
        args = [*self.all(jump.args), *self._states.get(jump.target, ())]
        self.builder.jump(self.blocks[jump.target], args, jump.when and self.value(jump.when))

    def block(self, block: ir.Block) -> None:
        if block in self.dropped:
            return
        state = self._states.get(block, [])
        stand_ins = [ir.Value(value.type) for value in state]
        with self.builder.block() as self.blocks[block]:
            self.statements(block.body)
        self.close_block(block, [*block.results, *stand_ins])
        if self.builder.reachable:
            state[:] = self.all(stand_ins)

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if not (isinstance(loop, ir.For) and loop in self._filter_of):
            super().loop(loop, inits)
            return
        producer = self._filter_of[loop]
        (axis,), last = producer.axes, producer.stores[-1]
        with self.copying(axis, [*self.all(axis.inits), *inits]) as copy:
            assert isinstance(copy, ir.For)
            copy.role, (count, *state) = REDUCE, copy.params

            def reduce() -> None:
                self.define([loop.counter, *loop.params], [count, *state])
                self.statements(loop.round)
                if self.builder.reachable:
                    state[:] = self.all(loop.nexts or ())

            self.define([*axis.params, *loop.params], copy.params)
            self.builder.jump(self.blocks[loop.exit.target], self.all(loop.exit.args), copy.done)
            blocks = [
                b for b in ir.walk(axis.round) if isinstance(b, ir.Block) and last in ir.walk([b])
            ]
            self._instead[last] = reduce
            self._states |= dict.fromkeys(blocks, state)
            self.statements(axis.round)
            del self._instead[last]
            for block in blocks:
                del self._states[block]
            if self.builder.reachable:
                copy.nexts = [*self.all(axis.nexts or ()), *state]
