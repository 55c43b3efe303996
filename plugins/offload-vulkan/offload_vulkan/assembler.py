"""Collects the sections of a SPIR-V module, with each type and constant declared once."""

import itertools
from collections.abc import Sequence

from offload.backend import spirv_words
from offload_vulkan import spirv
from offload_vulkan.spirv import Capability, Decoration, Instruction, StorageClass

_PHYSICAL_STORAGE_BUFFER_64, _VULKAN_MEMORY_MODEL = 5348, 3
_ENABLED_BY = {
    "float64": (Capability.Float64,),
    "uint8": (Capability.Int8, Capability.StorageBuffer8BitAccess),
    "uint16": (Capability.Int16, Capability.StorageBuffer16BitAccess),
}


def width_of(type: str) -> int:
    return int(type.lstrip("uintfloa"))


class Assembler:
    def __init__(self) -> None:
        self._ids = itertools.count(1)
        self.capabilities = {
            Capability.Shader,
            Capability.Int64,
            Capability.VulkanMemoryModel,
            Capability.PhysicalStorageBufferAddresses,
        }
        self.extensions: set[str] = set()
        self.glsl = self.new()
        """The id of the extended instructions."""
        self.entry_points: list[Instruction] = []
        self.code: list[Instruction] = []
        self._decorations: list[Instruction] = []
        self._declarations: list[Instruction] = []
        self._known: dict[object, int] = {}

    def new(self) -> int:
        return next(self._ids)

    def decorate(self, target: int, decoration: Decoration, *operands: int) -> None:
        self._decorations.append(Instruction("Decorate", [target, decoration, *operands]))

    def place_member(self, struct: int, member: int, offset: int) -> None:
        operands = [struct, member, Decoration.Offset, offset]
        self._decorations.append(Instruction("MemberDecorate", operands))

    def declare(self, op: str, type: int | None, *operands: int) -> int:
        """Something new, even if there is one like it."""
        result = self.new()
        typed = [result] if type is None else [type, result]
        self._declarations.append(Instruction(op, [*typed, *operands]))
        return result

    def unique(self, op: str, type: int | None, *operands: int) -> int:
        if (key := (op, type, operands)) not in self._known:
            self._known[key] = self.declare(op, type, *operands)
        return self._known[key]

    def type(self, name: str) -> int:
        """Integers have no sign here: each instruction says which it means."""
        if name not in self._known:
            if name in ("bool", "void"):
                self._known[name] = self.unique(f"Type{name.title()}", None)
            elif name.startswith("float"):
                self._known[name] = self.unique("TypeFloat", None, width_of(name))
            else:
                self._known[name] = self.unique("TypeInt", None, width_of(name), 0)
            self.capabilities.update(_ENABLED_BY.get(name, ()))
        return self._known[name]

    def pointer(self, storage: StorageClass, pointee: int) -> int:
        return self.unique("TypePointer", None, storage, pointee)

    def vector(self, length: int) -> int:
        return self.unique("TypeVector", None, self.type("uint32"), length)

    def constant(self, bits: int, type: str = "uint32") -> int:
        if type == "bool":
            return self.unique(f"Constant{bool(bits)}", self.type(type))
        words = [bits & 0xFFFFFFFF, bits >> 32][: width_of(type) // 32]
        return self.unique("Constant", self.type(type), *words)

    def variable(self, storage: StorageClass, pointee: int) -> int:
        return self.declare("Variable", self.pointer(storage, pointee), storage)

    def finish(self, strings: Sequence[str]) -> spirv.Module:
        instructions = [
            *(Instruction("Capability", [each]) for each in sorted(self.capabilities)),
            *(
                Instruction("Extension", spirv_words.literal(each))
                for each in sorted(self.extensions)
            ),
            Instruction("ExtInstImport", [self.glsl, *spirv_words.literal("GLSL.std.450")]),
            Instruction("MemoryModel", [_PHYSICAL_STORAGE_BUFFER_64, _VULKAN_MEMORY_MODEL]),
            *self.entry_points,
            *(Instruction("String", [self.new(), *spirv_words.literal(each)]) for each in strings),
            *self._decorations,
            *self._declarations,
            *self.code,
        ]
        return spirv.Module((1, 5), self.new(), instructions)
