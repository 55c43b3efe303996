"""Views, changes of shape, and joining."""

import math
from typing import Any

import numpy as np
from numpy.lib import stride_tricks

from offload.runtime.array import Array
from offload_compiler.gradients.primitives import NoRule, Rule, Wanted
from offload_compiler.gradients.rules.algebra import (
    along,
    as_array,
    beside,
    is_complex,
    shape_of,
    zeros,
)
from offload_compiler.gradients.rules.declaring import (
    LINEAR,
    Function,
    composite,
    define,
    method,
    modelled,
    named,
    plain,
    primitive,
    procedure,
)
from offload_compiler.gradients.rules.operands import (
    ARRAYS,
    holds_active,
    of_numbers,
    operands,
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

# Views need no rule, once a list or a number has become an array.


def _viewing(function: Function, count: int | None, viewed: tuple[type, ...] = ARRAYS) -> None:
    def handle(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
        if not args or holds_active(level, (kwargs, args[len(args[:count]) :])):
            raise NoRule(f"{name_of(function)} has no gradient so", "pass its array by position")
        arrays = [
            v if type(v) in viewed else handler_of(np.asarray)(level, site, (v,), {})
            for v in operands(level, site, args[:count])
        ]
        if (leader := next((v for v in arrays if type(v) is Array), None)) is not None:
            arrays = [site.follow(beside, (array, leader), {}) for array in arrays]
        result = function(*arrays, *args[len(arrays) :], **kwargs)
        views = result if isinstance(result, list | tuple) else [result]
        for array, view in zip(arrays * len(views), views, strict=False):
            if view.size and level.is_active(array) and not level.is_active(view):
                raise NoRule(
                    f"{name_of(function)} copies this array out of the gradient's sight",
                    "convert it with np.asarray() first",
                )
        return result

    register(function, handle)


for _function in (
    *named(
        np,
        """array_split broadcast_to diagonal dsplit expand_dims fliplr flipud hsplit
        matrix_transpose moveaxis rollaxis rot90 split squeeze swapaxes transpose vsplit""",
    ),
    *named(np.linalg, "diagonal matrix_transpose"),
    method("transpose"),
):
    _viewing(_function, 1)
for _function in (stride_tricks.as_strided, stride_tricks.sliding_window_view):
    _viewing(_function, 1, (np.ndarray,))
for _function in named(np, "atleast_1d atleast_2d atleast_3d broadcast_arrays"):
    _viewing(_function, None)


@composite(np.unstack)
def _unstack(x: Any, /, *, axis: int = 0) -> Any:
    return tuple(np.moveaxis(x, axis, 0))


def _view(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
    array, view = args[0], method("view")(*args, **kwargs)
    if level.is_active(array) and (type(view) not in ARRAYS or _unit(view) != _unit(array)):
        raise site.error(
            f"view() reads the bits of {array.dtype} values that have a gradient as {view.dtype}",
            "convert with .astype(), or view ol.stop_gradient(array)",
        )
    return view


def _unit(array: Any) -> frozenset[Any]:
    dtype = array.dtype.base
    if dtype.names:
        return frozenset().union(*(_unit(array[name]) for name in dtype.names))
    return frozenset([np.finfo(dtype).dtype if dtype.kind == "c" else dtype])


def _resize(level: Level, site: Caller, args: Args, kwargs: Keywords) -> None:
    array, *shape = args
    keeps_size = not shape or np.prod(shape) == array.size
    if not keeps_size and (kwargs.get("refcheck", True) or level.follows(array)):
        raise site.error(
            "under a gradient, an array cannot change its size in place",
            "make a new one, with np.pad(), np.resize() or a slice",
        )
    array.resize(*shape, **kwargs)
    level.forget(array)


register(method("view"), _view)
register(method("resize"), _resize)


@plain
def _order_of(a: Any, order: str) -> str:
    """The order must not depend on a cotangent's layout, which is its own."""
    if order in ("C", "F"):
        return order
    strides = getattr(a, "strides", ())
    axes = [(step, n) for n, step in zip(shape_of(a), strides, strict=True) if n > 1]
    steps = [step for step, _ in axes]
    if order == "A":
        dense = [a.dtype.itemsize * math.prod(n for _, n in axes[:k]) for k in range(len(axes))]
        return "F" if steps == dense else "C"
    if order == "K" and min(steps, default=1) > 0 and sorted(steps) in (steps, steps[::-1]):
        return "C" if sorted(steps) == steps[::-1] else "F"
    raise NoRule(f"order={order!r} has no gradient for this layout", "give 'C' or 'F'")


def _reshaped(a: Any, shape: Any, order: Any, copy: Any) -> Any:
    return np.reshape(a, shape, order=order, copy=copy)


def _flat(a: Any, order: Any) -> Any:
    return np.ravel(a, order)


@primitive(
    _reshaped, needs=(), jvp=lambda t, y, a, shape, order, copy: _reshaped(t[0], shape, order, None)
)
def _of_reshaped(
    g: Any, wanted: Wanted, y: Any, a: Any, /, shape: Any, order: Any, copy: Any
) -> Any:
    return (np.reshape(g, shape_of(a), order=order),)


@primitive(_flat, needs=(), jvp=LINEAR)
def _of_flat(g: Any, wanted: Wanted, result: Any, a: Any, /, order: Any) -> Any:
    return (np.reshape(g, shape_of(a), order=order),)


def _surely_viewing(function: Function) -> None:
    """The usual call, which costs no more than it does with no gradient."""

    def handle(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
        is_dense = bool(args) and type(args[0]) is np.ndarray and args[0].flags.c_contiguous
        if kwargs or not is_dense or str in map(type, args):
            raise NoRule("it may copy", "")
        return function(*args)

    register(function, handle)


for _function in (np.reshape, method("reshape"), np.ravel):
    _surely_viewing(_function)


@procedure(np.reshape)
def _reshape(a: Any, /, shape: Any, order: str = "C", *, copy: Any = None) -> Any:
    return _reshaped(a, shape, _order_of(a, order), copy)


@procedure(method("reshape"))
def _reshape_method(a: Any, /, *shape: Any, order: str = "C", copy: Any = None) -> Any:
    return _reshaped(a, shape[0] if len(shape) == 1 else shape, _order_of(a, order), copy)


@procedure(np.ravel)
def _ravel(a: Any, /, order: str = "C") -> Any:
    return _flat(a, _order_of(a, order))


@procedure(method("flatten"))
def _flatten(a: Any, /, order: str = "C") -> Any:
    return _reshaped(a, -1, _order_of(a, order), True)


# Joining


def _joining(function: Function, vjp: Function) -> None:
    def run(*arrays: Any, **options: Any) -> Any:
        return function(arrays, **options)

    def jvp(tangents: Any, result: Any, *arrays: Any, axis: Any = 0, **options: Any) -> Any:
        pairs = zip(tangents, arrays, strict=True)
        return function([zeros(shape_of(a), result) if t is None else t for t, a in pairs], axis)

    rule = Rule(run, vjp, jvp, ())

    def handle(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
        if not args and "arrays" in kwargs:
            kwargs = dict(kwargs)
            args = (kwargs.pop("arrays"),)
        if len(args) not in (1, 2) or not isinstance(args[0], (list, tuple, *ARRAYS)):
            raise NoRule(f"{name_of(function)} has no gradient so", "give it a list, by position")
        arrays = args[0] if isinstance(args[0], list | tuple) else site.follow(_rows, args[:1], {})
        options = {"axis": args[1], **kwargs} if len(args) == 2 else kwargs
        return of_numbers(level.apply(rule, operands(level, site, arrays), options, site))

    define(function, handle)


def _rows(array: Any) -> list[Any]:
    return [array[n] for n in range(len(array))]


def _of_concatenate(
    g: Any, wanted: Wanted, result: Any, *arrays: Any, axis: Any = 0, **_: Any
) -> Any:
    parts, start = [], 0
    for array, is_wanted in zip(arrays, wanted, strict=True):
        shape = shape_of(array)
        end = start + (math.prod(shape) if axis is None else shape[axis])
        parts.append(g[along(axis or 0, slice(start, end))].reshape(shape) if is_wanted else None)
        start = end
    return tuple(parts)


def _of_stack(g: Any, wanted: Wanted, result: Any, *arrays: Any, axis: int = 0, **_: Any) -> Any:
    return tuple([g[along(axis, n)] if is_wanted else None for n, is_wanted in enumerate(wanted)])


_joining(np.concatenate, _of_concatenate)
_joining(np.stack, _of_stack)


@composite(np.hstack)
def _hstack(tup: Any, *, dtype: Any = None) -> Any:
    arrays = [np.atleast_1d(each) for each in tup]
    return np.concatenate(arrays, int(arrays[0].ndim > 1), dtype=dtype)


@composite(np.vstack)
def _vstack(tup: Any, *, dtype: Any = None) -> Any:
    return np.concatenate([np.atleast_2d(each) for each in tup], dtype=dtype)


@composite(np.dstack)
def _dstack(tup: Any) -> Any:
    return np.concatenate([np.atleast_3d(each) for each in tup], 2)


@composite(np.column_stack)
def _column_stack(tup: Any) -> Any:
    arrays = [np.atleast_1d(each) for each in tup]
    return np.concatenate([each[:, None] if each.ndim == 1 else each for each in arrays], 1)


@composite(np.append)
def _append(arr: Any, values: Any, /, axis: Any = None) -> Any:
    return np.concatenate([as_array(arr), as_array(values)], axis)


@modelled(np.block)
def _block(arrays: Any) -> Any:
    def joined(nested: Any) -> tuple[Any, int]:
        if not isinstance(nested, list):
            return as_array(nested), 0
        parts = [joined(item) for item in nested]
        depth = parts[0][1] + 1
        rank = max(depth, *[part.ndim for part, _ in parts])
        raised = [part.reshape((1,) * (rank - part.ndim) + part.shape) for part, _ in parts]
        return np.concatenate(raised, -depth), depth

    return joined(arrays)[0]


@composite(np.meshgrid)
def _meshgrid(*xi: Any, copy: bool = True, sparse: bool = False, indexing: str = "xy") -> Any:
    axes = list(range(len(xi)))
    if indexing != "ij" and len(xi) > 1:
        axes[:2] = {"xy": (1, 0)}[indexing]
    lines = [
        np.reshape(x, [-1 if n == axis else 1 for n in range(len(xi))])
        for x, axis in zip(xi, axes, strict=True)
    ]
    grids = lines if sparse else np.broadcast_arrays(*lines)
    return tuple([grid.copy() if copy else grid for grid in grids])


@primitive(np.roll, needs=(), jvp=LINEAR)
def _of_roll(g: Any, wanted: Wanted, result: Any, a: Any, /, shift: Any, axis: Any = None) -> Any:
    return (np.roll(g, np.negative(np.asarray(shift, np.intp)).tolist(), axis),)


@primitive(np.flip, needs=(), jvp=LINEAR)
def _of_flip(g: Any, wanted: Wanted, result: Any, m: Any, /, axis: Any = None) -> Any:
    return (np.flip(g, axis),)


@primitive(np.tril, needs=(), jvp=LINEAR)
def _of_tril(g: Any, wanted: Wanted, result: Any, m: Any, /, k: int = 0) -> Any:
    return (np.tril(g, k),)


@primitive(np.triu, needs=(), jvp=LINEAR)
def _of_triu(g: Any, wanted: Wanted, result: Any, m: Any, /, k: int = 0) -> Any:
    return (np.triu(g, k),)


def _range_of(part: slice) -> Any:
    """An imaginary step is a count of samples."""
    start, step = 0 if part.start is None else part.start, 1 if part.step is None else part.step
    if is_complex(step):
        return np.linspace(start, part.stop, int(abs(step)))
    return np.arange(start, part.stop, step)


def _bracketed(joiner: Any, function: Function) -> None:
    """As `np.r_[a, b]` and `np.mgrid[a:b, c:d]`."""

    def index(key: Any) -> Any:
        return joiner[key]

    @modelled(index)
    def model(key: Any) -> Any:
        parts = key if isinstance(key, tuple) else (key,)
        if any(isinstance(part, str) for part in parts):
            raise NoRule("np.r_ and np.c_ have no gradient with text", "use np.concatenate")
        found = function([_range_of(part) if isinstance(part, slice) else part for part in parts])
        return found[0] if joiner in (np.mgrid, np.ogrid) and parts is not key else found

    def handle(level: Level, site: Caller, args: Args, kwargs: Keywords) -> Any:
        return handler_of(index)(level, site, args[1:], kwargs)

    METHODS[type(joiner)] = {"__getitem__": handle}


_bracketed(np.r_, lambda parts: np.concatenate([np.atleast_1d(part) for part in parts]))
_bracketed(np.c_, np.column_stack)
_bracketed(np.mgrid, lambda lines: np.stack(np.meshgrid(*lines, indexing="ij")))
_bracketed(np.ogrid, lambda lines: np.meshgrid(*lines, indexing="ij", sparse=True))
