"""Copy a panel that every row reads into the thread's own memory, once for all of its rows.

    for k in range(n):                    if not is_packed:
        total += a[row, k] * b[k, x]          for k in range(n): panel[k] = b[k, x]
                                          for k in range(n):
                                              total += a[row, k] * panel[k]

The copy is dense, so it stays in the cache whatever the strides, and a gather becomes a run. It is
for a speculative version whose vectors go down the rows before they move along them.
"""

import functools
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.analysis.writes import written_parameters
from offload_compiler.ir.types import BOOL, I64, PRIVATE
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter
from offload_host.passes.speculation import requiring
from offload_host.plan.lanes import lanes_of
from offload_host.plan.restarts import before_effects
from offload_host.plan.variant import Schedule

_PANEL_BYTES = 1 << 20


def pack_panels(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    if not schedule.packs:
        return kernel
    for loop in ir.loops(kernel.function.body.body):
        if isinstance(loop, ir.For) and (loads := _shared_by_rows(kernel, loop)):
            packed = remove_dead_code(_Packer(loop, loads, schedule.lanes).kernel(kernel))
            is_assumed = kernel.disjoint
            return (
                packed if is_assumed else requiring(packed._replace(disjoint=True), "are_disjoint")
            )
    return kernel


def _shared_by_rows(kernel: ir.Kernel, loop: ir.For) -> list[ir.Op]:
    """The loads of each round that depend on nothing but the counter and the last axis."""
    lanes, ranges, params = lanes_of(kernel), ranges_of(kernel), kernel.function.params
    written = {params[at] for at in written_parameters(kernel.function)}

    @functools.cache
    def follows(value: ir.Value, *, may_move: bool) -> bool:
        if isinstance(value, ir.Const) or value in params:
            return True
        if (op := value.source) is None:
            return may_move and value is loop.counter
        if op.name in ir.POSITIONS:
            return may_move and op.info == kernel.grid.rank - 1
        return op.name in ir.PURE and all(follows(arg, may_move=may_move) for arg in op.args)

    is_fixed = all(follows(end, may_move=False) for end in (loop.start, loop.stop))
    is_whole = loop in before_effects(kernel) and not lanes.waiting_at[loop]
    if not (is_fixed and is_whole and loop.step == 1 and loop.counter.type.bits == 64):
        return []
    found = []
    for op in loop.round:
        if not isinstance(op, ir.Op):
            break
        if op.name == "load" and op.args[0] in params and op.args[0] not in written:
            is_proven = all(ranges.is_in_bounds(op, axis) for axis in range(op.access.rank))
            is_shared = all(follows(arg, may_move=True) for arg in op.args)
            found += [op] * (is_proven and is_shared and not lanes.is_uniform(op.result))
    return found


class _Packer(Rewriter):
    def __init__(self, loop: ir.For, loads: Sequence[ir.Op], lanes: int) -> None:
        super().__init__()
        self._loop, self._loads = loop, loads
        self._most = _PANEL_BYTES // (lanes * sum(load.element.size for load in loads))
        self._panels: dict[ir.Op, ir.Value] = {}

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if loop is self._loop:
            self._fill(*self.all([self._loop.start, self._loop.stop]))
        super().loop(loop, inits)

    def op(self, op: ir.Op) -> None:
        if op in self._panels:
            place = self._place(op, self.value(self._loop.counter))
            self.define(op.results, self.builder.emit("load", place, [op.result.type], _own(op)))
        else:
            super().op(op)

    def _fill(self, start: ir.Value, stop: ir.Value) -> None:
        b = self.builder
        length = b.cast(b.op("sub", stop, start), I64)
        b.emit("require_below", [length, ir.Const(I64, self._most + 1)])
        for load in self._loads:
            storage = ir.Storage(self._most * load.element.size, load.element.size)
            self._panels[load] = b.op("storage", type=PRIVATE, info=storage)
        with b.block() as ready:
            b.jump(ready, when=b.emit("is_packed", [], [BOOL])[0])
            with b.block() as filled, b.counted(start, stop, 1, []) as copying:
                b.jump(filled, when=copying.done)
                for load in self._loads:
                    args = [self._at(arg, copying.counter) for arg in load.args]
                    value = b.emit("load", args, [load.result.type], load.access)[0]
                    b.emit("store", [*self._place(load, copying.counter), value], info=_own(load))
                copying.nexts = []
            b.emit("note_packed", [])
            b.jump(ready)

    def _at(self, value: ir.Value, counter: ir.Value) -> ir.Value:
        if (op := value.source) is None:
            return counter if value is self._loop.counter else value
        args = [self._at(arg, counter) for arg in op.args]
        return self.builder.op(op.name, *args, type=value.type, info=op.info)

    def _place(self, load: ir.Op, counter: ir.Value) -> list[ir.Value]:
        b = self.builder
        position = b.cast(b.op("sub", counter, self.value(self._loop.start)), I64)
        return [self._panels[load], b.op("mul", position, ir.Const(I64, load.element.size))]


def _own(load: ir.Op) -> ir.Access:
    return ir.Access(load.element, 0, None)
