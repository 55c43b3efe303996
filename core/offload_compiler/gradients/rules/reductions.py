"""Sums, means and extremes."""

from typing import Any

import numpy as np

from offload_compiler.gradients.primitives import Scattered, Wanted
from offload_compiler.gradients.rules.algebra import (
    as_rows,
    axes_of,
    count_along,
    shape_of,
    unreduced,
)
from offload_compiler.gradients.rules.declaring import (
    LINEAR,
    Function,
    all_plain,
    constant,
    modelled,
    named,
    primitive,
)


@primitive(np.sum, needs=(), jvp=LINEAR)
def _of_sum(
    g: Any,
    wanted: Wanted,
    result: Any,
    a: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
) -> Any:
    return (unreduced(g, a, axis),)


@modelled(np.sum)
def _sum_of_some(
    a: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = 0,
    where: Any = True,
) -> Any:
    return np.sum(np.where(where, a, 0), axis, keepdims=keepdims) + initial


@primitive(np.mean, needs=(), jvp=LINEAR)
def _of_mean(
    g: Any,
    wanted: Wanted,
    result: Any,
    a: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
) -> Any:
    return (unreduced(g, a, axis) / max(count_along(a, axis), 1),)


@modelled(np.mean)
def mean_of_some(
    a: Any, /, axis: Any = None, dtype: Any = None, *, keepdims: bool = False, where: Any = True
) -> Any:
    counts = np.sum(np.broadcast_to(where, shape_of(a)), axis, keepdims=keepdims)
    return np.sum(np.where(where, a, 0), axis, keepdims=keepdims) / counts


def _first_extremes(a: Any, axis: Any, is_greatest: bool) -> Any:
    """An index of `a`, which selects the result with its reduced axes left out."""
    rows, axes = as_rows(a, axis), sorted(axes_of(a, axis))
    flat = np.argmax(rows, -1) if is_greatest else np.argmin(rows, -1)
    others, found = list(np.indices(rows.shape[:-1], sparse=True)), []
    for n in reversed(range(a.ndim)):
        found.append(flat % a.shape[n] if n in axes else others.pop())
        flat = flat // a.shape[n] if n in axes else flat
    return tuple(found[::-1])


constant(_first_extremes)


def _extreme(functions: list[Function], of_two: np.ufunc, skipping: Function) -> None:
    is_greatest = of_two is np.maximum
    worst = -np.inf if is_greatest else np.inf

    def jvp(tangents: Any, result: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        if not axes_of(a, axis):
            return tangents[0]
        return np.reshape(tangents[0][_first_extremes(a, axis, is_greatest)], shape_of(result))

    @primitive(*functions, needs=[0], jvp=jvp)
    def vjp(
        g: Any, wanted: Wanted, result: Any, a: Any, /, axis: Any = None, *, keepdims: bool = False
    ) -> Any:
        if not (axes := axes_of(a, axis)):
            return (g,)
        chosen = _first_extremes(a, axis, is_greatest)
        return (Scattered(chosen, np.reshape(g, shape_of(chosen[axes[0]]))),)

    @modelled(*functions)
    def of_some(
        a: Any,
        /,
        axis: Any = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        if not count_along(a, axis):
            return np.sum(a, axis, keepdims=keepdims) + initial
        found = functions[0](np.where(where, a, worst), axis, keepdims=keepdims)
        return found if initial is None else of_two(initial, found)

    @modelled(skipping)
    def skipping_nans(
        a: Any,
        /,
        axis: Any = None,
        *,
        keepdims: bool = False,
        initial: Any = None,
        where: Any = True,
    ) -> Any:
        return of_some(a, axis, keepdims=keepdims, initial=initial, where=(a == a) & where)


_extreme([np.max, np.amax], np.maximum, np.nanmax)
_extreme([np.min, np.amin], np.minimum, np.nanmin)


@modelled(np.ptp)
def _ptp(a: Any, /, axis: Any = None, *, keepdims: bool = False) -> Any:
    return np.max(a, axis, keepdims=keepdims) - np.min(a, axis, keepdims=keepdims)


constant(*named(np, "all any argmax argmin count_nonzero nanargmax nanargmin"))
all_plain(named(np, "allclose array_equal array_equiv"))
