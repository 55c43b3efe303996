"""Expressions on arrays.

A small one whose shape is known at compile time is computed at once, into a private array. Any
other is an `Elementwise`, which is fused into the loop of what consumes it. If it turns out to be
changed, sliced, merged, or used after a write, the translation starts again and gives it memory.
"""

import functools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from typing import Any, TypeGuard

import numpy as np

from offload_compiler import ir
from offload_compiler.frontend import arrays, classes, fitting, loops
from offload_compiler.frontend.blame import Misuse
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds import lists
from offload_compiler.frontend.list_types import List, known_items
from offload_compiler.frontend.merge import choose, is_same, present
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Elementwise,
    Formula,
    Number,
    Range,
    Refusal,
    Selection,
    Static,
    Struct,
    View,
    as_tuple,
    boolean,
    describe,
    dtype_of,
    integer,
    is_sequence,
    scalar,
    shape_of,
    unusable,
)
from offload_compiler.ir.types import CONSTANT, INT, PRIVATE

SHORT_AXIS = 16
"""Code is specialised on an argument's extent of up to this, if an expression runs along it."""
MOST_COMPUTED_AT_ONCE = 256

Indices = Sequence[ir.Value]
Array = View | Elementwise
_AWKWARD = {"awkward": True}
_Placed = dict[tuple[int, ...], AnyValue]


def is_array(value: AnyValue) -> bool:
    return bool(shape_of(value)) or isinstance(value, Selection)


def holds_records(value: AnyValue) -> TypeGuard[View]:
    return isinstance(value, View) and bool(value.shape and value.dtype.names)


def dtype(array: Array) -> np.dtype[Any]:
    return array.dtype if isinstance(array, View) else array.kind.dtype


def with_mark(kind: np.dtype[Any], is_awkward: bool) -> np.dtype[Any]:
    """See `awkward_rules`."""
    if kind.names or kind.subdtype:
        return kind
    return np.dtype(kind.str, metadata=_AWKWARD) if is_awkward else np.dtype(kind.str)


def is_awkward(value: AnyValue) -> bool:
    return isinstance(value, Array) and dtype(value).metadata == _AWKWARD


def promoted(*kinds: Any) -> np.dtype[Any]:
    try:
        return np.result_type(*kinds)
    except (TypeError, OverflowError):
        named = " and ".join(sorted({str(np.result_type(kind)) for kind in kinds}))
        raise Misuse(f"no dtype holds {named}", "convert them with .astype()") from None


def stored(frame: Frame, number: AnyValue, kind: np.dtype[Any]) -> AnyValue:
    """A number of the user's, as an array of this dtype would hold it."""
    with fitting.storing(frame, number):
        return arrays.convert(frame, number, kind)


def size(frame: Frame, shape: Indices) -> ir.Value:
    return functools.reduce(functools.partial(frame.builder.op, "mul"), shape or [integer(1)])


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


def dense_strides(frame: Frame, shape: Indices, itemsize: int) -> tuple[ir.Value, ...]:
    strides: list[ir.Value] = [integer(itemsize)]
    for extent in shape[:0:-1]:
        strides.insert(0, frame.builder.op("mul", strides[0], extent))
    return tuple(strides)


def _no_room(room: int) -> str:
    return (
        f"an array whose size depends on the data holds at most {room:,} elements; "
        "for more, make it with np.empty() at its greatest size, and use a slice of it"
    )


def empty(frame: Frame, shape: Indices, kind: np.dtype[Any]) -> View:
    frame.want_constants(*shape)
    if (sizes := known_sizes(shape)) is not None:
        if min(sizes, default=0) < 0:
            raise Misuse(f"an array cannot have the shape {tuple(sizes)}")
        try:
            return arrays.allocate(frame, sizes, kind)
        except Refusal as too_large:
            raise Misuse(too_large.problem, too_large.cure) from None
    room = min(frame.unit.room, max(arrays.LARGEST_STORAGE[PRIVATE] // kind.itemsize, 1))
    op, too_many = frame.builder.op, integer(room + 1)
    count: ir.Value = integer(1)
    for extent in shape:
        is_negative = op("lt", extent, integer(0))
        frame.fail_if(is_negative, "ValueError", "an array cannot have an extent of ", extent)
        count = op("min", op("mul", count, op("min", extent, too_many)), too_many)  # so none wraps
    frame.fail_if(op("eq", count, too_many), "ValueError", _no_room(room))
    strides = dense_strides(frame, shape, kind.itemsize)
    return replace(arrays.allocate(frame, [room], kind), shape=tuple(shape), strides=strides)


def over(
    frame: Frame,
    shape: Indices,
    state: AnyValue,
    step: Callable[[AnyValue, Indices], AnyValue],
    outer: Indices = (),
) -> AnyValue:
    """Folds over the indices of a shape, in C's order."""
    if not shape:
        return step(state, outer)

    def inner(now: AnyValue, index: AnyValue) -> AnyValue:
        return over(frame, shape[1:], now, step, [*outer, scalar(index, "")])

    return loops.fold(frame, loops.counted(shape[0], lambda at: at), state, inner)


def for_each(frame: Frame, shape: Indices, act: Callable[[Indices], None]) -> None:
    def step(state: AnyValue, indices: Indices) -> AnyValue:
        act(indices)
        return state

    over(frame, shape, NONE, step)


def element(frame: Frame, value: AnyValue, indices: Indices) -> AnyValue:
    """With broadcasting. The indices must be in bounds."""
    if not (shape := shape_of(value)):
        return value
    pairs = zip(shape, indices[len(indices) - len(shape) :], strict=True)
    own = [integer(0) if _is_one(extent) else index for extent, index in pairs]
    if isinstance(value, Elementwise):
        with frame.unnoted():
            return value.kind.element(frame, own, *value.items[1:])
    assert isinstance(value, View)
    with frame.unchecked():
        return (arrays.subview if value.dtype.names else arrays.load)(frame, value, own)


def _is_one(extent: ir.Value) -> bool:
    return isinstance(extent, ir.Const) and extent.value == 1


def views_in(value: AnyValue, is_regular: bool = True) -> Iterator[tuple[View, bool]]:
    """What it reads, and whether each element only reads its own place in that."""
    if isinstance(value, View):
        yield value, is_regular
    elif isinstance(value, Elementwise):
        for operand in value.items[1:]:
            yield from views_in(operand, is_regular and value.kind.is_regular)


def check_current(frame: Frame, value: AnyValue) -> None:
    parts = value.items if isinstance(value, Selection) else [value]
    written = [each for p in parts if isinstance(p, Elementwise) for each in p.kind.writes]
    frame.unit.expression_uses += bool(written)
    if any(frame.unit.writes[space] != count for space, count in written):
        raise Refusal(
            "this array expression has no memory, and what it reads may have been written since",
            "use it before any store, or write it again here, or loop over its indices",
            about=value,
        )


def defer(
    frame: Frame,
    shape: Indices,
    formula: Callable[..., AnyValue],
    *operands: AnyValue,
    is_regular: bool = False,
) -> Elementwise:
    """The array whose elements are `formula(frame, indices, *operands)`."""
    with frame.dry_run(), frame.unnoted():
        result = dtype_of(formula(frame, [ir.Value(INT) for _ in shape], *operands))
    spaces = {view.base.type for operand in operands for view, _ in views_in(operand)} - {CONSTANT}
    writes = tuple((space, frame.unit.writes[space]) for space in sorted(spaces, key=repr))

    def typed(frame: Frame, *arguments: Any) -> AnyValue:
        return arrays.convert(frame, formula(frame, *arguments), result)

    kind = with_mark(result, any(map(is_awkward, operands)))
    return Elementwise(Formula(typed, kind, writes, is_regular), (as_tuple(*shape), *operands))


def is_small(frame: Frame, shape: Indices) -> bool:
    frame.want_constants(*shape, up_to=SHORT_AXIS)
    sizes = known_sizes(shape)
    return sizes is not None and math.prod(sizes) <= MOST_COMPUTED_AT_ONCE


def generate(
    frame: Frame, shape: Indices, formula: Callable[..., AnyValue], *operands: AnyValue
) -> Array:
    return computed_if_small(frame, defer(frame, shape, formula, *operands))


def computed_if_small(frame: Frame, array: Elementwise) -> Array:
    return copy(frame, array) if is_small(frame, shape_of(array)) else until_needed(frame, array)


def until_needed(frame: Frame, array: Elementwise) -> Array:
    """It has no memory, unless an earlier translation found that it needs some."""
    if (place := frame.place()) not in frame.unit.with_memory:
        return replace(array, kind=array.kind._replace(place=place))
    try:
        return copy(frame, array)
    except Refusal as refusal:
        raise Misuse(
            f"this expression needs memory for how it is used later, and {refusal.problem}",
            "reduce it before any store, or assign it to a slice of an argument",
        ) from None


def selected(frame: Frame, mask: AnyValue, array: Array) -> AnyValue:
    """The elements where the mask holds: a Selection, unless it was found to need memory."""
    if (place := frame.place()) not in frame.unit.with_memory:
        return Selection(items=(mask, array), place=place)
    room = min(math.prod(known_sizes(shape_of(array)) or [frame.unit.room]), frame.unit.room)
    return gathered(frame, functools.partial(fold_selected, frame, mask, array), dtype(array), room)


def fold_selected(
    frame: Frame, mask: AnyValue | None, array: Array, state: AnyValue, step: loops.Step
) -> AnyValue:
    def visit(now: AnyValue, at: Indices) -> AnyValue:
        is_kept = boolean(True) if mask is None else truth(frame, element(frame, mask, at))
        return choose(frame, is_kept, lambda: step(now, element(frame, array, at)), lambda: now)

    return over(frame, shape_of(array), state, visit)


def gathered(
    frame: Frame,
    fold: Callable[[AnyValue, loops.Step], AnyValue],
    kind: np.dtype[Any],
    room: int,
) -> View:
    """A new array of the numbers that a loop gives."""
    op, made = frame.builder.op, arrays.allocate(frame, [room], kind)

    def keep(state: AnyValue, number: AnyValue) -> AnyValue:
        count = scalar(state, "")
        frame.fail_if(op("ge", count, integer(room)), "ValueError", _no_room(frame.unit.room))
        arrays.initialise(frame, made, [count], number)
        return op("add", count, integer(1))

    return replace(made, shape=(scalar(fold(integer(0), keep), ""),))


def filled(frame: Frame, shape: Indices, value: AnyValue, kind: np.dtype[Any]) -> View:
    """A new private array, with a value that is broadcast over it."""
    made = empty(frame, shape, kind)
    for_each(frame, shape, lambda at: arrays.initialise(frame, made, at, element(frame, value, at)))
    return made


def copy(frame: Frame, array: Array, kind: np.dtype[Any] | None = None) -> View:
    return filled(frame, shape_of(array), array, dtype(array) if kind is None else kind)


def in_memory(frame: Frame, array: Array) -> View:
    return array if isinstance(array, View) else copy(frame, array)


def own_memory(frame: Frame, array: Array) -> View:
    """For changing it, or taking a view of it."""
    if not isinstance(array, View):
        raise Refusal(
            "this array expression has no memory, so it cannot be changed or sliced",
            "call its .copy(), or assign it to a slice of an argument or of np.empty()",
            about=array,
        )
    return array


def as_array(frame: Frame, value: AnyValue, kind: np.dtype[Any] | None = None) -> Array:
    """An array as it is, or a new one of nested sequences. `kind` is only for those."""
    check_current(frame, value)
    if isinstance(value, View | Elementwise) and shape_of(value) and not dtype(value).names:
        return value
    if isinstance(value, Range):
        return as_array(frame, frame.call_unnoted(np.arange, *value.items, dtype=Static(kind)))
    if not is_sequence(value):
        raise unusable(value, f"this takes an array of numbers, not {describe(value)}")
    if isinstance(value, List) and known_items(value) is None:
        return _of_list(frame, value, kind)
    sizes, items = _flatten(frame, value)
    made = arrays.allocate(frame, sizes, _holding(items) if kind is None else kind)
    _put_all(frame, made, [], items)
    return made


def at_least_1d(frame: Frame, value: AnyValue) -> Array:
    return as_array(frame, as_tuple(value) if isinstance(value, Number) else value)


def shape_as_array(frame: Frame, value: AnyValue) -> Indices:
    """Empty for what NumPy makes an array with no axes of."""
    if isinstance(value, Struct) and is_sequence(value):
        return [*map(integer, _flatten(frame, value)[0])]
    if isinstance(value, Selection):
        raise unusable(value, "a selection by a mask has no shape until it is copied")
    is_listed = is_sequence(value) or isinstance(value, Range)
    return shape_of(as_array(frame, value) if is_listed else value)


def _of_list(frame: Frame, rows: List, kind: np.dtype[Any] | None) -> Array:
    count = lists.length(frame, rows)
    row = functools.partial(lists.get_item, frame, rows, is_in_range=True)
    with frame.dry_run():
        sizes, items = _flatten(frame, row(integer(0)))
    made = empty(frame, [count, *map(integer, sizes)], _holding(items) if kind is None else kind)
    with frame.unchecked():
        for_each(frame, [count], lambda at: _put_all(frame, made, at, _flatten(frame, row(*at))[1]))
    return made


def _holding(items: _Placed) -> np.dtype[Any]:
    kinds = [dtype(item) if isinstance(item, Array) else dtype_of(item) for item in items.values()]
    return with_mark(promoted(*kinds), False) if kinds else np.dtype(float)


def _put_all(frame: Frame, made: View, outer: Indices, items: _Placed) -> None:
    def put(place: tuple[int, ...], item: AnyValue, rest: Indices) -> None:
        at = [*outer, *map(integer, place), *rest]
        number = element(frame, item, rest)
        if made.dtype.kind == "b" and isinstance(number, Number):
            number = truth(frame, number)
        with fitting.storing(frame, item):
            arrays.initialise(frame, made, at, number)

    for place, item in items.items():
        for_each(frame, shape_of(item), functools.partial(put, place, item))


def _flatten(frame: Frame, value: AnyValue) -> tuple[list[int], _Placed]:
    """The shape of nested sequences, and the number or the array at each place."""
    if isinstance(value := present(frame, value), Range):
        value = as_array(frame, value)
    if not (isinstance(value := lists.as_it_is_now(frame, value), Struct) and is_sequence(value)):
        check_current(frame, value)
        return sizes_of(frame, shape_of(value)), {(): value}
    classes.refuse_own(frame, value.kind, "__len__", "__getitem__", cure="pass a tuple")
    rows = [_flatten(frame, item) for item in classes.items_of(frame, value)]
    if any(sizes != rows[0][0] for sizes, _ in rows):
        raise Misuse("these rows differ in length, so they make no array")
    items = {(n, *place): item for n, (_, row) in enumerate(rows) for place, item in row.items()}
    return [len(rows), *(rows[0][0] if rows else ())], items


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
    frame.fail_if(frame.builder.op("ne", first, second), "ValueError", *message, cure)
    return second if isinstance(second, ir.Const) else first


def broadcast(frame: Frame, *shapes: Indices) -> list[ir.Value]:
    result: list[ir.Value] = []
    for axis in range(-max(map(len, shapes)), 0):
        extents = [s[axis] for s in shapes if len(s) >= -axis and not _is_one(s[axis])]
        result.append(
            functools.reduce(functools.partial(require_equal, frame), extents or [integer(1)])
        )
    return result


def apply(frame: Frame, function: Callable[..., AnyValue], *values: AnyValue) -> AnyValue:
    """`function(frame, *numbers)` for each element."""

    def formula(frame: Frame, indices: Indices, *operands: AnyValue) -> AnyValue:
        return function(frame, *(element(frame, each, indices) for each in operands))

    if masks := [value.items[0] for value in values if isinstance(value, Selection)]:
        # Never computed at once, since it may fail on the elements that are not selected.
        whole = [_unselected(frame, value, masks[0], values) for value in values]
        return selected(frame, masks[0], defer(frame, shape_of(masks[0]), formula, *whole))
    operands = [operand(frame, value) for value in values]
    shape = broadcast(frame, *map(shape_of, operands))
    return computed_if_small(frame, defer(frame, shape, formula, *operands, is_regular=True))


def _unselected(
    frame: Frame, value: AnyValue, mask: AnyValue, among: Sequence[AnyValue]
) -> AnyValue:
    if isinstance(value, Number):
        return value
    if not (isinstance(value, Selection) and value.items[0] is mask):
        raise Refusal(
            "a selection by a mask combines only with numbers",
            "combine the arrays first, and select from the result",
            about=as_tuple(*(each for each in among if isinstance(each, Selection))),
        )
    check_current(frame, value)
    return value.items[1]
