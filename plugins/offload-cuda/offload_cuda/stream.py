"""A CUDA stream."""

import ctypes
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from offload.backend import AsynchronousStream, DirectLaunch, Grid, Pointer
from offload.backend.addresses import Marker, address_of, fill_unit, launch_sizes, pack_arguments
from offload.errors import LaunchError
from offload_cuda.api import CudaError, Result, check, cu, entry_point

if TYPE_CHECKING:
    from offload_cuda.driver import CudaContext

_MEMSETS = {1: cu.cuMemsetD8Async, 2: cu.cuMemsetD16Async, 4: cu.cuMemsetD32Async}
_LARGEST_PITCH = (1 << 31) - 1


class Kernel(NamedTuple):
    function: Any
    module: object
    """Keeps it loaded."""


class CudaStream(AsynchronousStream):
    has_direct_launch = True

    def __init__(self, context: "CudaContext", handle: int, owner: object) -> None:
        """A stream with an `owner` is another library's."""
        self.handle = handle
        self._stream = cu.CUstream(handle)
        self._context = context
        self._call = context.call
        self._owner = owner

    def write(self, destination: Pointer, host_address: int, size: int) -> None:
        self._call(cu.cuMemcpyAsync, address_of(destination), host_address, size, self._stream)

    def read(self, host_address: int, source: Pointer, size: int) -> None:
        self._call(cu.cuMemcpyAsync, host_address, address_of(source), size, self._stream)

    def copy(self, destination: Pointer, source: Pointer, size: int) -> bool:
        self.write(destination, address_of(source), size)  # addresses tell where they are
        return True

    def write_rows(
        self, first: Pointer, pitch: int, host_address: int, size: int, count: int
    ) -> bool:
        if pitch > _LARGEST_PITCH:
            return False
        rows = cu.CUDA_MEMCPY2D()
        rows.srcMemoryType = cu.CUmemorytype.CU_MEMORYTYPE_HOST
        rows.dstMemoryType = cu.CUmemorytype.CU_MEMORYTYPE_DEVICE
        rows.srcHost, rows.srcPitch = host_address, size
        rows.dstDevice, rows.dstPitch = address_of(first), pitch
        rows.WidthInBytes, rows.Height = size, count
        self._call(cu.cuMemcpy2DAsync, rows, self._stream)
        return True

    def fill(self, destination: Pointer, pattern: bytes, count: int) -> bool:
        if (unit := fill_unit(address_of(destination), pattern, count)) is not None:
            self._call(_MEMSETS[unit[0]], address_of(destination), *unit[1:], self._stream)
        return unit is not None

    def launch(self, kernel: Kernel, grid: Grid, arguments: Sequence[Any]) -> None:
        block, sizes = pack_arguments(arguments), launch_sizes(grid)
        try:
            self._call(
                cu.cuLaunchKernel, kernel.function, *sizes, self._stream, ctypes.addressof(block), 0
            )
        except CudaError as error:
            if error.is_sticky:
                raise
            raise LaunchError(f"the driver refuses groups of {grid.group}: {error}") from None

    def direct_launch(self, kernel: Kernel, grid: Grid) -> DirectLaunch:
        functions = map(entry_point, ("cuLaunchKernel", "cuCtxGetCurrent", "cuCtxSetCurrent"))
        launch, get_current, set_current = functions
        leading = (int(kernel.function), *launch_sizes(grid), self.handle)
        return DirectLaunch(launch, get_current, set_current, self._context.handle, leading)

    def record(self) -> Marker:
        marker = self._context.new_marker()
        self._call(cu.cuEventRecord, marker.event, self._stream)
        return marker

    def wait(self, marker: Marker) -> None:
        self._call(cu.cuStreamWaitEvent, self._stream, marker.event, 0)

    def done(self, marker: Marker) -> bool:
        (status,) = cu.cuEventQuery(marker.event)
        if status == Result.CUDA_ERROR_NOT_READY:
            return False
        check((status,))
        return True

    def synchronize(self, marker: Marker) -> None:
        self._call(cu.cuEventSynchronize, marker.event)

    def finish(self) -> None:
        self._call(cu.cuStreamSynchronize, self._stream)

    def seconds_between(self, first: Marker, second: Marker) -> float:
        return float(self._call(cu.cuEventElapsedTime, first.event, second.event)) / 1e3

    def close(self) -> None:
        if self._owner is None:
            self._context.free(cu.cuStreamDestroy, self._stream)
