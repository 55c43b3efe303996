"""Add the terms of one of NumPy's long sums into sixteen parts, which a vector can hold.

    for j in range(n):                    for first in range(0, n, 256):
        block += x[j]                         for k in range(min(n - first, 256)):
        if block has 32 terms:                    parts[k % 16] += x[first + k]
            total, block = join(...)          total, block = join(total, block + sum(parts))

Their order is free unless math is strict. It is changed here, ahead of any schedule, so that all of
them give the same bits. A term still passes through at most 32 additions before it joins the
total, and up to 16 terms keep their order.
"""

from collections.abc import Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.analysis.uses import users_of
from offload_compiler.ir.reductions import add_with_error
from offload_compiler.ir.types import I64, PRIVATE
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.flatten import flatten_branches
from offload_compiler.passes.rewrite import Rewriter
from offload_host.plan.lanes import speculating
from offload_host.plan.profile import has_own_range
from offload_host.plan.rounds import Rounds

_PARTS, _STRETCH, _LONG = 16, 256, 64


class _Sum(NamedTuple):
    total: ir.Value
    block: ir.Value
    """Two of the loop's parameters."""
    grown: ir.Value
    """The block with this round's term."""


def split_long_sums(kernel: ir.Kernel) -> ir.Kernel:
    operations = ir.operations([kernel.function.body])
    if kernel.math != "default" or not any(op.info == ir.JOINS for op in operations):
        return kernel
    counted = (loop for loop in ir.loops([kernel.function.body]) if isinstance(loop, ir.For))
    found = {loop: _sums_in(kernel.function, loop) for loop in counted}
    chosen = {loop: sums for loop, sums in found.items() if sums and _suits(kernel, loop)}
    if not chosen:
        return kernel
    split = remove_dead_code(_Splitter(chosen).kernel(kernel))
    return remove_dead_code(flatten_branches(split))  # what chose whether to join is now empty


def _sums_in(function: ir.Function, loop: ir.For) -> list[_Sum]:
    """Those to which every round adds one term. Under a mask, something else reads the block."""
    found = []
    for op in ir.operations(loop.round):
        if op.name == "add" and op.info == ir.JOINS and op.args[0] in loop.params:
            match op.args[1].source:
                case ir.Op(name="add", args=[block, _]) as step if block in loop.params:
                    is_always = users_of(function)[block] <= {step, loop.exit}
                    if is_always and step in loop.round:
                        found.append(_Sum(op.args[0], block, step.result))
    return found


def _suits(kernel: ir.Kernel, loop: ir.For) -> bool:
    """Not where vectors do as well across work-items, or the terms would have to be gathered."""
    is_from_zero = isinstance(loop.start, ir.Const) and loop.start.value == 0
    if not is_from_zero or ranges_of(kernel)[loop.stop][1] < _LONG:
        return False
    rounds, lanes = Rounds(kernel, loop), speculating(kernel)
    if not (rounds.is_plain() and all(map(rounds.is_dense, rounds.accesses))):
        return False
    loads = [op for op in rounds.accesses if op.name == "load" and not lanes.is_uniform(op.result)]
    return not (has_own_range(loop, lanes) or (loads and all(map(lanes.is_dense, loads))))


class _Splitter(Rewriter):
    def __init__(self, chosen: dict[ir.For, list[_Sum]]) -> None:
        super().__init__()
        self._chosen = chosen

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if not isinstance(loop, ir.For) or loop not in self._chosen:
            super().loop(loop, inits)
            return
        b, sums, stop = self.builder, self._chosen[loop], self.value(loop.stop)
        with b.counted(ir.Const(I64, 0), stop, _STRETCH, inits) as outer:
            self.define(ir.outputs(loop), [stop, outer.done, *outer.params])
            self.statements(loop.header)
            carried = dict(zip(loop.params, outer.params, strict=True))
            parts = [_Parts(b, each.total.type) for each in sums]
            count = b.op("min", b.op("sub", stop, outer.counter), ir.Const(I64, _STRETCH))
            with b.block() as added, b.counted(ir.Const(I64, 0), count, 1, outer.params) as inner:
                b.jump(added, inner.params, inner.done)
                counter = b.op("add", outer.counter, inner.counter)
                self.define([loop.counter, *loop.params], [counter, *inner.params])
                which = b.op("and", inner.counter, ir.Const(I64, _PARTS - 1))
                self.define([each.block for each in sums], [own.get(which) for own in parts])
                self.statements([s for s in loop.body if s is not loop.exit])
                for each, own in zip(sums, parts, strict=True):
                    own.set(which, self.value(each.grown))
                inner.nexts = self.all(loop.nexts or ())
            added.results = [ir.Value(param.type) for param in loop.params]
            nexts = dict(zip(loop.params, added.results, strict=True))
            for each, own in zip(sums, parts, strict=True):
                block = b.op("add", carried[each.block], own.total(count))
                nexts[each.total], nexts[each.block] = add_with_error(b, carried[each.total], block)
            outer.nexts = list(nexts.values())


class _Parts:
    """A private array, which starts with zeros."""

    def __init__(self, builder: ir.Builder, type: ir.Type) -> None:
        self._b, self._type = builder, ir.types.plain(type)
        storage = ir.Storage(_PARTS * type.size, type.size)
        self._base = builder.op("storage", type=PRIVATE, info=storage)
        self._access = ir.Access(self._type, 1, None, proven=frozenset([0]))
        for number in range(_PARTS):
            self.set(ir.Const(I64, number), ir.Const(self._type, -0.0))

    def get(self, index: ir.Value) -> ir.Value:
        return self._b.emit("load", self._address(index), [self._type], self._access)[0]

    def set(self, index: ir.Value, value: ir.Value) -> None:
        self._b.emit("store", [*self._address(index), value], (), self._access)

    def total(self, terms: ir.Value) -> ir.Value:
        b, zero = self._b, ir.Const(self._type, -0.0)
        used = b.op("min", terms, ir.Const(I64, _PARTS))
        with b.block() as block, b.counted(ir.Const(I64, 0), used, 1, [zero]) as loop:
            b.jump(block, loop.params, loop.done)
            loop.nexts = [b.op("add", loop.params[0], self.get(loop.counter))]
        block.results = [ir.Value(self._type)]
        return block.results[0]

    def _address(self, index: ir.Value) -> list[ir.Value]:
        offset, extent, stride = (ir.Const(I64, n) for n in (0, _PARTS, self._type.size))
        return [self._base, offset, index, extent, stride]
