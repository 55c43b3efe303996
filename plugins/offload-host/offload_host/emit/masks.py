"""Masks: which lanes of a vector are on.

A CPU with no mask registers keeps a vector of bits in packed bytes, and unpacks it for each use.
So there a mask has a wide twin, whose lanes are as wide as the data, and that is what is stored.
"""

from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand, Variable


class Masks:
    def __init__(self, b: llvm.Builder, lanes: int, lane_bits: int, vector_bits: int) -> None:
        """`lane_bits` is 1 where there are mask registers."""
        self._b = b
        self._type = llvm.integer(lane_bits).times(lanes)
        self._per_register = vector_bits // lane_bits
        self._twins: dict[Operand, Operand] = {}

    def variable(self) -> Variable:
        return self._b.variable(self._type)

    def get(self, variable: Variable) -> Operand:
        return self._from_twin(self._b.get(variable))

    def set(self, variable: Variable, mask: Operand | None) -> None:
        """None is all lanes."""
        self._b.set(variable, -1 if mask is None else self.twin(mask))

    def add_to(self, variable: Variable, mask: Operand | None) -> None:
        b = self._b
        b.set(variable, -1 if mask is None else b.binary("or", b.get(variable), self.twin(mask)))

    def split(self, mask: Operand | None, condition: Operand) -> tuple[Operand, Operand]:
        """The lanes in which the condition holds, and those in which it does not."""
        b, holds = self._b, self.twin(condition)
        sides = [holds, b.invert(holds)]
        if mask is not None:
            sides = [b.binary("and", self.twin(mask), side) for side in sides]
        return self._from_twin(sides[0]), self._from_twin(sides[1])

    def any(self, mask: Operand) -> Operand:
        b = self._b
        if self._type.bits > 1:
            twin = self.twin(mask)
            while (half := twin.type.lanes // 2) >= self._per_register:
                low, high = (b.shuffle(twin, range(at, at + half)) for at in (0, half))
                twin = b.binary("or", low, high)
            mask = b.compare("slt", twin, 0)
        return b.compare("ne", b.reinterpret(mask, llvm.integer(mask.type.lanes)), 0)

    def twin(self, mask: Operand) -> Operand:
        if self._type.bits == 1 or mask in self._twins:
            return self._twins.get(mask, mask)
        b, floats = self._b, llvm.FLOAT if self._type.bits == 32 else llvm.DOUBLE
        wide = b.convert("bitcast", b.resize(mask, self._type, signed=True), floats)
        # The fence costs nothing, and keeps LLVM from making bits of it again.
        return b.convert("bitcast", b.intrinsic("arithmetic.fence", wide), self._type)

    def _from_twin(self, twin: Operand) -> Operand:
        if self._type.bits == 1:
            return twin
        mask = self._b.compare("slt", twin, 0)
        self._twins[mask] = twin
        return mask
