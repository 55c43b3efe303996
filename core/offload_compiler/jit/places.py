"""Where a call's regions run."""

import functools
import math
from collections.abc import Collection, Sequence
from typing import Any

import numpy as np

from offload.runtime.device import Device
from offload.runtime.host_arrays import HostArray
from offload_compiler.api.kernel import Kernel
from offload_compiler.jit.widths import Widths

_WIDE_PRANGE, _WIDE_LOOP, _WIDE_ARRAYS, _WIDE_PRODUCT = 2048, 16384, 16384, 32768
"""The work that repays the microseconds of a step that Python starts."""
_SAVED_ELEMENTS, _FEWEST_ELEMENTS, _ELEMENTS_FOR_THREADS = 8192, 1024, 1 << 17
"""What a sweep must spare NumPy's temporaries, or else share among threads, to be worth making."""
_MOST_OPERATIONS = 250
"""On arrays, in one kernel. More would take many seconds to compile."""
_LONG_FORMULA = 12
_ndarray = np.ndarray


class Place:
    """A host device, which works on NumPy's arrays where they are."""

    widest_float: type = np.float64
    keeps_arrays = False
    """Whether it has copies of arrays, which Python must ask for before it touches them."""
    takes_shortcuts = True
    """Whether a region may launch its kernel there without asking it."""
    records = False
    """Whether it notes what it runs, for a gradient."""

    def __init__(self, device: Device) -> None:
        self.device = device
        self._has_threads = device.info.get("threads", 1) > 1

    def is_wide(self, widths: Widths) -> bool:
        """Whether a loop with such steps is left to Python."""
        return (
            widths.prange >= _WIDE_PRANGE
            or widths.loop >= _WIDE_LOOP
            or self.is_for_libraries(widths)
        )

    def is_for_libraries(self, widths: Widths) -> bool:
        """Whether even independent rounds had better take turns."""
        return (
            widths.library >= _WIDE_PRODUCT
            or widths.arrays >= _WIDE_ARRAYS
            or widths.operations > _MOST_OPERATIONS
        )

    def may_sweep(self, operands: Sequence[Any], steps: int) -> bool:
        if steps < 2 and not self._has_threads:
            return False
        size = broadcast_size(operands)
        is_shared = self._has_threads and size >= _ELEMENTS_FOR_THREADS
        if steps >= _LONG_FORMULA:  # NumPy's calls alone cost more
            return size > 0
        return is_shared or (size >= _FEWEST_ELEMENTS and size * (steps - 1) >= _SAVED_ELEMENTS)

    def run_in_order(self, kernel: Kernel, own: Sequence[Any], values: Sequence[Any]) -> None:
        """`own` are the arrays that take its results."""
        kernel.over(1, on=self.device)(*own, *values)

    def run_in_parallel(
        self, kernel: Kernel, shape: tuple[int, ...], own: Sequence[Any], values: Sequence[Any]
    ) -> None:
        kernel.over(shape, on=self.device)(*own, *values)

    def empty(self, shape: tuple[int, ...], dtype: Any) -> HostArray:
        return np.empty(shape, dtype)

    def column(self, numbers: Collection[Any], kind: type) -> HostArray:
        return np.fromiter(numbers, kind, len(numbers))

    def copy(self, array: HostArray) -> HostArray:
        return array.copy("K")

    def seen(self, values: Any) -> Any:
        """The same, once Python may read the arrays in them."""
        return values

    def changed(self, value: Any) -> Any:
        """The same, once Python may write them too."""
        return value

    def at(self, holder: Any) -> Any:
        """What to index in its place."""
        return holder

    def release(self) -> None:
        """Lets any code touch any array."""


def broadcast_size(operands: Sequence[Any]) -> int:
    """Of the arrays among them. 0 if there are none."""
    shape, size = None, 0
    for operand in operands:
        if type(operand) is _ndarray and operand.shape != shape:
            if shape is None:
                shape, size = operand.shape, operand.size
            else:
                shape, size = _joined(shape, operand.shape)
    return size


@functools.lru_cache(256)
def _joined(first: tuple[int, ...], second: tuple[int, ...]) -> tuple[tuple[int, ...], int]:
    rank = max(len(first), len(second))
    padded = ((1,) * (rank - len(shape)) + shape for shape in (first, second))
    shape = tuple(map(max, zip(*padded, strict=True)))
    return shape, math.prod(shape)
