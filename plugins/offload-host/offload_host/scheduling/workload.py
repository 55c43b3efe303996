"""What a kernel does in each of its loops, counted once so that any schedule can be priced."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.cache import per_kernel
from offload_compiler.analysis.divergence import VARYING
from offload_compiler.analysis.loops import trip_count
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.ir.types import I32, PRIVATE
from offload_host.plan.lanes import speculating
from offload_host.plan.neighbours import followers_in_rows
from offload_host.plan.profile import can_be_vectorised, walks_of

_REACHED = 0.6
"""How often a work-item gets past a branch that others may take."""
_LATENCY_OF_FLOATS, _LATENCY_OF_LOAD, _LATENCY_OF_GATHER = 3, 5, 14

Counts = defaultdict[tuple[str, int], float]


@dataclass
class Round:
    """Of a loop, or the kernel's body. Each count is by the kind of work and its width in bits."""

    reached: float = 1.0
    """The part of the outer rounds in which a work-item starts the loop."""
    count: int | None = 1
    """None if it is not known."""
    is_uneven: bool = False
    """Whether neighbouring work-items may run it for different numbers of rounds."""
    is_vector_loop: bool = False
    """Whether LLVM would give it vectors of its own, in scalar code."""
    by_all: Counts = field(default_factory=lambda: defaultdict(float))
    """What a vector does, which takes both sides of a branch."""
    by_one: Counts = field(default_factory=lambda: defaultdict(float))
    chain: int = 0
    """The cycles that each round must wait for the last."""
    path: int = 0
    """The longest run of dependent operations in it, in cycles."""
    live_bits: int = 0
    """The most that a work-item holds at once."""
    inner: list["Round"] = field(default_factory=list)


class Workload(NamedTuple):
    body: Round
    has_rows: bool
    """Whether the lanes' axis is one of several, and so may be short."""
    private_bytes: int


@per_kernel
def workload(kernel: ir.Kernel) -> Workload:
    made = (op for op in ir.operations([kernel.function.body]) if op.name == "storage")
    private = sum(each.size for each in {op.storage for op in made if op.result.type is PRIVATE})
    return Workload(_Survey(kernel).body(), kernel.grid.rank > 1 and not kernel.grid.group, private)


class _Survey:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._kernel, self._lanes, self._ranges = kernel, speculating(kernel), ranges_of(kernel)
        self._followers = followers_in_rows(kernel, self._lanes)
        self._walks = {op for loop in self._lanes.loops for op in walks_of(loop, self._lanes)}
        self._exits: set[ir.Jump] = set()

    def body(self) -> Round:
        return self._measured(Round(), self._kernel.function.body.body, [], [])

    def _measured(
        self,
        found: Round,
        statements: Sequence[ir.Statement],
        params: Sequence[ir.Value],
        nexts: Sequence[ir.Value],
    ) -> Round:
        own: list[ir.Statement] = []
        self._count(found, statements, 1.0, own)
        found.path = max(self._arrivals(own, None).values(), default=0)
        for param, following in zip(params, nexts, strict=False):
            if not self._lanes.is_uniform(param):
                found.chain = max(found.chain, self._arrivals(own, param).get(following, 0))
        found.live_bits = self._most_live(own, params, nexts)
        return found

    def _count(
        self,
        found: Round,
        statements: Sequence[ir.Statement],
        reached: float,
        own: list[ir.Statement],
    ) -> None:
        for statement in statements:
            own.append(statement)
            if isinstance(statement, ir.Block):
                self._count(found, statement.body, reached, own)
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
        found = Round(reached, None, is_uneven=not lanes.partial.isdisjoint(exits))
        if isinstance(loop, ir.For):
            found.count = trip_count(loop, self._ranges)
            has_walks = not self._walks.isdisjoint(ir.operations(loop.body))
            found.is_vector_loop = has_walks and can_be_vectorised(loop, self._kernel.math)
        self._exits.update(exits)
        return self._measured(found, loop.body, loop.params, loop.nexts or ())

    def _kind(self, statement: ir.Op | ir.Jump) -> tuple[str, int] | None:
        lanes = self._lanes
        if isinstance(statement, ir.Jump):
            if not lanes.splits(statement):
                return ("uniform", 0) if statement.when else None
            return ("exit" if statement in self._exits else "branch"), 0
        op = statement
        if op.name in ir.SERIAL:
            return "update", 0
        if op.name in ("load", "store"):
            is_own = op.args[0].type is PRIVATE and all(map(lanes.is_uniform, op.args[1:-1]))
            if op.name == "load" and lanes.is_uniform(op.result):
                return "uniform", 0
            if is_own or lanes.is_dense(op):
                return "run", op.element.bits
            if op in self._followers:
                return "row", 0
            return ("walk" if op in self._walks else "gather") + "_store" * (op.name == "store"), 0
        if op.name == "check":
            return ("uniform", 0) if lanes.is_uniform(op.args[0]) else ("check", 0)
        if not op.results or op.name in ("assume", "bitcast"):
            return None
        if lanes.stride(op.result) is not VARYING:
            return "uniform", 0
        bits = max(self._bits(value) for value in (op.result, *op.args))
        is_wide_product = op.name in ("mul", "mul_overflows") and op.args[0].type.is_integer
        if op.name in ("div", "sqrt", "floordiv", "mod"):
            return "divide", bits
        return ("wide_product" if is_wide_product and bits == 64 else "compute"), bits

    @staticmethod
    def _amount(statement: ir.Op | ir.Jump) -> int:
        is_computed = isinstance(statement, ir.Op) and statement.name in ir.PURE
        return ir.OPS[statement.name].cost if isinstance(statement, ir.Op) and is_computed else 1

    def _bits(self, value: ir.Value) -> int:
        if value.type.is_integer and value.type.bits == 64 and self._ranges.fits(value, I32):
            return 32
        return max(value.type.bits, 8)

    def _arrivals(self, own: Sequence[ir.Statement], start: ir.Value | None) -> dict[ir.Value, int]:
        """When each value is ready: of all, or of those that follow from `start`."""
        ready = {} if start is None else {start: 0}
        for statement in own:
            if isinstance(statement, ir.Op) and statement.results:
                waits = [ready[arg] for arg in statement.args if arg in ready]
                if (waits or start is None) and not self._lanes.is_uniform(statement.result):
                    ready[statement.result] = max(waits, default=0) + self._latency(statement)
            elif isinstance(statement, ir.Jump):
                for source, target in ir.transfers(statement):
                    if source in ready:
                        ready[target] = max(ready.get(target, 0), ready[source] + 1)
        return ready

    def _latency(self, op: ir.Op) -> int:
        if op.name == "load":
            return _LATENCY_OF_LOAD if self._lanes.is_dense(op) else _LATENCY_OF_GATHER
        is_slow = op.name == "mul" or (op.result.type.is_float and op.name != "select")
        cost = ir.OPS[op.name].cost
        return 2 * cost if cost > 1 else _LATENCY_OF_FLOATS if is_slow else 1

    def _most_live(
        self, own: Sequence[ir.Statement], params: Sequence[ir.Value], nexts: Sequence[ir.Value]
    ) -> int:
        live, most = {value for value in nexts if self._is_vector(value)}, 0
        defined = {*params, *(value for statement in own for value in ir.outputs(statement))}
        bits = sum(map(self._bits, live))
        for statement in reversed(own):
            for value in live.intersection(ir.outputs(statement)):
                live.remove(value)
                bits -= self._bits(value)
            for value in ir.inputs(statement):
                if value in defined and value not in live and self._is_vector(value):
                    live.add(value)
                    bits += self._bits(value)
            most = max(most, bits)
        return most

    def _is_vector(self, value: ir.Value) -> bool:
        return self._lanes.stride(value) is VARYING and not value.type.is_bool
