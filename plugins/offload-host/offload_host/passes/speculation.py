"""Make a version for the common case: all lanes are on, and they agree on guards such as `i < n`.

    %1: bool = ge %i, %n              speculate
    leave block0() if %1              require_below %i, %size
                                      %1: bool = ge %i, %n
                                      leave block0() if %1

There `%1` is uniform, by a guess that `plan/lanes.py` makes. Where a guess or a `require` fails,
nothing has had an effect yet, and the vector starts again in the general version. So does a
work-item in scalar code, which then needs no path that wraps an index or reports it.
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.ir.types import BOOL, GLOBAL, I64
from offload_compiler.passes.rewrite import Rewriter
from offload_host.plan.lanes import Lanes, speculating
from offload_host.plan.variant import Schedule


def speculate(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    """Only where a second version is worth its time to compile."""
    if schedule.lanes == 1:
        gains = any(op.name in ir.ACCESSES for op in ir.operations([kernel.function.body]))
    else:
        lanes = speculating(kernel)
        is_masked_anyway = lanes.diverges_in_loops and not _gathers_in_loops(lanes)
        gains = bool(lanes.guesses) or not (schedule.is_always_full(kernel) or is_masked_anyway)
    return as_speculative(kernel, schedule) if gains else kernel


def _gathers_in_loops(lanes: Lanes) -> bool:
    """In the innermost, where checking them once ahead pays."""
    inner = [loop for loop in lanes.loops if not any(ir.loops(loop.body))]
    accesses = (op for op in ir.operations(inner) if op.name in ("load", "store"))
    return any(op.args[0].type is GLOBAL and not lanes.is_contiguous(op) for op in accesses)


def as_speculative(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    return _Marker(kernel, schedule).kernel(kernel)


def requiring(kernel: ir.Kernel, fact: str) -> ir.Kernel:
    """A speculative version that also needs this to be true of the launch."""

    class Requirer(Rewriter):
        def op(self, op: ir.Op) -> None:
            super().op(op)
            if op.name == "speculate":
                self.builder.emit("require", [self.builder.op(fact, type=BOOL)])

    return Requirer().kernel(kernel)


class _Marker(Rewriter):
    def __init__(self, kernel: ir.Kernel, schedule: Schedule) -> None:
        super().__init__()
        self._kernel, self._form = kernel, schedule

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        builder, grid = self.builder, self._kernel.grid
        if statements is self._kernel.function.body.body:
            builder.emit("speculate", [])
            if grid.group is None and self._form.lanes > 1:  # the vector must lie within the launch
                names = ("global_id", "global_size")
                builder.emit(
                    "require_below", [builder.op(n, type=I64, info=grid.rank - 1) for n in names]
                )
        super().statements(statements)
