"""Where lanes may step out of their vector, to go on later in a fuller one, and what they keep."""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.axes import ROUNDS_PER_LOOP
from offload_compiler.analysis.cache import per_kernel
from offload_compiler.analysis.uses import names_in
from offload_compiler.ir.types import PRIVATE
from offload_host.plan.lanes import speculating
from offload_host.plan.variant import Schedule

_LEAST_COST = 24
"""Of a branch, in the units of the table of operations. Deferring a lane costs about as much."""
_NEAR_ENOUGH = 0.8
"""A later point, behind more guards, is better if it leaves out no more than this."""
_TIED = ir.SUBGROUP_OPS | {"fence", "message", "external", "notify", "arena"}

Path = tuple[tuple[Sequence[ir.Statement], int], ...]
"""From the kernel's body inwards through blocks: each list of statements, and a place in it."""


class Point(NamedTuple):
    path: Path
    loop: ir.Loop | None
    """The loop there, if lanes step out at the start of a round and not once."""
    kept: Sequence[ir.Value]
    """What is computed ahead of it and used after it, but cannot be computed again."""

    @property
    def state(self) -> list[ir.Value]:
        """All that a lane takes along."""
        counter = [self.loop.counter] if isinstance(self.loop, ir.For) else []
        return [*self.kept, *counter, *(self.loop.params if self.loop else ())]


def point_for(kernel: ir.Kernel, schedule: Schedule) -> Point | None:
    if schedule.lanes == 1 or schedule.panel:
        return None
    refilled = uneven_loop(kernel) if schedule.refills else None
    return refilled or (costly_branch(kernel) if schedule.compacts else None)


@per_kernel
def uneven_loop(kernel: ir.Kernel) -> Point | None:
    """The costliest of the author's outermost loops that lanes leave at different times."""
    lanes, found = speculating(kernel), []
    for path in _paths(kernel):
        statements, at = path[-1]
        if isinstance(loop := statements[at], ir.Loop) and lanes.loses_lanes(loop):
            found += [(path, loop)] * any(op.where for op in ir.operations(loop.body))
    found.sort(key=lambda pair: -_cost([pair[1]]))
    return next(filter(None, (_point(kernel, *pair) for pair in found)), None)


@per_kernel
def costly_branch(kernel: ir.Kernel) -> Point | None:
    """The start of the costliest code outside loops that only some lanes run."""
    lanes, found = speculating(kernel), []
    for path in _paths(kernel):
        statements, at = path[-1]
        if at and lanes.loses_lanes(statements[at - 1]):
            found.append((_cost(statements[at:]), path))
    least = max(_NEAR_ENOUGH * max((cost for cost, _ in found), default=0), _LEAST_COST)
    points = (_point(kernel, path, None) for cost, path in reversed(found) if cost >= least)
    return next(filter(None, points), None)


def _paths(kernel: ir.Kernel) -> Iterator[Path]:
    def within(statements: Sequence[ir.Statement], outer: Path) -> Iterator[Path]:
        for at, statement in enumerate(statements):
            yield (path := (*outer, (statements, at)))
            if isinstance(statement, ir.Block):
                yield from within(statement.body, path)

    is_tied = kernel.grid.group or not _TIED.isdisjoint(names_in(kernel.function))
    if not (is_tied or any(map(_may_wait, ir.operations([kernel.function.body])))):
        yield from within(kernel.function.body.body, ())


def _may_wait(op: ir.Op) -> bool:
    """For another work-item, which would never come if it had been deferred."""
    return op.name in ir.ACCESSES and (op.access.ordered or op.access.atomic in ("cas", "exchange"))


def _cost(statements: Sequence[ir.Statement]) -> int:
    total = 0
    for statement in statements:
        if isinstance(statement, ir.Op):
            total += ir.OPS[statement.name].cost
        elif not isinstance(statement, ir.Jump):
            total += _cost(statement.body) * (
                ROUNDS_PER_LOOP if isinstance(statement, ir.Loop) else 1
            )
    return total


def _point(kernel: ir.Kernel, path: Path, loop: ir.Loop | None) -> Point | None:
    """None if what follows uses a private array, which lies among those of its first vector."""
    *around, (statements, at) = path
    later = list(ir.walk([*statements[at:], *(s for each, n in around for s in each[n + 1 :])]))
    known = {*kernel.function.params, *(v for each, n in around for v in ir.outputs(each[n]))}
    known.update(value for statement in later for value in ir.outputs(statement))
    wanted = [
        value for statement in later if statement is not loop for value in ir.inputs(statement)
    ]
    if loop is not None:
        wanted += [*(loop.nexts or ()), *([loop.stop] if isinstance(loop, ir.For) else [])]
    fused = {a for s in later if isinstance(s, ir.Op) and s.info == ir.FUSED for a in s.args}
    kept = []
    for value in wanted:
        if value in known or _is_the_launchs(value, kernel.function):
            continue
        known.add(value)
        if value in fused and value.source and value.source.name == "mul":  # it stays unrounded
            wanted += value.source.args
        else:
            kept.append(value)
    point = Point(path, loop, kept)
    has_private = any(value.type is PRIVATE for value in wanted)
    return None if has_private or any(value.type.is_pointer for value in point.state) else point


def _is_the_launchs(value: ir.Value, function: ir.Function) -> bool:
    """Whether pure operations give it from the parameters."""

    @functools.cache
    def follows(value: ir.Value) -> bool:
        if (op := value.source) is None:
            return isinstance(value, ir.Const) or value in function.params
        return op.name in ir.PURE and op.name not in ir.POSITIONS and all(map(follows, op.args))

    return follows(value)
