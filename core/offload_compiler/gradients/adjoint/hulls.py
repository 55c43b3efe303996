"""Sends the updates of overlapping views' shadows to one array, where they are a stencil's.

    %left[%i] += %v                     %hull[%i] += %v
    %right[%i] += %w                    %hull[%i + 2] += %w

Those are for `u[:-2]` and `u[2:]`. See `gradients/hulls.py`.
"""

from collections.abc import Mapping, Sequence

from offload_compiler import ir
from offload_compiler.analysis.ranges import LARGEST_AXIS
from offload_compiler.gradients.adjoint.tree import Body, TreeBuilder, bodies, index, operations
from offload_compiler.gradients.derivations import Hull
from offload_compiler.ir.types import GLOBAL, I64


def _arrays_by_leaf(kernel: ir.Kernel) -> dict[int, ir.ArrayParameter]:
    positions = kernel.argument_positions()
    return {positions.index(array.position): array for array in kernel.arrays}


def may_join(body: Body, kernel: ir.Kernel, shadows: Mapping[int, ir.Value], hull: Hull) -> bool:
    """Whether each update has the very axes of its view, and no index that counts from the end."""
    if any(leaf not in shadows for leaf, _ in hull):
        return False
    arrays, params = _arrays_by_leaf(kernel), kernel.function.params
    axes = {shadows[leaf]: arrays[leaf].axes(params) for leaf, _ in hull}

    def is_plain(update: ir.Op) -> bool:
        at, own = ir.Address.of(update), axes[update.args[0]]
        return (
            isinstance(at.offset, ir.Const)
            and len(update.access.proven) == len(own)
            and [*at.extents] == [extent for extent, _ in own]
            and all(
                used is stride or isinstance(used, ir.Const)
                for used, (_, stride) in zip(at.strides, own, strict=True)
            )
        )

    accesses = (op for op in operations(body.steps) if op.name in ir.ACCESSES)
    return all(op.name == "atomic" and is_plain(op) for op in accesses if op.args[0] in axes)


def join_views(
    body: Body, kernel: ir.Kernel, shadows: Mapping[int, ir.Value], hulls: Sequence[Hull]
) -> tuple[ir.Kernel, dict[int, ir.Value]]:
    """The kernel with an array for each hull, and what then stands for each of the shadows."""
    params, arrays, known = [*kernel.function.params], [*kernel.arrays], dict(kernel.known)
    by_leaf, targets, pointers = _arrays_by_leaf(kernel), {}, dict(shadows)
    for hull in hulls:
        arrays.append(array := by_leaf[hull[0][0]]._replace(position=len(params)))
        known |= {array.position + 1 + axis: (0, LARGEST_AXIS) for axis in range(array.rank)}
        pointer = ir.Value(GLOBAL)
        params += pointer, *(ir.Value(I64) for _ in range(2 * array.rank))
        for leaf, shift in hull:
            targets[shadows[leaf]], pointers[leaf] = (pointer, array.axes(params), shift), pointer

    def redirect(body: Body) -> None:
        builder, steps, body.steps[:] = TreeBuilder(), list(body.steps), []
        with builder.inside(body):
            for step in steps:
                for inner in bodies(step):
                    redirect(inner)
                if not (isinstance(step, ir.Op) and step.args and step.args[0] in targets):
                    builder.add(step)
                    continue
                at, (pointer, axes, shift) = ir.Address.of(step), targets[step.args[0]]
                places = [
                    builder.op("add", i, index(n)) for i, n in zip(at.indices, shift, strict=True)
                ]
                extents, own = zip(*axes, strict=True)
                pairs = zip(at.strides, own, strict=True)
                strides = [used if isinstance(used, ir.Const) else its for used, its in pairs]
                moved = ir.Address(pointer, at.offset, places, extents, strides, at.operands)
                builder.where = step.where
                builder.emit(step.name, moved.flatten(), [step.element], step.info)

    redirect(body)
    function = ir.Function(kernel.function.name, params, kernel.function.body)
    return kernel._replace(function=function, arrays=arrays, known=known), pointers
