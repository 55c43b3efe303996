"""The versions of a phase's code, from the most hopeful to the careful one that each falls into."""

from offload_compiler import ir
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand, constants
from offload_compiler.llvm.scalar import index
from offload_host.codegen.hoisting import hoist_checks
from offload_host.codegen.lanes import Lanes
from offload_host.codegen.stacking import stack_rows
from offload_host.codegen.sweep import sweep_ranges
from offload_host.codegen.vector import VectorLowering
from offload_host.codegen.window import check_by_window
from offload_host.codegen.work_item import Position, WorkItemLowering
from offload_host.codegen.workspace import Workspace

_VECTORS_WORTH_A_WINDOW = 4


def run_stack(
    workspace: Workspace,
    kernel: ir.Kernel,
    position: Position,
    left: Operand | None,
    height: int,
    rows_left: Operand,
) -> None:
    """A vector in each of `height` rows.

    `left`: the work-items from here to the row's end, unless the vector is sure to be full.
    """
    if height == 1:
        _run_vector(workspace, kernel, position, left)
        return
    b, apart, done = workspace.b, workspace.b.label(), workspace.b.label()
    b.branch_if(b.compare("slt", rows_left, height), apart, likely=False)
    _hope(workspace, stack_rows(kernel, height), position, left, done, apart)
    with b.counting(index(0), b.intrinsic("umin", rows_left, index(height))) as row:
        _run_vector(workspace, kernel, _lowered_by(workspace, position, row), left)
    b.start(done)


def run_work_item(workspace: Workspace, kernel: ir.Kernel, position: Position) -> None:
    kernel = hoist_checks(kernel) if workspace.is_main else kernel
    WorkItemLowering(workspace, kernel, position).lower(workspace.params)


def _lowered_by(workspace: Workspace, position: Position, rows: Operand) -> Position:
    b, global_id, local_id = workspace.b, list(position.global_id), list(position.local_id)
    global_id[-2] = b.binary("add", global_id[-2], rows)
    if not local_id:
        return position._replace(global_id=global_id)
    local_id[-2] = b.binary("add", local_id[-2], rows)
    in_group = b.binary("add", position.in_group, b.binary("mul", rows, workspace.group[-1]))
    return position._replace(global_id=global_id, local_id=local_id, in_group=in_group)


def _run_vector(
    workspace: Workspace, kernel: ir.Kernel, position: Position, left: Operand | None
) -> None:
    b, lanes = workspace.b, workspace.lanes
    if lanes == 1:
        run_work_item(workspace, kernel, position)
        return
    done, mask = b.label(), None
    if _gains_from_hope(kernel, is_full=left is None):
        _hope(workspace, kernel, position, left, done, b.label())
    if left is not None:
        count = b.resize(b.intrinsic("umin", left, index(lanes)), llvm.I32)
        mask = b.compare("slt", constants(llvm.I32, range(lanes)), b.splat(count, lanes))
    kernel = kernel._replace(function=sweep_ranges(kernel, lanes))
    VectorLowering(workspace, kernel, position, mask).lower(workspace.params)
    b.start(done)


def _hope(
    workspace: Workspace,
    kernel: ir.Kernel,
    position: Position,
    left: Operand | None,
    done: str,
    restart: str,
) -> None:
    """Goes to `done`, or else on from `restart`."""
    b = workspace.b
    group = kernel.grid.group
    if left is not None and group:
        b.branch_if(b.compare("slt", left, workspace.lanes), restart, likely=False)
    if not group or not 0 < group[-1] < _VECTORS_WORTH_A_WINDOW * workspace.lanes:
        kernel = check_by_window(kernel)
    kernel = hoist_checks(kernel, Lanes(kernel, hopeful=True).may_restart)
    kernel = kernel._replace(function=sweep_ranges(kernel, workspace.lanes))
    VectorLowering(workspace, kernel, position, None, restart).lower(workspace.params)
    b.branch(done)
    b.start(restart)


def _gains_from_hope(kernel: ir.Kernel, *, is_full: bool) -> bool:
    """Whether a second copy is worth its time to compile."""
    lanes = Lanes(kernel, hopeful=True)
    return bool(lanes.guesses) or not (is_full or lanes.diverges_in_loops)
