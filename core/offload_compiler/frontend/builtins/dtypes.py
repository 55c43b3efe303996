"""NumPy's functions on dtypes, and its rules for the dtype that several values have together."""

import functools
from typing import Any

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import arrays
from offload_compiler.frontend.blame import Misuse
from offload_compiler.frontend.builtins.registry import Takes, register
from offload_compiler.frontend.convert import adopt, truth
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds.static import Facts
from offload_compiler.frontend.merge import select
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.refusals import as_dtype, dtype_of
from offload_compiler.frontend.values import AnyValue, Complex, Number, Static, View, leaves


def _example(value: AnyValue) -> Any:
    """What stands for it in NumPy's promotion."""
    if isinstance(value, View):
        return nd.dtype(value)
    if not isinstance(value, Number):
        return as_dtype(value)
    if not leaves(value)[0].type.weak:
        return dtype_of(value)
    return 0j if isinstance(value, Complex) else dtype_of(value).type(0).item()


def common(*values: AnyValue) -> np.dtype[Any]:
    return nd.promoted(*map(_example, values))


def _result_type(frame: Frame, first: AnyValue, /, *others: AnyValue) -> AnyValue:
    return Static(common(first, *others))


def _promote_types(frame: Frame, type1: AnyValue, type2: AnyValue, /) -> AnyValue:
    return Static(nd.promoted(as_dtype(type1), as_dtype(type2)))


def _dtype(frame: Frame, dtype: AnyValue) -> AnyValue:
    return Static(as_dtype(dtype))


def _limits(frame: Frame, dtype: AnyValue, /, *, of: Any, kinds: str) -> AnyValue:
    known = dtype_of(dtype) if isinstance(dtype, Number) else as_dtype(dtype)
    if known.kind not in kinds:
        other = "iinfo" if of is np.finfo else "finfo"
        cure = f"use np.{other}()" if known.kind in "iufc" else ""
        raise Misuse(f"np.{of.__name__}() does not take {known}", cure)
    return Static(Facts(of(known)))


def _where(frame: Frame, condition: AnyValue, x: AnyValue, y: AnyValue, /) -> AnyValue:
    kind = common(x, y)

    def converted(value: AnyValue) -> AnyValue:
        if isinstance(value, ir.Value) and kind.kind in "iu":
            return adopt(frame, value, arrays.type_of(kind))
        return arrays.convert(frame, value, kind)

    return select(frame, truth(frame, condition), converted(x), converted(y))


register({"numpy.where": _where})


register(
    {
        "numpy.result_type": _result_type,
        "numpy.promote_types": _promote_types,
        "numpy.dtype": _dtype,
        "numpy.finfo": functools.partial(_limits, of=np.finfo, kinds="fc"),
        "numpy.iinfo": functools.partial(_limits, of=np.iinfo, kinds="iu"),
    },
    Takes.TYPES,
)
