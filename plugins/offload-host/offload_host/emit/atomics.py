"""Atomics for a vector of work-items."""

from offload_compiler import ir
from offload_compiler.analysis.uses import used_values
from offload_compiler.ir.reductions import REDUCTIONS
from offload_compiler.ir.types import SHARED
from offload_compiler.llvm.builder import constant
from offload_host.emit import accumulators
from offload_host.emit.addresses import Addresses
from offload_host.emit.lane_loop import lane_by_lane
from offload_host.emit.rows import interleave, pieces
from offload_host.emit.vectors import Vectors
from offload_host.plan.atomics import may_combine

_LANES_AT_ONCE = 8
"""Their addresses are loaded first, since a load may wait for the address of an earlier store."""


class Atomics:
    def __init__(self, vectors: Vectors) -> None:
        self._vectors, self._b = vectors, vectors.b
        self._addresses = Addresses(vectors)

    def lower(self, op: ir.Op) -> None:
        v, at, kind = self._vectors, ir.Address.of(op), op.access.atomic
        is_unused = used_values(v.scalar.function).isdisjoint(op.results)
        is_one_address = all(map(v.lanes.is_uniform, op.args[: -len(at.operands)]))
        can_combine = may_combine(op, v.scalar.kernel)
        needs_no_lock = at.base in v.scalar.frame.has_copy or at.base.type is SHARED
        done = self._b.label()
        if op.name == "atomic" and op.access.hint == "privatised":
            accumulators.gather(v, op, done)
        if is_unused and is_one_address and can_combine and op.name == "atomic":
            self._combine(op)
        elif is_unused and needs_no_lock and v.lanes.is_uniform(at.base) and kind in REDUCTIONS:
            self._accumulate(op)
        else:
            lane_by_lane(v, op)
        self._b.start(done)

    def _combine(self, op: ir.Op) -> None:
        """One atomic for all lanes, unless their sum itself might overflow."""
        v, b, type, value, done = self._vectors, self._b, op.element, op.args[-1], self._b.label()
        if op.access.overflow is not None:
            low, high = -(-type.min // v.width), type.max // v.width
            is_large = b.compare("ugt", b.binary("sub", v.vector(value), low), high - low)
            with b.when(b.compare("ne", v.bits(is_large), 0), rarely=True):
                lane_by_lane(v, op)
                b.branch(done)
        v.scalar.access(op, [v.reduce(op.access.atomic, value)])
        b.start(done)

    def _accumulate(self, op: ir.Op) -> None:
        """Check the indices together, and update in a straight line."""
        v, b, at, size = self._vectors, self._b, ir.Address.of(op), op.element.size
        has_copy, one_by_one, done = v.scalar.frame.has_copy.get(at.base), b.label(), b.label()
        place, values = self._addresses.locate(op), [v.vector(value) for value in at.operands]
        is_checked = op.access.overflow is not None
        if is_checked and v.mask is not None:  # a lane that is off adds to spare memory
            values = [b.select(v.mask, values[0], constant(values[0].type, 0))]
        if has_copy:  # after the addresses, so that neighbouring atomics share their arithmetic
            b.branch_if(b.invert(has_copy), one_by_one, likely=False)
        if place.is_usual:
            b.branch_if(b.invert(place.is_usual), one_by_one, likely=False)
        is_run = place.step == size and not (place.terms or place.pitch or values[1:])
        if is_run and v.mask is None and not is_checked:
            v.scalar.unlocked(op, b.offset(v.operand(at.base), place.offset), values)
        else:
            pointer_of = self._addresses.each_lane(op, place, size * len(values))
            parts = {
                piece.start * size: v.spill(interleave(b, [values[number] for number in piece]))
                for piece in pieces(len(values), op.element)
            }
            for first in range(0, v.width, _LANES_AT_ONCE):
                lanes = range(v.width)[first : first + _LANES_AT_ONCE]
                for lane, pointer in [(lane, pointer_of(lane)) for lane in lanes]:
                    for offset, part in parts.items():
                        v.scalar.unlocked(op, b.offset(pointer, offset), [part(lane)])
        if has_copy or place.is_usual:
            b.branch(done)
            b.start(one_by_one)
            lane_by_lane(v, op)
            b.start(done)
