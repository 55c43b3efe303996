"""What the host's plugin, which ships with the core, offers beyond the versioned contract."""

import _ctypes
import ctypes
import itertools
import os
import tempfile
import weakref
from abc import abstractmethod
from collections.abc import Callable
from contextlib import AbstractContextManager
from typing import Any

from offload.backend.driver import Context, Grid
from offload.backend.target import Target
from offload.errors import BackendError

CALL_WORDS = ("run", "pool", "is_brief", "entry", "units", "grain", "scratch_size")
HEADER_WORDS = 7
REPORT_WORDS = 33
"""A direct call is CALL_WORDS, a header and the arguments. `run(pool, &entry, &header, &report)`
gives 0, or a status for `KernelContext.failure`. `is_brief`: it surely ends within microseconds."""

_numbers = itertools.count(1)


class KernelContext(Context):
    """A context that runs Python kernels, in place on any memory of the host."""

    target: Target

    @abstractmethod
    def direct_calls(self, kernel: Any) -> Callable[[Grid], bytes | None]:
        """For a grid, all of a call but its arguments; None while that would need a compiler."""

    @abstractmethod
    def failure(self, status: int, report: bytes) -> BaseException:
        """A Fault, or what else ended a direct call."""

    @abstractmethod
    def core(self) -> AbstractContextManager[object]:
        """Held by a queue's thread while it runs kernels, so that only so many do at once."""


def unload_with(owner: object, library: ctypes.CDLL) -> None:
    weakref.finalize(owner, _ctypes.dlclose, library._handle).atexit = False


def open_library(code: bytes) -> ctypes.CDLL:
    """A shared object from memory, through the system's own loader."""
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
