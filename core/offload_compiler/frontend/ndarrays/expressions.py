"""Expressions on arrays: what counts as an array, broadcasting, and functions of each element."""

import functools
from collections.abc import Callable
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import arrays, classes, fitting
from offload_compiler.frontend.blame import Misuse
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds.protocol import kind_of
from offload_compiler.frontend.merge import choose, is_same, present
from offload_compiler.frontend.ndarrays.sweeps import SHORT_AXIS, Indices, for_each, generate
from offload_compiler.frontend.refusals import Refusal, dtype_of, unusable
from offload_compiler.frontend.values import (
    AnyValue,
    Column,
    Iteration,
    Number,
    Range,
    Static,
    Struct,
    View,
    as_tuple,
    describe,
    integer,
    is_sequence,
    leaves,
    shape_of,
)

LONGEST_KNOWN = 1024
"""Code is specialised on a size of up to this, if the kernel asks for an array of it."""

_AWKWARD = {"awkward": True}
_Placed = dict[tuple[int, ...], AnyValue]


def is_array(value: AnyValue) -> bool:
    return bool(shape_of(value)) or isinstance(value, Column)


def holds_records(value: AnyValue) -> TypeGuard[View]:
    return isinstance(value, View) and bool(value.shape and value.dtype.names)


def with_mark(kind: np.dtype[Any], is_awkward: bool) -> np.dtype[Any]:
    """See `awkward_rules`."""
    if kind.names or kind.subdtype:
        return kind
    return np.dtype(kind.str, metadata=_AWKWARD) if is_awkward else np.dtype(kind.str)


def is_awkward(value: AnyValue) -> bool:
    return isinstance(value, Column) or (
        isinstance(value, View) and value.dtype.metadata == _AWKWARD
    )


def marked_like(array: View, *operands: AnyValue) -> View:
    return replace(array, dtype=with_mark(array.dtype, any(map(is_awkward, operands))))


def promoted(*kinds: Any) -> np.dtype[Any]:
    try:
        return np.result_type(*kinds)
    except (TypeError, OverflowError):
        named = " and ".join(sorted({str(np.result_type(kind)) for kind in kinds}))
        raise Misuse(f"no dtype holds {named}", "convert them with .astype()") from None


def dtype(value: AnyValue) -> np.dtype[Any]:
    """Of an array or a number."""
    return value.dtype if isinstance(value, View) else dtype_of(value)


def stored(frame: Frame, number: AnyValue, kind: np.dtype[Any]) -> AnyValue:
    """A number of the user's, as an array of this dtype would hold it."""
    with fitting.storing(frame, number):
        return arrays.convert(frame, number, kind)


def known_sizes(shape: Indices) -> list[int] | None:
    sizes = [extent.value for extent in shape if isinstance(extent, ir.Const)]
    return sizes if len(sizes) == len(shape) else None


def sizes_of(frame: Frame, shape: Indices) -> list[int]:
    """For an array whose items become values of their own."""
    frame.want_constants(*shape)
    if (sizes := known_sizes(shape)) is None:
        raise Refusal(
            "this needs an array whose shape is known at compile time, or is that of an argument",
            "loop over its indices",
        )
    return sizes


def hope_to_know(frame: Frame, shape: Indices) -> None:
    """An array of a known size can stay out of the arena."""
    frame.want_constants(*shape, up_to=LONGEST_KNOWN, of_scalars=True)


def empty(frame: Frame, shape: Indices, kind: np.dtype[Any]) -> View:
    hope_to_know(frame, shape)
    return arrays.new(frame, shape, kind)


def element(frame: Frame, value: AnyValue, indices: Indices) -> AnyValue:
    """With broadcasting. The indices must be in bounds."""
    if not (isinstance(value, View) and value.shape):
        return value
    with frame.unchecked():
        own = own_indices(value.shape, indices)
        return (arrays.subview if value.dtype.names else arrays.load)(frame, value, own)


def own_indices(shape: Indices, indices: Indices) -> list[ir.Value]:
    """In an array of this shape, which is broadcast."""
    pairs = zip(shape, indices[len(indices) - len(shape) :], strict=True)
    return [integer(0) if is_at_most_one(extent) else index for extent, index in pairs]


def is_one(extent: ir.Value) -> bool:
    return isinstance(extent, ir.Const) and extent.value == 1


def is_at_most_one(extent: ir.Value) -> bool:
    source = extent.source
    return is_one(extent) or bool(source and source.name == "min" and is_one(source.args[1]))


def spread(frame: Frame, shape: Indices, value: AnyValue, kind: np.dtype[Any]) -> View:
    """A new array, with a value that is broadcast over it."""
    if not kind.names:
        return generate(frame, shape, lambda at: element(frame, value, at), kind)
    made = arrays.new(frame, shape, kind)
    for_each(frame, shape, lambda at: arrays.initialise(frame, made, at, element(frame, value, at)))
    return made


def filled(frame: Frame, shape: Indices, value: AnyValue, kind: np.dtype[Any]) -> View:
    """The same, for an array that is likely to be changed, and so to need memory."""
    hope_to_know(frame, shape)
    return spread(frame, shape, value, kind)


def copy(frame: Frame, array: View, kind: np.dtype[Any] | None = None) -> View:
    return filled(frame, array.shape, array, array.dtype if kind is None else kind)


def as_array(frame: Frame, value: AnyValue, kind: np.dtype[Any] | None = None) -> View:
    """An array as it is, or a new one of nested sequences. `kind` is only for those."""
    if isinstance(value, View) and value.shape and not value.dtype.names:
        return value
    if isinstance(value, Range):
        return as_array(frame, frame.call_unnoted(np.arange, *value.items, dtype=Static(kind)))
    if not (is_sequence(value) or isinstance(value, Column)):
        raise unusable(value, f"this takes an array of numbers, not {describe(value)}")
    if not kind_of(value).has_fixed_items(value) and (rows := kind_of(value).iterate(frame, value)):
        return marked_like(_of_rows(frame, rows, kind), value)
    shape, items = _flatten(frame, value)
    made = arrays.new(frame, shape, _holding(items) if kind is None else kind)
    _put_all(frame, made, [], items)
    return made


def at_least_1d(frame: Frame, value: AnyValue) -> View:
    return as_array(frame, as_tuple(value) if isinstance(value, Number) else value)


def shape_as_array(frame: Frame, value: AnyValue) -> Indices:
    """Empty for what NumPy makes an array with no axes of."""
    if isinstance(value, Struct) and is_sequence(value):
        return _flatten(frame, value)[0]
    is_listed = is_sequence(value) or isinstance(value, Range | Column)
    return shape_of(as_array(frame, value) if is_listed else value)


def _of_rows(frame: Frame, rows: Iteration, kind: np.dtype[Any] | None) -> View:
    """Of a sequence whose items have one type. The first gives the shape that all must have."""
    op = frame.builder.op
    count = op("sub", rows.stop, rows.start)

    def row(position: ir.Value) -> AnyValue:
        item = rows.item(op("add", rows.start, position))
        assert not isinstance(item, Iteration)
        return item

    def first_shape() -> AnyValue:
        return as_tuple(*_flatten(frame, row(integer(0)))[0])

    with frame.dry_run():
        shape, items = _flatten(frame, row(ir.Value(count.type)))
    kind = _holding(items) if kind is None else kind
    if not (shape or kind.names):
        return generate(
            frame, [count], lambda at: _number(frame, present(frame, row(*at)), kind), kind
        )
    if known_sizes(shape) is None:
        zeros = as_tuple(*(n if isinstance(n, ir.Const) else integer(0) for n in shape))
        shape = leaves(choose(frame, op("gt", count, integer(0)), first_shape, lambda: zeros))
    made = arrays.new(frame, [count, *shape], kind)

    def put(at: Indices) -> None:
        own, items = _flatten(frame, row(*at))
        _common_shape(frame, shape, own)
        _put_all(frame, made, at, items)

    for_each(frame, [count], put)
    return made


def _holding(items: _Placed) -> np.dtype[Any]:
    return with_mark(promoted(*map(dtype, items.values())), False) if items else np.dtype(float)


def _number(frame: Frame, item: AnyValue, kind: np.dtype[Any], at: Indices = ()) -> AnyValue:
    """The item itself, or that element of it."""
    number = element(frame, item, at)
    if kind.kind == "b" and isinstance(number, Number):
        number = truth(frame, number)
    with fitting.storing(frame, item):
        return number if kind.names else arrays.convert(frame, number, kind)


def _put_all(frame: Frame, made: View, outer: Indices, items: _Placed) -> None:
    def put(place: tuple[int, ...], item: AnyValue, rest: Indices) -> None:
        number = _number(frame, item, made.dtype, rest)
        with fitting.storing(frame, item):
            arrays.initialise(frame, made, [*outer, *map(integer, place), *rest], number)

    for place, item in items.items():
        for_each(frame, shape_of(item), functools.partial(put, place, item))


def _flatten(frame: Frame, value: AnyValue) -> tuple[Indices, _Placed]:
    """The shape of nested sequences, and the number or the array at each place."""
    value = present(frame, value)
    if not (is_sequence(value) and kind_of(value).has_fixed_items(value)):
        if is_sequence(value) or isinstance(value, Range | Column):
            value = as_array(frame, value)
        frame.want_constants(*shape_of(value), up_to=SHORT_AXIS)
        return shape_of(value), {(): value}
    if isinstance(value, Struct):
        classes.refuse_own(frame, value.kind, "__len__", "__getitem__", cure="pass a tuple")
    rows = [_flatten(frame, item) for item in kind_of(value).unpack(frame, value, None)]
    shapes = [shape for shape, _ in rows] or [()]
    items = {(n, *place): item for n, (_, row) in enumerate(rows) for place, item in row.items()}
    inner = functools.reduce(functools.partial(_common_shape, frame), shapes)
    return [integer(len(rows)), *inner], items


def _common_shape(frame: Frame, first: Indices, second: Indices) -> Indices:
    problem, pairs = (
        "these rows differ in length, so they make no array",
        [*zip(first, second, strict=False)],
    )
    tests = [frame.builder.op("ne", *pair) for pair in pairs if not is_same(*pair)]
    if len(first) != len(second) or any(isinstance(t, ir.Const) and t.value for t in tests):
        raise Misuse(problem)
    for differs in tests:
        frame.fail_if(differs, "ValueError", problem)
    return [b if isinstance(b, ir.Const) else a for a, b in pairs]


def operand(frame: Frame, value: AnyValue) -> AnyValue:
    """A number, or an array."""
    if isinstance(value, View) and not value.shape:
        return arrays.read(frame, value)
    return value if isinstance(value, Number) else as_array(frame, value)


def require_equal(frame: Frame, first: ir.Value, second: ir.Value) -> ir.Value:
    """Of two extents. Returns the one that is known at compile time, if any."""
    if is_same(first, second):
        return first
    frame.want_constants(first, second, up_to=SHORT_AXIS)
    if isinstance(first, ir.Const) and isinstance(second, ir.Const):
        raise Misuse(f"the arrays do not match: their lengths are {first.value} and {second.value}")
    message = ("the arrays do not match: their lengths are ", first, " and ", second)
    cure = "; an axis is broadcast only if the compiler knows that its length is 1"
    op = frame.builder.op
    if ValueError in frame.unit.watched:  # where NumPy would broadcast, no handler may run
        has_one = op("or", *(op("eq", extent, integer(1)) for extent in (first, second)))
        frame.give_up_if(op("and", op("ne", first, second), has_one), "ValueError", *message, cure)
        cure = ""
    frame.fail_if(op("ne", first, second), "ValueError", *message, cure)
    return second if isinstance(second, ir.Const) else first


def broadcast(frame: Frame, *shapes: Indices) -> list[ir.Value]:
    result: list[ir.Value] = []
    for axis in range(-max(map(len, shapes)), 0):
        extents = [s[axis] for s in shapes if len(s) >= -axis and not is_one(s[axis])]
        extents.sort(key=is_at_most_one)
        result.append(functools.reduce(functools.partial(fit, frame), extents or [integer(1)]))
    return result


def fit(frame: Frame, target: ir.Value, extent: ir.Value) -> ir.Value:
    """The length of an axis over which one of `extent` is broadcast."""
    if is_same(target, extent) or not is_at_most_one(extent):
        return require_equal(frame, target, extent)
    op = frame.builder.op
    require_equal(frame, target, op("select", op("eq", extent, integer(1)), target, extent))
    return target


def apply(frame: Frame, function: Callable[..., AnyValue], *values: AnyValue) -> View:
    """`function(frame, *numbers)` for each element."""
    operands = [operand(frame, value) for value in values]
    shape = broadcast(frame, *map(shape_of, operands))
    made = generate(
        frame, shape, lambda at: function(frame, *(element(frame, each, at) for each in operands))
    )
    return marked_like(made, *operands)
