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
from offload_compiler.frontend.ndarrays.sweeps import SHORT_AXIS, Indices, generate
from offload_compiler.frontend.refusals import Refusal, dtype_of, unusable
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Axisless,
    Jagged,
    Number,
    Parameter,
    Slice,
    Static,
    View,
    as_tuple,
    boolean,
    describe,
    integer,
    is_none,
    leaves,
    shape_of,
)
from offload_compiler.ir.types import F32

_ZERO, _ONE = integer(0), integer(1)
_WHOLE, _IN_ROWS = Slice(None, None, None), Static("C")
_SCATTERED = "a kernel reshapes an argument only if it is contiguous; call .copy() first"


def extents(frame: Frame, shape: AnyValue) -> list[ir.Value]:
    if shape_of(shape):
        (count,) = nd.sizes_of(frame, shape_of(shape)[:1])
        shape = as_tuple(*(nd.element(frame, shape, [integer(n)]) for n in range(count)))
    try:
        return [arrays.as_index(frame, item, "an extent") for item in listed(frame, shape)]
    except Refusal as refusal:
        raise Misuse(refusal.problem, refusal.cure) from None


def _shape(frame: Frame, a: AnyValue) -> AnyValue:
    if isinstance(a, Jagged) and not nd.is_array(a):
        raise unusable(a, f"{describe(a)} has no shape")
    return as_tuple(*nd.shape_as_array(frame, a))


def _ndim(frame: Frame, a: AnyValue) -> AnyValue:
    if isinstance(a, Jagged) and not nd.is_array(a):
        raise unusable(a, f"{describe(a)} has no shape")
    return integer(rank_of(frame, a))


def _size(frame: Frame, a: AnyValue, axis: AnyValue = NONE) -> AnyValue:
    shape = leaves(_shape(frame, a))
    return arrays.size(frame, [shape[each] for each in several(frame, axis, len(shape))])


def _may_not_hold(frame: Frame, shape: Indices, size: ir.Value) -> ir.Value:
    """Whether a shape is not one of so many elements. A product that wraps is never right."""
    op = frame.builder.op
    is_wrong = op("ne", size, arrays.size(frame, shape))
    for extent in shape:
        is_wrong = op("or", is_wrong, op("lt", extent, _ZERO))
    if len(shape) < 2:
        return is_wrong
    estimate = arrays.size(frame, [frame.builder.cast(extent, F32) for extent in shape])
    return op("or", is_wrong, op("gt", estimate, ir.Const(F32, 2.0**63)))


def _reshape(frame: Frame, a: AnyValue, shape: AnyValue) -> AnyValue:
    op, view = frame.builder.op, nd.at_least_1d(frame, a)
    wanted, size = extents(frame, shape), arrays.size(frame, view.shape)
    free = [
        n for n, extent in enumerate(wanted) if isinstance(extent, ir.Const) and extent.value < 0
    ]
    for axis in free[:1]:
        others = arrays.size(frame, [*wanted[:axis], *wanted[axis + 1 :]])
        problem = "the extent -1 cannot be worked out beside one of 0"
        frame.fail_if(op("eq", others, _ZERO), "ValueError", problem)
        wanted[axis] = op("floordiv", size, others)
    is_wrong = _may_not_hold(frame, wanted, size)
    frame.fail_if(is_wrong, "ValueError", "the new shape does not hold the ", size, " elements")
    if not wanted:
        return Axisless(items=(nd.element(frame, view, [_ZERO] * len(view.shape)),))
    if len(view.shape) == 1:
        strides = [op("mul", n, view.strides[0]) for n in arrays.dense_strides(frame, wanted, 1)]
        return replace(view, shape=tuple(wanted), strides=tuple(strides))
    if _is_taken_as_dense(frame, view):
        dense = arrays.dense_strides(frame, wanted, view.dtype.itemsize)
        return replace(view, shape=tuple(wanted), strides=dense)
    view = _copied_if(frame, view, _needs_a_copy(frame, view, wanted))
    steps = [_step_over(frame, view, count) for count in arrays.dense_strides(frame, wanted, 1)]
    return replace(view, shape=tuple(wanted), strides=tuple(steps))


def _is_taken_as_dense(frame: Frame, view: View) -> bool:
    """Whole rows of an argument must be contiguous, or each work-item might copy them all."""
    if isinstance(is_scattered := _is_scattered(frame, view), ir.Const):
        return not is_scattered.value
    is_in_rows = is_same(view.strides[-1], integer(view.dtype.itemsize))
    are_uncut = all(isinstance(n, Parameter) and n.argument is not None for n in view.shape[1:])
    if is_whole := is_in_rows and are_uncut:
        frame.give_up_if(is_scattered, "ValueError", _SCATTERED)
    return is_whole


def _copied_if(frame: Frame, view: View, condition: ir.Value) -> View:
    chosen = choose(frame, condition, lambda: nd.copy(frame, view), lambda: view)
    assert isinstance(chosen, View)
    return chosen


def _step_over(frame: Frame, view: View, count: ir.Value) -> ir.Value:
    """The bytes from an element to the one that is so many later, where that is always the same."""
    op, inner = frame.builder.op, arrays.dense_strides(frame, view.shape, 1)
    step: ir.Value = _ZERO
    for extent, stride, size in zip(view.shape[::-1], view.strides[::-1], inner[::-1], strict=True):
        is_along = op("and", op("gt", extent, _ONE), op("eq", op("mod", count, size), _ZERO))
        step = op("select", is_along, op("mul", stride, op("floordiv", count, size)), step)
    return step


def _needs_a_copy(frame: Frame, view: View, wanted: Indices) -> ir.Value:
    """Whether a new axis runs across a gap between two old ones."""
    op, ends = frame.builder.op, arrays.dense_strides(frame, wanted, 1)
    found: ir.Value = boolean(False)
    count: ir.Value = _ONE
    reach: ir.Value = _ZERO
    for extent, stride in zip(view.shape[::-1], view.strides[::-1], strict=True):
        is_long = op("gt", extent, _ONE)
        tests = [is_long, op("ne", stride, reach), *(op("ne", count, end) for end in ends)]
        found = op("or", found, functools.reduce(functools.partial(op, "and"), tests))
        count, reach = (
            op("mul", count, extent),
            op("select", is_long, op("mul", stride, extent), reach),
        )
    return found


def _is_same_product(a: ir.Value, b: ir.Value) -> bool:
    if a.source and b.source and a.source.name == b.source.name == "mul":
        return all(map(_is_same_product, a.source.args, b.source.args))
    return is_same(a, b)


def _is_scattered(frame: Frame, view: View) -> ir.Value:
    op, dense = frame.builder.op, arrays.dense_strides(frame, view.shape, view.dtype.itemsize)
    found: ir.Value = boolean(False)
    for extent, stride, tight in zip(view.shape, view.strides, dense, strict=True):
        if not _is_same_product(stride, tight):
            found = op("or", found, op("and", op("gt", extent, _ONE), op("ne", stride, tight)))
    return op("and", found, op("gt", arrays.size(frame, view.shape), _ZERO))


def _ravel(frame: Frame, a: AnyValue) -> AnyValue:
    """NumPy copies what is not contiguous."""
    if not _is_taken_as_dense(frame, view := nd.at_least_1d(frame, a)):
        view = _copied_if(frame, view, _is_scattered(frame, view))
    return _as_a_line(frame, view)


def _as_a_line(frame: Frame, dense: View) -> View:
    size, step = arrays.size(frame, dense.shape), integer(dense.dtype.itemsize)
    return replace(dense, shape=(size,), strides=(step,))


def flatten(frame: Frame, a: AnyValue, order: AnyValue = _IN_ROWS) -> AnyValue:
    if not (isinstance(order, Static) and order.item == "C"):
        raise Misuse("flatten() does not take order= in a kernel", "flatten its .T for order F")
    return _as_a_line(frame, nd.copy(frame, nd.at_least_1d(frame, a)))


def _flat(frame: Frame, a: AnyValue) -> AnyValue:
    if len((array := nd.at_least_1d(frame, a)).shape) == 1:
        return array
    if isinstance(is_scattered := _is_scattered(frame, array), ir.Const) and not is_scattered.value:
        return _as_a_line(frame, array)
    frame.want_constants(*array.shape, up_to=SHORT_AXIS)
    if nd.known_sizes(array.shape) is not None:
        return flatten(frame, array)

    def element(at: Indices) -> AnyValue:
        return nd.element(frame, array, flat.unravelled(frame, at[0], array.shape))

    return generate(frame, [arrays.size(frame, array.shape)], element, array.dtype)


def _transpose(frame: Frame, a: AnyValue, axes: AnyValue = NONE) -> AnyValue:
    if isinstance(a, Number):
        return a
    rank = len((view := _view(frame, a)).shape)
    order = [*range(rank)][::-1] if is_none(axes) else several(frame, axes, rank)
    if len(order) != rank:
        raise Misuse(f"the axes {tuple(order)} do not name each of {rank} once")
    return arrays.permuted(view, order)


def _diagonal(frame: Frame, a: AnyValue) -> AnyValue:
    view, op = _view(frame, a), frame.builder.op
    shape, strides = (*view.shape[:-2], op("min", *view.shape[-2:])), view.strides[:-2]
    step = op("add", *view.strides[-2:])
    return replace(view, shape=shape, strides=(*strides, step), is_writeable=False)


def _view(frame: Frame, a: AnyValue) -> View:
    return a if isinstance(a, View) else nd.as_array(frame, a)


def _swapaxes(frame: Frame, a: AnyValue, axis1: AnyValue, axis2: AnyValue) -> AnyValue:
    view = _view(frame, a)
    order = list(range(rank := len(view.shape)))
    first, second = one(frame, axis1, rank), one(frame, axis2, rank)
    order[first], order[second] = second, first
    return arrays.permuted(view, order)


def _moveaxis(frame: Frame, a: AnyValue, source: AnyValue, destination: AnyValue) -> AnyValue:
    view = _view(frame, a)
    moved, places = (several(frame, each, len(view.shape)) for each in (source, destination))
    if len(moved) != len(places):
        raise Misuse("source and destination must name as many axes")
    order = [axis for axis in range(len(view.shape)) if axis not in moved]
    for place, axis in sorted(zip(places, moved, strict=True)):
        order.insert(place, axis)
    return arrays.permuted(view, order)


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


_FUNCTIONS: dict[str, Handler] = {
    "reshape": _reshape,
    "ravel": _ravel,
    "transpose": _transpose,
    "swapaxes": _swapaxes,
    "moveaxis": _moveaxis,
    "expand_dims": _expand_dims,
    "flip": _flip,
}
HANDLERS = {f"numpy.{name}": handler for name, handler in _FUNCTIONS.items()}
HANDLERS |= {"numpy.shape": _shape, "numpy.ndim": _ndim, "numpy.size": _size}
PRIMITIVES: dict[str, Handler] = {"primitive.flat": _flat, "primitive.last_diagonal": _diagonal}
