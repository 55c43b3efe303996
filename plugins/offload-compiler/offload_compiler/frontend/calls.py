"""Calls of built-ins, methods and constructors. Helpers go to `functions`."""

import functools
import inspect
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from offload.errors import did_you_mean
from offload_compiler import ir
from offload_compiler.frontend import (
    aggregates,
    arrays,
    classes,
    complexes,
    derivatives,
    dicts,
    dispatch,
    intrinsics,
    jagged,
    lists,
    lookups,
    math_calls,
    python_builtins,
    ranges,
    sets,
    signatures,
    times,
)
from offload_compiler.frontend.blame import Misuse, spelling
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.list_items import is_list
from offload_compiler.frontend.members import get_attribute, has_members
from offload_compiler.frontend.merge import not_none
from offload_compiler.frontend.ndarrays import creation, linear_algebra, reductions, shapes
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.values import (
    NONE,
    RANDOM_CURE,
    AnyValue,
    Closure,
    Complex,
    Dict,
    Either,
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
    is_sequence,
    shape_of,
)
from offload_compiler.language.classes import Generated
from offload_compiler.library import (
    arithmetic,
    composed,
    counting,
    eigenvalues,
    factorisations,
    heaps,
    least_squares,
    matrices,
    other_forms,
    predicates,
    rearrangements,
    selections,
    sequences,
    statistics,
)

Keywords = Mapping[str, AnyValue]

_ON_NUMBERS = (
    aggregates.HANDLERS
    | python_builtins.HANDLERS
    | ranges.HANDLERS
    | sets.HANDLERS
    | dicts.HANDLERS
    | math_calls.HANDLERS
    | complexes.HANDLERS
    | times.HANDLERS
    | intrinsics.HANDLERS
    | derivatives.HANDLERS
)
_ON_ARRAYS = creation.HANDLERS | shapes.HANDLERS | reductions.HANDLERS | linear_algebra.HANDLERS
_STANDING_FOR = {
    "builtins": [sequences],
    "heapq": [heaps],
    "numpy": [
        arithmetic,
        composed,
        counting,
        matrices,
        predicates,
        rearrangements,
        selections,
        statistics,
    ],
    "numpy.linalg": [eigenvalues, factorisations, least_squares],
}
_WRITTEN_IN_PYTHON = {
    f"{package}.{name}": vars(module)[name]
    for package, modules in _STANDING_FOR.items()
    for module in modules
    for name in module.__all__
}
_OTHER_FORMS: dict[str, tuple[Callable[[Sequence[AnyValue], Keywords], object], Any]] = {
    "numpy.arange": (lambda _, named: named.keys() - {"dtype"}, other_forms.arange),
    "numpy.clip": (
        lambda args, named: len(args) != 3 or named or any(map(is_none, args)),
        other_forms.clip,
    ),
    "numpy.cumsum": (lambda args, _: args and shape_of(args[0])[1:], other_forms.cumsum),
    "numpy.dot": (lambda args, named: args[2:] or "out" in named, other_forms.dot),
    "numpy.full_like": (lambda _, named: "fill_value" in named, other_forms.full_like),
    "numpy.round": (lambda args, _: args[2:], other_forms.rounded),
    "numpy.around": (lambda args, _: args[2:], other_forms.rounded),
    "numpy.sort": (lambda args, _: args and shape_of(args[0])[1:], other_forms.sort),
    "numpy.trace": (lambda args, named: args[1:] or "offset" in named, other_forms.trace),
}
"""Whether a call is not in the form that the function's handler takes, and what takes it then."""
_CHANGE_AN_ARGUMENT = ("heapq.heap", "numpy.fill_diagonal")
NAMES = frozenset((*_ON_NUMBERS, *_ON_ARRAYS, *_WRITTEN_IN_PYTHON))
"""Of all the functions that the compiler knows."""
_NOT_ELEMENTWISE = [
    f"numpy.{n}" for n in ("finfo", "iinfo", "dtype", "promote_types", "result_type")
]
_TAKE_NONE = ("builtins.bool", "builtins.isinstance", "builtins.print", "builtins.type")
_SKIP_NONE = reductions.HANDLERS.keys() - {"numpy.argmin", "numpy.argmax"}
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
        if name.startswith("numpy.") and name in NAMES and name not in _OTHER_FORMS:
            args, kwargs = signatures.fitted(name, _keywords(name), args, kwargs)
        return _call_builtin(frame, name, args, kwargs)


def _refuse(frame: Frame, *texts: AnyValue) -> NoReturn:
    what, *cure = (text.item for text in texts if isinstance(text, Static))
    name = spelling(frame.unit.written.name) if frame.unit.written else "this"
    raise Misuse(f"{name} does not take {what} in a kernel", *cure)


@functools.cache
def _keywords(name: str) -> frozenset[str]:
    ours = [(_ON_ARRAYS | _ON_NUMBERS | _WRITTEN_IN_PYTHON)[name], *_OTHER_FORMS.get(name, ())[1:]]
    is_ufunc = name in _ON_NUMBERS and isinstance(signatures.function_named(name), np.ufunc)
    return frozenset(["out"] * is_ufunc).union(*map(signatures.keywords_of, ours))


def _call_builtin(frame: Frame, name: str, args: Sequence[AnyValue], kwargs: Keywords) -> AnyValue:
    shown = name.removeprefix("builtins.")
    if name not in _TAKE_NONE:
        args = [not_none(frame, arg) for arg in args]
    if name in _SKIP_NONE and args:
        args = [jagged.without_none(frame, args[0]), *args[1:]]
    is_numpys = name.startswith("numpy.") and name in _ON_NUMBERS and name not in _NOT_ELEMENTWISE
    if name == "numpy.where" and len(args) == 1:
        name = "numpy.nonzero"
    if name in sequences.WITH_A_KEY and not is_none(kwargs.get("key", NONE)):
        return aggregates.with_a_key(frame, name, *args, **kwargs)
    if name == "builtins.sorted":
        args = [aggregates.kept(frame, sets.unordered(arg)) for arg in args]
    if name in _OTHER_FORMS and _OTHER_FORMS[name][0](args, kwargs):
        form = _OTHER_FORMS[name][1]
        return natively(frame, lambda: frame.call_for_the_user(form, *args, **kwargs))
    if name in _ON_ARRAYS:
        return natively(frame, lambda: _apply(frame, _ON_ARRAYS[name], shown, args, kwargs))
    if name in _WRITTEN_IN_PYTHON:
        return natively(frame, lambda: _call_composed(frame, name, args, kwargs))
    if (
        name in ("numpy.real", "numpy.imag")
        and len(args) == 1
        and isinstance(args[0], View | Either)
    ):
        return natively(frame, lambda: get_attribute(frame, args[0], name.removeprefix("numpy.")))
    if is_numpys and any(nd.is_array(arg) or is_sequence(arg) for arg in (*args, *kwargs.values())):
        return natively(frame, lambda: _call_ufunc(frame, name, args, kwargs))
    handler = _ON_NUMBERS.get(name) or frame.unit.extra_handlers.get(name)
    if handler is None:
        cure = _CURES.get(name, "write it as a plain Python helper, or compute it outside")
        if "random" in name.lower():
            cure = RANDOM_CURE
        raise Refusal(f"{shown}() cannot be called in a kernel", cure)
    if is_numpys and any(isinstance(arg, Complex | Time) for arg in args):
        is_complex = any(isinstance(arg, Complex) for arg in args)
        chosen = complexes.OVERLOADS.get(name, handler) if is_complex else handler
        return natively(frame, lambda: _apply(frame, chosen, shown, args, kwargs))
    return _apply(frame, handler, shown, args, kwargs)


def natively(frame: Frame, translate: Callable[[], AnyValue]) -> AnyValue:
    """For a call that the interpreter leaves to NumPy."""
    with frame.unnoted():
        result = translate()
    frame.note(is_native=True)
    return result


def _call_composed(frame: Frame, name: str, args: Sequence[AnyValue], kwargs: Keywords) -> AnyValue:
    frame.give_memory(*(arg for arg in (*args, *kwargs.values()) if isinstance(arg, Selection)))
    writes = frame.unit.writes.copy()
    result = frame.call_for_the_user(_WRITTEN_IN_PYTHON[name], *args, **kwargs)
    if not name.startswith(_CHANGE_AN_ARGUMENT):  # others write only what nothing else has seen
        frame.unit.writes = writes
    return result


def _call_ufunc(frame: Frame, name: str, args: Sequence[AnyValue], kwargs: Keywords) -> AnyValue:
    if name in ("numpy.round", "numpy.around") and "decimals" in kwargs:
        args, kwargs = (
            [*args, kwargs["decimals"]],
            {k: kwargs[k] for k in kwargs if k != "decimals"},
        )

    def on_numbers(frame: Frame, *numbers: AnyValue) -> AnyValue:
        return call_builtin(frame, name, numbers, {})

    ufunc = getattr(np, name.removeprefix("numpy."))
    return apply_ufunc(frame, ufunc, name, on_numbers, args, kwargs)


def apply_ufunc(
    frame: Frame,
    ufunc: Any,
    name: str,
    on_numbers: Handler,
    args: Sequence[AnyValue],
    kwargs: Keywords,
) -> AnyValue:
    """A call of `ufunc` on arrays, where `on_numbers` gives each element."""
    if isinstance(ufunc, np.ufunc) and len(args) == ufunc.nargs == ufunc.nin + 1 and not kwargs:
        args, kwargs = args[:-1], {"out": args[-1]}
    if others := kwargs.keys() - {"out"}:
        raise Refusal(f"on arrays, {name}() takes no keyword {others.pop()!r} in a kernel")
    result = nd.apply(frame, on_numbers, *args)
    return dispatch.store_result(frame, kwargs["out"], result) if kwargs else result


def _apply(
    frame: Frame, handler: Handler, shown: str, args: Sequence[AnyValue], kwargs: Keywords
) -> AnyValue:
    try:
        if reserved := kwargs.keys() & getattr(handler, "keywords", {}).keys():
            raise TypeError(f"got an unexpected keyword argument {reserved.pop()!r}")
        _signature(handler).bind(frame, *args, **kwargs)
    except TypeError as error:
        raise Refusal(f"bad call of {shown}(): {error}") from None
    return handler(frame, *args, **kwargs)


@functools.cache
def _signature(handler: Handler) -> inspect.Signature:
    return inspect.signature(handler)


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
        return _apply(frame, lists.METHODS[name], name, [receiver, *args], kwargs)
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
        return _apply(frame, lookups.METHODS[name], name, [receiver, *args], kwargs)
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
        return _apply(frame, _SCALAR_METHODS[name], name, [receiver, *args], kwargs)
    if isinstance(receiver, Complex) and name in ("conjugate", "astype"):
        return _apply(frame, _SCALAR_METHODS[name], name, [receiver, *args], kwargs)
    if isinstance(receiver, Time) and name == "astype":
        return _apply(frame, _astype, name, [receiver, *args], kwargs)
    if name == "item" and isinstance(receiver, View | Elementwise) and not (args or kwargs):
        return natively(frame, lambda: frame.call_for_the_user(other_forms.item, receiver))
    if nd.is_array(receiver):
        return _call_array_method(frame, name, [receiver, *args], kwargs)
    return call_value(frame, get_attribute(frame, receiver, name), args, kwargs)


def _call_array_method(
    frame: Frame, name: str, args: Sequence[AnyValue], kwargs: Keywords
) -> AnyValue:
    if name in creation.METHODS:
        frame.give_memory(*(arg for arg in args if isinstance(arg, Selection)))
        return natively(frame, lambda: _apply(frame, creation.METHODS[name], name, args, kwargs))
    if name in ("reshape", "transpose") and len(args) > 2:
        args = [args[0], as_tuple(*args[1:])]
    function = f"numpy.{'conjugate' if name == 'conj' else name}"
    if not (hasattr(np.ndarray, name) and function in NAMES):
        raise Refusal(f"an array's {name}() cannot be called in a kernel", "write it as a loop")
    return call_builtin(frame, function, args, kwargs)


def _astype(frame: Frame, value: AnyValue, dtype: AnyValue) -> AnyValue:
    return arrays.convert(frame, value, as_dtype(dtype))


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
