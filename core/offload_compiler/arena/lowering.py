"""Turn allocations into calls of the collector, which is shown the pointers that are still live.

    %new = allocate %n, 0           block:
    store %new, load %old             leave if the allowance covers %n
                                      %pending = invoke<mark> %old
                                      invoke<collect> %pending
                                    %block = invoke<allocate> %n, 0
                                    check %block == 0

Blocks never move, and nothing is counted when a pointer is copied or stored. A pointer that may be
to a block or to an argument travels with its owner. One that is live at many allocations would make
the code quadratic, so its owner is noted once, in a block called the *frame*, and named by a bit.

A small block of numbers first comes from those that the supply reserves, one to an allocation.
So a work-item with a few short lists calls nothing.
"""

from collections import Counter
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.lifetimes import live_across_allocations
from offload_compiler.analysis.pointers import is_allocated, origins_of
from offload_compiler.analysis.uses import names_in
from offload_compiler.arena.collector import (
    HEADER_BYTES,
    NONE_PENDING,
    OWNER,
    Supply,
    collector_for,
)
from offload_compiler.arena.routines import WORD, Code, Word, value_of
from offload_compiler.ir.types import GLOBAL, I64
from offload_compiler.passes.promote import promote_arrays
from offload_compiler.passes.rewrite import ShadowRewriter

_MOST_MARKS, _BITS = 10, 64
_MOST_INLINED = 2
"""Allocations in a kernel. A GPU's compiler would copy the collector to each of a hundred."""


def framed_pointers(function: ir.Function) -> list[ir.Value]:
    counts = Counter(value for live in live_across_allocations(function).values() for value in live)
    return [value for value, count in counts.items() if count > _MOST_MARKS]


def lower_allocations(kernel: ir.Kernel, supply: Supply) -> ir.Kernel:
    if "allocate" not in names_in(kernel.function):
        return kernel
    return promote_arrays(_Lowering(kernel, supply).kernel(kernel))


def _may_be_small(op: ir.Op, limit: int) -> bool:
    size, pointers = op.args
    is_large = isinstance(size, ir.Const) and size.value > limit
    return isinstance(pointers, ir.Const) and not pointers.value and not is_large


class _Lowering(ShadowRewriter):
    def __init__(self, kernel: ir.Kernel, supply: Supply) -> None:
        super().__init__()
        self._kernel, self._supply, self._code = kernel, supply, Code(self.builder)
        function = kernel.function
        self._origins, self._live = origins_of(function), live_across_allocations(function)
        self._collector = collector_for(supply, may_inline=len(self._live) <= _MOST_INLINED)
        self._owners: dict[ir.Value, ir.Value] = {}
        self._slots = {value: slot for slot, value in enumerate(framed_pointers(function))}
        self._defined_ahead = {
            first: loop.params
            for loop in ir.loops([function.body])
            for first in (loop.round if isinstance(loop, ir.For) else loop.body)[:1]
        }

    def function(self, function: ir.Function) -> ir.Function:
        code = self._code
        self.define(function.params, function.params)
        with self.builder.block() as body:
            self._arena = self._supply.arena(code, self._kernel)
            self._newest = code.variable(0)
            self._allowance = code.variable(self._supply.least_allowance)
            self._reserve()
            if self._slots:
                size = Word(code, value_of(WORD * len(self._slots)))
                self._frame = self._new_block(size, 0, next(iter(self._live)).allocation.site)
            self.block(function.body)
            if self.builder.reachable:
                self.builder.jump(body, [], self._newest.equals(0).value)
                self._call(self._collector.collect, self._newest, NONE_PENDING, *self._arena)
                self.builder.jump(body)
        return ir.Function(function.name, function.params, body)

    def _reserve(self) -> None:
        """A block is always for the same allocation, since they may lie in different regions."""
        blocks = self._supply.reserved(self._code, self._arena, self._kernel)
        wanting = [op for op in self._live if _may_be_small(op, self._supply.reserved_bytes)]
        pairs = zip(wanting, blocks, strict=False) if len(wanting) <= len(blocks) else ()
        self._reserved = {op: (block, self._code.variable(0)) for op, block in pairs}

    def _call(self, callee: ir.Function, *args: Word | int) -> list[Word]:
        types = [result.type for result in callee.body.results]
        results = self.builder.emit(self._supply.call, [*map(value_of, args)], types, callee)
        return [Word(self._code, result) for result in results]

    def _is_mixed(self, value: ir.Value) -> bool:
        return value.type is GLOBAL and len(set(map(is_allocated, self._origins(value)))) > 1

    def _owner(self, pointer: ir.Value) -> ir.Value:
        if self._is_mixed(pointer):
            return self._owners[pointer]
        if any(map(is_allocated, self._origins(pointer))):
            return self._address(pointer)
        return ir.Const(I64, 0)

    def _address(self, pointer: ir.Value) -> ir.Value:
        return self._code.address(self.value(pointer)).value

    def with_shadows(
        self, values: Sequence[ir.Value], targets: Sequence[ir.Value]
    ) -> list[ir.Value]:
        pairs = zip(values, targets, strict=True)
        return self.all(values) + [self._owner(v) for v, target in pairs if self._is_mixed(target)]

    def define(self, old: Sequence[ir.Value], new: Sequence[ir.Value]) -> None:
        super().define(old, new[: len(old)])
        self._owners.update(zip(filter(self._is_mixed, old), new[len(old) :], strict=True))

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        for statement in statements:
            self._note(self._defined_ahead.get(statement, ()))
            super().statements([statement])
            self._note(() if isinstance(statement, ir.Loop) else ir.outputs(statement))

    def _note(self, values: Sequence[ir.Value]) -> None:
        for value in filter(self._slots.__contains__, values if self.builder.reachable else ()):
            self._frame[WORD * self._slots[value]] = Word(self._code, self._owner(value))

    def op(self, op: ir.Op) -> None:
        if op.name == "allocate":
            self._allocate(op)
        elif op.name in ("load", "store") and op.element is GLOBAL:
            self._access_pointer(op)
        elif op.name == "select" and self._is_mixed(op.result):
            super().op(op)
            condition, owners = self.value(op.args[0]), map(self._owner, op.args[1:])
            self._owners[op.result] = self.builder.op("select", condition, *owners)
        else:
            super().op(op)

    def _allocate(self, op: ir.Op) -> None:
        code = self._code
        if op not in self._reserved:
            self.values[op.result] = code.pointer(self._from_supply(op))
            return
        reserved, is_taken = self._reserved[op]
        made, size = code.variable(reserved), Word(code, self.value(op.args[0]))
        with code.when(is_taken.differs(0) | (size < 0) | (size > self._supply.reserved_bytes)):
            made.set(self._from_supply(op))
        is_taken.set(1)
        self.values[op.result] = code.pointer(made)

    def _from_supply(self, op: ir.Op) -> Word:
        code, allowance = self._code, self._allowance
        size, pointers = (Word(code, arg) for arg in self.all(op.args))
        allowance.set(allowance - size - HEADER_BYTES)
        with code.when(allowance < 0):
            pending = self._mark(self._live[op])
            kept, renewed = self._call(self._collector.collect, self._newest, pending, *self._arena)
            self._newest.set(kept)
            allowance.set(renewed)
        return self._new_block(size, pointers, op.allocation.site)

    def _new_block(self, size: Word, pointers: Word | int, site: int) -> Word:
        (block,) = self._call(self._collector.allocate, self._newest, size, pointers, *self._arena)
        self.builder.check(block.equals(0).value, site, [size.value])
        self._newest.set(block)
        return block

    def _mark(self, live: Sequence[ir.Value]) -> Word:
        code, collector, masks = self._code, self._collector, Counter[int]()
        pending = Word(code, value_of(NONE_PENDING))
        if self._slots:
            (pending,) = self._call(collector.mark, pending, self._frame)
        for pointer in live:
            if (slot := self._slots.get(pointer)) is None:
                (pending,) = self._call(collector.mark, pending, Word(code, self._owner(pointer)))
            else:
                masks[slot - slot % _BITS] |= 1 << slot % _BITS
        for first, mask in masks.items():
            (pending,) = self._call(collector.mark_some, pending, self._frame + WORD * first, mask)
        return pending

    def _access_pointer(self, op: ir.Op) -> None:
        builder, access = self.builder, op.access._replace(element=I64)
        base, offset, *axes = self.all(op.args[: 2 + 3 * access.rank])
        of_pointer = [base, offset, *axes]
        of_owner = [base, builder.op("add", offset, ir.Const(I64, OWNER)), *axes]
        if op.name == "store":
            builder.emit("store", [*of_pointer, self._address(op.args[-1])], [], access)
            builder.emit("store", [*of_owner, self._owner(op.args[-1])], [], access)
            return
        (address,) = builder.emit("load", of_pointer, [I64], access)
        self.values[op.result] = self._code.pointer(Word(self._code, address))
        if self._is_mixed(op.result):
            (self._owners[op.result],) = builder.emit("load", of_owner, [I64], access)
