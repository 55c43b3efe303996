"""The least and the greatest that indices can be, in terms of values that are fixed meanwhile."""

import functools
from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.loops import split_constant
from offload_compiler.analysis.ranges import comparisons_implied, ranges_of
from offload_compiler.ir.types import BOOL, I64


class Term(NamedTuple):
    """An int64 plus a constant. The value may be new, and is then in no function."""

    value: ir.Value | None
    constant: int = 0

    def plus(self, constant: int) -> "Term":
        return Term(self.value, self.constant + constant)


Ends = tuple[Term | None, Term | None]
"""None where nothing is known."""


class Index(NamedTuple):
    """It needs neither a wrap nor a check if `low` is 0 or more, and `high` below the extent."""

    access: ir.Op
    axis: int
    low: Term
    high: Term | None
    """None if the access is unchecked."""
    extent: Term


class IndexEnds:
    def __init__(
        self, kernel: ir.Kernel, is_fixed: Callable[[ir.Value], bool], *, are_reached: bool = False
    ) -> None:
        """`are_reached`: only ends that follow from counters, by operations that keep their order.

        Those that tests, choices and remainders give are bounds, which may well be out of reach.
        """
        self._grid, self._ranges, self._is_fixed = kernel.grid, ranges_of(kernel), is_fixed
        self._are_reached = are_reached
        self._builder = ir.Builder()
        self._op = functools.cache(self._builder.op)
        self._constant = functools.cache(functools.partial(ir.Builder.const, I64))
        self._limited: dict[ir.Value, Ends] = {}
        """By the loops and tests around the statement in hand."""
        self._found: dict[ir.Value, Ends] = {}

    def indices(self, statements: Sequence[ir.Statement]) -> Iterator[Index]:
        """Those that are in doubt, and whose ends are known and may well be in bounds."""
        outer = self._limited
        for statement in statements:
            if isinstance(statement, ir.Jump):
                self._learn(statement.when, holds=False)
            elif isinstance(statement, ir.For):
                self._limit(statement.counter, self._of_counter(statement))
                yield from self.indices(statement.round)
            elif not isinstance(statement, ir.Op):
                yield from self.indices(statement.body)
                inside = () if self._are_reached else ir.walk(statement.body)
                jumps = (s for s in inside if isinstance(s, ir.Jump))
                if len(arrivals := [jump for jump in jumps if jump.target is statement]) == 1:
                    self._learn(arrivals[0].when, holds=True)
            elif statement.name in ir.ACCESSES:
                yield from self._of_access(statement)
        if self._limited is not outer:
            self._limited, self._found = outer, {}

    def conditions(self, indices: Iterable[Index]) -> list[ir.Value]:
        """That all are in bounds. Of ends that differ by a constant, only the outermost counts."""
        lows: dict[ir.Value | None, int] = {}
        highs: dict[tuple[ir.Value | None, Term], int] = {}
        for _, _, low, high, extent in indices:
            lows[low.value] = min(low.constant, lows.get(low.value, low.constant))
            if high is not None:
                key = high.value, extent
                highs[key] = max(high.constant, highs.get(key, high.constant))
        limits: dict[Term, ir.Value] = {}
        for (value, extent), constant in highs.items():  # columns share an index
            high, limit = Term(value, constant), self._value(extent)
            limits[high] = self._op("min", limits[high], limit) if high in limits else limit
        pairs = [(self._value(Term(None, -1)), self._value(Term(*low))) for low in lows.items()]
        pairs += [(self._value(high), limit) for high, limit in limits.items()]
        found = (self._op("lt", *pair, type=BOOL) for pair in pairs)
        return [condition for condition in found if not isinstance(condition, ir.Const)]

    def _of_access(self, op: ir.Op) -> Iterator[Index]:
        at, is_checked = ir.Address.of(op), op.access.site is not None
        for axis, index in enumerate(at.indices):
            if self._ranges.is_in_bounds(op, axis):
                continue
            (low, high), (extent, longest) = self._ends(index), self._ends(at.extents[axis])
            if low is None or (low.value is None and low.constant < 0):
                continue
            if not is_checked:
                yield Index(op, axis, low, None, low)
            elif high and extent and extent == longest and not _is_past(high, extent):
                yield Index(op, axis, low, high, extent)

    # What loops and tests tell

    def _limit(self, value: ir.Value, ends: Ends) -> None:
        self._limited, self._found = {**self._limited, value: ends}, {}

    def _learn(self, condition: ir.Value | None, *, holds: bool) -> None:
        if condition is None or self._are_reached:
            return
        for name, left, right in comparisons_implied(condition, holds=holds):
            lesser, greater = (left, right) if name in ("lt", "le") else (right, left)
            gap, low, high = name in ("lt", "gt"), self._ends(lesser)[0], self._ends(greater)[1]
            self._tighten(lesser, None, high and high.plus(-gap))
            self._tighten(greater, low and low.plus(gap), None)
        for value in self._singled_out(condition):
            self._limit(value, (None, None))

    def _singled_out(self, condition: ir.Value) -> Iterator[ir.Value]:
        """A test such as `i == n - 1` mostly keeps an index from the very end that would fail."""
        if (op := condition.source) is None:
            return
        if op.name in ("not", "and", "or"):
            for arg in op.args:
                yield from self._singled_out(arg)
        elif op.name in ("eq", "ne") and op.args[0].type.is_integer:
            varying = [arg for arg in op.args if not self._is_fixed(arg)]
            if len(varying) == 1 and (base := split_constant(varying[0], self._ranges)[0]):
                yield base

    def _tighten(self, value: ir.Value, low: Term | None, high: Term | None) -> None:
        base, constant = split_constant(value, self._ranges)
        if base is None or not (low or high) or self._is_fixed(base) or not self._fits(base):
            return
        least, greatest = self._ends(base)
        least = self._tighter("max", base, least, low and low.plus(-constant))
        greatest = self._tighter("min", base, greatest, high and high.plus(-constant))
        self._limit(base, (least, greatest))

    def _of_counter(self, loop: ir.For) -> Ends:
        (first, latest), (least, greatest) = self._ends(loop.start), self._ends(loop.stop)
        if loop.step < 0:
            return least and least.plus(1), latest
        last = greatest and greatest.plus(-1)
        if first and last and first == latest and loop.step > 1 and self._is_near(loop.stop):
            span = self._apply("sub", last, first) if self._is_near(loop.start) else None
            rest = self._apply("mod", span, Term(None, loop.step))
            last = self._apply("sub", last, rest) or last
        return first, last

    # Ends

    def _ends(self, value: ir.Value) -> Ends:
        if value not in self._found:
            low, high = self._limited.get(value) or self._derive(value)
            least = self._ranges[value][0]
            self._found[value] = (low or (Term(None, least) if least >= 0 else None), high)
        return self._found[value]

    def _fits(self, value: ir.Value) -> bool:
        return value.type.is_integer and self._ranges.fits(value, I64)

    def _is_near(self, value: ir.Value) -> bool:
        return max(map(abs, self._ranges[value])) < 1 << 62

    def _derive(self, value: ir.Value) -> Ends:
        if not self._fits(value):
            return None, None
        if self._is_fixed(value):
            base, constant = split_constant(value, self._ranges)
            term = Term(base and self._op("cast", base, type=I64), constant)
            return term, term
        if (op := value.source) is None or op.name not in ir.PURE:
            return None, None
        if not op.args:
            return self._of_position(op)
        if op.name == "cast":
            is_kept = op.args[0].type.is_integer and self._ranges.fits(op.args[0], value.type)
            return self._ends(op.args[0]) if is_kept else (None, None)
        return self._of_operation(op)

    def _of_position(self, op: ir.Op) -> Ends:
        if op.name not in ("global_id", "group_id", "local_id"):
            return None, None
        size, group = (
            Term(self._op(name, type=I64, info=op.number)) for name in ("global_size", "group_size")
        )
        if self._grid.group is None:
            return None, size.plus(-1) if op.name == "global_id" else None
        if fixed := self._grid.group[op.number]:
            group = Term(None, fixed)
        last_group = self._apply("floordiv", size.plus(-1), group)
        if op.name != "global_id":
            return None, last_group if op.name == "group_id" else group.plus(-1)
        return None, self._apply("add", self._apply("mul", last_group, group), group.plus(-1))

    def _of_operation(self, op: ir.Op) -> Ends:
        name, result, apply = op.name, op.result, self._apply
        if name == "assume":
            return self._ends(op.args[0])
        if len(op.args) < 2:
            return None, None
        left, right = op.args[-2:]
        (low, high), (least, greatest), zero = self._ends(left), self._ends(right), Term(None)
        is_loose = name in ("select", "mod", "and") or None in (low, high, least, greatest)
        if is_loose and self._are_reached:
            return None, None
        match name:
            case "floordiv" if self._ranges[right][0] > 0:
                return self._of_corners(name, (low, high), (least, greatest))
            case "select":
                return apply("min", low, least), apply("max", high, greatest)
            case "min":
                return apply("min", low, least), self._tighter("min", result, high, greatest)
            case "max":
                return self._tighter("max", result, low, least), apply("max", high, greatest)
            case "mod" if self._is_near(right):
                highest = apply("max", greatest and greatest.plus(-1), zero)
                return apply("min", least and least.plus(1), zero), highest
            case "and" if isinstance(right, ir.Const) and right.value >= 0:
                top = Term(None, self._ranges[result][1])
                return zero, apply("min", high, top) or top if self._is_count(left) else top
        if self._ranges[result] == (result.type.min, result.type.max):  # it may wrap
            return None, None
        if name in ("shl", "shr") and isinstance(right, ir.Const):
            name = "mul" if name == "shl" else "floordiv"
            least = greatest = Term(None, 1 << right.value) if 0 <= right.value < 63 else None
        match name:
            case "add":
                return apply("add", low, least), apply("add", high, greatest)
            case "sub":
                return apply("sub", low, greatest), apply("sub", high, least)
            case "mul" if self._is_count(left) and self._is_count(right):
                return apply("mul", low, least), apply("mul", high, greatest)
            case "mul" | "floordiv" if name == "mul" or least == greatest:
                return self._of_corners(name, (low, high), (least, greatest))
        return None, None

    def _of_corners(self, name: str, left: Ends, right: Ends) -> Ends:
        corners = dict.fromkeys(self._apply(name, a, b) for a in left for b in right)
        low, high = (
            functools.reduce(functools.partial(self._apply, pick), corners)
            for pick in ("min", "max")
        )
        return low, high

    def _is_count(self, value: ir.Value) -> bool:
        return self._ranges.is_nonnegative(value)

    def _tighter(
        self, pick: str, of: ir.Value, first: Term | None, second: Term | None
    ) -> Term | None:
        """An end never lies outside its value's range, so nothing that is made of it can wrap."""
        if first and second:
            return self._apply(pick, first, second)
        return self._apply(pick, first or second, Term(None, self._ranges[of][pick == "min"]))

    def _apply(self, name: str, first: Term | None, second: Term | None) -> Term | None:
        if first is None or second is None:
            return None
        if name in ("min", "max") and first.value is second.value:
            return Term(first.value, (min if name == "min" else max)(first[1], second[1]))
        if name == "sub" and second.value is None:
            return first.plus(-second.constant)
        if name == "add":
            both = first.value and second.value and self._op(name, first.value, second.value)
            return Term(both or first.value or second.value, first.constant + second.constant)
        value = self._op(name, self._value(first), self._value(second), type=I64)
        return Term(None, value.value) if isinstance(value, ir.Const) else Term(value)

    def _value(self, term: Term) -> ir.Value:
        constant = self._constant(term.constant)
        return constant if term.value is None else self._op("add", term.value, constant)


def _is_past(index: Term, extent: Term) -> bool:
    return index.value is extent.value and index.constant >= extent.constant


def as_proven(indices: Iterable[Index]) -> dict[ir.Op, ir.Access]:
    """The attribute that each access has once these are known to be in bounds."""
    accesses: dict[ir.Op, ir.Access] = {}
    for op, axis, *_ in indices:
        proven = accesses.get(op, op.access).proven | {axis}
        site = None if len(proven) == op.access.rank else op.access.site
        accesses[op] = op.access._replace(proven=proven, site=site)
    return accesses
