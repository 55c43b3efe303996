"""Where NumPy's functions give another result for an Awkward list than for an array.

Awkward takes over those calls. Its `argmin` and `argmax` pass over a nan that is not first, it
sorts nan first, and it takes means in float64. A list of floats is an array here like any other,
whose dtype bears a mark. What is computed from it bears the mark too, but for `np.array` of it.
"""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

import numpy as np

from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.ndarrays import reductions
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Static,
    Struct,
    View,
    is_none,
)
from offload_compiler.stdlib import other_forms

Keywords = Mapping[str, AnyValue]
Dispatch = Callable[[Frame, str, Sequence[AnyValue], Keywords], AnyValue]

_GIVE_NUMPYS = ("numpy.array", "numpy.asarray", "numpy.ascontiguousarray")
_IN_FLOAT64 = ("numpy.mean", "numpy.std", "numpy.var")


def marked(value: AnyValue, is_awkward: bool = True) -> AnyValue:
    if isinstance(value, View):
        return replace(value, dtype=nd.with_mark(value.dtype, is_awkward))
    if isinstance(value, Struct):
        return replace(value, items=tuple(marked(item, is_awkward) for item in value.items))
    return value


def marks_in(value: AnyValue) -> tuple[bool, ...]:
    """For each of its arrays. A dtype with the mark equals one without."""
    if isinstance(value, Struct):
        return tuple(mark for item in value.items for mark in marks_in(item))
    return (nd.is_awkward(value),) if nd.is_array(value) else ()


def call(
    frame: Frame, name: str, args: Sequence[AnyValue], kwargs: Keywords, dispatch: Dispatch
) -> AnyValue:
    if not any(mark for arg in args for mark in marks_in(arg)):
        return dispatch(frame, name, args, kwargs)
    plain, first = [marked(arg, False) for arg in args], args[0]
    if isinstance(first, View) and first.dtype.kind == "f":
        if name in ("numpy.argmin", "numpy.argmax"):
            return reductions.first_best(frame, plain[0], kwargs.get("axis", NONE), name=name[-3:])
        if name in _IN_FLOAT64 and is_none(kwargs.get("dtype", NONE)):
            kwargs = {**kwargs, "dtype": Static(np.dtype(float))}
        if name in ("numpy.sort", "numpy.argsort"):
            ordered = dispatch(frame, name, plain, kwargs)
            return marked(frame.call_for_the_user(other_forms.with_nan_first, ordered, plain[0]))
    return marked(dispatch(frame, name, plain, kwargs), name not in _GIVE_NUMPYS)
