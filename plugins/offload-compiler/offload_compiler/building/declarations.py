"""The parameters that a kernel's annotations declare, for building it ahead of time."""

import inspect
import typing
from typing import Any, NoReturn

import numpy as np

from offload.errors import CompileError, describe
from offload.launch.signature import Annotation, Fields, field_names
from offload.programs.signatures import Declared
from offload_compiler.language.annotations import interpret_hint, resolve_hint
from offload_compiler.language.kernel import Kernel, definition_of

_Kind = inspect.Parameter


def declared_by(kernel: Kernel) -> list[Declared]:
    function, found = definition_of(kernel).function, []
    for name, parameter in inspect.signature(function, follow_wrapped=False).parameters.items():
        is_plain = parameter.kind not in (_Kind.VAR_POSITIONAL, _Kind.VAR_KEYWORD)
        hint = resolve_hint(function, name, function.__annotations__.get(name))
        annotation, default = (
            _declared(function, name, hint if is_plain else None),
            parameter.default,
        )
        if not (default is _Kind.empty or isinstance(default, int | float | np.number | np.bool_)):
            _refuse(function, name, "may have only a number as its default")
        found.append(Declared(name, annotation, parameter.kind, default))
    return found


def _declared(
    function: Any, path: str, hint: Any, around: tuple[Any, ...] = ()
) -> Annotation | Fields:
    if hint in around:
        _refuse(function, path, f"holds another {hint.__name__}, with no end")
    if (names := field_names(hint)) is not None:
        try:
            hints = typing.get_type_hints(hint)
        except Exception as error:
            _refuse(function, path, f"has annotations that raise {describe(error)}")
        items = (_declared(function, f"{path}.{n}", hints.get(n), (*around, hint)) for n in names)
        return Fields(hint, names, tuple(items))
    if typing.get_origin(hint) is tuple:
        listed = enumerate(typing.get_args(hint))
        items = (_declared(function, f"{path}[{n}]", item, around) for n, item in listed)
        return Fields(tuple, None, tuple(items))
    annotation = interpret_hint(hint)
    if annotation is None or annotation.dtype is None:
        example = "ol.f32 or ol.Array1D[ol.f32] (to 4D)"
        _refuse(function, path, f"needs an annotation such as {example}")
    if annotation.is_complex:
        _refuse(function, path, "cannot be a complex number; pass its parts, or an array")
    return annotation


def _refuse(function: Any, path: str, problem: str) -> NoReturn:
    code = function.__code__
    raise CompileError(
        f"{code.co_filename}:{code.co_firstlineno}: to be built ahead of time, the parameter "
        f"{path!r} of {function.__name__} {problem}"
    )
