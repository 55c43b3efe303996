"""What another compiler's compute shader takes: its buffers, push constants and group."""

from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from offload.backend import Argument, spirv_words
from offload.errors import ImageError
from offload_vulkan import spirv
from offload_vulkan.spirv import BuiltIn, Decoration, ExecutionMode, StorageClass

_BOUND = (StorageClass.StorageBuffer, StorageClass.Uniform, StorageClass.UniformConstant)


class Binding(NamedTuple):
    set: int
    number: int
    is_uniform: bool


class Size(NamedTuple):
    """Of a group, along one axis."""

    default: int
    constant: int | None = None
    """The specialisation constant that sets it, if one does."""


class Shader(NamedTuple):
    bindings: Sequence[Binding]
    pushed: Sequence[Argument]
    group: Sequence[Size]
    """The axis that varies fastest comes first."""
    problem: str = ""
    """Why it cannot be launched."""

    @property
    def arguments(self) -> tuple[Argument, ...]:
        return (Argument(8, "pointer"),) * len(self.bindings) + tuple(self.pushed)


class _Reader:
    def __init__(self, module: spirv.Module) -> None:
        self._decorations = defaultdict[object, dict[int, int]](dict)
        self._declared: dict[int, spirv.Instruction] = {}
        for instruction in module.instructions:
            op, words = instruction
            if op == "Decorate":
                self._decorations[words[0]][words[1]] = words[-1]
            elif op == "MemberDecorate":
                self._decorations[words[0], words[1]][words[2]] = words[-1]
            elif op.startswith("Type") and op != "TypeForwardPointer":
                self._declared[words[0]] = instruction
            elif op == "Variable" or "Constant" in op:
                self._declared[words[1]] = instruction
            elif op == "Function":
                break
        self._module = module

    def shader(self, function: int, listed: Sequence[int]) -> Shader:
        """Before SPIR-V 1.4, an entry point does not list the buffers that it uses."""
        bindings, pushed, problem = set(), list[Argument](), ""
        for id, (op, words) in self._declared.items():
            if op != "Variable" or (self._module.version >= (1, 4) and id not in listed):
                continue
            pointee, marks = self._declared[words[0]].operands[2], self._decorations[id]
            if words[2] == StorageClass.PushConstant:
                pushed = self._members(pointee)
            elif words[2] in _BOUND and Decoration.Binding in marks:
                if pointee not in self._declared or self._declared[pointee].op != "TypeStruct":
                    problem = "it takes an image, a sampler or an array of buffers; use buffers"
                is_old_style = Decoration.BufferBlock in self._decorations[pointee]
                is_uniform = words[2] == StorageClass.Uniform and not is_old_style
                place = marks.get(Decoration.DescriptorSet, 0), marks[Decoration.Binding]
                bindings.add(Binding(*place, is_uniform))
        return Shader(sorted(bindings), pushed, self._group(function), problem)

    def _members(self, struct: int) -> list[Argument]:
        found = []
        for number, type in enumerate(self._declared[struct].operands[1:]):
            marks = self._decorations[struct, number]
            kind = {"TypeInt": "integer", "TypeFloat": "float", "TypePointer": "pointer"}
            size, op = self._size(type, marks), self._declared[type].op
            is_word = op == "TypeInt" and size == 8  # it may be meant as an address
            found.append(
                Argument(
                    size, "word" if is_word else kind.get(op, "value"), marks[Decoration.Offset]
                )
            )
        return found

    def _size(self, type: int, marks: dict[int, int]) -> int:
        op, words = self._declared[type]
        match op:
            case "TypeVector":
                return self._size(words[1], marks) * words[2]
            case "TypeMatrix":
                return marks[Decoration.MatrixStride] * words[2]
            case "TypeArray":
                stride = self._decorations[type][Decoration.ArrayStride]
                return stride * self._declared[words[2]].operands[2]
            case "TypeStruct":
                return max((m.size + (m.offset or 0) for m in self._members(type)), default=0)
        return 8 if op == "TypePointer" else words[1] // 8

    def _group(self, function: int) -> list[Size]:
        def size(constant: int) -> Size:
            marks = self._decorations[constant]
            return Size(self._declared[constant].operands[2], marks.get(Decoration.SpecId))

        for id, (_, words) in self._declared.items():
            if self._decorations[id].get(Decoration.BuiltIn) == BuiltIn.WorkgroupSize:
                return list(map(size, words[2:5]))
        for op, words in self._module.instructions:
            is_its_mode = op.startswith("ExecutionMode") and words[0] == function
            if is_its_mode and words[1] in (ExecutionMode.LocalSize, ExecutionMode.LocalSizeId):
                return list(map(Size if op == "ExecutionMode" else size, words[2:5]))
        raise ImageError("its SPIR-V is corrupted: a compute shader has no size of group")


def shaders_in(module: spirv.Module) -> dict[str, Shader]:
    reader, found = _Reader(module), {}
    for model, function, *rest in module.each("EntryPoint"):
        if model == spirv.GL_COMPUTE:
            name = spirv_words.text(rest)
            found[name] = reader.shader(function, rest[len(spirv_words.literal(name)) :])
    return found
