"""The objects that a kernel captures, as values."""

import enum
import math
from collections.abc import Sequence
from typing import Any

import numpy as np

from offload.launch.signature import class_of, contents, field_names, own_operator
from offload_compiler import ir
from offload_compiler.api.classes import is_plain_enum
from offload_compiler.api.freezing import Unreadable
from offload_compiler.frontend.refusals import Refusal, scalar
from offload_compiler.frontend.values import (
    AnyValue,
    Complex,
    Lookup,
    Member,
    Static,
    Struct,
    Table,
    Time,
    View,
    boolean,
    integer,
)
from offload_compiler.ir import types


def from_python(item: Any) -> AnyValue:
    """A captured object as a constant."""
    if isinstance(item, np.generic) and (type_ := types.of_dtype(item.dtype)) is not None:
        return ir.Const(type_, item.item())
    if isinstance(item, np.datetime64 | np.timedelta64):
        return Time(item.dtype, (ir.Const(types.I64, int(item.view(np.int64))),))
    if isinstance(item, bool):
        return boolean(item)
    if isinstance(item, int | float):
        if method := own_operator(item):
            raise Refusal(f"a kernel cannot call {method}", "capture a plain int or float")
        return integer(int(item)) if isinstance(item, int) else ir.Const(types.FLOAT, float(item))
    if isinstance(item, complex | np.complex64):
        return Complex(
            None, (scalar(from_python(item.real), ""), scalar(from_python(item.imag), ""))
        )
    if isinstance(item, enum.Enum) and is_plain_enum(kind := type(item)):
        return Member(kind, (integer(list(kind).index(item)),))
    if type(item) is list:
        return Struct(list, tuple(map(from_python, item)))
    if type(item) is dict:
        return Lookup(tuple(item), tuple(map(from_python, item.values())))
    if type(item) is np.ndarray:
        data = item.tobytes() or b"\0"
        return dense_view(Table(types.CONSTANT, data, hash(data)), item.dtype, item.shape)
    if isinstance(item, Unreadable):
        return Static(item)
    if isinstance(item, tuple) or field_names(type(item)) is not None:
        return Struct(class_of(item), tuple(map(from_python, contents(item))))
    return Static(item)


def dense_view(base: ir.Value, dtype: np.dtype[Any], shape: Sequence[int]) -> View:
    strides = [dtype.itemsize * math.prod(shape[axis + 1 :]) for axis in range(len(shape))]
    return View(dtype, base, integer(0), tuple(map(integer, shape)), tuple(map(integer, strides)))
