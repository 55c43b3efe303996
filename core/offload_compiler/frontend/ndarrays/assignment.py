"""Assignment to a whole view, which means the same whether or not the value overlaps it."""

import functools
from collections.abc import Callable, Iterator

from offload_compiler import ir
from offload_compiler.frontend import arrays
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.merge import is_same, only_if
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.values import (
    AnyValue,
    Elementwise,
    Refusal,
    View,
    boolean,
    describe,
    integer,
    is_sequence,
    shape_of,
)
from offload_compiler.ir.types import CONSTANT, INT

_TOO_LONG = (
    "the value overlaps its target, and is too long to copy; assign it to another array first"
)


def assign(frame: Frame, view: View, value: AnyValue) -> None:
    if not (nd.holds_records(view) and nd.holds_records(value)):
        if view.dtype.names or not view.shape:
            arrays.write(frame, view, value)
            return
        if is_sequence(value):
            value = nd.as_array(frame, value, view.dtype)
        value = nd.operand(frame, value)
    if len(shape := shape_of(value)) > len(view.shape):
        raise Refusal(f"cannot assign {describe(value)} to {describe(view)}")
    is_alike = len(view.shape) == 1 and shape and nd.dtype(value) == view.dtype  # type: ignore[arg-type]
    if is_alike and isinstance(value, Elementwise) and value.kind.finish:
        assign(frame, view, value.items[1])
        frame.call_library(f"array.{value.kind.finish}", view)
        return
    extents = list(view.shape)
    for axis, extent in enumerate(shape, start=len(extents) - len(shape)):
        if not (isinstance(extent, ir.Const) and extent.value == 1):
            extents[axis] = nd.require_equal(frame, extents[axis], extent)
    view = View(view.dtype, view.base, view.offset, tuple(extents), view.strides)

    def put(at: nd.Indices, value: AnyValue) -> None:
        number = nd.element(frame, value, at)
        with frame.unchecked():
            arrays.set_item(frame, view, at, number)

    write_safely(frame, view, value, put)


def write_safely(
    frame: Frame, view: View, value: AnyValue, put: Callable[[nd.Indices, AnyValue], None]
) -> None:
    """Calls `put` for each place in the view, so that it reads the value as that is now."""
    op = frame.builder.op
    sources = [pair for pair in nd.views_in(value) if _may_overlap(view, pair[0])]
    if sources and isinstance(value, nd.Array) and nd.is_small(frame, shape_of(value)):
        value, sources = nd.copy(frame, value), []
    if not sources:
        nd.for_each(frame, view.shape, lambda at: put(at, value))
        return
    orders = zip(*(_safe_orders(frame, view, *source) for source in sources), strict=True)
    rising, falling = (functools.reduce(functools.partial(op, "and"), each) for each in orders)
    frame.fail_if(op("not", op("or", rising, falling)), "ValueError", _TOO_LONG)
    with only_if(frame, rising):
        nd.for_each(frame, view.shape, lambda at: put(at, value))

    def put_mirrored(at: nd.Indices) -> None:
        put(
            [op("sub", op("sub", n, integer(1)), k) for n, k in zip(view.shape, at, strict=True)],
            value,
        )

    with only_if(frame, op("not", rising)):
        nd.for_each(frame, view.shape, put_mirrored)


def apart_from(frame: Frame, view: View, value: AnyValue) -> AnyValue:
    """The value, safe from writes to the view in any order."""
    sources = _overlapping(view, value)
    if sources and isinstance(value, nd.Array) and nd.is_small(frame, shape_of(value)):
        return nd.copy(frame, value)
    for is_apart in _are_apart(frame, view, sources):
        frame.fail_if(frame.builder.op("not", is_apart), "ValueError", _TOO_LONG)
    return value


def write_in_any_order(
    frame: Frame, view: View, value: AnyValue, write: Callable[[AnyValue], None]
) -> None:
    """A long line from the view's own array, as in `a[k] += 1`, is copied where they overlap."""
    op, shape, sources = frame.builder.op, shape_of(value), _overlapping(view, value)
    is_own_line = len(shape) == 1 and any(is_same(source.base, view.base) for source in sources)
    if not (is_own_line and isinstance(value, nd.Array)) or nd.is_small(frame, shape):
        write(apart_from(frame, view, value))
        return
    is_apart = functools.reduce(functools.partial(op, "and"), _are_apart(frame, view, sources))
    with only_if(frame, is_apart):
        write(value)
    with only_if(frame, op("not", is_apart)):
        frame.fail_if(op("gt", *shape, integer(frame.unit.room)), "ValueError", _TOO_LONG)
        numbers = functools.partial(nd.fold_selected, frame, None, value)
        write(nd.gathered(frame, numbers, nd.dtype(value), frame.unit.room))


def _overlapping(view: View, value: AnyValue) -> list[View]:
    return [source for source, _ in nd.views_in(value) if _may_overlap(view, source)]


def _are_apart(frame: Frame, view: View, sources: list[View]) -> Iterator[ir.Value]:
    return (_safe_orders(frame, view, source, is_regular=False)[0] for source in sources)


def _may_overlap(first: View, second: View) -> bool:
    made = [view.base.source for view in (first, second)]
    are_two_arrays = all(op and op.name == "storage" for op in made) and made[0] is not made[1]
    return first.base.type is second.base.type is not CONSTANT and not are_two_arrays


def _span(frame: Frame, view: View) -> tuple[ir.Value, ir.Value, ir.Value]:
    """The address of its first element, its lowest, and that past its highest."""
    op, zero = frame.builder.op, integer(0)
    low = high = first = op("add", frame.builder.cast(view.base, INT), view.offset)
    for extent, stride in zip(view.shape, view.strides, strict=True):
        reach = op("mul", op("max", op("sub", extent, integer(1)), zero), stride)
        low, high = op("add", low, op("min", reach, zero)), op("add", high, op("max", reach, zero))
    return first, low, op("add", high, integer(view.dtype.itemsize))


def _safe_orders(
    frame: Frame, view: View, source: View, is_regular: bool
) -> tuple[ir.Value, ir.Value]:
    """Whether nothing is read after it is written: with rising indices, and with falling ones."""
    op = frame.builder.op
    (first, low, high), (other, least, greatest) = _span(frame, view), _span(frame, source)
    is_apart = op("or", op("le", high, least), op("le", greatest, low))
    for extent in view.shape:
        is_apart = op("or", is_apart, op("eq", extent, integer(0)))
    size = view.dtype.itemsize
    if not is_regular or len(source.shape) != len(view.shape) or source.dtype.itemsize != size:
        return is_apart, is_apart
    is_alike: ir.Value = boolean(True)
    is_sorted = is_alike
    inner: ir.Value = integer(size)
    for axis in reversed(range(len(view.shape))):
        extent, stride = view.shape[axis], view.strides[axis]
        is_same = op(
            "and", op("eq", stride, source.strides[axis]), op("eq", extent, source.shape[axis])
        )
        is_alike = op("and", is_alike, is_same)
        is_sorted = op("and", is_sorted, op("ge", stride, inner))
        inner = op("add", inner, op("mul", stride, op("sub", extent, integer(1))))

    def is_safe(order: str) -> ir.Value:
        is_shifted = op("or", op("eq", other, first), op("and", is_sorted, op(order, other, first)))
        return op("or", is_apart, op("and", is_alike, is_shifted))

    return is_safe("gt"), is_safe("lt")
