"""The primitives of `stdlib/results.py`."""

from dataclasses import replace

import numpy as np

from offload.launch.arguments import MOST_AXES
from offload_compiler import ir
from offload_compiler.frontend.builtins.registry import builtin
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds.protocol import kind_of
from offload_compiler.frontend.list_types import List
from offload_compiler.frontend.refusals import Refusal, constant_integer, scalar
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Composite,
    Maybe,
    Static,
    Struct,
    Table,
    View,
    composites,
    describe,
    integer,
)
from offload_compiler.ir import types
from offload_compiler.stdlib.results import CLASSES, WITHIN_AN_INPUT

_SYNONYMS: dict[type, type] = {np.longlong: np.int64, np.ulonglong: np.uint64}


@builtin("results.class_code")
def _class_code(frame: Frame, value: AnyValue, /) -> AnyValue:
    kind = kind_of(value).python_class(value)
    kind = _SYNONYMS.get(kind, kind)
    if kind not in CLASSES:
        raise Refusal(
            f"{describe(value)} is assigned in a compiled loop, and cannot be used after it",
            "keep numbers, arrays, or tuples and lists of those",
        )
    return integer(CLASSES.index(kind))


@builtin("results.keep_integers")
def _keep_integers(frame: Frame) -> AnyValue:
    frame.unit.keeps_integers = True
    return NONE


@builtin("results.identified")
def _identified(frame: Frame, value: AnyValue, number: ir.Value, /) -> AnyValue:
    op = frame.builder.op
    if isinstance(value, Struct | Maybe):
        inner = integer(WITHIN_AN_INPUT) if constant_integer(number, "") > 0 else number
        holder: Composite = value
        return replace(holder, items=tuple(_identified(frame, v, inner) for v in value.items))
    if not isinstance(value, View):
        return value
    if (own := value.identity) is not None:
        number = op("select", op("eq", own, integer(0), type=types.WEAK_BOOL), number, own)
    return value.identified(number)


@builtin("results.identity_of")
def _identity_of(frame: Frame, value: AnyValue, /) -> AnyValue:
    if isinstance(value, View):
        return value.identity or integer(0)
    first = next((part for part in composites(value) if isinstance(part, List)), None)
    if first is None or isinstance(value, Struct):
        return integer(0)
    return frame.builder.cast(frame.builder.cast(first.address, types.I64), types.INT)


@builtin("results.require")
def _require(frame: Frame, condition: ir.Const, problem: Static, /) -> AnyValue:
    if not condition.value:
        raise Refusal(problem.item)
    return NONE


@builtin("results.hand_over")
def _hand_over(frame: Frame, callback: AnyValue, view: View | None = None, /) -> AnyValue:
    """Calls `callback(dtype, block, offset, rank, *shape, *strides)`."""
    zeros = [integer(0)] * MOST_AXES
    args: list[ir.Value] = [*zeros[:4], *zeros, *zeros]
    if view is not None:
        text = repr(np.lib.format.dtype_to_descr(view.dtype)).encode() + b"\0"
        block = _table(frame, view.base.value) if isinstance(view.base, Table) else view.base
        args = [_table(frame, text), block, view.offset]
        args += [integer(len(view.shape)), *[*view.shape, *zeros][:MOST_AXES]]
        args += [*view.strides, *zeros][:MOST_AXES]
    frame.builder.emit("external", [scalar(callback, ""), *args], [types.INT], ir.External(None))
    return NONE


def _table(frame: Frame, data: bytes) -> ir.Value:
    return frame.builder.op("table", type=types.CONSTANT, info=data)
