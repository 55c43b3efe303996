"""In the loops of scalar code, make one branch, or none, of several that depend on data.

    leave next() if %far                    %1 = not %far
    %w = load (%weight + 0)[%j ...]         %w = load_if (%weight + 0)[%j ...], %1
    %light = lt %w, %least                  %light = lt %w, %least
    leave next() if %light                  leave next() if unpredictable (or %far, %light)

The CPU guesses such branches badly, and a wrong guess costs more than the few loads that a branch
saves. Only we can run those early, since we know the extents that make a load safe.
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.overflow_checks import checks_overflow
from offload_compiler.analysis.pointers import may_be_null
from offload_compiler.ir.types import BOOL
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.flatten import Arrivals, Predicator
from offload_compiler.passes.rewrite import Rewriter
from offload_host.plan.jagged import BRANCH
from offload_host.plan.variant import Schedule

_LOAD = 3


def convert_ifs(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    if not any(ir.loops([kernel.function.body])):
        return kernel
    converter = _Converter(spliced := _TailSplicer().kernel(kernel))
    converted = converter.kernel(spliced)
    return remove_dead_code(converted) if converter.has_converted else kernel


class _TailSplicer(Rewriter):
    """Dissolves a block whose results are at once passed on, so that its exits can be merged."""

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        match statements:
            case [*head, ir.Block() as block, ir.Jump(when=None) as jump] if (
                jump.args == block.results
            ):
                super().statements(head)
                self.blocks[block] = self.blocks[jump.target]
                self.statements(block.body)
            case _:
                super().statements(statements)


def _follows_data(loop: ir.Loop) -> set[ir.Value]:
    """The values that depend on what a round loads."""
    found: set[ir.Value] = set()
    for statement in ir.walk(loop.body):
        is_load = isinstance(statement, ir.Op) and statement.name == "load"
        if is_load or not found.isdisjoint(ir.inputs(statement)):
            found.update(
                ir.outputs(statement.target if isinstance(statement, ir.Jump) else statement)
            )
    return found


class _Converter(Predicator):
    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__()
        self._function = kernel.function
        self.has_converted = False
        self._erratic: set[ir.Value] = set()
        self._inside: set[ir.Statement] = set()
        """Of the innermost loop around here. The jumps that leave it are seldom taken."""

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        outer = self._erratic, self._inside
        self._erratic, self._inside = _follows_data(loop), set(ir.walk(loop.body))
        super().loop(loop, inits)
        self._erratic, self._inside = outer

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        start = 0
        while start < len(statements) and self.builder.reachable:
            run = self._longest_run(statements, start)
            if run:
                self._convert(run)
            else:
                super().statements([statements[start]])
            start += len(run) or 1

    def _longest_run(self, statements: Sequence[ir.Statement], start: int) -> list[ir.Statement]:
        """A block, or jumps to one place with all that is between them, that pays to convert."""
        first = statements[start]
        if isinstance(first, ir.Block) and first in self._inside:
            return [first] if (self._gain([first], None) or 0) > 0 else []
        if not (isinstance(first, ir.Jump) and first.when and first.target in self._inside):
            return []
        best, most = [], 0
        for end in range(start + 1, len(statements)):
            run, last = list(statements[start : end + 1]), statements[end]
            if (gain := self._gain(run, first.target)) is None or gain < -BRANCH:
                break
            if isinstance(last, ir.Jump) and (gain := gain - BRANCH * bool(last.when)) > most:
                best, most = run, gain
        return best

    def _gain(self, run: Sequence[ir.Statement], target: ir.Block | None) -> int | None:
        """If it had no branch at all. None if some of it must not run early."""
        gain, targets, defined = 0, {target}, set[ir.Value]()
        for statement in ir.walk(run):
            if isinstance(statement, ir.Block):
                targets.add(statement)
            elif isinstance(statement, ir.Jump) and statement.target in targets:
                if statement.when is not None and statement.when not in self._erratic:
                    return None
                gain += BRANCH * (statement.when is not None)
            elif isinstance(statement, ir.Op) and self._can_run_early(statement, defined):
                gain -= _LOAD if statement.name == "load" else ir.OPS[statement.name].cost
            else:
                return None
            defined.update(ir.outputs(statement))
        return gain

    def _convert(self, run: Sequence[ir.Statement]) -> None:
        self.has_converted, last = True, run[-1]
        arrivals: Arrivals = {last.target: []} if isinstance(last, ir.Jump) else {}
        self.predicate(run, ir.Const(BOOL, True), arrivals)
        if isinstance(last, ir.Jump):
            taken, args = self.merged(arrivals[last.target])
            when = last.when and self.builder.op("unpredictable", taken)
            self.builder.jump(self.blocks[last.target], args, when)

    def speculated(self, statement: ir.Statement, active: ir.Value) -> None:
        assert isinstance(statement, ir.Op)
        if statement.name == "load" and not (isinstance(active, ir.Const) and active.value):
            args, types = [*self.all(statement.args), active], [statement.result.type]
            access = statement.access
            self.define(statement.results, self.builder.emit("load_if", args, types, access))
        else:
            super().speculated(statement, active)

    def _can_run_early(self, op: ir.Op, defined: set[ir.Value]) -> bool:
        """A load's array must be sound whichever way the branches go, and its extents true."""
        if op.name != "load":
            return (op.name in ir.PURE and op.name != "assume") or checks_overflow(op)
        at, access = ir.Address.of(op), op.access
        if may_be_null(self._function, at.base):
            return False
        is_bounded = access.site is not None or len(access.proven) == access.rank
        array = (at.base, at.offset, *at.extents, *at.strides)
        return is_bounded and not access.ordered and defined.isdisjoint(array)
