"""What a loop over each work-item's own stretch costs as scalar code, and in a vector.

Scalar code pays for every element and mispredicts each loop's end. A vector pays for its longest
lane. So which is faster depends on the data, and each vector of work-items decides for itself.
"""

from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.divergence import VARYING
from offload_compiler.analysis.uses import names_in
from offload_host import cpu
from offload_host.plan.lanes import Lanes, speculating
from offload_host.plan.neighbours import followers_in_rows
from offload_host.plan.profile import can_be_vectorised, profile

MISPREDICTION = 80
"""Like every cost here, in quarters of a cycle: a CPU starts about four operations in each."""
_SCALAR_ROUND, _VECTOR_ROUND = 3, 24
_SCALAR_ACCESS, _GATHERED_LANE, _UPDATED_LANE = 3, 3, 5
_INDIRECT_LANE = 12
"""A gather whose indices were just gathered waits for all of them, and for its slowest lane."""
BRANCH = MISPREDICTION // 4
"""One that depends on data."""
_LLVM_GAIN = 4
SHORT = 8
"""So many rounds of a loop that LLVM has vectorised are left to its scalar remainder."""
_AVX2_PENALTY = 2
"""Each masked step takes a blend, and each lane's address comes out of the vector."""
_USUAL_STRETCHES = ((4, 2.0), (32, 1.5))
"""A mean length, and the longest in a vector over that."""


class Costs(NamedTuple):
    """Of a round."""

    scalar: int
    vector: int
    saved: int
    """What scalar code saves in each round past the SHORT ones."""

    def may_pay(self, lanes: int) -> bool:
        return any(
            mean * spread * self.vector < lanes * self._alone(mean)
            for mean, spread in _USUAL_STRETCHES
        )

    def _alone(self, length: int) -> int:
        return length * self.scalar - max(length - SHORT, 0) * self.saved + MISPREDICTION


def lanes_for_stretches(level: cpu.Level) -> int:
    """With fewer, the end of each vector's loop is mispredicted too often."""
    return min(level.vector_bits // 16, 16) if level.has_gathers else level.vector_bits // 32


def are_consecutive(loop: ir.For, lanes: Lanes) -> bool:
    """Whether it is over `range(starts[i], stops[i])`, its length, or a start and a count."""
    start, stop = (_defining(end) for end in (loop.start, loop.stop))
    if isinstance(loop.start, ir.Const) and stop is not None and stop.name == "sub":
        stop, start = map(_defining, stop.args)
    if start is None or stop is None or start.name != "load" or not lanes.is_run(start):
        return False
    if stop.name == "add":
        return start in map(_defining, stop.args)
    return stop.name == "load" and lanes.is_run(stop)


def _defining(value: ir.Value) -> ir.Op | None:
    """Past what converts it, and what wraps and clamps the end of a slice."""
    op = value.source
    if op is not None and op.name == "select":
        return _defining(op.args[-1])
    return _defining(op.args[0]) if op and op.name in ("cast", "assume", "min", "max") else op


def weigh_stretches(kernel: ir.Kernel, level: cpu.Level, width: int) -> dict[ir.For, Costs]:
    """The loops over consecutive stretches that run to their ends and do not nest."""
    lanes = speculating(kernel)
    has_subgroups = not ir.SUBGROUP_OPS.isdisjoint(names_in(kernel.function))
    if kernel.grid.group or has_subgroups or profile(kernel).jagged_depth != 1:
        return {}
    found = {}
    for loop in lanes.loops:
        if not (
            isinstance(loop, ir.For)
            and loop.step == 1
            and not lanes.ends_together(loop)
            and loop in lanes.may_restart
        ):
            continue
        inside = set(ir.walk(loop.round))
        stays = all(s.target in inside for s in inside if isinstance(s, ir.Jump))
        if are_consecutive(loop, lanes) and stays and not any(ir.loops(loop.round)):
            found[loop] = _weigh(kernel, loop, level, width)
    return found


def _weigh(kernel: ir.Kernel, loop: ir.For, level: cpu.Level, width: int) -> Costs:
    lanes, scalar, vector = speculating(kernel), _SCALAR_ROUND, _VECTOR_ROUND
    followers, is_indirect, loads = followers_in_rows(kernel, lanes), False, set[ir.Op]()
    for statement in ir.walk(loop.round):
        if isinstance(statement, ir.Jump) and lanes.splits(statement):
            scalar, vector = scalar + BRANCH, vector + _VECTOR_ROUND // 2
        elif isinstance(statement, ir.Op) and statement.name in ir.ACCESSES:
            indices = ir.Address.of(statement).indices
            is_indirect |= any(i.source and lanes.stride(i) is VARYING for i in indices[-1:])
            is_load, share = statement.name == "load", 1 + (statement not in followers)
            per_lane = _GATHERED_LANE if is_load else _UPDATED_LANE
            if is_load and any(_defining(index) in loads for index in indices[-1:]):
                per_lane = _INDIRECT_LANE
            loads.add(statement)
            is_whole = statement.name != "atomic" and lanes.is_contiguous(statement)
            scalar += _SCALAR_ACCESS
            vector += _SCALAR_ACCESS if is_whole else width * per_lane * share // 2
        elif isinstance(statement, ir.Op):
            cost, values = ir.OPS[statement.name].cost, (*statement.args, *statement.results)
            bits = max((value.type.bits for value in values), default=0)
            scalar += cost * (1 + any(value.type.is_float for value in values))
            vector += 2 * cost * max(bits * width // level.vector_bits, 1)
    is_vectorised = can_be_vectorised(loop, kernel.math) and not is_indirect
    saved = scalar - max(scalar // _LLVM_GAIN, 1) if is_vectorised else 0
    return Costs(scalar, vector * _AVX2_PENALTY if level.name == "avx2" else vector, saved)
