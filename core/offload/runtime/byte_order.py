"""Arrays in the other byte order, as FITS files hold them: a kernel works on native copies."""

from collections.abc import Container, Mapping

import numpy as np

from offload.errors import LaunchError
from offload.runtime.host_arrays import HostArray, in_native_order, is_swapped
from offload.runtime.staging import blocks_of, overlap


class NativeCopies:
    """Those of arrays that overlap lie in one block, and overlap there in the same way."""

    def __init__(self, arrays: Mapping[int, HostArray], written: Container[int]) -> None:
        self.copies: dict[int, HostArray] = {}
        self._arrays, self._written = arrays, written
        for block in blocks_of(arrays):
            swapped = {at: array for at, array in block.arrays.items() if is_swapped(array)}
            is_written = any(at in written for at in block.arrays)
            _check_orders(block.arrays, written)
            if is_written and (overlap(swapped.values()) or any(map(_repeats, swapped.values()))):
                lead = block.start % 16
                span = np.empty(lead + block.end - block.start, np.uint8)
                for at, array in swapped.items():
                    offset = lead + array.ctypes.data - block.start
                    dtype = in_native_order(array.dtype)
                    self.copies[at] = np.ndarray(array.shape, dtype, span, offset, array.strides)
            else:
                self.copies |= {at: _empty_like(array) for at, array in swapped.items()}

    def copy_in(self) -> None:
        for at, copy in self.copies.items():
            copy[...] = self._arrays[at]

    def copy_back(self) -> None:
        for at, copy in self.copies.items():
            if at in self._written:
                self._arrays[at][...] = copy


def _repeats(array: HostArray) -> bool:
    """Whether two of its elements may be one, as in a broadcast or a sliding window."""
    reach = array.itemsize
    for stride, extent in sorted(zip(map(abs, array.strides), array.shape, strict=True)):
        if extent > 1 and stride < reach:
            return True
        reach += stride * (extent - 1)
    return False


def _empty_like(array: HostArray) -> HostArray:
    """With its last axis dense, which serves the code for any stride."""
    return np.empty(array.shape, in_native_order(array.dtype))


def _check_orders(arrays: Mapping[int, HostArray], written: Container[int]) -> None:
    """Bytes that one argument writes must mean numbers of one size and order to the others."""
    for at, array in arrays.items():
        for other in arrays.values() if at in written else ():
            is_alike = is_swapped(array) == is_swapped(other) and (
                array.itemsize == other.itemsize or array.dtype.names or other.dtype.names
            )
            is_either = is_swapped(array) or is_swapped(other)
            if is_either and not is_alike and overlap([array, other]):
                raise LaunchError(
                    f"arguments of {array.dtype.str} and {other.dtype.str} overlap, and the "
                    "kernel writes one; pass a copy of the other"
                )
