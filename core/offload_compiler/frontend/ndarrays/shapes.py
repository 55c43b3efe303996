"""NumPy's functions that give an array another shape, as a view wherever NumPy gives one."""

import functools
from dataclasses import replace

from offload_compiler import ir
from offload_compiler.frontend import arrays
from offload_compiler.frontend.blame import Misuse
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.merge import choose, is_same
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.ndarrays import flat
from offload_compiler.frontend.ndarrays.axes import listed, one, rank_of, several
from offload_compiler.frontend.ndarrays.memories import in_its_memory
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Axisless,
    Either,
    Jagged,
    Number,
    Refusal,
    Slice,
    Static,
    View,
    as_tuple,
    boolean,
    describe,
    dtype_of,
    integer,
    is_fixed,
    is_none,
    leaves,
    shape_of,
    unusable,
)
from offload_compiler.ir.types import F32

_ZERO, _ONE = integer(0), integer(1)
_WHOLE, _IN_ROWS = Slice(None, None, None), Static("C")
_SCATTERED = "a kernel reshapes only contiguous arrays; call .copy() first"


def extents(frame: Frame, shape: AnyValue) -> list[ir.Value]:
    if shape_of(shape):
        (count,) = nd.sizes_of(frame, shape_of(shape)[:1])
        shape = as_tuple(*(nd.element(frame, shape, [integer(n)]) for n in range(count)))
    try:
        return [arrays.as_index(frame, item, "an extent") for item in listed(frame, shape)]
    except Refusal as refusal:
        raise Misuse(refusal.problem, refusal.cure) from None


def _shape(frame: Frame, a: AnyValue) -> AnyValue:
    if isinstance(a, Jagged):
        raise unusable(a, f"{describe(a)} has no shape")
    return as_tuple(*nd.shape_as_array(frame, a))


def _ndim(frame: Frame, a: AnyValue) -> AnyValue:
    if isinstance(a, Jagged):
        raise unusable(a, f"{describe(a)} has no shape")
    return integer(rank_of(frame, a))


def _size(frame: Frame, a: AnyValue, axis: AnyValue = NONE) -> AnyValue:
    shape = leaves(_shape(frame, a))
    return nd.size(frame, [shape[each] for each in several(frame, axis, len(shape))])


def _may_not_hold(frame: Frame, shape: nd.Indices, size: ir.Value) -> ir.Value:
    """Whether a shape is not one of so many elements. A product that wraps is never right."""
    op = frame.builder.op
    is_wrong = op("ne", size, nd.size(frame, shape))
    for extent in shape:
        is_wrong = op("or", is_wrong, op("lt", extent, _ZERO))
    if len(shape) < 2:
        return is_wrong
    estimate = nd.size(frame, [frame.builder.cast(extent, F32) for extent in shape])
    return op("or", is_wrong, op("gt", estimate, ir.Const(F32, 2.0**63)))


def _reshape(frame: Frame, a: AnyValue, shape: AnyValue) -> AnyValue:
    op, view = frame.builder.op, nd.own_memory(frame, nd.at_least_1d(frame, a))
    wanted, size = extents(frame, shape), nd.size(frame, view.shape)
    free = [
        n for n, extent in enumerate(wanted) if isinstance(extent, ir.Const) and extent.value < 0
    ]
    for axis in free[:1]:
        others = nd.size(frame, [*wanted[:axis], *wanted[axis + 1 :]])
        problem = "the extent -1 cannot be worked out beside one of 0"
        frame.fail_if(op("eq", others, _ZERO), "ValueError", problem)
        wanted[axis] = op("floordiv", size, others)
    is_wrong = _may_not_hold(frame, wanted, size)
    frame.fail_if(is_wrong, "ValueError", "the new shape does not hold the ", size, " elements")
    if not wanted:
        return Axisless(items=(nd.element(frame, view, [_ZERO] * len(view.shape)),))
    if len(view.shape) == 1:
        strides = [op("mul", n, view.strides[0]) for n in nd.dense_strides(frame, wanted, 1)]
        return replace(view, shape=tuple(wanted), strides=tuple(strides))
    frame.fail_if(_is_scattered(frame, view), "ValueError", _SCATTERED)
    return replace(
        view, shape=tuple(wanted), strides=nd.dense_strides(frame, wanted, view.dtype.itemsize)
    )


def _is_same_product(a: ir.Value, b: ir.Value) -> bool:
    if a.source and b.source and a.source.name == b.source.name == "mul":
        return all(map(_is_same_product, a.source.args, b.source.args))
    return is_same(a, b)


def _is_scattered(frame: Frame, view: View) -> ir.Value:
    op, dense = frame.builder.op, nd.dense_strides(frame, view.shape, view.dtype.itemsize)
    found: ir.Value = boolean(False)
    for extent, stride, tight in zip(view.shape, view.strides, dense, strict=True):
        if not _is_same_product(stride, tight):
            found = op("or", found, op("and", op("gt", extent, _ONE), op("ne", stride, tight)))
    return found


def _at_position(frame: Frame, at: nd.Indices, array: nd.Array) -> AnyValue:
    return nd.element(frame, array, flat.unravelled(frame, at[0], shape_of(array)))


def _ravel(frame: Frame, a: AnyValue) -> AnyValue:
    """NumPy copies what is not contiguous. What is only read serves either way."""
    view = nd.own_memory(frame, nd.at_least_1d(frame, a))
    if isinstance(is_scattered := _is_scattered(frame, view), ir.Const):
        return _reshape(frame, nd.copy(frame, view) if is_scattered.value else view, integer(-1))
    is_cut = not all(map(is_fixed, view.shape[1:]))
    if (is_cut or len(view.shape) == 1) and frame.place() not in frame.unit.with_memory:
        size = nd.size(frame, view.shape)
        return nd.until_needed(frame, nd.defer(frame, [size], _at_position, view))
    if is_cut:
        copied = functools.partial(flatten, frame, view)
        return choose(frame, is_scattered, copied, lambda: _reshape(frame, view, integer(-1)))
    frame.fail_if(is_scattered, "ValueError", _SCATTERED)
    return _reshape(frame, view, integer(-1))


def flatten(frame: Frame, a: AnyValue, order: AnyValue = _IN_ROWS) -> AnyValue:
    if not (isinstance(order, Static) and order.item == "C"):
        raise Misuse("flatten() does not take order= in a kernel", "flatten its .T for order F")
    return _reshape(frame, nd.copy(frame, nd.at_least_1d(frame, a)), integer(-1))


def _flat(frame: Frame, a: AnyValue) -> AnyValue:
    if len(shape := shape_of(array := nd.at_least_1d(frame, a))) == 1:
        return array
    if nd.is_small(frame, shape):
        return flatten(frame, array)
    return nd.until_needed(frame, nd.defer(frame, [nd.size(frame, shape)], _at_position, array))


def _transpose(frame: Frame, a: AnyValue, axes: AnyValue = NONE) -> AnyValue:
    if isinstance(a, Number):
        return a
    if not is_none(axes):
        view = _view(frame, a)
        return _permuted(view, several(frame, axes, len(view.shape)))
    if isinstance(a, View):
        return replace(a, shape=a.shape[::-1], strides=a.strides[::-1])
    array = nd.as_array(frame, a)
    return nd.generate(
        frame, shape_of(array)[::-1], lambda f, at, x: nd.element(f, x, at[::-1]), array
    )


def _view(frame: Frame, a: AnyValue) -> View:
    return a if nd.holds_records(a) else nd.in_memory(frame, nd.as_array(frame, a))


def _swapaxes(frame: Frame, a: AnyValue, axis1: AnyValue, axis2: AnyValue) -> AnyValue:
    view = _view(frame, a)
    order = list(range(rank := len(view.shape)))
    first, second = one(frame, axis1, rank), one(frame, axis2, rank)
    order[first], order[second] = second, first
    return _permuted(view, order)


def _moveaxis(frame: Frame, a: AnyValue, source: AnyValue, destination: AnyValue) -> AnyValue:
    view = _view(frame, a)
    moved, places = (several(frame, each, len(view.shape)) for each in (source, destination))
    if len(moved) != len(places):
        raise Misuse("source and destination must name as many axes")
    order = [axis for axis in range(len(view.shape)) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return _permuted(view, order)


def _permuted(view: View, order: list[int]) -> View:
    if len(order) != len(view.shape):
        raise Misuse(f"the axes {tuple(order)} do not name each of {len(view.shape)} once")
    shape, strides = (tuple(each[n] for n in order) for each in (view.shape, view.strides))
    return replace(view, shape=shape, strides=strides)


def _expand_dims(frame: Frame, a: AnyValue, axis: AnyValue) -> AnyValue:
    if isinstance(a, Number):
        count = len(several(frame, axis, len(listed(frame, axis))))
        return _reshape(frame, a, as_tuple(*[_ONE] * count))
    view = _view(frame, a)
    new = several(frame, axis, rank := len(view.shape) + len(listed(frame, axis)))
    return arrays.subview(frame, view, [NONE if n in new else _WHOLE for n in range(rank)])


def _flip(frame: Frame, m: AnyValue, axis: AnyValue = NONE) -> AnyValue:
    if isinstance(m, Number) and is_none(axis):
        return arrays.convert(frame, m, dtype_of(m))
    view = _view(frame, m)
    flipped, back = several(frame, axis, len(view.shape)), Slice(None, None, integer(-1))
    keys = [back if n in flipped else _WHOLE for n in range(len(view.shape))]
    return arrays.subview(frame, view, keys)


def on_a_view(handler: Handler) -> Handler:
    """For what gives a view of its argument or changes it, and so needs its very memory."""

    @functools.wraps(handler)
    def handle(frame: Frame, *args: AnyValue, **kwargs: AnyValue) -> AnyValue:
        if args and isinstance(args[0], Either):
            return in_its_memory(frame, args[0], lambda v: handler(frame, v, *args[1:], **kwargs))
        return handler(frame, *args, **kwargs)

    return handle


_FUNCTIONS: dict[str, Handler] = {
    "reshape": _reshape,
    "ravel": _ravel,
    "transpose": _transpose,
    "swapaxes": _swapaxes,
    "moveaxis": _moveaxis,
    "expand_dims": _expand_dims,
    "flip": _flip,
}
HANDLERS = {f"numpy.{name}": on_a_view(handler) for name, handler in _FUNCTIONS.items()}
HANDLERS |= {"numpy.shape": _shape, "numpy.ndim": _ndim, "numpy.size": _size}
PRIMITIVES: dict[str, Handler] = {"primitive.flat": _flat}
