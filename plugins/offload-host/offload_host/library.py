"""Compiled code in memory: loaded by the system's own loader, or else by LLVM's JIT."""

import ctypes
from collections.abc import Callable
from typing import Any

from offload.backend.formats import elf
from offload.backend.in_process import open_library, unload_with


class Library:
    """Unloaded when it is dropped."""

    def __init__(self, code: bytes) -> None:
        self._find: Callable[[str], int]
        if code.startswith(elf.MAGIC):
            handle = open_library(code)
            self._find = lambda name: ctypes.cast(handle[name], ctypes.c_void_p).value or 0
            unload_with(self, handle)
        else:
            from offload_host.jit import load_bitcode

            self._find = load_bitcode(code)

    def address(self, name: str) -> int:
        try:
            address = self._find(name)
        except AttributeError:
            address = 0
        if not address:
            raise LookupError(f"the code has no function {name!r}")
        return address

    def function(self, name: str, count: int) -> Any:
        """One that takes `count` addresses. The GIL is released while it runs."""
        return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * count)(self.address(name))


def holding_gil(name: str, *arguments: Any) -> Any:
    """A C function of this process, CPython's or the C library's, that is called with the GIL."""
    return ctypes.PYFUNCTYPE(ctypes.c_void_p, *arguments)((name, ctypes.pythonapi))
