"""All that differs among Linux, macOS and Windows. Other modules ask here, and never look."""

import contextlib
import ctypes
import functools
import mmap
import os
import stat
import sys
from collections.abc import Callable

IS_WINDOWS = sys.platform == "win32"
IS_MACOS = sys.platform == "darwin"
IS_LINUX = sys.platform == "linux"
"""Only there does the system's loader take our code, and only there do our children fork."""
IS_FREE_THREADED = "free-threading" in sys.version
CLOCK = "PyTime_PerfCounterRaw" if sys.version_info >= (3, 13) else "_PyTime_GetPerfCounter"
"""The symbol of CPython's own clock, which is the same on every system and needs no GIL."""
LONGEST_WAIT = 0.1 if IS_WINDOWS else None
"""In seconds, for a lock. On Windows Ctrl-C does not end such a wait."""
BUNDLE: str = getattr(sys, "_MEIPASS", "")
"""In a program that PyInstaller has frozen, the folder that holds its files."""
CHILD_FLAG = "--offload-child"
READ_WITHOUT_WAITING = os.O_RDONLY | getattr(os, "O_NONBLOCK", 0)
OVERWRITE = os.O_WRONLY | os.O_CREAT | os.O_TRUNC | getattr(os, "O_BINARY", 0)


def architecture() -> str:
    """This process's, as LLVM names it. `platform.machine` would query WMI on Windows."""
    if sys.platform == "win32":
        return "aarch64" if "(ARM64)" in sys.version else "x86_64"
    return {"arm64": "aarch64", "amd64": "x86_64"}.get(machine := os.uname().machine, machine)


def memory_bytes() -> int:
    if sys.platform == "win32":
        status = (ctypes.c_uint64 * 8)(64)  # a MEMORYSTATUSEX, which starts with its own size
        _c("GlobalMemoryStatusEx", status)
        return int(status[1])
    return os.sysconf("SC_PAGE_SIZE") * os.sysconf("SC_PHYS_PAGES")


def at_fork(**hooks: Callable[[], object]) -> None:
    if sys.platform != "win32":
        os.register_at_fork(**hooks)


def python_command(module: str, *words: str, orphaned: bool = False) -> list[str]:
    """Runs a module's `main`. An orphan is no child for the program's own `os.wait` to find."""
    if BUNDLE:  # the program starts with our hook
        return [sys.executable, CHILD_FLAG, module, *words]
    if getattr(sys, "frozen", False):
        raise OSError("only a program that PyInstaller has frozen can start another Python")
    leave = "os.fork() and os._exit(0); " * (orphaned and not IS_WINDOWS)
    start = f"import os, sys; {leave}sys.path[:] = {list(map(str, sys.path))!a}"
    return [sys.executable, "-P", "-c", f"{start}; import {module} as m; m.main()", *words]


def output_of_python(module: str, *words: str, given: bytes = b"") -> bytes:
    """Of a module's `main`, in a process that the program neither sees nor waits for at its end."""
    import subprocess
    import tempfile
    import threading

    command = python_command(module, *words, orphaned=True)
    environment = os.environ | {"OPENBLAS_NUM_THREADS": "1", "OFFLOAD_TRACE": ""}
    source, sink = os.pipe()  # a file object would warn if Python exits while it is read
    try:
        try:
            with tempfile.TemporaryFile() as stdin:
                stdin.write(given)
                stdin.seek(0)
                child = subprocess.Popen(
                    command, stdin=stdin, stdout=sink, stderr=subprocess.DEVNULL, env=environment
                )
        finally:
            os.close(sink)
        threading.Thread(None, child.wait, "offload-child", daemon=True).start()
        output = b"".join(iter(lambda: os.read(source, 1 << 16), b""))
    finally:
        os.close(source)
    if not output:
        raise OSError(f"{module} failed in another process")
    return output


def user_folder(purpose: str) -> str:
    """For "cache" or "config"."""
    if named := os.environ.get(f"XDG_{purpose.upper()}_HOME"):
        return named
    if IS_WINDOWS:
        variable = "LOCALAPPDATA" if purpose == "cache" else "APPDATA"
        return os.environ.get(variable) or os.path.expanduser("~")
    apple = "Library/Caches" if purpose == "cache" else "Library/Application Support"
    return os.path.expanduser(f"~/{apple}" if IS_MACOS else f"~/.{purpose}")


def may_be_private(status: os.stat_result) -> bool:
    """Whether nobody else could write a file. Windows does not say: there, sign with `secret`."""
    if sys.platform == "win32":
        return True
    return status.st_uid == os.geteuid() and not status.st_mode & (stat.S_IWGRP | stat.S_IWOTH)


@functools.cache
def secret() -> bytes:
    """On Windows, random bytes that are kept in the user's profile, which others cannot read."""
    if not IS_WINDOWS:
        return b""
    path = os.path.join(os.environ.get("LOCALAPPDATA") or os.path.expanduser("~"), "offload.key")
    with contextlib.suppress(OSError), open(path, "ab+") as file:
        if file.tell() < 32:  # appending, so that processes that race agree on its start
            file.write(os.urandom(32))
        file.seek(0)
        return file.read(32)
    return os.urandom(32)


@functools.cache
def find_symbol(name: str) -> int:
    """The address of what CPython or the C library calls so, or 0."""
    others = ("ucrtbase", "kernel32", "ntdll") if IS_WINDOWS else ()
    for library in (ctypes.pythonapi, *map(ctypes.CDLL, others)):
        with contextlib.suppress(AttributeError):
            return ctypes.cast(library[name], ctypes.c_void_p).value or 0
    return 0


def map_pages(size: int) -> int:
    """The address of zeroed memory that can be written."""
    if sys.platform == "win32":
        address = _c("VirtualAlloc", 0, size, 0x3000, 4)  # MEM_COMMIT | MEM_RESERVE, PAGE_READWRITE
    else:
        flags = (mmap.PROT_READ | mmap.PROT_WRITE, mmap.MAP_PRIVATE | mmap.MAP_ANON)
        address = _c("mmap", 0, size, *flags, -1, 0)
    if address in (0, -1):
        raise MemoryError(f"the system has no room for {size:,} bytes of code")
    return address


def make_executable(address: int, size: int) -> bool:
    """And no longer writable. Returns whether the system allows it."""
    if sys.platform == "win32":
        before = (ctypes.c_uint32 * 1)()
        is_done = ctypes.c_int(_c("VirtualProtect", address, size, 0x20, before)).value
        _c("FlushInstructionCache", -1, address, size)
        return bool(is_done)
    status = ctypes.c_int(_c("mprotect", address, size, mmap.PROT_READ | mmap.PROT_EXEC)).value
    if IS_MACOS:  # Linux does so within mprotect
        _c("sys_icache_invalidate", address, size)
    return status == 0


def unmap_pages(address: int, size: int) -> None:
    _c("VirtualFree", address, 0, 0x8000) if IS_WINDOWS else _c("munmap", address, size)


def _c(name: str, *arguments: object) -> int:
    prototype = ctypes.CFUNCTYPE(ctypes.c_ssize_t, *[ctypes.c_void_p] * len(arguments))
    return int(prototype(find_symbol(name))(*arguments))
