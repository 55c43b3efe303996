"""Sums, extremes and scans over a group, in the orders that the language fixes."""

import functools
import math
from collections.abc import Callable

from offload.backend.target import LARGEST_GROUP
from offload_compiler import ir
from offload_compiler.gpu.containment import ContainedLowering
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand, constant
from offload_compiler.llvm.scalar import half_of_padded

COMBINED_BY = {"group_sum": "add", "group_scan": "add", "group_min": "min", "group_max": "max"}

WARP = 32
"""So many lanes in a row can swap values, on every GPU that has the instruction."""
_DISTANCES = (16, 8, 4, 2, 1)
_MOST_WARPS_THAT_ALL_FOLD = 8


def in_words(b: llvm.Builder, value: Operand, move: Callable[[Operand], Operand]) -> Operand:
    """Moves a value among lanes, 32 bits at a time."""
    bits = b.reinterpret(value, llvm.integer(value.type.bits))
    result = b.resize(move(b.resize(bits, llvm.I32)), bits.type)
    if bits.type.bits == 64:
        high = b.resize(move(b.resize(b.binary("lshr", bits, 32), llvm.I32)), bits.type)
        result = b.binary("or", result, b.binary("shl", high, 32))
    return b.reinterpret(result, value.type)


class Collective:
    def __init__(self, owner: ContainedLowering, op: ir.Op, mine: Operand, count: Operand) -> None:
        """`mine` is the work-item's number in its group, and `count` the group's size."""
        self._owner, self._op, self._mine, self._count = owner, op, mine, count
        self.b, self._dialect, self._type = owner.b, owner.dialect, op.result.type
        self._value = owner.operand(op.args[0])
        self._largest = math.prod(owner.kernel.grid.group or ()) or LARGEST_GROUP
        size = self._type.size
        self._scratch = owner.frame.shared(self._type, self._largest * size, size)

    def lower(self) -> Operand:
        kernel, is_scan = self._owner.kernel, self._op.name == "group_scan"
        has_warps = self._dialect.swaps_lanes and kernel.grid.fixed_group
        keeps_order = is_scan and self._type.is_float and kernel.math != "fast"
        if has_warps and self._largest % WARP == 0 and not keeps_order:
            result = self._scan_by_warps() if is_scan else self._reduce_by_warps()
            if self._largest == WARP or _is_last_use(self._op, kernel.function):
                return result
        else:
            result = self._in_rounds()
        self._dialect.barrier(self.b)  # before the scratch is used again
        return result

    def _join(self, first: Operand, second: Operand) -> Operand:
        return self._owner.arithmetic.apply(COMBINED_BY[self._op.name], self._type, [first, second])

    def _read(self, place: Operand | int) -> Operand:
        return self.b.load(self._value.type, self.b.offset(self._scratch, place, self._type.size))

    def _write(self, place: Operand | int, value: Operand) -> None:
        self.b.store(value, self.b.offset(self._scratch, place, self._type.size))

    def _swapped(self, value: Operand, distance: int) -> Operand:
        return in_words(self.b, value, lambda word: self._dialect.swap(self.b, word, distance))

    def _is_upper(self, distance: int) -> Operand:
        return self.b.compare("ne", self.b.binary("and", self._mine, distance), 0)

    def _reduce_by_warps(self) -> Operand:
        """The tree's rounds that span warps only join values of one lane, so it reads those."""
        b, warps = self.b, self._largest // WARP
        if warps > 1:
            self._write(self._mine, self._value)
        self._owner.barrier()
        if warps <= _MOST_WARPS_THAT_ALL_FOLD:
            return self._fold_tree(warps)
        with b.when(b.compare("ult", self._mine, WARP)):
            total = self._fold_tree(warps)
            with b.when(b.compare("eq", self._mine, 0)):
                self._write(0, total)
        self._dialect.barrier(b)
        return self._read(0)

    def _fold_tree(self, warps: int) -> Operand:
        b, lane, half = self.b, self.b.binary("and", self._mine, WARP - 1), 1 << warps.bit_length()
        places = (b.binary("add", lane, WARP * warp, "nuw nsw") for warp in range(warps))
        totals = list(map(self._read, places)) if warps > 1 else [self._value]
        while half := half // 2:
            for at in range(len(totals) - half):
                totals[at] = self._join(totals[at], totals[at + half])
            del totals[half:]
        (total,) = totals
        for distance in _DISTANCES:
            pair = [total, self._swapped(total, distance)]
            if self._type.is_float and self._op.name != "group_sum":  # nan and zeros tell the order
                pair = [b.select(self._is_upper(distance), *each) for each in (pair[::-1], pair)]
            total = self._join(*pair)
        return total

    def _scan_by_warps(self) -> Operand:
        b, warps = self.b, self._largest // WARP
        running = total = self._value
        for distance in _DISTANCES[::-1]:
            other = self._swapped(total, distance)
            running = b.select(self._is_upper(distance), self._join(other, running), running)
            total = self._join(total, other)
        warp = b.binary("lshr", self._mine, WARP.bit_length() - 1)
        if warps > 1:
            with b.when(b.compare("eq", b.binary("and", self._mine, WARP - 1), 0)):
                self._write(warp, total)
        self._owner.barrier()

        def with_warp(running: Operand, number: int) -> Operand:
            joined = self._join(self._read(number), running)
            return b.select(b.compare("ugt", warp, number), joined, running)

        return functools.reduce(with_warp, range(warps - 1), running)

    def _in_rounds(self) -> Operand:
        """Nothing stays in a register from round to round, which PoCL gets wrong."""
        b, mine, is_scan = self.b, self._mine, self._op.name == "group_scan"
        total, step = b.variable(self._value.type), b.variable(llvm.I32)
        again, done = b.label(), b.label()
        half = constant(llvm.I32, 1 << (self._largest - 1).bit_length() >> 1)
        if not self._owner.kernel.grid.fixed_group:
            half = half_of_padded(b, self._count)
        self._write(mine, self._value)
        self._owner.barrier()
        b.set(step, 1 if is_scan else half)
        b.start(again)
        distance = b.get(step)
        b.branch_if(b.compare("uge", b.binary("sub", distance, 1), half), done)
        if is_scan:
            b.set(total, own := self._read(mine))
            with b.when(b.compare("uge", mine, distance)):
                b.set(total, self._join(own, self._read(b.binary("sub", mine, distance))))
            self._dialect.barrier(b)
            self._write(mine, b.get(total))
        else:
            other = b.binary("add", mine, distance)
            is_lower, has_other = (
                b.compare("ult", mine, distance),
                b.compare("ult", other, self._count),
            )
            with b.when(b.binary("and", is_lower, has_other)):
                self._write(mine, self._join(self._read(mine), self._read(other)))
        self._dialect.barrier(b)
        b.set(step, b.binary("shl" if is_scan else "lshr", distance, 1))
        b.branch(again)
        b.start(done)
        return self._read(mine if is_scan else 0)


def _is_last_use(op: ir.Op, function: ir.Function) -> bool:
    """Of the scratch for its type."""
    operations = ir.operations([function.body])
    alike = [o for o in operations if o.name in COMBINED_BY and o.result.type is op.result.type]
    repeats = any(op in ir.operations(loop.body) for loop in ir.loops([function.body]))
    return op is alike[-1] and not repeats
