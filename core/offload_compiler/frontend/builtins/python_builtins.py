"""Python's built-in functions, the conversions, and the operators as functions."""

import functools
from collections.abc import Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.api.callables import builtin_name
from offload_compiler.api.classes import is_kernel_class
from offload_compiler.frontend import classes, dispatch, fitting, operators, overflow
from offload_compiler.frontend.builtins.registry import builtin, register
from offload_compiler.frontend.builtins.rounding import round_exactly, round_to
from offload_compiler.frontend.convert import (
    to_complex,
    truth,
    typed,
    working_type,
)
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.kinds import lists
from offload_compiler.frontend.kinds.protocol import kind_of
from offload_compiler.frontend.list_types import is_list
from offload_compiler.frontend.members import get_attribute, python_class, unpack
from offload_compiler.frontend.messages import parts_of
from offload_compiler.frontend.refusals import Refusal, scalar
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Bounds,
    Complex,
    Static,
    Struct,
    Time,
    as_tuple,
    boolean,
    describe,
    integer,
    is_none,
    leaves,
)
from offload_compiler.ir import types

_ZERO, _NO_ITEMS = integer(0), as_tuple()
_SPACE, _NEWLINE, _FALSE = Static(" "), Static("\n"), boolean(False)


def convert(frame: Frame, value: AnyValue = _ZERO, /, *, type: ir.Type) -> AnyValue:
    if isinstance(value, Time) and not type.weak:
        value = value.items[0]
    if type.is_bool:
        return frame.builder.cast(truth(frame, value), type)
    if type.weak and (own := classes.call_special(frame, f"__{type}__", value)) is not None:
        if not (isinstance(own, ir.Value) and own.type.is_float == type.is_float):
            raise Refusal(f"__{type}__ of {describe(value)} returns {describe(own)}")
        value = own
    if type.is_float and isinstance(value, Static) and isinstance(value.item, str):
        try:
            return frame.builder.const(type, float(value.item))  # as in float("inf")
        except ValueError:
            pass
    return fitting.converted(frame, scalar(value, f"the argument of {type}()"), type)


@builtin("builtins.len")
def _len(frame: Frame, value: AnyValue, /) -> AnyValue:
    return kind_of(value).length(frame, value)


@builtin("builtins.divmod")
def _divmod(frame: Frame, left: AnyValue, right: AnyValue, /) -> AnyValue:
    operands = [scalar(value, "an argument of divmod()") for value in (left, right)]
    with overflow.as_python_does(frame):
        return as_tuple(*(operators.binary(frame, name, *operands) for name in ("floordiv", "mod")))


@builtin("builtins.ord")
def _ord(frame: Frame, text: AnyValue, /) -> AnyValue:
    if not (isinstance(text, Static) and isinstance(text.item, str) and len(text.item) == 1):
        raise Refusal("ord() takes one character that is known at compile time")
    return integer(ord(text.item))


@builtin("builtins.round")
def _round(frame: Frame, number: AnyValue, ndigits: AnyValue = NONE) -> AnyValue:
    value = scalar(number, "the argument of round()")
    if not is_none(ndigits):
        frame.note(is_native=True)
        with frame.unnoted():
            return (round_exactly if value.type.weak else round_to)(frame, value, ndigits)
    if value.type.is_float:
        value = frame.builder.op("rint", frame.builder.cast(value, working_type(value.type)))
    return fitting.converted(frame, value, types.INT)


@builtin("builtins.tuple")
def _tuple(frame: Frame, values: AnyValue, /) -> AnyValue:
    return as_tuple(*unpack(frame, values))


@builtin("builtins.slice")
def _slice(frame: Frame, *bounds: AnyValue) -> AnyValue:
    if not 1 <= len(bounds) <= 3:
        raise Refusal("slice() takes one to three arguments")
    return Bounds(items=(*[NONE] * (len(bounds) == 1), *bounds, NONE)[:3])


@builtin("builtins.list")
def _list(frame: Frame, values: AnyValue = _NO_ITEMS, /) -> AnyValue:
    return lists.of(frame, values)


@builtin("numba.typed_list")
def _typed_list(frame: Frame, item_type: AnyValue, allocated: AnyValue = _ZERO) -> AnyValue:
    return lists.empty(frame, "typed", lists.of_dtype(frame, item_type))


@builtin("offload.matched_argument")
def _matched_argument(
    frame: Frame, subject: AnyValue, kind: Static, position: ir.Const
) -> AnyValue:
    names = getattr(kind.item, "__match_args__", None)
    if position.value >= (1 if names is None else len(names)):
        raise Refusal(f"the pattern has too many parts for {describe(kind)}")
    return subject if names is None else get_attribute(frame, subject, names[position.value])


@builtin("offload.matched_items")
def _matched_items(frame: Frame, subject: AnyValue) -> AnyValue:
    return subject if is_list(subject) else _tuple(frame, subject)


@builtin("builtins.type")
def _type(frame: Frame, value: AnyValue, /) -> AnyValue:
    return Static(python_class(value))


@builtin("builtins.isinstance")
def _isinstance(frame: Frame, value: AnyValue, classes: AnyValue, /) -> AnyValue:
    kinds = classes.items if isinstance(classes, Struct) else [classes]
    items = [kind.item if isinstance(kind, Static) else None for kind in kinds]
    if not all(isinstance(i, type) and (builtin_name(i) or is_kernel_class(i)) for i in items):
        raise Refusal("isinstance() takes number types, NamedTuples and dataclasses")
    return boolean(issubclass(python_class(value), tuple(items)))  # type: ignore[arg-type]


@builtin("builtins.print")
def _print(
    frame: Frame,
    *values: AnyValue,
    sep: AnyValue = _SPACE,
    end: AnyValue = _NEWLINE,
    flush: AnyValue = _FALSE,
) -> AnyValue:
    parts: list[Any] = []
    sep = _SPACE if isinstance(sep, Static) and sep.item is None else sep
    end = _NEWLINE if isinstance(end, Static) and end.item is None else end
    for position, value in enumerate(values):
        parts += [*(parts_of(sep) if position else ()), *parts_of(value, _plain_conversion(value))]
    site, reported = frame.register("print", *parts, *parts_of(end))
    frame.builder.emit("message", reported, info=site)
    return NONE


def _plain_conversion(value: AnyValue) -> str:
    """`print` uses str(), which for NumPy's floats differs from format()."""
    return "s" if isinstance(value, ir.Value) else ""


@builtin("builtins.breakpoint", "pdb.set_trace")
def _breakpoint(frame: Frame) -> AnyValue:
    if not frame.unit.interpreted:
        raise Refusal("compiled code cannot stop at a breakpoint", "run with OFFLOAD_INTERPRET=1")
    return NONE


def _logical(frame: Frame, *values: AnyValue, name: str) -> AnyValue:
    if len(values) != (1 if name == "not" else 2):
        raise Refusal(f"wrong number of arguments for logical_{name}()")
    operands = (
        frame.builder.cast(truth(frame, v), types.BOOL)
        for v in typed(frame, values, f"logical_{name}()")
    )
    return frame.builder.op(name, *operands)


def _operator(frame: Frame, *values: AnyValue, name: str, is_numpy: bool) -> AnyValue:
    if len(values) != (count := 1 if name in operators.UNARY else 2):
        cure = "for a modulus, square and multiply in a loop" if name == "pow" else ""
        raise Refusal(f"this takes {count} argument(s) in a kernel, not {len(values)}", cure)
    operands: Sequence[AnyValue] = values
    if is_numpy and not any(isinstance(value, Complex | Time) for value in values):
        operands = typed(frame, values, "a NumPy function")
    elif is_numpy and all(leaves(value)[0].type.weak for value in values):
        operands = [to_complex(frame, values[0], types.F64), *values[1:]]
    with nullcontext() if is_numpy else overflow.as_python_does(frame, *operands):
        if name in operators.UNARY:
            return dispatch.unary(frame, name, *operands)
        apply = dispatch.compare if name in operators.COMPARISON_UFUNCS else dispatch.binary
        return apply(frame, name, *operands)


def _register_families() -> None:
    partial = functools.partial
    handlers: dict[str, Handler] = {}
    for name, weak in (("bool", types.WEAK_BOOL), ("int", types.INT), ("float", types.FLOAT)):
        handlers[f"builtins.{name}"] = partial(convert, type=weak)
    for kind in set(np.sctypeDict.values()):
        if kind is not np.datetime64 and (type := types.of_dtype(np.dtype(kind))) is not None:
            handlers[f"numpy.{kind.__name__}"] = partial(convert, type=type)
    ufuncs = {name: entry.ufunc for name, entry in (operators.BINARY | operators.UNARY).items()}
    for name, ufunc in (ufuncs | operators.COMPARISON_UFUNCS).items():
        handlers[f"numpy.{ufunc.__name__}"] = partial(_operator, name=name, is_numpy=True)
        spelled = f"{name}_" if name in ("and", "or") else name
        handlers[f"operator.{spelled}"] = partial(_operator, name=name, is_numpy=False)
    handlers["operator.matmul"] = partial(_operator, name="matmul", is_numpy=False)
    for name in ("abs", "pow"):
        handlers[f"builtins.{name}"] = handlers[f"operator.{name}"]
    for name in ("and", "or", "xor", "not"):
        handlers[f"numpy.logical_{name}"] = partial(_logical, name=name)
    register(handlers)


_register_families()
