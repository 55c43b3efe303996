"""float16, held as 16 bits. LLVM's own conversions may call a library that is not there."""

from offload_compiler.llvm.builder import (
    DOUBLE,
    FLOAT,
    HALF,
    I16,
    I32,
    Builder,
    Operand,
    constant,
)

_HALF_INFINITY, _HALF_NAN, _FLOAT_INFINITY = 0x7C00, 0x7E00, 0x7F800000
_EXTRA_MANTISSA = 13
_BIAS_DIFFERENCE = 127 - 15


def to_float(b: Builder, half: Operand, *, in_hardware: bool) -> Operand:
    if in_hardware:
        return b.convert("fpext", b.convert("bitcast", half, HALF), FLOAT)
    bits = b.resize(half, I32)
    shifted = b.binary("shl", b.binary("and", bits, 0x7FFF), _EXTRA_MANTISSA)
    scaled = b.binary("fmul", b.convert("bitcast", shifted, FLOAT), 2.0**_BIAS_DIFFERENCE)
    is_special = b.compare("uge", shifted, _HALF_INFINITY << _EXTRA_MANTISSA)
    special = b.binary("or", shifted, _FLOAT_INFINITY)
    magnitude = b.select(is_special, special, b.convert("bitcast", scaled, I32))
    sign = b.binary("shl", b.binary("and", bits, 0x8000), 16)
    return b.convert("bitcast", b.binary("or", magnitude, sign), FLOAT)


def from_float(b: Builder, value: Operand, *, in_hardware: bool) -> Operand:
    if value.type.element == DOUBLE.element:
        value = _round_to_odd(b, value)
    if in_hardware:
        return b.convert("bitcast", b.convert("fptrunc", value, HALF), I16)
    bits = b.convert("bitcast", value, I32)
    magnitude = b.binary("and", bits, 0x7FFFFFFF)
    # Adding 0.5 leaves a subnormal half in the low bits, rounded by the hardware.
    aligned = b.binary("fadd", b.convert("bitcast", magnitude, FLOAT), 0.5)
    subnormal = b.binary("sub", b.convert("bitcast", aligned, I32), 0x3F000000)
    is_odd = b.binary("and", b.binary("lshr", magnitude, _EXTRA_MANTISSA), 1)
    rounded = b.binary("add", b.binary("add", magnitude, 0xFFF - (_BIAS_DIFFERENCE << 23)), is_odd)
    result = b.binary("lshr", rounded, _EXTRA_MANTISSA)
    result = b.select(b.compare("ult", magnitude, (127 - 14) << 23), subnormal, result)
    result = b.select(b.compare("uge", magnitude, (127 + 16) << 23), _HALF_INFINITY, result)
    result = b.select(b.compare("ugt", magnitude, _FLOAT_INFINITY), _HALF_NAN, result)
    sign = b.binary("and", b.binary("lshr", bits, 16), 0x8000)
    return b.resize(b.binary("or", result, sign), I16)


def _round_to_odd(b: Builder, value: Operand) -> Operand:
    """A float32 that rounds to the same half as the float64, with no double rounding."""
    nearest = b.convert("fptrunc", value, FLOAT)
    back = b.convert("fpext", nearest, DOUBLE)
    overshot = b.compare("ogt", b.intrinsic("fabs", back), b.intrinsic("fabs", value))
    truncated = b.binary("sub", b.convert("bitcast", nearest, I32), b.resize(overshot, I32))
    sticky = b.select(b.compare("one", back, value), 1, constant(truncated.type, 0))
    return b.convert("bitcast", b.binary("or", truncated, sticky), FLOAT)
