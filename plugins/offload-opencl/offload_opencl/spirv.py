"""The words of a SPIR-V module."""

import array
import enum
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from offload.errors import ImageError

MAGIC = 0x07230203
PHYSICAL_32, PHYSICAL_64 = 1, 2
CONSTANT, LOCAL, CROSS_WORKGROUP, PRIVATE = 0, 4, 5, 7
"""Storage classes."""

_HEADER_WORDS = 5
_LARGEST = 1 << 28


class Op(enum.IntEnum):
    NAME = 5
    MEMORY_MODEL = 14
    ENTRY_POINT = 15
    TYPE_VOID = 19
    TYPE_INT = 21
    TYPE_FLOAT = 22
    TYPE_VECTOR = 23
    TYPE_ARRAY = 28
    TYPE_STRUCT = 30
    TYPE_POINTER = 32
    TYPE_FUNCTION = 33
    CONSTANT = 43
    FUNCTION = 54
    FUNCTION_PARAMETER = 55
    FUNCTION_END = 56
    VARIABLE = 59
    LOAD = 61
    COPY_MEMORY = 63
    DECORATE = 71
    BITCAST = 124
    LABEL = 248
    RETURN = 253


class Instruction(NamedTuple):
    op: int
    operands: Sequence[int]


class Module(NamedTuple):
    version: tuple[int, int]
    bound: int
    """Above every id."""
    instructions: list[Instruction]

    def encode(self) -> bytes:
        words = array.array("I", [MAGIC, self.version[0] << 16 | self.version[1] << 8, 0])
        words.extend((self.bound, 0))
        for op, operands in self.instructions:
            words.append(len(operands) + 1 << 16 | op)
            words.extend(operands)
        return words.tobytes()


class Additions:
    """The ids and types of code that is being added to a module."""

    def __init__(self, module: Module) -> None:
        listed = module.instructions
        start = next((at for at, (op, _) in enumerate(listed) if op == Op.FUNCTION), len(listed))
        self.declarations, self.code = listed[:start], listed[start:]
        self.ids = itertools.count(module.bound)

    def type_id(self, op: Op, *operands: int) -> int:
        for known in self.declarations:  # a type may be declared only once
            if known.op == op and tuple(known.operands[1:]) == operands:
                return known.operands[0]
        self.declarations.append(Instruction(op, [made := next(self.ids), *operands]))
        return made


def parse(data: memoryview) -> Module:
    if len(data) > _LARGEST:
        raise ImageError(f"its SPIR-V is over the limit of {_LARGEST >> 20} MiB")
    if len(data) % 4 or len(data) < 4 * _HEADER_WORDS:
        raise ImageError("its SPIR-V is truncated")
    words = array.array("I", bytes(data))
    if words[0] != MAGIC:
        words.byteswap()
    instructions, at = [], _HEADER_WORDS
    while at < len(words):
        count, op = divmod(words[at], 1 << 16)
        if count == 0 or at + count > len(words):
            raise ImageError("its SPIR-V is truncated or corrupted: an instruction does not fit")
        instructions.append(Instruction(op, words[at + 1 : at + count]))
        at += count
    return Module((words[1] >> 16 & 0xFF, words[1] >> 8 & 0xFF), words[3], instructions)


def text(words: Sequence[int]) -> str:
    return array.array("I", words).tobytes().partition(b"\0")[0].decode(errors="replace")


def literal(name: str) -> list[int]:
    encoded = name.encode()
    return list(array.array("I", encoded + bytes(4 - len(encoded) % 4)))
