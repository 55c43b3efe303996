"""Finds the native code: in a fat image, in the cache, or by having another process compile it.

Launches take the general path meanwhile, so that none waits, and this process imports no LLVM.
"""

import base64
import contextlib
import ctypes
import functools
import hashlib
import importlib.util
import json
import os
import sys
import threading
import zlib
from collections.abc import Callable, Mapping
from typing import Any, NamedTuple

from offload.backend import in_process
from offload.backend.formats import elf
from offload.cache import Entry, cache_in
from offload.trace import log

_LAUNCHES_WORTH_COMPILING_FOR = 50
_METH_O, _METH_FASTCALL_WITH_KEYWORDS = 0x8, 0x82
# It forks at once, so that this process has no child for its own `os.wait` to stumble on.
_CHILD = """
import json, os, sys
if os.fork() == 0:
    sys.path[:] = json.loads(sys.argv[1])
    from offload_fastpath.library import compile_into
    sys.stdout.buffer.write(compile_into(sys.argv[2]))
"""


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
    if _native is not None or "t" in sys.abiflags:  # it relies on the GIL
        return _native
    if (text := stored.get(_key())) is not None:
        return load(zlib.decompress(base64.b64decode(text)))
    _misses += 1
    if _misses in (1, _LAUNCHES_WORTH_COMPILING_FOR):
        entry = cache_in(folder).get(_key())
        if entry is not None and entry.code.startswith(elf.MAGIC):
            return load(entry.code)
        if _misses > 1:
            threading.Thread(
                None, _obtain, "offload-fast-path", (folder, entry), daemon=True
            ).start()
    return None


def compile_into(folder: str) -> bytes:
    """The code, which goes into the cache too if that folder exists."""
    code = _compile()
    if os.path.isdir(folder):
        cache_in(folder).put(_key(), Entry(code, {}))
    return code


def for_image() -> dict[str, str]:
    """As a string for a fat image, so that it needs no compiler."""
    return {_key(): base64.b64encode(zlib.compress(_compile(), 9)).decode()}


def load(code: bytes) -> Native:
    global _native
    if code.startswith(elf.MAGIC):
        library = in_process.open_library(code)

        def address(name: str) -> int:
            return ctypes.cast(library[name], ctypes.c_void_p).value or 0

    else:  # bitcode, for a machine that our linker does not serve
        from offload_host.jit import load_bitcode

        address = load_bitcode(code)  # type: ignore[assignment]
    definitions = [
        _MethodDefinition(b"launch", address("offload_launch"), _METH_FASTCALL_WITH_KEYWORDS),
        _MethodDefinition(b"run_packed", address("offload_run_packed"), _METH_O),
    ]
    ctypes.pythonapi.Py_IncRef(ctypes.py_object((definitions, address)))  # calls may come at exit
    prototype = ctypes.PYFUNCTYPE(
        ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p
    )
    new_function = prototype(("PyCFunction_NewEx", ctypes.pythonapi))
    _native = Native(*(new_function(ctypes.addressof(d), None, None) for d in definitions))
    return _native


def _obtain(folder: str, entry: Entry | None) -> None:
    try:
        load(entry.code if entry else _compile_elsewhere(folder))
    except Exception as error:
        log("there is no fast path: %r", error)


def _compile_elsewhere(folder: str) -> bytes:
    import subprocess

    is_installed = all(map(importlib.util.find_spec, ("offload_compiler", "llvmlite")))
    if not is_installed or getattr(sys, "frozen", False):
        raise LookupError("it is in no cache, and there is no compiler to run")
    with contextlib.suppress(OSError):
        os.makedirs(folder, mode=0o700, exist_ok=True)
    command = [sys.executable, "-P", "-c", _CHILD, json.dumps(list(map(str, sys.path))), folder]
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OFFLOAD_TRACE": ""}
    source, sink = os.pipe()  # a file object would warn if Python exits while it is read
    try:
        try:
            quiet = subprocess.DEVNULL
            subprocess.run(command, stdin=quiet, stdout=sink, stderr=quiet, env=environment)
        finally:
            os.close(sink)
        code = b"".join(iter(lambda: os.read(source, 1 << 16), b""))
    finally:
        os.close(source)
    if not code:
        raise LookupError("compiling it failed")
    return code


@functools.cache
def _compile() -> bytes:
    from offload_compiler.pipeline import compiling
    from offload_host.compile_runtime import compile_part

    with compiling("the fast path"):
        return compile_part("offload_fastpath.native")


@functools.cache
def _key() -> str:
    """The code reads Python's objects, whose layout belongs to one version."""
    shared = (in_process.CALL_WORDS, in_process.HEADER_WORDS, in_process.REPORT_WORDS)
    digest = hashlib.sha256(repr(shared).encode())
    for name in ("layout.py", "native.py"):
        with open(os.path.join(os.path.dirname(__file__), name), "rb") as file:
            digest.update(file.read())
    machine = f"{sys.implementation.cache_tag}{sys.abiflags}.{sys.platform}.{os.uname().machine}"
    return f"offload.fast_path.{digest.hexdigest()[:16]}.{machine}"


def _after_fork() -> None:
    global _misses
    _misses = 0  # the thread that was waiting for the code is not here


os.register_at_fork(after_in_child=_after_fork)
