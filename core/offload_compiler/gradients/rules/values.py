"""New arrays from values: casts, copies, ranges, and the way between devices and Python."""

from typing import Any

import numpy as np

from offload.runtime.device import Device
from offload_compiler.gradients.primitives import NoRule, Rule, Wanted
from offload_compiler.gradients.rules.algebra import is_complex, shape_of
from offload_compiler.gradients.rules.declaring import (
    Function,
    all_plain,
    composite,
    constant,
    method,
    modelled,
    named,
    plain,
    procedure,
)
from offload_compiler.gradients.rules.operands import (
    SCALARS,
    assembled,
    holds_active,
    of_numbers,
    operand,
)
from offload_compiler.gradients.rules.registry import (
    METHODS,
    Args,
    Caller,
    Keywords,
    Level,
    handler_of,
    name_of,
    register,
)


def _copying(function: Function, name: str, position: int = 0) -> None:
    """Its result has the elements of that argument, in any type and place, maybe repeated."""

    def vjp(g: Any, wanted: Wanted, result: Any, *args: Any, **kwargs: Any) -> Any:
        return (*[None] * position, g)

    def jvp(tangents: Any, result: Any, *args: Any, **kwargs: Any) -> Any:
        return tangents[position]

    rule = Rule(function, vjp, jvp, ())

    def handle(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
        if name in kwargs:
            kwargs = dict(kwargs)
            if position and not args and "shape" in kwargs:
                args = (kwargs.pop("shape"),)
            args = (*args, kwargs.pop(name)) if len(args) == position else ()
        if len(args) <= position or holds_active(level, args[position + 1 :]):
            raise NoRule(f"{name_of(function)} has no gradient so", "pass its values by position")
        if isinstance(value := args[position], list | tuple) and function in _TAKING_DTYPE_NEXT:
            value = assembled(level, site, value, kwargs.get("dtype", (*args[1:], None)[0]))
        given = (*args[:position], operand(level, site, value), *args[position + 1 :])
        return of_numbers(level.apply(rule, given, kwargs, site))

    register(function, handle)


_TAKING_DTYPE_NEXT = (np.array, np.asarray, np.asanyarray, np.ascontiguousarray, np.asfortranarray)
for _function in (
    *_TAKING_DTYPE_NEXT,
    *named(np, "asarray_chkfinite astype copy require"),
    *[kind for kind in SCALARS if issubclass(kind, np.inexact)],
    *map(method, ["astype", "copy", "numpy", "to_device", "__copy__"]),
):
    _copying(_function, "object" if _function is np.array else "a")
_copying(np.full, "fill_value", 1)
_copying(np.full_like, "fill_value", 1)
_copying(Device.array, "data", 1)


@modelled(np.complex64, np.complex128)
def _of_parts(real: Any, imag: Any, /) -> Any:
    return real + 1j * imag


constant(
    *named(
        np,
        """argwhere bartlett blackman diag_indices diag_indices_from digitize empty empty_like eye
        flatnonzero hamming hanning identity indices isin ix_ nonzero ones ones_like
        ravel_multi_index tri tril_indices tril_indices_from triu_indices triu_indices_from
        unravel_index zeros zeros_like""",
    ),
    *[kind for kind in SCALARS if issubclass(kind, np.integer | np.bool_)],
    Device.empty,
    Device.zeros,
)
METHODS[Device] = {name: handler_of(getattr(Device, name)) for name in ("array", "empty", "zeros")}
all_plain(
    named(
        np,
        """broadcast_shapes can_cast common_type dtype finfo iinfo iscomplexobj isdtype isfortran
        isrealobj isscalar issubdtype iterable may_share_memory min_scalar_type ndim promote_types
        result_type shape shares_memory size""",
    )
)


@modelled(np.arange)
def _arange(start: Any, stop: Any = None, step: Any = 1, dtype: Any = None) -> Any:
    if stop is None:
        return None
    return start + step * np.arange(_length_of_range(start, stop, step))


@plain
def _length_of_range(start: Any, stop: Any, step: Any) -> int:
    return len(np.arange(start, stop, step))


@modelled(np.linspace)
def _linspace(
    start: Any,
    stop: Any,
    /,
    num: int = 50,
    endpoint: bool = True,
    retstep: bool = False,
    dtype: Any = None,
    axis: int = 0,
) -> Any:
    step = (stop - start) / max(num - bool(endpoint), 1)
    counts = np.arange(num, dtype=float).reshape((num,) + (1,) * len(shape_of(step)))
    samples = np.moveaxis(start + counts * step, 0, axis)
    return (samples, step) if retstep else samples


@modelled(np.logspace)
def _logspace(
    start: Any, stop: Any, /, num: int = 50, endpoint: bool = True, base: Any = 10.0
) -> Any:
    return float(base) ** np.linspace(start, stop, num, endpoint)


@modelled(np.geomspace)
def _geomspace(start: Any, stop: Any, /, num: int = 50, endpoint: bool = True) -> Any:
    return start * np.exp(np.linspace(0, np.log(stop / start), num, endpoint))


@modelled(np.fft.fftfreq)
def _fftfreq(n: int, d: Any = 1.0) -> Any:
    return np.fft.fftfreq(n) / d


@modelled(np.fft.rfftfreq)
def _rfftfreq(n: int, d: Any = 1.0) -> Any:
    return np.fft.rfftfreq(n) / d


@procedure(np.fromiter)
def _fromiter(iter: Any, dtype: Any, count: int = -1) -> Any:
    items = list(iter) if count < 0 else [item for _, item in zip(range(count), iter, strict=False)]
    if len(items) < count:
        raise ValueError(f"iterator too short: Expected {count} but had only {len(items)} items")
    return np.array(items, dtype)


@procedure(np.fromfunction)
def _fromfunction(function: Any, shape: Any, *, dtype: Any = float, **kwargs: Any) -> Any:
    return function(*np.indices(shape, dtype), **kwargs)


@composite(method("item"))
def _item(a: Any, /, *index: Any) -> Any:
    if index:
        at = index[0] if len(index) == 1 else index
        a = a[at] if isinstance(at, tuple) else np.reshape(a, -1)[at]
    element = np.reshape(a, ())
    return complex(element) if is_complex(a) else float(element)


def _numbers_in(a: Any) -> tuple[Any, ...]:
    return tuple(np.ravel(a).tolist())


def _of_numbers_in(g: Any, wanted: Wanted, result: Any, a: Any) -> Any:
    return (np.reshape([0.0 if each is None else each for each in g], shape_of(a)),)


_NUMBERS_IN = Rule(_numbers_in, _of_numbers_in, lambda t, result, a: _numbers_in(t[0]), ())


def _tolist(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
    (a,) = args
    if not (level.is_active(a) and a.size):
        return a.tolist()
    if a.dtype.names:
        raise NoRule("tolist() of records has no gradient", "take each field by itself")
    return np.array(level.apply(_NUMBERS_IN, args, {}, site), object).reshape(a.shape).tolist()


register(method("tolist"), _tolist)
