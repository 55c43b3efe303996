"""The values of a vector of work-items, and which of its lanes are on.

A value whose stride is known is held as a scalar, that of lane 0; a varying one as a vector.
"""

from collections.abc import Callable, Sequence

from offload_compiler import ir
from offload_compiler.analysis.divergence import VARYING
from offload_compiler.ir.types import I32
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.arithmetic import literal
from offload_compiler.llvm.builder import Operand, constant, constants
from offload_compiler.llvm.scalar import index
from offload_host.emit.collectives import reduce_tree
from offload_host.emit.masks import Masks
from offload_host.emit.work_item import WorkItemLowering
from offload_host.plan.atomics import identity
from offload_host.plan.lanes import lanes_of


class Vectors:
    def __init__(
        self, scalar: WorkItemLowering, width: int, mask: Operand | None, restart: str
    ) -> None:
        """`restart` is the label of the version that a speculative one falls back on."""
        schedule = scalar.frame.schedule
        self.scalar = scalar
        """Lowers what is done once for all the lanes, or for one of them."""
        self.b, self.arithmetic, self.ranges = scalar.b, scalar.arithmetic, scalar.ranges
        self.values, self.operand = scalar.values, scalar.operand
        self.lanes, self.width = lanes_of(scalar.kernel), width
        self.mask = mask
        """None while all lanes are known to be on."""
        self.masks = Masks(self.b, self.width, schedule.mask_bits, schedule.level.vector_bits)
        self._restart = restart

    def restart_unless(self, holds: Operand) -> None:
        self.b.branch_if(self.b.invert(holds), self._restart, likely=False)

    def vector(self, value: ir.Value) -> Operand:
        operand, stride = self.operand(value), self.lanes.stride(value)
        return operand if stride is VARYING else self.spread(operand, stride)

    def spread(self, first: Operand, stride: int) -> Operand:
        vector = self.b.splat(first, self.width)
        steps = constants(first.type, range(0, stride * self.width, stride)) if stride else None
        return vector if steps is None else self.b.binary("add", vector, steps)

    def spill(self, vector: Operand) -> Callable[[int], Operand]:
        """Gives each lane's equal share of it, from memory: that costs less than extracting it."""
        b, count = self.b, vector.type.lanes // self.width
        b.set(variable := b.variable(vector.type), vector)
        part, size = vector.type.times(count * (count > 1)), count * vector.type.bits // 8
        return lambda lane: b.reload(part, b.offset(variable.address, lane * size))

    def active(self) -> Operand:
        return self.mask or constant(llvm.I1.times(self.width), 1)

    def among_active(self, condition: Operand) -> Operand:
        return condition if self.mask is None else self.masks.split(self.mask, condition)[0]

    def bits(self, mask: Operand) -> Operand:
        return self.b.reinterpret(mask, llvm.integer(self.width))

    def any(self, mask: Operand) -> Operand:
        return self.masks.any(mask)

    def narrowed(self, value: ir.Value) -> Operand:
        """An integer as a vector, of 32 bits if it fits."""
        if not self.ranges.fits(value, I32):
            return self.vector(value)
        narrow, stride = (
            self.b.resize(self.operand(value), llvm.I32, signed=True),
            self.lanes.stride(value),
        )
        return narrow if stride is VARYING else self.spread(narrow, stride)

    def all_are_below(self, first: Operand, stride: int, limit: Operand) -> Operand:
        """Whether every lane is in 0..limit, even those that are off."""
        b, span = self.b, stride * (self.width - 1)
        lowest = first if stride >= 0 else b.binary("add", first, span)
        return b.compare("ult", lowest, b.intrinsic("usub.sat", limit, index(abs(span))))

    def ends_are_below(self, first: Operand, stride: int, limit: Operand) -> Operand:
        """Whether the first and the last active lane are in 0..limit, and so all between."""
        b = self.b
        if self.mask is None:
            return self.all_are_below(first, stride, limit)
        bits, defined = b.resize(self.bits(self.mask), llvm.I64), constant(llvm.I1, 1)
        ends = (
            b.intrinsic("cttz", bits, defined),
            b.binary("xor", b.intrinsic("ctlz", bits, defined), 63),
        )
        low, high = (b.binary("add", first, b.binary("mul", lane, stride)) for lane in ends)
        return b.compare("ult", b.intrinsic("umax", low, high), limit)

    def report(self, site: int, values: Sequence[ir.Value], failed: Operand) -> None:
        """Fault with the values of the first lane that failed."""
        b, words = self.b, []
        lane = b.intrinsic("cttz", b.resize(self.bits(failed), llvm.I64), constant(llvm.I1, 1))
        for value in values:
            operand, stride = self.operand(value), self.lanes.stride(value)
            if stride is VARYING:
                operand = b.extract(operand, lane)
            elif stride:
                operand = b.binary("add", operand, b.binary("mul", lane, stride))
            words.append(self.arithmetic.to_word(operand, value.type))
        self.scalar.fault(site, words)

    def reduce(self, kind: str, value: ir.Value) -> Operand:
        """Combine the active lanes."""
        type, vector = value.type, self.vector(value)
        if self.mask is not None:
            vector = self.b.select(
                self.mask, vector, literal(type, identity(kind, type), self.width)
            )
        return reduce_tree(self.arithmetic, kind, type, [vector])
