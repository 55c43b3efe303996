"""What our shaders and their launches agree on.

The push constants are words of 8 bytes: three addresses, and then the first parameters. The size
of a group is the specialisation constants 0 to 2. What the driver must know of a module is in
strings within it.
"""

import base64
from collections.abc import Iterable, Iterator

from offload.backend import spirv_words
from offload.backend.lowered import LOCK_BYTES
from offload_vulkan import spirv

WORD, PUSHED_WORDS = 8, 16
"""Every device takes 128 bytes of push constants."""
CONSTANTS, COMMON, OVERFLOW, FIRST_PARAMETER = range(4)
"""The module's constants; the context's common block; and the parameters that do not fit."""

TWO, ALARM, COMMON_BYTES = LOCK_BYTES, LOCK_BYTES + WORD, LOCK_BYTES + 2 * WORD
"""After the locks in the common block: a 2 that no compiler knows, and the address of a word in
the host's memory, which a kernel sets if one of its loops was cut short."""

SPREADS_LOADS = 3
"""The specialisation constant that is 1 where the lanes must not seem to share an address."""

_RELIES_ON, _CONSTANTS = "offload relies on ", "offload constants "
_LONGEST_STRING = 1 << 17


def notes(relies_on: Iterable[str], constants: bytes) -> Iterator[str]:
    yield from (_RELIES_ON + feature for feature in sorted(relies_on))
    for start in range(0, len(constants), _LONGEST_STRING):
        yield _CONSTANTS + base64.b64encode(constants[start : start + _LONGEST_STRING]).decode()


def _noted(module: spirv.Module, start: str) -> list[str]:
    strings = (spirv_words.text(operands[1:]) for operands in module.each("String"))
    return [text.removeprefix(start) for text in strings if text.startswith(start)]


def relied_on(module: spirv.Module) -> set[str]:
    return set(_noted(module, _RELIES_ON))


def constants_of(module: spirv.Module) -> bytes:
    return b"".join(map(base64.b64decode, _noted(module, _CONSTANTS)))
