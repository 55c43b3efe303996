"""Operators on scalars, with NumPy's own rules for the types and Python's for weak numbers."""

import contextlib
import functools
import operator
from typing import Any, NamedTuple

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import overflow, python_errors
from offload_compiler.frontend.convert import adopt, cast, working_type
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.refusals import Refusal
from offload_compiler.frontend.values import AnyValue, boolean, integer
from offload_compiler.ir import types
from offload_compiler.ir.types import BOOL, F64, FLOAT, I64, INT, U64, WEAK_BOOL


class Operator(NamedTuple):
    symbol: str
    ufunc: np.ufunc
    instruction: str


BINARY = {
    "add": Operator("+", np.add, "add"),
    "sub": Operator("-", np.subtract, "sub"),
    "mul": Operator("*", np.multiply, "mul"),
    "truediv": Operator("/", np.divide, "div"),
    "floordiv": Operator("//", np.floor_divide, "floordiv"),
    "mod": Operator("%", np.remainder, "mod"),
    "pow": Operator("**", np.power, ""),
    "lshift": Operator("<<", np.left_shift, "shl"),
    "rshift": Operator(">>", np.right_shift, "shr"),
    "and": Operator("&", np.bitwise_and, "and"),
    "or": Operator("|", np.bitwise_or, "or"),
    "xor": Operator("^", np.bitwise_xor, "xor"),
}
UNARY = {
    "neg": Operator("-", np.negative, "neg"),
    "pos": Operator("+", np.positive, ""),
    "invert": Operator("~", np.invert, "not"),
    "abs": Operator("abs()", np.absolute, "abs"),
}
COMPARISON_UFUNCS = {
    "lt": np.less,
    "le": np.less_equal,
    "gt": np.greater,
    "ge": np.greater_equal,
    "eq": np.equal,
    "ne": np.not_equal,
}
_ON_BOOLS = {"add": "or", "mul": "and"}
_LARGEST_LITERAL_BITS = 4096
_LARGEST_UNROLLED_POWER = 64


class LibraryCall(NamedTuple):
    """A call of one of our functions: arguments take `type`, and the result takes `result`."""

    name: str
    type: ir.Type
    result: ir.Type
    is_pythons: bool = False
    """Whether it is one of `math`'s, which Python computes in float64."""


@functools.cache
def numpy_types(ufunc: np.ufunc, *operands: ir.Type) -> tuple[ir.Type, ...] | None:
    """The types of the inputs and then the outputs of the loop that NumPy would choose."""
    python: dict[ir.Type, Any] = {INT: int, FLOAT: float}
    if all(type.weak for type in operands):
        python = {}
    try:
        given = tuple(python.get(type, type.dtype) for type in operands)
        loop = ufunc.resolve_dtypes(given + (None,) * ufunc.nout)
    except TypeError:
        return None
    found = tuple(filter(None, map(types.of_dtype, loop)))
    return found if len(found) == len(loop) else None


def _operand_type(name: str, symbol: str, ufunc: np.ufunc, *operands: ir.Value) -> ir.Type:
    given = [operand.type for operand in operands]
    is_weak = all(type.weak for type in given)
    if is_weak and not (name in ("and", "or", "xor") and given == [WEAK_BOOL, WEAK_BOOL]):
        given = [INT if type.is_bool else type for type in given]
    loop = numpy_types(ufunc, *given)
    if loop is None:
        names = " and ".join(operand.type.name for operand in operands)
        raise Refusal(f"{symbol} does not take {names}", "convert with int() or ol.i64() first")
    return types.WEAK[loop[0].kind] if is_weak else loop[0]


def unary(frame: Frame, name: str, value: ir.Value, *, is_literal: bool = False) -> ir.Value:
    symbol, ufunc, instruction = UNARY[name]
    if isinstance(value, ir.Const) and value.type is INT and (is_literal or _is_exact(frame)):
        return integer(getattr(operator, name)(value.exact))
    type = _operand_type(name, symbol, ufunc, value)
    if not instruction or (name == "abs" and type.kind in "bu"):
        return frame.builder.cast(value, type)
    operand = frame.builder.cast(value, working_type(type))
    result = frame.builder.op(instruction, operand)
    return frame.builder.cast(overflow.checked(frame, name, symbol, result, operand), type)


def _is_exact(frame: Frame) -> bool:
    """Whether constant Python ints keep all their bits, as literals always do."""
    return overflow.keeps_ints_exact(frame) and not frame.raises_on_overflow


def binary(
    frame: Frame, name: str, left: ir.Value, right: ir.Value, *, is_literal: bool = False
) -> ir.Value:
    """`is_literal`: both sides are made of literals, which Python itself folds exactly."""
    if (is_literal or _is_exact(frame)) and (exact := _fold(name, left, right, is_literal)):
        return exact
    if (masked := overflow.masked_to_unsigned(frame, name, left, right)) is not None:
        return masked
    symbol, ufunc, instruction = BINARY[name]
    builder = frame.builder
    type = _operand_type(name, symbol, ufunc, left, right)
    python_errors.before_operator(frame, name, left, right)
    if type is INT and name == "pow" and isinstance(right, ir.Const) and right.exact < 0:
        type = FLOAT
    if type is INT and name in ("floordiv", "mod", "lshift", "rshift", "pow"):
        for operand in (left, right) if name in ("floordiv", "mod", "rshift") else (right,):
            if isinstance(operand, ir.Const) and overflow.is_too_wide(operand):
                raise Refusal(
                    f"the Python integer {operand.exact} does not fit 64 bits",
                    "convert the other operand with ol.u64() or float()",
                )
    if name == "truediv" and left.type is INT and right.type is INT:
        return _divide_integers(frame, left, right)
    left, right = adopt(frame, left, type), adopt(frame, right, type)
    if type.is_float:
        if name in _FLOAT_LIBRARY:
            if type is FLOAT and isinstance(left, ir.Const) and isinstance(right, ir.Const):
                with np.errstate(all="ignore"):
                    apply = getattr(operator, name)
                    return ir.Const(FLOAT, float(apply(np.float64(left.value), right.value)))
            if name == "pow":
                frame.note(callee=LibraryCall("power", type, type))
            return call_library(frame, LibraryCall(_FLOAT_LIBRARY[name], type, type), left, right)
        wide = working_type(type)
        operands = builder.cast(left, wide), builder.cast(right, wide)
        fused = ir.FUSED if frame.may_fuse and name in ("add", "sub") else None
        return builder.cast(builder.op(instruction, *operands, info=fused), type)
    result = _on_integers(frame, name, left, right)
    return overflow.checked(frame, name, symbol, result, left, right)


def _divide_integers(frame: Frame, left: ir.Value, right: ir.Value) -> ir.Value:
    """Python rounds the true quotient once, even where an operand is no exact float."""
    if isinstance(left, ir.Const) and isinstance(right, ir.Const) and right.exact:
        with contextlib.suppress(OverflowError):
            return ir.Const(FLOAT, left.exact / right.exact)
    constants = [v.exact for v in (left, right) if isinstance(v, ir.Const)]
    is_scaling = isinstance(right, ir.Const) and right.exact.bit_count() <= 1
    if is_scaling or not all(INT.min <= exact <= INT.max for exact in constants):
        return frame.builder.op("div", cast(frame, left, FLOAT), cast(frame, right, FLOAT))
    quotient = frame.call_library("divide_integers", left, right)
    assert isinstance(quotient, ir.Value)
    return frame.builder.cast(quotient, FLOAT)


def _on_integers(frame: Frame, name: str, left: ir.Value, right: ir.Value) -> ir.Value:
    symbol, _, instruction = BINARY[name]
    builder, type = frame.builder, left.type
    if name == "pow":
        return _integer_power(frame, left, right)
    if name in ("lshift", "rshift"):
        return _shift(frame, instruction, left, right)
    if name in ("floordiv", "mod") and frame.checked:
        is_zero = builder.op("eq", right, ir.Const(type, 0))
        frame.fail_if(
            is_zero, "ZeroDivisionError", "integer division by zero: ", left, f" {symbol} 0"
        )
    if name in ("and", "mod") and type.is_integer:
        return overflow.under_a_mask(frame, name, left, right)
    return builder.op(
        _ON_BOOLS.get(name, instruction) if type.is_bool else instruction, left, right
    )


_FLOAT_LIBRARY = {"floordiv": "floor_divide", "mod": "remainder", "pow": "power"}


def call_library(frame: Frame, call: LibraryCall, *args: ir.Value) -> ir.Value:
    working = working_type(types.plain(call.type))
    converted = [frame.builder.cast(adopt(frame, arg, call.type), working) for arg in args]
    result: AnyValue = frame.call_library(call.name, *converted)
    assert isinstance(result, ir.Value)
    return frame.builder.cast(result, call.result)


def _fold(name: str, left: ir.Value, right: ir.Value, is_literal: bool) -> ir.Const | None:
    if not (isinstance(left, ir.Const) and isinstance(right, ir.Const)):
        return None
    if left.type is not INT or right.type is not INT or name == "truediv":
        return None
    if name in ("floordiv", "mod") and right.exact == 0:
        return None
    if name in ("pow", "lshift", "rshift") and right.exact < 0:
        return None
    bits = left.exact.bit_length()
    grown = {"pow": bits * right.exact, "lshift": right.exact, "mul": bits}.get(name, 0)
    if grown > _LARGEST_LITERAL_BITS:
        if is_literal:
            raise Refusal("this integer is too large for a kernel", "write it as a float")
        return None
    return integer(getattr(operator, f"__{name}__")(left.exact, right.exact))


def _shift(frame: Frame, instruction: str, value: ir.Value, count: ir.Value) -> ir.Value:
    builder, type = frame.builder, value.type
    zero, last = ir.Const(type, 0), ir.Const(type, type.bits - 1)
    is_negative = builder.op("lt", count, zero)
    if type.weak and frame.checked:
        frame.fail_if(is_negative, "ValueError", "negative shift count: ", count)
    is_too_far = builder.op("or", is_negative, builder.op("gt", count, last))
    if instruction == "shr" and type.is_signed:
        shifted = builder.op("shr", value, builder.op("select", is_too_far, last, count))
        if not type.weak:
            return shifted
        # Bit 63 of a Python int need not be its sign: it may be a masked hash, or have overflowed.
        return builder.op("shr", shifted, builder.cast(is_too_far, type))
    return builder.op("select", is_too_far, zero, builder.op(instruction, value, count))


def _integer_power(frame: Frame, base: ir.Value, exponent: ir.Value) -> ir.Value:
    builder, type = frame.builder, base.type
    if isinstance(exponent, ir.Const) and 0 <= exponent.value <= _LARGEST_UNROLLED_POWER:
        result: ir.Value = ir.Const(type, 1)
        for bit in f"{exponent.value:b}":
            result = builder.op("mul", result, result)
            result = builder.op("mul", result, base) if bit == "1" else result
        return result
    if frame.checked:
        is_negative = builder.op("lt", exponent, ir.Const(type, 0))
        problem = "an integer cannot be raised to the negative power "
        fail_if = frame.give_up_if if type.weak else frame.fail_if  # Python gives a float
        fail_if(is_negative, "ValueError", problem, exponent, "; convert it to a float")
    return call_library(frame, LibraryCall("integer_power", type, type), base, exponent)


def compare(frame: Frame, name: str, left: ir.Value, right: ir.Value) -> ir.Value:
    builder = frame.builder
    result = WEAK_BOOL if left.type.weak and right.type.weak else BOOL
    if isinstance(left, ir.Const) and isinstance(right, ir.Const) and result is WEAK_BOOL:
        return boolean(getattr(operator, name)(left.exact, right.exact))
    if not (left.type.is_float or right.type.is_float):
        return _compare_integers(frame, name, left, right, result)
    if (left.type, right.type) == (FLOAT, INT):
        name, left, right = ir.MIRRORED[name], right, left
    if (left.type, right.type) == (INT, FLOAT) and _may_round(left, right):
        return _compare_exactly(frame, name, left, right)
    type = _operand_type(name, name, COMPARISON_UFUNCS[name], left, right)
    operands = (builder.cast(cast(frame, v, type), working_type(type)) for v in (left, right))
    return builder.op(name, *operands, type=result)


def _may_round(whole: ir.Value, fraction: ir.Value) -> bool:
    """Whether converting the integer to a float could change how the two compare."""
    if isinstance(whole, ir.Const):
        return abs(whole.exact) > 2**53 and whole.exact == whole.value
    return not isinstance(fraction, ir.Const) or abs(fraction.value) >= 2**53


def _compare_exactly(frame: Frame, name: str, whole: ir.Value, fraction: ir.Value) -> ir.Value:
    builder = frame.builder
    rounded = builder.cast(whole, FLOAT)
    as_integers = builder.op(name, whole, builder.cast(fraction, INT))
    is_past_integers = builder.op("ge", fraction, ir.Const(FLOAT, 2.0**63))
    on_tie = builder.op(
        "select", is_past_integers, boolean(name in ("lt", "le", "ne")), as_integers
    )
    is_tie = builder.op("eq", rounded, fraction)
    return builder.op("select", is_tie, on_tie, builder.op(name, rounded, fraction))


def _compare_integers(
    frame: Frame, name: str, left: ir.Value, right: ir.Value, result: ir.Type
) -> ir.Value:
    """Exact for every pair of types, as in NumPy."""
    builder = frame.builder
    if isinstance(left, ir.Const) or (left.type is U64 and not isinstance(right, ir.Const)):
        name, left, right = ir.MIRRORED[name], right, left
    if isinstance(right, ir.Const):
        if not left.type.min <= right.exact <= left.type.max:
            return _compare_with_distant(frame, name, left, right, result)
        return builder.op(name, left, builder.const(left.type, right.exact), type=result)
    common = types.of_dtype(np.promote_types(left.type.dtype, right.type.dtype)) or I64
    if common is not F64:
        return builder.op(
            name, builder.cast(left, common), builder.cast(right, common), type=result
        )
    is_negative = builder.op("lt", left, ir.Const(left.type, 0))
    unsigned = builder.op(name, builder.cast(left, U64), right, type=result)
    return builder.op("select", is_negative, ir.Const(result, name in ("lt", "le", "ne")), unsigned)


def _compare_with_distant(
    frame: Frame, name: str, value: ir.Value, limit: ir.Const, result: ir.Type
) -> ir.Value:
    """The limit is beyond the value's type. Still, `a + b > 255` must notice a sum that wraps."""
    builder, outcome = frame.builder, getattr(operator, name)(0, limit.exact)
    if isinstance(value, ir.Const) or not overflow.keeps_ints_exact(frame):
        return ir.Const(result, outcome)
    if value.type is INT and 0 <= limit.exact <= U64.max:
        return builder.op(name, value, overflow.at_run_time(frame, limit), type=result)
    return builder.op("eq" if outcome else "ne", value, value, type=result)
