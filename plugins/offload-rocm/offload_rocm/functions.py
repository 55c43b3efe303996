"""HIP's calls, as the shared GPU driver takes them."""

import ctypes
import functools
from collections.abc import Callable
from typing import Any

from offload.backend.gpu_driver import Api
from offload_rocm.api import CONSTANTS, check, library, output

_HOST = -1
_BY_ADDRESS = CONSTANTS["hipMemcpyDefault"]
_DIRECT = ("hipModuleLaunchKernel", "hipGetDevice", "hipSetDevice")


def _checked(function: Any, *last: Any) -> Callable[..., None]:
    return lambda *args: check(function(*args, *last))


def _giving(function: Any, *last: Any, kind: Any = ctypes.c_void_p) -> Callable[..., Any]:
    return lambda *args: output(kind, function, *args, *last)


def _copying(function: Any) -> Callable[..., None]:
    return lambda *args: check(function(*args[:-1], _BY_ADDRESS, args[-1]))


def _memcpy_rows(first: int, pitch: int, source: int, size: int, count: int, stream: int) -> None:
    _copying(library().hipMemcpy2DAsync)(first, pitch, source, size, size, count, stream)


def _prefetch(address: int, size: int, device: int | None, stream: int) -> None:
    check(library().hipMemPrefetchAsync(address, size, _HOST if device is None else device, stream))


def _get_global(module: int, name: bytes) -> tuple[int, int]:
    size = ctypes.c_size_t()
    return _giving(library().hipModuleGetGlobal)(ctypes.byref(size), module, name), size.value


def _is_reached(event: int) -> bool:
    if (status := library().hipEventQuery(event)) == CONSTANTS["hipErrorNotReady"]:
        library().hipGetLastError()
        return False
    check(status)
    return True


def _end_capture(stream: int) -> Any:
    hip, graph = library(), ctypes.c_void_p()
    check(hip.hipStreamEndCapture(stream, ctypes.byref(graph)))
    try:
        return _giving(hip.hipGraphInstantiate)(graph, None, None, 0)
    finally:
        hip.hipGraphDestroy(graph)


@functools.cache
def api() -> Api:
    hip, most_threads = library(), CONSTANTS["HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK"]
    pinning = CONSTANTS["hipHostMallocPortable"] | CONSTANTS["hipHostMallocMapped"]
    return Api(
        allocate={
            "device": _giving(hip.hipMalloc),
            "managed": _giving(hip.hipMallocManaged, CONSTANTS["hipMemAttachGlobal"]),
            "pinned": _giving(hip.hipHostMalloc, pinning),
        },
        free=_checked(hip.hipFree),
        free_host=_checked(hip.hipHostFree),
        host_register=_checked(hip.hipHostRegister, CONSTANTS["hipHostRegisterPortable"]),
        host_unregister=_checked(hip.hipHostUnregister),
        prefetch=_prefetch,
        memcpy=_copying(hip.hipMemcpyAsync),
        memcpy_rows=_memcpy_rows,
        memset={n: _checked(getattr(hip, f"hipMemsetD{8 * n}Async")) for n in (1, 2, 4)},
        get_function=_giving(hip.hipModuleGetFunction),
        get_global=_get_global,
        unload=_checked(hip.hipModuleUnload),
        most_threads=functools.partial(output, ctypes.c_int, hip.hipFuncGetAttribute, most_threads),
        occupancy=_giving(
            hip.hipModuleOccupancyMaxActiveBlocksPerMultiprocessor, kind=ctypes.c_int
        ),
        launch=_checked(hip.hipModuleLaunchKernel, None),
        launch_cooperative=_checked(hip.hipModuleLaunchCooperativeKernel),
        create_stream=_giving(hip.hipStreamCreateWithFlags, CONSTANTS["hipStreamNonBlocking"]),
        destroy_stream=_checked(hip.hipStreamDestroy),
        synchronize_stream=_checked(hip.hipStreamSynchronize),
        synchronize_context=_checked(hip.hipDeviceSynchronize),
        wait_event=_checked(hip.hipStreamWaitEvent),
        create_event=_giving(hip.hipEventCreate),
        destroy_event=_checked(hip.hipEventDestroy),
        record_event=_checked(hip.hipEventRecord),
        is_reached=_is_reached,
        synchronize_event=_checked(hip.hipEventSynchronize),
        milliseconds=_giving(hip.hipEventElapsedTime, kind=ctypes.c_float),
        # Relaxed, so that this thread and others may go on allocating and waiting meanwhile.
        begin_capture=_checked(hip.hipStreamBeginCapture, CONSTANTS["hipStreamCaptureModeRelaxed"]),
        end_capture=_end_capture,
        launch_graph=_checked(hip.hipGraphLaunch),
        destroy_graph=_checked(hip.hipGraphExecDestroy),
        direct=lambda: [ctypes.cast(getattr(hip, n), ctypes.c_void_p).value or 0 for n in _DIRECT],
    )
