"""What a kernel's annotations ask of its arguments."""

import types
import typing
from typing import Any

import numpy as np

from offload.errors import CompileError, describe
from offload.launch.signature import Annotation
from offload_compiler.api.numba_names import scalar_type
from offload_compiler.api.types import ArrayAnnotation


def read_annotations(function: types.FunctionType) -> dict[str, Annotation]:
    """Annotations that mean nothing to offload, such as np.ndarray, are left out."""
    found = {}
    for name, hint in function.__annotations__.items():
        if (
            name != "return"
            and (annotation := interpret_hint(resolve_hint(function, name, hint))) is not None
        ):
            found[name] = annotation
    return found


def resolve_hint(function: types.FunctionType, name: str, hint: object) -> object:
    if not isinstance(hint, str):
        return hint
    code = function.__code__
    try:
        cells = zip(code.co_freevars, function.__closure__ or (), strict=True)
        return eval(hint, function.__globals__, {key: cell.cell_contents for key, cell in cells})
    except Exception as error:
        raise CompileError(
            f"{code.co_filename}:{code.co_firstlineno}: cannot evaluate the annotation {hint!r} of "
            f"{name!r} ({describe(error)}); use names that the module defines at run time"
        ) from None


def interpret_hint(hint: Any) -> Annotation | None:
    if hint is bool or hint is int or hint is float or hint is complex:
        return Annotation(np.dtype(hint), weak=True)
    if type(hint).__module__.startswith("numba."):  # such as float32, or float32[:, :]
        element = scalar_type(getattr(hint, "dtype", hint))
        return element and Annotation(np.dtype(element), getattr(hint, "ndim", None))
    origin = typing.get_origin(hint) or hint
    if ArrayAnnotation in getattr(origin, "__mro__", ()):
        elements = [_concrete(argument) for argument in typing.get_args(hint)]
        return Annotation(elements[0] if elements else None, origin.ndim)
    is_number = isinstance(hint, type) and issubclass(hint, np.number | np.bool_)
    is_number &= hint is not np.timedelta64  # which names no unit
    dtype = _concrete(hint) if is_number else None
    return None if dtype is None else Annotation(dtype)


def _concrete(hint: Any) -> np.dtype[Any] | None:
    """None for such as Any, a TypeVar or np.floating."""
    is_concrete = isinstance(hint, np.dtype) or hint in (bool, int, float, *np.sctypeDict.values())
    return np.dtype(hint) if is_concrete else None
