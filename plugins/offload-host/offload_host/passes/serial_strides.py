"""Run a group's strided loops as the serial code that they amount to, on its first work-item.

    for %i from %local_id to %n step 256:           for %i from 0 to %n:
      ...                                             ...

Between two barriers any order of the work-items is right, and each still takes its own rounds in
order. Idle work-items then cost nothing, and memory is read in sequence. It is for loops that
would gain little from vectors.
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.uses import defined_in
from offload_compiler.ir.types import BOOL, I64
from offload_compiler.passes.rewrite import Rewriter
from offload_host.passes.leaders import as_the_first, only_leader_acts
from offload_host.plan.lanes import Lanes, lanes_of
from offload_host.plan.strategy import gains_little_from_vectors
from offload_host.plan.variant import Schedule


def serialise_strides(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    group, lanes = kernel.grid.fixed_group, lanes_of(kernel)
    if group is None or len(group) > 1 or not schedule.is_chosen:
        return kernel
    counted = (loop for loop in lanes.loops if isinstance(loop, ir.For) and loop.step == group[0])
    strided = {loop for loop in counted if _is_shared_out(kernel, loop, lanes)}
    if not strided or not only_leader_acts(_Remover(strided, lanes).kernel(kernel)):
        return kernel
    if schedule.lanes > 1 and not gains_little_from_vectors(kernel):
        return kernel
    return as_the_first(_Serialiser(strided, lanes).kernel(kernel))


def _is_shared_out(kernel: ir.Kernel, loop: ir.For, lanes: Lanes) -> bool:
    """Whether the whole group enters it, and a round depends on nothing but its counter."""
    end, inside, own = loop.exit.target, set(ir.walk(loop.round)), defined_in(loop)
    if loop.params or end.results or loop.header != [loop.exit] or loop.nexts is None:
        return False
    if lanes.stride(loop.start) != 1 and _narrow_base(loop.start, lanes) is None:
        return False
    jumps = (s for s in ir.walk(kernel.function.body.body) if isinstance(s, ir.Jump))
    if any(jump.target is end for jump in jumps if jump is not loop.exit):
        return False
    if not lanes.is_uniform(loop.stop) or set(lanes.waiting_at[loop]) - {end}:
        return False
    return all(
        all(value in own or lanes.is_uniform(value) for value in ir.inputs(statement))
        and not (isinstance(statement, ir.Jump) and statement.target not in inside)
        and not (isinstance(statement, ir.Op) and _is_the_work_items_own(statement))
        for statement in inside
    )


def _is_the_work_items_own(op: ir.Op) -> bool:
    is_private = any(value.type is ir.types.PRIVATE for value in op.results)
    names = ("lane_id", "save", "restore", "go_on", *ir.POSITIONS, *ir.SUBGROUP_OPS)
    return is_private or op.name in names


def _narrow_base(start: ir.Value, lanes: Lanes) -> ir.Value | None:
    """The `first` of `first + local_id`, where that is an int32 sum, which may wrap."""
    widening = start.source
    total = widening.args[0].source if widening and widening.name == "cast" else None
    if total is None or total.name != "add" or total.result.type.bits != 32:
        return None
    for base, position in (total.args, total.args[::-1]):
        narrowing = position.source
        origin = narrowing.args[0].source if narrowing and narrowing.name == "cast" else None
        if origin and origin.name == "local_id" and lanes.is_uniform(base):
            return base if start.type.bits == 64 else None
    return None


class _Remover(Rewriter):
    """Leaves what the others would still have to do themselves."""

    def __init__(self, strided: set[ir.For], lanes: Lanes) -> None:
        super().__init__()
        self._strided, self._lanes = strided, lanes

    def op(self, op: ir.Op) -> None:
        is_alike = all(map(self._lanes.is_uniform, op.args)) and not self._lanes.waiting_at.get(op)
        if op.name in ("load", "locate") and is_alike and not op.access.ordered:
            type = op.result.type
            self.define(
                op.results, self.builder.emit("restore", [], [type], ir.Slot(type, True, None))
            )
        else:
            super().op(op)

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if isinstance(loop, ir.For) and loop in self._strided:
            self.builder.jump(self.blocks[loop.exit.target])
        else:
            super().loop(loop, inits)


class _Serialiser(Rewriter):
    def __init__(self, strided: set[ir.For], lanes: Lanes) -> None:
        super().__init__()
        self._strided, self._lanes = strided, lanes

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if not (isinstance(loop, ir.For) and loop in self._strided):
            super().loop(loop, inits)
            return
        builder, op = self.builder, self.builder.op
        end, start = self.blocks[loop.exit.target], self.value(loop.start)
        if (base := _narrow_base(loop.start, self._lanes)) is None:
            self._rounds(loop, start, 1, end)
            return
        first = self.value(base)
        with builder.block() as wraps:
            highest = ir.Const(first.type, first.type.max - loop.step)
            builder.jump(wraps, when=op("gt", first, highest, type=BOOL))
            self._rounds(loop, start, 1, end)
        with builder.counted(ir.Const(I64, 0), ir.Const(I64, loop.step), 1, []) as work_items:
            builder.jump(end, when=work_items.done)
            own = op("add", first, builder.cast(work_items.counter, first.type))
            with builder.block() as one:
                self._rounds(loop, builder.cast(own, start.type), loop.step, one)
            work_items.nexts = []

    def _rounds(self, loop: ir.For, start: ir.Value, step: int, end: ir.Block) -> None:
        with self.builder.counted(start, self.value(loop.stop), step, []) as copy:
            self.define(ir.outputs(loop), ir.outputs(copy))
            self.builder.jump(end, when=copy.done)
            self.statements(loop.round)
            copy.nexts = [] if self.builder.reachable else None
