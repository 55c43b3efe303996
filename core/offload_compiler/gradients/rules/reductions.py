"""Sums, means and extremes."""

from typing import Any

import numpy as np

from offload_compiler.gradients.primitives import Wanted
from offload_compiler.gradients.rules.algebra import (
    as_rows,
    axes_of,
    count_along,
    one_hot,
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
    """A mask, which is true once in each stretch that is reduced."""
    if not shape_of(a):
        return np.True_
    rows, axes = as_rows(a, axis), sorted(axes_of(a, axis))
    hits = one_hot(np.argmax(rows, -1) if is_greatest else np.argmin(rows, -1), rows.shape[-1])
    order = [n for n in range(a.ndim) if n not in axes] + axes
    return hits.reshape([a.shape[n] for n in order]).transpose(np.argsort(order).tolist())


constant(_first_extremes)


def _extreme(functions: list[Function], of_two: np.ufunc, skipping: Function) -> None:
    is_greatest = of_two is np.maximum
    worst = -np.inf if is_greatest else np.inf

    def jvp(tangents: Any, result: Any, a: Any, axis: Any = None, *, keepdims: bool = False) -> Any:
        chosen = np.where(_first_extremes(a, axis, is_greatest), tangents[0], 0)
        return np.sum(chosen, axis, keepdims=keepdims)

    @primitive(*functions, needs=[0], jvp=jvp)
    def vjp(
        g: Any, wanted: Wanted, result: Any, a: Any, /, axis: Any = None, *, keepdims: bool = False
    ) -> Any:
        return (np.where(_first_extremes(a, axis, is_greatest), unreduced(g, a, axis), 0),)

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
