"""Makes a formula's shifted views of one array into a stencil, whose adjoint is one gather.

    new[1:-1] = u[2:] - u[:-2]        new[i] = a[i] - b[i]    becomes    new[i] = u[i + 2] - u[i]

Views that overlap would each need a launch of their own on the way back.
"""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np

from offload.remembering import remember
from offload_compiler.api.kernel import Kernel
from offload_compiler.gradients.buffers import form_of
from offload_compiler.gradients.windows import address_of
from offload_compiler.jit.sweeps import Shape, Sweep

_WIDEST = 8
"""Of the shifts along one axis."""


class _Hull(NamedTuple):
    """The least array that holds all of those views."""

    first: int
    shape: Shape
    offset: int
    """In bytes, from the first view."""


_Stencil = tuple[Kernel, list[_Hull], list[int]]
"""With the positions of the operands that the kernel still takes."""
_stencils: dict[tuple[Any, ...], _Stencil] = {}


def as_stencil(sweep: Sweep, operands: Sequence[Any]) -> tuple[Kernel, Sequence[Any]]:
    """The kernel to launch, and its arguments. The last operand is the target."""
    firsts: dict[int, tuple[int, int]] = {}
    key: list[Any] = [sweep]
    for n, array in enumerate(operands):
        if type(array) is np.ndarray:
            owner, address = array.base, address_of(array)
            first, start = firsts.setdefault(id(array if owner is None else owner), (n, address))
            if first != n:
                key += n, first, address - start
    if len(key) == 1 or 1 in sweep.grid:  # one element is read with no index
        return sweep.kernel, operands
    if (stencil := _stencils.get(known := tuple(key))) is None:
        stencil = remember(_stencils, known, _stencil_of(sweep, operands, key[1:]))
    kernel, hulls, kept = stencil
    given = [*operands]
    for first, shape, offset in hulls:
        if type(owner := (view := operands[first]).base) is not np.ndarray:
            return sweep.kernel, operands
        offset += address_of(view) - address_of(owner)
        try:
            given[first] = np.ndarray(shape, view.dtype, owner, offset, view.strides)
        except (TypeError, ValueError):  # its corners lie outside the owner, or that has gaps
            return sweep.kernel, operands
    return kernel, [given[n] for n in kept]


def _stencil_of(sweep: Sweep, operands: Sequence[Any], distances: list[int]) -> _Stencil:
    groups: dict[int, dict[int, int]] = {}
    for n, first, distance in zip(*[iter(distances)] * 3, strict=True):
        groups.setdefault(first, {first: 0})[n] = distance
    hulls, shifts = [], []
    for first, group in groups.items():
        view, target = operands[first], len(operands) - 1
        layouts = {(operands[n].shape, operands[n].strides, operands[n].dtype) for n in group}
        if target in group or layouts != {(sweep.grid, view.strides, view.dtype)}:
            continue
        if None in (ways := [_shift(distance, view.strides) for distance in group.values()]):
            continue
        found = np.array(ways)
        least, halo = found.min(0), np.ptp(found, 0)
        shape = tuple((view.shape + halo).tolist())
        if halo.max() <= _WIDEST and not form_of(view.dtype, shape, view.strides, None).overlaps:
            hulls.append(_Hull(first, shape, int(least @ view.strides)))
            shifts += [
                (n, first, (*s,)) for n, s in zip(group, (found - least).tolist(), strict=True)
            ]
    gone = {n for n, first, _ in shifts if n != first}
    return sweep.kernel_for((*shifts,)), hulls, [n for n in range(len(operands)) if n not in gone]


def _shift(distance: int, strides: Shape) -> list[int] | None:
    """The shortest way there along the axes, if there is one."""
    shift = [0] * len(strides)
    for axis in sorted(range(len(strides)), key=lambda axis: -abs(strides[axis])):
        if strides[axis]:
            shift[axis] = round(distance / strides[axis])
            distance -= shift[axis] * strides[axis]
    return None if distance else shift
