"""NumPy's notation for core axes, such as "(m,n),(n)->(m)", and the shapes that follow from it."""

import re
from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from offload.errors import CompileError, LaunchError

Shape = tuple[int, ...]
Core = tuple[str, ...]

MOST_CORE_AXES = 3

_OPERAND = r"\((?:\w+(?:,\w+)*)?\)"
_SIDE = rf"{_OPERAND}(?:,{_OPERAND})*"


class CoreAxes(NamedTuple):
    inputs: tuple[Core, ...]
    outputs: tuple[Core, ...]

    def __str__(self) -> str:
        return "->".join(",".join(f"({','.join(core)})" for core in side) for side in self)


def parse(text: str) -> CoreAxes:
    if not re.fullmatch(f"{_SIDE}->{_SIDE}", compact := "".join(text.split())):
        raise CompileError(f'{text!r} is not a signature; write one such as "(m,n),(n)->(m)"')
    sides = [
        tuple(tuple(re.findall(r"\w+", operand)) for operand in re.findall(_OPERAND, side))
        for side in compact.split("->")
    ]
    if max(len(core) for side in sides for core in side) > MOST_CORE_AXES:
        raise CompileError(f"{text!r} has an operand with more than {MOST_CORE_AXES} core axes")
    return CoreAxes(*sides)


def bind(name: str, axes: CoreAxes, shapes: Sequence[Shape]) -> tuple[Shape, dict[str, int]]:
    """The shape to which the other axes broadcast, and the extent of each core axis."""
    extents = {axis: int(axis) for side in axes for core in side for axis in core if axis.isdigit()}
    listed = " and ".join(map(str, shapes))
    for core, shape in zip(axes.inputs, shapes, strict=True):
        if len(shape) < len(core):
            raise LaunchError(f"{name}() is {axes}, and the shapes {listed} have too few axes")
        for axis, extent in zip(core, shape[len(shape) - len(core) :], strict=True):
            if extents.setdefault(axis, extent) != extent:
                raise LaunchError(
                    f"{name}() is {axes}, and the shapes {listed} make the axis {axis} both "
                    f"{extents[axis]} and {extent} long"
                )
    loops = {
        shape[: len(shape) - len(core)] for core, shape in zip(axes.inputs, shapes, strict=True)
    }
    try:
        return loops.pop() if len(loops) == 1 else np.broadcast_shapes(*loops), extents
    except ValueError:
        raise LaunchError(f"{name}() cannot broadcast the shapes {listed} together") from None
