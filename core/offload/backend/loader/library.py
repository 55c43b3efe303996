"""Compiled code in memory."""

import ctypes
from typing import Any

from offload import system
from offload.backend.loader.dynamic import Opened
from offload.backend.loader.mapping import Mapped


class Library:
    """Unloaded when it is dropped."""

    def __init__(self, code: bytes) -> None:
        self._loaded = Opened(code) if system.IS_LINUX else Mapped(code)

    def address(self, name: str) -> int:
        if not (address := self._loaded.find(name)):
            raise LookupError(f"the code has no function {name!r}")
        return address

    def function(self, name: str, count: int) -> Any:
        """One that takes `count` addresses. The GIL is released while it runs."""
        return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * count)(self.address(name))


def keep_for_good(item: object) -> None:
    """For what native code may still refer to while Python exits."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(item))
