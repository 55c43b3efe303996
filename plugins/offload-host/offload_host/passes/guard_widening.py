"""Replace the checks of indices that follow the work-item's position by one, when speculating.

    out[x] = a[x - 1] + b[row, x + 1]       require 1 <= x < min(len(out), len(a) + 1, ...)
                                            the same, with no check

The guard's bounds are the same all along a row, so LLVM computes them once for it. It also keeps
clear of the row's ends by as much as decides tests such as `x > 0` and `x < len(a) - 2`.
"""

import functools
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.analysis.divergence import linear_stride
from offload_compiler.analysis.loops import split_constant
from offload_compiler.analysis.ranges import ranges_of
from offload_compiler.ir.types import BOOL, GLOBAL, I64, U64
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter
from offload_compiler.passes.simplify import simplify
from offload_host.plan.guards import tests_indices
from offload_host.plan.lanes import FAR_FROM_WRAPPING, lanes_of
from offload_host.plan.variant import Schedule

_LEAST_CHECKS, _STEEPEST = 2, 16
_VECTORS_WORTH_IT = 4
"""In a row of a group."""
_WIDEST_EDGE, _LEAST_EDGES = 8, 3
"""One test for each end costs less than a narrower range would."""

_Index = tuple[ir.Op, int]
"""An access and one of its axes."""


def widen_guards(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    group = kernel.grid.group
    if group and 0 < group[-1] < _VECTORS_WORTH_IT * schedule.lanes:
        return kernel
    widener = _Widener(kernel)
    if len(widener.indices) < (_LEAST_CHECKS if group else 1):
        return kernel
    return remove_dead_code(simplify(widener.kernel(kernel)))


class _Edge(NamedTuple):
    """A comparison that has one outcome from a position on, or below an extent plus a constant."""

    extent: ir.Value | None
    distance: int
    outcome: bool


class _Widener(Rewriter):
    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__()
        self._kernel, self._axis = kernel, kernel.grid.rank - 1
        self._ranges, self._lanes = ranges_of(kernel), lanes_of(kernel)
        self._slope = functools.cache(self._find_slope)
        self._at_zero = functools.cache(self._compute_at_zero)
        self.indices = dict.fromkeys(self._find(kernel.function.body.body, set()))
        edges = dict(self._find_edges()) if kernel.grid.group is None else {}
        self._edges = edges if len(edges) >= _LEAST_EDGES else {}

    def _find_edges(self) -> Iterator[tuple[ir.Op, _Edge]]:
        axes = ((ir.Address.of(access), axis) for access, axis in self.indices)
        extents = {at.extents[axis] for at, axis in axes if self._is_position(at.indices[axis])}
        for op, side in self._lanes.guesses.items():
            if op.name not in ir.COMPARISONS or not self._is_position(op.args[side]):
                continue
            name = ir.MIRRORED[op.name] if side else op.name
            (_, own), (extent, other) = (
                split_constant(op.args[n], self._ranges) for n in (side, 1 - side)
            )
            if extent is None:
                edge = _Edge(
                    None, other - own + (name not in ("lt", "ge")), name in ("gt", "ge", "ne")
                )
            elif extent in extents or self._is_along(extent, "global_size"):
                edge = _Edge(
                    extent, other - own + (name in ("le", "gt")), name in ("lt", "le", "ne")
                )
            else:
                continue
            if abs(edge.distance) <= _WIDEST_EDGE:
                yield op, edge

    def _is_along(self, value: ir.Value | None, name: str) -> bool:
        op = None if value is None else value.source
        return op is not None and op.name == name and op.info == self._axis

    def _is_position(self, index: ir.Value) -> bool:
        """Plus a constant."""
        return self._is_along(split_constant(index, self._ranges)[0], "global_id")

    def _find(self, statements: Sequence[ir.Statement], guards: set[ir.Block]) -> Iterator[_Index]:
        """Past a test that only differs at the edges, such as `x < n`, but no other of indices."""
        for statement in statements:
            if isinstance(statement, ir.Block):
                yield from self._find(statement.body, guards)
                guards.discard(statement)
            elif isinstance(statement, ir.Jump):
                when = statement.when
                if when is not None and tests_indices(when) and not self._is_harmless(when):
                    guards.add(statement.target)
            elif isinstance(statement, ir.Op) and statement.name in ir.ACCESSES and not guards:
                at = ir.Address.of(statement)
                for axis, (index, extent) in enumerate(zip(at.indices, at.extents, strict=True)):
                    # A proven index into an array gains too, as idle lanes may then read it.
                    is_open = at.base.type is GLOBAL and axis in statement.access.proven
                    is_open |= not self._ranges.is_in_bounds(statement, axis)
                    if is_open and self._slope(extent) == 0 and self._is_usual(index):
                        yield statement, axis

    def _is_usual(self, index: ir.Value) -> bool:
        low, high = self._ranges[index]
        return (
            self._slope(index) is not None
            and low > -FAR_FROM_WRAPPING
            and 0 <= high < FAR_FROM_WRAPPING
        )

    def _is_harmless(self, condition: ir.Value) -> bool:
        """A test of a work-item's own element says nothing of where the arrays end."""
        match condition.source:
            case ir.Op(name="not", args=[rest]):
                return self._is_harmless(rest)
            case ir.Op(args=[value, ir.Const()]) as op if op.name in ir.COMPARISONS:
                while (load := value.source) is not None and load.name == "cast":
                    value = load.args[0]
                if load is not None and load.name == "load" and self._lanes.is_run(load):
                    return True
        return self._is_at_edges(condition)

    def _is_at_edges(self, condition: ir.Value) -> bool:
        op = condition.source
        if op is not None and op.name in ("not", "and", "or"):
            return any(map(self._is_at_edges, op.args))
        return op in self._lanes.guesses and op.name not in ("eq", "ne")

    def _find_slope(self, value: ir.Value) -> int | None:
        """k for k times the position plus something fixed, so 0 for what is fixed along a row."""
        if isinstance(value, ir.Const) or value in self._kernel.function.params:
            return 0
        if (op := value.source) is None or op.name not in ir.PURE or op.name == "lane_id":
            return None
        if op.name in ir.POSITIONS and op.info == self._axis:
            return 1 if op.name == "global_id" else None
        slopes = [self._slope(arg) for arg in op.args]
        if all(slope == 0 for slope in slopes):
            return 0
        if None in slopes or op.name not in ("add", "sub", "mul"):
            return None
        slope = linear_stride(op, [each or 0 for each in slopes])
        return slope if slope is not None and 0 < slope <= _STEEPEST else None

    def _compute_at_zero(self, value: ir.Value) -> ir.Value:
        if (op := value.source) is None:
            return value
        if op.name == "global_id" and op.info == self._axis:
            return ir.Const(I64, 0)
        self.builder.exact = op.exact
        return self.builder.op(op.name, *map(self._at_zero, op.args), type=value.type, info=op.info)

    def op(self, op: ir.Op) -> None:
        if op.name in ir.ACCESSES:
            axes = frozenset(axis for axis in range(op.access.rank) if (op, axis) in self.indices)
            self.annotated(
                op, op.access._replace(proven=op.access.proven | axes, proven_if_idle=axes)
            )
        elif op in self._edges:
            self.values[op.result] = ir.Const(op.result.type, self._edges[op].outcome)
        elif op.name != "require_below":  # the new guard keeps the vector within the launch too
            super().op(op)
        if op.name == "speculate":
            self._require_bounds()

    def _extremes(self) -> Iterator[tuple[ir.Value, ir.Value]]:
        """Indices with their extents. Of those that differ by constants, the outermost two."""
        alike: dict[tuple[ir.Value | None, ir.Value], dict[int, ir.Value]] = {}
        for access, axis in self.indices:
            at = ir.Address.of(access)
            base, constant = split_constant(at.indices[axis], self._ranges)
            alike.setdefault((base, at.extents[axis]), {})[constant] = at.indices[axis]
        for (_, extent), indices in alike.items():
            for constant in sorted({min(indices), max(indices)}):
                yield indices[constant], extent

    def _margins(self) -> dict[ir.Value | None, int]:
        """The widest at the row's start, and at each extent."""
        found: dict[ir.Value | None, int] = {}
        for extent, distance, _ in self._edges.values():
            found[extent] = (min if extent else max)(found.get(extent, distance), distance)
        return found

    def _require_bounds(self) -> None:
        op, zero = self.builder.op, ir.Const(I64, 0)
        low: ir.Value = zero
        high: ir.Value = ir.Const(I64, FAR_FROM_WRAPPING)
        if self._kernel.grid.group is None:
            high = op("global_size", type=I64, info=self._axis)
        limits: dict[ir.Value, ir.Value] = {}
        for index, limit in self._extremes():
            extent = self._at_zero(limit)
            limits[index] = op("min", limits[index], extent) if index in limits else extent
        is_within: ir.Value = ir.Const(BOOL, True)
        for index, extent in limits.items():
            first = self._at_zero(index)
            if slope := self._slope(index):
                step, room = ir.Const(I64, slope), op("sub", extent, first)
                low = op("max", low, op("neg", op("floordiv", first, step)))
                high = op(
                    "min", high, op("floordiv", op("add", room, ir.Const(I64, slope - 1)), step)
                )
            else:
                unsigned = (self.builder.cast(value, U64) for value in (first, extent))
                is_within = op("and", is_within, op("lt", *unsigned, type=BOOL))
        for end, distance in self._margins().items():
            if end is None:
                low = op("max", low, ir.Const(I64, distance))
            else:
                high = op("min", high, op("add", self._at_zero(end), ir.Const(I64, distance)))
        high = op("select", is_within, high, zero)  # last, so that the rest serves all rows
        position = op("sub", op("global_id", type=I64, info=self._axis), low)
        self.builder.emit("require_below", [position, op("max", op("sub", high, low), zero)])
