"""C++ names as their authors wrote them.

The C++ runtime does the work, in a child process: a short name can expand without bound.
"""

import contextlib
import ctypes
import subprocess
import sys
from collections.abc import Iterable

from offload import system

_SECONDS = 5
_MOST_BYTES = 1 << 28


def demangle(names: Iterable[str]) -> dict[str, str]:
    """Each name's readable form, which is the name itself if it is not C++'s."""
    readable = {name: name for name in names}
    if mangled := [n for n in readable if n[:2] == "_Z" and n.isprintable() and " " not in n]:
        try:
            command, text = system.python_command(__name__), "\n".join(mangled).encode()
            run = subprocess.run(command, input=text, capture_output=True, timeout=_SECONDS)
            output = run.stdout
        except (OSError, subprocess.TimeoutExpired) as error:
            output = getattr(error, "stdout", None) or b""
        readable.update(
            zip(mangled, output.decode(errors="replace").split("\n")[:-1], strict=False)
        )
    return readable


def main() -> None:
    import resource  # Windows lacks it, and the C++ runtime too: there the names stay as they are

    with contextlib.suppress(ValueError):  # macOS refuses a limit below what is mapped already
        resource.setrlimit(resource.RLIMIT_DATA, (_MOST_BYTES, _MOST_BYTES))
    convert = ctypes.CDLL("libc++abi.dylib" if system.IS_MACOS else "libstdc++.so.6")[
        "__cxa_demangle"
    ]
    convert.restype = ctypes.c_char_p
    for name in sys.stdin.buffer.read().split():
        sys.stdout.buffer.write((convert(name, None, None, None) or name)[:65536] + b"\n")
        sys.stdout.flush()


def spellings(readable: str) -> set[str]:
    """What a user may call `void ns::scale<float>(float*)`, with spaces left out."""
    name = _before_last_brackets(readable, "()").removeprefix("void ")
    plain = _before_last_brackets(name, "<>")
    unqualified = name[plain.rfind(":") + 1 :]
    forms = (readable, readable.removeprefix("void "), name, plain, unqualified)
    return {form.replace(" ", "") for form in (*forms, plain.rpartition(":")[2])}


def _before_last_brackets(text: str, pair: str) -> str:
    depth = 0
    for position in range(len(text) - 1, 0, -1) if text.endswith(pair[1]) else ():
        depth += (text[position] == pair[1]) - (text[position] == pair[0])
        if depth == 0:
            return text[:position]
    return text
