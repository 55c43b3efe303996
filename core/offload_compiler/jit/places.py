"""Where a call's regions run."""

from collections.abc import Sequence
from typing import Any

import numpy as np

from offload.runtime.device import Device
from offload.runtime.selection import device as find_device
from offload_compiler.api.kernel import Kernel
from offload_compiler.jit.widths import Widths

_WIDE_PRANGE, _WIDE_LOOP, _WIDE_ARRAYS, _WIDE_PRODUCT = 2048, 16384, 16384, 32768
"""The work that repays the microseconds of a step that Python starts."""


class Place:
    """A host device, which works on NumPy's arrays where they are."""

    widest_float: type = np.float64

    def __init__(self, device: Device) -> None:
        self.device = device
        self.host = device if device.platform.name == "host" else find_device("host")

    def is_wide(self, widths: Widths) -> bool:
        return (
            widths.prange >= _WIDE_PRANGE
            or widths.loop >= _WIDE_LOOP
            or widths.arrays >= _WIDE_ARRAYS
            or widths.library >= _WIDE_PRODUCT
        )

    def is_for_libraries(self, widths: Widths) -> bool:
        """Whether even independent rounds had better take turns, for NumPy's sake."""
        return widths.library >= _WIDE_PRODUCT or widths.arrays >= _WIDE_ARRAYS

    def run_in_order(self, kernel: Kernel, own: Sequence[Any], values: Sequence[Any]) -> None:
        kernel.over(1, on=self.host)(*own, *values)

    def run_in_parallel(
        self, kernel: Kernel, shape: tuple[int, ...], own: Sequence[Any], values: Sequence[Any]
    ) -> None:
        kernel.over(shape, on=self.device)(*own, *values)
