"""Where the lanes of a vector access memory, with their indices checked.

One scalar comparison shows that neighbouring lanes are all in bounds, and one vector comparison
does for a gather. Only the cold path wraps negative indices and reports bad ones.
"""

import functools
from collections.abc import Callable
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.divergence import VARYING
from offload_compiler.ir.types import I32, I64, PRIVATE
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand, constants
from offload_compiler.llvm.scalar import index
from offload_host.emit.vectors import Vectors

_SCALES_IN_ADDRESSES = (1, 2, 4, 8)


class Place(NamedTuple):
    """Lane n accesses base + offset + n * (step + pitch) + Σ indices[n] * scale, in bytes."""

    offset: Operand
    step: int
    terms: list[tuple[Operand, int]]
    is_usual: Operand | None
    """For a run of elements: whether it lies in bounds. If not, the lanes go one by one."""
    pitch: Operand | None
    """The part of the step that is only known at run time."""


class Addresses:
    def __init__(self, vectors: Vectors) -> None:
        self._vectors, self._b = vectors, vectors.b

    def locate(self, op: ir.Op) -> Place:
        v = self._vectors
        b, at, stride_of = self._b, ir.Address.of(op), v.lanes.stride
        is_private = at.base.type is PRIVATE and op.name != "locate"
        scale = v.width if is_private else 1
        offset, step = index(0), op.element.size if is_private else 0
        terms: list[tuple[Operand, int]] = []
        is_usual: Operand | None = None
        pitch: Operand | None = None
        is_evenly_spaced = v.mask is None and op.name not in ("locate", "atomic") and not is_private
        parts = [(at.offset, ir.Const(I64, 1)), *zip(at.indices, at.strides, strict=True)]
        for axis, (value, size) in enumerate(parts, start=-1):
            first, stride, indices = v.operand(value), stride_of(value), None
            if axis >= 0 and not v.ranges.is_in_bounds(op, axis):
                if stride == 0 and all(map(v.lanes.is_uniform, at.extents)):
                    first = v.scalar.checked_index(op, axis, self._index_fault)
                elif op in v.lanes.may_restart:
                    v.restart_unless(self._is_usual(op, axis))
                elif v.lanes.is_run(op):
                    is_usual = self._is_usual(op, axis)
                else:
                    indices, stride = self._wrapped(op, axis), VARYING
            known = size.value if isinstance(size, ir.Const) else None
            if stride is not VARYING and (known is not None or (stride, stride_of(size)) == (0, 0)):
                distance = b.binary("mul", first, v.operand(size))
                offset = b.binary("add", offset, b.binary("mul", distance, scale))
                step += stride * (known or 0) * scale
                continue
            if stride is not VARYING and stride_of(size) == 0 and is_evenly_spaced:
                offset = b.binary("add", offset, b.binary("mul", first, v.operand(size)))
                pitch = b.binary("add", pitch or index(0), b.binary("mul", v.operand(size), stride))
                continue
            if indices is None:
                indices = b.splat(first, v.width) if stride == 0 else v.narrowed(value)
            if known is not None and known > 0:
                terms.append((indices, known * scale))
            else:
                wide = b.resize(indices, llvm.I64, signed=True)
                terms.append((b.binary("mul", wide, v.vector(size)), scale))
        return Place(offset, step, terms, is_usual, pitch)

    def pointers(self, pointer: Operand, place: Place) -> Operand:
        """A vector of them, from the base moved by the place's offset."""
        v, b = self._vectors, self._b
        if place.pitch is not None:
            lanes = constants(llvm.I64, range(v.width))
            pointer = b.offset(pointer, b.binary("mul", b.splat(place.pitch, v.width), lanes))
        if place.step or not (place.terms or pointer.type.lanes):
            steps = [lane * place.step for lane in range(v.width)]
            pointer = b.offset(
                pointer, constants(llvm.I32 if abs(steps[-1]) < 1 << 31 else llvm.I64, steps)
            )
        for indices, scale in place.terms:
            pointer = b.offset(pointer, indices, scale)
        return pointer

    def each_lane(self, op: ir.Op, place: Place, size: int) -> Callable[[int], Operand]:
        """Gives a lane's pointer. One that is off points at `size` bytes that do no harm."""
        v, b = self._vectors, self._b
        first = b.offset(v.operand(op.args[0]), place.offset)
        if first.type.lanes and v.mask is None:
            return v.spill(self.pointers(first, place))
        if v.mask is not None and self._may_read_first_element(op, place):
            zeroed = [(b.select(v.mask, t, llvm.constant(t.type, 0)), n) for t, n in place.terms]
            place = place._replace(terms=zeroed)
        elif v.mask is not None:
            spare = b.offset(b.reserve(size * v.width), constants(llvm.I32, range(v.width)), size)
            return v.spill(b.select(v.mask, self.pointers(first, place), spare))
        step, terms = b.binary("add", place.pitch or index(0), place.step), place.terms
        if len(terms) > 1 or (terms and terms[0][1] not in _SCALES_IN_ADDRESSES):
            wide = (b.binary("mul", b.resize(t, llvm.I64, signed=True), n) for t, n in terms)
            terms = [(functools.reduce(functools.partial(b.binary, "add"), wide), 1)]
        spilled = [(v.spill(indices), scale) for indices, scale in terms]

        def pointer_of(lane: int) -> Operand:
            pointer = b.offset(first, b.binary("mul", step, lane))
            for term, scale in spilled:
                pointer = b.offset(pointer, term(lane), scale)
            return pointer

        return pointer_of

    def _may_read_first_element(self, op: ir.Op, place: Place) -> bool:
        """Some lane is on and in bounds, so the same view has an element 0 on each axis."""
        at, is_uniform = ir.Address.of(op), self._vectors.lanes.is_uniform
        is_one_view = all(map(is_uniform, (at.base, at.offset, *at.strides)))
        own_step = op.element.size if at.base.type is PRIVATE else 0
        is_all_in_terms = all(self._vectors.lanes.stride(i) in (0, VARYING) for i in at.indices)
        return op.name == "load" and is_one_view and is_all_in_terms and place.step == own_step

    def _wrapped(self, op: ir.Op, axis: int) -> Operand:
        """A gather's indices, with the negative ones wrapped and all of them checked."""
        v, b, at = self._vectors, self._b, ir.Address.of(op)
        value, extent = at.indices[axis], at.extents[axis]
        indices = v.narrowed(value)
        if not (v.ranges.is_nonnegative(value) or v.ranges.fits(extent, I32)):
            indices = v.vector(value)
        result = b.variable(indices.type)
        b.set(result, indices)
        with b.when(b.invert(self._is_usual(op, axis)), rarely=True):
            extents = b.resize(v.vector(extent), indices.type)
            if not v.ranges.is_nonnegative(value):
                from_end = b.binary("add", indices, extents)
                b.set(result, indices := b.select(b.compare("slt", indices, 0), from_end, indices))
            if op.access.site is not None:
                if not v.ranges.fits(extent, I32):
                    indices, extents = (b.resize(indices, llvm.I64, signed=True), v.vector(extent))
                failed = v.among_active(b.compare("uge", indices, extents))
                with b.when(v.any(failed), rarely=True):
                    v.report(op.access.site, [*at.indices, *at.extents], failed)
        return b.get(result)

    def _index_fault(self, op: ir.Op) -> None:
        v = self._vectors
        at = ir.Address.of(op)
        assert op.access.site is not None
        v.report(op.access.site, [*at.indices, *at.extents], v.active())

    def _is_usual(self, op: ir.Op, axis: int) -> Operand:
        v, b, at, is_checked = self._vectors, self._b, ir.Address.of(op), op.access.site is not None
        value, extent = at.indices[axis], at.extents[axis]
        stride = v.lanes.stride(value)
        if stride is not VARYING and (v.lanes.is_uniform(extent) or not is_checked):
            limit = v.operand(extent) if is_checked else index(I64.max)
            return v.ends_are_below(v.operand(value), stride, limit)
        indices = v.narrowed(value)
        if not is_checked:
            is_unusual = b.compare("slt", indices, 0)
        elif indices.type.element == "i32" and v.lanes.is_uniform(extent):
            limit = b.intrinsic("umin", v.operand(extent), index(1 << 31))
            is_unusual = b.compare("uge", indices, b.splat(b.resize(limit, llvm.I32), v.width))
        else:
            is_unusual = b.compare("uge", v.vector(value), v.vector(extent))
        return b.invert(v.any(v.among_active(is_unusual)))
