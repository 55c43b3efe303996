"""Python's built-in functions, and NumPy's that are not mathematical."""

import functools
from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.api.callables import builtin_name
from offload_compiler.api.classes import is_kernel_class
from offload_compiler.frontend import (
    arrays,
    classes,
    dicts,
    dispatch,
    fitting,
    growing,
    jagged,
    lists,
    operators,
    overflow,
    ranges,
)
from offload_compiler.frontend.convert import (
    adopt,
    own_length,
    to_complex,
    truth,
    typed,
    working_type,
)
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.math_calls import round_exactly, round_to
from offload_compiler.frontend.members import Facts, as_loop, get_attribute, unpack
from offload_compiler.frontend.merge import select, unify
from offload_compiler.frontend.messages import parts_of
from offload_compiler.frontend.ndarrays import reductions
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Bounds,
    Complex,
    Dict,
    Elementwise,
    GrowingList,
    Lookup,
    Member,
    Mixed,
    MutableList,
    Range,
    Refusal,
    Selection,
    Set,
    Static,
    Struct,
    Time,
    View,
    as_dtype,
    as_tuple,
    boolean,
    complex_class,
    describe,
    dtype_of,
    generalised,
    integer,
    is_none,
    is_sequence,
    leaves,
    scalar,
    shape_of,
    unusable,
)
from offload_compiler.ir import types

HANDLERS: dict[str, Handler] = {}

_ZERO, _NO_ITEMS = integer(0), as_tuple()
_SPACE, _NEWLINE, _FALSE = Static(" "), Static("\n"), boolean(False)


def handles(*names: str) -> Callable[[Handler], Handler]:
    def register(handler: Handler) -> Handler:
        HANDLERS.update(dict.fromkeys(names, handler))
        return handler

    return register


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


@handles("builtins.len")
def _len(frame: Frame, value: AnyValue, /) -> AnyValue:
    if isinstance(value := value.items[0] if isinstance(value, Set | Dict) else value, GrowingList):
        return growing.length(frame, value)
    if shape := shape_of(value.items[0] if isinstance(value, MutableList) else value):
        return shape[0]
    if lengths := jagged.lengths(value):
        return lengths[0]
    if isinstance(value, Range):
        return ranges.length(frame, ranges.iteration(value))
    if isinstance(value, Selection):
        return reductions.length(frame, value)
    if isinstance(value, Struct) and (length := own_length(frame, value)) is not None:
        return length
    if isinstance(value, Lookup) or (isinstance(value, Struct) and is_sequence(value)):
        return integer(len(value.items))
    raise unusable(value, f"{describe(value)} has no length")


@handles("builtins.divmod")
def _divmod(frame: Frame, left: AnyValue, right: AnyValue, /) -> AnyValue:
    operands = [scalar(value, "an argument of divmod()") for value in (left, right)]
    with overflow.as_python_does(frame):
        return as_tuple(*(operators.binary(frame, name, *operands) for name in ("floordiv", "mod")))


@handles("builtins.ord")
def _ord(frame: Frame, text: AnyValue, /) -> AnyValue:
    if not (isinstance(text, Static) and isinstance(text.item, str) and len(text.item) == 1):
        raise Refusal("ord() takes one character that is known at compile time")
    return integer(ord(text.item))


@handles("builtins.round")
def _round(frame: Frame, number: AnyValue, ndigits: AnyValue = NONE) -> AnyValue:
    value = scalar(number, "the argument of round()")
    if not is_none(ndigits):
        frame.note(is_native=True)
        with frame.unnoted():
            return (round_exactly if value.type.weak else round_to)(frame, value, ndigits)
    if value.type.is_float:
        value = frame.builder.op("rint", frame.builder.cast(value, working_type(value.type)))
    return fitting.converted(frame, value, types.INT)


@handles("builtins.tuple")
def _tuple(frame: Frame, values: AnyValue, /) -> AnyValue:
    return as_tuple(*unpack(frame, values))


@handles("builtins.slice")
def _slice(frame: Frame, *bounds: AnyValue) -> AnyValue:
    if not 1 <= len(bounds) <= 3:
        raise Refusal("slice() takes one to three arguments")
    return Bounds(items=(*[NONE] * (len(bounds) == 1), *bounds, NONE)[:3])


@handles("builtins.list")
def _list(frame: Frame, values: AnyValue = _NO_ITEMS, /) -> AnyValue:
    start = frame.builder.checkpoint()
    try:
        return lists.make(frame, unpack(frame, values))
    except Refusal:  # of its length, if it is something to loop over
        frame.builder.roll_back(start)
        if (fold := as_loop(frame, values)) is None:
            raise
    return lists.gathered(frame, fold)


@handles("numba.typed_list")
def _typed_list(frame: Frame, item_type: AnyValue, allocated: AnyValue = _ZERO) -> AnyValue:
    zero = arrays.convert(frame, _ZERO, as_dtype(item_type))
    return growing.empty(frame, generalised(zero), site=None)


@handles("numba.typed_dict")
def _typed_dict(frame: Frame, key_type: AnyValue, value_type: AnyValue) -> AnyValue:
    return dicts.of_lists(frame, _typed_list(frame, key_type), _typed_list(frame, value_type))


@handles("offload.matched_argument")
def _matched_argument(
    frame: Frame, subject: AnyValue, kind: Static, position: ir.Const
) -> AnyValue:
    names = getattr(kind.item, "__match_args__", None)
    if position.value >= (1 if names is None else len(names)):
        raise Refusal(f"the pattern has too many parts for {describe(kind)}")
    return subject if names is None else get_attribute(frame, subject, names[position.value])


@handles("offload.matched_items")
def _matched_items(frame: Frame, subject: AnyValue) -> AnyValue:
    return subject if isinstance(subject, GrowingList) else _tuple(frame, subject)


def python_class(value: AnyValue) -> type:
    if isinstance(value, Elementwise):
        return np.ndarray
    if isinstance(value, MutableList | GrowingList | Set):
        return set if isinstance(value, Set) else list
    if isinstance(value, Lookup) or dicts.is_whole(value):
        return dict
    if isinstance(value, Time):
        return value.kind.type
    if isinstance(value, Mixed):
        return python_class(value.narrow)
    if isinstance(value, Complex):
        return complex_class(value)
    if isinstance(value, ir.Value):
        example = value.type.dtype.type(0)
        return type(example.item() if value.type.weak else example)
    if isinstance(value, View):
        return np.ndarray if value.shape or not value.dtype.names else np.void
    if isinstance(value, Static) and (value.item is None or isinstance(value.item, str)):
        return type(value.item)
    if isinstance(value, Struct | Member):
        return value.kind
    raise unusable(value, f"cannot take the type of {describe(value)}")


@handles("builtins.type")
def _type(frame: Frame, value: AnyValue, /) -> AnyValue:
    return Static(python_class(value))


@handles("builtins.isinstance")
def _isinstance(frame: Frame, value: AnyValue, classes: AnyValue, /) -> AnyValue:
    kinds = classes.items if isinstance(classes, Struct) else [classes]
    items = [kind.item if isinstance(kind, Static) else None for kind in kinds]
    if not all(isinstance(i, type) and (builtin_name(i) or is_kernel_class(i)) for i in items):
        raise Refusal("isinstance() takes number types, NamedTuples and dataclasses")
    return boolean(issubclass(python_class(value), tuple(items)))  # type: ignore[arg-type]


@handles("builtins.print")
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


@handles("builtins.breakpoint", "pdb.set_trace")
def _breakpoint(frame: Frame) -> AnyValue:
    if not frame.unit.interpreted:
        raise Refusal("compiled code cannot stop at a breakpoint", "run with OFFLOAD_INTERPRET=1")
    return NONE


@handles("numpy.finfo", "numpy.iinfo")
def _limits(frame: Frame, dtype: AnyValue, /) -> AnyValue:
    known = as_dtype(dtype)
    if known.kind not in "iuf":
        raise Refusal(f"{known} has no limits")
    return Static(Facts(np.finfo(known) if known.kind == "f" else np.iinfo(known)))


@handles("numpy.result_type", "numpy.promote_types", "numpy.dtype")
def _result_type(frame: Frame, first: AnyValue, /, *others: AnyValue) -> AnyValue:
    def example(value: AnyValue) -> Any:
        if isinstance(value, Static):
            return as_dtype(value)
        if shape_of(value):
            return as_dtype(get_attribute(frame, value, "dtype"))
        return python_class(value)(0) if leaves(value)[0].type.weak else dtype_of(value)

    return Static(np.result_type(*map(example, (first, *others))))


@handles("numpy.where")
def _where(frame: Frame, condition: AnyValue, x: AnyValue, y: AnyValue, /) -> AnyValue:
    if isinstance(x, Complex | Time) or isinstance(y, Complex | Time):
        is_first = truth(frame, scalar(condition, "the condition of where()"))
        return select(frame, is_first, *unify(frame, [x, y], "the result of where()"))
    first, second = typed(frame, (x, y), "where()")
    loop = operators.numpy_types(np.maximum, first.type, second.type)
    assert loop is not None
    choices = (adopt(frame, value, loop[0]) for value in (first, second))
    is_first = truth(frame, scalar(condition, "the condition of where()"))
    return frame.builder.op("select", is_first, *choices)


def _logical(frame: Frame, *values: AnyValue, name: str) -> AnyValue:
    if len(values) != (1 if name == "not" else 2):
        raise Refusal(f"wrong number of arguments for logical_{name}()")
    operands = (
        frame.builder.cast(truth(frame, v), types.BOOL)
        for v in typed(frame, values, f"logical_{name}()")
    )
    return frame.builder.op(name, *operands)


def _operator(frame: Frame, *values: AnyValue, name: str, is_numpy: bool) -> AnyValue:
    if len(values) != (1 if name in operators.UNARY else 2):
        raise Refusal("wrong number of arguments")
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
    for name, weak in (("bool", types.WEAK_BOOL), ("int", types.INT), ("float", types.FLOAT)):
        HANDLERS[f"builtins.{name}"] = partial(convert, type=weak)
    for kind in set(np.sctypeDict.values()):
        if kind is not np.datetime64 and (type := types.of_dtype(np.dtype(kind))) is not None:
            HANDLERS[f"numpy.{kind.__name__}"] = partial(convert, type=type)
    ufuncs = {name: entry.ufunc for name, entry in (operators.BINARY | operators.UNARY).items()}
    for name, ufunc in (ufuncs | operators.COMPARISON_UFUNCS).items():
        HANDLERS[f"numpy.{ufunc.__name__}"] = partial(_operator, name=name, is_numpy=True)
        spelled = f"{name}_" if name in ("and", "or") else name
        HANDLERS[f"operator.{spelled}"] = partial(_operator, name=name, is_numpy=False)
    HANDLERS["operator.matmul"] = partial(_operator, name="matmul", is_numpy=False)
    for name in ("abs", "pow"):
        HANDLERS[f"builtins.{name}"] = HANDLERS[f"operator.{name}"]
    for name in ("and", "or", "xor", "not"):
        HANDLERS[f"numpy.logical_{name}"] = partial(_logical, name=name)


_register_families()
