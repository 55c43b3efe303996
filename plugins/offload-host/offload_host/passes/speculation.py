"""Make a version for the common case: all lanes are on, and they agree on guards such as `i < n`.

    %1: bool = ge %i, %n              speculate
    leave block0() if %1              require_below %i, %size
                                      %1: bool = ge %i, %n
                                      leave block0() if %1

There `%1` is uniform, by a guess that `plan/lanes.py` makes. Where a guess or a `require` fails,
nothing has had an effect yet, and the vector starts again in the general version.
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.ir.types import I64
from offload_compiler.passes.rewrite import Rewriter
from offload_host.plan.lanes import speculating
from offload_host.plan.variant import Form


def speculate(kernel: ir.Kernel, form: Form) -> ir.Kernel:
    """Only where a second version is worth its time to compile."""
    lanes = speculating(kernel)
    gains = lanes.guesses or not (form.is_always_full(kernel) or lanes.diverges_in_loops)
    return as_speculative(kernel) if gains else kernel


def as_speculative(kernel: ir.Kernel) -> ir.Kernel:
    return _Marker(kernel).kernel(kernel)


class _Marker(Rewriter):
    def __init__(self, kernel: ir.Kernel) -> None:
        super().__init__()
        self._kernel = kernel

    def statements(self, statements: Sequence[ir.Statement]) -> None:
        builder, grid = self.builder, self._kernel.grid
        if statements is self._kernel.function.body.body:
            builder.emit("speculate", [])
            if grid.group is None:  # the vector must lie within the launch
                names = ("global_id", "global_size")
                builder.emit(
                    "require_below", [builder.op(n, type=I64, info=grid.rank - 1) for n in names]
                )
        super().statements(statements)
