"""What a vector of rounds must test about its addresses: their bounds, and their overlap."""

import functools
from collections.abc import Callable, Iterator, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.ir.types import BOOL, I64, U64
from offload_host.plan.dependences import Pair
from offload_host.plan.rounds import Rounds

_MOST_ROUNDS = 1 << 31
"""With more, the address of the last could wrap."""


class _Track(NamedTuple):
    """The bytes that an access touches in the whole loop."""

    low: ir.Value
    high: ir.Value
    first: ir.Value | None = None
    pitch: ir.Value | None = None
    """From each round to the next, if that is steady."""


class RoundAddresses:
    def __init__(
        self, builder: ir.Builder, rounds: Rounds, outer: Callable[[ir.Value], ir.Value]
    ) -> None:
        """`outer` gives the copy of a value from ahead of the loop."""
        self._b, self._rounds, self._outer = builder, rounds, outer
        self._own = set(rounds.operations)
        self._foreseen = {
            (at.indices[axis], at.extents[axis], op.access.site is None): op
            for op in rounds.accesses
            for at in [ir.Address.of(op)]
            for axis in rounds.doubtful_axes(op)
            if rounds.is_foreseen(op, axis)
        }

    def wrapped(self, index: ir.Value, extent: ir.Value) -> ir.Value:
        op = self._b.op
        is_negative = op("lt", index, ir.Const(I64, 0), type=BOOL)
        return op("select", is_negative, op("add", index, extent), index)

    def is_outside(self, access: ir.Op, index: ir.Value, extent: ir.Value) -> ir.Value:
        b = self._b
        if access.access.site is None:
            return b.op("lt", index, ir.Const(I64, 0), type=BOOL)
        return b.op("ge", b.cast(index, U64), b.cast(extent, U64), type=BOOL)

    def foreseen_faults(self, first: ir.Value, last: ir.Value) -> Iterator[ir.Value]:
        """Conditions under which an index of these rounds must wrap, or is out of bounds."""
        for (index, extent, _), op in self._foreseen.items():
            for counter in (first, last)[: 1 + bool(self._rounds.stride(index))]:
                own = self._index_at(index, extent, counter)
                yield self.is_outside(op, own, self._at(extent, counter))

    def are_independent(
        self, pairs: Sequence[Pair], width: int, start: ir.Value, end: ir.Value
    ) -> ir.Value:
        """Whether no access touches what an earlier one of the code does a few rounds later."""
        b, op = self._b, self._b.op
        if not pairs:
            return ir.Const(BOOL, True)
        last = op("sub", end, ir.Const(I64, 1))
        track = functools.cache(lambda access: self._track(access, start, last))
        holds = op("le", b.cast(op("sub", end, start), U64), ir.Const(U64, _MOST_ROUNDS), type=BOOL)
        for pair in pairs:
            one, other = map(track, pair)
            is_safe = self._lies_outside(other.low, other.high, one.low, one.high)
            if one.first and one.pitch and other.first and other.pitch:
                farthest = op("mul", one.pitch, ir.Const(I64, width - 1))
                low, high = (
                    op("add", one.first, op(n, one.pitch, farthest)) for n in ("min", "max")
                )
                is_clear = self._lies_outside(
                    other.first, self._past(other.first, pair[1]), low, self._past(high, pair[0])
                )
                in_step = op("eq", one.pitch, other.pitch, type=BOOL)
                is_safe = op("or", is_safe, op("and", in_step, is_clear))
            holds = op("and", holds, is_safe)
        return holds

    def _lies_outside(
        self, start: ir.Value, stop: ir.Value, low: ir.Value, high: ir.Value
    ) -> ir.Value:
        op = self._b.op
        return op("or", op("le", stop, low, type=BOOL), op("ge", start, high, type=BOOL))

    def _past(self, address: ir.Value, access: ir.Op) -> ir.Value:
        return self._b.op("add", address, ir.Const(I64, access.element.size))

    def _track(self, access: ir.Op, start: ir.Value, last: ir.Value) -> _Track:
        """An index that is not affine may be anywhere on its axis."""
        b, op, at, zero = self._b, self._b.op, ir.Address.of(access), ir.Const(I64, 0)
        first = op("add", b.cast(self._at(at.base, start), I64), self._at(at.offset, start))
        low, high, is_steady = first, first, True
        pitch: ir.Value = zero
        for axis, index in enumerate(at.indices):
            extent, size = at.extents[axis], self._at(at.strides[axis], start)
            if not self._rounds.is_affine(index):
                ends, is_steady = (
                    [zero, op("sub", self._at(extent, start), ir.Const(I64, 1))],
                    False,
                )
            elif axis in self._rounds.doubtful_axes(access):
                ends = [self._index_at(index, extent, counter) for counter in (start, last)]
            else:
                ends = [self._at(index, counter) for counter in (start, last)]
            reaches = [op("mul", end, size) for end in ends]
            low, high = op("add", low, op("min", *reaches)), op("add", high, op("max", *reaches))
            first = op("add", first, reaches[0])
            step = ir.Const(I64, self._rounds.stride(index) or 0)
            pitch = op("add", pitch, op("mul", size, step))
        return _Track(low, self._past(high, access), *((first, pitch) if is_steady else ()))

    def _index_at(self, index: ir.Value, extent: ir.Value, counter: ir.Value) -> ir.Value:
        """One that is the same in all rounds is wrapped. Any other must not need to be."""
        own = self._at(index, counter)
        return own if self._rounds.stride(index) else self.wrapped(own, self._at(extent, counter))

    def _at(self, value: ir.Value, counter: ir.Value) -> ir.Value:
        """An affine value in this round."""

        @functools.cache
        def computed(value: ir.Value) -> ir.Value:
            if (op := value.source) is None or op not in self._own:
                return counter if value is self._rounds.loop.counter else self._outer(value)
            self._b.exact = op.exact
            return self._b.op(op.name, *map(computed, op.args), type=value.type, info=op.info)

        return computed(value)
