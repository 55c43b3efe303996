"""The instructions of a SPIR-V module."""

import enum
import itertools
from collections.abc import Sequence
from typing import NamedTuple

from offload.backend import spirv_words

PHYSICAL_32, PHYSICAL_64 = 1, 2
CONSTANT, LOCAL, CROSS_WORKGROUP, PRIVATE = 0, 4, 5, 7
"""Storage classes."""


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
        return spirv_words.encode(*self)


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


def parse(data: bytes | memoryview) -> Module:
    version, bound, found = spirv_words.decode(data)
    return Module(version, bound, [Instruction(*each) for each in found])
