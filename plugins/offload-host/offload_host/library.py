"""Compiled code in memory: loaded by the system's own loader, or else by LLVM's JIT."""

import _ctypes
import ctypes
import itertools
import os
import tempfile
import weakref
from collections.abc import Callable
from typing import Any

from offload.backend.formats import elf
from offload.errors import BackendError

_numbers = itertools.count(1)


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


def unload_with(owner: object, library: ctypes.CDLL) -> None:
    weakref.finalize(owner, _ctypes.dlclose, library._handle).atexit = False


def open_library(code: bytes) -> ctypes.CDLL:
    try:
        return _open_from_memory(code)
    except (OSError, AttributeError) as first:
        try:
            with tempfile.NamedTemporaryFile(prefix=f"offload-{next(_numbers)}-") as file:
                file.write(code)
                file.flush()
                return ctypes.CDLL(file.name)
        except OSError as second:
            raise BackendError(
                f"cannot load compiled code from memory ({first}) or from a temporary file "
                f"({second}); set TMPDIR to a folder that allows execution"
            ) from second


def _open_from_memory(code: bytes) -> ctypes.CDLL:
    with open(os.memfd_create("offload"), "wb") as file:
        file.write(code)
        file.flush()
        # The loader knows a library by its path, and descriptors are reused: so vary the spelling.
        detour = f"{next(_numbers):b}".replace("0", "/").replace("1", "/.")
        return ctypes.CDLL(f"/proc/self/fd{detour}/{file.fileno()}")


def holding_gil(name: str, *arguments: Any) -> Any:
    """A C function of this process, CPython's or the C library's, that is called with the GIL."""
    return ctypes.PYFUNCTYPE(ctypes.c_void_p, *arguments)((name, ctypes.pythonapi))
