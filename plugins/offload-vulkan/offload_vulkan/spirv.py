"""The instructions of a SPIR-V module, and the specification's numbers for what we use of it."""

import enum
from collections.abc import Iterable, Sequence
from typing import NamedTuple

from offload.backend import spirv_words

_OPCODES = """
    7 String; 10 Extension ExtInstImport ExtInst; 14 MemoryModel EntryPoint ExecutionMode
    Capability; 19 TypeVoid TypeBool TypeInt TypeFloat TypeVector TypeMatrix; 28 TypeArray
    TypeRuntimeArray TypeStruct; 32 TypePointer TypeFunction; 39 TypeForwardPointer; 41 ConstantTrue
    ConstantFalse Constant ConstantComposite; 50 SpecConstant SpecConstantComposite; 54 Function
    FunctionParameter FunctionEnd FunctionCall; 59 Variable; 61 Load Store; 65 AccessChain; 71
    Decorate MemberDecorate; 80 CompositeConstruct CompositeExtract; 109 ConvertFToU ConvertFToS
    ConvertSToF ConvertUToF UConvert SConvert FConvert; 120 ConvertUToPtr; 124 Bitcast; 127 FNegate
    IAdd FAdd ISub FSub IMul FMul UDiv; 136 FDiv; 164 LogicalEqual LogicalNotEqual LogicalOr
    LogicalAnd LogicalNot Select IEqual INotEqual UGreaterThan SGreaterThan UGreaterThanEqual
    SGreaterThanEqual ULessThan SLessThan ULessThanEqual SLessThanEqual FOrdEqual; 183
    FUnordNotEqual FOrdLessThan; 186 FOrdGreaterThan; 188 FOrdLessThanEqual; 190
    FOrdGreaterThanEqual; 194 ShiftRightLogical ShiftRightArithmetic ShiftLeftLogical BitwiseOr
    BitwiseXor BitwiseAnd Not; 205 BitCount; 224 ControlBarrier MemoryBarrier; 227 AtomicLoad; 229
    AtomicExchange AtomicCompareExchange; 234 AtomicIAdd; 236 AtomicSMin AtomicUMin AtomicSMax
    AtomicUMax AtomicAnd AtomicOr AtomicXor; 246 LoopMerge SelectionMerge Label Branch
    BranchConditional Switch; 253 Return ReturnValue Unreachable; 331 ExecutionModeId; 339
    GroupNonUniformBallot; 345 GroupNonUniformShuffle; 6035 AtomicFAddEXT
"""
OP = {
    name: number
    for first, *names in map(str.split, _OPCODES.split(";"))
    for number, name in enumerate(names, int(first))
}
"""Each run of names above counts up from its number."""
NAMES = {number: name for name, number in OP.items()}


class Capability(enum.IntEnum):
    Shader = 1
    Float16 = 9
    Float64 = 10
    Int64 = 11
    Int64Atomics = 12
    Int16 = 22
    Int8 = 39
    GroupNonUniform = 61
    GroupNonUniformBallot = 64
    GroupNonUniformShuffle = 65
    StorageBuffer16BitAccess = 4433
    StorageBuffer8BitAccess = 4448
    DenormPreserve = 4464
    SignedZeroInfNanPreserve = 4466
    RoundingModeRTE = 4467
    VulkanMemoryModel = 5345
    PhysicalStorageBufferAddresses = 5347
    AtomicFloat32AddEXT = 6033


class StorageClass(enum.IntEnum):
    UniformConstant = 0
    Input = 1
    Uniform = 2
    Workgroup = 4
    Function = 7
    PushConstant = 9
    StorageBuffer = 12
    PhysicalStorageBuffer = 5349


class Decoration(enum.IntEnum):
    SpecId = 1
    Block = 2
    BufferBlock = 3
    ArrayStride = 6
    MatrixStride = 7
    BuiltIn = 11
    Binding = 33
    DescriptorSet = 34
    Offset = 35
    NoContraction = 42


class BuiltIn(enum.IntEnum):
    WorkgroupSize = 25
    WorkgroupId = 26
    LocalInvocationId = 27
    SubgroupSize = 36
    SubgroupLocalInvocationId = 41


class ExecutionMode(enum.IntEnum):
    LocalSize = 17
    LocalSizeId = 38
    DenormPreserve = 4459
    SignedZeroInfNanPreserve = 4461
    RoundingModeRTE = 4462
    MaximallyReconvergesKHR = 6023


GL_COMPUTE = 5
"""The execution model of a compute shader."""


class Instruction(NamedTuple):
    op: str
    """Its name; or its number, if we have no use for it."""
    operands: Sequence[int]


class Module(NamedTuple):
    version: tuple[int, int]
    bound: int
    """Above every id."""
    instructions: list[Instruction]

    def encode(self) -> bytes:
        numbered = ((OP.get(op) or int(op), operands) for op, operands in self.instructions)
        return spirv_words.encode(self.version, self.bound, numbered)

    def listing(self) -> str:
        """An instruction a line, with its operands as they are encoded."""
        lines = (f"Op{op} {' '.join(f'{n:d}' for n in words)}" for op, words in self.instructions)
        return "\n".join(lines) + "\n"

    def each(self, op: str) -> Iterable[Sequence[int]]:
        return (operands for name, operands in self.instructions if name == op)


def parse(data: bytes | memoryview) -> Module:
    version, bound, found = spirv_words.decode(data)
    return Module(
        version, bound, [Instruction(NAMES.get(op) or str(op), operands) for op, operands in found]
    )
