"""The loops of a variant: over its units, over a group's phases, and over vectors."""

from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from offload_compiler import ir
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand
from offload_compiler.llvm.scalar import index
from offload_host import abi
from offload_host.emit import polling
from offload_host.emit.arena import own_arena
from offload_host.emit.chunks import unit_counts, units_along
from offload_host.emit.collectives import lower_collective
from offload_host.emit.copies import own_copies
from offload_host.emit.frame import Frame
from offload_host.emit.queue import Queue
from offload_host.emit.versions import emit_phase
from offload_host.emit.work_item import Position
from offload_host.plan.variant import Phase, Variant

_FINISHED = 0


def emit_variant(frame: Frame, variant: Variant) -> None:
    b, group = frame.b, frame.grid.group
    polling.start_counting(frame)
    with own_arena(frame, variant.kernel), own_copies(frame, variant.kernel, variant.atomics):
        if group is None:
            _over_work_items(frame, *variant.phases)
        else:
            _over_groups(frame, variant.phases, group)
        frame.leave(abi.DONE)
        b.start(frame.exit)
    if frame.needs_fence:
        b.call("llvm.x86.sse.sfence", llvm.VOID, [])
    b.finish(b.get(frame.status))


@contextmanager
def _rows(
    b: llvm.Builder, begin: Operand, end: Operand, counts: Sequence[Operand]
) -> Iterator[tuple[list[Operand], Operand, Operand]]:
    """For each row of units in the chunk: its place on the leading axes, and its first and end."""
    if len(counts) == 1:
        yield [], begin, end
        return
    first_row = b.binary("udiv", begin, counts[-1])
    with b.counting(first_row, units_along(b, end, counts[-1])) as row:
        leading = [row]
        for count in reversed(counts[1:-1]):
            leading[:1] = [b.binary(name, leading[0], count) for name in ("udiv", "urem")]
        before = b.binary("mul", row, counts[-1])
        first = b.intrinsic("usub.sat", begin, before)
        yield leading, first, b.intrinsic("umin", b.binary("sub", end, before), counts[-1])


def _over_work_items(frame: Frame, phase: Phase) -> None:
    b, lanes, shape = frame.b, frame.schedule.lanes, frame.shape[-frame.grid.rank :]
    counts = unit_counts(frame)
    chunk, height = [frame.begin, frame.end], phase.rows
    if height > 1 and frame.schedule.in_tiles and len(shape) == 2:
        top, bottom = (b.binary("udiv", unit, counts[-1]) for unit in chunk)
        with b.counting(top, bottom, height) as row:
            _along_row(frame, phase, [row], (index(0), counts[-1]), b.binary("sub", bottom, row))
        return
    if height > 1:  # the chunk's share of the units becomes the same share of the jammed rows
        counts[-2] = units_along(b, shape[-2], index(height))
        chunk = [_scaled(b, unit, counts[-2], shape[-2]) for unit in chunk]
    across, width = counts[-1], index(frame.schedule.panel // lanes)
    if frame.schedule.panel:  # and the same share of the panels, the last of which may be narrower
        panels = units_along(b, across, width)
        chunk = [_scaled(b, unit, b.binary("mul", panels, width), across) for unit in chunk]
        counts[-2:] = panels, counts[-2], width
    if phase.resumed is not None:
        frame.queue = Queue(b, lanes, b.binary("sub", frame.end, frame.begin))
    with _rows(b, chunk[0], chunk[1], counts) as (leading, first, end):
        if frame.schedule.panel:
            start = b.binary("mul", leading.pop(-2), width)
            first, end = (
                b.intrinsic("umin", b.binary("add", start, n), across) for n in (first, end)
            )
        if height > 1:
            leading[-1] = b.binary("mul", leading[-1], height)
        rows_left = b.binary("sub", shape[-2], leading[-1]) if leading else index(1)
        _along_row(frame, phase, leading, (first, end), rows_left)


def _along_row(
    frame: Frame, phase: Phase, leading: list[Operand], units: Sequence[Operand], rows_left: Operand
) -> None:
    b, lanes, shape = frame.b, frame.schedule.lanes, frame.shape[-frame.grid.rank :]
    with b.counting(b.binary("mul", units[0], lanes), b.binary("mul", units[1], lanes), lanes) as x:
        if phase.overlaps:
            x = b.intrinsic("umin", x, _start_of_last_vector(frame))
        position, left = Position([*leading, x], shape), b.binary("sub", shape[-1], x)
        emit_phase(frame, phase, position, left, rows_left)


def _start_of_last_vector(frame: Frame) -> Operand:
    """If it is to be full. In a row shorter than a vector that is negative, and so no limit."""
    b = frame.b
    start = b.binary("sub", frame.shape[-1], frame.schedule.lanes)
    return b.select(frame.are_disjoint, start, index(-1))


def _scaled(b: llvm.Builder, value: Operand, times: Operand, over: Operand) -> Operand:
    """Rounded down, with no overflow on the way."""
    whole, rest = (b.binary("mul", b.binary(name, value, over), times) for name in ("udiv", "urem"))
    return b.binary("add", whole, b.binary("udiv", rest, over))


def _over_groups(frame: Frame, phases: Sequence[Phase], group: tuple[int, ...]) -> None:
    b = frame.b
    rows = _rows(b, frame.begin, frame.end, unit_counts(frame))
    with rows as (leading, first, end), b.counting(first, end) as last:
        labels, finished = [b.label() for _ in phases], b.label()
        for phase, label in zip(phases, labels, strict=True):
            b.start(label)
            if phase.poll_cost and phase is not phases[0]:
                polling.spend(frame, phase.poll_cost * frame.scratch.group_size)
            if phase.collective is not None:
                lower_collective(frame, phase.collective)
            b.set(frame.next_phase, _FINISHED)
            _run_group(frame, phase, group, [*leading, last])
            operations = list(ir.operations([phase.general.function.body]))
            for slot in {
                op.slot: None for op in operations if op.name == "save" and op.slot.is_uniform
            }:
                variables = frame.scratch.uniform(slot)
                b.set(variables.current, b.get(variables.following))
            for following in sorted({op.number for op in operations if op.name == "go_on"}):
                b.branch_if(b.compare("eq", b.get(frame.next_phase), following), labels[following])
            b.branch(finished)
        b.start(finished)


def _run_group(
    frame: Frame, phase: Phase, group: tuple[int, ...], group_id: Sequence[Operand]
) -> None:
    b, lanes, sizes = frame.b, frame.schedule.lanes, frame.group
    is_led, height = phase.is_for_leader, phase.rows
    steps = [1, height, lanes][-len(group) :]
    with ExitStack() as loops:
        local_id = [
            index(0)
            if is_led or 0 < fixed <= step
            else loops.enter_context(b.counting(index(0), size, step))
            for fixed, size, step in zip(group, sizes, steps, strict=True)
        ]
        global_id, in_group, private_set = [], index(0), index(0)
        for which, local, size, step in zip(group_id, local_id, sizes, steps, strict=True):
            global_id.append(b.binary("add", b.binary("mul", which, size), local))
            in_group = b.binary("add", b.binary("mul", in_group, size), local)
            if frame.scratch.private_sets > 1:
                earlier = b.binary("mul", private_set, units_along(b, size, index(step)))
                private_set = b.binary("add", earlier, b.binary("udiv", local, step))
        shape = frame.shape[-len(group) :]
        position = Position(global_id, shape, local_id, group_id, in_group, private_set)
        is_full = frame.schedule.is_always_full(phase.general)
        left = None if is_full else b.binary("sub", sizes[-1], local_id[-1])
        emit_phase(frame, phase, position, left, index(height))
