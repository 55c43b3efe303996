"""Shared objects from memory, through Linux's dynamic loader."""

import _ctypes
import ctypes
import itertools
import os
import tempfile
import weakref

from offload.errors import BackendError

_numbers = itertools.count(1)


class Opened:
    def __init__(self, code: bytes) -> None:
        self._library = open_library(code)
        unload_with(self, self._library)

    def find(self, name: str) -> int:
        try:
            return ctypes.cast(self._library[name], ctypes.c_void_p).value or 0
        except AttributeError:
            return 0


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
