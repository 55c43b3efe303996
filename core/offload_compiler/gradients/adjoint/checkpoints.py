"""Runs the rounds of a loop backwards in a fixed amount of memory, if they write none.

The rounds come in *stretches* of K. Before a stretch is reversed it is run again, and the state at
each of its rounds is kept. The states at the stretches' starts lie in a table with K rows for each
digit of their number in base K: a stretch's row is that of its last digit that is not zero. So n
rounds are run log(n) / log(K) times, and the table needs no arena, which keeps the host's vectors.
"""

from collections.abc import Callable, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.gradients.adjoint.records import Table, bind
from offload_compiler.gradients.adjoint.tree import Repeat, TreeBuilder, index
from offload_compiler.ir.types import BOOL

_LEAST_BITS_OF_ROUNDS = 36
_ROOM_ON_THE_HOST, _ROOM_ON_A_GPU = 1 << 14, 1 << 11
"""The bytes that a table should keep within. A GPU sets them aside for every resident thread."""

Advance = Callable[[ir.Value, Sequence[ir.Value]], Sequence[ir.Value]]
"""Emits a round, given its number and its state, and gives the next state."""


class Sites(NamedTuple):
    no_memory: int
    too_long: int


class Checkpoints:
    def __init__(
        self,
        builder: TreeBuilder,
        rounds: ir.Value,
        first: Sequence[ir.Value],
        advance: Advance,
        sites: Sites,
        *,
        is_on_host: bool,
    ) -> None:
        """`first`: the state at the first round."""
        self._builder, self._rounds, self._advance, self._sites = builder, rounds, advance, sites
        self._first, self._table = first, Table(builder, [value.type for value in first])
        room = _ROOM_ON_THE_HOST if is_on_host else _ROOM_ON_A_GPU
        fitting = (n for n in (7, 6, 5, 4) if self._rows(n) * self._table.row_bytes <= room)
        self._bits = next(fitting, 3)
        self._length = 1 << self._bits
        if isinstance(rounds, ir.Const) and rounds.value <= 2 * self._length:
            self._length = max(rounds.value, 1)
        self._is_one_stretch = isinstance(rounds, ir.Const) and rounds.value <= self._length
        self._size = index(self._length if self._is_one_stretch else self._rows(self._bits))

    def _digits(self, bits: int) -> int:
        rounds = self._rounds
        most = (
            int(rounds.value).bit_length()
            if isinstance(rounds, ir.Const)
            else _LEAST_BITS_OF_ROUNDS
        )
        return max(-(-most // bits), 1)

    def _rows(self, bits: int) -> int:
        return self._digits(bits) << bits

    def reverse(self, back: Repeat, state: Sequence[ir.Value]) -> list[ir.Value]:
        """Emit `back`, which counts the rounds down and reads their `state`. Gives its results."""
        builder, op = self._builder, self._builder.op
        block = self._table.allocate(self._size, self._sites.no_memory)
        if self._is_one_stretch:
            self._run_stretch(block, index(0), self._rounds, self._first)
            self._read(block, back, state)
            return back.results
        most = index(1 << self._digits(self._bits) * self._bits)
        builder.check(op("gt", self._rounds, most, type=BOOL), self._sites.too_long)
        last = op("shr", op("sub", self._rounds, index(1)), index(self._bits))
        self._table.store(block, self._size, self._row(index(0)), self._first)
        with builder.repeat(last, index(-1), -1) as stretches:
            self._restore(block, stretches.counter, last)
            start, stop = self._ends(stretches.counter)
            back.start, back.stop = op("sub", stop, index(1)), op("sub", start, index(1))
            back.inits = [*map(stretches.carry, back.inits)]
            self._read(block, back, state)
            stretches.body.yields = list(back.results)
        return stretches.results

    def _ends(self, stretch: ir.Value) -> tuple[ir.Value, ir.Value]:
        op = self._builder.op
        start = op("shl", stretch, index(self._bits))
        return start, op("min", op("add", start, index(self._length)), self._rounds)

    def _zero_bits(self, stretch: ir.Value) -> ir.Value:
        """In the whole digits of zero that end its number."""
        op, bits = self._builder.op, index(self._bits)
        return op("mul", op("floordiv", op("trailing_zeros", stretch), bits), bits)

    def _row(self, stretch: ir.Value) -> ir.Value:
        """The first K rows are for the rounds of a stretch."""
        op, length = self._builder.op, index(self._length)
        zeros = self._zero_bits(stretch)
        digit = op("and", op("shr", stretch, zeros), index(self._length - 1))
        row = op("add", op("mul", op("floordiv", zeros, index(self._bits)), length), digit)
        return op(
            "add", op("select", op("eq", stretch, index(0), type=BOOL), index(0), row), length
        )

    def _restore(self, block: ir.Value, stretch: ir.Value, last: ir.Value) -> None:
        """Run up to the end of the stretch, from the nearest state that is still in the table."""
        builder, op = self._builder, self._builder.op
        following = op("add", stretch, index(1))
        nearest = op("sub", following, op("shl", index(1), self._zero_bits(following)))
        nearest = op("select", op("eq", stretch, last, type=BOOL), index(0), nearest)
        first = self._table.load(block, self._size, self._row(nearest))
        with builder.repeat(nearest, following) as loop:
            state = [*map(loop.carry, first)]
            self._table.store(block, self._size, self._row(loop.counter), state)
            loop.body.yields = self._run_stretch(block, *self._ends(loop.counter), state)

    def _run_stretch(
        self, block: ir.Value, start: ir.Value, stop: ir.Value, first: Sequence[ir.Value]
    ) -> list[ir.Value]:
        with self._builder.repeat(start, stop) as loop:
            state = [*map(loop.carry, first)]
            self._table.store(block, self._size, self._row_of_round(loop.counter), state)
            loop.body.yields = list(self._advance(loop.counter, state))
        return list(loop.results)

    def _row_of_round(self, round: ir.Value) -> ir.Value:
        if self._is_one_stretch:
            return round
        return self._builder.op("and", round, index(self._length - 1))

    def _read(self, block: ir.Value, back: Repeat, state: Sequence[ir.Value]) -> None:
        with self._builder.ahead_of(back.body):
            loaded = self._table.load(block, self._size, self._row_of_round(back.counter))
            bind(state, loaded)
        self._builder.add(back)
