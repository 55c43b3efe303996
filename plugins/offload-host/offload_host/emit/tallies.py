"""Counts the rounds that each lane runs."""

from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Variable
from offload_host.emit.vectors import Vectors

_BATCH = 1 << 31


class Tally:
    """Adds to `total`. One of 64 bits is counted in 32, which take half the registers."""

    def __init__(self, vectors: Vectors, total: Variable) -> None:
        self._vectors, self._total, b = vectors, total, vectors.b
        self._recent, self._rounds = total, b.variable(llvm.I64)
        if total.type.bits == 64:
            self._recent = b.variable(llvm.I32.times(vectors.width))
            b.set(self._recent, 0)
            b.set(self._rounds, _BATCH)

    def count(self) -> None:
        v, b, recent = self._vectors, self._vectors.b, self._recent
        minus_one = b.resize(v.masks.twin(v.active()), recent.type, signed=True)
        b.set(recent, b.binary("sub", b.get(recent), minus_one))
        if recent is not self._total:
            b.set(self._rounds, left := b.binary("sub", b.get(self._rounds), 1))
            with b.when(b.compare("eq", left, 0), rarely=True):
                self.settle()

    def settle(self) -> None:
        """Bring the total up to date."""
        b, total = self._vectors.b, self._total
        if self._recent is not total:
            earlier = b.reload(total.type, total.address)  # so that it takes no registers
            b.set(total, b.binary("add", earlier, b.resize(b.get(self._recent), total.type)))
            b.set(self._recent, 0)
            b.set(self._rounds, _BATCH)
