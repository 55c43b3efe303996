"""Memory accesses for a vector of work-items.

One scalar comparison shows that neighbouring lanes are all in bounds, and one vector comparison
does for a gather. Only the cold path wraps negative indices and reports bad ones.
"""

from collections.abc import Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.ir.types import F16, I32, I64, PRIVATE, SHARED
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.arithmetic import literal, memory_type, register_type
from offload_compiler.llvm.builder import Operand, constant, constants
from offload_compiler.llvm.scalar import index
from offload_compiler.passes.divergence import VARYING
from offload_host.codegen.collectives import REDUCTIONS, identity, reduce_tree
from offload_host.codegen.streaming import prefetch, store_streaming
from offload_host.codegen.vector_flow import VectorFlow


class _Place(NamedTuple):
    """Lane n accesses base + offset + n * (step + pitch) + Σ indices[n] * scale, in bytes."""

    offset: Operand
    step: int
    terms: list[tuple[Operand, int]]
    is_usual: Operand | None
    """For a run of elements: whether it lies in bounds. If not, the lanes go one by one."""
    pitch: Operand | None
    """The part of the step that is only known at run time."""


class VectorMemory(VectorFlow):
    restart = ""
    """The label of the careful copy."""
    used: set[ir.Value]
    _lane: Operand | None = None
    _fetched: frozenset[tuple[ir.Value, ...]] = frozenset()

    def vector_access(self, op: ir.Op) -> None:
        at = ir.Address.of(op)
        is_one_address = at.base.type is not PRIVATE or op.name == "locate"
        is_one_address &= all(
            map(self.lanes.is_uniform, op.args[: len(op.args) - len(at.operands)])
        )
        if op.name == "atomic":
            if is_one_address and self._is_reduction(op):
                self.access(op, [self.reduce(op.info.atomic, at.operands[0])])
            elif self.mask is None and op.result not in self.used:
                self._accumulate(op)
            else:
                self.by_lane(op)
        elif is_one_address and all(map(self.lanes.is_uniform, at.operands)):
            self.scalar_op(op)
        elif is_one_address:
            self.by_lane(op)
        else:
            self._access_all_lanes(op)

    def _accumulate(self, op: ir.Op) -> None:
        """Where no lock is needed, check the indices together and update in a straight line."""
        b, at = self.b, ir.Address.of(op)
        has_copy, done = self.workspace.has_copy.get(at.base), b.label()
        if not self.lanes.is_uniform(at.base) or not (has_copy or at.base.type is SHARED):
            self.by_lane(op)
            return
        one_by_one = b.label()
        if has_copy:
            b.branch_if(b.invert(has_copy), one_by_one)
        place, values = self._locate(op), [self.vector(value) for value in at.operands]
        if place.is_usual:
            b.branch_if(b.invert(place.is_usual), one_by_one, likely=False)
        first = b.offset(self.operand(at.base), place.offset)
        if place.step == op.info.element.size and not place.terms and op.info.atomic in REDUCTIONS:
            self.unlocked(op, first, values)
        else:
            spilled = [b.variable(indices.type) for indices, _ in place.terms]
            for variable, (indices, _) in zip(spilled, place.terms, strict=True):
                b.set(variable, indices)  # loading a lane is cheaper than extracting it
            for lane in range(self.width):
                pointer = b.offset(first, lane * place.step)
                for (type, address), (_, scale) in zip(spilled, place.terms, strict=True):
                    term = b.reload(type.times(0), b.offset(address, lane, type.bits // 8))
                    pointer = b.offset(pointer, term, scale)
                self.unlocked(op, pointer, [b.extract(value, lane) for value in values])
        if has_copy or place.is_usual:
            b.branch(done)
            b.start(one_by_one)
            self.by_lane(op)
            b.start(done)

    def scalar_op(self, op: ir.Op) -> None:
        VectorFlow.op(self, op)

    def by_lane(self, op: ir.Op) -> None:
        """Run the scalar lowering of an operation for each active lane, in a loop."""
        b, arithmetic = self.b, self.arithmetic
        spilled = {}
        for arg in dict.fromkeys(op.args):
            if self.lanes.stride(arg) is VARYING:
                spilled[arg] = b.reserve(arg.type.size * self.width)
                b.store(arithmetic.to_memory(self.operand(arg), arg.type), spilled[arg])
        gathered = {result: b.reserve(result.type.size * self.width) for result in op.results}
        for result, buffer in gathered.items():
            b.store(constant(memory_type(result.type).times(self.width), 0), buffer)

        pending, again = b.variable(llvm.I64), b.label()
        b.set(pending, b.resize(self.bits(self.active()), llvm.I64))
        b.start(again)
        left = b.get(pending)
        lane = self._lane = b.intrinsic("cttz", left, constant(llvm.I1, 1))
        whole = {arg: self.values[arg] for arg in op.args if not self.lanes.is_uniform(arg)}
        for arg, first in whole.items():
            if arg in spilled:
                stored = b.load(memory_type(arg.type), b.offset(spilled[arg], lane, arg.type.size))
                self.values[arg] = arithmetic.from_memory(stored, arg.type)
            else:
                step = b.binary("mul", lane, self.lanes.stride(arg) or 0)
                self.values[arg] = b.binary("add", first, step)
        self.scalar_op(op)
        self.values.update(whole)
        self._lane = None
        for result, buffer in gathered.items():
            stored = arithmetic.to_memory(self.values[result], result.type)
            b.store(stored, b.offset(buffer, lane, result.type.size))
        b.set(pending, left := b.binary("and", left, b.binary("sub", left, 1)))
        b.branch_if(b.compare("ne", left, 0), again)
        for result, buffer in gathered.items():
            stored = b.load(memory_type(result.type).times(self.width), buffer)
            self.values[result] = arithmetic.from_memory(stored, result.type)

    def pointer(self, op: ir.Op, offset: Operand) -> Operand:
        if op.args[0].type is PRIVATE and self._lane is not None:
            within = self.b.binary("mul", self._lane, op.info.element.size)
            offset = self.b.binary("add", self.b.binary("mul", offset, self.width), within)
        return super().pointer(op, offset)

    def _access_all_lanes(self, op: ir.Op) -> None:
        b, place = self.b, self._locate(op)
        if place.is_usual is None:
            self._access_place(op, place)
            return
        results = [b.variable(register_type(r.type).times(self.width)) for r in op.results]
        cold, done = b.label(), b.label()

        def keep() -> None:
            for variable, result in zip(results, op.results, strict=True):
                b.set(variable, self.values[result])

        b.branch_if(b.invert(place.is_usual), cold, likely=False)
        self._access_place(op, place)
        keep()
        b.branch(done)
        b.start(cold)
        self.by_lane(op)
        keep()
        b.start(done)
        self.values.update(zip(op.results, map(b.get, results), strict=True))

    def _locate(self, op: ir.Op) -> _Place:
        b, at, stride_of = self.b, ir.Address.of(op), self.lanes.stride
        is_private = at.base.type is PRIVATE and op.name != "locate"
        scale = self.width if is_private else 1
        offset, step = index(0), op.info.element.size if is_private else 0
        terms: list[tuple[Operand, int]] = []
        is_usual: Operand | None = None
        pitch: Operand | None = None
        is_evenly_spaced = self.mask is None and op.name in ("load", "store") and not is_private
        parts = [(at.offset, ir.Const(I64, 1)), *zip(at.indices, at.strides, strict=True)]
        for axis, (value, size) in enumerate(parts, start=-1):
            first, stride, indices = self.operand(value), stride_of(value), None
            if axis >= 0 and not self.is_in_bounds(op, axis):
                if stride == 0 and all(map(self.lanes.is_uniform, at.extents)):
                    first = self.checked_index(op, axis)
                elif op in self.lanes.may_restart:
                    b.branch_if(b.invert(self._is_usual(op, axis)), self.restart, likely=False)
                elif self.lanes.is_run(op):
                    is_usual = self._is_usual(op, axis)
                else:
                    indices, stride = self._wrapped(op, axis), VARYING
            known = size.value if isinstance(size, ir.Const) else None
            if stride is not VARYING and (known is not None or (stride, stride_of(size)) == (0, 0)):
                distance = b.binary("mul", first, self.operand(size))
                offset = b.binary("add", offset, b.binary("mul", distance, scale))
                step += stride * (known or 0) * scale
                continue
            if stride is not VARYING and stride_of(size) == 0 and is_evenly_spaced:
                offset = b.binary("add", offset, b.binary("mul", first, self.operand(size)))
                pitch = b.binary(
                    "add", pitch or index(0), b.binary("mul", self.operand(size), stride)
                )
                continue
            if indices is None:
                indices = b.splat(first, self.width) if stride == 0 else self._indices(value)
            if known is not None and known > 0:
                terms.append((indices, known * scale))
            else:
                wide = b.resize(indices, llvm.I64, signed=True)
                terms.append((b.binary("mul", wide, self.vector(size)), scale))
        return _Place(offset, step, terms, is_usual, pitch)

    def _wrapped(self, op: ir.Op, axis: int) -> Operand:
        """A gather's indices, with the negative ones wrapped and all of them checked."""
        b, at = self.b, ir.Address.of(op)
        value, extent = at.indices[axis], at.extents[axis]
        indices = self._indices(value)
        if not (self.ranges.is_nonnegative(value) or self.ranges.fits(extent, I32)):
            indices = self.vector(value)
        result = b.variable(indices.type)
        b.set(result, indices)
        with b.when(b.invert(self._is_usual(op, axis)), rarely=True):
            extents = b.resize(self.vector(extent), indices.type)
            if not self.ranges.is_nonnegative(value):
                from_end = b.binary("add", indices, extents)
                b.set(result, indices := b.select(b.compare("slt", indices, 0), from_end, indices))
            if op.info.site is not None:
                if not self.ranges.fits(extent, I32):
                    indices, extents = b.resize(indices, llvm.I64, signed=True), self.vector(extent)
                failed = self.among_active(b.compare("uge", indices, extents))
                with b.when(self.any(failed), rarely=True):
                    self.report(op.info.site, [*at.indices, *at.extents], failed)
        return b.get(result)

    def index_fault(self, op: ir.Op) -> None:
        if self._lane is None:
            at = ir.Address.of(op)
            self.report(op.info.site, [*at.indices, *at.extents], self.active())
        else:
            super().index_fault(op)

    def report(self, site: int, values: Sequence[ir.Value], failed: Operand) -> None:
        """Fault with the values of the first lane that failed."""
        b, words = self.b, []
        lane = b.intrinsic("cttz", b.resize(self.bits(failed), llvm.I64), constant(llvm.I1, 1))
        for value in values:
            operand, stride = self.operand(value), self.lanes.stride(value)
            if stride is VARYING:
                operand = b.extract(operand, lane)
            elif stride:
                operand = b.binary("add", operand, b.binary("mul", lane, stride))
            words.append(self.arithmetic.to_word(operand, value.type))
        self.fault(site, words)

    def _indices(self, value: ir.Value) -> Operand:
        if not self.ranges.fits(value, I32):
            return self.vector(value)
        narrow, stride = self.b.resize(self.operand(value), llvm.I32), self.lanes.stride(value)
        return narrow if stride is VARYING else self.spread(narrow, stride)

    def _is_usual(self, op: ir.Op, axis: int) -> Operand:
        b, at, is_checked = self.b, ir.Address.of(op), op.info.site is not None
        value, extent = at.indices[axis], at.extents[axis]
        stride = self.lanes.stride(value)
        if stride is not VARYING and (self.lanes.is_uniform(extent) or not is_checked):
            limit = self.operand(extent) if is_checked else index(I64.max)
            return self.ends_are_below(self.operand(value), stride, limit)
        indices = self._indices(value)
        if not is_checked:
            is_unusual = b.compare("slt", indices, 0)
        elif indices.type.element == "i32" and self.lanes.is_uniform(extent):
            limit = b.intrinsic("umin", self.operand(extent), index(1 << 31))
            is_unusual = b.compare("uge", indices, b.splat(b.resize(limit, llvm.I32), self.width))
        else:
            is_unusual = b.compare("uge", self.vector(value), self.vector(extent))
        return b.invert(self.any(self.among_active(is_unusual)))

    def ends_are_below(self, first: Operand, stride: int, limit: Operand) -> Operand:
        """Whether the first and the last active lane are in 0..limit, and so all between."""
        b = self.b
        if self.mask is None:
            span = stride * (self.width - 1)
            lowest = first if stride >= 0 else b.binary("add", first, span)
            return b.compare("ult", lowest, b.intrinsic("usub.sat", limit, index(abs(span))))
        bits, defined = b.resize(self.bits(self.mask), llvm.I64), constant(llvm.I1, 1)
        ends = (
            b.intrinsic("cttz", bits, defined),
            b.binary("xor", b.intrinsic("ctlz", bits, defined), 63),
        )
        low, high = (b.binary("add", first, b.binary("mul", lane, stride)) for lane in ends)
        return b.compare("ult", b.intrinsic("umax", low, high), limit)

    def _access_place(self, op: ir.Op, place: _Place) -> None:
        b, at, element = self.b, ir.Address.of(op), op.info.element
        if op.name == "locate":
            total = self.spread(place.offset, place.step)
            for indices, scale in place.terms:
                total = b.binary(
                    "add", total, b.binary("mul", b.resize(indices, llvm.I64, signed=True), scale)
                )
            self.values[op.result] = total
            return
        pointer = b.offset(self.operand(at.base), place.offset)
        is_reversed = place.step == -element.size
        is_run = abs(place.step) == element.size and not place.terms and not pointer.type.lanes
        is_run &= place.pitch is None
        if not (is_run or place.terms or pointer.type.lanes or self.mask):
            self._access_evenly_spaced(
                op, pointer, b.binary("add", place.pitch or index(0), place.step)
            )
            return
        if not is_run:
            pointer = self._pointers(pointer, place)
        elif is_reversed:
            pointer = b.offset(pointer, place.step * (self.width - 1))

        def ordered(vector: Operand) -> Operand:
            return b.shuffle(vector, range(self.width)[::-1]) if is_run and is_reversed else vector

        is_plain = is_run and self.mask is None
        is_sweep = is_plain and not is_reversed and op.info.rank - 1 in op.info.in_window
        is_streamed = is_sweep and at.base in self.workspace.streamed
        if (
            is_sweep
            and not is_streamed
            and (row := (at.base, *at.indices[:-1])) not in self._fetched
        ):
            self._fetched |= {row}
            prefetch(b, pointer, element.size * self.width)
        if op.name == "load":
            is_plain |= is_run and self._is_readable_whole(op)
            type = memory_type(element).times(self.width)
            stored = (
                b.load(type, pointer)
                if is_plain
                else b.masked_load(type, pointer, ordered(self.active()))
            )
            self.values[op.result] = self.arithmetic.from_memory(ordered(stored), element)
        else:
            stored = ordered(self.arithmetic.to_memory(self.vector(at.operands[0]), element))
            if is_streamed:
                store_streaming(self.workspace, stored, pointer)
            elif is_plain:
                b.store(stored, pointer)
            else:
                b.masked_store(stored, pointer, ordered(self.active()))

    def _is_readable_whole(self, op: ir.Op) -> bool:
        """Whether the lanes that are off would be in bounds too."""
        at, axes = ir.Address.of(op), range(op.info.rank)
        is_direct = at.base.source is None and isinstance(at.offset, ir.Const)
        return bool(axes) and is_direct and op.info.in_window.issuperset(axes)

    def _access_evenly_spaced(self, op: ir.Op, first: Operand, step: Operand) -> None:
        """Plain loads and stores beat gathers and scatters, whose addresses must be vectors."""
        b, element = self.b, op.info.element
        pointers = (b.offset(first, b.binary("mul", step, lane)) for lane in range(self.width))
        if op.name == "store":
            stored = self.arithmetic.to_memory(self.vector(op.args[-1]), element)
            for lane, pointer in enumerate(pointers):
                b.store(b.extract(stored, lane), pointer)
            return
        loaded = constant(memory_type(element).times(self.width), 0)
        for lane, pointer in enumerate(pointers):
            loaded = b.insert(loaded, b.load(memory_type(element), pointer), lane)
        self.values[op.result] = self.arithmetic.from_memory(loaded, element)

    def _pointers(self, pointer: Operand, place: _Place) -> Operand:
        b = self.b
        if place.pitch is not None:
            lanes = constants(llvm.I64, range(self.width))
            pointer = b.offset(pointer, b.binary("mul", b.splat(place.pitch, self.width), lanes))
        if place.step or not (place.terms or pointer.type.lanes):
            steps = [lane * place.step for lane in range(self.width)]
            pointer = b.offset(
                pointer, constants(llvm.I32 if abs(steps[-1]) < 1 << 31 else llvm.I64, steps)
            )
        for indices, scale in place.terms:
            pointer = b.offset(pointer, indices, scale)
        return pointer

    def _is_reduction(self, op: ir.Op) -> bool:
        """Whether the lanes' atomics on one address can be combined into one."""
        kind, element = op.info.atomic, op.info.element
        is_exact = element.is_integer or (kind == "add" and element is not F16)
        return kind in REDUCTIONS and is_exact and op.result not in self.used

    def reduce(self, kind: str, value: ir.Value) -> Operand:
        """Combine the active lanes."""
        type, vector = value.type, self.vector(value)
        if self.mask is not None:
            vector = self.b.select(
                self.mask, vector, literal(type, identity(kind, type), self.width)
            )
        return reduce_tree(self.arithmetic, kind, type, [vector])
