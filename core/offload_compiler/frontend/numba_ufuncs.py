"""Calls of `@numba.vectorize` functions: the body, with Numba's types, for each element."""

import contextlib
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
from offload_compiler.frontend.values import AnyValue, Complex, Refusal, describe, dtype_of, leaves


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
