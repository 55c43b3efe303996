"""Fits a call of one of NumPy's functions to ours, and refuses by name an argument that we lack."""

import functools
import inspect
from collections.abc import Callable, Collection, Mapping, Sequence
from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend.blame import Misuse, spelling
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.values import AnyValue, Static, is_none

Arguments = tuple[list[AnyValue], dict[str, AnyValue]]

_Parameter = inspect.Parameter
_OF_UFUNCS = {"out": None, "where": True, "casting": "same_kind", "dtype": None, "subok": True}
_IMPLIED: dict[str, tuple[object, ...]] = {"order": ("C",), "keepdims": (False,), "where": (True,)}
"""What every function of ours does, whatever NumPy spells as its default."""


def function_named(name: str) -> Any:
    return functools.reduce(getattr, name.split(".")[1:], np)


@functools.cache
def _numpys(name: str) -> inspect.Signature | None:
    """Older releases publish none for their built-in functions."""
    function = function_named(name)
    if isinstance(function, np.ufunc):
        inputs = ["x"] if function.nin == 1 else [f"x{n + 1}" for n in range(function.nin)]
        kinds = [_Parameter.POSITIONAL_OR_KEYWORD, *[_Parameter.KEYWORD_ONLY] * len(_OF_UFUNCS)]
        options = zip(_OF_UFUNCS.items(), kinds, strict=False)
        return inspect.Signature(
            [
                *(_Parameter(each, _Parameter.POSITIONAL_ONLY) for each in inputs),
                *(_Parameter(key, kind, default=default) for (key, default), kind in options),
                _Parameter("others", _Parameter.VAR_KEYWORD),
            ]
        )
    try:
        return None if isinstance(function, type) else inspect.signature(function)
    except ValueError:
        return inspect.signature(lambda a, b, out=None: None) if function is np.dot else None


def numpy_takes(name: str, key: str) -> bool:
    return (signature := _numpys(name)) is not None and key in signature.parameters


@functools.cache
def _signature(handler: Handler) -> inspect.Signature:
    return inspect.signature(handler)


def apply(
    frame: Frame,
    handler: Handler,
    name: str,
    args: Sequence[AnyValue],
    kwargs: Mapping[str, AnyValue],
) -> AnyValue:
    """Calls the handler of any built-in or method, if the arguments fit it."""
    try:
        if reserved := kwargs.keys() & getattr(handler, "keywords", {}).keys():
            raise TypeError(f"got an unexpected keyword argument {reserved.pop()!r}")
        _signature(handler).bind(frame, *args, **kwargs)
    except TypeError as error:
        raise Misuse(f"bad call of {spelling(name)}: {error}") from None
    return handler(frame, *args, **kwargs)


@functools.cache
def keywords_of(function: Callable[..., Any]) -> frozenset[str]:
    """Those that a caller may give to a handler, or to a function of our library."""
    by_name = (_Parameter.POSITIONAL_OR_KEYWORD, _Parameter.KEYWORD_ONLY)
    found = {p.name for p in _signature(function).parameters.values() if p.kind in by_name}
    return frozenset(found - {"frame", *getattr(function, "keywords", ())})


def fitted(
    name: str, taken: Collection[str], args: Sequence[AnyValue], kwargs: Mapping[str, AnyValue]
) -> Arguments:
    """The required arguments by position, and by name those of the others that are `taken`."""
    if (signature := _numpys(name)) is None:
        return [*args], _only(name, taken, kwargs, {})
    try:
        bound = signature.bind(*args, **kwargs).arguments
    except TypeError:  # it may yet be good, as arange's start= is. Ours says what is wrong
        return [*args], _only(name, taken, kwargs, signature.parameters)
    positional: list[AnyValue] = []
    named: dict[str, AnyValue] = {}
    for key, value in bound.items():
        parameter = signature.parameters[key]
        if parameter.kind is _Parameter.VAR_POSITIONAL:
            positional += value
        elif parameter.kind is _Parameter.VAR_KEYWORD:
            named |= value
        elif parameter.kind is _Parameter.POSITIONAL_ONLY or parameter.default is parameter.empty:
            positional.append(value)
        else:
            named[key] = value
    return positional, _only(name, taken, named, signature.parameters)


def _only(
    name: str,
    taken: Collection[str],
    named: Mapping[str, AnyValue],
    parameters: Mapping[str, inspect.Parameter],
) -> dict[str, AnyValue]:
    for key, value in named.items():
        defaults = [parameters[key].default] if key in parameters else []
        if key not in taken and not any(_is(value, d) for d in (*defaults, *_IMPLIED.get(key, ()))):
            others = [f"{each}=" for each in parameters or sorted(taken) if each in taken]
            cure = f"leave it out; it takes {', '.join(others)}" if others else "leave it out"
            raise Misuse(f"{spelling(name)} does not take {key}= in a kernel", cure)
    return {key: value for key, value in named.items() if key in taken}


def _is(value: AnyValue, default: object) -> bool:
    if isinstance(value, ir.Const):
        return isinstance(default, int | float) and value.exact == default
    if default is None:
        return is_none(value)
    return isinstance(value, Static) and isinstance(value.item, str) and value.item == default
