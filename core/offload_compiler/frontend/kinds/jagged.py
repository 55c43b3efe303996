"""The lists, records and missing values of a jagged array, read from its flat columns in place.

A list is its length, its start and its layout. Its ends are checked against the layout when it is
made, so reading its items needs no further check.
"""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from offload.errors import did_you_mean
from offload_compiler import ir
from offload_compiler.api import layouts
from offload_compiler.frontend import arrays, members
from offload_compiler.frontend.frame import Frame
from offload_compiler.frontend.kinds import array
from offload_compiler.frontend.kinds.protocol import Kind, kind_of
from offload_compiler.frontend.merge import choose
from offload_compiler.frontend.ndarrays import expressions as nd
from offload_compiler.frontend.ndarrays import sweeps
from offload_compiler.frontend.ndarrays.indexing import checked_index
from offload_compiler.frontend.refusals import Refusal, scalar
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Column,
    Composite,
    Iteration,
    Jagged,
    Key,
    Maybe,
    Slice,
    Static,
    Struct,
    View,
    as_tuple,
    boolean,
    integer,
    leaves,
)
from offload_compiler.ir.types import INT, U64

_LIST, _RECORD = "a jagged list", "a record of a jagged array"
_ZERO = integer(0)
_OPTIONS = (layouts.IndexedOrNone, layouts.Masked)


def whole(builder: ir.Builder, layout: AnyValue) -> AnyValue:
    return _list(builder, _count(builder, layout), _ZERO, layout)


def lengths(value: AnyValue) -> tuple[ir.Value, ...]:
    """That of a list. Empty for any other value."""
    is_list = isinstance(value, Jagged) and value.kind == _LIST
    return (leaves(value)[0],) if is_list else ()


def _parts(value: AnyValue) -> tuple[ir.Value, AnyValue]:
    """Where a list or a record starts, and its layout."""
    assert isinstance(value, Composite)
    return scalar(value.items[-2], ""), value.items[-1]


def _count(builder: ir.Builder, layout: AnyValue) -> ir.Value:
    """Known not to be negative."""
    first = layout.items[0] if isinstance(layout, Struct) else layout
    return (
        first.shape[0] if isinstance(first, View) else builder.op("max", scalar(first, ""), _ZERO)
    )


def _beneath(layout: AnyValue, *kinds: type) -> AnyValue:
    while isinstance(layout, Struct) and layout.kind in kinds:
        layout = layout.items[-1]
    return layout


def _list(builder: ir.Builder, length: ir.Value, start: ir.Value, layout: AnyValue) -> AnyValue:
    """One of numbers is an array."""
    if isinstance(layout, View):
        offset = builder.op("add", layout.offset, builder.op("mul", start, layout.strides[0]))
        dtype, shape = nd.with_mark(layout.dtype, True), (length, *layout.shape[1:])
        return replace(layout, dtype=dtype, offset=offset, shape=shape)
    items = (as_tuple(length), start, layout)
    if isinstance(numbers := _beneath(layout, layouts.Indexed), View) and len(numbers.shape) == 1:
        return Column(_LIST, items)
    return Jagged(_LIST, items)


def _index(frame: Frame, indices: AnyValue, at: ir.Value) -> ir.Value:
    return frame.builder.cast(scalar(_item(frame, indices, at), ""), INT)


def _require(frame: Frame, is_outside: ir.Value) -> None:
    if frame.checked:
        problem = "the jagged array points outside its own data; see ak.validity_error"
        frame.fail_if(is_outside, "IndexError", problem)


def _item(frame: Frame, layout: AnyValue, at: ir.Value) -> AnyValue:
    """`at` must be in bounds."""
    op = frame.builder.op
    if isinstance(layout, View):
        if len(layout.shape) == 1:
            # On a GPU, a work-item that fails a check goes on to its group's next barrier.
            return arrays.load(frame, layout, [at], is_in_bounds=frame.unit.grid.group is None)
        return arrays.subview(frame, layout, [at])
    assert isinstance(layout, Struct)
    first, content = layout.items[0], layout.items[-1]
    match layout.kind:
        case layouts.Records:
            return Jagged(_RECORD, (at, layout))
        case layouts.Lists | layouts.ListsWithin:
            start, stop = (_index(frame, ends, at) for ends in layout.items[:2])
            ends = [
                frame.builder.cast(end, U64)
                for end in (start, stop, _count(frame.builder, content))
            ]
            is_outside = op("or", op("gt", *ends[:2]), op("gt", *ends[1:]))
            if layout.kind is layouts.Lists:
                is_outside = op("and", is_outside, op("ne", start, stop))
            _require(frame, is_outside)
            # An empty list may lie anywhere. Moving it inside gives both ends a known range.
            start, stop = (frame.builder.cast(op("min", end, ends[2]), INT) for end in ends[:2])
            return _list(frame.builder, op("sub", stop, start), start, content)
        case layouts.EqualLists:
            size = scalar(layout.items[1], "")
            return _list(frame.builder, size, op("mul", at, size), content)
        case layouts.Indexed:
            return _indexed(frame, content, _index(frame, first, at))
        case layouts.IndexedOrNone:
            index = _index(frame, first, at)
            is_present = op("ge", index, _ZERO)
            return choose(frame, is_present, lambda: _indexed(frame, content, index), lambda: NONE)
        case layouts.Masked:
            is_present = _is_valid(frame, layout, at)
            return choose(frame, is_present, lambda: _item(frame, content, at), lambda: NONE)
    raise _unreadable(layout)


def _unreadable(layout: Struct) -> Refusal:
    what = layout.items[1]
    assert isinstance(what, Static)
    return Refusal(f"a kernel cannot read {what.item}", "convert that field to numbers first")


def _indexed(frame: Frame, content: AnyValue, index: ir.Value) -> AnyValue:
    op = frame.builder.op
    _require(
        frame, op("or", op("lt", index, _ZERO), op("ge", index, _count(frame.builder, content)))
    )
    return _item(frame, content, index)


def _is_valid(frame: Frame, layout: Struct, at: ir.Value) -> ir.Value:
    op, (_, mask, valid_when, order, _) = frame.builder.op, layout.items
    assert isinstance(order, Static)
    if order.item == "bytes":
        bit = _index(frame, mask, at)
    else:
        place = op("xor", op("and", at, integer(7)), integer(7 * (order.item == "big")))
        byte = _index(frame, mask, op("shr", at, integer(3)))
        bit = op("and", op("shr", byte, place), integer(1))
    return op("eq", op("ne", bit, _ZERO), scalar(valid_when, ""))


def _projected(layout: AnyValue, name: str) -> AnyValue:
    """With its records replaced by one of their fields."""
    if not isinstance(layout, Struct):
        raise Refusal(f"these are numbers, which have no field {name!r}")
    if layout.kind is layouts.Opaque:
        raise _unreadable(layout)
    if layout.kind is not layouts.Records:
        return replace(layout, items=(*layout.items[:-1], _projected(layout.items[-1], name)))
    _, names, contents = layout.items
    assert isinstance(names, Struct)
    assert isinstance(contents, Struct)
    known = [each.item for each in names.items if isinstance(each, Static)]
    if name not in known:
        raise Refusal(f"the record has no field {name!r}", did_you_mean(name, known))
    return contents.items[known.index(name)]


def field(frame: Frame, value: AnyValue, name: str) -> AnyValue:
    start, layout = _parts(value)
    if length := lengths(value):
        return _list(frame.builder, length[0], start, _projected(layout, name))
    return _item(frame, _projected(layout, name), start)


def get_item(frame: Frame, value: AnyValue, keys: Sequence[Key]) -> AnyValue:
    if len(keys) != 1:
        raise Refusal("a jagged array takes one index at a time in a kernel", "write a[i][j]")
    op, key, (start, layout) = frame.builder.op, keys[0], _parts(value)
    if isinstance(key, Static) and isinstance(key.item, str):
        return field(frame, value, key.item)
    if not (length := lengths(value)):
        raise Refusal("a record's fields go by name", 'write record.pt or record["pt"]')
    if isinstance(key, Slice) and key.step is None:
        first, count, _ = arrays.resolve_slice(frame, key, length[0])
        return _list(frame.builder, count, op("add", start, first), layout)
    if not isinstance(key, ir.Value):
        raise Refusal(
            "a jagged list takes an integer, a field's name, or a slice with no step",
            "select from one field, as in jets.pt[jets.eta > 0], or write a loop",
        )
    return _item(frame, layout, op("add", start, checked_index(frame, key, length[0])))


def iteration(frame: Frame, value: AnyValue) -> Iteration:
    start, layout = _parts(value)
    stop = frame.builder.op("add", start, *lengths(value))
    return Iteration(start, stop, integer(1), lambda at: _item(frame, layout, at))


def without_none(frame: Frame, value: AnyValue) -> AnyValue:
    """A list of numbers of which some are missing, as Awkward's reductions take it."""
    if not (isinstance(value, Jagged) and lengths(value)):
        return value
    start, layout = _parts(value)
    numbers = _beneath(layout, layouts.Indexed, *_OPTIONS)
    if not (isinstance(numbers, View) and len(numbers.shape) == 1):
        return value

    def candidate(at: sweeps.Indices) -> sweeps.Candidate:
        item = _item(frame, layout, frame.builder.op("add", start, at[0]))
        is_present, number = item.items if isinstance(item, Maybe) else (boolean(True), item)
        return is_present, lambda: number

    return sweeps.filtered(frame, lengths(value), candidate, nd.with_mark(numbers.dtype, True))


def gathered(frame: Frame, value: AnyValue) -> AnyValue:
    """An array, if it is a list of numbers that lie apart."""
    return nd.as_array(frame, value) if isinstance(value, Column) else value


class Jaggeds(Kind[Jagged], of=[Jagged]):
    def get_attribute(self, frame: Frame, value: Jagged, name: str) -> AnyValue:
        return field(frame, value, name)

    def length(self, frame: Frame, value: Jagged) -> ir.Value:
        return lengths(value)[0] if lengths(value) else super().length(frame, value)

    def get_item(self, frame: Frame, value: Jagged, keys: Sequence[Key]) -> AnyValue:
        return get_item(frame, value, keys)

    def iterate(self, frame: Frame, value: Jagged) -> Iteration | None:
        return iteration(frame, value) if lengths(value) else None

    def unpack(self, frame: Frame, value: Jagged, count: int | None) -> Sequence[AnyValue]:
        if not lengths(value):
            return super().unpack(frame, value, count)
        if count is None:
            (count,) = nd.sizes_of(frame, lengths(value))
        return members.unpack_by_index(frame, value, count)


class Columns(array.Operands[Jagged], Jaggeds, of=[Column]):
    """It is gathered for all that a list cannot do."""

    def python_class(self, value: Jagged) -> type:
        return np.ndarray

    def get_attribute(self, frame: Frame, value: Jagged, name: str) -> AnyValue:
        return members.get_attribute(frame, gathered(frame, value), name)

    def get_item(self, frame: Frame, value: Jagged, keys: Sequence[Key]) -> AnyValue:
        match keys:
            case [ir.Value() | Slice(step=None)]:
                return get_item(frame, value, keys)
        return members.get_item(frame, gathered(frame, value), keys)

    def contains(self, frame: Frame, value: Jagged, item: AnyValue) -> ir.Value:
        numbers = gathered(frame, value)
        return kind_of(numbers).contains(frame, numbers, item)
