"""Memory for the values of a loop's rounds, which the reverse sweep reads back.

A counted loop gets one block, with a column for each value. One that may end early gets a chain of
blocks, each for so many rounds.
"""

import itertools
from collections.abc import Callable, Sequence

from offload_compiler import ir
from offload_compiler.gradients.adjoint.tree import (
    Body,
    Repeat,
    TreeBuilder,
    index,
    within_bounds,
    zero,
)
from offload_compiler.ir.ops import POINTER_BYTES
from offload_compiler.ir.types import BOOL, GLOBAL, I64

_ROUNDS_IN_A_BLOCK = 32
_regions = itertools.count(1)


def _size(type: ir.Type) -> int:
    return POINTER_BYTES if type.is_pointer else type.size


class Table:
    """So many rows of values of these types, after so many slots for pointers."""

    def __init__(self, builder: TreeBuilder, types: Sequence[ir.Type], slots: int = 0) -> None:
        self._builder, self._types, self._slots = builder, types, slots
        self._accesses = [within_bounds(type, next(_regions)) for type in types]
        """Each column is a region, so that one which nothing reads is not written."""
        self._starts, self.row_bytes = [0] * len(types), 0
        for column in sorted(range(len(types)), key=lambda column: -_size(types[column])):
            self._starts[column] = self.row_bytes
            self.row_bytes += _size(types[column])

    def allocate(self, rows: ir.Value, site: int) -> ir.Value:
        op = self._builder.op
        size = op("add", op("mul", rows, index(self.row_bytes)), index(self._slots * POINTER_BYTES))
        pointers = op("mul", rows, index(sum(type.is_pointer for type in self._types)))
        unit = 8 if self._slots else max(type.size for type in self._types)
        args = [size, op("add", pointers, index(self._slots))]
        return self._builder.emit("allocate", args, [GLOBAL], ir.Allocation(site, unit))[0]

    def _address(
        self, block: ir.Value, rows: ir.Value, row: ir.Value, column: int
    ) -> list[ir.Value]:
        op = self._builder.op
        offset = op(
            "add", op("mul", rows, index(self._starts[column])), index(self._slots * POINTER_BYTES)
        )
        return self._builder.at(block, offset, row, rows, _size(self._types[column]))

    def store(
        self, block: ir.Value, rows: ir.Value, row: ir.Value, values: Sequence[ir.Value]
    ) -> None:
        for column, value in enumerate(values):
            address = self._address(block, rows, row, column)
            self._builder.emit("store", [*address, value], [], self._accesses[column])

    def load(self, block: ir.Value, rows: ir.Value, row: ir.Value) -> list[ir.Value]:
        return [
            self._builder.emit(
                "load", self._address(block, rows, row, column), [type], self._accesses[column]
            )[0]
            for column, type in enumerate(self._types)
        ]


def bind(wanted: Sequence[ir.Value], loaded: Sequence[ir.Value]) -> None:
    """Let new loads define the values that later steps use already."""
    for value, own in zip(wanted, loaded, strict=True):
        assert own.source is not None
        value.source, own.source.results = own.source, [value]


class Record:
    """Of one loop of the forward sweep, which is among the steps of `around`."""

    def __init__(self, loop: Repeat, around: Body) -> None:
        self._loop, self._around = loop, around
        self._link = ir.Access(GLOBAL, 0, None, region=next(_regions))
        self.columns: dict[ir.Value, ir.Value] = {}
        """For a value of the forward sweep's round, that of the reverse sweep's."""

    def keep(self, value: ir.Value) -> ir.Value:
        return self.columns.setdefault(value, ir.Value(value.type))

    def finish(
        self,
        builder: TreeBuilder,
        back: Repeat,
        rounds: ir.Value,
        kept_outside: Callable[[ir.Value], ir.Value],
        site: int,
    ) -> None:
        """Write the columns, and read them at the start of `back`, which counts the rounds down."""
        if not self.columns:
            return
        is_chained = self._loop.leaves is not None
        table = Table(builder, [value.type for value in self.columns], slots=is_chained)
        with builder.ahead_of(back.body):
            if is_chained:
                block = back.carry(kept_outside(self._write_chain(builder, table, site)))
                rows: ir.Value = index(_ROUNDS_IN_A_BLOCK)
                row = _row_in_block(builder, back.counter)
                (earlier,) = builder.emit("load", [block, index(0)], [GLOBAL], self._link)
                is_first = builder.op("eq", row, index(0), type=BOOL)
                back.body.yields.append(builder.op("select", is_first, earlier, block))
            else:
                block, rows, row = (
                    kept_outside(self._write(builder, table, site)),
                    rounds,
                    back.counter,
                )
            bind([*self.columns.values()], table.load(block, rows, row))

    def _write(self, builder: TreeBuilder, table: Table, site: int) -> ir.Value:
        loop = self._loop
        assert loop.stop is not None
        with builder.ahead_of(self._around, loop):
            block = table.allocate(rows := builder.rounds(loop.start, loop.stop, loop.step), site)
        with builder.inside(loop.body):
            table.store(block, rows, self._round(builder), [*self.columns])
        return block

    def _write_chain(self, builder: TreeBuilder, table: Table, site: int) -> ir.Value:
        """Gives the last block. Each one's slot points to the one before it."""
        loop, rows, same = self._loop, index(_ROUNDS_IN_A_BLOCK), Body()
        same.yields = [last := loop.carry(zero(GLOBAL))]
        with builder.inside(loop.body):
            row = _row_in_block(builder, self._round(builder))
            with builder.inside(Body()) as fresh:
                fresh.yields = [new := table.allocate(rows, site)]
                builder.emit("store", [new, index(0), last], [], self._link)
            (block,) = builder.branch(builder.op("eq", row, index(0), type=BOOL), fresh, same)
            table.store(block, rows, row, [*self.columns])
        loop.body.yields.append(block)
        return loop.results[-1]

    def _round(self, builder: TreeBuilder) -> ir.Value:
        loop = self._loop
        ends = (loop.counter, loop.start) if loop.step > 0 else (loop.start, loop.counter)
        distance = builder.op("sub", *(builder.cast(end, I64) for end in ends))
        return builder.op("floordiv", distance, index(abs(loop.step)))


def _row_in_block(builder: TreeBuilder, round: ir.Value) -> ir.Value:
    return builder.op("and", round, index(_ROUNDS_IN_A_BLOCK - 1))
