"""Pure operations, on scalars or on vectors. None of them yields LLVM's poison."""

import copy
from collections.abc import Sequence

import numpy as np

from offload_compiler import ir
from offload_compiler.analysis.ranges import Ranges
from offload_compiler.ir.types import F16, F32
from offload_compiler.llvm import builder as llvm
from offload_compiler.llvm import halves, overflows
from offload_compiler.llvm.builder import Builder, Operand, constant

_FAST = "reassoc contract arcp afn nsz"
_FLOAT_PREDICATES = {"lt": "olt", "le": "ole", "gt": "ogt", "ge": "oge", "eq": "oeq", "ne": "une"}
_FLOAT_INTRINSICS = {"abs": "fabs"}
_BIT_COUNTS = {"popcount": "ctpop", "leading_zeros": "ctlz", "trailing_zeros": "cttz"}
_FALSE = constant(llvm.I1, 0)
EXACT_IN_DOUBLES = 1 << 50
"""A vector of dividends below this is divided in doubles."""


def register_type(type: ir.Type) -> llvm.Type:
    if type.is_pointer:
        return llvm.POINTER
    if type.is_float and type is not F16:
        return llvm.FLOAT if type is F32 else llvm.DOUBLE
    return llvm.integer(type.bits)


def memory_type(type: ir.Type) -> llvm.Type:
    return llvm.I8 if type.is_bool else register_type(type)


def literal(type: ir.Type, value: float, lanes: int = 0) -> Operand:
    if type is F16:
        value = int(np.float16(value).view(np.int16))
    return constant(register_type(type).times(lanes), value)


def _sums_nibbles(value: ir.Value) -> bool:
    """Whether it is `(x & 0x0F0F...) * 0x0101...`, whose sign is never set.

    A count of bits by hand ends so, and LLVM only recognises one that shifts in zeros.
    """

    def other_than(value: ir.Value | None, name: str, number: int) -> ir.Value | None:
        if value is None or (op := value.source) is None or op.name != name:
            return None
        rest = [a for a in op.args if not (isinstance(a, ir.Const) and a.value == number)]
        return rest[0] if len(rest) == 1 else None

    ones = (1 << value.type.bits) // 255
    return other_than(other_than(value, "mul", ones), "and", 15 * ones) is not None


class Arithmetic:
    def __init__(
        self, builder: Builder, math: str, *, halves_in_hardware: bool, is_cpu: bool = False
    ) -> None:
        self.b = builder
        self._math = math
        self._is_cpu = is_cpu
        self._halves_in_hardware = halves_in_hardware

    def within(self, builder: Builder) -> "Arithmetic":
        other = copy.copy(self)
        other.b = builder
        return other

    def lower(self, op: ir.Op, args: Sequence[Operand], ranges: Ranges) -> Operand:
        type = op.args[0].type
        if op.name == "select":
            return self.b.select(*args)
        if op.name == "assume":
            return args[0]
        if op.name == "cast":
            return self.cast(args[0], type, op.result.type)
        if op.name == "bitcast":
            how = "inttoptr" if op.result.type.is_pointer else "bitcast"
            how = "ptrtoint" if type.is_pointer else how
            return self.b.convert(how, args[0], register_type(op.result.type))
        if op.name == "truncate":
            return self.b.freeze(self.b.convert("fptosi", args[0], register_type(op.result.type)))
        if op.name in ir.OVERFLOW_TESTS:
            return overflows.lower(self.b, op, args, ranges, is_cpu=self._is_cpu)
        if op.name in ("floordiv", "mod"):
            return self._divide(op, args[0], args[1], ranges)
        if op.name == "shr" and _sums_nibbles(op.args[0]):
            return self.b.binary("lshr", args[0], self.b.binary("and", args[1], type.bits - 1))
        return self.apply(op.name, type, args, self._flags(op))

    def _flags(self, op: ir.Op) -> str:
        """LLVM fuses a product and a sum only if both allow it, and keeps ptxas from the rest."""
        if op.exact or self._math == "strict":
            return ""
        may_fuse = op.name == "mul" or op.info == ir.FUSED
        return _FAST if self._math == "fast" else "contract" * may_fuse

    def apply(self, name: str, type: ir.Type, args: Sequence[Operand], flags: str = "") -> Operand:
        if type is F16:
            wide = self.apply(name, F32, [self.cast(arg, F16, F32) for arg in args])
            return wide if name in ir.COMPARISONS else self.cast(wide, F32, F16)
        if type.is_float:
            return self._on_floats(name, args, flags)
        b, sign = self.b, "s" if type.is_signed else "u"
        if name in ir.COMPARISONS:
            return b.compare(name if name in ("eq", "ne") else sign + name, *args)
        if name in ("shl", "shr"):
            opcode = name if name == "shl" else "ashr" if type.is_signed else "lshr"
            return b.binary(opcode, args[0], b.binary("and", args[1], type.bits - 1))
        if name in _BIT_COUNTS:
            return b.intrinsic(_BIT_COUNTS[name], *args, *([] if name == "popcount" else [_FALSE]))
        match name:
            case "min" | "max":
                return b.intrinsic(sign + name, *args)
            case "abs":  # PoCL takes OpenCL's own to be undefined for the least integer
                negated = b.binary("sub", constant(args[0].type, 0), args[0])
                return b.intrinsic("smax", args[0], negated)
            case "neg":
                return b.binary("sub", constant(args[0].type, 0), args[0])
            case "not":
                return b.invert(args[0])
            case "mul_high":
                left, right = (b.resize(arg, llvm.integer(128)) for arg in args)
                return b.resize(b.binary("lshr", b.binary("mul", left, right), 64), llvm.I64)
        return b.binary(name, args[0], args[1])

    def _on_floats(self, name: str, args: Sequence[Operand], flags: str) -> Operand:
        b = self.b
        if name in _FLOAT_PREDICATES:
            return b.compare(_FLOAT_PREDICATES[name], *args)
        if name in ("add", "sub", "mul", "div"):
            return b.binary("f" + name, args[0], args[1], flags)
        if name in ("min", "max"):  # as Python's: the first, unless the second is beyond it
            first, second = args
            return b.select(
                b.compare("olt" if name == "min" else "ogt", second, first), second, first
            )
        if name == "neg":
            return b.negate_float(args[0])
        return b.intrinsic(_FLOAT_INTRINSICS.get(name, name), *args, flags=flags * (name == "sqrt"))

    def cast(self, value: Operand, source: ir.Type, target: ir.Type) -> Operand:
        b, to = self.b, register_type(target)
        if source is target:
            return value
        if source.is_pointer or target.is_pointer:
            return b.convert("ptrtoint" if source.is_pointer else "inttoptr", value, to)
        if source is F16:
            wide = halves.to_float(b, value, in_hardware=self._halves_in_hardware)
            return self.cast(wide, F32, target)
        if target is F16:
            value = value if source.is_float else self.cast(value, source, F32)
            return halves.from_float(b, value, in_hardware=self._halves_in_hardware)
        if target.is_bool:
            return b.compare("une" if source.is_float else "ne", value, 0)
        if source.is_float and target.is_float:
            return b.convert("fpext" if target.bits > source.bits else "fptrunc", value, to)
        if source.is_float:
            return self._saturate(value, target)
        if target.is_float:
            return b.convert("sitofp" if source.is_signed else "uitofp", value, to)
        return b.resize(value, to, signed=source.is_signed)

    def _saturate(self, value: Operand, target: ir.Type) -> Operand:
        """LLVM has an intrinsic for this, but on x86 it goes lane by lane."""
        b = self.b
        result = b.convert("fptosi" if target.is_signed else "fptoui", value, register_type(target))
        result = b.select(b.compare("oge", value, float(target.max + 1)), target.max, result)
        result = b.select(b.compare("ole", value, float(target.min)), target.min, result)
        return b.select(b.compare("uno", value, value), 0, result)

    def _divide(self, op: ir.Op, left: Operand, right: Operand, ranges: Ranges) -> Operand:
        b, (dividend, divisor) = self.b, op.args
        is_signed = not (ranges.is_nonnegative(dividend) and ranges.is_nonnegative(divisor))
        known = divisor.value if isinstance(divisor, ir.Const) else None
        if known is not None and known > 0 and known.bit_count() == 1:
            if op.name == "mod":
                return b.binary("and", left, known - 1)
            return b.binary("ashr" if is_signed else "lshr", left, known.bit_length() - 1)

        # Division traps on 0, and on the least integer over -1. An idle lane may hold anything.
        is_zero = b.compare("eq", right, 0)
        is_minus_one = b.compare("eq", right, -1) if is_signed else constant(is_zero.type, 0)
        safe = b.select(b.binary("or", is_zero, is_minus_one), 1, right)
        low, high = ranges[dividend]
        if left.type.lanes and known is None and max(-low, high) < EXACT_IN_DOUBLES:
            quotient = self._divide_in_doubles(left, safe, dividend.type)
        elif is_signed:
            quotient = b.binary("sdiv", left, safe)
            rest = b.binary("sub", left, b.binary("mul", quotient, safe))
            is_above = b.compare("slt", b.binary("xor", rest, safe), 0)
            rounded_up = b.binary("and", is_above, b.compare("ne", rest, 0))
            quotient = b.binary("sub", quotient, b.resize(rounded_up, left.type))
        else:
            quotient = b.binary("udiv", left, safe)
        if op.name == "mod":
            return b.binary("sub", left, b.binary("mul", quotient, safe))
        negated = b.binary("sub", constant(left.type, 0), left)
        return b.select(is_zero, 0, b.select(is_minus_one, negated, quotient))

    def _divide_in_doubles(self, left: Operand, right: Operand, type: ir.Type) -> Operand:
        """CPUs have no vector integer division. LLVM hoists the reciprocal, where it can.

        Half a unit keeps the quotient farther from a whole number than rounding can move it.
        """
        b = self.b
        dividend, divisor = (self.cast(value, type, ir.types.F64) for value in (left, right))
        half = b.intrinsic("copysign", constant(divisor.type, 0.5), divisor)
        reciprocal = b.binary("fdiv", constant(divisor.type, 1), divisor)
        scaled = b.binary("fmul", b.binary("fadd", dividend, half), reciprocal)
        quotient = b.intrinsic("floor", scaled)
        return b.convert("fptosi" if type.is_signed else "fptoui", quotient, left.type)

    def to_word(self, value: Operand, type: ir.Type) -> Operand:
        """A scalar's bits, as the host reads them from a report."""
        return self.b.resize(self.b.convert("bitcast", value, llvm.integer(type.bits)), llvm.I64)

    def from_memory(self, value: Operand, type: ir.Type) -> Operand:
        return self.b.compare("ne", value, 0) if type.is_bool else value

    def to_memory(self, value: Operand, type: ir.Type) -> Operand:
        return self.b.resize(value, llvm.I8) if type.is_bool else value
