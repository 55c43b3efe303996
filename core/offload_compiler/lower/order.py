"""Where each statement of a function stands, and which of its extents are known to be equal."""

from bisect import bisect_left
from collections import defaultdict
from collections.abc import Hashable, Sequence

from offload_compiler import ir
from offload_compiler.analysis.cache import per_function
from offload_compiler.analysis.reachability import reachable


@per_function
def order_of(function: ir.Function) -> "Order":
    return Order(function)


class Order:
    """Statements are numbered as they are printed."""

    def __init__(self, function: ir.Function) -> None:
        self.start: dict[ir.Statement, int] = {}
        self.end: dict[ir.Statement, int] = {}
        """The number of the first statement that is behind it, and not within it."""
        self.parent: dict[ir.Statement, ir.Statement] = {}
        self.loops_around: dict[ir.Statement, tuple[ir.Loop, ...]] = {}
        self._defined: dict[ir.Value, int] = {}
        self._jumps: list[ir.Jump] = []
        self._comparisons: list[ir.Op] = []
        self._numbers: dict[ir.Value, Hashable] = {}
        self._computations: dict[Hashable, ir.Value] = {}
        self._visit([function.body], function.body, ())
        self._equalities: defaultdict[Hashable, list[tuple[Hashable, ir.Op]]] = defaultdict(list)
        for check in self._comparisons:
            assert check.args[0].source is not None
            first, second = map(self.number, check.args[0].source.args)
            self._equalities[first].append((second, check))
            self._equalities[second].append((first, check))

    def _visit(
        self, statements: Sequence[ir.Statement], parent: ir.Statement, loops: tuple[ir.Loop, ...]
    ) -> None:
        for statement in statements:
            self.start[statement] = position = len(self.start)
            self.parent[statement], self.loops_around[statement] = parent, loops
            self._defined.update(dict.fromkeys(ir.outputs(statement), position))
            if isinstance(statement, ir.Jump):
                self._jumps.append(statement)
            elif isinstance(statement, ir.Op):
                test = statement.args[0].source if statement.name == "check" else None
                if test is not None and test.name == "ne" and test.args[0].type.is_integer:
                    self._comparisons.append(statement)
            else:
                inner = (*loops, statement) if isinstance(statement, ir.Loop) else loops
                self._visit(statement.body, statement, inner)
            self.end[statement] = len(self.start)

    def defines(self, statement: ir.Statement, value: ir.Value) -> bool:
        return self.start[statement] <= self._defined.get(value, -1) < self.end[statement]

    def is_older(self, value: ir.Value, other: ir.Value) -> bool:
        return self._defined.get(value, -1) < self._defined.get(other, -1)

    def may_leave(self, first: ir.Statement, last: ir.Statement) -> bool:
        """Whether a jump leaves the statements from one to the other, which stand in one list."""
        low, high = (
            bisect_left(self._jumps, at, key=self.start.__getitem__)
            for at in (self.start[first], self.end[last])
        )
        return any(self.start[jump.target] < self.start[first] for jump in self._jumps[low:high])

    def number(self, value: ir.Value) -> Hashable:
        """The same for values that are computed alike from the same ones."""
        if isinstance(value, ir.Const):
            known: Hashable = value.value
            return known
        if (op := value.source) is None or not (op.name in ir.PURE or op.name == "locate"):
            return value
        if value not in self._numbers:
            info = None if op.name == "locate" else op.info
            key = (op.name, value.type, info, *map(self.number, op.args))
            self._numbers[value] = self._computations.setdefault(key, value)
        return self._numbers[value]

    def are_equal(self, first: ir.Value, second: ir.Value, position: int) -> bool:
        """By the way in which they are computed, or by the checks that have passed there."""

        def equals(number: Hashable) -> list[Hashable]:
            return [
                other
                for other, check in self._equalities.get(number, ())
                if self.start[check] < position < self.end[self.parent[check]]
            ]

        one, other = self.number(first), self.number(second)
        return one == other or other in reachable([one], equals)
