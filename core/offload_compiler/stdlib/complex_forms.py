"""NumPy's functions of each element where one is complex, or a time, in the kernel language.

The elementary functions of a complex number are in `math/complex_functions.py`.
"""

from typing import Any

import numpy as np

from offload_compiler.stdlib.primitives import refuse, typed

__all__ = [
    "around",
    "exp2",
    "expm1",
    "fmax",
    "fmin",
    "log1p",
    "log2",
    "logical_and",
    "logical_not",
    "logical_or",
    "logical_xor",
    "maximum",
    "minimum",
    "rint",
    "round",
    "sign",
    "sinc",
]

_LN2 = 0.6931471805599453


def _alike(x1: Any, x2: Any) -> tuple[Any, Any]:
    kind = np.result_type(x1, x2)
    return typed(x1, kind), typed(x2, kind)


def maximum(x1: Any, x2: Any, /) -> Any:
    a, b = _alike(x1, x2)
    return a if a != a or a >= b else b


def minimum(x1: Any, x2: Any, /) -> Any:
    a, b = _alike(x1, x2)
    return a if a != a or a <= b else b


def fmax(x1: Any, x2: Any, /) -> Any:
    a, b = _alike(x1, x2)
    return a if b != b or a >= b else b


def fmin(x1: Any, x2: Any, /) -> Any:
    a, b = _alike(x1, x2)
    return a if b != b or a <= b else b


def logical_and(x1: Any, x2: Any, /) -> Any:
    return np.bool_(x1) & np.bool_(x2)


def logical_or(x1: Any, x2: Any, /) -> Any:
    return np.bool_(x1) | np.bool_(x2)


def logical_xor(x1: Any, x2: Any, /) -> Any:
    return np.bool_(x1) ^ np.bool_(x2)


def logical_not(x: Any, /) -> Any:
    return ~np.bool_(x)


def _complex(z: Any) -> Any:
    if np.result_type(z).kind != "c":
        refuse("times", "divide by np.timedelta64(1, unit)")
    return typed(z)


def round(a: Any, decimals: Any = 0) -> Any:
    z = _complex(a)
    return z.dtype.type(np.round(z.real, decimals), np.round(z.imag, decimals))


around = round


def rint(x: Any, /) -> Any:
    return round(x)


def sign(x: Any, /) -> Any:
    z = _complex(x)
    size, zero = abs(z), type(z.real)(0)
    if np.isinf(z.real) and np.isinf(z.imag):
        return z.dtype.type(np.nan, np.nan)
    if np.isinf(z.real):
        return z.dtype.type(np.sign(z.real), zero)
    if np.isinf(z.imag):
        return z.dtype.type(zero, np.sign(z.imag))
    return z.dtype.type(0) if size == 0 else z.dtype.type(z.real / size, z.imag / size)


def exp2(x: Any, /) -> Any:
    z = _complex(x)
    return np.exp(z.dtype.type(z.real * _LN2, z.imag * _LN2))


def log2(x: Any, /) -> Any:
    z = np.log(_complex(x))
    return z.dtype.type(z.real / _LN2, z.imag / _LN2)


def expm1(x: Any, /) -> Any:
    z = _complex(x)
    half = np.sin(z.imag / 2)
    real = np.expm1(z.real) * np.cos(z.imag) - 2 * half * half
    return z.dtype.type(real, np.exp(z.real) * np.sin(z.imag))


def log1p(x: Any, /) -> Any:
    z = _complex(x)
    return np.log(z.dtype.type(z.real + 1, z.imag))


def sinc(x: Any) -> Any:
    z = np.pi * _complex(x)
    return np.sin(z) / z if z != 0 else z.dtype.type(1)
