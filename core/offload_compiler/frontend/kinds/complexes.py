"""Complex numbers: their types and operators, and the calls of `cmath` and NumPy on them."""

import functools
from collections.abc import Mapping, Sequence
from typing import ClassVar

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import members, operators, python_errors
from offload_compiler.frontend.builtins.registry import BUILTINS, Takes, register
from offload_compiler.frontend.convert import cast, to_complex, truth
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.kinds import number
from offload_compiler.frontend.refusals import Refusal, scalar
from offload_compiler.frontend.values import (
    AnyValue,
    Complex,
    as_tuple,
    boolean,
    complex_class,
    integer,
    leaves,
)
from offload_compiler.ir import types
from offload_compiler.ir.types import F32, F64, FLOAT

_ZERO = integer(0)
_LARGEST_UNROLLED_POWER = 100
_FUNCTIONS = ("sqrt", "exp", "log", "log10", "sin", "cos", "tan", "sinh", "cosh", "tanh")
_INVERSES = ("sin", "cos", "tan", "sinh", "cosh", "tanh")


def _common(frame: Frame, values: Sequence[AnyValue]) -> list[Complex]:
    """The values, in the complex type that NumPy gives them together."""
    examples = []
    for value in values:
        type = (
            leaves(value)[0].type
            if isinstance(value, Complex)
            else scalar(value, "an operand").type
        )
        if not type.weak:
            examples.append(
                np.dtype(complex_class(value)) if isinstance(value, Complex) else type.dtype
            )
    part = FLOAT if not examples else F32 if np.result_type(*examples, 1j) == np.complex64 else F64
    return [to_complex(frame, value, part) for value in values]


def _library(frame: Frame, name: str, numbers: Sequence[Complex], *more: AnyValue) -> Complex:
    part = numbers[0].items[0].type
    plain = [frame.builder.cast(leaf, types.plain(part)) for z in numbers for leaf in z.items]
    real, imaginary = leaves(frame.call_library(f"complex_{name}", *plain, *more))
    return to_complex(frame, Complex(None, (real, imaginary)), part)


def _multiply(frame: Frame, left: Complex, right: Complex) -> Complex:
    op, (a, b), (c, d) = frame.builder.op, left.items, right.items
    real = op("sub", op("mul", a, c), op("mul", b, d))
    return Complex(None, (real, op("add", op("mul", a, d), op("mul", b, c))))


def binary(frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue:
    op, (z, w) = frame.builder.op, _common(frame, [left, right])
    python_errors.before_operator(frame, name, left, right)
    if name in ("add", "sub"):
        return Complex(None, (op(name, z.items[0], w.items[0]), op(name, z.items[1], w.items[1])))
    if name == "mul":
        return _multiply(frame, z, w)
    if name == "truediv":
        return _library(frame, "divide", [z, w], boolean(z.items[0].type.weak))
    if name != "pow":
        raise Refusal("complex numbers take only +, -, *, / and **", "use .real or abs()")
    is_small = isinstance(right, ir.Const) and abs(right.exact) <= _LARGEST_UNROLLED_POWER
    if not (isinstance(right, ir.Const) and is_small and right.exact == int(right.exact)):
        return _library(frame, "power", [z, w])
    one = to_complex(frame, integer(1), z.items[0].type)
    result = None
    for place, bit in enumerate(reversed(f"{abs(int(right.exact)):b}")):
        z = _multiply(frame, z, z) if place else z
        if bit == "1":
            result = z if result is None else _multiply(frame, result, z)
    return result or one if right.exact >= 0 else binary(frame, "truediv", one, result or one)


def unary(frame: Frame, name: str, z: Complex) -> AnyValue:
    if name == "abs":
        # The size of one of NumPy's has its range, where math.hypot would guard a wider one.
        module = "math" if z.items[0].type.weak else "numpy"
        return _real_function(frame, "hypot", *z.items, module=module)
    if name == "invert":
        raise Refusal("~ does not take a complex number", "use .conjugate()")
    real, imaginary = (operators.unary(frame, name, part) for part in z.items)
    return Complex(None, (real, imaginary))


def compare(frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue:
    z, w = _common(frame, [left, right])
    if name not in ("eq", "ne"):
        return _order(frame, name, z, w)
    tests = (operators.compare(frame, name, a, b) for a, b in zip(z.items, w.items, strict=True))
    return frame.builder.op("and" if name == "eq" else "or", *tests)


def _order(frame: Frame, name: str, z: Complex, w: Complex) -> ir.Value:
    """NumPy's goes by the real parts first. With a nan anywhere, no comparison holds."""
    if z.items[0].type.weak:
        raise Refusal("Python's complex numbers have no order", "compare their .real or abs()")
    op, (a, b), (c, d) = frame.builder.op, z.items, w.items
    test = functools.partial(operators.compare, frame)
    is_decided = op("and", test(f"{name[0]}t", a, c), op("and", test("eq", b, b), test("eq", d, d)))
    return op("or", is_decided, op("and", test("eq", a, c), test(name, b, d)))


def _real_function(frame: Frame, name: str, *args: ir.Value, module: str = "math") -> ir.Value:
    with frame.unnoted():
        takes = Takes.NUMBERS if module == "numpy" else Takes.ANYTHING
        return scalar(BUILTINS[f"{module}.{name}"].handlers[takes](frame, *args), "")


def part(frame: Frame, val: AnyValue, /, *, position: int) -> AnyValue:
    if isinstance(val, Complex):
        return val.items[position]
    return number.part(frame, scalar(val, "the argument"), position)


def conjugate(frame: Frame, z: AnyValue, /) -> AnyValue:
    if not isinstance(z, Complex):
        return scalar(z, "the argument of conjugate()")
    return Complex(None, (z.items[0], frame.builder.op("neg", z.items[1])))


def _construct(
    frame: Frame, real: AnyValue = _ZERO, imag: AnyValue | None = None, *, type: ir.Type
) -> AnyValue:
    if imag is None:
        return to_complex(frame, real, type)
    first, second = (cast(frame, scalar(v, "a part of complex()"), type) for v in (real, imag))
    return Complex(None, (first, second))


def _function(frame: Frame, z: AnyValue, /, *, name: str) -> AnyValue:
    return _library(frame, name, [_as_cmath_takes(frame, z)])


def _as_cmath_takes(frame: Frame, z: AnyValue) -> Complex:
    """Like a `math` function, it keeps the precision of floats, and takes integers as Python's."""
    is_integer = isinstance(z, ir.Value) and not z.type.is_float
    return to_complex(frame, z, FLOAT) if is_integer else _common(frame, [z])[0]


def _log(frame: Frame, z: AnyValue, base: AnyValue | None = None, /) -> AnyValue:
    natural = _function(frame, z, name="log")
    return natural if base is None else binary(frame, "truediv", natural, _log(frame, base))


def _phase(frame: Frame, z: AnyValue, /) -> AnyValue:
    return _real_function(frame, "atan2", *_as_cmath_takes(frame, z).items[::-1])


def _polar(frame: Frame, z: AnyValue, /) -> AnyValue:
    return as_tuple(unary(frame, "abs", _as_cmath_takes(frame, z)), _phase(frame, z))


def _rect(frame: Frame, r: AnyValue, phi: AnyValue, /) -> AnyValue:
    radius, angle = scalar(r, "a radius"), scalar(phi, "an angle")
    factors = (_real_function(frame, name, angle) for name in ("cos", "sin"))
    real, imaginary = (operators.binary(frame, "mul", radius, factor) for factor in factors)
    op, zero = frame.builder.op, frame.builder.const(imaginary.type, 0)
    is_lost = (
        operators.compare(frame, *t) for t in (("ne", imaginary, imaginary), ("eq", angle, zero))
    )
    imaginary = op("select", op("and", *is_lost), zero, imaginary)  # an infinite radius times 0
    return _common(frame, [Complex(None, (real, imaginary))])[0]


def _classify(frame: Frame, z: AnyValue, /, *, name: str) -> AnyValue:
    tests = (_real_function(frame, name, part) for part in _as_cmath_takes(frame, z).items)
    return frame.builder.op("and" if name == "isfinite" else "or", *tests)


def _typed(frame: Frame, z: AnyValue, /, *, handler: Handler) -> AnyValue:
    """A NumPy function never returns a weak number."""
    if isinstance(z, Complex):
        z = to_complex(frame, z, types.plain(z.items[0].type))
    result = handler(frame, z)
    return cast(frame, result, types.plain(result.type)) if isinstance(result, ir.Value) else result


def _are_numbers(left: AnyValue, right: AnyValue) -> bool:
    return isinstance(left, ir.Value | Complex) and isinstance(right, ir.Value | Complex)


class Complexes(number.AnyNumber[Complex], of=[Complex]):
    methods: ClassVar[Mapping[str, Handler]] = {"conjugate": conjugate, "astype": number.astype}

    def python_class(self, value: Complex) -> type:
        return complex_class(value)

    def hash(self, frame: Frame, value: Complex) -> ir.Value:
        return members.hash_together(frame, value.items[::-1])  # so as a real one's, if it is real

    def truth(self, frame: Frame, value: Complex) -> ir.Value:
        return frame.builder.op("or", *(truth(frame, each) for each in value.items))

    def get_attribute(self, frame: Frame, value: Complex, name: str) -> AnyValue:
        if name in ("real", "imag"):
            return value.items[name == "imag"]
        return super().get_attribute(frame, value, name)

    def unary(self, frame: Frame, name: str, value: Complex) -> AnyValue:
        return unary(frame, name, value)

    def binary(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        is_ours = _are_numbers(left, right) and name != "matmul"
        return binary(frame, name, left, right) if is_ours else None

    def compare(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        return compare(frame, name, left, right) if _are_numbers(left, right) else None

    def lifted(self, frame: Frame, values: Sequence[AnyValue]) -> Sequence[AnyValue] | None:
        return number.in_one_form(frame, values)


_partial = functools.partial
_OF_CMATH: dict[str, Handler] = {
    **{
        name: _partial(_function, name=name)
        for name in (*_FUNCTIONS, *(f"a{n}" for n in _INVERSES))
    },
    **{name: _partial(_classify, name=name) for name in ("isnan", "isinf", "isfinite")},
    "log": _log,
}
register(
    {
        **{f"cmath.{name}": handler for name, handler in _OF_CMATH.items()},
        "cmath.phase": _phase,
        "cmath.polar": _polar,
        "cmath.rect": _rect,
        "builtins.complex": _partial(_construct, type=FLOAT),
        "numpy.complex64": _partial(_construct, type=F32),
        "numpy.complex128": _partial(_construct, type=F64),
        "numpy.real": _partial(part, position=0),
        "numpy.imag": _partial(part, position=1),
        "numpy.conjugate": _partial(_typed, handler=conjugate),
    }
)


register(
    {
        **{
            f"numpy.{'arc' + name[1:] if name[0] == 'a' else name}": _partial(
                _typed, handler=handler
            )
            for name, handler in _OF_CMATH.items()
        },
        "numpy.square": _partial(_typed, handler=lambda frame, z: _multiply(frame, z, z)),
    },
    Takes.COMPLEX,
)
