"""Sorts and partitions. Equal elements keep their order."""

from typing import Any

import numpy as np

from offload_compiler.gradients.primitives import Wanted
from offload_compiler.gradients.rules.algebra import shape_of
from offload_compiler.gradients.rules.declaring import (
    constant,
    method,
    modelled,
    named,
    primitive,
    procedure,
)


def stable_order(a: Any, axis: Any, fields: Any = None) -> Any:
    """NumPy's other sort is several times faster, and as good if no elements are equal."""
    if a.dtype.names:
        return np.argsort(a, axis, order=fields, stable=True)
    if type(a) is np.ndarray:
        order = np.argsort(a, axis)
        ordered = np.moveaxis(np.take_along_axis(a, order, axis), axis or 0, 0)
        if np.all(ordered[:-1] < ordered[1:]):
            return order
    return np.argsort(a, axis, stable=True)


def _ranks(a: Any, axis: Any, fields: Any) -> Any:
    order, axis = stable_order(a, axis, fields), axis or 0
    if type(order) is not np.ndarray:
        return np.argsort(order, axis)
    ranks = np.empty_like(order)
    np.put_along_axis(ranks, order, np.indices(order.shape, sparse=True)[axis], axis)
    return ranks


constant(stable_order, _ranks, *named(np, "argpartition argsort lexsort searchsorted"))


def _sorted_tangent(
    tangents: Any,
    result: Any,
    a: Any,
    axis: Any = -1,
    kind: Any = None,
    order: Any = None,
    **_: Any,
) -> Any:
    return np.take_along_axis(tangents[0], stable_order(a, axis, order), axis)


@primitive(np.sort, needs=[0], jvp=_sorted_tangent)
def _of_sort(
    g: Any,
    wanted: Wanted,
    result: Any,
    a: Any,
    /,
    axis: Any = -1,
    kind: Any = None,
    order: Any = None,
    *,
    stable: Any = None,
) -> Any:
    return (np.take_along_axis(g, _ranks(a, axis, order), axis).reshape(shape_of(a)),)


@primitive(np.partition)
def _of_partition(
    g: Any, wanted: Wanted, result: Any, a: Any, /, kth: Any, axis: Any = -1, kind: Any = None
) -> Any:
    """`argpartition` may arrange the elements otherwise, so they are matched by their ranks."""
    in_order = np.take_along_axis(g, stable_order(result, axis), axis)
    return _of_sort(in_order, wanted, result, a, axis)


@modelled(np.sort_complex)
def _sort_complex(a: Any, /) -> Any:
    return np.sort(a)


@procedure(method("sort"))
def _sort_in_place(
    a: Any, /, axis: int = -1, kind: Any = None, order: Any = None, *, stable: Any = None
) -> None:
    fields = {} if order is None else {"order": order}
    a[...] = np.sort(a, axis, kind, stable=stable, **fields)


@procedure(method("partition"))
def _partition_in_place(a: Any, /, kth: Any, axis: int = -1) -> None:
    a[...] = np.partition(a, kth, axis)


def _first_of_each(a: Any, axis: Any) -> Any:
    return np.unique(a, return_index=True, axis=axis)[1]


constant(_first_of_each)


@modelled(np.unique)
def _unique(
    ar: Any,
    /,
    return_index: bool = False,
    return_inverse: bool = False,
    return_counts: bool = False,
    axis: Any = None,
) -> Any:
    others = [None] * (bool(return_index) + bool(return_inverse) + bool(return_counts))
    return np.take(ar, _first_of_each(ar, axis), axis), *others
