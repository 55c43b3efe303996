"""Real numbers: Python's and NumPy's. `operators` has their arithmetic."""

from collections.abc import Mapping, Sequence
from typing import ClassVar, TypeVar

from offload_compiler import ir
from offload_compiler.frontend import dispatch, mixed
from offload_compiler.frontend.builtins import intrinsics
from offload_compiler.frontend.constants import from_python
from offload_compiler.frontend.convert import working_type
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.kinds.protocol import Keywords, Kind
from offload_compiler.frontend.ndarrays import creation
from offload_compiler.frontend.refusals import Refusal, as_dtype, dtype_of
from offload_compiler.frontend.values import (
    AnyValue,
    Complex,
    Number,
    Static,
    boolean,
    integer,
    leaves,
)
from offload_compiler.ir.types import I64, INT, U64, WEAK_BOOL

N = TypeVar("N", bound=Number)

_OF_NUMPYS_NUMBERS = {"shape": (), "ndim": 0, "size": 1}


def astype(frame: Frame, value: AnyValue, dtype: AnyValue) -> AnyValue:
    return creation.cast(frame, value, as_dtype(dtype))


def _item(frame: Frame, value: ir.Value) -> AnyValue:
    if value.type is ir.types.U64:
        raise Refusal("a Python int has 64 bits with its sign in a kernel", "keep the uint64")
    return frame.builder.cast(value, ir.types.WEAK.get(value.type.kind, ir.types.INT))


def _bit_count(frame: Frame, value: ir.Value) -> AnyValue:
    if isinstance(value, ir.Const) and value.type is INT:  # which may pass 64 bits
        return integer(value.exact.bit_count())
    return intrinsics.count_bits_of_magnitude(frame, value, name="popcount")


def _bit_length(frame: Frame, value: ir.Value) -> AnyValue:
    if isinstance(value, ir.Const) and value.type is INT:
        return integer(value.exact.bit_length())
    zeros = intrinsics.count_bits_of_magnitude(frame, value, name="leading_zeros")
    return frame.builder.op("sub", integer(value.type.bits), zeros)


def part(frame: Frame, number: ir.Value, position: int) -> ir.Value:
    """The real one, or the imaginary one."""
    number = frame.builder.cast(number, INT) if number.type is WEAK_BOOL else number
    return frame.builder.const(number.type, 0) if position else number


class AnyNumber(Kind[N]):
    """What real numbers, complex ones and times have in common."""

    def get_attribute(self, frame: Frame, value: N, name: str) -> AnyValue:
        is_numpys = not leaves(value)[0].type.weak
        if is_numpys and name in _OF_NUMPYS_NUMBERS:
            return from_python(_OF_NUMPYS_NUMBERS[name])
        if is_numpys and name == "dtype":
            return Static(dtype_of(value))
        return super().get_attribute(frame, value, name)


class Reals(AnyNumber[ir.Value], of=[ir.Value]):
    methods: ClassVar[Mapping[str, Handler]] = {
        "view": intrinsics.bitcast,
        "astype": astype,
        "conjugate": lambda frame, number: number,
        "item": _item,
        "bit_count": _bit_count,
        "bit_length": _bit_length,
    }

    def python_class(self, value: ir.Value) -> type:
        return mixed.class_of(value)

    def hash(self, frame: Frame, value: ir.Value) -> ir.Value:
        """A whole float's is its integer's."""
        op, cast = frame.builder.op, frame.builder.cast
        if not value.type.is_float:
            return cast(cast(value, I64), U64)
        whole = cast(wide := cast(value, ir.types.F64), I64)
        is_whole = op("eq", cast(whole, wide.type), wide)
        return op("select", is_whole, cast(whole, U64), op("bitcast", wide, type=U64))

    def truth(self, frame: Frame, value: ir.Value) -> ir.Value:
        if isinstance(value, ir.Const):
            return boolean(value.exact)
        if value.type.is_bool:
            return value
        value = frame.builder.cast(value, working_type(value.type))
        return frame.builder.op("ne", value, frame.builder.const(value.type, 0))

    def get_attribute(self, frame: Frame, value: ir.Value, name: str) -> AnyValue:
        if name in ("real", "imag"):
            return part(frame, value, name == "imag")
        return super().get_attribute(frame, value, name)

    def call_method(
        self, frame: Frame, value: ir.Value, name: str, args: Sequence[AnyValue], kwargs: Keywords
    ) -> AnyValue:
        if value.type.weak and name in ("view", "astype", "item"):
            raise Refusal(f"a Python {value.type} has no {name}()", "convert it, as in ol.f32(x)")
        return super().call_method(frame, value, name, args, kwargs)

    def is_identical(self, frame: Frame, left: AnyValue, right: AnyValue) -> ir.Value | None:
        bools = (WEAK_BOOL, ir.types.plain(WEAK_BOOL) if frame.numba else None)
        are_bools = all(isinstance(v, ir.Value) and v.type in bools for v in (left, right))
        return dispatch.condition(frame, "eq", left, right) if are_bools else None

    def lifted(self, frame: Frame, values: Sequence[AnyValue]) -> Sequence[AnyValue] | None:
        return in_one_form(frame, values)


def in_one_form(frame: Frame, values: Sequence[AnyValue]) -> Sequence[AnyValue] | None:
    """For a merge of numbers: all Mixed if any must be, and all complex if any is."""
    if not mixed.are_numeric(values):
        return None
    found = mixed.in_one_form(frame, values)
    if not any(isinstance(value, Complex) for value in found):
        return found
    return [
        Complex(None, (v, ir.Builder.const(v.type, 0)))
        if isinstance(v, ir.Value) and v.type is not ir.types.F16
        else v
        for v in found
    ]
