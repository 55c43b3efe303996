"""The work-items that a thread has deferred, with a column for each value that they keep."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand, constant, constants
from offload_compiler.llvm.scalar import index
from offload_host import abi


class Queue:
    """It holds less than a vector between two vectors, each of which adds at most its own lanes."""

    def __init__(self, b: llvm.Builder, lanes: int, units: Operand) -> None:
        self._b, self._lanes = b, lanes
        self._columns: dict[int, Operand] = {}
        self._length, self._units, self._fewest = (b.variable(llvm.I64) for _ in range(3))
        b.set(self._length, 0)
        b.set(self._units, units)
        b.set(self._fewest, lanes // 2)

    def add(self, values: Sequence[Operand]) -> None:
        b = self._b
        for column, value in enumerate(values):
            b.store(value, self._end_of(column, value.type))
        b.set(self._length, b.binary("add", b.get(self._length), 1))

    def are_few(self, bits: Operand) -> Operand:
        """Whether to defer the lanes that are on. Never in the last vector to be resumed."""
        b = self._b
        return b.compare("ult", b.intrinsic("ctpop", b.resize(bits, llvm.I64)), b.get(self._fewest))

    def taken(self, column: int, type: llvm.Type, mask: Operand) -> Operand:
        b, vector = self._b, type.times(self._lanes)
        return b.select(mask, b.load(vector, self._end_of(column, type)), constant(vector, 0))

    @contextmanager
    def after_a_unit(self) -> Iterator[Operand]:
        """Repeats for each full vector, and after the last unit for the rest. Gives its mask."""
        b, lanes, again, done = self._b, self._lanes, self._b.label(), self._b.label()
        b.set(self._units, left := b.binary("sub", b.get(self._units), 1))
        least = b.select(b.compare("eq", left, 0), 1, index(lanes))
        b.start(again)
        b.branch_if(b.compare("ult", length := b.get(self._length), least), done)
        count = b.intrinsic("umin", length, index(lanes))
        b.set(self._length, b.binary("sub", length, count))
        b.set(self._fewest, b.select(b.compare("eq", count, lanes), lanes // 2, index(0)))
        numbers = constants(llvm.I32, range(lanes))
        yield b.compare("slt", numbers, b.splat(b.resize(count, llvm.I32), lanes))
        b.branch(again)
        b.start(done)

    def _end_of(self, column: int, type: llvm.Type) -> Operand:
        if column not in self._columns:
            self._columns[column] = self._b.reserve(2 * self._lanes * abi.WORD)
        return self._b.offset(self._columns[column], self._b.get(self._length), type.bits // 8)
