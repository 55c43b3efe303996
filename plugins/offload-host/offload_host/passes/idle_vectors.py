"""Make a speculative version for the vectors in which no lane enters the first loops.

    for %i: int64 from %me to %n step 256:          speculate
      leave block1() if done                        %1: bool = ge %me, %n
      ...                                           require %1

Where a group strides over less work than it has work-items, most of its vectors are such, and a
phase that otherwise runs lane by lane passes them at once.
"""

from collections.abc import Sequence

from offload_compiler import ir
from offload_compiler.ir.types import BOOL
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.rewrite import Rewriter
from offload_host.passes.speculation import as_speculative
from offload_host.plan.lanes import speculating
from offload_host.plan.variant import Schedule


def skip_idle_vectors(kernel: ir.Kernel, schedule: Schedule) -> ir.Kernel:
    lanes = speculating(kernel)
    early = {loop for loop in lanes.loops if isinstance(loop, ir.For) and loop in lanes.may_restart}
    if not early:
        return kernel
    return remove_dead_code(as_speculative(_Skipper(early).kernel(kernel), schedule))


class _Skipper(Rewriter):
    def __init__(self, early: set[ir.For]) -> None:
        super().__init__()
        self._early = early

    def loop(self, loop: ir.Loop, inits: Sequence[ir.Value]) -> None:
        if not (isinstance(loop, ir.For) and loop in self._early):
            super().loop(loop, inits)
            return
        start, stop = self.value(loop.start), self.value(loop.stop)
        is_empty = self.builder.op("ge" if loop.step > 0 else "le", start, stop, type=BOOL)
        self.builder.emit("require", [is_empty])
        self.define(ir.outputs(loop), [start, ir.Const(BOOL, True), *inits])
        self.statements(loop.header)
