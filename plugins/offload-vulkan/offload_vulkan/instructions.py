"""Prints the instructions of `offload.backend.lowered`, one or a few of SPIR-V's for each."""

import math
import struct
from collections.abc import Sequence

from offload.backend import lowered
from offload.backend.lowered import Constant, Operand
from offload_vulkan import abi
from offload_vulkan.assembler import Assembler, width_of
from offload_vulkan.spirv import BuiltIn, Capability, Decoration, Instruction, StorageClass

_ORDERINGS = {
    "lt": "LessThan",
    "le": "LessThanEqual",
    "gt": "GreaterThan",
    "ge": "GreaterThanEqual",
}
_ON_ANY_INTEGER = {"add": "IAdd", "sub": "ISub", "mul": "IMul", "eq": "IEqual", "ne": "INotEqual"}
_ON_ANY_INTEGER |= {"and": "BitwiseAnd", "or": "BitwiseOr", "xor": "BitwiseXor", "not": "Not"}
_ON_ANY_INTEGER |= {"shl": "ShiftLeftLogical", "popcount": "BitCount"}
_PLAIN = {
    "b": {"and": "LogicalAnd", "or": "LogicalOr", "xor": "LogicalNotEqual", "not": "LogicalNot"}
    | {"eq": "LogicalEqual", "ne": "LogicalNotEqual"},
    "i": {name: f"S{op}" for name, op in _ORDERINGS.items()}
    | {"shr": "ShiftRightArithmetic", **_ON_ANY_INTEGER},
    "u": {name: f"U{op}" for name, op in _ORDERINGS.items()}
    | {"shr": "ShiftRightLogical", "div": "UDiv", **_ON_ANY_INTEGER},
    "f": {name: f"FOrd{op}" for name, op in _ORDERINGS.items()}
    | {"add": "FAdd", "sub": "FSub", "mul": "FMul", "div": "FDiv", "neg": "FNegate"}
    | {"eq": "FOrdEqual", "ne": "FUnordNotEqual"},
}
"""By the first letter of the operands' type."""
_GLSL = {"rint": 2, "trunc": 3, "abs": 4, "floor": 8, "ceil": 9, "sin": 13, "cos": 14}
_GLSL |= {"exp2": 29, "log2": 30, "sqrt": 31, "fma": 50, "highest_bit": 75}
_CONVERSIONS = {"ff": "FConvert", "fi": "ConvertFToS", "fu": "ConvertFToU"}
_CONVERSIONS |= {"if": "ConvertSToF", "uf": "ConvertUToF"}
_ATOMICS = {"add": "IAdd", "and": "And", "or": "Or", "xor": "Xor", "exchange": "Exchange"}
_POSITIONS = {"local_id": BuiltIn.LocalInvocationId, "group_id": BuiltIn.WorkgroupId}
_LANES = {"lane_id": BuiltIn.SubgroupLocalInvocationId, "subgroup_size": BuiltIn.SubgroupSize}

_GROUP, _SUBGROUP, _DEVICE = 2, 3, 5
"""Scopes. All of our streams are of one queue family, which therefore stands for the device."""
_ALIGNED, _NON_PRIVATE = 0x2, 0x20
_ORDERS_ALL_MEMORY = 0x8 | 0x40 | 0x100 | 0x2000 | 0x4000
"""Acquires and releases buffers and shared memory, and makes writes available and visible."""


class Interface:
    """The variables that a module's kernels have in common."""

    def __init__(self, module: Assembler) -> None:
        self._module, self.built_in = module, dict[BuiltIn, int]()
        word = module.type("uint64")
        block = module.declare("TypeStruct", None, *[word] * abi.PUSHED_WORDS)
        module.decorate(block, Decoration.Block)
        for member in range(abi.PUSHED_WORDS):
            module.place_member(block, member, member * abi.WORD)
        self.pushed = module.variable(StorageClass.PushConstant, block)
        sizes = [module.declare("SpecConstant", module.type("uint32"), 1) for _ in range(3)]
        for number, size in enumerate(sizes):
            module.decorate(size, Decoration.SpecId, number)
        group = module.declare("SpecConstantComposite", module.vector(3), *sizes)
        module.decorate(group, Decoration.BuiltIn, BuiltIn.WorkgroupSize)
        self.spreads_loads = module.declare("SpecConstant", module.type("uint32"), 0)
        module.decorate(self.spreads_loads, Decoration.SpecId, abi.SPREADS_LOADS)

    def input(self, which: BuiltIn, type: int) -> int:
        if which not in self.built_in:
            self.built_in[which] = self._module.variable(StorageClass.Input, type)
            self._module.decorate(self.built_in[which], Decoration.BuiltIn, which)
        return self.built_in[which]


class Instructions:
    """Of one function."""

    def __init__(self, module: Assembler, interface: Interface, helpers: Sequence[int]) -> None:
        self.module, self._interface, self._helpers = module, interface, helpers
        self.code: list[Instruction] = []
        self.ids: dict[int, int] = {}
        """By the number of each Value, and of each Array."""
        self.is_repeated = False
        """Whether what is being printed may be within a loop."""

    def put(self, op: str, *operands: int) -> None:
        self.code.append(Instruction(op, operands))

    def make(self, op: str, type: str | int, *operands: int) -> int:
        result = self.module.new()
        self.put(op, self.module.type(type) if isinstance(type, str) else type, result, *operands)
        return result

    def id_of(self, operand: Operand) -> int:
        if isinstance(operand, Constant):
            return self.module.constant(*operand)
        return self.ids[operand.number]

    def result_type(self, results: Sequence[lowered.Value]) -> int:
        types = [self.module.type(result.type) for result in results]
        if len(types) > 1:
            return self.module.unique("TypeStruct", None, *types)
        return types[0] if types else self.module.type("void")

    def instruction(self, instruction: lowered.Instruction) -> None:
        name, results, operands, attribute, *_ = instruction
        args = list(map(self.id_of, operands))
        if name == "call":
            assert isinstance(attribute, int)
            made = [
                self.make(
                    "FunctionCall", self.result_type(results), self._helpers[attribute], *args
                )
            ]
            if len(results) > 1:
                made = [
                    self.make("CompositeExtract", r.type, made[0], n) for n, r in enumerate(results)
                ]
        elif name in ("load", "store", "atomic"):
            made = [self._access(instruction, args)]
        elif results:
            made = [self._value(instruction, results[0].type, args)]
        else:
            scopes = (_GROUP, _GROUP) if name == "barrier" else (_DEVICE,)
            numbers = map(self.module.constant, (*scopes, _ORDERS_ALL_MEMORY))
            self.put("ControlBarrier" if name == "barrier" else "MemoryBarrier", *numbers)
            made = []
        self.ids.update(zip((result.number for result in results), made, strict=False))

    def _value(self, instruction: lowered.Instruction, type: str, args: list[int]) -> int:
        name, _, operands, attribute, _, is_loose = instruction
        source = operands[0].type if operands else type
        if name == "div" and type[0] == "f" and not is_loose:
            args = [self._hidden(*args, type=type), self._hidden(*args[::-1], type=type)]
        if (op := _PLAIN[source[0]].get(name)) or name in _GLSL:
            result = self.make(op, type, *args) if op else self._glsl(name, type, *args)
            if type[0] == "f" and not is_loose:
                self.module.decorate(result, Decoration.NoContraction)
            return result
        match name:
            case "select" | "bitcast":
                return self.make(name.title(), type, *args)
            case "convert":
                return self._converted(args[0], source, type)
            case "leading_zeros":
                highest = self._glsl("highest_bit", type, *args)
                return self.make("ISub", type, self.module.constant(31), highest)
            case "estimate":
                return self._estimate(str(attribute), args[0])
            case "constants" | "locks":
                return self.pushed(abi.CONSTANTS if name == "constants" else abi.COMMON)
            case "parameter":
                return self._parameter(abi.FIRST_PARAMETER + int(attribute or 0))
            case "local_id" | "group_id":
                return self._position(name, int(attribute or 0))
        return self._among_lanes(name, type, args)

    def _position(self, name: str, axis: int) -> int:
        vector = self.module.vector(3)
        whole = self.make("Load", vector, self._interface.input(_POSITIONS[name], vector))
        return self.make("CompositeExtract", "uint32", whole, axis)

    def _spread(self, address: int) -> int:
        """Adds a zero that seems to differ among the lanes; or, on other drivers, a constant one.

        Lavapipe loads from an address that they share even after all have left the loop.
        """
        odd = self.make(
            "BitwiseAnd", "uint32", self._position("local_id", 0), self._interface.spreads_loads
        )
        wide = self.make("UConvert", "uint64", odd)
        zero = self.make("BitwiseAnd", "uint64", wide, self.pushed(abi.COMMON))
        return self.make("IAdd", "uint64", address, zero)

    def _hidden(self, value: int, other: int, *, type: str) -> int:
        """An operand of a division, but no constant: lavapipe takes 0 / x to be 0, even for nan."""
        is_nan = self.make("FUnordNotEqual", "bool", other, other)
        self.module.decorate(is_nan, Decoration.NoContraction)
        return self.make("Select", type, is_nan, other, value)

    def _glsl(self, name: str, type: str, *args: int) -> int:
        return self.make("ExtInst", type, self.module.glsl, _GLSL[name], *args)

    def _converted(self, value: int, source: str, type: str) -> int:
        if op := _CONVERSIONS.get(source[0] + type[0]):
            # Or a driver may drop a rounding that is widened again at once.
            self.module.decorate(result := self.make(op, type, value), Decoration.NoContraction)
            return result
        if width_of(source) == width_of(type):
            return value
        return self.make("SConvert" if source[0] == "i" else "UConvert", type, value)

    def _estimate(self, function: str, x: int) -> int:
        def number(value: float) -> int:
            return self.module.constant(
                int.from_bytes(struct.pack("<f", value), "little"), "float32"
            )

        if function == "reciprocal":
            return self.make("FDiv", "float32", number(1), x)
        if function in ("sin", "cos"):  # they are accurate only within half a turn of 0
            turns = self._glsl(
                "rint", "float32", self.make("FMul", "float32", x, number(1 / math.tau))
            )
            x = self._glsl("fma", "float32", turns, number(-math.tau), x)
        return self._glsl(function, "float32", x)

    def _among_lanes(self, name: str, type: str, args: list[int]) -> int:
        module, scope = self.module, self.module.constant(_SUBGROUP)
        module.capabilities.add(Capability.GroupNonUniform)
        if name in _LANES:
            return self.make("Load", type, self._interface.input(_LANES[name], module.type(type)))
        if name == "shuffle":
            module.capabilities.add(Capability.GroupNonUniformShuffle)
            return self.make("GroupNonUniformShuffle", type, scope, *args)
        module.capabilities.add(Capability.GroupNonUniformBallot)
        words = self.make("GroupNonUniformBallot", module.vector(4), scope, *args)
        halves = [self.make("CompositeExtract", "uint32", words, half) for half in (0, 1)]
        return self.make(
            "Bitcast", type, self.make("CompositeConstruct", module.vector(2), *halves)
        )

    # Memory

    def pushed(self, position: int) -> int:
        pointer = self.module.pointer(StorageClass.PushConstant, self.module.type("uint64"))
        member = self.module.constant(position)
        return self.make(
            "Load", "uint64", self.make("AccessChain", pointer, self._interface.pushed, member)
        )

    def _parameter(self, position: int) -> int:
        if position < abi.PUSHED_WORDS:
            return self.pushed(position)
        offset = (position - abi.PUSHED_WORDS) * abi.WORD
        return self.load("uint64", self.pushed(abi.OVERFLOW), offset)

    def at(self, address: int, type: str) -> int:
        pointer = self.module.pointer(StorageClass.PhysicalStorageBuffer, self.module.type(type))
        return self.make("ConvertUToPtr", pointer, address)

    def load(self, type: str, base: int, offset: int) -> int:
        """Of what no kernel writes."""
        address = self.make("IAdd", "uint64", base, self.module.constant(offset, "uint64"))
        return self.make("Load", type, self.at(address, type), _ALIGNED, width_of(type) // 8)

    def store_word(self, address: int, number: int) -> None:
        self.put("Store", self.at(address, "uint32"), self.module.constant(number), _ALIGNED, 4)

    def _access(self, instruction: lowered.Instruction, args: list[int]) -> int:
        name, results, operands, attribute, array, _ = instruction
        type: str = (results[0] if results else operands[1]).type
        size = attribute if isinstance(attribute, int) else width_of(type) // 8
        stored, (place, *values) = type if size >= 4 else f"uint{8 * size}", args
        if array is None:
            place = self._spread(place) if name == "load" and self.is_repeated else place
            pointer, how = self.at(place, stored), [_ALIGNED | _NON_PRIVATE, size]
        else:
            space = StorageClass.Workgroup if array.is_shared else StorageClass.Function
            element = self.module.pointer(space, self.module.type(stored))
            pointer = self.make("AccessChain", element, self.ids[array.number], place)
            how = [_NON_PRIVATE] * array.is_shared
        if name == "atomic":
            return self._atomic(str(attribute), type, pointer, values, _GROUP if array else _DEVICE)
        if name == "load":
            return self._converted(self.make("Load", stored, pointer, *how), stored, type)
        self.put(
            "Store",
            pointer,
            values[0] if size >= 4 else self._converted(values[0], type, stored),
            *how,
        )
        return 0

    def _atomic(self, operator: str, type: str, pointer: int, values: list[int], scope: int) -> int:
        module, relaxed = self.module, self.module.constant(0)
        if type.endswith("int64"):
            module.capabilities.add(Capability.Int64Atomics)
        if type == "float32":
            module.capabilities.add(Capability.AtomicFloat32AddEXT)
            module.extensions.add("SPV_EXT_shader_atomic_float_add")
            op = "FAddEXT"
        elif operator == "cas":
            op, values = "CompareExchange", [relaxed, *values[::-1]]
        elif operator in ("min", "max"):
            op = ("S" if type[0] == "i" else "U") + operator.title()
        else:
            op = _ATOMICS.get(operator, "Load")
        return self.make(f"Atomic{op}", type, pointer, module.constant(scope), relaxed, *values)
