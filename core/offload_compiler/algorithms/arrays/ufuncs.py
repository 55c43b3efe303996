"""Whatever goes element by element: ufuncs, `where` and assignment."""

import warnings
from collections.abc import Sequence
from typing import Any

import numpy as np

from offload.errors import LaunchError
from offload.runtime.array import Array
from offload.runtime.elements import check_writable
from offload.runtime.host_arrays import check_meaning
from offload.runtime.platform import adopt
from offload_compiler.algorithms import strided, views
from offload_compiler.algorithms.arrays.registry import (
    NoKernel,
    check_out,
    implements,
    need_numbers,
    new_array,
    numbers,
    resident,
)
from offload_compiler.algorithms.elementwise import loops
from offload_compiler.algorithms.elementwise.expressions import (
    POWERS,
    WEAK,
    Element,
    converter,
    element_function,
    has_element_function,
    loop_of,
)
from offload_compiler.algorithms.operands import Job

_SCALARS = (*WEAK, np.generic)
_COMPARISONS = (np.equal, np.not_equal, np.less, np.less_equal, np.greater, np.greater_equal)


def map_into(job: Job, function: Element, out: Array, operands: Sequence[Any]) -> Any:
    """The operands are NumPy's scalars, and arrays within reach that broadcast to `out`."""
    if out.size:
        inputs = [loops.apart(job, operand, out) for operand in operands]
        cores = [None if isinstance(each, np.generic) else 0 for each in (*inputs, out)]
        with job.on_a_queue(inputs, out):
            loops.launch(job, function, "default", out.shape, [*inputs, out], cores, 0, False)
    return out


def _operand(job: Job, value: Any) -> Any:
    if type(value) in WEAK:
        return value
    if isinstance(value, _SCALARS):
        return np.asarray(value)[()]
    if type(value) is np.ndarray and job.is_direct and value.dtype.isnative:
        return value
    return resident(job, value)


def _kinds(operands: Sequence[Any]) -> tuple[Any, ...]:
    kinds = tuple([type(each) if type(each) in WEAK else each.dtype for each in operands])
    need_numbers(*map(np.dtype, kinds))
    return kinds


def _shape_of(operands: Sequence[Any]) -> tuple[int, ...]:
    shapes = {getattr(each, "shape", ()) for each in operands} - {()}
    return np.broadcast_shapes(*shapes) if len(shapes) != 1 else shapes.pop()


def _allocate(job: Job, operands: Sequence[Any], shape: tuple[int, ...], dtype: Any) -> Array:
    """With its axes in the order of the operands' memory, if they agree, as NumPy does."""
    full = [each for each in operands if getattr(each, "shape", ()) == shape]
    orders = {tuple(views.axes_by_stride(each)) for each in full} if len(shape) > 1 else ()
    if len(orders) != 1:
        return job.device.empty(shape, dtype)
    (order,) = orders
    dense = job.device.empty([shape[axis] for axis in order], dtype)
    return views.transpose(dense, [order.index(axis) for axis in range(len(shape))])  # type: ignore[no-any-return]


def _apply(job: Job, operation: Any, operands: Sequence[Any], loop: Any, out: Any) -> Any:
    if out is None:
        out = _allocate(job, operands, _shape_of(operands), loop[-1])
    # Scalars are converted here, so that their own types take no more kernels.
    inputs = [
        wanted.type(each) if isinstance(each, _SCALARS) else each
        for each, wanted in zip(operands, loop, strict=False)
    ]
    function = element_function(operation, tuple([x.dtype for x in inputs]), loop, out.dtype)
    return map_into(job, function, out, inputs)


@implements(np.ufunc, beats_numpy=True)
def _ufunc(
    job: Job,
    ufunc: Any,
    *args: Any,
    out: Any = None,
    where: Any = True,
    dtype: Any = None,
    casting: Any = "same_kind",
) -> Any:
    is_numpy_as_fast = job.is_direct and job.threads == 1  # and it needs no compilation
    if ufunc.nout != 1 or ufunc.signature or is_numpy_as_fast:
        raise NoKernel
    operands, (out,) = [_operand(job, value) for value in args], out or (None,)
    kinds, mask = _kinds(operands), None if where is True else _mask(job, where)
    if out is not None:
        check_out(out, np.broadcast_shapes(_shape_of([*operands, mask]), out.shape), job)
        check_writable(out)
        need_numbers(out.dtype)
    signature = (None,) * ufunc.nin + (None if dtype is None else np.dtype(dtype),)
    stored = None if out is None else out.dtype
    loop = ufunc.resolve_dtypes((*kinds, stored), signature=signature, casting=casting)
    if mask is not None:
        result = _ufunc(job, ufunc, *operands, dtype=dtype, casting=casting)
        if out is None:  # NumPy leaves the other elements unset
            return new_array(job, _shape_of([result, mask]), result.dtype, result)
        return assign_where(job, out, mask, result)
    if ufunc in _COMPARISONS and (known := _compare_beyond_range(ufunc, operands)) is not None:
        out = job.device.empty(_shape_of(operands), bool) if out is None else out
        return assign(job, out, known)
    need_numbers(*loop)
    if not has_element_function(ufunc, loop):
        raise NoKernel
    exponent = operands[1] if ufunc is np.power and isinstance(operands[1], _SCALARS) else None
    if exponent in POWERS and (loop[0].kind == "f" or exponent == 2):
        return _apply(job, POWERS[exponent], operands[:1], loop[1:], out)
    return _apply(job, ufunc, operands, loop, out)


def _compare_beyond_range(ufunc: Any, operands: Sequence[Any]) -> Any:
    """A Python int that an array's type cannot hold compares alike with all its elements."""
    for number, array in (operands, operands[::-1]):
        are_integers = type(number) is int and type(array) not in WEAK and array.dtype.kind in "iu"
        if are_integers and not np.iinfo(array.dtype).min <= number <= np.iinfo(array.dtype).max:
            return ufunc(*(array.dtype.type(0) if each is array else each for each in operands))
    return None


def _mask(job: Job, where: Any) -> Any:
    if (mask := resident(job, where)).dtype.kind != "b":
        raise LaunchError(f"where= takes an array of bool, not one of {mask.dtype}")
    return mask


@implements(np.ufunc.outer, beats_numpy=True)
def _outer(job: Job, ufunc: Any, a: Any, b: Any, /) -> Any:
    a, b = numbers(job, a), numbers(job, b)
    return ufunc(a[(..., *[None] * b.ndim)], b)


@implements(np.divmod, beats_numpy=True)
def _divmod(job: Job, x: Any, y: Any, /) -> Any:
    return np.floor_divide(x, y), np.remainder(x, y)


@implements(np.where, beats_numpy=True)
def _where(job: Job, condition: Any, *choices: Any) -> Any:
    if not choices:
        return np.nonzero(condition)
    if len(choices) != 2:
        raise LaunchError("either both or neither of x and y should be given")
    operands = [_operand(job, value) for value in (condition, *choices)]
    loop = loop_of(np.where, _kinds(operands))
    for place in (1, 2):
        if type(operands[place]) is int:  # NumPy has a rule of its own for one that does not fit
            operands[place] = np.where(True, operands[place], loop[-1].type(0))[()]
    return _apply(job, np.where, operands, loop, None)


@implements(np.clip, beats_numpy=True)
def _clip(
    job: Job, a: Any, a_min: Any = None, a_max: Any = None, out: Any = None, **bounds: Any
) -> Any:
    if not bounds.keys() <= {"min", "max"}:
        raise NoKernel
    a, low, high = numbers(job, a), bounds.get("min", a_min), bounds.get("max", a_max)
    if a.dtype.kind in "iu":
        low = None if type(low) is int and low <= np.iinfo(a.dtype).min else low
        high = None if type(high) is int and high >= np.iinfo(a.dtype).max else high
    if low is None:
        return np.positive(a, out=out) if high is None else np.minimum(a, high, out=out)
    if high is None:
        return np.maximum(a, low, out=out)
    operands = [a, _operand(job, low), _operand(job, high)]
    if (loop := loop_of(np.clip, _kinds(operands)))[-1].kind == "c":
        raise NoKernel
    if out is not None:
        return np.minimum(np.maximum(a, low, dtype=loop[-1]), high, out=out)
    return _apply(job, np.clip, operands, loop, None)


@implements(np.round, np.around, beats_numpy=True)
def _round(job: Job, a: Any, decimals: int = 0) -> Any:
    a = numbers(job, a)
    if a.dtype.kind in "iu" and decimals >= 0:
        return a.copy()
    if decimals == 0:
        return np.rint(a)
    if a.dtype.kind != "f":
        raise NoKernel
    scale = 10.0 ** abs(decimals)
    return np.rint(a * scale) / scale if decimals > 0 else np.rint(a / scale) * scale


@implements(np.isclose)
def _isclose(
    job: Job, a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> Any:
    a, b = (x if type(x) in WEAK else numbers(job, x) for x in (a, b))
    b = b.astype(np.result_type(b, 1.0), copy=False) if isinstance(b, Array) else b * 1.0
    is_close = (abs(a - b) <= atol + rtol * abs(b)) & np.isfinite(b) | (a == b)
    return is_close | np.isnan(a) & np.isnan(b) if equal_nan else is_close


@implements(np.allclose)
def _allclose(
    job: Job, a: Any, b: Any, rtol: Any = 1e-5, atol: Any = 1e-8, equal_nan: bool = False
) -> bool:
    return bool(_isclose(job, a, b, rtol, atol, equal_nan).all())


@implements(np.array_equal)
def _array_equal(job: Job, a1: Any, a2: Any) -> bool:
    a1, a2 = numbers(job, a1), numbers(job, a2)
    return a1.shape == a2.shape and bool((a1 == a2).all())


def assigned(job: Job, value: Any, dtype: np.dtype[Any]) -> Any:
    """What an assignment stores: an Array of any dtype, or a NumPy array of one element."""
    if isinstance(value, _SCALARS):
        (element := np.empty((), dtype))[()] = value
        return element
    if adopt(value) is None:
        check_meaning(value)
        value = np.array(value, dtype)
        return job.device.array(value) if value.ndim else value
    return resident(job, value)


def fitted(source: Any, shape: tuple[int, ...]) -> Any:
    """Broadcast as an assignment does, which also drops leading axes of one element."""
    own, spare = source.shape, max(source.ndim - len(shape), 0)
    pairs = zip(own[::-1], shape[::-1], strict=False)
    if own[:spare] != (1,) * spare or any(given not in (1, wanted) for given, wanted in pairs):
        raise LaunchError(f"could not broadcast input array from shape {own} into shape {shape}")
    source = views.restride(source, own[spare:], source.strides[spare:])
    return views.restride(source, shape, tuple(loops.broadcast_strides(source, 0, shape)))


def assign(job: Job, target: Array, value: Any) -> Any:
    check_writable(target)
    source = assigned(job, value, target.dtype)
    if isinstance(source, np.ndarray):
        if target.size:
            strided.fill(target, source, job.place)
        return target
    wide = fitted(source, target.shape)
    if source.dtype != target.dtype:
        need_numbers(source.dtype, target.dtype)
        if source.dtype.kind == "c" and target.dtype.kind in "iuf":
            lost = "Casting complex values to real discards the imaginary part"
            warnings.warn(lost, np.exceptions.ComplexWarning, stacklevel=6)
        return map_into(job, converter(source.dtype, target.dtype), target, [wide])
    if target.size and not views.is_same(wide, target):
        if views.may_overlap(source, target):
            wide = fitted(source.copy(), target.shape)
        strided.copy_within(target, wide, job.place)
    return target


def assign_where(job: Job, target: Array, mask: Any, value: Any) -> Any:
    """Where the mask, which broadcasts, is true. No size depends on it, so a graph can hold it."""
    check_writable(target)
    need_numbers(target.dtype)
    source = assigned(job, value, target.dtype)
    source = source[()] if isinstance(source, np.ndarray) else fitted(source, target.shape)
    need_numbers(source.dtype)
    loop = (np.dtype(bool), *[target.dtype] * 3)
    return _apply(job, np.where, [fitted(mask, target.shape), source, target], loop, target)


@implements(np.copyto)
def _copyto(job: Job, dst: Any, src: Any, casting: Any = "same_kind", where: Any = True) -> None:
    check_out(dst, dst.shape, job)
    if type(src) in WEAK:
        np.copyto(element := np.empty((), dst.dtype), src, casting)
        src = element[()]
    elif not np.can_cast((src := resident(job, src)).dtype, dst.dtype, casting):
        raise LaunchError(f"cannot cast {src.dtype} to {dst.dtype} by the rule {casting!r}")
    if where is True:
        assign(job, dst, src)
    else:
        assign_where(job, dst, _mask(job, where), src)
