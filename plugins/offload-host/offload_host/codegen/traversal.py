"""The loops of a variant: over its units, over a group's phases, and over vectors."""

import math
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager

from offload.compiler import ir
from offload.compiler.llvm import builder as llvm
from offload.compiler.llvm.builder import Operand, constants
from offload.compiler.llvm.scalar import index
from offload_host import abi
from offload_host.codegen.collectives import lower_collective
from offload_host.codegen.lanes import Lanes
from offload_host.codegen.phases import split_at_barriers
from offload_host.codegen.sweep import sweep_ranges
from offload_host.codegen.vector import VectorLowering
from offload_host.codegen.work_item import Position, WorkItemLowering
from offload_host.codegen.workspace import Workspace

_FINISHED = 0


def lower_variant(workspace: Workspace, kernel: ir.Kernel) -> None:
    if kernel.grid.group is None:
        _over_work_items(workspace, kernel)
    else:
        _over_groups(workspace, kernel, kernel.grid.group)
    workspace.b.finish(index(abi.DONE))


def _units_along(workspace: Workspace, extent: Operand, size: Operand) -> Operand:
    b = workspace.b
    return b.binary("udiv", b.binary("add", extent, b.binary("sub", size, 1)), size)


@contextmanager
def _rows(
    workspace: Workspace, counts: Sequence[Operand]
) -> Iterator[tuple[list[Operand], Operand, Operand]]:
    """For each row of units in the chunk: its place on the leading axes, and its first and end."""
    b = workspace.b
    if len(counts) == 1:
        yield [], workspace.begin, workspace.end
        return
    first_row = b.binary("udiv", workspace.begin, counts[-1])
    end_row = b.binary("add", b.binary("udiv", b.binary("sub", workspace.end, 1), counts[-1]), 1)
    with b.counting(first_row, end_row) as row:
        leading = [row]
        if len(counts) == 3:
            leading = [b.binary("udiv", row, counts[1]), b.binary("urem", row, counts[1])]
        before = b.binary("mul", row, counts[-1])
        first = b.intrinsic("usub.sat", workspace.begin, before)
        yield (
            leading,
            first,
            b.intrinsic("umin", b.binary("sub", workspace.end, before), counts[-1]),
        )


def _over_work_items(workspace: Workspace, kernel: ir.Kernel) -> None:
    b, lanes, shape = workspace.b, workspace.lanes, workspace.shape[-kernel.grid.rank :]
    counts = [*shape[:-1], _units_along(workspace, shape[-1], index(lanes))]
    with _rows(workspace, counts) as (leading, first, end):
        start, stop = b.binary("mul", first, lanes), b.binary("mul", end, lanes)
        with b.counting(start, stop, lanes) as x:
            _run_vector(
                workspace, kernel, Position([*leading, x], shape), b.binary("sub", shape[-1], x)
            )


def _over_groups(workspace: Workspace, kernel: ir.Kernel, group: tuple[int, ...]) -> None:
    b, shape = workspace.b, workspace.shape[-len(group) :]
    phases = split_at_barriers(kernel)
    if len(phases) > 1:
        workspace.private_sets = math.prod(group[:-1]) * -(-group[-1] // workspace.lanes)
        if not workspace.has_fixed_group:  # each row starts a vector of its own
            workspace.private_sets = workspace.group_size // (1 if group[1:] else workspace.lanes)
    kernels = [kernel._replace(function=phase.function) for phase in phases]
    counts = [_units_along(workspace, *pair) for pair in zip(shape, workspace.group, strict=True)]
    with _rows(workspace, counts) as (leading, first, end), b.counting(first, end) as last:
        labels, finished = [b.label() for _ in phases], b.label()
        for phase, part, label in zip(phases, kernels, labels, strict=True):
            b.start(label)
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
    steps = [*[1] * (len(group) - 1), lanes]
    with ExitStack() as loops:
        local_id = [
            loops.enter_context(b.counting(index(0), size, step))
            if not 0 < fixed <= step
            else index(0)
            for fixed, size, step in zip(group, sizes, steps, strict=True)
        ]
        global_id, in_group, private_set = [], index(0), index(0)
        for which, local, size, step in zip(group_id, local_id, sizes, steps, strict=True):
            global_id.append(b.binary("add", b.binary("mul", which, size), local))
            in_group = b.binary("add", b.binary("mul", in_group, size), local)
            if workspace.private_sets > 1:
                earlier = b.binary("mul", private_set, _units_along(workspace, size, index(step)))
                private_set = b.binary("add", earlier, b.binary("udiv", local, step))
        shape = workspace.shape[-len(group) :]
        position = Position(global_id, shape, local_id, group_id, in_group, private_set)
        is_full = workspace.has_fixed_group and group[-1] % lanes == 0
        left = None if is_full else b.binary("sub", sizes[-1], local_id[-1])
        _run_vector(workspace, kernel, position, left)


def _run_vector(
    workspace: Workspace, kernel: ir.Kernel, position: Position, left: Operand | None
) -> None:
    """`left`: the work-items from here to the row's end, unless the vector is sure to be full."""
    b, lanes = workspace.b, workspace.lanes
    if lanes == 1:
        WorkItemLowering(workspace, kernel, position).lower(workspace.params)
        return
    done, kernel = b.label(), kernel._replace(function=sweep_ranges(kernel, lanes))
    if _gains_from_hope(kernel, is_full=left is None):
        careful = b.label()
        if left is not None:
            b.branch_if(b.compare("slt", left, lanes), careful, likely=False)
        VectorLowering(workspace, kernel, position, None, restart=careful).lower(workspace.params)
        b.branch(done)
        b.start(careful)
    mask = None
    if left is not None:
        count = b.resize(b.intrinsic("umin", left, index(lanes)), llvm.I32)
        mask = b.compare("slt", constants(llvm.I32, range(lanes)), b.splat(count, lanes))
    VectorLowering(workspace, kernel, position, mask).lower(workspace.params)
    b.start(done)


def _gains_from_hope(kernel: ir.Kernel, *, is_full: bool) -> bool:
    """Whether a second copy is worth its time to compile."""
    lanes = Lanes(kernel, hopeful=True)
    return bool(lanes.guesses) or not (is_full or lanes.diverges_in_loops)
