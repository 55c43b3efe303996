"""Absolute values, norms and standard deviations, which have a corner at zero.

Their derivative there is zero. But their squares are smooth, and have a second derivative. So
under forward mode over reverse, a length of zero grows at the speed of its sides.
"""

import math
import operator
from typing import Any

import numpy as np

from offload_compiler.gradients.primitives import NoRule, Rule, Wanted
from offload_compiler.gradients.rules.algebra import (
    as_reduced,
    axes_of,
    conj,
    count_along,
    is_complex,
    passive,
    real,
    total,
    unreduced,
)
from offload_compiler.gradients.rules.chain_rule import absorbing, carried, chain, nan_where
from offload_compiler.gradients.rules.declaring import (
    Function,
    Parameters,
    applying,
    composite,
    define,
    modelled,
    primitive,
)
from offload_compiler.gradients.rules.registry import Args, Caller, Keywords, Level
from offload_compiler.gradients.tape import Tape


def _divided(values: Any, length: Any) -> Any:
    """NumPy's complex division overflows for a subnormal length."""
    if is_complex(values):
        return values.real / length + 1j * (values.imag / length)
    return values / length


def _radial(g: Any, side: Any, length: Any) -> Any:
    divisor = length + (length == 0)
    if np.size(side) > np.size(length):  # a root of a sum of squares is not subnormal
        return chain(g / divisor, side)
    return chain(g, _divided(side, divisor))


def _no_second_derivative() -> NoRule:
    return NoRule(
        "a length of zero has no second derivative",
        "write its square as a sum of squares, such as z.real**2 + z.imag**2",
        even_for_zero=True,
    )


def _radial_tangent(tangents: Any, result: Any, g: Any, side: Any, length: Any) -> Any:
    dg, dside, dlength = [0 if tangent is None else tangent for tangent in tangents]
    is_corner = length == 0
    divisor = length + is_corner
    smooth = _divided(carried(dg, side) + absorbing(dside, g) - absorbing(dlength, result), divisor)
    if not np.any(is_corner):
        return smooth
    if np.any(is_corner & (dside != 0) & ((g != 0) | (dlength == 0))):
        raise _no_second_derivative()
    found = np.where(is_corner, dg * dside / (dlength + (dlength == 0)), smooth)
    return nan_where(is_corner & (g != 0), found)  # its sides may move more slowly, as x * x does


@primitive(_radial, jvp=_radial_tangent)
def _of_radial(h: Any, wanted: Wanted, result: Any, g: Any, side: Any, length: Any, /) -> Any:
    is_corner = length == 0
    if (wanted[1] or wanted[2]) and np.any(is_corner & ((h != 0) | (g != 0))):
        raise _no_second_derivative()
    share = h / (length + is_corner)
    return (
        chain(share, conj(side)) if wanted[0] else None,
        chain(share, g) if wanted[1] else None,
        -chain(share, conj(result)) if wanted[2] else None,
    )


def _rate(tangent: Any, side: Any, length: Any) -> Any:
    return None if tangent is None else real(carried(tangent, conj(_radial(1, side, length))))


def _declare(function: Function, vjp: Function, jvp: Function, needs: Any = None) -> None:
    def one_sided(tangents: Any, result: Any, *args: Any, **kwargs: Any) -> Any:
        found = jvp(tangents, result, *args, **kwargs)
        if not (np.any(result == 0) and (function not in _ABSOLUTE or is_complex(args[0]))):
            return found
        sides = [0.0 if tangent is None else tangent for tangent in tangents]
        count = len(args) if function in (np.hypot, math.hypot) else 1
        return np.where(result == 0, function(*sides[:count], *args[count:], **kwargs), found)

    parameters = Parameters(vjp, 3)
    usual = applying(Rule(function, vjp, jvp, needs), parameters, function)
    nested = applying(Rule(function, vjp, one_sided, needs), parameters, function)

    def handle(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
        is_nested = level.outer is not None and isinstance(level, Tape)
        return (nested if is_nested else usual)(level, site, args, kwargs)

    define(function, handle)


def _of_absolute(g: Any, wanted: Wanted, result: Any, x: Any, /) -> Any:
    return (_radial(g, x, result) if is_complex(x) else g * _slope(x),)


def _absolute_tangent(tangents: Any, result: Any, x: Any) -> Any:
    return _rate(tangents[0], x, result) if is_complex(x) else tangents[0] * _slope(x)


def _slope(x: Any) -> Any:
    is_negative = x < 0
    return 1 - 2 * (is_negative.astype(np.int8) if np.ndim(x) else int(is_negative))


def _of_hypot(g: Any, wanted: Wanted, result: Any, x: Any, y: Any, /) -> Any:
    return tuple([_radial(g, side, result) if wanted[n] else None for n, side in enumerate((x, y))])


def _hypot_tangent(tangents: Any, result: Any, x: Any, y: Any) -> Any:
    return total([_rate(tangents[0], x, result), _rate(tangents[1], y, result)])


_ABSOLUTE = (np.absolute, np.fabs, abs, operator.abs, math.fabs)
for _function in _ABSOLUTE:
    _declare(_function, _of_absolute, _absolute_tangent)
_declare(np.hypot, _of_hypot, _hypot_tangent)
_declare(math.hypot, _of_hypot, _hypot_tangent)


@modelled(math.hypot)
def _hypot_of_several(*sides: Any) -> Any:
    return np.linalg.norm(np.array(sides))


def _euclidean(x: Any, axis: Any, keepdims: bool) -> Any:
    """Along one axis, or over two or all as if they were one."""
    return np.linalg.norm(x, None, axis, keepdims)


def _of_euclidean(g: Any, wanted: Wanted, result: Any, x: Any, /, axis: Any, keepdims: bool) -> Any:
    return (_radial(unreduced(g, x, axis), x, unreduced(result, x, axis)),)


def _euclidean_tangent(tangents: Any, result: Any, x: Any, axis: Any, keepdims: bool) -> Any:
    return np.sum(_rate(tangents[0], x, unreduced(result, x, axis)), axis, keepdims=keepdims)


_declare(_euclidean, _of_euclidean, _euclidean_tangent)


@composite(np.linalg.norm)
def _norm(x: Any, /, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    if ord is None or (passive(ord, "ord") == 2 and len(axes_of(x, axis)) == 1):
        return _euclidean(x, axis, keepdims)
    raise NoRule("this norm is not Euclidean", "")


@modelled(np.linalg.norm)
def _other_norm(x: Any, /, ord: Any = None, axis: Any = None, keepdims: bool = False) -> Any:
    axes = axes_of(x, axis)
    if len(axes) == 1:
        return _vector_norm(x, axis=axis, keepdims=keepdims, ord=ord)
    if ord in ("fro", "f"):
        return _euclidean(x, axis, keepdims)
    matrices = np.moveaxis(x, axes, (-2, -1))
    if ord in ("nuc", 2, -2):
        sizes = np.linalg.svdvals(matrices)
    else:
        sizes = np.sum(abs(matrices), -2 if ord in (1, -1) else -1)
    found = np.sum(sizes, -1) if ord == "nuc" else (np.max if ord > 0 else np.min)(sizes, -1)
    return as_reduced(found, x, axis, keepdims)


@modelled(np.linalg.vector_norm)
def _vector_norm(x: Any, /, *, axis: Any = None, keepdims: bool = False, ord: Any = 2) -> Any:
    if ord == 0:
        return None
    if type(ord) is int and ord == 2 and not (isinstance(axis, tuple) and len(axis) > 2):
        return _euclidean(x, axis, keepdims)
    if abs(ord) == math.inf:
        return (np.max if ord > 0 else np.min)(abs(x), axis, keepdims=keepdims)
    return np.sum(abs(x) ** ord, axis, keepdims=keepdims) ** (1 / ord)


@modelled(np.linalg.matrix_norm)
def _matrix_norm(x: Any, /, *, keepdims: bool = False, ord: Any = "fro") -> Any:
    return np.linalg.norm(x, ord, (-2, -1), keepdims)


def _deviations(a: Any, axis: Any, ddof: Any) -> tuple[Any, Any]:
    return a - np.mean(a, axis, keepdims=True), max(count_along(a, axis) - ddof, 0)


def _of_std(
    g: Any,
    wanted: Wanted,
    result: Any,
    a: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
) -> Any:
    deviations, freedom = _deviations(a, axis, ddof)
    return (_radial(unreduced(g, a, axis), deviations, unreduced(result, a, axis)) / freedom,)


def _std_tangent(
    tangents: Any,
    result: Any,
    a: Any,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
) -> Any:
    deviations, freedom = _deviations(a, axis, ddof)
    rates = _rate(tangents[0], deviations, unreduced(result, a, axis))
    return np.sum(rates, axis, keepdims=keepdims) / freedom


_declare(np.std, _of_std, _std_tangent)


@primitive(np.var, needs=[0])
def _of_var(
    g: Any,
    wanted: Wanted,
    result: Any,
    a: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    *,
    ddof: Any = 0,
    keepdims: bool = False,
) -> Any:
    deviations, freedom = _deviations(a, axis, ddof)
    return (chain(unreduced(g, a, axis) * (2 / freedom if freedom else math.nan), deviations),)
