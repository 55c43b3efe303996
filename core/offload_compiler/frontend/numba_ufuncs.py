"""Calls of `@numba.vectorize` functions: the body, with Numba's types, for each element.

A `@guvectorize` function's body is called as it stands.
"""

import contextlib
import re
import sys
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.api.callables import dispatcher_of
from offload_compiler.frontend import arrays, numba_calls, numba_rules
from offload_compiler.frontend.builtins import numpy_calls
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.members import python_class
from offload_compiler.frontend.merge import present
from offload_compiler.frontend.refusals import Refusal, dtype_of
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Complex,
    View,
    describe,
    integer,
    leaves,
    shape_of,
)


def call_vectorized(
    frame: Frame, function: Any, args: Sequence[AnyValue], kwargs: Mapping[str, AnyValue]
) -> AnyValue:
    is_from_numba = bool(frame.numba)  # now, since an element may be computed in another function
    dtypes: list[np.dtype[Any]] = []

    def on_numbers(frame: Frame, *numbers: AnyValue) -> AnyValue:
        if len(numbers) != function.nin or not all(map(_is_number, numbers)):
            raise Refusal(
                f"Numba's {function.__name__}() takes {function.nin} numbers or arrays of them",
                f"it was given {', '.join(map(describe, numbers)) or 'none'}",
            )
        returned = None
        if getattr(function, "_frozen", function.types):  # it was given signatures
            *dtypes[:], returned = _loop(function, numbers, is_from_numba)
            numbers = tuple(numba_rules.converted(frame, numbers, dtypes))
        result = numba_calls.translate(frame, dispatcher_of(function), "numpy", numbers, {})
        if not _is_number(result):
            raise Refusal(f"Numba's {function.__name__}() returns {describe(result)}, not a number")
        return result if returned is None else arrays.convert(frame, result, returned)

    given = [present(frame, arg) for arg in args]

    def translate() -> AnyValue:
        if all(map(_is_number, given)) and not kwargs:
            return on_numbers(frame, *given)
        return numpy_calls.apply_ufunc(
            frame, function.ufunc, function.__name__, on_numbers, given, kwargs
        )

    result = frame.natively(translate)
    if dtypes and is_from_numba:  # else the interpreter would let NumPy pick the signature
        frame.note(conversions=tuple(dtypes))
    return result


def call_generalised(
    frame: Frame, function: Any, args: Sequence[AnyValue], kwargs: Mapping[str, AnyValue]
) -> AnyValue:
    """As in Numba's own code: once, with the outputs given."""
    name, layout = function.__name__, function.signature
    cores = [re.findall(r"\w+", core) for core in re.findall(r"\((.*?)\)", layout)]
    count = layout.partition("->")[0].count("(")
    ranks = [len(core) or int(at >= count) for at, core in enumerate(cores)]
    given = [len(v.shape) if isinstance(v, View) else 0 if _is_number(v) else None for v in args]
    if kwargs or given != ranks or frame.unit.interpreted:
        raise Refusal(
            f"Numba's {name}(), which is {layout}, does not broadcast or make its outputs here",
            "loop over the other axes, and pass each output; one with no axes as out[i : i + 1]",
        )
    extents: dict[str, ir.Value] = {}
    for core, value in zip(cores, args, strict=True):
        for axis, extent in zip(core or [""], shape_of(value), strict=False):
            wanted = extents.setdefault(axis, extent) if axis else integer(1)
            problem = f"the core dimensions of {name}() do not fit {layout}"
            frame.fail_if(frame.builder.op("ne", extent, wanted), "ValueError", problem)
    if not function.is_dynamic:
        args = _as_a_loop_takes(frame, function, args)
    numba_calls.translate(frame, dispatcher_of(function), "numpy", args, {})
    return NONE


def _as_a_loop_takes(frame: Frame, function: Any, args: Sequence[AnyValue]) -> list[AnyValue]:
    for loop in function.types:
        pairs = list(zip(args, map(np.dtype, loop.replace("->", "")), strict=True))
        if all(
            v.dtype == dtype
            if isinstance(v, View)
            else np.can_cast(dtype_of(v), dtype, "same_kind")
            for v, dtype in pairs
        ):
            dtypes = [None if isinstance(v, View) else dtype for v, dtype in pairs]
            return numba_rules.converted(frame, args, dtypes)
    raise Refusal(
        f"no signature of Numba's {function.__name__}() takes {', '.join(map(describe, args))}",
        "convert them, or remove its signatures",
    )


def _is_number(value: AnyValue) -> bool:
    return isinstance(value, ir.Value | Complex)


def _loop(function: Any, numbers: Sequence[AnyValue], is_from_numba: bool) -> list[np.dtype[Any]]:
    """The operands' dtypes and the result's. Numba picks in its own code, and NumPy elsewhere."""
    if is_from_numba:
        support = sys.modules["numba.np.numpy_support"]
        given = [support.from_dtype(dtype_of(number)) for number in numbers]
        if (loop := support.ufunc_find_matching_loop(function, given)) is not None:
            return [support.as_dtype(kind) for kind in (*loop.inputs, *loop.outputs)]
    else:
        with contextlib.suppress(TypeError):
            return list(function.ufunc.resolve_dtypes((*map(_for_numpy, numbers), None)))
    raise Refusal(
        f"no signature of Numba's {function.__name__}() takes {', '.join(map(describe, numbers))}",
        "convert them, or remove its signatures",
    )


def _for_numpy(number: AnyValue) -> Any:
    """A weak number goes by its class, but for a bool."""
    type = leaves(number)[0].type
    return python_class(number) if type.weak and not type.is_bool else dtype_of(number)
