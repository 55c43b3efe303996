"""The parameters that a kernel's annotations declare, for building it ahead of time."""

import inspect

import numpy as np

from offload.errors import CompileError
from offload.launch.arguments import MOST_AXES
from offload.programs.signatures import Declared
from offload_compiler.language.kernel import Kernel

_Kind = inspect.Parameter


def declared_by(kernel: Kernel) -> list[Declared]:
    function, found = kernel._definition.function, []
    for name, parameter in inspect.signature(function, follow_wrapped=False).parameters.items():
        annotation, default = kernel._annotations.get(name), parameter.default
        is_plain = parameter.kind not in (_Kind.VAR_POSITIONAL, _Kind.VAR_KEYWORD)
        if not (is_plain and annotation and annotation.dtype is not None):
            problem = f"needs an annotation such as ol.f32 or ol.Array1D[ol.f32] (to {MOST_AXES}D)"
        elif not (
            default is _Kind.empty or isinstance(default, int | float | np.number | np.bool_)
        ):
            problem = "may have only a number as its default"
        else:
            found.append(Declared(name, annotation, parameter.kind, default))
            continue
        code = function.__code__
        raise CompileError(
            f"{code.co_filename}:{code.co_firstlineno}: to be built ahead of time, the parameter "
            f"{name!r} of {function.__name__} {problem}"
        )
    return found
