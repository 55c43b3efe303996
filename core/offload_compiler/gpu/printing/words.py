"""Make every access one of an unsigned word, at an offset in bytes.

    %1: int16 = load (%s + 0)[%i of 9 by 2]       %2: uint32 = load (%s + (%i * 2 & -4))[]
                                                  %1: int16 = cast (shr %2, ...)

Shared and private memory is arrays of words there, and has no pointers. So those become offsets,
and the arrays that one variable may point into become one. Packed records go byte by byte.
"""

from collections import defaultdict
from collections.abc import Sequence

from offload.errors import CompileError
from offload_compiler import ir
from offload_compiler.gpu.lowering.base import RELAXED, Lowering, Place, is_aligned
from offload_compiler.gpu.printing.traits import PrinterTraits
from offload_compiler.ir import types
from offload_compiler.ir.expression import Expression
from offload_compiler.ir.types import I64, PRIVATE, SHARED, U8, U32

_LOCAL = (SHARED, PRIVATE)


def _families(function: ir.Function) -> dict[object, object]:
    """For each local pointer and Storage: one that stands for all that it may meet."""
    parents: dict[object, object] = {}

    def root(member: object) -> object:
        while (parent := parents.setdefault(member, member)) is not member:
            parents[member] = member = parents[parent]
        return member

    for statement in ir.walk([function.body]):
        pairs: list[tuple[object, ir.Value]] = list(ir.transfers(statement))
        if isinstance(statement, ir.Op) and statement.name in ir.PURE:
            sources = [statement.storage] if statement.name == "storage" else statement.args[-2:]
            pairs = [(source, statement.result) for source in sources]
        for source, target in pairs:
            if target.type in _LOCAL and not isinstance(source, ir.Const):
                parents[root(source)] = root(target)
    return {member: root(member) for member in list(parents)}


class Words(Lowering[PrinterTraits]):
    concerns = ir.ACCESSES | {"storage"}

    def body(self, body: ir.Block) -> None:
        self._family, self._starts = _families(self.source.function), dict[ir.Storage, int]()
        accesses = defaultdict[object, list[ir.Op]](list)
        for op in ir.operations([body]):
            if op.name in ir.ACCESSES:
                accesses[self._family.get(op.args[0])].append(op)
        self._merged: dict[object, ir.Storage] = {}
        for storage, family in self._family.items():
            if isinstance(storage, ir.Storage):
                unit = self._unit(accesses[family])
                merged = self._merged.setdefault(family, ir.Storage(0, unit))
                self._starts[storage] = merged.size + -merged.size % 8
                merged.size = self._starts[storage] + storage.size + -storage.size % unit
        super().body(body)

    def _unit(self, accesses: Sequence[ir.Op]) -> int:
        sizes = {op.element.size for op in accesses}
        if len(sizes) == 1 and min(sizes) < 4 and self.traits.has("small integers"):
            return min(sizes) if all(is_aligned(op, self.source) for op in accesses) else 1
        wide = [op for op in accesses if op.element.size == 8 and is_aligned(op, self.source)]
        is_wide = len(wide) == len(accesses) or any(op.name == "atomic" for op in wide)
        return 8 if is_wide else 4

    def type(self, value: ir.Value) -> ir.Type:
        return U32 if value.type in _LOCAL else value.type

    def value(self, value: ir.Value) -> ir.Value:
        is_null = isinstance(value, ir.Const) and value.type in _LOCAL
        return ir.Const(U32, 0) if is_null else super().value(value)

    def op(self, op: ir.Op) -> None:
        if op.name == "storage":
            self.replace(op, self.number(U32, self._starts[op.storage]))
        elif op.name not in ir.ACCESSES:
            super().op(op)
        elif (family := self._family.get(op.args[0])) in self._merged:
            at, storage = ir.Address.of(op), self._merged[family]
            offset = self.of(at.base) + self.of(at.offset).to(U32)
            for index, stride in zip(at.indices, at.strides, strict=True):
                offset += self.of(index).to(U32) * self.of(stride).to(U32)
            self._access(op, self.given("storage", at.base.type, storage), offset, storage.unit)
        elif op.args[0].type in _LOCAL:  # it is null, so this is never reached
            self.define(op.results, [zero.value for zero in self.zeros(op.results)])
        else:
            self._access(op, self.of(op.args[0]), self.byte_offset(ir.Address.of(op)), None)

    def _access(self, op: ir.Op, base: Expression, offset: Expression, unit: int | None) -> None:
        """`unit` is the only size that this memory has instructions for, if there is only one."""
        element, values = op.element, list(map(self.of, ir.Address.of(op).operands))
        if op.name == "atomic":
            if unit not in (None, element.size):
                raise CompileError(
                    f"{':'.join(map(str, op.where or ()))}: on this device, one shared array "
                    "cannot take atomics of 64 bits and narrower ones; make an array for each field"
                )
            self.replace(op, self.place(base, element, offset).atomic(op.access.atomic, *values))
            return
        size = min(element.size, unit or 8) if is_aligned(op, self.source) else 1
        if unit is None:
            unit = size if size >= 4 or self.traits.has("small integers") else 4
        piece, whole = types.unsigned(8 * size), self.number(types.unsigned(8 * element.size), 0)
        for start in range(0, element.size, size):
            place, shift = self._word(base, offset + start, size, unit)
            if op.name == "load":
                found = (place.load(is_atomic=op.access.hint == RELAXED) >> shift).to(piece)
                whole |= found.to(whole.type) << 8 * start
                continue
            part = (values[0].bits >> 8 * start).to(piece).to(place.type) << shift
            others = ~(part.like(piece.max) << shift)
            if size == unit:
                place.store(part)
            elif base.type is PRIVATE:
                place.store(place.load() & others | part)
            else:  # its neighbours may be another work-item's
                place.atomic("and", others | part)
                place.atomic("or", part)
        if op.name == "load":
            self.replace(op, whole.view(element))

    def _word(
        self, base: Expression, offset: Expression, size: int, unit: int
    ) -> tuple[Place, Expression]:
        """The word that holds so many bytes, and how many of its bits come before them."""
        type = types.unsigned(8 * unit)
        if size == unit:
            return self.place(base, type, offset), self.number(U8, 0)
        lead = (offset if base.type in _LOCAL else offset + base.to(I64)) & unit - 1
        return self.place(base, type, offset - lead), lead.to(U32) << 3
