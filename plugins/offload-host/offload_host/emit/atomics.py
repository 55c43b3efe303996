"""Atomics for a vector of work-items."""

import functools

from offload_compiler import ir
from offload_compiler.analysis.uses import used_values
from offload_compiler.ir.types import SHARED
from offload_compiler.llvm.builder import I64, Operand
from offload_host.emit.addresses import Addresses
from offload_host.emit.lane_loop import lane_by_lane
from offload_host.emit.vectors import Vectors
from offload_host.plan.atomics import REDUCTIONS, may_regroup


class Atomics:
    def __init__(self, vectors: Vectors) -> None:
        self._vectors, self._b = vectors, vectors.b
        self._addresses = Addresses(vectors)

    def lower(self, op: ir.Op) -> None:
        v, at, kind = self._vectors, ir.Address.of(op), op.access.atomic
        is_unused = op.result not in used_values(v.scalar.function)
        is_one_address = all(map(v.lanes.is_uniform, op.args[: -len(at.operands)]))
        can_combine = may_regroup(op, v.scalar.kernel) and (op.element.is_integer or kind == "add")
        if is_unused and is_one_address and can_combine:
            v.scalar.access(op, [v.reduce(kind, at.operands[0])])
        elif is_unused and v.mask is None:
            self._accumulate(op)
        else:
            lane_by_lane(v, op)

    def _accumulate(self, op: ir.Op) -> None:
        """Where no lock is needed, check the indices together and update in a straight line."""
        v, b, at = self._vectors, self._b, ir.Address.of(op)
        has_copy, done = v.scalar.frame.has_copy.get(at.base), b.label()
        if not v.lanes.is_uniform(at.base) or not (has_copy or at.base.type is SHARED):
            lane_by_lane(v, op)
            return
        one_by_one = b.label()
        place, values = self._addresses.locate(op), [v.vector(value) for value in at.operands]
        if has_copy:  # after the addresses, so that neighbouring atomics share their arithmetic
            b.branch_if(b.invert(has_copy), one_by_one, likely=False)
        if place.is_usual:
            b.branch_if(b.invert(place.is_usual), one_by_one, likely=False)
        first = b.offset(v.operand(at.base), place.offset)
        if place.step == op.element.size and not place.terms and op.access.atomic in REDUCTIONS:
            v.scalar.unlocked(op, first, values)
        else:
            terms = self._as_one(place.terms)
            spilled = [b.variable(indices.type) for indices, _ in terms]
            for variable, (indices, _) in zip(spilled, terms, strict=True):
                b.set(variable, indices)  # loading a lane is cheaper than extracting it
            for lane in range(v.width):
                pointer = b.offset(first, lane * place.step)
                for (type, address), (_, scale) in zip(spilled, terms, strict=True):
                    term = b.reload(type.times(0), b.offset(address, lane, type.bits // 8))
                    pointer = b.offset(pointer, term, scale)
                v.scalar.unlocked(op, pointer, [b.extract(value, lane) for value in values])
        if has_copy or place.is_usual:
            b.branch(done)
            b.start(one_by_one)
            lane_by_lane(v, op)
            b.start(done)

    def _as_one(self, terms: list[tuple[Operand, int]]) -> list[tuple[Operand, int]]:
        """Their sum, where there are several: that costs less for the vector than for each lane."""
        if len(terms) < 2:
            return terms
        b = self._b
        offsets = (
            b.binary("mul", b.resize(term, I64, signed=True), scale) for term, scale in terms
        )
        return [(functools.reduce(functools.partial(b.binary, "add"), offsets), 1)]
