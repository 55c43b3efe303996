"""In scalar code, prefetch what a later work-item will gather.

    %node = load (%nodes + 0)[%i ...]        if %i + 32 < len(nodes):
    %up = load (%parent + 0)[%node ...]          prefetch parent[nodes[%i + 32]]
                                             the same as before

A branch on what a miss brings keeps the CPU from running far enough ahead by itself.
"""

import functools
from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.ir.types import BOOL, GLOBAL, I64, U64
from offload_compiler.passes.rewrite import Rewriter
from offload_host.plan.lanes import speculating
from offload_host.plan.variant import Schedule

_DISTANCE = 32
_MOST_PREFETCHES = 6


class Foresight:
    """Finds the gathers whose first address follows from the position and from runs of elements."""

    def __init__(self, kernel: ir.Kernel) -> None:
        self._lanes, self._params = speculating(kernel), kernel.function.params
        self.firsts: dict[ir.Value, ir.Value] = {}
        """What loops start with."""
        for loop in self._lanes.loops:
            self.firsts.update(zip(loop.params, loop.inits, strict=True))
            self.firsts |= {loop.counter: loop.start} if isinstance(loop, ir.For) else {}
        self._is_known = functools.cache(self._find_if_known)
        self._reads = functools.cache(self._find_if_it_reads)
        found = (op for op in ir.operations([kernel.function.body]) if self._is_gather(op))
        by_address = {tuple(op.args[: 2 + op.access.rank]): op for op in found}
        self.gathers = [] if kernel.grid.group else [*by_address.values()][:_MOST_PREFETCHES]

    def _is_gather(self, op: ir.Op) -> bool:
        if op.name not in ("load", "store", "atomic") or op.args[0].type is not GLOBAL:
            return False
        place = op.args[: 2 + 3 * op.access.rank]
        return all(map(self._is_known, place)) and any(map(self._reads, place))

    def _find_if_known(self, value: ir.Value) -> bool:
        if isinstance(value, ir.Const) or value in self._params:
            return True
        if (op := value.source) is None:
            return value in self.firsts and self._is_known(self.firsts[value])
        if op.name == "load":  # it is read early, so its own extents must be all that guards it
            is_direct = op.args[0] in self._params and isinstance(op.args[1], ir.Const)
            return is_direct and not any(map(self._reads, op.args)) and self._are_known(op)
        return op.name in ir.PURE and op.name not in ("assume", "storage") and self._are_known(op)

    def _are_known(self, op: ir.Op) -> bool:
        return all(map(self._is_known, op.args))

    def _find_if_it_reads(self, value: ir.Value) -> bool:
        if (op := value.source) is None:
            return value in self.firsts and self._reads(self.firsts[value])
        is_read = op.name == "load" and not self._lanes.is_uniform(value)
        return is_read or any(map(self._reads, op.args))


def look_ahead(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    is_wanted = schedule.looks_ahead and schedule.lanes == 1
    if not is_wanted or not (foresight := Foresight(kernel)).gathers:
        return kernel
    return _Prefetcher(kernel, foresight).kernel(kernel)


class _Prefetcher(Rewriter):
    def __init__(self, kernel: ir.Kernel, foresight: Foresight) -> None:
        super().__init__()
        self._kernel, self._foresight = kernel, foresight
        self._later = functools.cache(self._compute_later)
        self._skipped: ir.Block | None = None

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        if statements is self._kernel.function.body.body:
            b = self.builder
            with b.block() as self._skipped:
                for gather in self._foresight.gathers:
                    at = ir.Address.of(gather)
                    offset = b.cast(self._later(at.offset), I64)
                    for axis in zip(at.indices, at.strides, strict=True):
                        index, stride = (b.cast(self._later(value), I64) for value in axis)
                        offset = b.op("add", offset, b.op("mul", index, stride))
                    b.emit("prefetch", [self._later(at.base), offset])
                b.jump(self._skipped)
        super().statements(statements)

    def _compute_later(self, value: ir.Value) -> ir.Value:
        b = self.builder
        if (op := value.source) is None:
            first = self._foresight.firsts.get(value)
            return value if first is None else self._later(first)
        args = [self._later(arg) for arg in op.args]
        if op.name == "load":
            at, rank = ir.Address.of(op), op.access.rank
            for axis in zip(at.indices, at.extents, strict=True):
                index, extent = (b.cast(self._later(each), U64) for each in axis)
                assert self._skipped is not None
                b.jump(self._skipped, when=b.op("ge", index, extent, type=BOOL))
            access = ir.Access(op.element, rank, None, proven=frozenset(range(rank)))
            return b.emit("load", args, [value.type], access)[0]
        same = b.op(op.name, *args, type=value.type, info=op.info)
        is_moved = op.name == "global_id" and op.info == self._kernel.grid.rank - 1
        return b.op("add", same, ir.Const(same.type, _DISTANCE)) if is_moved else same
