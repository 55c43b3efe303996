"""CUDA's calls, as the shared GPU driver takes them."""

from collections.abc import Callable
from typing import Any

from offload.backend.gpu_driver import Api
from offload_cuda.api import Result, check, cu, entry_point

_HOST = -1


def _checked(function: Callable[..., Any], *last: Any) -> Callable[..., Any]:
    return lambda *args: check(function(*args, *last))


def _memcpy_rows(first: int, pitch: int, source: int, size: int, count: int, stream: int) -> None:
    rows = cu.CUDA_MEMCPY2D()
    rows.srcMemoryType = cu.CUmemorytype.CU_MEMORYTYPE_HOST
    rows.dstMemoryType = cu.CUmemorytype.CU_MEMORYTYPE_DEVICE
    rows.srcHost, rows.srcPitch = source, size
    rows.dstDevice, rows.dstPitch = first, pitch
    rows.WidthInBytes, rows.Height = size, count
    check(cu.cuMemcpy2DAsync(rows, stream))


def _prefetch(address: int, size: int, device: int | None, stream: int) -> None:
    if hasattr(cu, "cuMemPrefetchAsync_v2"):  # in CUDA 12's bindings, the plain name takes an index
        check(cu.cuMemPrefetchAsync(address, size, _HOST if device is None else device, stream))
        return
    where = cu.CUmemLocation()
    kind = "HOST" if device is None else "DEVICE"
    where.type, where.id = (
        getattr(cu.CUmemLocationType, f"CU_MEM_LOCATION_TYPE_{kind}"),
        device or 0,
    )
    check(cu.cuMemPrefetchAsync(address, size, where, 0, stream))


def _is_reached(event: Any) -> bool:
    (status,) = cu.cuEventQuery(event)
    if status == Result.CUDA_ERROR_NOT_READY:
        return False
    check((status,))
    return True


def _end_capture(stream: int) -> Any:
    graph = check(cu.cuStreamEndCapture(stream))
    try:
        return check(cu.cuGraphInstantiate(graph, 0))
    finally:
        cu.cuGraphDestroy(graph)


_MOST_THREADS = cu.CUfunction_attribute.CU_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK

API = Api(
    allocate={
        "device": _checked(cu.cuMemAlloc),
        "managed": _checked(cu.cuMemAllocManaged, cu.CUmemAttach_flags.CU_MEM_ATTACH_GLOBAL),
        "pinned": _checked(
            cu.cuMemHostAlloc, cu.CU_MEMHOSTALLOC_PORTABLE | cu.CU_MEMHOSTALLOC_DEVICEMAP
        ),
    },
    free=_checked(cu.cuMemFree),
    free_host=_checked(cu.cuMemFreeHost),
    host_register=_checked(cu.cuMemHostRegister, cu.CU_MEMHOSTREGISTER_PORTABLE),
    host_unregister=_checked(cu.cuMemHostUnregister),
    prefetch=_prefetch,
    memcpy=_checked(cu.cuMemcpyAsync),
    memcpy_rows=_memcpy_rows,
    memset={n: _checked(getattr(cu, f"cuMemsetD{8 * n}Async")) for n in (1, 2, 4)},
    get_function=_checked(cu.cuModuleGetFunction),
    get_global=_checked(cu.cuModuleGetGlobal),
    unload=_checked(cu.cuModuleUnload),
    most_threads=lambda function: check(cu.cuFuncGetAttribute(_MOST_THREADS, function)),
    occupancy=_checked(cu.cuOccupancyMaxActiveBlocksPerMultiprocessor),
    launch=_checked(cu.cuLaunchKernel, 0),
    launch_cooperative=_checked(cu.cuLaunchCooperativeKernel),
    create_stream=_checked(cu.cuStreamCreate, cu.CUstream_flags.CU_STREAM_NON_BLOCKING),
    destroy_stream=_checked(cu.cuStreamDestroy),
    synchronize_stream=_checked(cu.cuStreamSynchronize),
    synchronize_context=_checked(cu.cuCtxSynchronize),
    wait_event=_checked(cu.cuStreamWaitEvent),
    create_event=_checked(cu.cuEventCreate, 0),
    destroy_event=_checked(cu.cuEventDestroy),
    record_event=_checked(cu.cuEventRecord),
    is_reached=_is_reached,
    synchronize_event=_checked(cu.cuEventSynchronize),
    milliseconds=_checked(cu.cuEventElapsedTime),
    # Relaxed, so that this thread and others may go on allocating and waiting meanwhile.
    begin_capture=_checked(
        cu.cuStreamBeginCapture, cu.CUstreamCaptureMode.CU_STREAM_CAPTURE_MODE_RELAXED
    ),
    end_capture=_end_capture,
    launch_graph=_checked(cu.cuGraphLaunch),
    destroy_graph=_checked(cu.cuGraphExecDestroy),
    direct=lambda: list(map(entry_point, ("cuLaunchKernel", "cuCtxGetCurrent", "cuCtxSetCurrent"))),
)
