"""HIP through ctypes, for ROCm 6 and later.

AMD's own binding loads the library that it finds, even where PyTorch has loaded another, and two
runtimes in a process cannot share memory. The tests check all of this against HIP's headers.
"""

import ctypes
import functools
import os
from collections.abc import Iterator
from typing import Any

from offload import system
from offload.backend import Unavailable
from offload.backend.gpu_driver import DriverError

_CODES = {"p": ctypes.c_void_p, "i": ctypes.c_int, "u": ctypes.c_uint, "z": ctypes.c_size_t}
_CODES |= {"b": ctypes.c_ubyte, "h": ctypes.c_ushort}
SIGNATURES = {
    "hipInit": "u",
    "hipGetLastError": "",
    "hipRuntimeGetVersion": "p",
    "hipGetDeviceCount": "p",
    "hipGetDevice": "p",
    "hipSetDevice": "i",
    "hipDeviceGetName": "pii",
    "hipDeviceTotalMem": "pi",
    "hipDeviceGetAttribute": "pii",
    "hipDeviceGetPCIBusId": "pii",
    "hipGetDevicePropertiesR0600": "pi",
    "hipMalloc": "pz",
    "hipHostMalloc": "pzu",
    "hipMallocManaged": "pzu",
    "hipFree": "p",
    "hipHostFree": "p",
    "hipHostRegister": "pzu",
    "hipHostUnregister": "p",
    "hipMemPrefetchAsync": "pzip",
    "hipMemcpyAsync": "ppzip",
    "hipMemcpy2DAsync": "pzpzzzip",
    "hipMemsetD8Async": "pbzp",
    "hipMemsetD16Async": "phzp",
    "hipMemsetD32Async": "pizp",
    "hipModuleLoadData": "pp",
    "hipModuleUnload": "p",
    "hipModuleGetFunction": "ppp",
    "hipModuleGetGlobal": "pppp",
    "hipFuncGetAttribute": "pip",
    "hipModuleOccupancyMaxActiveBlocksPerMultiprocessor": "ppiz",
    "hipModuleLaunchKernel": "puuuuuuuppp",
    "hipModuleLaunchCooperativeKernel": "puuuuuuupp",
    "hipStreamCreateWithFlags": "pu",
    "hipStreamDestroy": "p",
    "hipStreamSynchronize": "p",
    "hipDeviceSynchronize": "",
    "hipStreamWaitEvent": "ppu",
    "hipStreamBeginCapture": "pi",
    "hipStreamEndCapture": "pp",
    "hipGraphInstantiate": "ppppz",
    "hipGraphLaunch": "pp",
    "hipGraphDestroy": "p",
    "hipGraphExecDestroy": "p",
    "hipEventCreate": "p",
    "hipEventDestroy": "p",
    "hipEventRecord": "pp",
    "hipEventQuery": "p",
    "hipEventSynchronize": "p",
    "hipEventElapsedTime": "ppp",
}
CONSTANTS = {
    "hipErrorOutOfMemory": 2,
    "hipErrorNoDevice": 100,
    "hipErrorInvalidDevice": 101,
    "hipErrorNotFound": 500,
    "hipErrorNotReady": 600,
    "hipErrorIllegalAddress": 700,
    "hipErrorAssert": 710,
    "hipErrorLaunchFailure": 719,
    "hipMemcpyDefault": 4,
    "hipStreamNonBlocking": 1,
    "hipHostMallocPortable": 1,
    "hipHostMallocMapped": 2,
    "hipHostRegisterPortable": 1,
    "hipStreamCaptureModeRelaxed": 2,
    "hipMemAttachGlobal": 1,
    "HIP_FUNC_ATTRIBUTE_MAX_THREADS_PER_BLOCK": 0,
    "hipDeviceAttributeClockRate": 5,
    "hipDeviceAttributeCooperativeLaunch": 10,
    "hipDeviceAttributeL2CacheSize": 19,
    "hipDeviceAttributeManagedMemory": 24,
    "hipDeviceAttributeMaxBlockDimX": 26,
    "hipDeviceAttributeMaxBlockDimY": 27,
    "hipDeviceAttributeMaxBlockDimZ": 28,
    "hipDeviceAttributeMaxGridDimX": 29,
    "hipDeviceAttributeMaxGridDimY": 30,
    "hipDeviceAttributeMaxGridDimZ": 31,
    "hipDeviceAttributeMaxThreadsPerBlock": 56,
    "hipDeviceAttributeMaxThreadsPerMultiProcessor": 57,
    "hipDeviceAttributeMemoryClockRate": 60,
    "hipDeviceAttributeMultiprocessorCount": 63,
    "hipDeviceAttributeMaxSharedMemoryPerBlock": 74,
    "hipDeviceAttributeWarpSize": 87,
}
PROPERTIES_SIZE, ARCH_NAME_OFFSET = 1472, 1160
"""Of hipDeviceProp_t as ROCm 6 fixed it, and of its gcnArchName."""

_NAME = "libamdhip64.so"
_STICKY = [CONSTANTS[f"hipError{name}"] for name in ("IllegalAddress", "Assert", "LaunchFailure")]


@functools.cache
def library() -> Any:
    # Or a kernel's bad address ends the process. Older versions of HIP, 6.3 among them, always do.
    os.environ.setdefault("HIP_SKIP_ABORT_ON_GPU_ERROR", "1")
    failures = []
    for path in _candidates():
        try:
            hip = ctypes.CDLL(path)
        except OSError as error:
            failures.append(str(error))
            continue
        if not hasattr(hip, "hipGetDevicePropertiesR0600"):
            raise Unavailable(f"{path} is older than ROCm 6; upgrade it, or set ROCM_PATH")
        for name, codes in SIGNATURES.items():
            getattr(hip, name).argtypes = [_CODES[code] for code in codes]
        hip.hipGetErrorName.restype = hip.hipGetErrorString.restype = ctypes.c_char_p
        return hip
    # A library that is there but broken says more than the names that were not found.
    reason = next(
        (text for text in failures if "No such file" not in text or _NAME not in text), None
    )
    raise Unavailable(
        f"HIP does not load ({reason or failures[0]}); install ROCm, or set ROCM_PATH"
    )


def _candidates() -> Iterator[str]:
    """First the one that is loaded already."""
    if system.IS_WINDOWS:  # the display driver brings these, and so does the HIP SDK
        for folder in ("", *(os.path.join(root, "bin") for root in _roots())):
            yield from (os.path.join(folder, f"amdhip64_{major}.dll") for major in (7, 6))
        return
    try:
        with open("/proc/self/maps") as maps:
            yield from (line[line.index("/") :].strip() for line in maps if f"/{_NAME}" in line)
    except OSError:
        pass
    names = (_NAME, f"{_NAME}.7", f"{_NAME}.6")
    for root in (*_roots(), "", "/opt/rocm"):
        yield from (os.path.join(root, "lib", name) if root else name for name in names)


def _roots() -> list[str]:
    return [os.environ[name] for name in ("ROCM_PATH", "HIP_PATH") if name in os.environ]


def check(code: int) -> None:
    if code == 0:
        return
    hip = library()
    hip.hipGetLastError()  # or another library would take this error for its own
    message = f"{hip.hipGetErrorName(code).decode()}: {hip.hipGetErrorString(code).decode()}"
    if code == CONSTANTS["hipErrorOutOfMemory"]:
        raise MemoryError(message)
    if code in _STICKY:
        message += (
            "; the HIP context is lost, and only a new process can use the GPU again. Look for a "
            "bad index in a foreign kernel or one with checked=False"
        )
    error = DriverError(message)
    error.code, error.is_sticky = code, code in _STICKY
    raise error


def output(kind: Any, function: Any, *args: Any) -> Any:
    """Calls a function whose first parameter is for its result."""
    result = kind()
    check(function(ctypes.byref(result), *args))
    return result.value
