"""Lists whose length changes. With no heap, each has its room set aside when it is made.

A list is a count, and a private array for each leaf in which its items may differ. The leaves that
they share, such as the address of the array whose rows they are, travel beside those.
"""

from collections.abc import Hashable, Sequence
from dataclasses import replace

from offload_compiler import ir
from offload_compiler.api.classes import is_mutable_class
from offload_compiler.frontend import arrays, list_items, loops
from offload_compiler.frontend.frame import Frame, Unreachable
from offload_compiler.frontend.merge import arrived, common_types, is_same, lifted, present
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Column,
    Complex,
    Composite,
    Form,
    GrowingList,
    Iteration,
    Jagged,
    Maybe,
    Member,
    Mixed,
    Refusal,
    Struct,
    Time,
    View,
    as_tuple,
    composites,
    describe,
    dtype_of,
    generalised,
    integer,
    is_fixed,
    leaves,
    rebuild,
    skeleton,
    transform,
)
from offload_compiler.ir.types import I16, INT, plain

_ZERO, _ONE = integer(0), integer(1)
CANNOT_HOLD = (
    "a list that changes holds items of one kind: numbers, tuples and unchanged lists of them, or "
    "rows or records of one argument; for other arrays or lists, fill the rows of np.empty() and "
    "keep a count"
)


def _is_plain(item: AnyValue) -> bool:
    """Whether it is all in its leaves, and no part of it is changed in place."""
    return all(
        isinstance(part, Complex | Time | Member | Mixed | Maybe | Jagged | Column)
        or (isinstance(part, Struct) and not is_mutable_class(part.kind))
        for part in composites(item)
    )


def _read_only(part: Composite) -> AnyValue:
    """A list among the items is stored as a copy, which only shows if one of the two is changed."""
    return replace(part, site=None) if isinstance(part, Struct) else part


def _common_form(frame: Frame, items: Sequence[AnyValue]) -> AnyValue | None:
    """Its fixed leaves are the same in all the items."""
    if not all(map(_is_plain, items)):
        return None
    items = [transform(generalised(item), _read_only) for item in lifted(frame, items)]
    if (types := common_types(items)) is None:
        return None
    parts = [
        first if is_fixed(first) and all(is_same(first, v) for v in rest) else ir.Value(type)
        for type, (first, *rest) in zip(types, zip(*map(leaves, items), strict=True), strict=True)
    ]
    if any(part.type.is_pointer and not is_fixed(part) for part in parts):
        return None
    return rebuild(items[0], iter(parts))


def empty(frame: Frame, like: AnyValue, site: Hashable, at_first: int = 0) -> GrowingList:
    """With no site, its items are converted to their given type, as in Numba's typed lists."""
    count = arrays.allocate(frame, [1], INT.dtype)
    arrays.initialise(frame, count, [_ZERO], _ZERO)
    slots = (
        leaf
        if is_fixed(leaf)
        else arrays.allocate(frame, [frame.unit.room + at_first], leaf.type.dtype)
        for leaf in leaves(like)
    )
    return GrowingList(Form(like), (count, *slots), site)


def chains(frame: Frame) -> AnyValue:
    """Empty, for the keys of a set or a dict. See `library.hashing`."""
    return as_tuple(*(empty(frame, ir.Value(I16), site=None) for _ in range(2)))


def make(frame: Frame, items: Sequence[AnyValue], site: Hashable) -> GrowingList | None:
    """None unless the list was found to grow, and its items are of one kind."""
    samples = list_items.noted(frame, site)
    if not samples or (like := _common_form(frame, [*samples, *items])) is None:
        return None
    made, writes = empty(frame, like, site, len(items)), frame.unit.writes.copy()
    for at, item in enumerate(items):
        _store(frame, made, _columns(made), integer(at), item)
    _set_length(frame, made, integer(len(items)))
    frame.unit.writes = writes  # nothing else has seen it
    return made


def gathered(frame: Frame, fold: loops.Fold, site: Hashable) -> AnyValue:
    """A new list of the items that a loop gives."""
    made = make(frame, [], site) or Struct(list, (), site)
    fold(NONE, lambda _, item: append(frame, made, item))
    return made


def _counter(holder: GrowingList) -> View:
    count = holder.items[0]
    assert isinstance(count, View)
    return count


def length(frame: Frame, holder: GrowingList) -> ir.Value:
    (count,) = arrays.access(frame, "load", _counter(holder), [_ZERO], is_in_bounds=True)
    return frame.builder.cast(count, INT)


def _set_length(frame: Frame, holder: GrowingList, count: ir.Value) -> None:
    stored = frame.builder.cast(count, plain(INT))
    arrays.access(frame, "store", _counter(holder), [_ZERO], [stored], is_in_bounds=True)


def _columns(holder: GrowingList, count: ir.Value | None = None) -> list[View]:
    """As long as the count, or else as the room."""
    found = [slot for slot in holder.items[1:] if isinstance(slot, View)]
    return found if count is None else [replace(view, shape=(count,)) for view in found]


def numbers(frame: Frame, holder: GrowingList) -> View | None:
    """If its items are real numbers, the very memory that holds them now."""
    is_real = isinstance(holder.kind.like, ir.Value)
    return _columns(holder, length(frame, holder))[0] if is_real else None


def get_item(frame: Frame, holder: GrowingList, index: AnyValue) -> AnyValue:
    op, at, count = frame.builder.op, arrays.as_index(frame, index), length(frame, holder)
    if frame.checked and not _columns(holder):
        is_outside = op("or", op("lt", at, op("neg", count)), op("ge", at, count))
        frame.fail_if(is_outside, "IndexError", "index ", at, " is out of range for the list")

    def load(column: View, type: ir.Type) -> ir.Value:
        (leaf,) = arrays.access(frame, "load", replace(column, shape=(count,)), [at])
        return frame.builder.cast(leaf, type)

    return holder.item(load)


def _fitted(frame: Frame, holder: GrowingList, item: AnyValue) -> list[ir.Value] | None:
    """What goes into each column, if the item is of the list's kind."""
    like = holder.kind.like
    if holder.site is None and not isinstance(item := present(frame, item), ir.Value):
        item = arrays.convert(frame, item, dtype_of(like))
    form, item = lifted(frame, [like, item]) if holder.site is not None else (like, item)
    types = [leaf.type for leaf in leaves(like)]
    if not skeleton(like) == skeleton(form) == skeleton(item):
        return None
    if holder.site is not None and common_types([like, item]) != types:
        return None
    found = []
    for slot, leaf, type in zip(holder.items[1:], leaves(item), types, strict=True):
        if isinstance(slot, View):
            found.append(frame.builder.cast(arrived(frame, leaf, type), plain(type)))
        elif not (isinstance(slot, ir.Value) and is_same(slot, leaf)):
            return None
    return found


def _cannot_put(frame: Frame, holder: list_items.List, item: AnyValue) -> Refusal:
    if isinstance(holder, Struct) and holder.site is None:
        return captured()
    list_items.let_grow(frame, [holder], item)
    return Refusal(f"cannot put {describe(item)} in this list", CANNOT_HOLD)


def captured() -> Refusal:
    return Refusal(
        "a kernel cannot change a list that is captured, passed to it, or kept in one that grows",
        "copy it with list() first",
    )


def _store(
    frame: Frame, holder: GrowingList, columns: Sequence[View], at: ir.Value, item: AnyValue
) -> None:
    if (parts := _fitted(frame, holder, item)) is None:
        raise _cannot_put(frame, holder, item)
    for column, part in zip(columns, parts, strict=True):
        arrays.access(frame, "store", column, [at], [part])


def set_item(frame: Frame, holder: list_items.List, index: AnyValue, item: AnyValue) -> None:
    if not isinstance(holder, GrowingList):
        raise _cannot_put(frame, holder, item)
    columns = _columns(holder, length(frame, holder))
    _store(frame, holder, columns, arrays.as_index(frame, index), item)


def append(frame: Frame, holder: list_items.List, item: AnyValue, /) -> AnyValue:
    if not isinstance(holder, GrowingList):
        raise _cannot_put(frame, holder, item)
    count, columns = length(frame, holder), _columns(holder)
    for (room,) in (column.shape for column in columns[:1]):
        problem = ("a list, a set or a dict has room for ", room, " items in a kernel")
        cure = "; for more, fill np.empty() or an argument, and keep a count"
        frame.fail_if(frame.builder.op("ge", count, room), "ValueError", *problem, cure)
    with frame.unchecked():
        _store(frame, holder, columns, count, item)
    _set_length(frame, holder, frame.builder.op("add", count, _ONE))
    return NONE


def _able_to_shrink(frame: Frame, holder: list_items.List) -> GrowingList | None:
    """None if it is empty, and nothing has been seen to fill it."""
    if isinstance(holder, GrowingList):
        return holder
    if holder.site is None:
        raise captured()
    list_items.let_grow(frame, [holder])
    if holder.items:
        raise Refusal(f"the length of {describe(holder)} like this cannot change", CANNOT_HOLD)
    return None


def pop(frame: Frame, holder: list_items.List, /) -> AnyValue:
    op, growing = frame.builder.op, _able_to_shrink(frame, holder)
    last = op("sub", length(frame, growing) if growing else _ZERO, _ONE)
    frame.fail_if(op("lt", last, _ZERO), "IndexError", "pop from an empty list")
    if growing is None:
        raise Unreachable
    with frame.unchecked():
        item = get_item(frame, growing, last)
    _set_length(frame, growing, last)
    return item


def clear(frame: Frame, holder: list_items.List, /) -> AnyValue:
    if (growing := _able_to_shrink(frame, holder)) is not None:
        _set_length(frame, growing, _ZERO)
    return NONE


def iteration(frame: Frame, holder: GrowingList) -> Iteration:
    """As in Python, it sees what the loop adds or removes."""

    def item(at: ir.Value) -> AnyValue:
        with frame.unchecked():
            return get_item(frame, holder, at)

    return loops.counted(
        length(frame, holder), item, lambda at: frame.builder.op("lt", at, length(frame, holder))
    )
