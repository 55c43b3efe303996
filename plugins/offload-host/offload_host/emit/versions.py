"""The versions of a phase, from the most speculative to the general one that each falls into."""

from offload_compiler import ir
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand, constants
from offload_compiler.llvm.scalar import index
from offload_host.emit.frame import Frame
from offload_host.emit.rounds import scalar_lowering
from offload_host.emit.vector import lower_vector
from offload_host.emit.work_item import Position
from offload_host.plan.strategy import is_large
from offload_host.plan.variant import Phase


def emit_phase(
    frame: Frame, phase: Phase, position: Position, left: Operand | None, rows_left: Operand
) -> None:
    """For a vector in each of the phase's rows.

    `left`: the work-items from here to the row's end, unless the vector is sure to be full.
    """
    if phase.is_for_leader:
        _one_work_item(frame, phase, position)
        return
    if phase.jammed is None:
        _one_vector(frame, phase, position, left)
        if phase.resumed is not None:
            with frame.queue.after_a_unit() as mask:
                lower_vector(frame, phase.resumed, position, mask)
        return
    b, apart, done = frame.b, frame.b.label(), frame.b.label()
    b.branch_if(b.compare("slt", rows_left, phase.rows), apart, likely=False)
    _speculate(frame, phase.jammed, position, left, done, apart)
    with b.counting(index(0), b.intrinsic("umin", rows_left, index(phase.rows))) as row:
        _one_vector(frame, phase, _moved(frame, position, -2, row), left)
    b.start(done)


def _moved(frame: Frame, position: Position, axis: int, distance: Operand) -> Position:
    """`axis` is -1 or -2."""
    b, global_id, local_id = frame.b, list(position.global_id), list(position.local_id)
    global_id[axis] = b.binary("add", global_id[axis], distance)
    if not local_id:
        return position._replace(global_id=global_id)
    local_id[axis] = b.binary("add", local_id[axis], distance)
    passed = distance if axis == -1 else b.binary("mul", distance, frame.group[-1])
    in_group = b.binary("add", position.in_group, passed)
    return position._replace(global_id=global_id, local_id=local_id, in_group=in_group)


def _one_work_item(
    frame: Frame, phase: Phase, position: Position, lane: Operand | None = None
) -> None:
    if is_large(phase.general):  # LLVM would relate each check to the loop, in quadratic time
        position = position._replace(
            global_id=[_opaque(frame.b, number) for number in position.global_id],
            local_id=[_opaque(frame.b, number) for number in position.local_id],
        )
    b, done = frame.b, frame.b.label()

    def lower(version: ir.Kernel, restart: str = "") -> None:
        lowering = scalar_lowering(frame, version, position, restart)
        lowering.lane = lane
        lowering.lower(frame.params)

    if phase.scalar_speculative is not None:
        lower(phase.scalar_speculative, restart := b.label())
        b.branch(done)
        b.start(restart)
    lower(phase.general)
    b.start(done)


def _opaque(b: llvm.Builder, value: Operand) -> Operand:
    """The same value, of which LLVM knows nothing."""
    b.set(variable := b.variable(value.type), value)
    return b.reload(variable.type, variable.address)


def _one_vector(frame: Frame, phase: Phase, position: Position, left: Operand | None) -> None:
    b, lanes = frame.b, frame.schedule.lanes
    if lanes == 1:
        _one_work_item(frame, phase, position)
        return
    done = b.label()
    if phase.speculative is not None:
        _speculate(frame, phase.speculative, position, left, done, b.label())
    if phase.speculative and left and frame.schedule.ends == "masked" and not frame.grid.group:
        b.branch_if(b.compare("sge", left, lanes), general := b.label())
        behind = b.binary("sub", left, lanes)
        is_new = b.invert(_first_lanes(frame, b.binary("sub", index(0), behind)))
        lower_vector(frame, phase.speculative, _moved(frame, position, -1, behind), is_new, general)
        b.branch(done)
        b.start(general)
    if phase.is_lane_by_lane:
        count = index(lanes) if left is None else b.intrinsic("umin", left, index(lanes))
        with b.counting(index(0), count) as lane:
            _one_work_item(frame, phase, _moved(frame, position, -1, lane), lane)
        b.start(done)
        return
    lower_vector(frame, phase.general, position, left and _first_lanes(frame, left))
    b.start(done)


def _first_lanes(frame: Frame, most: Operand) -> Operand:
    b, lanes = frame.b, frame.schedule.lanes
    count = b.resize(b.intrinsic("umin", most, index(lanes)), llvm.I32)
    return b.compare("slt", constants(llvm.I32, range(lanes)), b.splat(count, lanes))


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
        b.branch_if(b.compare("slt", left, frame.schedule.lanes), restart, likely=False)
    if frame.schedule.lanes == 1:
        scalar_lowering(frame, kernel, position, restart).lower(frame.params)
    else:
        lower_vector(frame, kernel, position, None, restart)
    b.branch(done)
    b.start(restart)
