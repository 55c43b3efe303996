"""Finds the native code: in a fat image, in the cache, or by having another process compile it.

Launches take the general path meanwhile, so that none waits, and this process imports no LLVM.
"""

import base64
import contextlib
import ctypes
import functools
import hashlib
import importlib.util
import os
import sys
import threading
import zlib
from collections.abc import Callable, Mapping
from pathlib import Path
from typing import Any, NamedTuple

from offload import system
from offload.backend.loader import Library, keep_for_good
from offload.cache import Entry, cache_in, folder_of, package_fingerprint
from offload.discovery.registry import installed
from offload.errors import BackendError
from offload.trace import log

MODULE = "offload.fastpath.native"
"""In the kernel language. The host's backend compiles it; without that there is no fast path."""
_LAUNCHES_WORTH_COMPILING_FOR = 50
_SOURCES = (
    ("offload", "fastpath/*.py"),
    ("offload", "fastpath/native/*.py"),
    ("offload", "backend/*.py"),
    ("offload", "runtime/*.py"),
)
"""What the code is compiled from, and what defines the objects that it reads."""
_METH_O, _METH_FASTCALL_WITH_KEYWORDS = 0x8, 0x82


class Native(NamedTuple):
    launch: Callable[..., Any]
    run_packed: Callable[[list[Any]], BaseException | None]


class _MethodDefinition(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("function", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


_native: Native | None = None
_misses = 0


def find(stored: Mapping[str, str], folder: str) -> Native | None:
    """None until it is there."""
    global _misses
    if _native is not None:
        return _native
    if (text := stored.get(_key())) is not None:
        return load(zlib.decompress(base64.b64decode(text)))
    _misses += 1
    if _misses in (1, _LAUNCHES_WORTH_COMPILING_FOR):
        if (entry := cache_in(folder).get(_cache_key())) is not None:
            return load(entry.code)
        if _misses > 1:
            threading.Thread(None, _obtain, "offload-fast-path", (folder,), daemon=True).start()
    return None


def main() -> None:
    """The other process."""
    sys.stdout.buffer.write(compile_into(sys.argv[1]))


def compile_into(folder: str) -> bytes:
    """The code, which goes into the cache too if that folder exists."""
    code: bytes = installed()["host"].call("offload_target", arch="host").compile_native(MODULE)
    if os.path.isdir(folder):
        cache_in(folder).put(_cache_key(), Entry(code, {}))
    return code


def for_image(code: bytes, arch: str, for_windows: bool) -> dict[str, str]:
    """As a string for a fat image, so that it needs no compiler."""
    return {_key(arch, for_windows): base64.b64encode(zlib.compress(code, 9)).decode()}


def load(code: bytes) -> Native:
    global _native
    address = Library(code).address
    definitions = [
        _MethodDefinition(b"launch", address("offload_launch"), _METH_FASTCALL_WITH_KEYWORDS),
        _MethodDefinition(b"run_packed", address("offload_run_packed"), _METH_O),
    ]
    keep_for_good((definitions, address))
    prototype = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    new_function = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    _native = Native(*(new_function(ctypes.addressof(d), None, None) for d in definitions))
    return _native


def _obtain(folder: str) -> None:
    try:
        load(_compile_elsewhere(folder))
    except Exception as error:
        log("there is no fast path: %r", error)


def _compile_elsewhere(folder: str) -> bytes:
    if not all(map(importlib.util.find_spec, ("offload_compiler", "llvmlite"))):
        raise LookupError("it is in no cache, and there is no compiler to run")
    with contextlib.suppress(OSError):
        os.makedirs(folder, mode=0o700, exist_ok=True)
    return system.output_of_python(__name__, folder)


@functools.cache
def _key(arch: str = system.architecture(), for_windows: bool = system.IS_WINDOWS) -> str:
    """The code reads Python's objects and the core's, whose layouts belong to one version."""
    digest = hashlib.sha256(repr(object.__basicsize__).encode())
    for package, pattern in _SOURCES:
        for path in sorted(Path(folder_of(package)).glob(pattern), key=lambda path: path.name):
            digest.update(path.read_bytes().replace(b"\r\n", b"\n"))  # as git may on Windows
    machine = f"{sys.implementation.cache_tag}.{arch}" + ".windows" * (
        for_windows and arch == "x86_64"
    )
    return f"offload.fast_path.{digest.hexdigest()[:16]}.{machine}"


def _cache_key() -> str:
    """An image keeps the code that it was built with, but the cache follows the compiler."""
    try:
        return " ".join([_key(), *map(package_fingerprint, ("offload_host", "offload_compiler"))])
    except BackendError:  # nothing could have compiled it
        return _key()


def _after_fork() -> None:
    global _misses
    _misses = 0  # the thread that was waiting for the code is not here


system.at_fork(after_in_child=_after_fork)
