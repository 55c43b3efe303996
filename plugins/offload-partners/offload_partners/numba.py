"""Lets Numba's `@njit` code take a host Array as it takes a NumPy array, without a copy."""

from typing import Any

import numba
from numba.core import boxing, cgutils, types
from numba.extending import NativeValue, models, register_model, unbox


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
