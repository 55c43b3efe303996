"""Running sums and products, and the methods of ufuncs.

Any associative function is modelled by a tree of its own calls. That never divides, so a product
is right at zeros.
"""

from typing import Any

import numpy as np

from offload_compiler.gradients.primitives import NoRule, Wanted
from offload_compiler.gradients.rules.algebra import (
    along,
    as_array,
    as_reduced,
    as_rows,
    axes_of,
    shape_of,
)
from offload_compiler.gradients.rules.declaring import (
    LINEAR,
    Function,
    composite,
    modelled,
    named,
    primitive,
)

_ASSOCIATIVE = named(np, "add multiply maximum minimum fmax fmin hypot logaddexp logaddexp2")


def scanned(op: Function, a: Any, starts: Any = None) -> Any:
    """Along the last axis. Where the mask `starts` is true, it begins anew."""
    count = a.shape[-1]
    if count < 2:
        return a

    def joined(before: Any, key: slice) -> Any:
        both = op(before, a[..., key])
        return both if starts is None else np.where(starts[key], a[..., key], both)

    pairs = joined(a[..., : count - 1 : 2], slice(1, None, 2))
    odd = scanned(op, pairs, None if starts is None else starts[: count - 1 : 2] | starts[1::2])
    result = np.empty_like(a, np.result_type(a, odd))
    result[..., :1] = a[..., :1]
    result[..., 1::2] = odd
    result[..., 2::2] = joined(odd[..., : (count - 1) // 2], slice(2, None, 2))
    return result


def reduced(op: Function, a: Any) -> Any:
    """Along the last axis, which is not empty."""
    while (count := a.shape[-1]) > 1:
        pairs = op(a[..., : count - 1 : 2], a[..., 1::2])
        a = np.concatenate([pairs, a[..., -1:]], -1) if count % 2 else pairs
    return a[..., 0]


def running(op: Function, a: Any, axis: Any) -> Any:
    if axis is None:
        return scanned(op, np.ravel(a))
    return np.moveaxis(scanned(op, np.moveaxis(a, axis, -1)), -1, axis)


@primitive(np.cumsum, needs=(), jvp=LINEAR)
def _of_cumsum(
    g: Any, wanted: Wanted, result: Any, a: Any, /, axis: Any = None, dtype: Any = None
) -> Any:
    backwards = along(axis or 0, slice(None, None, -1))
    return (np.cumsum(g[backwards], axis or 0)[backwards].reshape(shape_of(a)),)


@modelled(np.cumprod)
def _cumprod(a: Any, /, axis: Any = None, dtype: Any = None) -> Any:
    return running(np.multiply, a, axis)


def _cumulative(function: Function, classic: Function, neutral: int) -> None:
    @modelled(function)
    def model(
        x: Any, /, *, axis: Any = None, dtype: Any = None, include_initial: Any = False
    ) -> Any:
        x, axis = np.atleast_1d(x), axis or 0
        first = [np.full_like(x[along(axis, slice(1))], neutral)] if include_initial else []
        return np.concatenate([*first, classic(x, axis)], axis)


_cumulative(np.cumulative_sum, np.cumsum, 0)
_cumulative(np.cumulative_prod, np.cumprod, 1)


@modelled(np.prod)
def _prod(
    a: Any,
    /,
    axis: Any = None,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = 1,
    where: Any = True,
) -> Any:
    a = as_array(a) if where is True else np.where(where, a, 1)
    rows = as_rows(a, axis)
    product = reduced(np.multiply, rows) if rows.shape[-1] else np.ones(rows.shape[:-1])
    return as_reduced(product * initial, a, axis, keepdims)


def _in_order(op: np.ufunc, rows: Any) -> list[Any]:
    found = [rows[..., 0]]
    for n in range(1, rows.shape[-1]):
        found.append(op(found[-1], rows[..., n]))
    return found


_REDUCING: dict[Any, Function] = {
    np.add: np.sum,
    np.multiply: np.prod,
    np.maximum: np.max,
    np.minimum: np.min,
}


@composite(np.ufunc.reduce)
def _usual_reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    *,
    keepdims: bool = False,
    initial: Any = None,
    where: Any = True,
) -> Any:
    if ufunc not in _REDUCING:
        raise NoRule("it has no function of its own", "")
    options = {} if initial is None else {"initial": initial}
    options.update({} if where is True else {"where": where})
    return _REDUCING[ufunc](array, axis, keepdims=keepdims, **options)


@modelled(np.ufunc.reduce)
def _reduce(
    ufunc: np.ufunc,
    array: Any,
    axis: Any = 0,
    dtype: Any = None,
    *,
    keepdims: bool = False,
    initial: Any = None,
) -> Any:
    rows = as_rows(array := as_array(array), axis)
    if initial is not None:
        rows = np.concatenate([np.zeros((*rows.shape[:-1], 1), rows.dtype) + initial, rows], -1)
    found = reduced(ufunc, rows) if ufunc in _ASSOCIATIVE else _in_order(ufunc, rows)[-1]
    return as_reduced(found, array, axis, keepdims)


@modelled(np.ufunc.accumulate)
def _accumulate(ufunc: np.ufunc, array: Any, axis: int = 0, dtype: Any = None) -> Any:
    if ufunc is np.add:
        return np.cumsum(array, axis)
    if ufunc in _ASSOCIATIVE:
        return running(ufunc, as_array(array), axis)
    return np.stack(_in_order(ufunc, np.moveaxis(array, axis, -1)), axis)


@modelled(np.ufunc.reduceat)
def _reduceat(ufunc: np.ufunc, array: Any, indices: Any, axis: int = 0, dtype: Any = None) -> Any:
    if ufunc not in _ASSOCIATIVE:
        raise NoRule(f"{ufunc.__name__}.reduceat() has no gradient", "reduce each slice by itself")
    rows, firsts = np.moveaxis(array, axis, -1), np.asarray(indices)
    lengths = np.maximum(np.diff(firsts, append=rows.shape[-1]), 1)
    ends = np.cumsum(lengths)
    steps = np.arange(ends[-1]) - np.repeat(ends - lengths, lengths)
    found = scanned(ufunc, rows[..., np.repeat(firsts, lengths) + steps], steps == 0)
    return np.moveaxis(found[..., ends - 1], -1, axes_of(rows, axis)[0])


@composite(np.ufunc.outer)
def _outer(ufunc: np.ufunc, a: Any, b: Any) -> Any:
    a, b = as_array(a), as_array(b)
    return ufunc(a.reshape(a.shape + (1,) * b.ndim), b)
