"""From a kernel's tree to its adjoint's, with as little of the kernel run again as will do."""

from collections.abc import Mapping
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.reachability import reachable
from offload_compiler.gradients.adjoint.memory import Memory
from offload_compiler.gradients.adjoint.pruning import Dependences, prune
from offload_compiler.gradients.adjoint.replay import Replay
from offload_compiler.gradients.adjoint.reverse import Problem, Reversal
from offload_compiler.gradients.adjoint.totals import own_copy
from offload_compiler.gradients.adjoint.tree import (
    Body,
    Branch,
    Repeat,
    TreeBuilder,
    bodies,
    index,
    operations,
    results,
    steering,
    transfers,
    used_in,
    walk,
)
from offload_compiler.gradients.adjoint.writes import UPDATE
from offload_compiler.ir.types import F64, I64, SHARED

Cells = tuple[ir.Value, ir.Value]
"""The pointer and the length of an array of float64, whose sum is a scalar's cotangent."""


class Adjoint(NamedTuple):
    body: Body
    replay: Replay
    reads: list[ir.Op]
    """Those of the kernel's loads, atomics and external calls whose results it uses."""


def adjoint_of(
    problem: Problem, memory: Memory, params: list[ir.Value], cells: Mapping[ir.Value, Cells]
) -> Adjoint:
    """What it reads decides which writes are replayed, and these may read more."""
    dependences, needed = Dependences(problem.body, memory), set(problem.shadows.loads)
    needed.update(op for op in problem.extremes if op.args[0].type is SHARED)
    needed.update(
        op for op in dependences.of(needed) if isinstance(op, ir.Op) and op.name == "load"
    )
    while True:
        reversal = Reversal(problem, replay := Replay(problem.body, memory, needed))
        for scalar, cotangent in reversal.of_parameters.items():
            if scalar in cells:
                _add_to(reversal.builder, cells[scalar], cotangent, problem)
        prune(body := reversal.builder.current, params)
        used = used_in(body)
        copies = (op for op in operations(body.steps) if not used.isdisjoint(op.results))
        reads = [reversal.originals[op] for op in copies if op in reversal.originals]
        if needed.issuperset(loads := [op for op in reads if op.name == "load"]):
            _agree_on_steering(body)
            return Adjoint(body, replay, reads)
        found = dependences.of(loads)
        needed.update(op for op in found if isinstance(op, ir.Op) and op.name == "load")


def _add_to(builder: TreeBuilder, cells: Cells, cotangent: ir.Value, problem: Problem) -> None:
    """The host's threads sum in copies of their own. A GPU's work-items spread over the cells."""
    pointer, count = cells
    is_on_host = problem.library.unit.backend == "host"
    own = own_copy(builder, problem.rank, index(1) if is_on_host else count)
    args = [*builder.at(pointer, index(0), own, count, F64.size), builder.cast(cotangent, F64)]
    builder.emit(
        "atomic", args, [F64], ir.Access(F64, 1, None, "add", proven=frozenset([0]), hint=UPDATE)
    )


def _agree_on_steering(body: Body) -> None:
    """What leads to a barrier is the same for the group, but is not seen to be once it was kept."""
    if not any(op.name in ir.COLLECTIVES for op in operations(body.steps)):
        return
    followers: dict[ir.Value, list[ir.Value]] = {}
    for step in walk(body.steps):
        sources = step.args if isinstance(step, ir.Op) else steering(step)
        pairs = [(source, target) for source in sources for target in results(step)]
        for source, target in (*pairs, *transfers(step)):
            followers.setdefault(source, []).append(target)
    kept = [op.result for op in operations(body.steps) if op.name == "load" and op.access.region]
    _vote(body, set(reachable(kept, lambda value: followers.get(value, ()))), TreeBuilder())


def _vote(body: Body, doubted: set[ir.Value], builder: TreeBuilder) -> None:
    for step in [step for step in body.steps if not isinstance(step, ir.Op)]:
        if (
            first := next((o for o in operations([step]) if o.name in ir.COLLECTIVES), None)
        ) is None:
            continue

        def agreed(value: ir.Value, site: ir.Site = first.site) -> ir.Value:
            if value not in doubted:
                return value
            (most,) = builder.emit("group_max", [builder.cast(value, I64)], [I64], site)
            return builder.cast(most, value.type)

        for inner in bodies(step):
            _vote(inner, doubted, builder)
        with builder.ahead_of(body, step):
            if isinstance(step, Branch):
                step.condition = agreed(step.condition)
            else:
                step.start, step.stop = agreed(step.start), step.stop and agreed(step.stop)
        if isinstance(step, Repeat) and step.leaves is not None:
            with builder.inside(step.body):
                step.leaves = agreed(step.leaves)
