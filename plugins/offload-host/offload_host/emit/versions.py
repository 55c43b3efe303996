"""The versions of a phase, from the most speculative to the general one that each falls into."""

from offload_compiler import ir
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand, constants
from offload_compiler.llvm.scalar import index
from offload_host.emit.frame import Frame
from offload_host.emit.vector import VectorLowering
from offload_host.emit.work_item import Position, WorkItemLowering
from offload_host.plan.variant import Phase


def emit_phase(
    frame: Frame, phase: Phase, position: Position, left: Operand | None, rows_left: Operand
) -> None:
    """For a vector in each of the phase's rows.

    `left`: the work-items from here to the row's end, unless the vector is sure to be full.
    """
    if phase.is_for_leader or frame.form.lanes == 1:
        WorkItemLowering(frame, phase.general, position).lower(frame.params)
        return
    if phase.jammed is None:
        _one_vector(frame, phase, position, left)
        return
    b, apart, done = frame.b, frame.b.label(), frame.b.label()
    b.branch_if(b.compare("slt", rows_left, phase.rows), apart, likely=False)
    _speculate(frame, phase.jammed, position, left, done, apart)
    with b.counting(index(0), b.intrinsic("umin", rows_left, index(phase.rows))) as row:
        _one_vector(frame, phase, _lowered_by(frame, position, row), left)
    b.start(done)


def _lowered_by(frame: Frame, position: Position, rows: Operand) -> Position:
    b, global_id, local_id = frame.b, list(position.global_id), list(position.local_id)
    global_id[-2] = b.binary("add", global_id[-2], rows)
    if not local_id:
        return position._replace(global_id=global_id)
    local_id[-2] = b.binary("add", local_id[-2], rows)
    in_group = b.binary("add", position.in_group, b.binary("mul", rows, frame.group[-1]))
    return position._replace(global_id=global_id, local_id=local_id, in_group=in_group)


def _one_vector(frame: Frame, phase: Phase, position: Position, left: Operand | None) -> None:
    b, lanes = frame.b, frame.form.lanes
    done, mask = b.label(), None
    if phase.speculative is not None:
        _speculate(frame, phase.speculative, position, left, done, b.label())
    if left is not None:
        count = b.resize(b.intrinsic("umin", left, index(lanes)), llvm.I32)
        mask = b.compare("slt", constants(llvm.I32, range(lanes)), b.splat(count, lanes))
    VectorLowering(frame, phase.general, position, mask).lower()
    b.start(done)


def _speculate(
    frame: Frame,
    kernel: ir.Kernel,
    position: Position,
    left: Operand | None,
    done: str,
    restart: str,
) -> None:
    """Goes to `done`, or else on from `restart`."""
    b = frame.b
    if left is not None and frame.grid.group:
        b.branch_if(b.compare("slt", left, frame.form.lanes), restart, likely=False)
    VectorLowering(frame, kernel, position, None, restart).lower()
    b.branch(done)
    b.start(restart)
