"""A HIP stream."""

import ctypes
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from offload.backend import AsynchronousStream, DirectLaunch, Grid, Pointer
from offload.backend.addresses import Marker, address_of, fill_unit, launch_sizes, pack_arguments
from offload.errors import LaunchError
from offload_rocm.api import CONSTANTS, HipError, check

if TYPE_CHECKING:
    from offload_rocm.driver import HipContext

_BY_ADDRESS = CONSTANTS["hipMemcpyDefault"]
_LARGEST_PITCH = (1 << 31) - 1


class Kernel(NamedTuple):
    function: int
    module: object
    """Keeps it loaded."""


class HipStream(AsynchronousStream):
    has_direct_launch = True

    def __init__(self, context: "HipContext", handle: int, owner: object) -> None:
        """A stream with an `owner` is another library's."""
        self.handle = handle
        self._context = context
        self._hip, self._call = context.hip, context.call
        self._owner = owner

    def write(self, destination: Pointer, host_address: int, size: int) -> None:
        self._move(address_of(destination), host_address, size)

    def read(self, host_address: int, source: Pointer, size: int) -> None:
        self._move(host_address, address_of(source), size)

    def copy(self, destination: Pointer, source: Pointer, size: int) -> bool:
        self._move(address_of(destination), address_of(source), size)
        return True

    def _move(self, destination: int, source: int, size: int) -> None:
        self._call(self._hip.hipMemcpyAsync, destination, source, size, _BY_ADDRESS, self.handle)

    def write_rows(
        self, first: Pointer, pitch: int, host_address: int, size: int, count: int
    ) -> bool:
        if pitch <= _LARGEST_PITCH:
            rows = (address_of(first), pitch, host_address, size, size, count)
            self._call(self._hip.hipMemcpy2DAsync, *rows, _BY_ADDRESS, self.handle)
        return pitch <= _LARGEST_PITCH

    def fill(self, destination: Pointer, pattern: bytes, count: int) -> bool:
        if (unit := fill_unit(address_of(destination), pattern, count)) is not None:
            memset = getattr(self._hip, f"hipMemsetD{8 * unit[0]}Async")
            self._call(memset, address_of(destination), *unit[1:], self.handle)
        return unit is not None

    def launch(self, kernel: Kernel, grid: Grid, arguments: Sequence[Any]) -> None:
        block, sizes = pack_arguments(arguments), launch_sizes(grid)
        try:
            self._call(
                self._hip.hipModuleLaunchKernel, kernel.function, *sizes, self.handle, block, None
            )
        except HipError as error:
            if error.is_sticky:
                raise
            raise LaunchError(f"HIP refuses groups of {grid.group}: {error}") from None

    def direct_launch(self, kernel: Kernel, grid: Grid) -> DirectLaunch:
        launch, get_current, set_current = (
            ctypes.cast(getattr(self._hip, name), ctypes.c_void_p).value or 0
            for name in ("hipModuleLaunchKernel", "hipGetDevice", "hipSetDevice")
        )
        leading = (kernel.function, *launch_sizes(grid), self.handle or 0)
        return DirectLaunch(launch, get_current, set_current, self._context.handle, leading)

    def record(self) -> Marker:
        marker = self._context.new_marker()
        self._call(self._hip.hipEventRecord, marker.event, self.handle)
        return marker

    def wait(self, marker: Marker) -> None:
        self._call(self._hip.hipStreamWaitEvent, self.handle, marker.event, 0)

    def done(self, marker: Marker) -> bool:
        if (status := self._hip.hipEventQuery(marker.event)) == CONSTANTS["hipErrorNotReady"]:
            self._hip.hipGetLastError()
            return False
        check(status)
        return True

    def synchronize(self, marker: Marker) -> None:
        self._call(self._hip.hipEventSynchronize, marker.event)

    def finish(self) -> None:
        self._call(self._hip.hipStreamSynchronize, self.handle)

    def seconds_between(self, first: Marker, second: Marker) -> float:
        elapsed = self._hip.hipEventElapsedTime
        return float(self._context.get(ctypes.c_float, elapsed, first.event, second.event)) / 1e3

    def close(self) -> None:
        if self._owner is None:
            self._context.free(self._hip.hipStreamDestroy, self.handle)
