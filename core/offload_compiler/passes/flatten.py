"""Turn short branches into selects, if they have no effect but checks for overflow.

%2 = block1:                    %1 = neg %0
  leave block1(%0) if %c        %2 = select %c, %0, %1
  %1 = neg %0
  leave block1(%1)
"""

from collections.abc import Iterator, Sequence

from offload_compiler import ir
from offload_compiler.analysis.overflow_checks import checks_overflow
from offload_compiler.ir.types import BOOL
from offload_compiler.passes.rewrite import Rewriter

_BUDGET = 16
_FREE = ("not", "bitcast", *ir.OVERFLOW_TESTS)

_PERIODS = frozenset((1 << bits) - 1 for bits in range(5, 32))
_ROUNDING = ("add", "sub", "mul")

_Arrival = tuple[ir.Value, list[ir.Value]]
Arrivals = dict[ir.Block, list[_Arrival]]


def flatten_branches(kernel: ir.Kernel) -> ir.Kernel:
    blocks = (s for s in ir.walk(kernel.function.body.body) if isinstance(s, ir.Block))
    return _Flattener().kernel(kernel) if any(map(_is_flat, blocks)) else kernel


def _is_periodic(block: ir.Block) -> bool:
    """Whether it computes on floats once in many rounds, under a test such as `count & 31 == 0`.

    The CPU foresees that branch, and a select would make every round wait for those floats.
    """
    jump = next((each for each in ir.walk(block.body) if isinstance(each, ir.Jump)), None)
    test = jump and jump.when and jump.when.source
    test = test.args[0].source if test and test.name == "not" else test
    match test and test.name in ("eq", "ne") and test.args:
        case [ir.Value(source=ir.Op(name="and", args=[_, ir.Const() as mask])), ir.Const()]:
            is_seldom = not mask.type.is_bool and mask.value in _PERIODS
            return is_seldom and any(op.name in _ROUNDING for op in _on_floats(block))
    return False


def _on_floats(block: ir.Block) -> Iterator[ir.Op]:
    return (op for op in ir.operations(block.body) if any(r.type.is_float for r in op.results))


def _is_flat(block: ir.Block) -> bool:
    inner, cost = {block}, 0
    for statement in ir.walk(block.body):
        if isinstance(statement, ir.Block):
            inner.add(statement)
        elif isinstance(statement, ir.Op) and statement.name in ir.PURE:
            cost += 0 if statement.name in _FREE else ir.OPS[statement.name].cost
        elif isinstance(statement, ir.Op):
            if not checks_overflow(statement):
                return False
        elif not (isinstance(statement, ir.Jump) and statement.target in inner):
            return False
        if cost > _BUDGET:
            return False
    return not _is_periodic(block)


class Predicator(Rewriter):
    """Emits operations unconditionally, and notes on which condition each jump is taken."""

    def predicate(
        self, statements: Sequence[ir.Statement], active: ir.Value, arrivals: Arrivals
    ) -> ir.Value:
        """Returns whether their end is reached."""
        for statement in statements:
            if isinstance(statement, ir.Block):
                before = {target: len(found) for target, found in arrivals.items()}
                arrivals[statement] = []
                self.predicate(statement.body, active, arrivals)
                reached, results = self.merged(arrivals[statement])
                if any(len(arrivals[target]) > count for target, count in before.items()):
                    active = reached
                self.define(statement.results, results)
            elif isinstance(statement, ir.Jump):
                when = self.value(statement.when) if statement.when else ir.Const(BOOL, True)
                taken = self.builder.op("and", active, when)
                arrivals[statement.target].append((taken, self.all(statement.args)))
                active = self.builder.op("and", active, self.builder.op("not", when))
            else:
                self.speculated(statement, active)
        return active

    def speculated(self, statement: ir.Statement, active: ir.Value) -> None:
        if isinstance(statement, ir.Op) and statement.name == "check":
            failed, *reported = self.all(statement.args)
            self.builder.where = statement.where
            failed = self.builder.op("and", active, failed)
            self.builder.check(failed, statement.number, reported)
        else:
            self.statements([statement])

    def merged(self, arrivals: Sequence[_Arrival]) -> _Arrival:
        """Whether any of them arrives, and with what."""
        reached: ir.Value = ir.Const(BOOL, False)
        results: list[ir.Value] = []
        for taken, args in reversed(arrivals):
            reached = self.builder.op("or", reached, taken)
            pairs = zip(args, results or args, strict=True)
            results = [self._select(taken, arg, later) for arg, later in pairs]
        return reached, results

    def _select(self, condition: ir.Value, first: ir.Value, second: ir.Value) -> ir.Value:
        """Keeps `a and b` as logic, which other passes can read."""
        source = condition.source
        if source is not None and source.name == "not":
            condition, first, second = source.args[0], second, first
        if first.type.is_bool and isinstance(first, ir.Const) != isinstance(second, ir.Const):
            if isinstance(first, ir.Const):
                condition, first, second = self.builder.op("not", condition), second, first
            assert isinstance(second, ir.Const)
            if second.value:
                return self.builder.op("or", self.builder.op("not", condition), first)
            return self.builder.op("and", condition, first)
        return self.builder.op("select", condition, first, second)


class _Flattener(Predicator):
    def block(self, block: ir.Block) -> None:
        if _is_flat(block):
            self.predicate([block], ir.Const(BOOL, True), {})
        else:
            super().block(block)
