"""Loads and stores for a vector of work-items."""

from collections.abc import Callable

from offload_compiler import ir
from offload_compiler.analysis.axes import dense_axis
from offload_compiler.analysis.divergence import VARYING
from offload_compiler.ir.types import PRIVATE
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.arithmetic import memory_type, register_type
from offload_compiler.llvm.builder import Operand, constant
from offload_compiler.llvm.scalar import index
from offload_host.emit.addresses import Addresses, Place
from offload_host.emit.cache_hints import prefetch, store_non_temporal
from offload_host.emit.lane_loop import lane_by_lane
from offload_host.emit.vectors import Vectors


class Memory:
    def __init__(self, vectors: Vectors) -> None:
        self._vectors, self._b = vectors, vectors.b
        self._addresses = Addresses(vectors)

    def lower(self, op: ir.Op) -> None:
        v, at = self._vectors, ir.Address.of(op)
        place = op.args[: len(op.args) - len(at.operands)]
        is_each_ones_own = at.base.type is PRIVATE and op.name != "locate"
        if is_each_ones_own or not all(map(v.lanes.is_uniform, place)):
            self._access_all_lanes(op)
        elif all(map(v.lanes.is_uniform, at.operands)):
            v.scalar.op(op)
        else:
            lane_by_lane(v, op)

    def _access_all_lanes(self, op: ir.Op) -> None:
        v, b, place = self._vectors, self._b, self._addresses.locate(op)
        if place.is_usual is None:
            self._access_place(op, place)
            return
        results = [b.variable(register_type(r.type).times(v.width)) for r in op.results]
        cold, done = b.label(), b.label()

        def keep() -> None:
            for variable, result in zip(results, op.results, strict=True):
                b.set(variable, v.values[result])

        b.branch_if(b.invert(place.is_usual), cold, likely=False)
        self._access_place(op, place)
        keep()
        b.branch(done)
        b.start(cold)
        lane_by_lane(v, op)
        keep()
        b.start(done)
        v.values.update(zip(op.results, map(b.get, results), strict=True))

    def _access_place(self, op: ir.Op, place: Place) -> None:
        v, b, at = self._vectors, self._b, ir.Address.of(op)
        if op.name == "locate" and v.lanes.stride(op.result) is not VARYING:
            v.values[op.result] = place.offset
            return
        if op.name == "locate":
            total = v.spread(place.offset, place.step)
            for indices, scale in place.terms:
                total = b.binary(
                    "add", total, b.binary("mul", b.resize(indices, llvm.I64, signed=True), scale)
                )
            v.values[op.result] = total
            return
        element, pointer = op.element, b.offset(v.operand(at.base), place.offset)
        is_reversed = place.step == -element.size
        is_run = abs(place.step) == element.size and not place.terms and not pointer.type.lanes
        is_run &= place.pitch is None
        if not (is_run or place.terms or pointer.type.lanes or v.mask):
            if op.name == "load" and place.pitch is None and place.step == 2 * element.size:
                self._load_every_other(op, pointer)
                return
            self._access_evenly_spaced(
                op, pointer, b.binary("add", place.pitch or index(0), place.step)
            )
            return
        if not (is_run or self._has_instruction(op)):
            self._access_each(op, self._addresses.each_lane(op, place, element.size))
            return
        if not is_run:
            pointer = self._addresses.pointers(pointer, place)
        elif is_reversed:
            pointer = b.offset(pointer, place.step * (v.width - 1))

        def ordered(vector: Operand) -> Operand:
            return b.shuffle(vector, range(v.width)[::-1]) if is_run and is_reversed else vector

        is_plain = is_run and v.mask is None
        is_forwards = is_plain and not is_reversed
        # No one else sees a private array, so the lanes that are off may be read and rewritten.
        is_own = is_run and not is_reversed and at.base.type is PRIVATE
        if is_forwards and op.access.hint == "prefetch":
            prefetch(b, pointer, element.size * v.width)
        if op.name == "load":
            is_plain |= is_own or (is_run and self._is_readable_whole(op))
            type = memory_type(element).times(v.width)
            stored = (
                b.load(type, pointer)
                if is_plain
                else b.masked_load(type, pointer, ordered(v.active()))
            )
            v.values[op.result] = v.arithmetic.from_memory(ordered(stored), element)
        else:
            stored = ordered(v.arithmetic.to_memory(v.vector(at.operands[0]), element))
            is_widened = dense_axis(op) in op.access.proven_if_idle
            if is_forwards and is_widened and op.access.hint == "non_temporal":
                store_non_temporal(v.scalar.frame, stored, pointer)
            elif is_plain:
                b.store(stored, pointer)
            elif is_own:
                b.store(b.select(v.active(), stored, b.load(stored.type, pointer)), pointer)
            else:
                b.masked_store(stored, pointer, ordered(v.active()))

    def _has_instruction(self, op: ir.Op) -> bool:
        """A gather or scatter that is worth using. For the rest, LLVM would branch on each lane."""
        level = self._vectors.scalar.frame.schedule.level
        is_own = op.name == "load" and op.args[0].type is PRIVATE
        return op.element.size >= 4 and (level.has_masks or (level.has_gathers and is_own))

    def _is_readable_whole(self, op: ir.Op) -> bool:
        """Whether the lanes that are off would be in bounds too."""
        at, axes = ir.Address.of(op), range(op.access.rank)
        is_direct = at.base.source is None and isinstance(at.offset, ir.Const)
        return bool(axes) and is_direct and op.access.proven_if_idle.issuperset(axes)

    def _load_every_other(self, op: ir.Op, first: Operand) -> None:
        """The two loads overlap by an element, so that neither passes the last lane's."""
        v, b, type = self._vectors, self._b, memory_type(op.element).times(self._vectors.width)
        second = b.offset(first, (v.width - 1) * op.element.size)
        picks = [2 * lane + (2 * lane >= v.width) for lane in range(v.width)]
        both = b.concatenate([b.load(type, first), b.load(type, second)])
        v.values[op.result] = v.arithmetic.from_memory(b.shuffle(both, picks), op.element)

    def _access_evenly_spaced(self, op: ir.Op, first: Operand, step: Operand) -> None:
        """Plain loads and stores beat gathers and scatters, whose addresses must be vectors."""
        b = self._b
        self._access_each(op, lambda lane: b.offset(first, b.binary("mul", step, lane)))

    def _access_each(self, op: ir.Op, pointer_of: Callable[[int], Operand]) -> None:
        v, b, element = self._vectors, self._b, op.element
        pointers = map(pointer_of, range(v.width))
        if op.name == "store":
            stored = v.arithmetic.to_memory(v.vector(op.args[-1]), element)
            for lane, pointer in enumerate(pointers):
                b.store(b.extract(stored, lane), pointer)
            return
        loaded = constant(memory_type(element).times(v.width), 0)
        for lane, pointer in enumerate(pointers):
            loaded = b.insert(loaded, b.load(memory_type(element), pointer), lane)
        v.values[op.result] = v.arithmetic.from_memory(loaded, element)
