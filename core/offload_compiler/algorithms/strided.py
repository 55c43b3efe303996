"""Copies and fills of strided arrays on a device, by kernels: a driver's own take only rows."""

import math
from collections.abc import Iterator
from typing import Any

import numpy as np

from offload.races.placement import Footing
from offload.runtime.array import Array, layout_of, region_of
from offload.runtime.elements import with_layout
from offload.runtime.layout import Layout
from offload.runtime.state import placement_of
from offload_compiler.algorithms.views import may_overlap
from offload_compiler.api.definition import Definition
from offload_compiler.api.intrinsics import global_id
from offload_compiler.api.kernel import Kernel

_RANK, _WIDEST = 3, 8
_SHORT_SPAN = 1 << 16
"""Up to so many bytes cross the bus sooner than a kernel is loaded."""


def _copy_words(target: Any, source: Any) -> None:
    at = global_id(0), global_id(1), global_id(2)
    target[at] = source[at]


def _fill_words(target: Any, word: Any) -> None:
    target[global_id(0), global_id(1), global_id(2)] = word


_COPY, _FILL = (
    Kernel(Definition(function, False, "default", {}, is_interpretable=False), None)
    for function in (_copy_words, _fill_words)
)


def fill(array: Array, element: np.ndarray[Any, Any], on: Any) -> None:
    unit = _word_for(array)
    for number, word in enumerate(np.frombuffer(element.tobytes(), unit)):
        layout = layout_of(array)
        column = layout._replace(dtype=unit, offset=layout.offset + number * unit.itemsize)
        for (target,) in _boxes([array], [column], on):
            _FILL.over(target.shape, on=on)(target, word)


def copy(destination: Any, source: Any, on: Any) -> bool:
    """Returns whether it did. Whatever crosses the bus is dense."""
    device, timeline = placement_of(on)
    sides = [isinstance(s, Array) and s.device is device.public for s in (destination, source)]
    if all(sides) and not may_overlap(destination, source):
        copy_within(destination, source, on)
        return True
    if not all(sides) and not any(map(_is_sparse, (destination, source))):
        return False
    if not any(sides) or (timeline and not sides[1] and _is_sparse(source)):
        return False  # only its own device could gather it, and that is not in this queue's order
    dense = device.public.empty(source.shape, source.dtype)
    if sides[1]:
        copy_within(dense, source, on)
    else:
        dense.copy_from(source.device.array(source) if _is_sparse(source) else source, on)
    dense.copy_to(destination, on)
    return True


def _is_sparse(side: Any) -> bool:
    if not isinstance(side, Array) or (layout := layout_of(side)).is_dense:
        return False
    first, end = layout.span()
    return end - first > _SHORT_SPAN


def copy_within(destination: Array, source: Array, on: Any) -> None:
    """They have one device, shape and dtype, and do not overlap."""
    arrays = as_words(destination, source)
    for target, origin in _boxes(arrays, list(map(layout_of, arrays)), on):
        _COPY.over(target.shape, on=on)(target, origin)


def as_words(*arrays: Array) -> list[Array]:
    """Arrays of one dtype as unsigned integers, with a last axis for the words of an element."""
    unit = _word_for(*arrays)
    count, words = arrays[0].dtype.itemsize // unit.itemsize, []
    for array in arrays:
        _, shape, strides, offset = layout_of(array)
        layout = Layout(unit, (*shape, count), (*strides, unit.itemsize), offset)
        words.append(with_layout(array, layout))
    return words


def _word_for(*arrays: Array) -> np.dtype[Any]:
    """The widest that every element is made of, and aligned to."""
    steps = (step for a in arrays for step in (a.dtype.itemsize, Footing.of(a).start, *a.strides))
    return np.dtype(f"u{math.gcd(_WIDEST, *steps)}")


def _boxes(arrays: list[Array], layouts: list[Layout], on: Any) -> Iterator[list[Array]]:
    """The same elements as views of three axes, ordered so that neighbours write neighbours."""
    timeline, axes = placement_of(on).timeline, list[tuple[int, ...]]()
    listed = zip(layouts[0].shape, *(layout.strides for layout in layouts), strict=True)
    for extent, *strides in sorted(listed, key=lambda axis: -abs(axis[1])):
        if axes and list(axes[-1][1:]) == [extent * stride for stride in strides]:
            axes[-1] = (axes[-1][0] * extent, *strides)
        elif extent > 1:
            axes.append((extent, *strides))
    outer = sorted(axes)[:-_RANK]
    for axis in outer:
        axes.remove(axis)
    shape, *inner = zip(*[(1,) + (0,) * len(arrays)] * (_RANK - len(axes)), *axes, strict=True)
    for index in np.ndindex(*(axis[0] for axis in outer)):
        views = []
        for side, (array, layout) in enumerate(zip(arrays, layouts, strict=True)):
            start = layout.offset + sum(
                n * axis[1 + side] for n, axis in zip(index, outer, strict=True)
            )
            box = Layout(layout.dtype, shape, inner[side], start)
            views.append(Array(region_of(array, timeline)._replace(layout=box)))
        yield views
