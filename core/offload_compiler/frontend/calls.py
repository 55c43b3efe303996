"""Calls of built-ins, methods and constructors. Helpers go to `functions`."""

import functools
from collections.abc import Mapping, Sequence
from typing import NoReturn

import numpy as np

from offload.errors import did_you_mean
from offload_compiler import ir
from offload_compiler.api.classes import Generated
from offload_compiler.frontend import (
    aggregates,
    classes,
    complexes,
    derivatives,
    dicts,
    intrinsics,
    lists,
    lookups,
    math_calls,
    numpy_calls,
    python_builtins,
    ranges,
    sets,
    signatures,
)
from offload_compiler.frontend.blame import Misuse, spelling
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.list_items import is_list
from offload_compiler.frontend.members import get_attribute, has_members
from offload_compiler.frontend.merge import not_none
from offload_compiler.frontend.ndarrays import axes, creation, ordering, shapes
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.numpy_calls import natively
from offload_compiler.frontend.values import (
    NONE,
    RANDOM_CURE,
    AnyValue,
    Closure,
    Complex,
    Dict,
    Elementwise,
    Lookup,
    Refusal,
    Selection,
    Set,
    Static,
    Struct,
    Time,
    View,
    as_dtype,
    as_tuple,
    describe,
    integer,
    is_none,
)
from offload_compiler.stdlib import heaps, other_forms, sequences

Keywords = Mapping[str, AnyValue]

_HANDLERS = (
    aggregates.HANDLERS
    | python_builtins.HANDLERS
    | ranges.HANDLERS
    | sets.HANDLERS
    | dicts.HANDLERS
    | math_calls.HANDLERS
    | complexes.HANDLERS
    | intrinsics.HANDLERS
    | derivatives.HANDLERS
    | axes.PRIMITIVES
    | creation.PRIMITIVES
    | shapes.PRIMITIVES
)
_WRITTEN_IN_PYTHON = {
    f"{package}.{name}": vars(module)[name]
    for package, module in (("builtins", sequences), ("heapq", heaps))
    for name in module.__all__
}
_ARRAY_METHODS = creation.METHODS | ordering.METHODS
NAMES = frozenset((*_HANDLERS, *_WRITTEN_IN_PYTHON, *numpy_calls.NAMES))
"""Of all the functions that the compiler knows."""
TAKE_NONE = ("builtins.bool", "builtins.isinstance", "builtins.print", "builtins.type")
FOR_LOOPS = (
    *(f"builtins.{name}" for name in ("enumerate", "zip", "reversed")),
    *("itertools.product", "itertools.combinations", "numpy.ndindex", "numpy.ndenumerate"),
)
_CURES = {
    **dict.fromkeys(FOR_LOOPS, "use it directly after `for ... in`, or pass it to list()"),
    "builtins.str": "text can only be printed",
}


def call_builtin(frame: Frame, name: str, args: Sequence[AnyValue], kwargs: Keywords) -> AnyValue:
    with frame.speaking_of(name, args, kwargs):
        if name == "primitive.refuse":
            _refuse(frame, *args)
        if name in numpy_calls.NAMES:
            return numpy_calls.call(frame, name, args, kwargs)
        return _call_builtin(frame, name, args, kwargs)


def _refuse(frame: Frame, *texts: AnyValue) -> NoReturn:
    what, *cure = (text.item for text in texts if isinstance(text, Static))
    name = spelling(frame.unit.written.name) if frame.unit.written else "this"
    raise Misuse(f"{name} does not take {what} in a kernel", *cure)


def _call_builtin(frame: Frame, name: str, args: Sequence[AnyValue], kwargs: Keywords) -> AnyValue:
    if name not in TAKE_NONE:
        args = [not_none(frame, arg) for arg in args]
    if name in sequences.WITH_A_KEY and not is_none(kwargs.get("key", NONE)):
        return aggregates.with_a_key(frame, name, *args, **kwargs)
    if name == "builtins.sorted":
        args = [aggregates.kept(frame, sets.unordered(arg)) for arg in args]
    if name in _WRITTEN_IN_PYTHON:
        return natively(frame, lambda: _call_composed(frame, name, args, kwargs))
    if (handler := _HANDLERS.get(name) or frame.unit.extra_handlers.get(name)) is None:
        cure = _CURES.get(name, "write it as a plain Python helper, or compute it outside")
        if "random" in name.lower():
            cure = RANDOM_CURE
        raise Refusal(f"{spelling(name)} cannot be called in a kernel", cure)
    return signatures.apply(frame, handler, name, args, kwargs)


def _call_composed(frame: Frame, name: str, args: Sequence[AnyValue], kwargs: Keywords) -> AnyValue:
    frame.give_memory(*(arg for arg in (*args, *kwargs.values()) if isinstance(arg, Selection)))
    writes = frame.unit.writes.copy()
    result = frame.call_for_the_user(_WRITTEN_IN_PYTHON[name], *args, **kwargs)
    if not name.startswith("heapq.heap"):  # others write only what nothing else has seen
        frame.unit.writes = writes
    return result


def call_value(
    frame: Frame, callee: AnyValue, args: Sequence[AnyValue], kwargs: Keywords
) -> AnyValue:
    if (own := classes.special(frame, callee, "__call__")) is not None:
        return frame.unit.call(frame, own, [callee, *args], kwargs)
    if isinstance(callee, Closure):
        return frame.unit.call(frame, callee, args, kwargs)
    if not isinstance(callee, Static):
        raise Refusal(f"{describe(callee)} cannot be called")
    return frame.unit.call(frame, callee.item, args, kwargs)


def call_method(
    frame: Frame, receiver: AnyValue, name: str, args: Sequence[AnyValue], kwargs: Keywords
) -> AnyValue:
    args = [aggregates.kept(frame, arg) for arg in args]
    if is_list(receiver) and name == "sort" and "key" in kwargs:
        frame.note(receiver=receiver)
        return frame.call_for_the_user(sequences.sort, receiver, *args, **kwargs)
    is_tuple = isinstance(receiver, Struct) and receiver.kind is tuple
    own = sequences.OF_LISTS if is_list(receiver) else sequences.OF_TUPLES if is_tuple else {}
    if is_list(receiver) and name in lists.METHODS and not (name in own and args):
        return signatures.apply(frame, lists.METHODS[name], name, [receiver, *args], kwargs)
    if name in own:
        return natively(
            frame, lambda: frame.call_for_the_user(own[name], receiver, *args, **kwargs)
        )
    if is_list(receiver):
        raise Refusal(f"a list has no {name}()", did_you_mean(name, [*own, *lists.METHODS]))
    if isinstance(receiver, Dict) and dicts.is_whole(receiver) and not kwargs:
        return dicts.call_method(frame, receiver, name, *args)
    if isinstance(receiver, Set) and not kwargs:
        return sets.call_method(frame, receiver, name, *args)
    if isinstance(receiver, Lookup) and name in lookups.METHODS:
        return signatures.apply(frame, lookups.METHODS[name], name, [receiver, *args], kwargs)
    if has_members(receiver):
        if not isinstance(found := classes.look_up(frame, receiver, name), classes.Method):
            return call_value(frame, found, args, kwargs)
        if isinstance(found.function, Generated) and isinstance(receiver, Struct):
            return classes.replace(frame, receiver, args, kwargs)
        result = frame.unit.call(frame, found.function, [found.receiver, *args], kwargs)
        frame.note(receiver=found.receiver)
        return result
    if isinstance(receiver, ir.Value) and name in _SCALAR_METHODS:
        if receiver.type.weak and name in ("view", "astype", "item"):
            raise Refusal(
                f"a Python {receiver.type} has no {name}()", "convert it, as in ol.f32(x)"
            )
        return signatures.apply(frame, _SCALAR_METHODS[name], name, [receiver, *args], kwargs)
    if isinstance(receiver, Complex) and name in ("conjugate", "astype"):
        return signatures.apply(frame, _SCALAR_METHODS[name], name, [receiver, *args], kwargs)
    if isinstance(receiver, Time) and name == "astype":
        return signatures.apply(frame, _astype, name, [receiver, *args], kwargs)
    if name == "item" and isinstance(receiver, View | Elementwise) and not kwargs:
        return natively(frame, lambda: frame.call_for_the_user(other_forms.item, receiver, *args))
    if nd.is_array(receiver):
        return _call_array_method(frame, name, [receiver, *args], kwargs)
    return call_value(frame, get_attribute(frame, receiver, name), args, kwargs)


def _call_array_method(
    frame: Frame, name: str, args: Sequence[AnyValue], kwargs: Keywords
) -> AnyValue:
    if name in _ARRAY_METHODS:
        frame.give_memory(*(arg for arg in args if isinstance(arg, Selection)))
        return natively(
            frame, lambda: signatures.apply(frame, _ARRAY_METHODS[name], name, args, kwargs)
        )
    if name in ("reshape", "transpose") and len(args) > 2:
        args = [args[0], as_tuple(*args[1:])]
    function = f"numpy.{'conjugate' if name == 'conj' else name}"
    if not (hasattr(np.ndarray, name) and function in NAMES):
        raise Refusal(f"an array's {name}() cannot be called in a kernel", "write it as a loop")
    return call_builtin(frame, function, args, kwargs)


def _astype(frame: Frame, value: AnyValue, dtype: AnyValue) -> AnyValue:
    return creation.cast(frame, value, as_dtype(dtype))


def _item(frame: Frame, value: ir.Value) -> AnyValue:
    if value.type is ir.types.U64:
        raise Refusal("a Python int has 64 bits with its sign in a kernel", "keep the uint64")
    return frame.builder.cast(value, ir.types.WEAK.get(value.type.kind, ir.types.INT))


def _bit_length(frame: Frame, value: ir.Value) -> AnyValue:
    zeros = intrinsics.count_bits_of_magnitude(frame, value, name="leading_zeros")
    return frame.builder.op("sub", integer(value.type.bits), zeros)


_SCALAR_METHODS: dict[str, Handler] = {
    "view": intrinsics.bitcast,
    "astype": _astype,
    "conjugate": complexes.conjugate,
    "item": _item,
    "bit_count": functools.partial(intrinsics.count_bits_of_magnitude, name="popcount"),
    "bit_length": _bit_length,
}
