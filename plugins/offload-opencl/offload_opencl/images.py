"""SPIR-V modules for OpenCL, and bitcode."""

from offload.backend import Argument, Fit, Kernels, Member, spirv_words
from offload.backend.formats import BITCODE_MAGICS, read_bitcode
from offload.errors import ImageError
from offload_opencl import spirv
from offload_opencl.spirv import Op

ARCH = "spirv64"

_ARCHITECTURES = {spirv.PHYSICAL_32: "spirv32", spirv.PHYSICAL_64: ARCH}
_POINTER_KINDS = {
    spirv.CROSS_WORKGROUP: "pointer",
    spirv.CONSTANT: "pointer",
    spirv.LOCAL: "shared",
}


def read(data: memoryview) -> list[Member]:
    if data[:4] in BITCODE_MAGICS:
        return [Member("bitcode", ARCH, read_bitcode(data).kernels, data)]
    module = spirv.parse(data)
    models = [operands for op, operands in module.instructions if op == Op.MEMORY_MODEL]
    if not models or module.instructions[-1].op != Op.FUNCTION_END:
        raise ImageError("its SPIR-V is truncated, or holds no code")
    if models[0][0] not in _ARCHITECTURES:
        raise ImageError("it is SPIR-V for graphics; build it for OpenCL, with --target=spirv64")
    details = {"version": "{}.{}".format(*module.version)}
    return [Member("spirv", _ARCHITECTURES[models[0][0]], _kernels(module), data, details=details)]


def fit(member: Member, arch: str) -> Fit:
    if member.arch != arch:
        return Fit(None, f"it is for OpenCL devices that take {member.arch}")
    return Fit(int(member.kind == "bitcode"))


def _kernels(module: spirv.Module) -> Kernels:
    types: dict[int, Argument] = {}
    signatures, functions, names = {}, {}, {}
    for op, operands in module.instructions:
        if op in (Op.TYPE_INT, Op.TYPE_FLOAT):
            kind = "integer" if op == Op.TYPE_INT else "float"
            types[operands[0]] = Argument(operands[1] // 8, kind)
        elif op == Op.TYPE_VECTOR and operands[1] in types:
            types[operands[0]] = Argument(types[operands[1]].size * (operands[2] + operands[2] % 2))
        elif op == Op.TYPE_POINTER and operands[1] in _POINTER_KINDS:
            types[operands[0]] = Argument(8, _POINTER_KINDS[operands[1]])
        elif op == Op.TYPE_FUNCTION:
            signatures[operands[0]] = operands[2:]
        elif op == Op.FUNCTION:
            functions[operands[1]] = operands[3]
        elif op == Op.ENTRY_POINT:
            names[spirv_words.text(operands[2:])] = operands[1]
    if not functions.keys() >= set(names.values()):
        raise ImageError("its SPIR-V is truncated or corrupted: a kernel has no body")
    listed = {name: signatures[functions[function]] for name, function in names.items()}
    return {
        name: tuple(map(types.__getitem__, ids)) if types.keys() >= set(ids) else None
        for name, ids in listed.items()
    }
