"""Numba's types, for the body of one of its functions. Where they differ from NumPy 2's:

- No number is weak, so `x * 0.5` widens a float32.
- Integer arithmetic is in 64 bits, and unsigned only if both sides are.
- In a ufunc, an integer takes the type of the float that it meets.

Each rule converts an operation's operands, after which NumPy's rules give Numba's result.
"""

import ast
import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.api.callables import is_vectorized
from offload_compiler.frontend import arrays
from offload_compiler.frontend.convert import cast, to_complex
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.merge import present
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.refusals import Refusal, dtype_of
from offload_compiler.frontend.values import AnyValue, Complex, View, leaves
from offload_compiler.ir.types import F32, F64, I64, INT, U64, plain

_BITWISE = ("and", "or", "xor", "invert")
_DIVISIONS = ("truediv", "floordiv", "mod")
_AS_OPERATORS = {"builtins.divmod": "floordiv", "builtins.pow": "pow"}
_LARGEST_WHOLE_POWER = 1 << 16
_CURE = "convert the array with .astype(), or call its .py_func, which has NumPy's meaning"


def typed(frame: Frame, value: AnyValue) -> AnyValue:
    if isinstance(value, Complex):
        return to_complex(frame, value, plain(value.items[0].type))
    if not (isinstance(value, ir.Value) and value.type.weak):
        return value
    is_past_signed = isinstance(value, ir.Const) and value.type is INT and value.exact > INT.max
    return cast(frame, value, U64 if is_past_signed else plain(value.type))


def assigned(frame: Frame, name: str, value: AnyValue) -> AnyValue:
    """What a variable holds, once it is given that."""
    if name in frame.declared and isinstance(value, ir.Value | Complex):
        return arrays.convert(frame, value, frame.declared[name])
    return typed(frame, value)


def _dtypes(values: Sequence[AnyValue]) -> list[np.dtype[Any]] | None:
    """None unless all are numbers or arrays."""
    if not all(isinstance(value, ir.Value | Complex | View) for value in values):
        return None
    return [nd.dtype(v) if isinstance(v, View) else dtype_of(v) for v in values]


def converted(frame: Frame, values: Sequence[AnyValue], dtypes: Sequence[Any]) -> list[AnyValue]:
    """None keeps a value as it is."""

    def convert(value: AnyValue, dtype: Any) -> AnyValue:
        if not nd.is_array(value):
            return arrays.convert(frame, value, dtype)
        return nd.apply(frame, lambda frame, number: arrays.convert(frame, number, dtype), value)

    frame.note(conversions=tuple(dtypes))
    pairs = zip(values, dtypes, strict=True)
    return [value if dtype is None else convert(value, dtype) for value, dtype in pairs]


def operands(frame: Frame, name: str, *given: AnyValue, is_stored: bool = False) -> list[AnyValue]:
    """Of an operator. `is_stored`: in the first of them."""
    values = [typed(frame, present(frame, value)) for value in given]
    if name == "matmul" or (dtypes := _dtypes(values)) is None:
        return values
    if any(map(nd.is_array, values)):
        result = np.result_type(*dtypes)
        is_narrow = result.kind in "iu" and result.itemsize < 8
        may_wrap = is_narrow and not is_stored and name not in ("truediv", "and", "or", "xor")
        if may_wrap and _may_be_fused(frame):
            raise Refusal(f"in Numba, whether an array of {result} wraps depends on its use", _CURE)
        return _for_a_ufunc(frame, values, dtypes)
    if name in _DIVISIONS and frame.numba == "python":
        divisor = [cast(frame, part, F64) for part in leaves(values[1])]
        is_zero = [frame.builder.op("eq", part, ir.Const(F64, 0.0)) for part in divisor]
        is_failed = frame.builder.op("and", is_zero[0], is_zero[-1])
        frame.fail_if(is_failed, "ZeroDivisionError", "division by zero")
    kinds = "".join(dtype.kind for dtype in dtypes)
    if name == "pow" and kinds[0] == "f" and kinds[1] in "iu":
        return converted(frame, values, [dtypes[0]] * 2)
    if not set(kinds) <= set("biu") or (set(kinds) == {"b"} and name in _BITWISE):
        return values
    if kinds in ("i", "u"):  # `widened` converts its result instead
        return values
    is_unsigned = set(kinds[0] if name.endswith("shift") else kinds) == {"u"}
    wide = F64 if name == "truediv" else U64 if is_unsigned else I64
    return converted(frame, values, [wide.dtype] * len(values))


def whole_power(frame: Frame, base: AnyValue, exponent: AnyValue) -> ir.Value | None:
    """Of a float, by Numba's own order of products. None unless the exponent is a constant."""
    if not (isinstance(base, ir.Value) and base.type in (F32, F64)) or frame.unit.interpreted:
        return None
    if not (isinstance(exponent, ir.Const) and exponent.type.is_integer):
        return None
    count, factors = int(exponent.value), list[ir.Value]()
    if not 2 < count <= _LARGEST_WHOLE_POWER:
        return None
    for bit in range(count.bit_length()):
        base = frame.builder.op("mul", base, base) if bit else base
        factors += [base] * (count >> bit & 1)
    return functools.reduce(functools.partial(frame.builder.op, "mul"), factors)


def _may_be_fused(frame: Frame) -> bool:
    """Numba computes the steps of an array expression in 64 bits, and only its result wraps."""
    nodes = ast.walk(frame.source.definition)
    user = next((node for node in nodes if frame.node in ast.iter_child_nodes(node)), None)
    if isinstance(user, ast.Call):
        callee = frame.scope.values.get(tuple(ast.unparse(user.func).split(".")))
        return callee is None or isinstance(callee, np.ufunc) or is_vectorized(callee)
    return not isinstance(user, ast.Assign | ast.Return | ast.Subscript | ast.Attribute | ast.Tuple)


def widened(frame: Frame, result: AnyValue) -> AnyValue:
    """Of a unary operator, which wraps at its operand's own width."""
    if isinstance(result, ir.Value) and result.type.is_integer:
        return cast(frame, result, I64 if result.type.is_signed else U64)
    return result


def _for_a_ufunc(
    frame: Frame, values: Sequence[AnyValue], dtypes: Sequence[np.dtype[Any]]
) -> list[AnyValue]:
    if not (floats := [dtype for dtype in dtypes if dtype.kind in "fc"]):
        return list(values)
    met = np.result_type(*floats)
    return converted(frame, values, [met if dtype.kind in "iu" else None for dtype in dtypes])


def arguments(frame: Frame, function: Any, name: str, args: list[AnyValue]) -> list[AnyValue]:
    """Of a built-in."""
    if name in ("builtins.isinstance", "builtins.type"):
        raise Refusal("Numba's classes differ from NumPy's", "call the function's .py_func")
    if name in _AS_OPERATORS and len(args) == 2:
        return operands(frame, _AS_OPERATORS[name], *args)
    if not (dtypes := _dtypes(args)):
        return args
    if isinstance(function, np.ufunc):
        gives_halves = "e->e" in function.types and "b->b" not in function.types
        if gives_halves and function.nin == 1 and dtypes[0].itemsize == 1:
            return converted(frame, args, [F32.dtype, *[None] * len(args[1:])])
        return _for_a_ufunc(frame, args, dtypes) if name != "numpy.ldexp" else args
    if name in ("math.atan2", "math.hypot", "math.copysign", "math.fmod") and any(
        d.kind == "f" for d in dtypes
    ):
        return converted(frame, args, [np.result_type(*dtypes, np.float32)] * len(args))
    if name == "builtins.sum" and len(args) == 1:  # its start is an int64
        kind = dtypes[0].kind
        return converted(
            frame, args, [np.dtype(complex if kind == "c" else float if kind == "f" else int)]
        )
    return args


def result(frame: Frame, name: str, args: Sequence[AnyValue], value: AnyValue) -> AnyValue:
    """Python's conversions keep a type that is of their kind already."""
    kept = {"builtins.int": "iu", "builtins.float": "f", "builtins.complex": "fc"}.get(name, "")
    if not (kept and (dtypes := _dtypes(args)) and all(d.kind in kept for d in dtypes)):
        return value
    is_complex = name == "builtins.complex"
    return arrays.convert(frame, value, np.result_type(*dtypes, *[np.complex64] * is_complex))
