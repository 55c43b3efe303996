"""The native thread pool, as Python sees it."""

import ctypes
import threading
import weakref
from typing import Any

import numpy as np

from offload import system
from offload.backend.loader import Library, keep_for_good
from offload_host import abi

_pools: "weakref.WeakSet[Pool]" = weakref.WeakSet()


class Pool:
    """Its threads start at the first launch that is worth sharing."""

    def __init__(self, library: Library, threads: int) -> None:
        self.library = library
        self._threads = threads
        self._state = np.zeros((), abi.POOL)
        self._seats = np.zeros(threads, abi.SEAT)
        self.address = self._state.ctypes.data
        self.entry = (library.address("offload_run"), self.address)
        self._reset()
        _pools.add(self)
        free = holding_gil("PyThread_free_lock", ctypes.c_void_p)
        weakref.finalize(self, _free_locks, free, self._seats).atexit = False

    def _reset(self) -> None:
        allocate = holding_gil("PyThread_allocate_lock")
        acquire = holding_gil("PyThread_acquire_lock", ctypes.c_void_p, ctypes.c_int)
        self._state[()], self._seats[:] = 0, 0
        self._seats["pool"] = self.address
        self._seats["lock"] = [allocate() for _ in range(len(self._seats))]
        for lock in self._seats["lock"].tolist():
            acquire(lock, 1)
        self._state["seats"] = self._seats.ctypes.data
        self._state["serve"] = self.library.address("offload_serve")
        self._state["poll"] = self.library.address("offload_poll")
        self._state["main_thread"] = threading.main_thread().ident
        self._state["clock"] = system.find_symbol(system.CLOCK)
        self._state["started"] = 1
        self._state["threads"] = self._threads

    def stop(self) -> None:
        if self._threads:
            self._threads = 0
            if self.library.function("offload_stop", 1)(self.address):
                keep_for_good(self)


def holding_gil(name: str, *arguments: Any) -> Any:
    """A C function of this process, CPython's or the C library's, that is called with the GIL."""
    return ctypes.PYFUNCTYPE(ctypes.c_void_p, *arguments)(system.find_symbol(name))


def _free_locks(free: Any, seats: np.ndarray[Any, Any]) -> None:
    for lock in seats["lock"].tolist():
        free(lock)


def _after_fork() -> None:
    for pool in _pools:
        pool._reset()  # the child has none of the workers


system.at_fork(after_in_child=_after_fork)
