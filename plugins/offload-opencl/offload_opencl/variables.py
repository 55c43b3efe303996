"""Adds two kernels to a module for each of its global variables, which copy it out and in."""

from collections.abc import Iterator, Sequence

from offload.backend import spirv_words
from offload_opencl import spirv
from offload_opencl.spirv import Instruction, Op

_KERNEL_MODEL = 6
_PACKED, _LINKAGE = 10, 41


def accessors(name: str) -> tuple[str, str]:
    return f"offload_pull_{name}", f"offload_push_{name}"


def add_accessors(data: memoryview) -> tuple[bytes, dict[str, int]]:
    """The new module, and each variable's size."""
    module = spirv.parse(data)
    added = spirv.Additions(module)
    listed, ids, type_id = added.declarations, added.ids, added.type_id
    entries_at = max(
        at for at, (op, _) in enumerate(listed) if op in (Op.MEMORY_MODEL, Op.ENTRY_POINT)
    )
    entries, functions, sizes = [], [], {}
    for name, variable, pointer, size in list(_variables(listed)):
        sizes[name], void = size, type_id(Op.TYPE_VOID)
        signature = type_id(Op.TYPE_FUNCTION, void, pointer)
        for accessor, step in zip(accessors(name), (1, -1), strict=True):
            function, buffer, label = next(ids), next(ids), next(ids)
            uses = [variable] if module.version >= (1, 4) else []
            entry = [_KERNEL_MODEL, function, *spirv_words.literal(accessor), *uses]
            entries.append(Instruction(Op.ENTRY_POINT, entry))
            functions += [
                Instruction(Op.FUNCTION, [void, function, 0, signature]),
                Instruction(Op.FUNCTION_PARAMETER, [pointer, buffer]),
                Instruction(Op.LABEL, [label]),
                Instruction(Op.COPY_MEMORY, [buffer, variable][::step]),
                Instruction(Op.RETURN, []),
                Instruction(Op.FUNCTION_END, []),
            ]
    head, declarations = listed[: entries_at + 1], listed[entries_at + 1 :]
    instructions = [*head, *entries, *declarations, *added.code, *functions]
    return spirv.Module(module.version, next(ids), instructions).encode(), sizes


def _variables(declarations: Sequence[Instruction]) -> Iterator[tuple[str, int, int, int]]:
    """Each one's name, id, pointer type and size."""
    names, packed, pointees, constants = {}, set(), {}, {}
    layouts: dict[int, tuple[int, int]] = {}  # size and alignment
    for op, operands in declarations:
        if op == Op.NAME:
            names[operands[0]] = spirv_words.text(operands[1:])
        elif op == Op.DECORATE and operands[1] == _LINKAGE:
            names[operands[0]] = spirv_words.text(operands[2:])
        elif op == Op.DECORATE and operands[1] == _PACKED:
            packed.add(operands[0])
        elif op == Op.CONSTANT:
            constants[operands[1]] = operands[2]
        elif op in (Op.TYPE_INT, Op.TYPE_FLOAT):
            layouts[operands[0]] = (operands[1] // 8,) * 2
        elif op == Op.TYPE_POINTER:
            layouts[operands[0]], pointees[operands[0]] = (8, 8), operands[2]
        elif op == Op.TYPE_VECTOR and operands[1] in layouts:
            layouts[operands[0]] = (layouts[operands[1]][0] * (operands[2] + operands[2] % 2),) * 2
        elif op == Op.TYPE_ARRAY and operands[1] in layouts and operands[2] in constants:
            size, alignment = layouts[operands[1]]
            layouts[operands[0]] = (size * constants[operands[2]], alignment)
        elif op == Op.TYPE_STRUCT and all(field in layouts for field in operands[1:]):
            fields = [layouts[field] for field in operands[1:]]
            layouts[operands[0]] = _struct_layout(fields, is_packed=operands[0] in packed)
        elif op == Op.VARIABLE and operands[2] == spirv.CROSS_WORKGROUP:
            name, layout = names.get(operands[1], ""), layouts.get(pointees[operands[0]])
            if name.isidentifier() and layout:
                yield name, operands[1], operands[0], layout[0]


def _struct_layout(fields: Sequence[tuple[int, int]], *, is_packed: bool) -> tuple[int, int]:
    end, largest = 0, 1
    for size, alignment in fields:
        step = 1 if is_packed else alignment or 1
        end, largest = end + -end % step + size, max(largest, step)
    return end + -end % largest, largest
