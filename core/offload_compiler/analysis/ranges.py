"""The least and the greatest value that each integer can have."""

from collections import Counter
from collections.abc import Iterator, Sequence

from offload.backend.target import LARGEST_GROUP, SMALL
from offload_compiler import ir
from offload_compiler.analysis.cache import per_kernel

Range = tuple[int, int]

LARGEST_AXIS = 1 << 56
_WIDENING_ROUNDS = 3


@per_kernel
def ranges_of(kernel: ir.Kernel) -> "Ranges":
    return Ranges(kernel)


class Ranges:
    def __init__(self, kernel: ir.Kernel) -> None:
        self._grid = kernel.grid
        params = kernel.function.params
        self._ranges = {params[position]: bounds for position, bounds in kernel.known.items()}
        self._growths: Counter[ir.Value] = Counter()
        self._changed = True
        while self._changed:
            self._changed = False
            self._visit(kernel.function.body.body)

    def __getitem__(self, value: ir.Value) -> Range:
        if found := self._ranges.get(value):
            return found
        if isinstance(value, ir.Const):
            return int(value.value), int(value.value)
        return value.type.min, value.type.max

    def fits(self, value: ir.Value, type: ir.Type) -> bool:
        low, high = self[value]
        return type.min <= low and high <= type.max

    def is_nonnegative(self, value: ir.Value) -> bool:
        return self[value][0] >= 0

    def is_in_bounds(self, op: ir.Op, axis: int) -> bool:
        """Whether the index needs neither a wrap nor a check."""
        if axis in op.access.proven:
            return True
        at = ir.Address.of(op)
        (low, high), least_extent = self[at.indices[axis]], self[at.extents[axis]][0]
        return low >= 0 and (op.access.site is None or high < least_extent)

    def with_last(self, loop: ir.For) -> Range:
        """Of the counter, with the value past the end at which the loop is done."""
        (low, high), (least, greatest) = self[loop.start], self[loop.stop]
        if loop.step > 0:
            high = max(high, greatest - 1 + loop.step)
        else:
            low = min(low, least + 1 + loop.step)
        return max(low, loop.counter.type.min), min(high, loop.counter.type.max)

    def most_rounds(self, loop: ir.For) -> int:
        (low, high), (least, greatest) = self[loop.start], self[loop.stop]
        return max(0, -(-(greatest - low if loop.step > 0 else high - least) // abs(loop.step)))

    def _of_count(self, loop: ir.For) -> Range:
        if any(loop.counter in ir.inputs(statement) for statement in loop.header):
            return self.with_last(loop)
        (low, high), (least, greatest) = self[loop.start], self[loop.stop]
        return (low, max(low, greatest - 1)) if loop.step > 0 else (min(high, least + 1), high)

    def _visit(self, statements: Sequence[ir.Statement]) -> None:
        for statement in statements:
            if isinstance(statement, ir.Op):
                if len(statement.results) == 1 and (result := statement.results[0]).type.is_integer:
                    self._ranges[result] = clip(self._of_operation(statement), result.type)
            elif isinstance(statement, ir.Jump):
                for result, arg in zip(statement.target.results, statement.args, strict=True):
                    if result.type.is_integer:
                        self._include(result, self[arg])
            elif isinstance(statement, ir.Block):
                self._visit(statement.body)
            else:
                self._visit_loop(statement)

    def _visit_loop(self, loop: ir.Loop) -> None:
        for param, init in zip(loop.params, loop.inits, strict=True):
            if param.type.is_integer:
                self._include(param, self[init])
        if isinstance(loop, ir.For):
            self._ranges[loop.counter] = self._of_count(loop)
        self._visit(loop.body)
        for param, following in zip(loop.params, loop.nexts or (), strict=False):
            if param.type.is_integer:
                counted = self._of_counter(loop, param, following)
                if self._include(param, counted or self[following]):
                    self._changed = True
                    self._growths[param] += 1
                    low, high = self[param]
                    is_small = max(-low, high) < SMALL < param.type.max
                    if self._growths[param] == _WIDENING_ROUNDS + 1 and is_small:
                        # A bisection's ends only creep towards those of its array.
                        self._ranges[param] = (low if low >= 0 else 1 - SMALL, SMALL - 1)
                    elif self._growths[param] > _WIDENING_ROUNDS:
                        self._ranges[param] = (param.type.min, param.type.max)

    def _include(self, value: ir.Value, bounds: Range) -> bool:
        old = self._ranges.get(value)
        if old and old[0] <= bounds[0] and bounds[1] <= old[1]:
            return False
        self._ranges[value] = union(old, bounds) if old else bounds
        return True

    def _of_counter(self, loop: ir.Loop, param: ir.Value, following: ir.Value) -> Range | None:
        """The range of `param ± step`, where the loop goes on only while `param` is in a limit."""
        source = following.source
        if source is None or source.name not in ("add", "sub") or source.args[0] is not param:
            return None
        least, greatest = self[source.args[1]]
        if source.name == "sub":
            least, greatest = -greatest, -least
        low, high = self[param]
        found = []
        for name, left, right in _conditions_to_go_on(loop):
            if right is param:
                name, left, right = ir.MIRRORED[name], right, left
            if left is param and least >= 0 and name in ("lt", "le"):
                last = self[right][1] - (name == "lt")
                found.append(clip((low, max(low, last + greatest)), param.type))
            if left is param and greatest <= 0 and name in ("gt", "ge"):
                last = self[right][0] + (name == "gt")
                found.append(clip((min(high, last + least), high), param.type))
        return min(found, key=lambda bounds: bounds[1] - bounds[0], default=None)

    def _of_operation(self, op: ir.Op) -> Range | None:
        if not op.args:
            return self._of_position(op)
        if op.name == "assume":
            return op.bounds
        if op.name == "unwrapped":
            return self[op.args[0]]
        if op.name == "across":
            return self[op.args[0]] if op.info in ("min", "max") else None
        if op.name == "select":
            return union(self[op.args[1]], self[op.args[2]])
        if op.name not in ir.PURE or op.args[0].type.is_float:
            return None
        (low, high), (least, greatest) = self[op.args[0]], self[op.args[-1]]
        bits = op.results[0].type.bits
        match op.name:
            case "cast" | "wrapped" | "whole":
                return low, high
            case "add":
                return low + least, high + greatest
            case "sub":
                return low - greatest, high - least
            case "neg":
                return -high, -low
            case "abs":
                return 0, max(-low, high)
            case "mul":
                return _span(a * b for a in (low, high) for b in (least, greatest))
            case "min":
                return min(low, least), min(high, greatest)
            case "max":
                return max(low, least), max(high, greatest)
            case "floordiv" if least > 0:
                return _span(a // b for a in (low, high) for b in (least, greatest))
            case "floordiv":
                return -max(-low, high), max(-low, high)
            case "mod":
                return min(0, least + 1), max(0, greatest - 1)
            case "and" if low >= 0 or least >= 0:
                return 0, min(
                    top for bottom, top in ((low, high), (least, greatest)) if bottom >= 0
                )
            case "or" | "xor" if low >= 0 and least >= 0:
                return 0, (1 << max(high, greatest).bit_length()) - 1
            case "shl" if least >= 0 and greatest < bits:
                return _span(a << b for a in (low, high) for b in (least, greatest))
            case "shr" if least >= 0 and greatest < bits:
                return _span(a >> b for a in (low, high) for b in (least, greatest))
            case "popcount" | "leading_zeros" | "trailing_zeros":
                return 0, bits
        return None

    def _of_position(self, op: ir.Op) -> Range | None:
        largest, group = SMALL if self._grid.small else LARGEST_AXIS, self._grid.group
        match op.name:
            case "global_id":
                return 0, largest + (group[op.number] or LARGEST_GROUP if group else 0)
            case "group_id" if group:
                return 0, largest // (group[op.number] or 1)
            case "global_size":
                return 1, largest
            case "local_id" if group:
                return 0, (group[op.number] or LARGEST_GROUP) - 1
            case "group_size":
                return 1, LARGEST_GROUP
            case "lane_id":
                return 0, 63
            case "round_lane":
                return 0, op.number - 1
            case "subgroup_size":
                return 1, 64
            case "restore":
                return op.slot.bounds
        return None


def _conditions_to_go_on(loop: ir.Loop) -> Iterator[tuple[str, ir.Value, ir.Value]]:
    """Comparisons that hold whenever the end of the loop's body is reached."""
    for statement in loop.body:
        if isinstance(statement, ir.Jump) and statement.when is not None:
            yield from comparisons_implied(statement.when, holds=False)


def comparisons_implied(
    condition: ir.Value, *, holds: bool
) -> Iterator[tuple[str, ir.Value, ir.Value]]:
    """The orderings of integers that follow from a condition's being true, or false."""
    for source, is_true in tests_implied(condition, holds=holds):
        if (name := source.name) in ir.ORDERINGS:
            yield name if is_true else ir.NEGATED[name], source.args[0], source.args[1]


def tests_implied(condition: ir.Value, *, holds: bool) -> Iterator[tuple[ir.Op, bool]]:
    """The comparisons of integers whose outcomes follow from a condition's."""
    facts = [(condition, holds)]
    while facts:
        condition, holds = facts.pop()
        if (source := condition.source) is None:
            continue
        if source.name == "not":
            facts.append((source.args[0], not holds))
        elif source.name == ("and" if holds else "or"):
            facts += [(arg, holds) for arg in source.args]
        elif source.name in ir.COMPARISONS and source.args[0].type.is_integer:
            yield source, holds


def union(first: Range, second: Range) -> Range:
    return min(first[0], second[0]), max(first[1], second[1])


def _span(values: Iterator[int]) -> Range:
    ordered = sorted(values)
    return ordered[0], ordered[-1]


def clip(bounds: Range | None, type: ir.Type) -> Range:
    """What could wrap could be anything."""
    if bounds is None or bounds[0] < type.min or bounds[1] > type.max:
        return type.min, type.max
    return bounds
