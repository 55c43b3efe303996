"""Turn allocations into calls of the collector, which is shown the pointers that are still live.

    %new = allocate %n, 0           block:
    store %new, load %old             leave if the allowance covers %n
                                      %pending = invoke<mark> %old
                                      invoke<collect> %pending
                                    %block = invoke<allocate> %n, 0
                                    check %block == 0

Blocks never move, and nothing is counted when a pointer is copied or stored. A pointer that may be
to a block or to an argument travels with its owner.
"""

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
from offload_compiler.arena.routines import Code, Word, value_of
from offload_compiler.ir.types import GLOBAL, I64
from offload_compiler.passes.promote import promote_arrays
from offload_compiler.passes.rewrite import ShadowRewriter


def lower_allocations(kernel: ir.Kernel, supply: Supply) -> ir.Kernel:
    if "allocate" not in names_in(kernel.function):
        return kernel
    return promote_arrays(_Lowering(kernel, supply).kernel(kernel))


class _Lowering(ShadowRewriter):
    def __init__(self, kernel: ir.Kernel, supply: Supply) -> None:
        super().__init__()
        self._kernel, self._supply, self._code = kernel, supply, Code(self.builder)
        self._collector, function = collector_for(supply), kernel.function
        self._origins, self._live = origins_of(function), live_across_allocations(function)
        self._owners: dict[ir.Value, ir.Value] = {}

    def function(self, function: ir.Function) -> ir.Function:
        code = self._code
        self.define(function.params, function.params)
        with self.builder.block() as body:
            self._arena = self._supply.arena(code, self._kernel)
            self._newest = code.variable(0)
            self._allowance = code.variable(self._supply.least_allowance)
            self.block(function.body)
            if self.builder.reachable:
                self.builder.jump(body, [], self._newest.equals(0).value)
                self._call(self._collector.collect, self._newest, NONE_PENDING, *self._arena)
                self.builder.jump(body)
        return ir.Function(function.name, function.params, body)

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
        code, collector, allowance = self._code, self._collector, self._allowance
        size, pointers = (Word(code, arg) for arg in self.all(op.args))
        allowance.set(allowance - size - HEADER_BYTES)
        with code.when(allowance < 0):
            pending = Word(code, value_of(NONE_PENDING))
            for pointer in self._live[op]:
                (pending,) = self._call(collector.mark, pending, Word(code, self._owner(pointer)))
            kept, renewed = self._call(collector.collect, self._newest, pending, *self._arena)
            self._newest.set(kept)
            allowance.set(renewed)
        (block,) = self._call(collector.allocate, self._newest, size, pointers, *self._arena)
        self.builder.check(block.equals(0).value, op.allocation.site, [size.value])
        self._newest.set(block)
        self.values[op.result] = code.pointer(block)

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
