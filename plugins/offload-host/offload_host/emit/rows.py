"""Accesses in which each lane takes neighbouring elements: whole loads and stores, and shuffles."""

from collections.abc import Iterator, Sequence

from offload_compiler import ir
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.arithmetic import memory_type
from offload_compiler.llvm.builder import Operand, constant
from offload_host.emit.addresses import Addresses, Place
from offload_host.emit.vectors import Vectors
from offload_host.plan.neighbours import MOST_INTERLEAVED

_PIECE_BYTES = 16


def pieces(count: int, element: ir.Type) -> Iterator[range]:
    """The columns that a lane moves at once. Each length is a power of two."""
    start = 0
    while left := count - start:
        length = min(1 << left.bit_length() - 1, _PIECE_BYTES // element.size)
        yield range(start, start := start + length)


def interleave(b: llvm.Builder, columns: Sequence[Operand]) -> Operand:
    width = columns[0].type.lanes
    order = [column * width + lane for lane in range(width) for column in range(len(columns))]
    return b.shuffle(b.concatenate(columns), order) if columns[1:] else columns[0]


class Rows:
    def __init__(self, vectors: Vectors) -> None:
        self._vectors, self._b = vectors, vectors.b
        self._addresses = Addresses(vectors)

    def lower(self, op: ir.Op) -> None:
        v, b, place = self._vectors, self._b, self._addresses.locate(op)
        columns = [v.vector(value) for value in ir.Address.of(op).operands]
        count, element = len(columns or op.results), op.element
        if self._is_dense(place, count, element):
            first = b.offset(v.operand(op.args[0]), place.offset)
            type = memory_type(element).times(count * v.width)
            mask = v.mask and b.shuffle(v.mask, [n // count for n in range(type.lanes)])
            if not columns:
                self._split(
                    op.results, b.masked_load(type, first, mask) if mask else b.load(type, first)
                )
            elif mask:
                b.masked_store(interleave(b, columns), first, mask)
            else:
                b.store(interleave(b, columns), first)
            return
        pointers = list(
            map(self._addresses.each_lane(op, place, count * element.size), range(v.width))
        )
        for piece in pieces(count, element):
            moved = [b.offset(pointer, piece.start * element.size) for pointer in pointers]
            if columns:
                part = v.spill(interleave(b, [columns[number] for number in piece]))
                for lane, pointer in enumerate(moved):
                    b.store(part(lane), pointer)
            else:
                self._split([op.results[n] for n in piece], self._load(element, len(piece), moved))

    def _is_dense(self, place: Place, count: int, element: ir.Type) -> bool:
        v = self._vectors
        is_whole = v.mask is None or v.scalar.frame.schedule.level.has_masks
        is_even = is_whole and not place.terms and place.pitch is None
        return is_even and place.step == count * element.size and count <= MOST_INTERLEAVED

    def _load(self, element: ir.Type, length: int, pointers: Sequence[Operand]) -> Operand:
        """So many elements from each, end to end. Up to a word, they move as one number."""
        b, type, size = self._b, memory_type(element), length * element.size
        if size > 8:
            return b.concatenate([b.load(type.times(length), pointer) for pointer in pointers])
        word = {4: llvm.FLOAT, 8: llvm.DOUBLE}.get(size) or llvm.integer(8 * size)
        loaded = constant(word.times(len(pointers)), 0)
        for lane, pointer in enumerate(pointers):
            loaded = b.insert(loaded, b.load(word, pointer), lane)
        return b.reinterpret(loaded, type.times(length * len(pointers)))

    def _split(self, results: Sequence[ir.Value], rows: Operand) -> None:
        for column, result in enumerate(results):
            picks = range(column, rows.type.lanes, len(results))
            self._vectors.values[result] = self._b.shuffle(rows, picks)
