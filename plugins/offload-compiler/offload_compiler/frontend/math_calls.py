"""The types of `math` and NumPy functions. Their bodies are written in the kernel language."""

import functools

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend.convert import adopt, cast, working_type
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.operators import LibraryCall, call_library, numpy_types
from offload_compiler.frontend.python_builtins import typed
from offload_compiler.frontend.values import AnyValue, Refusal, Struct, scalar
from offload_compiler.ir import types
from offload_compiler.ir.types import FLOAT, INT, WEAK_BOOL

_SAME_IN_BOTH = (
    *("sqrt", "cbrt", "hypot", "exp", "exp2", "expm1", "log", "log2", "log10", "log1p"),
    *("sin", "cos", "tan", "sinh", "cosh", "tanh", "floor", "ceil", "trunc", "fabs", "fmod"),
    *("copysign", "isnan", "isinf", "isfinite", "degrees", "radians", "nextafter"),
)
_INVERSES = ("sin", "cos", "tan", "tan2", "sinh", "cosh", "tanh")
_MATH = {
    **{name: name for name in (*_SAME_IN_BOTH, "erf", "erfc", "fma")},
    **{f"a{name}": f"a{name}" for name in _INVERSES},
    "pow": "power",
}
_NUMPY = {
    **{name: name for name in (*_SAME_IN_BOTH, "rint", "signbit", "sign", "square")},
    **{name: name for name in ("minimum", "maximum", "fmin", "fmax")},
    **{f"arc{name}": f"a{name}" for name in _INVERSES},
    "rad2deg": "degrees",
    "deg2rad": "radians",
}
_ARITY = {"hypot": 2, "fmod": 2, "copysign": 2, "nextafter": 2, "atan2": 2, "power": 2, "fma": 3}
_TO_INTEGERS = ("floor", "ceil", "trunc")
_PRIMITIVES = ("sqrt", "floor", "ceil", "trunc", "rint", "copysign", "fma")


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
        return cast(frame, values[0], INT)
    type = float_type(values)
    result = INT if name in _TO_INTEGERS else WEAK_BOOL if name.startswith("is") else type
    return _call(frame, LibraryCall(name, type, result), values)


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


def _round(frame: Frame, a: AnyValue, /) -> AnyValue:
    (value,) = typed(frame, [a], "round()")
    return _numpy(frame, value, name="rint", ufunc=np.rint) if value.type.is_float else value


def _call(frame: Frame, call: LibraryCall, values: list[ir.Value]) -> AnyValue:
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


HANDLERS: dict[str, Handler] = {
    **{f"math.{key}": functools.partial(_math, name=name) for key, name in _MATH.items()},
    **{
        f"numpy.{key}": functools.partial(_numpy, name=name, ufunc=getattr(np, key))
        for key, name in _NUMPY.items()
    },
    **{f"primitive.{name}": functools.partial(_primitive, name=name) for name in _PRIMITIVES},
    "primitive.polynomial": _polynomial,
    "offload.fma": functools.partial(_math, name="fma"),
    "numpy.clip": _clip,
    "numpy.round": _round,
    "numpy.around": _round,
}
