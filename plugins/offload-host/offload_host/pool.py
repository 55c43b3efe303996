"""The native runtime as Python sees it: loading it, and one pool of threads."""

import ctypes
import os
import threading
import weakref
from typing import Any

import numpy as np

from offload.cache import Cache, Entry, compiler_version, package_fingerprint
from offload.trace import traced
from offload_host import abi, cpu
from offload_host.library import Library

_lock = threading.RLock()
_runtime: "Runtime | None" = None
_pools: "weakref.WeakSet[Pool]" = weakref.WeakSet()


def c_function(address: int, count: int) -> Any:
    """A function on 64-bit integers. The GIL is released while it runs."""
    return ctypes.CFUNCTYPE(ctypes.c_int64, *[ctypes.c_void_p] * count)(address)


def _python_function(name: str, *arguments: Any) -> Any:
    return ctypes.PYFUNCTYPE(ctypes.c_void_p, *arguments)((name, ctypes.pythonapi))


class Runtime:
    """Loaded once and never unloaded, since a worker may still be leaving it."""

    def __init__(self, library: Library) -> None:
        self.library = library
        self.run = c_function(library.address("offload_run"), 4)
        self.stop = c_function(library.address("offload_stop"), 1)


def load_runtime(cache: Cache) -> Runtime:
    global _runtime
    with _lock:
        if _runtime is None:
            versions = f"{compiler_version()} {package_fingerprint('offload_host')}"
            key = f"runtime {cpu.architecture()} {cpu.links_natively()} {versions}"
            if (entry := cache.get(key)) is None:
                cache.put(key, entry := Entry(_compile_runtime(), {}))
            _runtime = Runtime(Library(entry.code))
            ctypes.pythonapi.Py_IncRef(ctypes.py_object(_runtime))  # outlives the module at exit
        return _runtime


@traced("compile_runtime")
def _compile_runtime() -> bytes:
    from offload_host.codegen.native import compile_runtime

    return compile_runtime()


class Pool:
    """Its threads start at the first launch that is worth sharing."""

    def __init__(self, runtime: Runtime, threads: int) -> None:
        self._runtime = runtime
        self._threads = threads
        self._state = np.zeros((), abi.POOL)
        self._seats = np.zeros(threads, abi.SEAT)
        self.address = self._state.ctypes.data
        self._reset()
        _pools.add(self)
        free = _python_function("PyThread_free_lock", ctypes.c_void_p)
        weakref.finalize(self, _free_locks, free, self._seats).atexit = False

    def _reset(self) -> None:
        allocate = _python_function("PyThread_allocate_lock")
        acquire = _python_function("PyThread_acquire_lock", ctypes.c_void_p, ctypes.c_int)
        self._state[()], self._seats[:] = 0, 0
        self._seats["pool"] = self.address
        self._seats["lock"] = [allocate() for _ in range(len(self._seats))]
        for lock in self._seats["lock"].tolist():
            acquire(lock, 1)
        self._state["seats"] = self._seats.ctypes.data
        self._state["serve"] = self._runtime.library.address("offload_serve")
        self._state["started"] = 1
        self._state["threads"] = self._threads

    def stop(self) -> None:
        if self._threads:
            self._threads = 0
            self._runtime.stop(self.address)


def _free_locks(free: Any, seats: np.ndarray[Any, Any]) -> None:
    for lock in seats["lock"].tolist():
        free(lock)


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()
    for pool in _pools:
        pool._reset()  # the child has none of the workers


os.register_at_fork(after_in_child=_after_fork)
