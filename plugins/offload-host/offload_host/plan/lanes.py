"""How values differ across the lanes of a vector, which runs along the last axis.

A speculative version guesses that the lanes agree on guards such as `i < n`, for as long as it can
still start again in the general version.
"""

import itertools
from collections.abc import Iterator, Sequence

from offload_compiler import ir
from offload_compiler.analysis.axes import dense_axis
from offload_compiler.analysis.cache import per_kernel
from offload_compiler.analysis.divergence import VARYING, Divergence, Stride
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.analysis.uses import names_in
from offload_host.plan.restarts import before_effects, is_speculative

FAR_FROM_WRAPPING = 1 << 62
_ONE_ELEMENT = ("load", "store", "atomic")


@per_kernel
def lanes_of(kernel: ir.Kernel) -> "Lanes":
    if "round_lane" in names_in(kernel.function):
        return _LanesOfRounds(kernel, speculates=False)
    return speculating(kernel) if is_speculative(kernel) else Lanes(kernel, speculates=False)


@per_kernel
def speculating(kernel: ir.Kernel) -> "Lanes":
    """As they would be in a speculative version of the kernel."""
    return Lanes(kernel, speculates=True)


class Lanes(Divergence):
    def __init__(self, kernel: ir.Kernel, *, speculates: bool) -> None:
        self._axis = kernel.grid.rank - 1
        self._ranges = ranges_of(kernel)
        body = kernel.function.body.body
        self.may_restart = before_effects(kernel) if speculates else frozenset()
        self.may_guess = self.may_restart & set(_before_loops(body))
        self.guesses: dict[ir.Op, int] = {}
        """Operations that assume something of an argument that is linear, by its position."""
        super().__init__(kernel.function, lambda _, op: self._stride_of(op))
        self.loops = list(ir.loops(body))
        self.diverges_in_loops = any(s in self.partial for loop in self.loops for s in loop.body)
        """Whether the lanes of some loop may run it for different numbers of rounds."""

    def is_run(self, op: ir.Op) -> bool:
        """Whether an access takes neighbouring elements, along its dense axis."""
        at, axis = ir.Address.of(op), dense_axis(op)
        if axis is None or op.name not in _ONE_ELEMENT or at.base.type is ir.types.PRIVATE:
            return False
        step, others = self.stride(at.indices[axis]), [*at.indices[:axis], *at.indices[axis + 1 :]]
        fixed = (at.base, at.offset, *others, *at.extents, *at.strides)
        return step in (1, -1) and all(map(self.is_uniform, fixed))

    def is_contiguous(self, op: ir.Op) -> bool:
        """Whether a load or a store needs no gather or scatter."""
        place = op.args[: len(op.args) - (op.name == "store")]
        return self.is_run(op) or all(map(self.is_uniform, place))

    def is_dense(self, op: ir.Op) -> bool:
        """Whether the lanes take one element, or a run of them, also through a view's offset."""
        runs = () if op.args[0].type is ir.types.PRIVATE else (op.element.size, -op.element.size)
        return self.pitch(op) in (0, *runs)

    def pitch(self, op: ir.Op) -> Stride:
        """The bytes from each lane's element to the next one's."""
        at = ir.Address.of(op)
        step = self.stride(at.offset)
        for index, size in zip(at.indices, at.strides, strict=True):
            stride = self.stride(index)
            if step is VARYING or stride is VARYING or not self.is_uniform(size):
                return VARYING
            if stride and not isinstance(size, ir.Const):
                return VARYING
            step += stride * size.value if isinstance(size, ir.Const) else 0
        return step if self.is_uniform(at.base) else VARYING

    def ends_together(self, loop: ir.For) -> bool:
        """Also where the ends move together from lane to lane, as in `range(i - r, i + r)`."""
        ends = (loop.start, loop.stop)
        is_safe = all(max(map(abs, self._ranges[end])) < FAR_FROM_WRAPPING for end in ends)
        in_step = self.stride(loop.start) == self.stride(loop.stop) is not VARYING
        return super().ends_together(loop) or (is_safe and in_step)

    def _stride_of(self, op: ir.Op) -> Stride:
        if op.name in ir.POSITIONS:
            return int(op.info == self._axis)
        if op.name == "lane_id":
            return 1
        if op.name == "locate" and (stride := self._stride_of_view(op)) is not VARYING:
            return stride
        self.guesses.pop(op, None)
        if (stride := self.derive(op)) is VARYING and op in self.may_guess:
            return self._guess(op)
        return stride

    def _stride_of_view(self, op: ir.Op) -> Stride:
        """Where no index can wrap, the rows that neighbouring lanes take are evenly spaced."""
        at = ir.Address.of(op)
        total = self.stride(at.offset)
        for axis, (index, size) in enumerate(zip(at.indices, at.strides, strict=True)):
            stride, is_usual = self.stride(index), self._ranges.is_in_bounds(op, axis)
            if total is VARYING or stride is VARYING or not self.is_uniform(size):
                return VARYING
            if stride and not (isinstance(size, ir.Const) and (is_usual or op in self.may_restart)):
                return VARYING
            total += stride * size.value if isinstance(size, ir.Const) else 0
        return total if all(map(self.is_uniform, at.extents)) else VARYING

    def _guess(self, op: ir.Op) -> Stride:
        strides = [self.stride(arg) for arg in op.args]
        if op.name not in ir.PURE or len(strides) != 2 or VARYING in strides or 0 not in strides:
            return VARYING
        position = int(strides[0] == 0)
        linear = op.args[position]
        if not linear.type.is_signed or max(map(abs, self._ranges[linear])) >= FAR_FROM_WRAPPING:
            return VARYING
        is_division = op.name in ("floordiv", "mod") and position == 0 and not _is_short(op.args[1])
        if not (op.name in ir.COMPARISONS or op.name in ("min", "max") or is_division):
            return VARYING
        self.guesses[op] = position
        return strides[position] if op.name in ("min", "max", "mod") else 0


class _LanesOfRounds(Lanes):
    """In scalar code, where the lanes are rounds of one work-item's loop."""

    def _stride_of(self, op: ir.Op) -> Stride:
        if op.name == "round_lane":
            return 1
        return 0 if all(map(self.is_uniform, op.args)) else super()._stride_of(op)


def _is_short(divisor: ir.Value) -> bool:
    """Whether most vectors would hold more than one quotient."""
    return isinstance(divisor, ir.Const) and divisor.value < 128


def _before_loops(statements: Sequence[ir.Statement]) -> Iterator[ir.Statement]:
    """A wrong guess there wastes little."""
    return itertools.takewhile(lambda s: not isinstance(s, ir.Loop), ir.walk(statements))
