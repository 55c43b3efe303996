"""NVIDIA's driver API, with its errors as exceptions."""

import ctypes
import functools
from typing import Any

from cuda.bindings import driver as cu

from offload import system
from offload.backend.gpu_driver import DriverError

__all__ = ["check", "cu", "entry_point"]

LIBRARY = "nvcuda.dll" if system.IS_WINDOWS else "libcuda.so.1"

Result = cu.CUresult

_BAD_KERNEL = ". Look for a bad index in a foreign kernel or one with checked=False"
_STICKY = dict.fromkeys((226, 700, 710, 714, 715, 716, 717, 718, 719), _BAD_KERNEL) | {
    214: "",
    702: ". A GPU that draws a screen stops any kernel after some seconds, so split the launch",
    721: "",
    810: "",
}
"""After one of these, every call in the process fails the same way. Each has its advice."""


def check(returned: tuple[Any, ...]) -> Any:
    """What a call gave besides its status: nothing, one value or several."""
    if returned[0]:
        raise error_for(returned[0])
    return returned[1] if len(returned) == 2 else returned[1:]


@functools.cache
def entry_point(name: str) -> int:
    """A function's address, in the library that the bindings have loaded."""
    return ctypes.cast(getattr(ctypes.CDLL(LIBRARY), name), ctypes.c_void_p).value or 0


def error_for(code: Any) -> Exception:
    status, text = cu.cuGetErrorString(code)
    message = f"{getattr(code, 'name', code)}: {'unknown' if status else text.decode()}"
    if code == Result.CUDA_ERROR_OUT_OF_MEMORY:
        return MemoryError(message)
    if int(code) in _STICKY:
        message += "; the CUDA context is lost, and only a new process can use the GPU again"
        message += _STICKY[int(code)]
    error = DriverError(message)
    error.code, error.is_sticky = code, int(code) in _STICKY
    return error
