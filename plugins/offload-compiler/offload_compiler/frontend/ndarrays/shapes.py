"""NumPy's functions that give an array another shape, as a view wherever NumPy gives one."""

import functools
from dataclasses import replace

from offload_compiler import ir
from offload_compiler.frontend import arrays, lists
from offload_compiler.frontend.frame import Frame, Handler
from offload_compiler.frontend.merge import choose, in_its_memory, is_same
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.ndarrays import flat
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Either,
    Refusal,
    Struct,
    View,
    as_tuple,
    boolean,
    constant_integer,
    integer,
    is_fixed,
    is_none,
    shape_of,
)

_ZERO, _ONE = integer(0), integer(1)
_SCATTERED = "a kernel reshapes only contiguous arrays; call .copy() first"


def extents(frame: Frame, shape: AnyValue) -> list[ir.Value]:
    shape = lists.as_it_is_now(frame, shape)
    items = shape.items if isinstance(shape, Struct) else [shape]
    if not items:
        raise Refusal("an array needs at least one axis in a kernel", "use a number")
    return [arrays.as_index(frame, item, "an extent") for item in items]


def _reshape(frame: Frame, a: AnyValue, *shape: AnyValue) -> AnyValue:
    op, view = frame.builder.op, nd.own_memory(frame, nd.as_array(frame, a))
    wanted = extents(frame, shape[0] if len(shape) == 1 else as_tuple(*shape))
    times = functools.partial(functools.reduce, functools.partial(op, "mul"))
    free = [
        n for n, extent in enumerate(wanted) if isinstance(extent, ir.Const) and extent.value < 0
    ]
    for axis in free[:1]:
        others = times([_ONE, *wanted[:axis], *wanted[axis + 1 :]])
        wanted[axis] = op("floordiv", times(view.shape), others)
    is_wrong = op("ne", times(view.shape), times(wanted))
    for extent in wanted:
        is_wrong = op("or", is_wrong, op("lt", extent, _ZERO))
    frame.fail_if(
        is_wrong, "ValueError", "the new shape does not hold the ", times(view.shape), " elements"
    )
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


def _at_position(frame: Frame, at: nd.Indices, view: View) -> AnyValue:
    return nd.element(frame, view, flat.unravelled(frame, at[0], view.shape))


def _ravel(frame: Frame, a: AnyValue) -> AnyValue:
    """NumPy copies what is not contiguous. What is only read serves either way."""
    view = nd.own_memory(frame, nd.as_array(frame, a))
    if isinstance(is_scattered := _is_scattered(frame, view), ir.Const):
        return _reshape(frame, nd.copy(frame, view) if is_scattered.value else view, integer(-1))
    is_cut = not all(map(is_fixed, view.shape[1:]))
    if (is_cut or len(view.shape) == 1) and frame.place() not in frame.unit.with_memory:
        size = functools.reduce(functools.partial(frame.builder.op, "mul"), view.shape)
        return nd.until_needed(frame, nd.defer(frame, [size], _at_position, view))
    if is_cut:
        copied = functools.partial(flatten, frame, view)
        return choose(frame, is_scattered, copied, lambda: _reshape(frame, view, integer(-1)))
    frame.fail_if(is_scattered, "ValueError", _SCATTERED)
    return _reshape(frame, view, integer(-1))


def flatten(frame: Frame, a: AnyValue) -> AnyValue:
    return _reshape(frame, nd.copy(frame, nd.as_array(frame, a)), integer(-1))


def _transpose(frame: Frame, a: AnyValue, *order: AnyValue, axes: AnyValue = NONE) -> AnyValue:
    given = order[0] if len(order) == 1 else as_tuple(*order) if order else axes
    if not is_none(given):
        view, given = nd.in_memory(frame, nd.as_array(frame, a)), lists.as_it_is_now(frame, given)
        items = given.items if isinstance(given, Struct) else [given]
        return _permuted(view, [_axis(axis, len(view.shape)) for axis in items])
    if isinstance(a, View):
        return replace(a, shape=a.shape[::-1], strides=a.strides[::-1])
    array = nd.as_array(frame, a)
    return nd.generate(
        frame, shape_of(array)[::-1], lambda f, at, x: nd.element(f, x, at[::-1]), array
    )


def _axis(axis: AnyValue, rank: int) -> int:
    if not -rank <= (number := constant_integer(axis, "an axis")) < rank:
        raise Refusal(f"axis {number} does not exist in a {rank}-D array")
    return number % rank


def _swapaxes(frame: Frame, a: AnyValue, axis1: AnyValue, axis2: AnyValue) -> AnyValue:
    view = nd.in_memory(frame, nd.as_array(frame, a))
    order = list(range(rank := len(view.shape)))
    first, second = _axis(axis1, rank), _axis(axis2, rank)
    order[first], order[second] = second, first
    return _permuted(view, order)


def _permuted(view: View, order: list[int]) -> View:
    if sorted(order) != list(range(len(view.shape))):
        raise Refusal(f"the axes {tuple(order)} do not name each of {len(view.shape)} once")
    shape, strides = (tuple(each[n] for n in order) for each in (view.shape, view.strides))
    return replace(view, shape=shape, strides=strides)


def _expand_dims(frame: Frame, a: AnyValue, axis: AnyValue) -> AnyValue:
    view = nd.in_memory(frame, nd.as_array(frame, a))
    before = [arrays.Slice(None, None, None)] * _axis(axis, len(view.shape) + 1)
    return arrays.subview(frame, view, [*before, NONE])


def _flip(frame: Frame, m: AnyValue, axis: AnyValue = NONE) -> AnyValue:
    view = nd.in_memory(frame, nd.as_array(frame, m))
    rank = len(view.shape)
    steps = [-1 if is_none(axis) or n == _axis(axis, rank) else 1 for n in range(rank)]
    return arrays.subview(frame, view, [arrays.Slice(None, None, integer(step)) for step in steps])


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
    "expand_dims": _expand_dims,
    "flip": _flip,
}
HANDLERS = {f"numpy.{name}": on_a_view(handler) for name, handler in _FUNCTIONS.items()}
