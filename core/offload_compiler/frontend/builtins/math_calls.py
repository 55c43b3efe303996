"""The types of `math` and NumPy functions. Their bodies are written in the kernel language."""

import functools
from collections.abc import Sequence

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import fitting, float_range, overflow
from offload_compiler.frontend.arrays import as_index
from offload_compiler.frontend.builtins.registry import register
from offload_compiler.frontend.convert import adopt, cast, typed, working_type
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.operators import LibraryCall, call_library, numpy_types
from offload_compiler.frontend.refusals import Refusal, scalar
from offload_compiler.frontend.values import AnyValue, Struct, as_tuple, leaves
from offload_compiler.ir import types
from offload_compiler.ir.types import FLOAT, INT, WEAK_BOOL

_SAME_IN_BOTH = (
    *("sqrt", "cbrt", "hypot", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "floor", "ceil", "trunc", "fabs", "fmod"),
    *("copysign", "isnan", "isinf", "isfinite", "degrees", "radians", "nextafter"),
)
_INVERSES = ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
_MATH = {
    **{name: name for name in (*_SAME_IN_BOTH, "erf", "erfc", "fma", "gamma", "lgamma")},
    **{f"a{name}": f"a{name}" for name in _INVERSES},
    "pow": "power",
}
_NUMPY = {
    **{name: name for name in (*_SAME_IN_BOTH, "rint", "signbit", "sign", "square")},
    **{name: name for name in ("minimum", "maximum", "fmin", "fmax", "logaddexp")},
    **{f"arc{name}": f"a{name}" for name in _INVERSES},
    "rad2deg": "degrees",
    "deg2rad": "radians",
}
_ARITY = {"hypot": 2, "fmod": 2, "copysign": 2, "nextafter": 2, "atan2": 2, "power": 2, "fma": 3}
_TO_INTEGERS = ("floor", "ceil", "trunc")
_BILLIONTH, _NOTHING = ir.Const(FLOAT, 1e-9), ir.Const(FLOAT, 0.0)
_PRIMITIVES = ("sqrt", "floor", "ceil", "trunc", "rint", "copysign", "fma")
_ESTIMATES = [name for name in ir.OPS if name.endswith("_estimate")]


def float_type(values: list[ir.Value]) -> ir.Type:
    """A `math` function keeps the type of its floats. Integers count as Python's numbers."""
    floats = [value.type for value in values if value.type.is_float and not value.type.weak]
    return max(floats, key=lambda type: type.bits, default=FLOAT)


def _math(frame: Frame, *args: AnyValue, name: str) -> AnyValue:
    values = [scalar(arg, f"an argument of {name}()") for arg in args]
    if (name, len(values)) in (("log", 2), ("hypot", 3)):
        name = f"{name}_of_{len(values)}"
    elif len(values) != _ARITY.get(name, 1):
        raise Refusal(f"{name}() takes {_ARITY.get(name, 1)} argument(s), not {len(values)}")
    if name in _TO_INTEGERS and not values[0].type.is_float:
        return fitting.converted(frame, values[0], INT)
    type = float_type(values)
    if name in _TO_INTEGERS:
        whole = call_library(frame, LibraryCall(name, type, type), *values)
        frame.note(callee=LibraryCall(name, type, INT))
        return fitting.converted(frame, whole, INT)
    call = LibraryCall(name, type, WEAK_BOOL if name[:2] == "is" else type, is_pythons=True)
    return float_range.marked(frame, name, _call(frame, call, values), values)


def _numpy(frame: Frame, *args: AnyValue, name: str, ufunc: np.ufunc) -> AnyValue:
    if len(args) != ufunc.nin:
        raise Refusal(f"{ufunc.__name__}() takes {ufunc.nin} argument(s), not {len(args)}")
    values = typed(frame, args, f"{ufunc.__name__}()")
    loop = numpy_types(ufunc, *(value.type for value in values))
    if loop is None:
        given = " and ".join(value.type.name for value in values)
        raise Refusal(f"{ufunc.__name__}() does not take {given}", "convert the argument")
    if name in _TO_INTEGERS and not loop[0].is_float:
        return values[0]
    if name == "fmod" and not loop[0].is_float:
        raise Refusal("fmod() takes floats in a kernel", "use % on integers")
    return _call(frame, LibraryCall(name, loop[0], loop[-1]), values)


def _clip(frame: Frame, a: AnyValue, a_min: AnyValue, a_max: AnyValue) -> AnyValue:
    values = typed(frame, (a, a_min, a_max), "clip()")
    type = min((value.type for value in values), key=lambda type: type.weak)
    for value in values:
        type = (numpy_types(np.maximum, type, value.type) or (type,))[0]
    return _call(frame, LibraryCall("clip", type, type), values)


def _sinc(frame: Frame, x: AnyValue) -> AnyValue:
    (value,) = typed(frame, [x], "sinc()")
    type = value.type if value.type.is_float else types.F64
    return _call(frame, LibraryCall("sinc", type, type), [value])


def _floats(
    frame: Frame, args: Sequence[AnyValue], is_numpy: bool
) -> tuple[ir.Type, list[ir.Value]]:
    """The type of the result, and the arguments in the type that the library takes."""
    values = typed(frame, args, "it") if is_numpy else [scalar(arg, "an argument") for arg in args]
    type = float_type(values)
    if is_numpy:
        type = (numpy_types(np.sqrt, values[0].type) or (types.F64,))[0]
    return type, [
        cast(frame, cast(frame, v, type), working_type(types.plain(type))) for v in values
    ]


def _split(frame: Frame, x: AnyValue, /, *, name: str, is_numpy: bool) -> AnyValue:
    type, values = _floats(frame, [x], is_numpy)
    first, second = leaves(frame.call_library(name, *values))
    other = type if name == "modf" else types.I32 if is_numpy else INT
    return as_tuple(cast(frame, first, type), cast(frame, second, other))


def _ldexp(frame: Frame, x: AnyValue, i: AnyValue, /, *, is_numpy: bool) -> AnyValue:
    type, (value,) = _floats(frame, [x], is_numpy)
    count = cast(frame, as_index(frame, i, "an exponent"), types.I64)
    result = cast(frame, scalar(frame.call_library("ldexp", value, count), ""), type)
    return result if is_numpy else float_range.marked(frame, "ldexp", result, [value, count])


def _gcd(frame: Frame, *integers: AnyValue, is_numpy: bool) -> AnyValue:
    values = [scalar(value, "an argument of gcd()") for value in integers]
    loop = numpy_types(np.gcd, *(v.type for v in values)) if is_numpy and len(values) == 2 else None
    if not all(value.type.is_integer for value in values) or (is_numpy and loop is None):
        raise Refusal("gcd() takes integers", "convert them with int()")
    type = loop[0] if loop else types.U64 if any(v.type is types.U64 for v in values) else types.I64
    result: ir.Value = ir.Const(type, 0)
    for value in values:
        magnitude = (
            value
            if loop or not value.type.is_signed
            else frame.builder.op("abs", cast(frame, overflow.at_run_time(frame, value), INT))
        )
        operand = adopt(frame, magnitude, type) if loop else cast(frame, magnitude, type)
        result = scalar(frame.call_library("gcd", operand, result), "")
    if is_numpy:
        return result
    if type is types.I64 and overflow.keeps_ints_exact(frame):
        is_least = frame.builder.op("eq", result, ir.Const(type, type.min))
        frame.give_up_if(is_least, "OverflowError", "gcd() gives 2**63, which overflows int64")
    return fitting.converted(frame, result, INT)


def _isclose(
    frame: Frame,
    a: AnyValue,
    b: AnyValue,
    *,
    rel_tol: AnyValue = _BILLIONTH,
    abs_tol: AnyValue = _NOTHING,
) -> AnyValue:
    values = [
        cast(frame, scalar(v, "an argument of isclose()"), types.F64)
        for v in (a, b, rel_tol, abs_tol)
    ]
    return cast(frame, scalar(frame.call_library("isclose", *values), ""), WEAK_BOOL)


def _call(frame: Frame, call: LibraryCall, values: list[ir.Value]) -> ir.Value:
    result = call_library(frame, call, *values)
    frame.note(callee=call)
    return result


def _primitive(frame: Frame, *args: AnyValue, name: str) -> AnyValue:
    values = [scalar(arg, f"an argument of {name}()") for arg in args]
    type = working_type(types.plain(float_type(values)))
    return frame.builder.op(name, *(adopt(frame, value, type) for value in values))


def _polynomial(frame: Frame, x: ir.Value, coefficients: Struct) -> AnyValue:
    result, *rest = (
        adopt(frame, scalar(c, "a coefficient"), x.type) for c in coefficients.items[::-1]
    )
    for coefficient in rest:
        result = frame.builder.op("fma", result, x, coefficient)
    return result


_IN_BOTH: dict[str, Handler] = {
    **{name: functools.partial(_split, name=name) for name in ("frexp", "modf")},
    "ldexp": _ldexp,
    "gcd": _gcd,
}
register(
    {
        **{f"math.{key}": functools.partial(_math, name=name) for key, name in _MATH.items()},
        **{
            f"numpy.{key}": functools.partial(_numpy, name=name, ufunc=getattr(np, key))
            for key, name in _NUMPY.items()
        },
        **{f"primitive.{name}": functools.partial(_primitive, name=name) for name in _PRIMITIVES},
        **{f"primitive.{name}": functools.partial(_primitive, name=name) for name in _ESTIMATES},
        "primitive.is_constant": lambda _, x: ir.Const(WEAK_BOOL, isinstance(x, ir.Const)),
        "primitive.polynomial": _polynomial,
        "offload.fma": functools.partial(_math, name="fma"),
        **{
            f"{module}.{name}": functools.partial(handler, is_numpy=module == "numpy")
            for module in ("math", "numpy")
            for name, handler in _IN_BOTH.items()
        },
        "math.isclose": _isclose,
        "numpy.sinc": _sinc,
        "numpy.clip": _clip,
    }
)
