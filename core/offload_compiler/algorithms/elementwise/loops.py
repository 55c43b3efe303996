"""From broadcast operands to launches: axes are ordered as memory is, and merged where they can."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from offload.launch.arguments import MOST_AXES
from offload.runtime.array import Array
from offload_compiler.algorithms import views
from offload_compiler.algorithms.elementwise.core_axes import Shape
from offload_compiler.algorithms.elementwise.kernels import Ranks, kernel_for
from offload_compiler.algorithms.operands import Job
from offload_compiler.algorithms.views import Data

_MOST_LAUNCH_AXES = 3
_ARRAYS = (np.ndarray, Array)

Axis = tuple[int, list[int]]
"""An extent, and each array's stride along it."""


def broadcast_strides(data: Data, core: int, shape: Shape) -> list[int]:
    own = data.ndim - core
    strides = [s if n != 1 else 0 for n, s in zip(data.shape[:own], data.strides, strict=False)]
    return [0] * (len(shape) - own) + strides


def apart(job: Job, data: Any, target: Data, has_core_axes: bool = False) -> Any:
    """A copy, if writing the target could change what is yet to be read."""
    if not isinstance(data, _ARRAYS) or not views.may_overlap(data, target):
        return data
    return data if views.is_same(data, target) and not has_core_axes else job.copy(data)


def _merged(shape: Shape, strides: Sequence[list[int]]) -> list[Axis]:
    """In the order of the last array's memory."""
    axes = [(n, [each[axis] for each in strides]) for axis, n in enumerate(shape) if n != 1]
    merged: list[Axis] = []
    for extent, steps in sorted(axes, key=lambda axis: -abs(axis[1][-1])):
        if merged and merged[-1][1] == [extent * step for step in steps]:
            extent *= merged.pop()[0]
        merged.append((extent, steps))
    return merged or [(1, [0] * len(strides))]


def launch(
    job: Job,
    function: Any,
    math: str,
    shape: Shape,
    operands: Sequence[Any],
    cores: Sequence[int | None],
    outputs: Ranks,
    checked: bool = True,
) -> None:
    """`operands` are the inputs and then the results. A scalar has None for its core axes."""
    count = len(operands) - (len(outputs) if isinstance(outputs, tuple) else 1)
    arrays = [(n, core) for n, core in enumerate(cores) if core is not None]
    axes = _merged(shape, [broadcast_strides(operands[n], core, shape) for n, core in arrays])
    # A launch takes the longest axes, and any others are looped over here.
    rank = min(len(axes), _MOST_LAUNCH_AXES, MOST_AXES - max(core for _, core in arrays))
    shortest = sorted(axes, key=lambda axis: axis[0])[: len(axes) - rank]
    axes.sort(key=lambda axis: not any(axis is other for other in shortest))
    outer, extents = len(shortest), [extent for extent, _ in axes]

    viewed, ranks = list(operands), list(cores)
    for column, (n, core) in enumerate(arrays):
        data, steps = operands[n], [steps[column] for _, steps in axes]
        # An input that stays the same along the last axes is read once, and not gathered.
        while n < count and len(steps) > outer and steps[-1] == 0:
            steps.pop()
        ranks[n], own = len(steps) - outer, extents[: len(steps)]
        if not ranks[n]:
            own, steps = [*own, 1], [*steps, 0]
        first = data.ndim - core
        viewed[n] = views.restride(
            data, (*own, *data.shape[first:]), (*steps, *data.strides[first:])
        )

    kernel = kernel_for(function, rank, tuple(ranks[:count]), outputs, math, checked)
    launcher = kernel.over(tuple(extents[outer:]), on=job.place)
    for index in np.ndindex(*extents[:outer]) if outer else [()]:
        parts = [
            each if core is None or not index else each[index]
            for each, core in zip(viewed, cores, strict=True)
        ]
        launcher(
            tuple(parts[:count]), tuple(parts[count:]) if isinstance(outputs, tuple) else parts[-1]
        )
