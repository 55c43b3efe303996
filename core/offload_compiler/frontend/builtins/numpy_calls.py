"""Calls of NumPy's functions: which of ours serves each, and the arguments that they all share."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import arrays, awkward_rules, dispatch, signatures
from offload_compiler.frontend.blame import Misuse, spelling
from offload_compiler.frontend.builtins import dtypes
from offload_compiler.frontend.builtins.registry import BUILTINS, Takes, builtin, register_sources
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.kinds import jagged
from offload_compiler.frontend.kinds.array import store_result
from offload_compiler.frontend.kinds.protocol import Keywords
from offload_compiler.frontend.members import get_attribute
from offload_compiler.frontend.merge import present
from offload_compiler.frontend.ndarrays import (
    axes,
    reductions,
)
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.refusals import Refusal, dtype_of
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Complex,
    Number,
    Range,
    Static,
    Struct,
    Time,
    View,
    as_tuple,
    boolean,
    is_none,
    is_sequence,
)
from offload_compiler.stdlib import (
    arithmetic,
    complex_forms,
    other_forms,
)
from offload_compiler.stdlib.primitives import Count

register_sources("numpy", arithmetic)
register_sources("numpy", complex_forms, takes=Takes.COMPLEX)

_WRITE_TO_OUT = [f"numpy.{name}" for name in ("around", "round", "clip", "dot", "outer")]
"""Besides the ufuncs."""
_SEVERAL_RESULTS = ("numpy.divmod", "numpy.frexp", "numpy.modf")
_SKIP_NONE = reductions.HANDLERS.keys() - {"numpy.argmin", "numpy.argmax"}


@functools.cache
def _keywords(name: str) -> tuple[frozenset[str], frozenset[str]]:
    """Those that our function takes itself, and those that `call` takes for it."""
    handlers, sources = BUILTINS[name].handlers, BUILTINS[name].sources
    widest = next(t for t in (Takes.TYPES, Takes.ARRAYS, Takes.NUMBERS) if BUILTINS[name].takes(t))
    forms = {**handlers, **sources} if widest is Takes.NUMBERS else {**sources, **handlers}
    own, shared = signatures.keywords_of(forms[widest]), set()
    is_ufunc = isinstance(signatures.function_named(name), np.ufunc)
    if (is_ufunc and name not in _SEVERAL_RESULTS) or name in _WRITE_TO_OUT:
        shared.add("out")
    if "axis" in own and signatures.numpy_takes(name, "keepdims"):
        shared.add("keepdims")
    return own, frozenset(shared - own)


def call(frame: Frame, name: str, given: Sequence[AnyValue], named: Keywords) -> AnyValue:
    args = [jagged.gathered(frame, present(frame, arg)) for arg in given]
    if name == "numpy.where" and len(args) == 1:
        name = "numpy.nonzero"
    own, shared = _keywords(name)
    kwargs = {key: jagged.gathered(frame, present(frame, value)) for key, value in named.items()}
    args, kwargs = signatures.fitted(name, own | shared, args, kwargs)
    options = {key: kwargs.pop(key) for key in shared & kwargs.keys()}
    if (handler := BUILTINS[name].handlers.get(Takes.TYPES)) is not None:
        return signatures.apply(frame, handler, name, args, kwargs)
    are_numbers = all(isinstance(value, Number) for value in (*args, *kwargs.values()))
    is_all_kept = len(args) + len(kwargs) == len(given) + len(named)
    if BUILTINS[name].takes(Takes.NUMBERS) and are_numbers and is_all_kept:
        return _on_numbers(frame, name, args, kwargs)
    return frame.natively(lambda: _on_arrays(frame, name, args, kwargs, **options))


@builtin("numpy.isscalar", takes=Takes.ANYTHING)
def _isscalar(frame: Frame, element: AnyValue) -> AnyValue:
    is_text = isinstance(element, Static) and isinstance(element.item, str)
    is_record = isinstance(element, View) and not element.shape
    frame.note(is_native=True)
    return boolean(isinstance(element, Number) or is_text or is_record)


def _on_arrays(
    frame: Frame,
    name: str,
    args: Sequence[AnyValue],
    kwargs: Keywords,
    out: AnyValue = NONE,
    keepdims: AnyValue = NONE,
) -> AnyValue:
    if name in _SKIP_NONE and args:
        args = [jagged.without_none(frame, args[0]), *args[1:]]
    result = awkward_rules.call(frame, name, args, kwargs, _dispatch)
    if not is_none(keepdims):
        result = axes.kept(frame, result, args[0], kwargs.get("axis", NONE), keepdims)
    return result if is_none(out) else store_result(frame, out, result)


def _dispatch(frame: Frame, name: str, args: Sequence[AnyValue], kwargs: Keywords) -> AnyValue:
    if (handler := BUILTINS[name].handlers.get(Takes.ARRAYS)) is not None:
        return signatures.apply(frame, handler, name, args, kwargs)
    if Takes.ARRAYS in BUILTINS[name].sources:
        return _call_composed(frame, name, args, kwargs)
    if name in ("numpy.real", "numpy.imag") and args and isinstance(args[0], View):
        return get_attribute(frame, args[0], name.removeprefix("numpy."))
    match args, signatures.function_named(name):
        case [View(dtype=dtype)], kind if kind is dtype.type:  # np.float64(x) makes no copy
            return args[0]
        case [View(), ir.Const(value=0.5) as half], np.power if half.type.weak and not kwargs:
            return dispatch.binary(frame, "pow", args[0], half)
    if name in _SEVERAL_RESULTS:
        return as_tuple(*(_on_each(frame, name, args, kwargs, part) for part in (0, 1)))
    return _on_each(frame, name, args, kwargs)


def _is_array(value: AnyValue) -> bool:
    return nd.is_array(value) or is_sequence(value) or isinstance(value, Range)


def _on_each(
    frame: Frame, name: str, args: Sequence[AnyValue], kwargs: Keywords, part: int | None = None
) -> AnyValue:
    given = dict(enumerate(args)) | {k: v for k, v in kwargs.items() if not is_none(v)}
    fixed = {key: value for key, value in given.items() if isinstance(value, Static)}
    operands = {key: value for key, value in given.items() if key not in fixed}

    def on_numbers(frame: Frame, *numbers: AnyValue) -> AnyValue:
        each = fixed | dict(zip(operands, numbers, strict=True))
        named = {key: value for key, value in each.items() if isinstance(key, str)}
        result = _on_numbers(frame, name, [each[at] for at in range(len(args))], named)
        return result.items[part] if isinstance(result, Struct) and part is not None else result

    if any(map(_is_array, operands.values())):
        return nd.apply(frame, on_numbers, *operands.values())
    return on_numbers(frame, *operands.values())


def _on_numbers(frame: Frame, name: str, args: Sequence[AnyValue], kwargs: Keywords) -> AnyValue:
    is_complex = any(isinstance(value, Complex) for value in (*args, *kwargs.values()))
    is_time = any(isinstance(value, Time) for value in args)
    handlers, sources = BUILTINS[name].handlers, BUILTINS[name].sources
    form = sources.get(Takes.COMPLEX) if is_complex or is_time else _other_form(name, args)
    if name == "numpy.clip" and (ends := _ends_of_clip(args, kwargs)) and not is_complex:
        return handlers[Takes.NUMBERS](frame, args[0], *ends)
    if (form := form or sources.get(Takes.NUMBERS)) is not None:
        return frame.natively(lambda: frame.call_for_the_user(form, *args, **kwargs))
    handler = (is_complex and handlers.get(Takes.COMPLEX)) or handlers[Takes.NUMBERS]
    translate = functools.partial(signatures.apply, frame, handler, name, args, kwargs)
    return frame.natively(translate) if is_complex or is_time else translate()


def _ends_of_clip(args: Sequence[AnyValue], kwargs: Keywords) -> list[AnyValue] | None:
    """If it has both, and neither is a Python int that may lie beyond the number's type."""
    ends = [kwargs[key] for key in ("a_min", "a_max") if key in kwargs]
    if not (len(ends) == len(kwargs) == 2 and isinstance(number := args[0], ir.Value)):
        return None
    if number.type.is_integer and number.type not in (ir.types.INT, ir.types.I64):
        for end in ends:
            fits = isinstance(end, ir.Const) and number.type.min <= end.exact <= number.type.max
            if isinstance(end, ir.Value) and end.type is ir.types.INT and not fits:
                return None
    return ends


def _other_form(name: str, args: Sequence[AnyValue]) -> Any:
    """For the types that the function's handler does not serve."""
    if name not in other_forms.FOR_TYPES or not all(isinstance(v, ir.Value) for v in args):
        return None
    codes, form = other_forms.FOR_TYPES[name]
    return form if args and dtypes.common(*args).char in codes else None


def _call_composed(frame: Frame, name: str, args: Sequence[AnyValue], kwargs: Keywords) -> AnyValue:
    function = BUILTINS[name].sources[Takes.ARRAYS]

    def converted(key: str, value: AnyValue) -> AnyValue:
        is_count = function.__annotations__.get(key) is Count
        return _as_count(frame, value, f"{spelling(name)}: {key}") if is_count else value

    names = function.__code__.co_varnames[: function.__code__.co_argcount]
    args = [*map(converted, names, args), *args[len(names) :]]
    kwargs = {key: converted(key, value) for key, value in kwargs.items()}
    return frame.call_for_the_user(function, *args, **kwargs)


def _as_count(frame: Frame, value: AnyValue, what: str) -> AnyValue:
    """Integers of any type as Python's or as int64, so that no arithmetic on them wraps."""
    if isinstance(value, Struct) and is_sequence(value):
        if not value.items:
            return nd.as_array(frame, value, np.dtype(np.int64))
        return as_tuple(*(_as_count(frame, item, what) for item in value.items))
    if _is_array(value):
        if nd.dtype(array := nd.as_array(frame, value)) == np.int64:
            return array
        return nd.apply(frame, functools.partial(_as_count, what=what), array)
    if not isinstance(value, Number):
        return value
    if not isinstance(value, ir.Value) or value.type.is_float:
        raise Misuse(f"{what} must be an integer, not {dtype_of(value)}", "convert it with int()")
    return arrays.as_index(
        frame, frame.builder.cast(value, ir.types.INT) if value.type.is_bool else value
    )


def apply_ufunc(
    frame: Frame,
    ufunc: np.ufunc,
    name: str,
    on_numbers: Handler,
    args: Sequence[AnyValue],
    kwargs: Keywords,
) -> AnyValue:
    """A call on arrays of a ufunc that is not NumPy's, where `on_numbers` gives each element."""
    if len(args) == ufunc.nargs == ufunc.nin + 1 and not kwargs:
        args, kwargs = args[:-1], {"out": args[-1]}
    if others := kwargs.keys() - {"out"}:
        raise Refusal(f"{name}() does not take {others.pop()}= in a kernel", "leave it out")
    result = nd.apply(frame, on_numbers, *args)
    return store_result(frame, kwargs["out"], result) if kwargs else result
