"""Numba's `@njit` code takes a host Array without a copy, and its `@cfunc` is an image."""

import ctypes
from typing import Any

import numba
from numba.core import boxing, cgutils, types
from numba.core.ccallback import CFunc
from numba.extending import NativeValue, models, register_model, unbox

from offload import system
from offload.backend import Argument
from offload.backend.target import LoadedFunction
from offload.errors import ImageError
from offload_compiler.api.numba_names import scalar_type


class OffloadArray(types.Array):
    """Differs from Numba's array only in how it is taken from Python."""

    def __init__(self, plain: Any) -> None:
        super().__init__(plain.dtype, plain.ndim, plain.layout, name=f"offload.{plain.name}")


def type_of(view: Any) -> OffloadArray:
    return OffloadArray(numba.typeof(view))


def _unbox(type: OffloadArray, array: Any, context: Any) -> Any:
    view = context.pyapi.call_method(array, "__array__")
    native = cgutils.alloca_once(context.builder, context.context.get_value_type(type), zfill=True)
    failed = cgutils.alloca_once_value(context.builder, cgutils.true_bit)
    with context.builder.if_then(cgutils.is_not_null(context.builder, view)):
        unboxed = boxing.unbox_array(type, view, context)  # keeps the view, and so the memory
        context.builder.store(unboxed.value, native)
        context.builder.store(unboxed.is_error, failed)
        context.pyapi.decref(view)
    return NativeValue(context.builder.load(native), is_error=context.builder.load(failed))


register_model(OffloadArray)(models.ArrayModel)
unbox(OffloadArray)(_unbox)


def convert(value: Any) -> Any:
    """A type such as `numba.float32` is NumPy's."""
    return scalar_type(value) or value


def as_member(cfunc: Any) -> LoadedFunction | None:
    """A `@cfunc` as an image with one kernel."""
    if not isinstance(cfunc, CFunc):
        return None
    try:
        parameters = tuple(map(_argument, cfunc.ctypes.argtypes))
    except TypeError as error:
        raise ImageError(f"{cfunc.__name__} must take only numbers and pointers: {error}") from None
    member = LoadedFunction(
        "host", system.architecture(), {cfunc.__name__: parameters}, memoryview(b"")
    )
    member.address, member.owner = cfunc.address or 0, cfunc
    return member


def _argument(kind: Any) -> Argument:
    code = kind._type_
    if not isinstance(code, str) or code == "P":
        return Argument(ctypes.sizeof(kind), "pointer")
    return Argument(ctypes.sizeof(kind), "float" if code in "fd" else "integer")
