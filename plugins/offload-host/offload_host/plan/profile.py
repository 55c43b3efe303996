"""What kind of work a kernel does, as a vector of work-items would see it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.axes import ROUNDS_PER_LOOP, dense_axis
from offload_compiler.analysis.cache import per_kernel
from offload_compiler.analysis.divergence import VARYING
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.analysis.uses import defined_in
from offload_compiler.ir.types import I32
from offload_host.plan.lanes import Lanes, speculating
from offload_host.plan.neighbours import followers_in_rows


class Profile(NamedTuple):
    """The counts are of operations for one work-item, each weighted by the loops around it."""

    arithmetic: int
    """On values that differ among the lanes."""
    runs: int
    gathers: int
    walks: int
    """Those gathers in which each work-item steps through a stretch of its own."""
    by_lane: int
    has_loops: bool
    jagged_depth: int
    """How deep loops of differing lengths nest, from one over a work-item's own range inwards."""
    usual_type: ir.Type


@per_kernel
def profile(kernel: ir.Kernel) -> Profile:
    lanes, ranges = speculating(kernel), ranges_of(kernel)
    counts: Counter[str] = Counter()
    types: Counter[ir.Type] = Counter()
    walks = {op for loop in lanes.loops for op in walks_of(loop, lanes)}
    followers = followers_in_rows(kernel, lanes)
    for op, weight in weighted_operations(kernel):
        if op.name in ir.SERIAL:
            counts["by_lane"] += weight
        elif op.name in ("load", "store"):
            counts["runs" if lanes.is_contiguous(op) or op in followers else "gathers"] += weight
            counts["walks"] += weight * (op in walks)
            types[op.element] += weight
        elif op.name != "cast" and op.results and lanes.stride(op.result) is VARYING:
            counts["arithmetic"] += weight * ir.OPS[op.name].cost
            if not (value := (op.args or op.results)[-1]).type.is_bool:
                is_narrowed = value.type.is_integer and value.type.bits == 64
                types[I32 if is_narrowed and ranges.fits(value, I32) else value.type] += weight
    return Profile(
        arithmetic=counts["arithmetic"],
        runs=counts["runs"],
        gathers=counts["gathers"],
        walks=counts["walks"],
        by_lane=counts["by_lane"],
        has_loops=bool(lanes.loops),
        jagged_depth=_jagged_depth(kernel.function.body.body, lanes, is_inside=False),
        usual_type=max(types, key=lambda type: (types[type], type.bits), default=I32),
    )


def weighted_operations(kernel: ir.Kernel) -> Iterator[tuple[ir.Op, int]]:
    """Each with about how often a work-item does it."""
    return _weighted(kernel.function.body.body, 1)


def _weighted(statements: Sequence[ir.Statement], weight: int) -> Iterator[tuple[ir.Op, int]]:
    for statement in statements:
        if isinstance(statement, ir.Op):
            yield statement, weight
        elif isinstance(statement, ir.Block):
            yield from _weighted(statement.body, weight)
        elif isinstance(statement, ir.Loop):
            yield from _weighted([*_counting(statement), *statement.body], weight * ROUNDS_PER_LOOP)


def _counting(loop: ir.Loop) -> list[ir.Op]:
    """The test and the step that a counted loop implies."""
    if not isinstance(loop, ir.For):
        return []
    implied = []
    for name, args, result in (
        ("lt", [loop.counter, loop.stop], loop.done),
        ("not", [loop.done], loop.done),
        ("add", [loop.counter], loop.counter),
    ):
        implied.append(op := ir.Op(name, args, None, exact=False))
        op.results = [result]
    return implied


def walks_of(loop: ir.Loop, lanes: Lanes) -> list[ir.Op]:
    """A loop that starts where a gather says may overlap its neighbours', and is not counted."""
    if not isinstance(loop, ir.For) or loop.step != 1 or _is_gathered(loop.start, lanes):
        return []
    inside = defined_in(loop)

    def follows_counter(index: ir.Value) -> bool:
        op = index.source
        if op is None or op.name != "add":
            return index is loop.counter
        first, second = sorted(op.args, key=follows_counter)
        return follows_counter(second) and not _depends(first, loop.counter, inside)

    accesses = (op for op in ir.operations(loop.body) if op.name in ("load", "store"))
    return [
        op
        for op in accesses
        if op.access.rank
        and not lanes.is_contiguous(op)
        and follows_counter(ir.Address.of(op).indices[-1 if (a := dense_axis(op)) is None else a])
    ]


def _depends(value: ir.Value, counter: ir.Value, inside: set[ir.Value]) -> bool:
    if value not in inside:
        return False
    return value.source is None or any(_depends(arg, counter, inside) for arg in value.source.args)


def _is_gathered(start: ir.Value, lanes: Lanes) -> bool:
    op = start.source
    while op is not None and op.name == "cast":
        op = op.args[0].source
    if op is None or op.name in ("mul", "add") or lanes.stride(start) is not VARYING:
        return False
    return op.name != "load" or not lanes.is_run(op)


def can_be_vectorised(loop: ir.Loop, math: str) -> bool:
    """A straight line, which carries nothing but sums that may be reordered."""
    if not isinstance(loop, ir.For):
        return False
    is_straight = all(isinstance(s, ir.Op) and s.name not in ir.SERIAL for s in loop.round)
    return (
        is_straight
        and not _recurs_in_memory(loop)
        and all(
            param in loop.reductions and (math == "fast" or not param.type.is_float)
            for param in loop.params
        )
    )


def _recurs_in_memory(loop: ir.Loop) -> bool:
    """Whether a round may load what an earlier one stored, as `x[k] = f(x[k - 1])` does."""
    places: dict[str, set[tuple[ir.Value, ir.Value]]] = {"load": set(), "store": set()}
    for op in ir.operations(loop.body):
        if op.name in places and op.access.rank:
            places[op.name].add((op.args[0], ir.Address.of(op).indices[-1]))
    stored = {base for base, _ in places["store"]}
    return any(base in stored for base, _ in places["load"] - places["store"])


def _jagged_depth(statements: Sequence[ir.Statement], lanes: Lanes, *, is_inside: bool) -> int:
    deepest = 0
    for statement in statements:
        if isinstance(statement, ir.Block | ir.Loop):
            diverges = isinstance(statement, ir.Loop) and not lanes.partial.isdisjoint(
                statement.body
            )
            counts = diverges and (is_inside or _has_own_range(statement, lanes))
            depth = counts + _jagged_depth(statement.body, lanes, is_inside=is_inside or counts)
            deepest = max(deepest, depth)
    return deepest


def _has_own_range(loop: ir.Statement, lanes: Lanes) -> bool:
    """As `range(offsets[i], offsets[i + 1])`, or a group's `range(local_id, n, group_size)`."""
    if not isinstance(loop, ir.For):
        return False
    is_strided = loop.step > 1 and lanes.stride(loop.start) == 1
    return is_strided or any(_is_loaded_in_a_run(end, lanes) for end in (loop.start, loop.stop))


def _is_loaded_in_a_run(value: ir.Value, lanes: Lanes) -> bool:
    if (op := value.source) is None or not value.type.is_integer:
        return False
    if op.name in ("cast", "add", "sub", "min", "max", "select"):
        return any(_is_loaded_in_a_run(arg, lanes) for arg in op.args)
    return op.name == "load" and lanes.is_run(op)
