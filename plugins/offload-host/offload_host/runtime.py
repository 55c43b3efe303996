"""Loads the parts of the native runtime, compiling each once for a machine."""

import base64
import ctypes
import functools
import os
import threading
import zlib
from collections.abc import Mapping

from offload.backend import in_process
from offload.cache import Entry, cache_in, package_fingerprint
from offload.trace import traced
from offload_host import abi, cpu
from offload_host.library import Library

_lock = threading.RLock()
_loaded: dict[str, Library] = {}
_STORED = {name: f"offload.{name}.{abi.REVISION}" for name in ("pool", "replay")}


def load_part(name: str, folder: str) -> Library:
    """`name` is that of a module in `offload_host.native`."""
    with _lock:
        if (library := cached_part(name, folder)) is None:
            cache_in(folder).put(_key(name), entry := Entry(_compile(name), {}))
            library = _load(name, entry)
        return library


def cached_part(name: str, folder: str) -> Library | None:
    with _lock:
        if name not in _loaded and (entry := cache_in(folder).get(_key(name))) is not None:
            _load(name, entry)
        return _loaded.get(name)


def stored_parts() -> dict[str, str]:
    """As strings for a fat image, so that it runs with no compiler."""
    from offload_fastpath.library import for_image

    codes = {key: zlib.compress(_compiled_once(name), 9) for name, key in _STORED.items()}
    parts = {key: base64.b64encode(code).decode() for key, code in codes.items()}
    return parts | for_image()


def adopt_parts(strings: Mapping[str, str]) -> None:
    with _lock:
        for name, key in _STORED.items():
            if name not in _loaded and key in strings:
                _load(name, Entry(zlib.decompress(base64.b64decode(strings[key])), {}))


def keep_for_good(item: object) -> None:
    """For what native code may still refer to while Python exits."""
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(item))


def _key(name: str) -> str:
    """With no compiler's version in it, since none may be installed."""
    versions = f"{in_process.CALL_WORDS} {package_fingerprint('offload_host')}"
    return f"{name} {cpu.architecture()} {cpu.links_natively()} {versions}"


def _load(name: str, entry: Entry) -> Library:
    library = _loaded[name] = Library(entry.code)
    keep_for_good(library)
    return library


@traced("compile_runtime")
def _compile(name: str) -> bytes:
    from offload_compiler.pipeline import compiling
    from offload_host.compile_runtime import compile_part

    with compiling(name):
        return compile_part(f"offload_host.native.{name}")


_compiled_once = functools.cache(_compile)


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


os.register_at_fork(after_in_child=_after_fork)
