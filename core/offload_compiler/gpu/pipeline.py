"""The passes that follow the shared ones on a GPU."""

from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from offload_compiler import ir
from offload_compiler.gpu.calls import with_helpers
from offload_compiler.gpu.lowering.atomics import Atomics
from offload_compiler.gpu.lowering.collectives import Collectives
from offload_compiler.gpu.lowering.containment import lower_faults
from offload_compiler.gpu.lowering.convergence import Convergence
from offload_compiler.gpu.lowering.index_checks import IndexChecks
from offload_compiler.gpu.lowering.locks import Locks
from offload_compiler.gpu.lowering.neighbouring_checks import NeighbouringChecks
from offload_compiler.gpu.lowering.positions import Positions
from offload_compiler.gpu.lowering.reports import Reports
from offload_compiler.gpu.memory import Memory, assume_of_memory
from offload_compiler.gpu.passes.arena import use_device_arena
from offload_compiler.gpu.passes.axis_order import order_axes
from offload_compiler.gpu.passes.launch_checks import check_at_launch
from offload_compiler.gpu.passes.launch_constants import hoist_launch_constants
from offload_compiler.gpu.passes.loop_versioning import version_loops
from offload_compiler.gpu.printing.arithmetic import Arithmetic
from offload_compiler.gpu.printing.traits import PrinterTraits
from offload_compiler.gpu.printing.words import Words
from offload_compiler.gpu.prologue import EVERY_PREMISE, Prologue
from offload_compiler.gpu.traits import Traits
from offload_compiler.passes.dead_code import remove_dead_code
from offload_compiler.passes.manager import Pass, check_names, run_passes
from offload_compiler.pipeline import FOR_GPUS, Analysis

PASSES: tuple[Pass[Prologue], ...] = (
    Pass("gpu.axis-order", order_axes),
    Pass("gpu.arena", use_device_arena, is_required=True),
    Pass("gpu.launch-checks", check_at_launch),
    Pass("gpu.launch-constants", hoist_launch_constants),
    Pass("gpu.loop-versioning", version_loops),
)
LOWERINGS: tuple[Pass[Traits], ...] = (
    Pass("gpu.index-checks", IndexChecks.run, is_required=True),
    Pass("gpu.neighbouring-checks", NeighbouringChecks.run),
    Pass("gpu.faults", lower_faults, is_required=True),
    Pass("gpu.convergence", Convergence.run, is_required=True),
    Pass("gpu.collectives", Collectives.run, is_required=True),
    Pass("gpu.locks", Locks.run, is_required=True),
    Pass("gpu.atomics", Atomics.run, is_required=True),
    Pass("gpu.reports", Reports.run, is_required=True),
    Pass("gpu.positions", Positions.run, is_required=True),
)
"""After these, an emitter of LLVM IR only prints."""
FOR_PRINTERS: tuple[Pass[PrinterTraits], ...] = (
    Pass("gpu.words", Words.run, is_required=True),
    Pass("gpu.arithmetic", Arithmetic.run, is_required=True),
)
"""And after these, any other."""


class Prepared(NamedTuple):
    kernel: ir.Kernel
    prologue: Prologue
    memory: Memory


def prepare(analysis: Analysis, traits: Traits) -> Prepared:
    check_names("gpu", [*PASSES, *LOWERINGS, *FOR_PRINTERS])
    kernel = with_helpers(analysis) if traits.keeps_calls else analysis.kernel
    prologue = Prologue(kernel, analysis.waived, analysis.kernel)
    memory = assume_of_memory(analysis.kernel, traits, prologue)
    return Prepared(run_passes(FOR_GPUS, run_passes(PASSES, kernel, prologue)), prologue, memory)


def each_version(
    kernels: Mapping[str, Analysis],
    traits: Traits,
    add: Callable[[str, Prepared], dict[str, Any]],
    *,
    is_whole: bool,
) -> dict[str, dict[str, Any]]:
    """The facts that `add` gives for each symbol.

    `is_whole`: nothing can be compiled later, so each kernel gets a version with no premise.
    """
    facts = {}
    for name, analysis in kernels.items():
        own = facts[name] = add(name, prepare(analysis, traits))
        if is_whole and own.get("premises"):
            plain = prepare(analysis._replace(waived=frozenset({EVERY_PREMISE})), traits)
            general = add(symbol := f"{name}__general", plain)
            own["general"] = {"symbol": symbol, "prologue": [], "premises": {}} | general
            own["needs"] = sorted({*own["needs"], *general["needs"]})
    return facts


def lower(kernel: ir.Kernel, traits: Traits) -> ir.Kernel:
    # A load that was kept only for its check goes now, since its array may not be passed.
    return remove_dead_code(run_passes(LOWERINGS, kernel, traits))
