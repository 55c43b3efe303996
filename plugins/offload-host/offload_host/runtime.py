"""Loads the parts of the native runtime, compiling each once for a machine."""

import base64
import functools
import hashlib
import threading
import zlib
from collections.abc import Mapping

from offload import system
from offload.backend import in_process
from offload.backend.loader import Library, keep_for_good
from offload.cache import Entry, cache_in, package_fingerprint
from offload.trace import traced
from offload_host import abi, cpu

_lock = threading.RLock()
_loaded: dict[str, Library] = {}
_PACKAGE = "offload_host.native."
_PARTS = ("pool", "replay")


def load_part(name: str, folder: str) -> Library:
    """`name` is that of a module in `offload_host.native`."""
    with _lock:
        return _loaded.get(name) or adopt_part(name, code_of_part(name, folder))


def code_of_part(name: str, folder: str) -> bytes:
    if (entry := cache_in(folder).get(_key(name))) is None:
        entry = Entry(_compile(_PACKAGE + name, cpu.levels()[cpu.BASELINE]), {})
        cache_in(folder).put(_key(name), entry)
    return entry.code


def adopt_part(name: str, code: bytes) -> Library:
    with _lock:
        if name not in _loaded:
            keep_for_good(library := Library(code))
            _loaded[name] = library
        return _loaded[name]


def cached_part(name: str, folder: str) -> Library | None:
    with _lock:
        if name not in _loaded and (entry := cache_in(folder).get(_key(name))) is not None:
            adopt_part(name, entry.code)
        return _loaded.get(name)


def stored_parts(level: cpu.Level) -> dict[str, str]:
    """As strings for a fat image, so that it runs with no compiler."""
    from offload.fastpath import library as fast_path

    baseline = cpu.all_levels(level.arch, level.is_for_windows)[cpu.BASELINE]
    codes = {name: zlib.compress(compiled(_PACKAGE + name, baseline), 9) for name in _PARTS}
    parts = {_stored_as(name)[0]: base64.b64encode(code).decode() for name, code in codes.items()}
    code = compiled(fast_path.MODULE, baseline)
    return parts | fast_path.for_image(code, level.arch, level.is_for_windows)


def adopt_parts(strings: Mapping[str, str]) -> None:
    with _lock:
        for name in _PARTS:
            for key in _stored_as(name):
                if name not in _loaded and key in strings:
                    adopt_part(name, zlib.decompress(base64.b64decode(strings[key])))


def digest_of(code: bytes) -> str:
    """For the keys of what this release compiles from a kernel's recipe."""
    return f"{hashlib.sha256(code).hexdigest()} {package_fingerprint('offload_host')}"


def _stored_as(name: str) -> list[str]:
    return [f"offload.{name}.{revision}" for revision in abi.REVISIONS]


def _key(name: str) -> str:
    """With no compiler's version in it, since none may be installed."""
    versions = f"{in_process.CALL_WORDS} {package_fingerprint('offload_host')}"
    return f"{name} {cpu.levels()[cpu.BASELINE].triple} {versions}"


@traced("compile_runtime")
def _compile(module: str, level: cpu.Level) -> bytes:
    from offload_compiler.pipeline import compiling
    from offload_host.compile_runtime import compile_part

    with compiling(module):
        return compile_part(module, level)


compiled = functools.cache(_compile)


def _after_fork() -> None:
    global _lock
    _lock = threading.RLock()


system.at_fork(after_in_child=_after_fork)
