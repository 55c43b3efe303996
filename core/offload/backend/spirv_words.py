"""A SPIR-V module's words, whatever its instructions mean."""

import array
from collections.abc import Iterable, Sequence

from offload.errors import ImageError

_MAGIC = 0x07230203
_HEADER_WORDS = 5
_LARGEST = 1 << 28

Version = tuple[int, int]
Instruction = tuple[int, Sequence[int]]
"""An opcode and its operands."""


def decode(data: bytes | memoryview) -> tuple[Version, int, list[Instruction]]:
    """The number in the middle is above every id."""
    if len(data) > _LARGEST:
        raise ImageError(f"its SPIR-V is over the limit of {_LARGEST >> 20} MiB")
    if len(data) % 4 or len(data) < 4 * _HEADER_WORDS:
        raise ImageError("its SPIR-V is truncated")
    words = array.array("I", bytes(data))
    if words[0] != _MAGIC:
        words.byteswap()
    instructions, at = list[Instruction](), _HEADER_WORDS
    while at < len(words):
        count, op = divmod(words[at], 1 << 16)
        if count == 0 or at + count > len(words):
            raise ImageError("its SPIR-V is truncated or corrupted: an instruction does not fit")
        instructions.append((op, words[at + 1 : at + count]))
        at += count
    return (words[1] >> 16 & 0xFF, words[1] >> 8 & 0xFF), words[3], instructions


def encode(version: Version, bound: int, instructions: Iterable[Instruction]) -> bytes:
    words = array.array("I", [_MAGIC, version[0] << 16 | version[1] << 8, 0, bound, 0])
    for op, operands in instructions:
        words.append(len(operands) + 1 << 16 | op)
        words.extend(operands)
    return words.tobytes()


def text(words: Sequence[int]) -> str:
    return array.array("I", words).tobytes().partition(b"\0")[0].decode(errors="replace")


def literal(name: str) -> list[int]:
    encoded = name.encode()
    return list(array.array("I", encoded + bytes(4 - len(encoded) % 4)))
