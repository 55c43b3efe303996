"""Unroll the loops whose few rounds are known, so that their indices become constants.

    for %q: int64 from 0 to 2:                  store (%f + 0)[0 of 2 by 8], %x
      leave block1() if done                    store (%f + 0)[1 of 2 by 8], %x
      store (%f + 0)[%q of 2 by 8], %x
      again()

A loop that indexes a table or a small private array may grow far more than another: the table then
folds away, and the array can be promoted to registers.
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.analysis.loops import is_rare, most_rounds, trip_count
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.ir.types import BOOL, CONSTANT, GLOBAL, PRIVATE
from offload_compiler.passes.promote import MOST_PROMOTED
from offload_compiler.passes.rewrite import Rewriter

_FEW_ROUNDS, _SMALL = 8, 320
_MANY_ROUNDS, _LARGE = MOST_PROMOTED, 4000
_REGISTERS = 32
"""A longer array is partly spilled anyway, so it repays less of the time to compile."""
_GROWTH = 8000
"""Of a whole kernel. Like `_SMALL` and `_LARGE`, it is in operations."""
_SIZE_OF_A_CHECK = 4
_MOST_COPIES_OF_LOOPS = 20
"""That stay loops. Each is versioned and optimised by itself, for a tenth of a second."""


def unroll_loops(kernel: ir.Kernel) -> ir.Kernel:
    counted = [loop for loop in ir.loops([kernel.function.body]) if isinstance(loop, ir.For)]
    if not counted:
        return kernel
    unroller = _Unroller(kernel)
    return unroller.kernel(kernel) if any(map(unroller.is_worthwhile, counted)) else kernel


def _indexes_registers(loop: ir.For) -> bool:
    """Whether its counter decides which element of a table or a small private array is meant."""
    following = {loop.counter}
    for statement in ir.walk(loop.body):
        if following.isdisjoint(ir.inputs(statement)):
            continue
        following.update(ir.outputs(statement))
        if isinstance(statement, ir.Op) and statement.name in ir.ACCESSES:
            at = ir.Address.of(statement)
            if _may_be_registers(at.base) and not following.isdisjoint([at.offset, *at.indices]):
                return True
    return False


def _may_be_registers(base: ir.Value) -> bool:
    if base.type is PRIVATE and (op := base.source) is not None and op.name == "storage":
        return op.storage.size <= MOST_PROMOTED * op.storage.unit
    return base.type is CONSTANT


class _Unroller(Rewriter):
    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__()
        self._ranges = ranges_of(kernel)
        self._room = _GROWTH
        self._verdicts: dict[ir.For, bool] = {}

    def is_worthwhile(self, loop: ir.For) -> bool:
        """If its ends turn out to be constants, as they may once an outer loop is unrolled."""
        if loop not in self._verdicts:
            self._verdicts[loop] = self._weigh(loop)
        return self._verdicts[loop]

    def _weigh(self, loop: ir.For) -> bool:
        rounds = most_rounds(loop, self._ranges)
        if rounds is None or rounds > _MANY_ROUNDS:
            return False
        size = rounds * self._size(loop.body)
        if rounds > 1 and rounds * self._loops_left(loop.body) > _MOST_COPIES_OF_LOOPS:
            return False
        if _indexes_registers(loop):
            return size <= (_LARGE if rounds <= _REGISTERS else _LARGE // 4)
        inner = (each for each in ir.loops(loop.body) if not is_rare(each))
        is_flat = all(isinstance(each, ir.For) and self.is_worthwhile(each) for each in inner)
        return rounds <= 1 or (is_flat and rounds <= _FEW_ROUNDS and size <= _SMALL)

    def _loops_left(self, statements: Sequence[ir.Statement]) -> int:
        count = 0
        for statement in statements:
            if isinstance(statement, ir.For) and self.is_worthwhile(statement):
                rounds = most_rounds(statement, self._ranges) or 0
                count += rounds * self._loops_left(statement.body)
            elif isinstance(statement, ir.Block | ir.Loop):
                is_kept = isinstance(statement, ir.Loop) and not is_rare(statement)
                count += is_kept + self._loops_left(statement.body)
        return count

    def _size(self, statements: Sequence[ir.Statement]) -> int:
        size = 0
        for statement in statements:
            if isinstance(statement, ir.For) and self.is_worthwhile(statement):
                size += (most_rounds(statement, self._ranges) or 0) * self._size(statement.body)
            elif isinstance(statement, ir.Block | ir.Loop):
                size += self._size(statement.body)
            elif isinstance(statement, ir.Op):
                is_checked = statement.name in ir.ACCESSES and statement.args[0].type is GLOBAL
                size += _SIZE_OF_A_CHECK if is_checked else 1
        return size

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if isinstance(loop, ir.For) and (rounds := self._rounds_to_unroll(loop)) is not None:
            self._unroll(loop, inits, rounds)
        else:
            super().loop(loop, inits)

    def _rounds_to_unroll(self, loop: ir.For) -> int | None:
        if not self.is_worthwhile(loop):
            return None
        start, stop = self.value(loop.start), self.value(loop.stop)
        rounds = trip_count(loop, self._ranges)
        if isinstance(start, ir.Const) and isinstance(stop, ir.Const):
            rounds = len(range(start.value, stop.value, loop.step))
        # Inner loops pay for themselves when their turn comes.
        growth = ((rounds or 1) - 1) * sum(1 for _ in ir.walk(loop.round))
        if rounds is None or growth > self._room:
            return None
        self._room -= growth
        return rounds

    def _unroll(self, loop: ir.For, carried: Sequence[ir.Value], rounds: int) -> None:
        builder, start = self.builder, self.value(loop.start)
        for number in range(rounds + 1):
            counter = builder.op("add", start, builder.const(start.type, number * loop.step))
            self.define(ir.outputs(loop), [counter, ir.Const(BOOL, number == rounds), *carried])
            self.statements(loop.body)
            if not builder.reachable:
                return
            carried = self.all(loop.nexts or ())
