"""Spell out the sums, extremes and scans of a group, in the orders that the language fixes.

%1 = group_sum %x           store scratch[mine], %x
                            barrier
                            ... a tree of sums, in shared memory and then among lanes
"""

import math

from offload.backend.target import LARGEST_GROUP
from offload_compiler import ir
from offload_compiler.gpu.lowering.base import Lowering, Place
from offload_compiler.gpu.lowering.convergence import in_words
from offload_compiler.gpu.traits import Traits
from offload_compiler.ir.expression import Expression
from offload_compiler.ir.types import I64, SHARED, U32

_COMBINED_BY = {"group_sum": "add", "group_scan": "add", "group_min": "min", "group_max": "max"}

_WARP = 32
"""So many lanes in a row can swap values, on every GPU that has the instruction."""
_DISTANCES = (16, 8, 4, 2, 1)
_MOST_WARPS_THAT_ALL_FOLD = 8


class Collectives(Lowering[Traits]):
    concerns = frozenset(_COMBINED_BY)

    def body(self, body: ir.Block) -> None:
        self._largest = math.prod(self.source.grid.group or ()) or LARGEST_GROUP
        self._storages: dict[ir.Type, ir.Storage] = {}
        super().body(body)

    def op(self, op: ir.Op) -> None:
        if op.name not in _COMBINED_BY:
            super().op(op)
            return
        grid, type, self.builder.exact = self.source.grid, op.result.type, True
        self._op, self._value = op, self.of(op.args[0])
        self._mine, self._count = self.number(U32, 0), self.number(U32, 1)
        for axis in range(grid.rank):
            size = self.given("group_size", I64, axis).to(U32)
            size = size.like(grid.fixed_group[axis]) if grid.fixed_group else size
            self._mine = self._mine * size + self.given("local_id", I64, axis).to(U32)
            self._count *= size
        storage = self._storages.setdefault(type, ir.Storage(self._largest * type.size, type.size))
        self._scratch = self.given("storage", SHARED, storage)
        self.replace(op, self._combined())

    def _combined(self) -> Expression:
        is_scan, type = self._op.name == "group_scan", self._value.type
        keeps_order = is_scan and type.is_float and self.source.math != "fast"
        is_whole = self._count.known is not None and self._largest % _WARP == 0
        by_warps = self.traits.swaps_lanes and not keeps_order
        if is_scan:
            result = self._scan_by_warps() if by_warps else self._scan_in_rounds()
        elif by_warps and is_whole:
            result = self._reduce_whole_warps()
        else:
            result = self._reduce_in_rounds(by_warps)
        is_unshared = is_whole and self._largest == _WARP
        if not (by_warps and (is_unshared or _is_last_use(self._op, self.source.function))):
            self.barrier()  # before the scratch is used again
        return result

    def _join(self, first: Expression, second: Expression) -> Expression:
        return first.apply(_COMBINED_BY[self._op.name], second)

    def _at(self, place: Expression | int) -> Place:
        type, index = self._value.type, self._mine.like(place).to(I64)
        axis = [index, index.like(self._largest), index.like(type.size)]
        return Place(self, type, [self._scratch, index.like(0), *axis])

    def _swapped(self, value: Expression, distance: int) -> Expression:
        return in_words(value, lambda word: self.emit("swap_lanes", U32, word, info=distance))

    def _is_upper(self, distance: int) -> Expression:
        return (self._mine & distance).ne(0)

    def _reduce_whole_warps(self) -> Expression:
        """The tree's rounds that span warps only join values of one lane, so it reads those."""
        warps = self._largest // _WARP
        if warps > 1:
            self._at(self._mine).store(self._value)
        self.barrier()
        if warps <= _MOST_WARPS_THAT_ALL_FOLD:
            return self._fold_tree(warps)
        with self.when(self._mine < _WARP):
            total = self._fold_tree(warps)
            with self.when(self._mine.eq(0)):
                self._at(0).store(total)
        self.barrier()
        return self._at(0).load()

    def _fold_tree(self, warps: int) -> Expression:
        lane, half, totals = self._mine & (_WARP - 1), 1 << warps.bit_length(), [self._value]
        if warps > 1:
            totals = [self._at(lane + _WARP * warp).load() for warp in range(warps)]
        while half := half // 2:
            for at in range(len(totals) - half):
                totals[at] = self._join(totals[at], totals[at + half])
            del totals[half:]
        (total,) = totals
        for distance in _DISTANCES:
            pair = [total, self._swapped(total, distance)]
            if total.type.is_float and self._op.name != "group_sum":  # nan and zeros tell the order
                pair = [self._is_upper(distance).choose(*each) for each in (pair[::-1], pair)]
            total = self._join(*pair)
        return total

    def _half(self) -> Expression:
        """Of the least power of two that is the group's size or more."""
        if self._count.known is not None:
            return self._count.like(1 << (self._largest - 1).bit_length() >> 1)
        return (self._count.like(1) << (32 - (self._count - 1).apply("leading_zeros"))) >> 1

    def _reduce_in_rounds(self, by_warps: bool) -> Expression:
        """For a group of any size. No value stays in a register, which PoCL gets wrong."""
        mine, half = self._mine, self._half()
        self._at(mine).store(self._value)
        self.barrier()
        with self.builder.block() as done, self.builder.loop([half.value]) as loop:
            distance = self.wrap(loop.params[0])
            self.leave(done, when=distance < (_WARP if by_warps else 1))
            with self.when((mine < distance) & (mine + distance < self._count)):
                pair = self._at(mine).load(), self._at(mine + distance).load()
                self._at(mine).store(self._join(*pair))
            self.barrier()
            loop.nexts = [(distance >> 1).value]
        if by_warps:
            with self.when(mine < _WARP):
                total = self._at(mine).load()
                for step in _DISTANCES:  # only what reaches the first lane matters
                    joined = self._join(total, self._swapped(total, step))
                    total = (mine + step < self._count).choose(joined, total)
                self._at(mine).store(total)
            self.barrier()
        return self._at(0).load()

    def _scan_by_warps(self) -> Expression:
        """A lane takes only what lower ones have, so the last warp need not be whole."""
        running = total = self._value
        for distance in _DISTANCES[::-1]:
            other = self._swapped(total, distance)
            running = self._is_upper(distance).choose(self._join(other, running), running)
            total = self._join(total, other)
        warp, warps = self._mine >> (_WARP.bit_length() - 1), -(-self._largest // _WARP)
        if warps > 1:
            with self.when((self._mine & (_WARP - 1)).eq(0)):
                self._at(warp).store(total)
        self.barrier()
        if self._count.known is not None:
            for number in range(warps - 1):
                joined = self._join(self._at(number).load(), running)
                running = (warp > number).choose(joined, running)
            return running
        starts = [warp.like(0).value, running.value]
        with self.builder.block() as done, self.builder.loop(starts) as loop:
            earlier, running = map(self.wrap, loop.params)
            self.leave(done, running, when=earlier >= warp)
            loop.nexts = [(earlier + 1).value, self._join(self._at(earlier).load(), running).value]
        return self.results(done, [running.type])[0]

    def _scan_in_rounds(self) -> Expression:
        mine, half = self._mine, self._half()
        self._at(mine).store(self._value)
        self.barrier()
        with self.builder.block() as done, self.builder.loop([half.like(1).value]) as loop:
            distance = self.wrap(loop.params[0])
            self.leave(done, when=distance > half)
            own = self._at(mine).load()
            total = self.either(
                mine >= distance, lambda: self._join(own, self._at(mine - distance).load()), own
            )
            self.barrier()
            self._at(mine).store(total)
            self.barrier()
            loop.nexts = [(distance << 1).value]
        return self._at(mine).load()


def _is_last_use(op: ir.Op, function: ir.Function) -> bool:
    """Of the scratch for its type."""
    operations = ir.operations([function.body])
    alike = [o for o in operations if o.name in _COMBINED_BY and o.result.type is op.result.type]
    repeats = any(op in ir.operations(loop.body) for loop in ir.loops([function.body]))
    return op is alike[-1] and not repeats
