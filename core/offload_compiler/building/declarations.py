"""The parameters that a kernel's annotations declare, for building it ahead of time."""

import inspect
import types
import typing
from collections.abc import Mapping, Sequence
from typing import Any, NoReturn

import numpy as np

from offload.errors import CompileError, describe
from offload.launch.signature import Annotation, Fields, field_names
from offload.programs.signatures import Declared
from offload_compiler.api.annotations import interpret_hint, resolve_hint
from offload_compiler.api.kernel import Kernel, definition_of

_Kind = inspect.Parameter
_MOST_SIGNATURES = 64


def declared_by(kernel: Kernel) -> list[list[Declared]]:
    """Its signatures: one for each choice among its unions and its constrained TypeVars."""
    function = definition_of(kernel).function
    found: list[list[Declared]] = []
    pending: list[dict[Any, Any]] = [{}]
    while pending:
        choices = pending.pop()
        try:
            signature = _signature(function, choices)
        except _Open as choice:
            pending += [{**choices, choice.key: option} for option in reversed(choice.options)]
        else:
            found += [] if signature in found else [signature]
        if len(found) > _MOST_SIGNATURES:
            raise CompileError(
                f"the annotations of {function.__name__} give over {_MOST_SIGNATURES} signatures; "
                "use one TypeVar for the parameters whose types go together"
            )
    return found


class _Open(Exception):
    """A choice that has not been made yet."""

    def __init__(self, key: Any, options: Sequence[Any]) -> None:
        self.key, self.options = key, options


def _signature(function: Any, choices: Mapping[Any, Any]) -> list[Declared]:
    found = []
    for name, parameter in inspect.signature(function, follow_wrapped=False).parameters.items():
        is_plain = parameter.kind not in (_Kind.VAR_POSITIONAL, _Kind.VAR_KEYWORD)
        hint = resolve_hint(function, name, function.__annotations__.get(name))
        annotation = _declared(function, name, hint if is_plain else None, choices)
        default, is_real = parameter.default, int | float | np.integer | np.floating | np.bool_
        if not (default is _Kind.empty or isinstance(default, is_real)):
            _refuse(function, name, "may have only a real number as its default")
        found.append(Declared(name, annotation, parameter.kind, default))
    return found


def _chosen(path: str, hint: Any, choices: Mapping[Any, Any]) -> Any:
    """A TypeVar is one type throughout, and each union varies by itself."""
    key: object
    if isinstance(hint, typing.TypeVar):
        key, options = hint, hint.__constraints__
    else:
        is_union = typing.get_origin(hint) in (typing.Union, types.UnionType)
        key, options = (path, hint), typing.get_args(hint) if is_union else ()
    if key in choices:
        return _chosen(path, choices[key], choices)
    if options:
        raise _Open(key, options)
    return hint


def _declared(
    function: Any, path: str, hint: Any, choices: Mapping[Any, Any], around: tuple[Any, ...] = ()
) -> Annotation | Fields:
    hint = _chosen(path, hint, choices)
    kind, listed = typing.get_origin(hint) or hint, typing.get_args(hint)
    if kind is tuple and listed:
        items = (
            _declared(function, f"{path}[{n}]", v, choices, around) for n, v in enumerate(listed)
        )
        return Fields(tuple, None, tuple(items))
    given = tuple(_chosen(path, argument, choices) for argument in listed)
    if kind in around:
        _refuse(function, path, f"holds another {kind.__name__}, with no end")
    if (names := field_names(kind)) is not None:
        try:
            hints = typing.get_type_hints(kind)
        except Exception as error:
            _refuse(function, path, f"has annotations that raise {describe(error)}")
        own = zip(getattr(kind, "__parameters__", ()), given, strict=False)
        inner = {**choices, **{variable: v for variable, v in own if v is not variable}}
        items = (
            _declared(function, f"{path}.{n}", hints.get(n), inner, (*around, kind)) for n in names
        )
        return Fields(kind, names, tuple(items))
    annotation = interpret_hint(hint if given == listed else kind[given])
    if annotation is None or annotation.dtype is None:
        _refuse(function, path, "needs an annotation such as ol.f32 or ol.Array1D[ol.f32] (to 4D)")
    return annotation


def _refuse(function: Any, path: str, problem: str) -> NoReturn:
    code = function.__code__
    raise CompileError(
        f"{code.co_filename}:{code.co_firstlineno}: to be built ahead of time, the parameter "
        f"{path!r} of {function.__name__} {problem}"
    )
