"""Keeps Intel's driver for CPUs from interleaving the private arrays of a vector's work-items.

It does that to speed up their accesses, and then leaves an address as it was if its pointer has
passed through a select. Its own optimiser makes such selects, of any two places in any arrays, so
no way of indexing is safe. It does not interleave an array that has a volatile access.
"""

from offload_opencl import spirv
from offload_opencl.spirv import Instruction, Op

_VOLATILE = 1


def keep_in_order(data: memoryview) -> bytes:
    module = spirv.parse(data)
    added = spirv.Additions(module)
    pointees = {words[0]: words[2] for op, words in added.declarations if op == Op.TYPE_POINTER}
    elements = {words[0]: words[1] for op, words in added.declarations if op == Op.TYPE_ARRAY}
    code, reads = [], list[Instruction]()
    for instruction in added.code:
        if instruction.op != Op.VARIABLE:  # a function's variables must all come first
            code += reads
            reads = []
        elif (element := pointees.get(instruction.operands[0], 0)) in elements:
            while element in elements:
                element = elements[element]
            pointer = added.type_id(Op.TYPE_POINTER, spirv.PRIVATE, element)
            reads += [
                Instruction(Op.BITCAST, [pointer, at := next(added.ids), instruction.operands[1]]),
                Instruction(Op.LOAD, [element, next(added.ids), at, _VOLATILE]),
            ]
        code.append(instruction)
    return spirv.Module(module.version, next(added.ids), added.declarations + code).encode()
