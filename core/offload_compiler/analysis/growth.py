"""Tighter ranges, for proving that arithmetic cannot overflow.

Beyond `ranges.py`, they use the tests and the accesses that come before an operation, and bound
what a loop can add to a sum by the number of its rounds.
"""

import functools
from collections import defaultdict
from collections.abc import Callable, Mapping, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.cache import per_kernel
from offload_compiler.analysis.loops import trip_count
from offload_compiler.analysis.ranges import (
    Range,
    Ranges,
    clip,
    comparisons_implied,
    ranges_of,
    union,
)
from offload_compiler.analysis.uses import defined_in

_LIFETIME = 1 << 52
"""More additions than one work-item can make: they would take it weeks."""
_MOST_SWEEPS = 4


@per_kernel
def growth_of(kernel: ir.Kernel) -> "Growth":
    return Growth(kernel)


class Reach(NamedTuple):
    """A value is a loop's parameter plus something in `gain`, or else lies in `fresh`."""

    gain: Range | None = None
    fresh: Range | None = None
    step: int = 0
    """The size of the greatest single term."""

    def plus(self, gain: Range, step: int) -> "Reach":
        moved, fresh = (part and (part[0] + gain[0], part[1] + gain[1]) for part in self[:2])
        return Reach(moved, fresh, max(self.step, step))

    def either(self, other: "Reach") -> "Reach":
        pairs = zip(self[:2], other[:2], strict=True)
        gain, fresh = (union(a, b) if a and b else a or b for a, b in pairs)
        return Reach(gain, fresh, max(self.step, other.step))


class Growth(Ranges):
    def __init__(self, kernel: ir.Kernel, limits: Mapping[ir.Loop, int] | None = None) -> None:
        """`limits`: the most rounds that some loops are taken to run."""
        self._limits = limits or {}
        self._grid, self._base = kernel.grid, ranges_of(kernel)
        self._ranges = {}
        self._here: dict[ir.Value, Range] = {}
        self._origins: defaultdict[ir.Value, list[ir.Value]] = defaultdict(list)
        self._loops = {p: loop for loop in ir.loops([kernel.function.body]) for p in loop.params}
        self._inside = functools.cache(defined_in)
        for statement in ir.walk([kernel.function.body]):
            for source, target in ir.transfers(statement):
                self._origins[target].append(source)
        self._results = {
            (op.name, *map(ir.key_of, op.args)): op.result
            for op in ir.operations([kernel.function.body])
            if op.name in ("add", "sub", "mul") and op.result.type.is_integer
        }
        self.safe: set[ir.Op] = set()
        """The tests for overflow that are always false."""
        self.one_sided: dict[ir.Op, tuple[ir.Value, ir.Bounds]] = {}
        """Those that can only fail at one end, with the bounds that then suffice."""
        for _ in range(_MOST_SWEEPS):
            self._changed = False
            self._visit(kernel.function.body.body)
            if not self._changed:
                break

    def __getitem__(self, value: ir.Value) -> Range:
        return self._here.get(value) or self._ranges.get(value) or self._base[value]

    def _tighten(self, value: ir.Value, bounds: Range) -> bool:
        old = self._ranges.get(value) or self._base[value]
        self._ranges[value] = _common(old, bounds)
        return self._ranges[value] != old

    def _visit(self, statements: Sequence[ir.Statement]) -> None:
        outer, self._here = self._here, dict(self._here)
        for statement in statements:
            if isinstance(statement, ir.Op):
                self._visit_op(statement)
            elif isinstance(statement, ir.Jump):
                if statement.when is not None:
                    self._learn(statement.when, holds=False)
            elif isinstance(statement, ir.Block):
                self._visit(statement.body)
                for result in statement.results:
                    if result.type.is_integer and (origins := self._origins[result]):
                        ranges = map(self.__getitem__, origins)
                        self._tighten(result, functools.reduce(union, ranges))
            else:
                self._visit_loop(statement)
        self._here = outer

    def _visit_op(self, op: ir.Op) -> None:
        if op.name in ir.OVERFLOW_TESTS:
            if op.args[0].type.is_integer and is_safe(op, self.__getitem__):
                self.safe.add(op)
            elif op.args[0].type.is_integer and (known := safe_bounds(op)) is not None:
                value, (low, high) = op.args[known[0]], known[1]
                (least, greatest), type = self[value], value.type
                if type.min < low <= least <= high and low != 0:
                    self.one_sided[op] = value, ir.Bounds(0 if least >= 0 else type.min, high)
                elif greatest <= high < type.max:
                    self.one_sided[op] = value, ir.Bounds(low, type.max)
        elif op.name == "check":
            self._learn_from_check(op.args[0].source)
        elif op.name in ir.ACCESSES:
            at = ir.Address.of(op)
            for axis, (index, extent) in enumerate(zip(at.indices, at.extents, strict=True)):
                if op.name != "load_if" and (
                    op.access.site is not None or axis in op.access.proven
                ):
                    self._limit(index, (-self[extent][1], self[extent][1] - 1))
        elif op.name in ir.PURE and op.result.type.is_integer:
            self._tighten(op.result, clip(self._of_operation(op), op.result.type))

    def _learn_from_check(self, test: ir.Op | None) -> None:
        if test is None or test.name not in ir.OVERFLOW_TESTS or not test.args[0].type.is_integer:
            return
        if (known := safe_bounds(test)) is not None:
            self._limit(test.args[known[0]], known[1])
        result = self._results.get(
            (test.name.removesuffix("_overflows"), *map(ir.key_of, test.args))
        )
        if result is not None:
            self._limit(result, _true_range(test, self.__getitem__))

    def _visit_loop(self, loop: ir.Loop) -> None:
        if isinstance(loop, ir.For):
            self._tighten(loop.counter, self._of_count(loop))
        self._visit(loop.body)
        for param, init in zip(loop.params, loop.inits, strict=True):
            if param.type.is_integer:
                reach = self._after_rounds(param, Reach(fresh=self[init]))
                self._changed |= self._tighten(param, clip(reach.fresh, param.type))

    def _learn(self, condition: ir.Value, *, holds: bool) -> None:
        for name, left, right in comparisons_implied(condition, holds=holds):
            lesser, greater = (left, right) if name in ("lt", "le") else (right, left)
            gap, (low, _), (_, high) = name in ("lt", "gt"), self[lesser], self[greater]
            self._limit(lesser, (low, high - gap))
            self._limit(greater, (low + gap, high))

    def _limit(self, value: ir.Value, bounds: Range) -> None:
        if not isinstance(value, ir.Const):
            self._here[value] = _common(self[value], bounds)
            op = value.source
            is_cast = op is not None and op.name == "cast" and op.args[0].type.is_integer
            if op is not None and is_cast and self.fits(op.args[0], value.type):
                self._limit(op.args[0], bounds)

    def _after_rounds(self, param: ir.Value, first: Reach) -> Reach:
        """Of a parameter in any round, from its reach in the first."""
        loop = self._loops[param]
        if loop.nexts is None:
            return first
        each = self.reach(loop.nexts[loop.params.index(param)], param)
        if each.fresh is not None:
            first = first.either(Reach(fresh=each.fresh))
        (low, high), rounds, most = each.gain or (0, 0), _LIFETIME, each.step * _LIFETIME
        if isinstance(loop, ir.For):
            count = trip_count(loop, self._base)
            rounds = self.most_rounds(loop) if count is None else count
            rounds = min(rounds, self._limits.get(loop, rounds))
            if all(op.name in ir.PURE or op.name == "check" for op in ir.operations(loop.body)):
                most = max(-low, high) * rounds  # LLVM may do it in no time
        gain = max(min(low, 0) * rounds, -most), min(max(high, 0) * rounds, most)
        return first.plus(gain, each.step)

    def reach(self, value: ir.Value, param: ir.Value) -> Reach:
        inside = self._inside(self._loops[param])

        @functools.cache
        def of(value: ir.Value) -> Reach:
            if value is param:
                return Reach(gain=(0, 0))
            found, op = Reach(), value.source
            if value not in inside:
                pass
            elif op is None and (loop := self._loops.get(value)) is not None:
                if loop is not self._loops[param] and (first := of(self._origins[value][0])).gain:
                    found = self._after_rounds(value, first)
            elif op is None or op.name == "select":
                origins = op.args[1:] if op else self._origins[value]
                found = functools.reduce(Reach.either, map(of, origins), found)
            elif op.name in ("add", "sub"):
                rest, term = op.args if op.name == "sub" or of(op.args[0]).gain else op.args[::-1]
                low, high = self[term]
                gain = (low, high) if op.name == "add" else (-high, -low)
                found = of(rest).plus(gain, max(-low, high))
            return found if found.gain else Reach(fresh=self[value])

        return of(value)


def _common(first: Range, second: Range) -> Range:
    """Where they have nothing in common, the code is never reached."""
    low, high = max(first[0], second[0]), min(first[1], second[1])
    return (low, high) if low <= high else first


def safe_bounds(op: ir.Op) -> tuple[int, ir.Bounds] | None:
    """For a test with one variable: its position, and the bounds within which it is safe."""
    if op.name == "lies_outside":
        return 0, op.bounds
    low, high, (first, second) = op.args[0].type.min, op.args[0].type.max, op.args
    position, known = (0, second) if isinstance(second, ir.Const) else (1, first)
    if not isinstance(known, ir.Const) or (op.name == "shl_overflows" and position):
        return None
    number = int(known.value)
    match op.name:
        case "add_overflows":
            return position, ir.Bounds(low - number, high - number)
        case "sub_overflows" if position:
            return position, ir.Bounds(number - high, number - low)
        case "sub_overflows":
            return position, ir.Bounds(low + number, high + number)
        case "shl_overflows":
            number = 1 << min(max(number, 0), 64)
    if number == 0:
        return position, ir.Bounds(low, high)
    if number < 0:
        low, high, number = -high, -low, -number
    return position, ir.Bounds(-(-low // number), high // number)


def is_safe(test: ir.Op, ranges: Callable[[ir.Value], Range]) -> bool:
    """Whether a test for overflow is false for all integers in these ranges."""
    (low, high), type = _true_range(test, ranges), test.args[0].type
    least, greatest = test.bounds if test.name == "lies_outside" else (type.min, type.max)
    return least <= low and high <= greatest


def _true_range(test: ir.Op, ranges: Callable[[ir.Value], Range]) -> Range:
    """Of the number that it tests, with no wrapping."""
    (low, high), (least, greatest) = ranges(test.args[0]), ranges(test.args[-1])
    match test.name:
        case "lies_outside":
            return low, high
        case "add_overflows":
            return low + least, high + greatest
        case "sub_overflows":
            return low - greatest, high - least
        case "mul_overflows":
            ends = [a * b for a in (low, high) for b in (least, greatest)]
        case _:
            ends = [end << min(max(greatest, 0), 64) for end in (low, high)]
    return min(ends), max(ends)
