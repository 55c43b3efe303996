"""What a kernel's price depends on beside its counts: chains, live values, and inner vectors."""

from collections.abc import Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.cache import per_kernel
from offload_compiler.analysis.divergence import VARYING
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.ir.types import PRIVATE
from offload_host.plan.lanes import speculating
from offload_host.plan.profile import Round, bits_in_a_lane, profile
from offload_host.plan.rounds import vector_loops

_LATENCY_OF_FLOATS, _LATENCY_OF_LOAD, _LATENCY_OF_GATHER = 3, 5, 14


class Timed(NamedTuple):
    counts: Round
    chain: int
    """The cycles that each round must wait for the last."""
    path: int
    """The longest run of dependent operations in it, in cycles."""
    live_bits: int
    """The most that a work-item holds at once."""
    along_bits: int
    """Of a lane, if scalar code can run it in vectors of its own rounds. Otherwise 0."""
    along_gathers: int
    inner: Sequence["Timed"]


class Workload(NamedTuple):
    body: Timed
    has_rows: bool
    """Whether the lanes' axis is one of several, and so may be short."""
    private_bytes: int


@per_kernel
def workload(kernel: ir.Kernel) -> Workload:
    made = (op for op in ir.operations([kernel.function.body]) if op.name == "storage")
    private = sum(each.size for each in {op.storage for op in made if op.result.type is PRIVATE})
    body = _Timer(kernel).timed(profile(kernel).body)
    return Workload(body, kernel.grid.rank > 1 and not kernel.grid.group, private)


class _Timer:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._lanes, self._ranges = speculating(kernel), ranges_of(kernel)
        self._vector_loops = vector_loops(kernel)

    def timed(self, counts: Round) -> Timed:
        own, loop = counts.statements, counts.loop
        params, nexts = (loop.params, loop.nexts or []) if loop else ([], [])
        chains = (
            self._arrivals(own, param).get(following, 0)
            for param, following in zip(params, nexts, strict=False)
            if not self._lanes.is_uniform(param)
        )
        along = loop and self._vector_loops.get(loop)
        return Timed(
            counts,
            chain=max(chains, default=0),
            path=max(self._arrivals(own, None).values(), default=0),
            live_bits=self._most_live(own, params, nexts),
            along_bits=along.usual_bits() if along else 0,
            along_gathers=along.rounds.gathers() if along else 0,
            inner=[*map(self.timed, counts.inner)],
        )

    def _bits(self, value: ir.Value) -> int:
        return bits_in_a_lane(value, self._ranges)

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
