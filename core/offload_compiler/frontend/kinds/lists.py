"""Lists. One is like a tuple until the kernel changes it, and from then on it is read from memory.

`list_types` follows that, `list_items` finds the form of the items, and `list_memory` stores them.
"""

import operator
from collections.abc import Hashable, Mapping, Sequence
from contextlib import suppress
from dataclasses import replace
from typing import ClassVar, TypeGuard

from offload.errors import did_you_mean
from offload_compiler import ir
from offload_compiler.frontend import arrays, dispatch, loops, members, mixed
from offload_compiler.frontend.convert import adopt, truth
from offload_compiler.frontend.frame import Frame, Handler, Unreachable
from offload_compiler.frontend.kinds import list_items, list_memory, tuples
from offload_compiler.frontend.kinds.protocol import Keywords, Kind, kind_of
from offload_compiler.frontend.list_types import List, ListType, is_list, known_items
from offload_compiler.frontend.loops import SHORT, Fold, Generator, counted
from offload_compiler.frontend.merge import common_types, lifted, not_none, present
from offload_compiler.frontend.refusals import Refusal, as_dtype, dtype_of, scalar
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Composite,
    Form,
    Iteration,
    Key,
    Slice,
    Static,
    Struct,
    as_tuple,
    boolean,
    composites,
    generalised,
    integer,
    is_none,
    leaves,
    rebuild,
    shape_of,
    transform,
)
from offload_compiler.ir.types import GLOBAL, INT, WEAK_BOOL
from offload_compiler.stdlib import sequences

MOST_UNROLLED = 128
"""A longer list is filled by a loop."""
_ZERO, _ONE = integer(0), integer(1)


def make(frame: Frame, items: Sequence[AnyValue], which: Hashable = "") -> List:
    """`which` tells apart the lists that one expression makes."""
    items = [_as_item(frame, item) for item in items]
    made = _unmade(frame, list_items.new_type(frame, which), items)
    list_memory.create(frame, made, integer(len(items)), items)
    return made


def _unmade(frame: Frame, type: ListType, items: Sequence[AnyValue]) -> List:
    is_uniform = len(items) > MOST_UNROLLED and all(item is items[0] for item in items)
    list_items.start_with(frame, type, items[:1] if is_uniform else items)
    if is_uniform:
        list_items.put_in_memory(frame, type)
    has_items = not (is_uniform or type.root.is_changed)
    length = _ZERO if type.root.is_resized else integer(len(items))
    return List(type, (ir.Value(GLOBAL), length, *(items if has_items else ())), has_items)


def of_dtype(frame: Frame, dtype: AnyValue) -> AnyValue:
    """A sample, for `empty`."""
    return generalised(arrays.convert(frame, _ZERO, as_dtype(dtype)))


def empty(frame: Frame, which: Hashable, like: AnyValue | None = None) -> List:
    """One that is about to grow. If `like` is given, its items are converted to that."""
    type = list_items.new_type(frame, which, None if like is None else Form(like))
    list_items.let_change(frame, type, is_resized=True)
    list_items.admit(frame, type, [like] if like else [])
    list_memory.create(frame, made := _unmade(frame, type, ()), _ZERO)
    return made


def _of_captured(frame: Frame, captured: Struct) -> List:
    """It is made only where its address is computed."""
    (type := list_items.new_type(frame, "captured")).is_captured = True
    items = [_as_item(frame, item, is_deferred=True) for item in captured.items]
    made = _unmade(frame, type, items)

    def address() -> ir.Value:
        own = replace(made, items=(ir.Value(GLOBAL), *made.items[1:]))
        parts = [rebuild(item, map(mixed.computed, leaves(item))) for item in items]
        list_memory.create(frame, own, integer(len(items)), parts)
        return own.address

    return replace(made, items=(mixed.Deferred(GLOBAL, address), *made.items[1:]))


def _as_item(frame: Frame, item: AnyValue, *, is_deferred: bool = False) -> AnyValue:
    """With a list of the kernel's own for each that is captured, so that the two can meet."""

    def is_captured(part: Composite) -> TypeGuard[Struct]:
        return isinstance(part, Struct) and part.kind is list

    if not any(map(is_captured, composites(item))):
        return item
    item = transform(item, lambda v: _of_captured(frame, v) if is_captured(v) else v)
    return item if is_deferred else rebuild(item, map(mixed.computed, leaves(item)))


def _converted(frame: Frame, item: AnyValue, like: AnyValue) -> AnyValue:
    if isinstance(like, Struct):
        pairs = zip(members.unpack(frame, item), like.items, strict=True)
        return as_tuple(*(_converted(frame, *pair) for pair in pairs))
    if isinstance(item := present(frame, item), ir.Value) and isinstance(like, ir.Value):
        return adopt(frame, item, like.type)
    return arrays.convert(frame, item, dtype_of(like))


def admitted(frame: Frame, holder: List, item: AnyValue) -> AnyValue:
    if (form := holder.kind.declared) is not None:
        return _converted(frame, item, form.like)
    list_items.admit(frame, holder.kind, [item := _as_item(frame, item)])
    return item


def gathered(frame: Frame, fold: Fold) -> List:
    """Of the items that a loop gives."""
    made = empty(frame, "gathered")
    fold(NONE, lambda _, item: append(frame, made, item))
    return made


class _Irregular(Exception):
    """The loop does not give one item for each of a number of rounds that is known ahead."""


def _filled(frame: Frame, iteration: Iteration) -> List:
    op, count = frame.builder.op, loops.length(frame, iteration)
    list_items.put_in_memory(frame, type := list_items.new_type(frame, "filled"))
    frame.want_constants(count, up_to=SHORT)
    list_memory.create(frame, made := List(type, (ir.Value(GLOBAL), count), False), count)

    def put(state: AnyValue, position: AnyValue) -> AnyValue:
        at = scalar(position, "")
        counter = op("add", iteration.start, op("mul", at, iteration.step))
        if (iteration.holds and iteration.holds(counter)) or isinstance(
            item := iteration.item(counter), Iteration
        ):
            raise _Irregular
        list_memory.store(frame, made, at, admitted(frame, made, item), is_in_range=True)
        return state

    loops.fold(frame, counted(count, lambda at: at), NONE, put)
    return made


def of_generator(frame: Frame, generator: Generator) -> List:
    """In the cheapest way that its length allows."""
    start, variables = frame.builder.checkpoint(), dict(frame.variables)
    with suppress(Refusal):  # of its length: what an element refuses is a CompileError by now
        return make(frame, generator.items(MOST_UNROLLED))
    frame.builder.roll_back(start)
    if (iteration := generator.iteration()) is not None:
        with suppress(_Irregular):
            return _filled(frame, iteration)
        frame.builder.roll_back(start)
        frame.variables = variables
    return gathered(frame, generator.fold)


def of(frame: Frame, values: AnyValue) -> List:
    """`list(values)`."""
    if isinstance(values, Static) and isinstance(values.item, Generator):
        return of_generator(frame, values.item)
    kind = kind_of(values)
    if kind.has_fixed_items(values) or (iteration := kind.iterate(frame, values)) is None:
        return make(frame, members.unpack(frame, values))
    return of_generator(frame, loops.Items(frame, iteration._replace(holds=None)))


def length(frame: Frame, holder: List | Struct) -> ir.Value:
    if isinstance(holder, Struct):
        return integer(len(holder.items))
    if (type := holder.kind.root).is_resized and type.item is not None:
        return list_memory.length(frame, holder)
    return _ZERO if type.used().is_resized else holder.first_length


def get_item(
    frame: Frame, holder: List | Struct, index: AnyValue, *, is_in_range: bool = False
) -> AnyValue:
    if isinstance(index, ir.Value) and index.type is WEAK_BOOL:
        index = frame.builder.cast(index, INT)
    at, items = arrays.as_index(frame, index), known_items(holder)
    if isinstance(at, ir.Const) and items is not None and not -len(items) <= at.value < len(items):
        problem = f"index {at.value} is out of range for a list of {len(items)}"
        frame.fail_if(boolean(True), "IndexError", problem)
        raise Unreachable
    if isinstance(holder, List):
        is_long = items is not None and len(items) > SHORT and not isinstance(at, ir.Const)
        if items is None or (is_long and not all(isinstance(v, ir.Const) for v in items)):
            list_items.put_in_memory(frame, holder.kind)
            return list_memory.load(frame, holder, at, is_in_range=is_in_range)
    return tuples.item_at(frame, items or (), at, "list")


def as_it_is_now(frame: Frame, value: AnyValue) -> AnyValue:
    """A list's items, as a Struct. Any other value as it is."""
    if not isinstance(value, List):
        return value
    if (items := known_items(value)) is None:
        frame.want_constants(count := length(frame, value))
        if not isinstance(count, ir.Const):
            raise Refusal(
                "this needs a length that is known at compile time, and the list's is not",
                "loop over the list, or index it",
            )
        positions = map(integer, range(count.value))
        items = tuple(get_item(frame, value, at, is_in_range=True) for at in positions)
    return Struct(list, items)


def changing(frame: Frame, holder: List | Struct, *, is_resized: bool) -> List:
    if isinstance(holder, Struct):
        raise list_items.cannot_change()
    list_items.let_change(frame, holder.kind, is_resized=is_resized)
    return holder


def set_item(
    frame: Frame,
    holder: List | Struct,
    index: AnyValue,
    item: AnyValue,
    *,
    is_in_range: bool = False,
) -> None:
    holder, at = changing(frame, holder, is_resized=False), arrays.as_index(frame, index)
    list_memory.store(frame, holder, at, admitted(frame, holder, item), is_in_range=is_in_range)


def append(frame: Frame, holder: List | Struct, item: AnyValue, /) -> AnyValue:
    holder = changing(frame, holder, is_resized=True)
    list_memory.append(frame, holder, admitted(frame, holder, item))
    return NONE


def _pop(frame: Frame, holder: List | Struct, index: AnyValue | None = None, /) -> AnyValue:
    op, holder = frame.builder.op, changing(frame, holder, is_resized=True)
    if index is not None:
        return tuples.in_python(sequences.pop)(frame, holder, index)
    last = op("sub", length(frame, holder), _ONE)
    frame.fail_if(op("lt", last, _ZERO), "IndexError", "pop from an empty list")
    item = list_memory.load(frame, holder, last, is_in_range=True)
    list_memory.shorten(frame, holder, last)
    return item


def shorten(frame: Frame, holder: List | Struct, count: AnyValue, /) -> AnyValue:
    list_memory.shorten(frame, changing(frame, holder, is_resized=True), scalar(count, ""))
    return NONE


def _repeated(frame: Frame, holder: List | Struct, times: AnyValue) -> AnyValue | None:
    if not (isinstance(times, ir.Value) and times.type.is_integer):
        return None
    items, count = known_items(holder), arrays.as_index(frame, times)
    if (
        items is not None
        and isinstance(count, ir.Const)
        and len(items) * count.value <= MOST_UNROLLED
    ):
        return make(frame, items * max(count.value, 0) if items else ())
    if items is not None and len(items) == 1:
        return _filled(frame, counted(count, lambda _: items[0]))
    return frame.call_unnoted(sequences.repeated, holder, count)


class Lists(Kind[List | Struct], of=[list, List]):
    holds_lists = True
    methods: ClassVar[Mapping[str, Handler]] = {
        **{name: tuples.in_python(each) for name, each in sequences.OF_LISTS.items()},
        "append": append,
        "pop": _pop,
        "clear": lambda frame, holder, /: shorten(frame, holder, _ZERO),
    }

    def python_class(self, value: List | Struct) -> type:
        return list

    def truth(self, frame: Frame, value: List | Struct) -> ir.Value:
        return truth(frame, length(frame, value))

    def hash(self, frame: Frame, value: List | Struct) -> ir.Value:
        frame.fail_if(
            boolean(True), "TypeError", "a list cannot be a key, or in a set; make it a tuple"
        )
        raise Unreachable

    def length(self, frame: Frame, value: List | Struct) -> ir.Value:
        return length(frame, value)

    def call_method(
        self,
        frame: Frame,
        value: List | Struct,
        name: str,
        args: Sequence[AnyValue],
        kwargs: Keywords,
    ) -> AnyValue:
        if name == "sort" and "key" in kwargs:
            frame.note(receiver=value)
            return frame.call_for_the_user(sequences.sort, value, *args, **kwargs)
        if name not in self.methods:
            raise Refusal(f"a list has no {name}()", did_you_mean(name, self.methods))
        return super().call_method(frame, value, name, args, kwargs)

    def get_item(self, frame: Frame, value: List | Struct, keys: Sequence[Key]) -> AnyValue:
        if not isinstance(key := tuples.one_key(keys), Slice):
            return get_item(frame, value, key)
        is_known = all(bound is None or isinstance(bound, ir.Const) for bound in key)
        if is_known and (items := known_items(value)) is not None:
            return make(frame, tuples.sliced(items, key))
        return frame.call_unnoted(sequences.part, value, *self._span(frame, value, key))

    def set_item(
        self, frame: Frame, value: List | Struct, keys: Sequence[Key], new: AnyValue
    ) -> None:
        if isinstance(key := tuples.one_key(keys), Slice):
            frame.call_unnoted(sequences.set_part, value, *self._span(frame, value, key), new)
        else:
            set_item(frame, value, key, new)

    def delete_item(self, frame: Frame, value: List | Struct, keys: Sequence[Key]) -> None:
        if isinstance(key := tuples.one_key(keys), Slice):
            frame.call_unnoted(sequences.delete_part, value, *self._span(frame, value, key))
        else:
            frame.call_unnoted(sequences.pop, value, arrays.as_index(frame, key))

    def _span(self, frame: Frame, value: List | Struct, key: Slice) -> Sequence[ir.Value]:
        return arrays.resolve_slice(frame, key, length(frame, value))

    def contains(self, frame: Frame, value: List | Struct, item: AnyValue) -> ir.Value:
        if (items := known_items(value)) is not None:
            return tuples.has_among(frame, items, item)
        return truth(frame, frame.call_unnoted(sequences.contains, value, item))

    def iterate(self, frame: Frame, value: List | Struct) -> Iteration:
        """As in Python, it sees what the loop adds or removes."""

        def holds(at: ir.Value) -> ir.Value | None:
            count = length(frame, value)
            is_resized = isinstance(value, List) and value.kind.root.is_resized
            return frame.builder.op("lt", at, count) if is_resized else None

        return counted(
            length(frame, value), lambda at: get_item(frame, value, at, is_in_range=True), holds
        )

    def has_fixed_items(self, value: List | Struct) -> bool:
        return known_items(value) is not None

    def unpack(self, frame: Frame, value: List | Struct, count: int | None) -> Sequence[AnyValue]:
        if count is not None and not known_items(value):
            return members.unpack_by_index(frame, value, count)
        now = as_it_is_now(frame, value)
        assert isinstance(now, Struct)
        return now.items

    def snapshot(self, frame: Frame, value: List | Struct) -> AnyValue:
        return of(frame, value)

    def binary(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        if name == "mul" and is_list(right):
            left, right = right, left
        if name == "mul" and is_list(left):
            return _repeated(frame, left, present(frame, right))
        if not (name == "add" and is_list(left) and is_list(right)):
            return None
        first, second = known_items(left), known_items(right)
        if first is None or second is None:
            return frame.call_unnoted(sequences.joined, left, right)
        return make(frame, first + second)

    def in_place(self, frame: Frame, name: str, left: List | Struct, right: AnyValue) -> AnyValue:
        if name != "add" or shape_of(right):
            raise dispatch.not_in_place(name, left, right)
        frame.call_unnoted(sequences.extend, left, not_none(frame, right))
        return left

    def compare(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        if not (is_list(left) and is_list(right)):
            are_unlike = all(isinstance(v, List | Struct) or is_none(v) for v in (left, right))
            return boolean(name == "ne") if are_unlike and name in ("eq", "ne") else None
        first, second = known_items(left), known_items(right)
        if first is None or second is None:
            return frame.call_unnoted(
                sequences.compare, left, right, Static(getattr(operator, name))
            )
        return tuples.compare_items(frame, name, first, second)

    def lifted(self, frame: Frame, values: Sequence[AnyValue]) -> Sequence[AnyValue] | None:
        if len(given := [value for value in values if is_list(value)]) < len(values):
            return None
        if (
            all(isinstance(value, Struct) for value in given)
            and (found := _by_item(frame, [v.items for v in given])) is not None
        ):
            return [Struct(list, items) for items in found]
        holders = [v if isinstance(v, List) else _of_captured(frame, v) for v in given]
        if len({holder.kind.declared for holder in holders}) > 1:
            return None
        list_items.unite(frame, (holder.kind for holder in holders))
        if (
            all(map(_may_keep_its_items, holders))
            and (found := _by_item(frame, [v.first_items for v in holders])) is not None
        ):
            pairs = zip(holders, found, strict=True)
            return [replace(holder, items=(*holder.items[:2], *items)) for holder, items in pairs]
        list_items.put_in_memory(frame, holders[0].kind)
        return [List(holder.kind, holder.items[:2], False) for holder in holders]


def _may_keep_its_items(holder: List) -> bool:
    """Not a link of a chain, which would be one longer in each round of a loop."""
    inner = (part for part in composites(as_tuple(*holder.first_items)) if isinstance(part, List))
    return holder.has_items and all(part.kind.root is not holder.kind.root for part in inner)


def _by_item(
    frame: Frame, rows: Sequence[tuple[AnyValue, ...]]
) -> list[tuple[AnyValue, ...]] | None:
    """None unless they can merge item by item."""
    if len(set(map(len, rows))) > 1:
        return None
    columns = [lifted(frame, column) for column in zip(*rows, strict=True)]
    if any(common_types(column) is None for column in columns):
        return None
    return [tuple(column[n] for column in columns) for n in range(len(rows))]
