"""Numba's `@cfunc` as an image with one kernel."""

import ctypes
import os
import sys
from typing import Any

from offload.backend import Argument
from offload.backend.target import LoadedFunction
from offload.errors import ImageError


def is_cfunc(value: object) -> bool:
    module = sys.modules.get("numba.core.ccallback")
    return module is not None and isinstance(value, module.CFunc)


def cfunc_member(cfunc: Any) -> LoadedFunction:
    try:
        parameters = tuple(map(_argument, cfunc.ctypes.argtypes))
    except TypeError as error:
        raise ImageError(f"{cfunc.__name__} must take only numbers and pointers: {error}") from None
    member = LoadedFunction(
        "host", os.uname().machine, {cfunc.__name__: parameters}, memoryview(b"")
    )
    member.address, member.owner = cfunc.address, cfunc
    return member


def _argument(kind: Any) -> Argument:
    code = kind._type_
    if not isinstance(code, str) or code == "P":
        return Argument(ctypes.sizeof(kind), "pointer")
    return Argument(ctypes.sizeof(kind), "float" if code in "fd" else "integer")
