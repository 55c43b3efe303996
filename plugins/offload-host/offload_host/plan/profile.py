"""What a kernel does in each of its loops, as a vector of work-items would see it."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.axes import ROUNDS_PER_LOOP, dense_axis
from offload_compiler.analysis.cache import per_kernel
from offload_compiler.analysis.divergence import VARYING
from offload_compiler.analysis.loops import trip_count
from offload_compiler.analysis.ranges import Ranges, ranges_of
from offload_compiler.analysis.uses import defined_in
from offload_compiler.ir.types import I32, PRIVATE
from offload_host.plan.atomics import is_on_a_total
from offload_host.plan.lanes import Lanes, speculating
from offload_host.plan.neighbours import MOST_INTERLEAVED, followers_in_rows

_REACHED = 0.6
"""How often a work-item gets past a branch that others may take."""

Counts = defaultdict[tuple[str, int], float]


@dataclass(eq=False)
class Round:
    """Of a loop, or the kernel's body. Each count is by the kind of work and its width in bits."""

    loop: ir.Loop | None = None
    reached: float = 1.0
    """The part of the outer rounds in which a work-item starts the loop."""
    count: int | None = 1
    """None if it is not known."""
    is_uneven: bool = False
    """Whether neighbouring work-items may run it for different numbers of rounds."""
    by_all: Counts = field(default_factory=lambda: defaultdict(float))
    """What a vector does, which takes both sides of a branch."""
    by_one: Counts = field(default_factory=lambda: defaultdict(float))
    statements: list[ir.Statement] = field(default_factory=list)
    """With those of its blocks, but not those of its inner loops."""
    inner: list["Round"] = field(default_factory=list)


class Profile(NamedTuple):
    """The totals are of operations for one work-item, each weighted by the loops around it."""

    body: Round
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
    usual_bits: int


@per_kernel
def profile(kernel: ir.Kernel) -> Profile:
    body, kinds, widths = _Survey(kernel).body(), Counter[str](), Counter[int]()
    rounds = [(body, 1)]
    for each, weight in rounds:
        rounds += [(inner, weight * ROUNDS_PER_LOOP) for inner in each.inner]
        for (kind, bits), count in each.by_all.items():
            kinds[kind.removesuffix("_store")] += weight * int(count)
            widths[bits] += weight * int(count) * bool(bits)
    return Profile(
        body,
        arithmetic=kinds["compute"] + kinds["divide"] + kinds["wide_product"],
        runs=kinds["run"] + kinds["interleaved"] + kinds["row"] + kinds["uniform_load"],
        gathers=kinds["gather"] + kinds["walk"],
        walks=kinds["walk"],
        by_lane=kinds["update"],
        has_loops=bool(body.inner),
        jagged_depth=_jagged_depth(kernel.function.body.body, speculating(kernel), is_inside=False),
        usual_bits=max(+widths, key=lambda bits: (widths[bits], bits), default=32),
    )


def bits_in_a_lane(value: ir.Value, ranges: Ranges) -> int:
    if value.type.is_integer and value.type.bits == 64 and ranges.fits(value, I32):
        return 32
    return max(value.type.bits, 8)


class _Survey:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel, self._lanes, self._ranges = kernel, speculating(kernel), ranges_of(kernel)
        self._followers = followers_in_rows(kernel, self._lanes)
        self._walks = {op for loop in self._lanes.loops for op in _walks_of(loop, self._lanes)}
        accesses = (op for op in ir.operations([kernel.function.body]) if op.name in ir.ACCESSES)
        self._accesses = Counter((op.name, op.args[0]) for op in accesses)
        self._exits: set[ir.Jump] = set()

    def body(self) -> Round:
        self._count(found := Round(), self._kernel.function.body.body, 1.0)
        return found

    def _count(self, found: Round, statements: Sequence[ir.Statement], reached: float) -> None:
        for statement in statements:
            found.statements.append(statement)
            if isinstance(statement, ir.Block):
                self._count(found, statement.body, reached)
            elif isinstance(statement, ir.Loop):
                found.inner.append(self._loop(statement, reached))
            elif kind := self._kind(statement):
                amount = self._amount(statement)
                found.by_all[kind] += amount
                found.by_one[kind] += amount * reached
                if isinstance(statement, ir.Jump) and kind[0] == "branch":
                    reached *= _REACHED

    def _loop(self, loop: ir.Loop, reached: float) -> Round:
        inside, lanes = set(ir.walk(loop.body)), self._lanes
        exits = [s for s in inside if isinstance(s, ir.Jump) and s.target not in inside]
        found = Round(loop, reached, None, is_uneven=not lanes.partial.isdisjoint(exits))
        if isinstance(loop, ir.For):
            found.count = trip_count(loop, self._ranges) or _capped_count(loop)
        self._exits.update(exits)
        self._count(found, loop.body, 1.0)
        return found

    def _kind(self, statement: ir.Op | ir.Jump) -> tuple[str, int] | None:
        lanes = self._lanes
        if isinstance(statement, ir.Jump):
            if not lanes.splits(statement):
                return ("uniform", 0) if statement.when else None
            return ("exit" if statement in self._exits else "branch"), 0
        op = statement
        if is_on_a_total(op, self._kernel):
            return "compute", op.element.bits
        if op.name in ir.SERIAL:
            return "update", 0
        if op.name in ("load", "store"):
            is_own = op.args[0].type is PRIVATE and all(map(lanes.is_uniform, op.args[1:-1]))
            if op.name == "load" and lanes.is_uniform(op.result):
                return "uniform_load", 0
            if is_own or lanes.is_dense(op):
                return "run", op.element.bits
            if self._is_interleaved(op):
                return "interleaved", op.element.bits
            if op in self._followers:
                return "row", op.element.bits
            kind = "walk" if op in self._walks else "gather"
            return kind + "_store" * (op.name == "store"), op.element.bits
        if op.name == "check":
            return ("uniform", 0) if lanes.is_uniform(op.args[0]) else ("check", 0)
        if not op.results or op.name in ("assume", "bitcast"):
            return None
        if lanes.stride(op.result) is not VARYING:
            return "uniform", 0
        bits = max(bits_in_a_lane(value, self._ranges) for value in (op.result, *op.args))
        is_wide_product = op.name in ("mul", "mul_overflows") and op.args[0].type.is_integer
        if op.name in ("div", "sqrt", "floordiv", "mod"):
            return "divide", bits
        return ("wide_product" if is_wide_product and bits == 64 else "compute"), bits

    def _is_interleaved(self, op: ir.Op) -> bool:
        """Whether it is one of a few that fill a run together, as a pixel's colours do."""
        fields = (self._lanes.pitch(op) or 0) / op.element.size
        is_filled = self._accesses[op.name, op.args[0]] >= fields or (op.name, fields) == (
            "load",
            2,
        )
        return 2 <= fields <= MOST_INTERLEAVED and is_filled and op.args[0].type is not PRIVATE

    @staticmethod
    def _amount(statement: ir.Op | ir.Jump) -> int:
        is_computed = isinstance(statement, ir.Op) and statement.name in ir.PURE
        return ir.OPS[statement.name].cost if isinstance(statement, ir.Op) and is_computed else 1


def _capped_count(loop: ir.For) -> int | None:
    """A strip, such as `range(min(left, 256))`, is nearly always full."""
    match loop.start, loop.stop.source:
        case ir.Const() as start, ir.Op(name="min", args=[_, ir.Const() as most]):
            return len(range(start.value, most.value, loop.step))
    return None


def _walks_of(loop: ir.Loop, lanes: Lanes) -> list[ir.Op]:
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
            counts = diverges and (is_inside or has_own_range(statement, lanes))
            depth = counts + _jagged_depth(statement.body, lanes, is_inside=is_inside or counts)
            deepest = max(deepest, depth)
    return deepest


def has_own_range(loop: ir.Statement, lanes: Lanes) -> bool:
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
