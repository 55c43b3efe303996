"""The passes that follow the shared ones on a GPU."""

from typing import NamedTuple

from offload_compiler import ir
from offload_compiler.gpu.calls import with_helpers
from offload_compiler.gpu.dialect import Dialect
from offload_compiler.gpu.memory import Memory, assume_of_memory
from offload_compiler.gpu.passes.launch_checks import check_at_launch
from offload_compiler.gpu.passes.launch_constants import hoist_launch_constants
from offload_compiler.gpu.passes.loop_versioning import version_loops
from offload_compiler.gpu.prologue import Prologue
from offload_compiler.passes.manager import Pass, check_names, run_passes
from offload_compiler.pipeline import FOR_GPUS, Analysis

PASSES: tuple[Pass[Prologue], ...] = (
    Pass("gpu.launch-checks", check_at_launch),
    Pass("gpu.launch-constants", hoist_launch_constants),
    Pass("gpu.loop-versioning", version_loops),
)


class Prepared(NamedTuple):
    kernel: ir.Kernel
    prologue: Prologue
    memory: Memory


def prepare(analysis: Analysis, dialect: Dialect) -> Prepared:
    check_names("gpu", PASSES)
    kernel = with_helpers(analysis) if dialect.keeps_calls else analysis.kernel
    prologue = Prologue(kernel, analysis.waived)
    memory = assume_of_memory(analysis.kernel, dialect, prologue)
    return Prepared(run_passes(FOR_GPUS, run_passes(PASSES, kernel, prologue)), prologue, memory)
