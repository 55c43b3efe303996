"""Replace the checks of indices that follow the work-item's position by one, for a hopeful copy.

    out[x] = a[x - 1] + b[row, x + 1]       require 1 <= x < min(len(out), len(a) + 1, ...)
                                            the same, with no check

The window's ends are the same all along a row, so LLVM computes them once for it.
"""

import functools
from collections.abc import Iterator, Sequence

from offload_compiler import ir
from offload_compiler.ir.types import BOOL, I64, U64
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.ranges import Ranges
from offload_compiler.passes.simplify import simplify
from offload_host.codegen.hoisting import Index, Prover, tests_indices
from offload_host.codegen.lanes import FAR_FROM_WRAPPING, Lanes

_LEAST_CHECKS = 2


def check_by_window(kernel: ir.Kernel) -> ir.Kernel:
    """Also requires the vector to lie within the launch, if that has no groups."""
    writer = _Writer(kernel)
    if len(writer.proven) < _LEAST_CHECKS and kernel.grid.group:
        return kernel
    kernel = kernel._replace(function=writer.function(kernel.function))
    return kernel._replace(function=remove_dead_code(simplify(kernel)))


class _Writer(Prover):
    for_idle_lanes = True

    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__()
        self._kernel, self._axis = kernel, kernel.grid.rank - 1
        self._ranges, self._lanes = Ranges(kernel), Lanes(kernel, hopeful=True)
        self._slope = functools.cache(self._find_slope)
        self._at_zero = functools.cache(self._compute_at_zero)
        self._indices = list(self._find(kernel.function.body.body, set()))
        self.proven.update(self._indices)

    def _find(self, statements: Sequence[ir.Statement], guards: set[ir.Block]) -> Iterator[Index]:
        """Past a test that only differs at the edges, such as `x < n`, but no other of indices."""
        for statement in statements:
            if isinstance(statement, ir.Block):
                yield from self._find(statement.body, guards)
                guards.discard(statement)
            elif isinstance(statement, ir.Jump):
                when = statement.when
                if when is not None and tests_indices(when) and not self._is_at_edges(when):
                    guards.add(statement.target)
            elif isinstance(statement, ir.Op) and statement.name in ir.ACCESSES and not guards:
                at = ir.Address.of(statement)
                for axis, (index, extent) in enumerate(zip(at.indices, at.extents, strict=True)):
                    is_open = not self._ranges.is_in_bounds(statement, axis)
                    if is_open and self._slope(extent) == 0 and self._is_usual(index):
                        yield statement, axis

    def _is_usual(self, index: ir.Value) -> bool:
        low, high = self._ranges[index]
        return (
            self._slope(index) is not None
            and low > -FAR_FROM_WRAPPING
            and 0 <= high < FAR_FROM_WRAPPING
        )

    def _is_at_edges(self, condition: ir.Value) -> bool:
        op = condition.source
        if op is not None and op.name in ("not", "and", "or"):
            return any(map(self._is_at_edges, op.args))
        return op in self._lanes.guesses and op.name not in ("eq", "ne")

    def _find_slope(self, value: ir.Value) -> int | None:
        """1 for the position plus something fixed, 0 for what is fixed along a row."""
        if isinstance(value, ir.Const) or value in self._kernel.function.params:
            return 0
        if (op := value.source) is None or op.name not in ir.PURE or op.name == "lane_id":
            return None
        if op.name in ("global_id", "local_id") and op.info == self._axis:
            return 1 if op.name == "global_id" else None
        slopes = [self._slope(arg) for arg in op.args]
        if all(slope == 0 for slope in slopes):
            return 0
        is_shift = slopes == [1, 0] or (slopes == [0, 1] and op.name == "add")
        return 1 if op.name in ("add", "sub") and is_shift else None

    def _compute_at_zero(self, value: ir.Value) -> ir.Value:
        if (op := value.source) is None:
            return value
        if op.name == "global_id" and op.info == self._axis:
            return ir.Const(I64, 0)
        self.builder.exact = op.exact
        return self.builder.op(op.name, *map(self._at_zero, op.args), type=value.type, info=op.info)

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        if statements is self._kernel.function.body.body:
            self._require_window()
        super().statements(statements)

    def _require_window(self) -> None:
        op, zero = self.builder.op, ir.Const(I64, 0)
        low: ir.Value = zero
        high: ir.Value = ir.Const(I64, FAR_FROM_WRAPPING)
        if self._kernel.grid.group is None:
            high = op("global_size", type=I64, info=self._axis)
        for access, axis in self._indices:
            at = ir.Address.of(access)
            first, extent = self._at_zero(at.indices[axis]), self._at_zero(at.extents[axis])
            if self._slope(at.indices[axis]):
                low, high = (
                    op("max", low, op("neg", first)),
                    op("min", high, op("sub", extent, first)),
                )
            else:
                unsigned = (self.builder.cast(value, U64) for value in (first, extent))
                high = op("select", op("lt", *unsigned, type=BOOL), high, zero)
        position = op("sub", op("global_id", type=I64, info=self._axis), low)
        self.builder.emit("require_below", [position, op("max", op("sub", high, low), zero)])
