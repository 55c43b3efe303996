"""What kind of work a kernel does, as a vector of work-items would see it."""

from collections import Counter
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.cache import per_kernel
from offload_compiler.analysis.divergence import VARYING
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.analysis.uses import defined_in
from offload_compiler.ir.types import I32, PRIVATE, U64
from offload_host.plan.lanes import Lanes, dense_axis, speculating
from offload_host.plan.neighbours import followers_in_rows

_ROUNDS_PER_LOOP = 8
_LONG_WAIT = 8
_LONG_PRIVATE = 2048


class Profile(NamedTuple):
    """The counts are of operations for one work-item, each weighted by the loops around it."""

    arithmetic: int
    """On values that differ among the lanes."""
    longest_chain: int
    """The most of that arithmetic in which each step waits for the last, loops aside."""
    runs: int
    gathers: int
    walks: int
    """Those gathers in which each work-item steps through a stretch of its own."""
    stretches: int
    """The most that a work-item walks in one loop."""
    by_lane: int
    has_loops: bool
    diverges_in_loops: bool
    carried: int
    """The most values that differ among the lanes and last from one round of a loop to the next."""
    only_sums: bool
    """Whether no round of a loop waits for the last, but to add to it."""
    walks_are_vectors: bool
    """Whether LLVM could vectorise each of the loops that walk."""
    walks_wait: bool
    """Whether one has slow arithmetic, and a recurrence or a branch that keeps it scalar."""
    jagged_depth: int
    """How deep loops of differing lengths nest, from one over a work-item's own range inwards."""
    usual_type: ir.Type
    chases: bool
    """Whether a round of a loop gathers from where the last round's gather pointed."""
    draws_in_loops: bool
    """Whether one carries a product of 64 bits, as a random generator's state is."""
    searches: bool
    """Whether a loop of unknown length gathers from a long private array, as a heap's do."""


@per_kernel
def profile(kernel: ir.Kernel) -> Profile:
    lanes, ranges = speculating(kernel), ranges_of(kernel)
    counts: Counter[str] = Counter()
    types: Counter[ir.Type] = Counter()
    walking = {loop: found for loop in lanes.loops if (found := walks_of(loop, lanes))}
    walks = {op for found in walking.values() for op in found}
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
    carried = [[p for p in _carried(loop) if lanes.stride(p) is VARYING] for loop in lanes.loops]
    return Profile(
        arithmetic=counts["arithmetic"],
        longest_chain=_longest_chain(kernel, lanes),
        runs=counts["runs"],
        gathers=counts["gathers"],
        walks=counts["walks"],
        stretches=max((len({op.args[0] for op in ops}) for ops in walking.values()), default=0),
        by_lane=counts["by_lane"],
        has_loops=bool(lanes.loops),
        diverges_in_loops=lanes.diverges_in_loops,
        carried=max(map(len, carried), default=0),
        only_sums=all(can_be_vectorised(loop, "fast") for loop in lanes.loops),
        walks_are_vectors=all(can_be_vectorised(loop, kernel.math) for loop in walking),
        walks_wait=any(map(_waits, walking)),
        jagged_depth=_jagged_depth(kernel.function.body.body, lanes, is_inside=False),
        usual_type=max(types, key=lambda type: (types[type], type.bits), default=I32),
        chases=any(_chases(loop, lanes) for loop in lanes.loops),
        draws_in_loops=any(
            op.name == "mul" and op.result.type is U64 and lanes.stride(op.result) is VARYING
            for loop in lanes.loops
            for op in _feeding(loop.nexts or (), loop)
        ),
        searches=any(_searches(loop, lanes) for loop in lanes.loops),
    )


def _longest_chain(kernel: ir.Kernel, lanes: Lanes) -> int:
    ready: dict[ir.Value, int] = {}

    def visit(statements: Sequence[ir.Statement]) -> int:
        latest = 0
        for statement in statements:
            if isinstance(statement, ir.Op) and statement.results:
                is_work = statement.name in ir.PURE and lanes.stride(statement.result) is VARYING
                done = max((ready.get(arg, 0) for arg in statement.args), default=0)
                done += ir.OPS[statement.name].cost * is_work
            elif isinstance(statement, ir.Block):
                done = visit(statement.body)
            else:
                continue
            ready.update(dict.fromkeys(statement.results, done))
            latest = max(latest, done)
        return latest

    return visit(kernel.function.body.body)


def _feeding(values: Sequence[ir.Value], loop: ir.Loop) -> set[ir.Op]:
    """The operations of the loop that the values are computed from, in one round."""
    inside, found, pending = defined_in(loop), set[ir.Op](), list(values)
    while pending:
        value = pending.pop()
        if value in inside and (op := value.source) is not None and op not in found:
            found.add(op)
            pending += op.args
    return found


def _chases(loop: ir.Loop, lanes: Lanes) -> bool:
    carried = {param for param in loop.params if param.type.is_integer}
    nexts = [n for n in loop.nexts or () if n.type.is_integer]
    return any(
        not carried.isdisjoint(arg for each in _feeding(op.results, loop) for arg in each.args)
        for op in _feeding(nexts, loop)
        if op.name == "load" and not lanes.is_contiguous(op)
    )


def _searches(loop: ir.Loop, lanes: Lanes) -> bool:
    if isinstance(loop, ir.For) or lanes.partial.isdisjoint(loop.body):
        return False
    loads = (op for op in ir.operations(loop.body) if op.name == "load")
    arrays = (op.args[0] for op in loads if not lanes.is_contiguous(op))
    made = (array.source for array in arrays if array.type is PRIVATE)
    return any(op and op.name == "storage" and op.storage.size >= _LONG_PRIVATE for op in made)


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
            yield from _weighted(
                [*_counting(statement), *statement.body], weight * _ROUNDS_PER_LOOP
            )


def _carried(loop: ir.Loop) -> list[ir.Value]:
    return [loop.counter, *loop.params] if isinstance(loop, ir.For) else loop.params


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


def _waits(loop: ir.Loop) -> bool:
    reductions = loop.reductions if isinstance(loop, ir.For) else {}
    recurs = any(param.type.is_float and param not in reductions for param in loop.params)
    branches = any(isinstance(statement, ir.Block) for statement in loop.body)
    pure = (op for op in ir.operations(loop.body) if op.name in ir.PURE)
    is_slow = sum(ir.OPS[op.name].cost for op in pure if op.result.type.is_float) >= _LONG_WAIT
    return is_slow and (recurs or branches or _recurs_in_memory(loop))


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
