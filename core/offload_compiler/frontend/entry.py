"""The kernel itself: its arguments become the parameters of an IR function."""

import types as python_types
from collections.abc import Mapping
from typing import Any

from offload.backend.target import SMALL, Parameter
from offload.launch.signature import COMPLEX, Aggregate, Constant, Signature
from offload.launch.variant import Extent
from offload_compiler import ir
from offload_compiler.analysis.ranges import LARGEST_AXIS
from offload_compiler.api.extents import MoreWanted, Wanted
from offload_compiler.api.layouts import Whole
from offload_compiler.frontend import values
from offload_compiler.frontend.constants import from_python
from offload_compiler.frontend.exceptions import resolve_clauses
from offload_compiler.frontend.frame import Translation, Unit
from offload_compiler.frontend.functions import translate
from offload_compiler.frontend.kinds import jagged
from offload_compiler.frontend.values import (
    AnyValue,
    Complex,
    Struct,
    Time,
    View,
    integer,
    leaves,
    rebuild,
)
from offload_compiler.ir import types


class Entry:
    """Calls the kernel's function, after converting the arguments that are annotated."""

    def __init__(self, wanted: Wanted | None, fixed: Mapping[Extent, int]) -> None:
        self._wanted, self._fixed = wanted, fixed
        self.params: list[ir.Value] = []
        self.known: dict[int, tuple[int, int]] = {}
        self.arrays: list[ir.ArrayParameter] = []
        self._builder = ir.Builder()
        self._count = 0
        self._extents: dict[ir.Value, Extent] = {}

    def translate(
        self, unit: Unit, function: python_types.FunctionType, signature: Mapping[str, Signature]
    ) -> tuple[ir.Function, Translation]:
        with self._builder.block() as body:
            outer = {name: self._argument(part) for name, part in signature.items()}
            parts = dict.fromkeys(v for value in outer.values() for v in leaves(value))
            args = [v for v in parts if not isinstance(v, ir.Const)]
            inner: dict[ir.Value, ir.Value] = {arg: _own_parameter(arg.type) for arg in args}
            arguments = {
                name: rebuild(value, (inner.get(leaf, leaf) for leaf in leaves(value)))
                for name, value in outer.items()
            }
            unit.origins = {inner[v]: (at,) for v, at in self._extents.items() if v in inner}
            try:
                translation = translate(
                    unit, function, [*inner.values()], arguments, is_kernel=True
                )
            finally:  # a refusal too may go away with what is wanted
                self._ask_for(unit.wanted_extents)
            resolve_clauses(unit)
            self._builder.emit("call", args, info=translation.function)
            self._builder.jump(body)
        return ir.Function(function.__name__, self.params, body), translation

    def _ask_for(self, extents: Wanted) -> None:
        if (wanted := self._wanted) is not None and (
            more := {at: limit for at, limit in extents.items() if limit > wanted.get(at, 0)}
        ):
            raise MoreWanted({**wanted, **more}) from None

    def _extent(self, value: ir.Value, axis: int) -> ir.Value:
        if (at := (self._count - 1, axis)) in self._fixed:
            return ir.Const(value.type, self._fixed[at])
        self._extents[value] = at
        return value

    def _argument(self, part: Signature) -> AnyValue:
        if isinstance(part, Aggregate) and issubclass(part.kind, COMPLEX):
            real, imaginary = leaves(Struct(tuple, tuple(map(self._argument, part.items))))
            return Complex(None, (real, imaginary))
        if isinstance(part, Aggregate) and part.kind is Whole:
            return jagged.whole(self._builder, self._argument(part.items[0]))
        if isinstance(part, Aggregate):
            return Struct(part.kind, tuple(map(self._argument, part.items)))
        if isinstance(part, Constant):
            return from_python(part.item)
        self._count += 1
        if part.rank is None:
            return self._scalar(part)
        view = self._array(part, part.rank)
        return view if part.becomes is None else self._converted(view, _type(*part.becomes))

    def _converted(self, view: View, wanted: ir.Type) -> ir.Value:
        """The number in an array with no axes, for a parameter that is annotated as a scalar."""
        element, address = (
            _type(view.dtype, False),
            ir.Address(view.base, view.offset, (), (), (), ()),
        )
        access = ir.Access(element, 0, None, "")
        (number,) = self._builder.emit("load", address.flatten(), [element], access)
        return self._builder.cast(number, wanted)

    def _scalar(self, parameter: Parameter) -> AnyValue:
        if parameter.dtype.kind in "Mm":
            return Time(parameter.dtype, (self._parameter(types.I64),))
        bounds = (-SMALL, SMALL) if parameter.small else None
        value = self._parameter(_type(parameter.dtype, parameter.weak), bounds)
        value = self._builder.cast(value, _type(*parameter.becomes)) if parameter.becomes else value
        return self._extent(value, -1) if value.type.is_integer else value

    def _array(self, parameter: Parameter, rank: int) -> View:
        self.arrays.append(ir.ArrayParameter(len(self.params), rank, parameter.dtype.itemsize))
        base = self._parameter(types.GLOBAL)
        bounds = (0, SMALL if parameter.small else LARGEST_AXIS)
        shape = [self._parameter(types.INT, bounds) for _ in range(rank)]
        shape = [self._extent(value, axis) for axis, value in enumerate(shape)]
        strides = [self._parameter(types.INT) for _ in range(rank)]
        for axis in range(rank):
            if (pitch := self._fixed.get((self._count - 1, rank + axis))) is not None:
                strides[axis] = integer(pitch)
        if parameter.unit_stride:
            strides[-1] = integer(parameter.dtype.itemsize)
        return View(parameter.dtype, base, integer(0), tuple(shape), tuple(strides))

    def _parameter(self, type: ir.Type, bounds: tuple[int, int] | None = None) -> ir.Value:
        if bounds is not None:
            self.known[len(self.params)] = bounds
        self.params.append(ir.Value(type))
        return self.params[-1]


def _type(dtype: Any, weak: bool) -> ir.Type:
    type = types.WEAK[dtype.kind] if weak else types.of_dtype(dtype)
    assert type is not None
    return type


def _own_parameter(type: ir.Type) -> values.Parameter:
    made = values.Parameter(type)
    made.argument = None if type.is_float else made
    return made
