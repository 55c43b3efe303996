"""Products of matrices and vectors."""

import math
from typing import Any

import numpy as np
from numpy.lib.array_utils import normalize_axis_index, normalize_axis_tuple

from offload.errors import LaunchError
from offload_compiler.algorithms.arrays.registry import delivered, implements, new_array, numbers
from offload_compiler.algorithms.operands import Job
from offload_compiler.api.intrinsics import barrier, global_id, local_id, shared
from offload_compiler.api.kernel import kernel

_TILE = 16


@kernel(checked=False, overflow="wrap")
def matmul(a: Any, b: Any, out: Any) -> None:
    """A group for each tile of the result. Adding tile by tile also keeps long sums accurate."""
    stack, i, j, row, column = global_id(0), global_id(1), global_id(2), local_id(1), local_id(2)
    kind = out.dtype.type
    left, right, total = shared((_TILE, _TILE), kind), shared((_TILE, _TILE), kind), kind(0)
    for first in range(0, a.shape[2], _TILE):
        is_in_a = i < a.shape[1] and first + column < a.shape[2]
        is_in_b = first + row < b.shape[1] and j < b.shape[2]
        left[row, column] = a[stack, i, first + column] if is_in_a else kind(0)
        right[row, column] = b[stack, first + row, j] if is_in_b else kind(0)
        barrier()
        part = kind(0)
        for k in range(_TILE):
            part += left[row, k] * right[k, column]
        total += part
        barrier()
    if i < out.shape[1] and j < out.shape[2]:
        out[stack, i, j] = total


def _in_one_type(job: Job, a: Any, b: Any) -> tuple[Any, Any, np.dtype[Any]]:
    """In the type that their products are added in, which is the result's unless that is short."""
    a, b = numbers(job, a), numbers(job, b)
    dtype = np.result_type(a, b)
    working = {"e": np.float32, "?": np.int32}.get(dtype.char, dtype)
    return a.astype(working, copy=False), b.astype(working, copy=False), dtype


def _sum_of_products(a: Any, b: Any, axis: int) -> Any:
    return (a * b).sum(axis, a.dtype)


def _of_stacks(job: Job, a: Any, b: Any) -> Any:
    stacks = np.broadcast_shapes(a.shape[:-2], b.shape[:-2])
    (rows, depth), columns = a.shape[-2:], b.shape[-1]
    if not (depth and math.prod(shape := (*stacks, rows, columns))):
        return new_array(job, (*stacks, rows, columns), a.dtype, 0)
    if columns == 1:  # tiles would be nearly empty, and too few to fill the device
        return _sum_of_products(a, b.mT, -1)[..., None]
    if rows == 1:
        return _sum_of_products(a.mT, b, -2)[..., None, :]
    out = job.device.empty((math.prod(stacks), rows, columns), a.dtype)
    a, b = (np.broadcast_to(x, stacks + x.shape[-2:]).reshape(-1, *x.shape[-2:]) for x in (a, b))
    matmul.over(out.shape, group=(1, _TILE, _TILE), on=job.place)(a, b, out)
    return out.reshape(shape)


def _check_depths(name: str, a: Any, b: Any, first: Any, second: Any) -> None:
    if first != second:
        raise LaunchError(
            f"{name}: the shapes {a.shape} and {b.shape} are not aligned: {first} is not {second}"
        )


@implements(np.matmul)
def _matmul(job: Job, x1: Any, x2: Any, /, *, out: Any = None) -> Any:
    a, b, dtype = _in_one_type(job, x1, x2)
    if not (a.ndim and b.ndim):
        raise LaunchError("matmul: an operand has no axes; multiply by a number with *")
    left, right = a[None] if a.ndim == 1 else a, b[:, None] if b.ndim == 1 else b
    _check_depths("matmul", a, b, left.shape[-1], right.shape[-2])
    product = _of_stacks(job, left, right).astype(dtype, copy=False)
    kept = (0 if vector.ndim == 1 else slice(None) for vector in (a, b))
    return delivered(job, product[(..., *kept)], out)


@implements(np.tensordot)
def _tensordot(job: Job, a: Any, b: Any, axes: Any = 2) -> Any:
    a, b = numbers(job, a), numbers(job, b)
    ours, theirs = (range(-axes, 0), range(axes)) if isinstance(axes, int | np.integer) else axes
    ours, theirs = normalize_axis_tuple(ours, a.ndim), normalize_axis_tuple(theirs, b.ndim)
    summed = [a.shape[axis] for axis in ours]
    _check_depths("tensordot", a, b, summed, [b.shape[axis] for axis in theirs])
    left = np.moveaxis(a, ours, range(a.ndim - len(ours), a.ndim))
    right = np.moveaxis(b, theirs, range(len(theirs)))
    rows, columns = left.shape[: a.ndim - len(ours)], right.shape[len(theirs) :]
    left = left.reshape(math.prod(rows), math.prod(summed))
    right = right.reshape(math.prod(summed), math.prod(columns))
    return _matmul(job, left, right).reshape(rows + columns)


@implements(np.dot)
def _dot(job: Job, a: Any, b: Any, out: Any = None) -> Any:
    a, b = numbers(job, a), numbers(job, b)
    product = _tensordot(job, a, b, (-1, max(b.ndim - 2, 0))) if a.ndim and b.ndim else a * b
    return delivered(job, product, out, "no")


@implements(np.inner)
def _inner(job: Job, a: Any, b: Any, /) -> Any:
    a, b = numbers(job, a), numbers(job, b)
    return _tensordot(job, a, b, (-1, -1)) if a.ndim and b.ndim else a * b


@implements(np.vecdot)
def _vecdot(job: Job, x1: Any, x2: Any, /, *, axis: int = -1) -> Any:
    a, b, dtype = _in_one_type(job, x1, x2)
    a, b = (np.moveaxis(x, normalize_axis_index(axis, x.ndim), -1) for x in (a, b))
    _check_depths("vecdot", a, b, a.shape[-1], b.shape[-1])
    return _sum_of_products(a.conj() if dtype.kind == "c" else a, b, -1).astype(dtype, copy=False)


@implements(np.vdot)
def _vdot(job: Job, a: Any, b: Any, /) -> Any:
    return _vecdot(job, numbers(job, a).reshape(-1), numbers(job, b).reshape(-1))


@implements(np.outer)
def _outer(job: Job, a: Any, b: Any) -> Any:
    return numbers(job, a).reshape(-1, 1) * numbers(job, b).reshape(-1)


@implements(np.trace)
def _trace(job: Job, a: Any, offset: int = 0, axis1: int = 0, axis2: int = 1) -> Any:
    return numbers(job, a).diagonal(offset, axis1, axis2).sum(-1)
