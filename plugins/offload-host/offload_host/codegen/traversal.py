"""The loops of a variant: over its units, over a group's phases, and over vectors."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from offload_compiler import ir
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm.builder import Operand
from offload_compiler.llvm.scalar import index
from offload_host import abi
from offload_host.codegen import polling
from offload_host.codegen.collectives import lower_collective
from offload_host.codegen.copies import own_copies
from offload_host.codegen.leaders import is_for_leader
from offload_host.codegen.phases import split_at_barriers
from offload_host.codegen.profile import Profile
from offload_host.codegen.stacking import rows_to_stack
from offload_host.codegen.streaming import streamed_arrays
from offload_host.codegen.versions import run_stack, run_work_item
from offload_host.codegen.work_item import Position
from offload_host.codegen.workspace import Workspace

_FINISHED = 0


def lower_variant(workspace: Workspace, kernel: ir.Kernel, work: Profile) -> None:
    b, workspace.streamed = workspace.b, streamed_arrays(kernel)
    polling.start_counting(workspace)
    with own_copies(workspace, kernel, work.by_lane):
        if kernel.grid.group is None:
            _over_work_items(workspace, kernel)
        else:
            _over_groups(workspace, kernel, kernel.grid.group)
        workspace.leave(abi.DONE)
        b.start(workspace.exit)
    if workspace.needs_fence:
        b.call("llvm.x86.sse.sfence", llvm.VOID, [])
    b.finish(b.get(workspace.status))


def _units_along(b: llvm.Builder, extent: Operand, size: Operand) -> Operand:
    return b.binary("udiv", b.binary("add", extent, b.binary("sub", size, 1)), size)


@contextmanager
def _rows(
    b: llvm.Builder, begin: Operand, end: Operand, counts: Sequence[Operand]
) -> Iterator[tuple[list[Operand], Operand, Operand]]:
    """For each row of units in the chunk: its place on the leading axes, and its first and end."""
    if len(counts) == 1:
        yield [], begin, end
        return
    first_row = b.binary("udiv", begin, counts[-1])
    with b.counting(first_row, _units_along(b, end, counts[-1])) as row:
        leading = [row]
        if len(counts) == 3:
            leading = [b.binary("udiv", row, counts[1]), b.binary("urem", row, counts[1])]
        before = b.binary("mul", row, counts[-1])
        first = b.intrinsic("usub.sat", begin, before)
        yield leading, first, b.intrinsic("umin", b.binary("sub", end, before), counts[-1])


def _over_work_items(workspace: Workspace, kernel: ir.Kernel) -> None:
    b, lanes, shape = workspace.b, workspace.lanes, workspace.shape[-kernel.grid.rank :]
    counts = [*shape[:-1], _units_along(b, shape[-1], index(lanes))]
    chunk, height = [workspace.begin, workspace.end], _height(workspace, kernel)
    if height > 1:  # the chunk's share of the units becomes the same share of the stacks
        counts[-2] = _units_along(b, shape[-2], index(height))
        chunk = [_scaled(b, unit, counts[-2], shape[-2]) for unit in chunk]
    with _rows(b, chunk[0], chunk[1], counts) as (leading, first, end):
        if height > 1:
            leading[-1] = b.binary("mul", leading[-1], height)
        with b.counting(b.binary("mul", first, lanes), b.binary("mul", end, lanes), lanes) as x:
            position, left = Position([*leading, x], shape), b.binary("sub", shape[-1], x)
            rows_left = b.binary("sub", shape[-2], leading[-1]) if leading else index(1)
            run_stack(workspace, kernel, position, left, height, rows_left)


def _height(workspace: Workspace, kernel: ir.Kernel) -> int:
    return rows_to_stack(kernel, workspace.lanes, workspace.level.vector_bits)


def _scaled(b: llvm.Builder, value: Operand, times: Operand, over: Operand) -> Operand:
    """Rounded down, with no overflow on the way."""
    whole, rest = (b.binary("mul", b.binary(name, value, over), times) for name in ("udiv", "urem"))
    return b.binary("add", whole, b.binary("udiv", rest, over))


def _over_groups(workspace: Workspace, kernel: ir.Kernel, group: tuple[int, ...]) -> None:
    b, shape = workspace.b, workspace.shape[-len(group) :]
    phases = split_at_barriers(kernel)
    has_loops = any(isinstance(statement, ir.Loop) for statement in ir.walk([kernel.function.body]))
    if len(phases) > 1:
        workspace.private_sets = math.prod(group[:-1]) * -(-group[-1] // workspace.lanes)
        if not workspace.has_fixed_group:  # each row starts a vector of its own
            workspace.private_sets = workspace.group_size // (1 if group[1:] else workspace.lanes)
    kernels = [kernel._replace(function=phase.function) for phase in phases]
    counts = [_units_along(b, *pair) for pair in zip(shape, workspace.group, strict=True)]
    rows = _rows(b, workspace.begin, workspace.end, counts)
    with rows as (leading, first, end), b.counting(first, end) as last:
        labels, finished = [b.label() for _ in phases], b.label()
        for phase, part, label in zip(phases, kernels, labels, strict=True):
            b.start(label)
            if phase is not phases[0] and has_loops:  # a loop around a barrier is a cycle of phases
                polling.spend(workspace, workspace.group_size)
            if phase.collective is not None:
                lower_collective(workspace, phase.collective)
            b.set(workspace.next_phase, _FINISHED)
            _run_group(workspace, part, group, [*leading, last])
            operations = list(ir.operations([phase.function.body]))
            for slot in {
                op.info: None for op in operations if op.name == "save" and op.info.is_uniform
            }:
                variables = workspace.uniform(slot)
                b.set(variables.current, b.get(variables.following))
            for following in sorted({op.info for op in operations if op.name == "go_on"}):
                b.branch_if(
                    b.compare("eq", b.get(workspace.next_phase), following), labels[following]
                )
            b.branch(finished)
        b.start(finished)


def _run_group(
    workspace: Workspace, kernel: ir.Kernel, group: tuple[int, ...], group_id: Sequence[Operand]
) -> None:
    b, lanes, sizes = workspace.b, workspace.lanes, workspace.group
    is_led, height = is_for_leader(kernel), _height(workspace, kernel)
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
            if workspace.private_sets > 1:
                earlier = b.binary("mul", private_set, _units_along(b, size, index(step)))
                private_set = b.binary("add", earlier, b.binary("udiv", local, step))
        shape = workspace.shape[-len(group) :]
        position = Position(global_id, shape, local_id, group_id, in_group, private_set)
        is_full = workspace.has_fixed_group and group[-1] % lanes == 0
        left = None if is_full else b.binary("sub", sizes[-1], local_id[-1])
        if is_led:
            run_work_item(workspace, kernel, position)
        else:
            run_stack(workspace, kernel, position, left, height, index(height))
