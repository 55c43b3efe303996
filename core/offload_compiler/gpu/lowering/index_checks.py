"""Spell out the wraps and the checks of indices, in 32 bits where those are enough.

    %1 = load<site=0> (%x + 0)[%i of %n by 8]     %2: uint64 = min %i, (add %i, %n)
                                                  check<0> (ge %2, %n), %i, %n
                                                  %1 = load<proven=0> (%x + 0)[%2 of %n by 8]

Unsigned, the one of an index and its wrapped form that is in bounds is the lesser. So a wrap takes
no branch, which would split a loop.
"""

from offload.backend.target import SMALL
from offload_compiler import ir
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.gpu.lowering.base import Lowering
from offload_compiler.gpu.traits import Traits
from offload_compiler.ir.expression import Expression
from offload_compiler.ir.types import I32, I64

_NEAR = 1 << 20


class IndexChecks(Lowering[Traits]):
    concerns = ir.ACCESSES

    def op(self, op: ir.Op) -> None:
        if op.name not in ir.ACCESSES:
            super().op(op)
            return
        at, axes = ir.Address.of(op), range(op.access.rank)
        indices = [self._checked(op, axis) for axis in axes]
        if op.name == "locate":
            steps = (i * self.of(stride) for i, stride in zip(indices, at.strides, strict=True))
            self.replace(op, sum(steps, self.of(at.offset)))
            return
        args = self.all(op.args)
        args[2 : 2 + len(axes)] = [index.value for index in indices]
        access = op.access._replace(site=None, proven=frozenset(axes))
        results = [result.type for result in op.results]
        self.define(op.results, self.builder.emit(op.name, args, results, access))

    def _checked(self, op: ir.Op, axis: int) -> Expression:
        at, ranges = ir.Address.of(op), ranges_of(self.source)
        index, extent = self.of(at.indices[axis]), self.of(at.extents[axis])
        if ranges.is_in_bounds(op, axis):
            return index
        may_wrap = not ranges.is_nonnegative(at.indices[axis])
        if ranges[at.extents[axis]][1] <= SMALL:
            if ranges.fits(at.indices[axis], I32):
                index, extent = index.to(I32), extent.to(I32)
            elif may_wrap:
                index, extent = self._shortened(at.indices[axis]), extent.to(I32)
        index, extent = index.bits, extent.bits
        if may_wrap:
            index = index.apply("min", index + extent)
        if op.access.site is not None:
            shown = self.all([*at.indices, *at.extents])
            self.builder.check((index >= extent).value, op.access.site, shown)
        return index.to(I64)

    def _shortened(self, index: ir.Value) -> Expression:
        """In 32 bits, and still far out of bounds if it does not fit. Neighbours share the test."""
        match index.source:
            case ir.Op(name="add" | "sub" as name, args=[base, ir.Const() as step]) if (
                abs(step.value) < _NEAR
            ):
                pass
            case _:
                name, base, step = "add", index, ir.Const(index.type, 0)
        short = (wide := self.of(base)).to(I32)
        return short.to(I64).ne(wide).choose(I32.min, short).bits.apply(name, step.value)
