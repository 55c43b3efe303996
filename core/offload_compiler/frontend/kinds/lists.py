"""Lists. One is like a tuple, until the kernel is seen to change it.

Then the translation starts again. If only its numbers are assigned, the place that makes the list
makes a private array, of the form that all its values merge to. Otherwise see `growing`.
"""

import operator
from collections.abc import Hashable, Mapping, Sequence
from contextlib import nullcontext
from typing import ClassVar

from offload.errors import did_you_mean
from offload_compiler import ir
from offload_compiler.frontend import arrays, dispatch, loops, members
from offload_compiler.frontend.convert import truth
from offload_compiler.frontend.frame import Frame, Handler, Unreachable
from offload_compiler.frontend.kinds import growing, tuples
from offload_compiler.frontend.kinds.protocol import Keywords, Kind
from offload_compiler.frontend.list_items import List, is_list
from offload_compiler.frontend.merge import (
    arrived,
    common_form,
    is_real,
    is_same,
    lifted,
    lifted_by_item,
    not_none,
    present,
    widen_lists,
)
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    Form,
    GrowingList,
    Iteration,
    Key,
    Maybe,
    MutableList,
    Refusal,
    Slice,
    Static,
    Struct,
    boolean,
    constant_integer,
    describe,
    integer,
    is_none,
    leaves,
    rebuild,
    shape_of,
)
from offload_compiler.ir.types import plain
from offload_compiler.stdlib import sequences


def site_of(frame: Frame, *which: object) -> Hashable:
    """`which` tells apart the lists that one expression makes."""
    return frame.place(), frame.field, *which


def make(frame: Frame, items: Sequence[AnyValue], *which: object) -> AnyValue:
    site = site_of(frame, *which)
    if (grown := growing.make(frame, items, site)) is not None:
        return grown
    if known := frame.unit.list_types.get(site, ()):
        items = [not_none(frame, item) for item in items]
    form = common_form(frame, [*known, *items]) if known and all(map(is_real, items)) else None
    if form is None or not items:
        return Struct(list, tuple(items), site)
    columns = (arrays.allocate(frame, [len(items)], leaf.type.dtype) for leaf in leaves(form.like))
    made = MutableList(form, tuple(columns), site)

    def put(_: AnyValue, index: AnyValue, number: AnyValue = items[0]) -> AnyValue:
        for column, part in zip(made.items, _parts(frame, form, number), strict=True):
            arrays.initialise(frame, column, [index], part)
        return NONE

    if all(_are_same(item, items[0]) for item in items):
        loops.fold(frame, loops.counted(integer(len(items)), lambda at: at), NONE, put)
    else:
        for index, number in enumerate(items):
            put(NONE, integer(index), number)
    return made


def _are_same(first: AnyValue, second: AnyValue) -> bool:
    return Form(first) == Form(second) and all(map(is_same, leaves(first), leaves(second)))


def _parts(frame: Frame, form: Form, number: AnyValue) -> list[ir.Value]:
    """What goes into each column."""
    pairs = zip(leaves(lifted(frame, [form.like, number])[1]), leaves(form.like), strict=True)
    return [frame.builder.cast(arrived(frame, v, to.type), plain(to.type)) for v, to in pairs]


def gathered(frame: Frame, fold: loops.Fold) -> AnyValue:
    """Of a length that is known only at run time."""
    return growing.gathered(frame, fold, site_of(frame, "gathered"))


def _access(
    frame: Frame, name: str, holder: MutableList, index: AnyValue, parts: Sequence[ir.Value] = ()
) -> list[ir.Value]:
    """Of each column. The first checks the index."""
    at, found = arrays.as_index(frame, index), list[ir.Value]()
    for n, column in enumerate(holder.items):
        with frame.unchecked() if n else nullcontext():
            found += arrays.access(frame, name, column, [at], parts[n : n + 1])
    return found


def get_item(frame: Frame, holder: MutableList | GrowingList, index: AnyValue) -> AnyValue:
    if isinstance(holder, GrowingList):
        return growing.get_item(frame, holder, index)
    loaded, like = _access(frame, "load", holder, index), holder.kind.like
    pairs = zip(loaded, leaves(like), strict=True)
    return rebuild(like, (frame.builder.cast(part, leaf.type) for part, leaf in pairs))


def as_it_is_now(frame: Frame, value: AnyValue) -> AnyValue:
    """A mutable list's items, as a list that nothing changes. Any other value as it is."""
    if isinstance(value, GrowingList):
        raise Refusal(
            "this needs a length that is known at compile time, and the list's is not",
            "loop over the list, or index it",
        )
    if not isinstance(value, MutableList):
        return value
    length = constant_integer(value.items[0].shape[0], "the length of a list")
    return Struct(list, tuple(get_item(frame, value, integer(index)) for index in range(length)))


def set_item(frame: Frame, holder: List, keys: Sequence[Key], value: AnyValue) -> None:
    if len(keys) != 1 or isinstance(index := keys[0], Slice):
        raise Refusal("a list's items are assigned one at a time in a kernel", "write a loop")
    if isinstance(holder, Struct) and holder.site is not None and not holder.items:
        frame.fail_if(boolean(True), "IndexError", "there are no items to assign")
        raise Unreachable
    number = value.items[1] if isinstance(value, Maybe) else value
    if is_real(number) and not isinstance(holder, GrowingList):
        form = holder.kind if isinstance(holder, MutableList) else None
        if form is None or common_form(frame, [form.like, number]) != form:
            widen_lists(frame, [holder], number)
        else:
            assert isinstance(holder, MutableList)
            parts = _parts(frame, form, not_none(frame, value))
            _access(frame, "store", holder, index, parts)
            return
    growing.set_item(frame, holder, index, value)


def _on_lists_of_any_length(
    frame: Frame, name: str, left: AnyValue, right: AnyValue
) -> AnyValue | None:
    is_growing = isinstance(left, GrowingList) or isinstance(right, GrowingList)
    if name == "add" and is_growing and is_list(left) and is_list(right):
        return frame.call_unnoted(sequences.joined, left, right)
    is_count = isinstance(right, ir.Value) and right.type.is_integer
    if name == "mul" and is_list(left) and is_count:
        frame.want_constants(*leaves(right))
        if is_growing or not isinstance(right, ir.Const):
            return frame.call_unnoted(sequences.repeated, left, right)
    return None


def not_in_place(name: str, left: AnyValue, right: AnyValue) -> Refusal:
    symbol = dispatch.SYMBOLS[name]
    return Refusal(
        f"{describe(left)} has no {symbol}= with {describe(right)} in a kernel",
        f"make a new one, as in a = a {symbol} b",
    )


def _pop(frame: Frame, holder: List, index: AnyValue | None = None, /) -> AnyValue:
    if index is None:
        return growing.pop(frame, holder)
    return tuples.in_python(sequences.pop)(frame, holder, index)


class Lists(Kind[List], of=[list, MutableList, GrowingList]):
    methods: ClassVar[Mapping[str, Handler]] = {
        **{name: tuples.in_python(each) for name, each in sequences.OF_LISTS.items()},
        "append": growing.append,
        "pop": _pop,
        "clear": growing.clear,
    }

    def python_class(self, value: List) -> type:
        return list

    def truth(self, frame: Frame, value: List) -> ir.Value:
        return truth(frame, self.length(frame, value))

    def length(self, frame: Frame, value: List) -> ir.Value:
        if isinstance(value, GrowingList):
            return growing.length(frame, value)
        return (
            value.items[0].shape[0] if isinstance(value, MutableList) else integer(len(value.items))
        )

    def call_method(
        self, frame: Frame, value: List, name: str, args: Sequence[AnyValue], kwargs: Keywords
    ) -> AnyValue:
        if name == "sort" and "key" in kwargs:
            frame.note(receiver=value)
            return frame.call_for_the_user(sequences.sort, value, *args, **kwargs)
        if name not in self.methods:
            raise Refusal(f"a list has no {name}()", did_you_mean(name, self.methods))
        return super().call_method(frame, value, name, args, kwargs)

    def get_item(self, frame: Frame, value: List, keys: Sequence[Key]) -> AnyValue:
        if not isinstance(key := tuples.one_key(keys), Slice):
            if isinstance(value, Struct):
                return tuples.item_at(frame, value.items, key, "list")
            return get_item(frame, value, key)
        is_known = all(bound is None or isinstance(bound, ir.Const) for bound in key)
        if isinstance(value, GrowingList) or not is_known:
            span = arrays.resolve_slice(frame, key, self.length(frame, value))
            return frame.call_unnoted(sequences.part, value, *span)
        return make(frame, tuples.sliced(self.unpack(frame, value, None), key))

    def set_item(self, frame: Frame, value: List, keys: Sequence[Key], new: AnyValue) -> None:
        set_item(frame, value, keys, new)

    def delete_item(self, frame: Frame, value: List, keys: Sequence[Key]) -> None:
        if len(keys) != 1 or isinstance(index := keys[0], Slice):
            return super().delete_item(frame, value, keys)
        frame.call_unnoted(sequences.pop, value, arrays.as_index(frame, index))
        return None

    def contains(self, frame: Frame, value: List, item: AnyValue) -> ir.Value:
        if isinstance(value, GrowingList):
            return truth(frame, frame.call_unnoted(sequences.contains, value, item))
        return tuples.has_among(frame, self.unpack(frame, value, None), item)

    def iterate(self, frame: Frame, value: List) -> Iteration:
        if isinstance(value, GrowingList):
            return growing.iteration(frame, value)
        return members.by_index(frame, value)

    def has_fixed_items(self, value: List) -> bool:
        return not isinstance(value, GrowingList)

    def unpack(self, frame: Frame, value: List, count: int | None) -> Sequence[AnyValue]:
        if isinstance(value, GrowingList) and count is not None:
            return members.unpack_by_index(frame, value, count)
        now = as_it_is_now(frame, value)
        assert isinstance(now, Struct)
        return now.items

    def snapshot(self, frame: Frame, value: List) -> AnyValue:
        if isinstance(value, GrowingList):
            return frame.call_unnoted(sequences.copy, value)
        return as_it_is_now(frame, value)

    def binary(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        if name == "mul" and is_list(right):
            left, right = right, left
        if (
            grown := _on_lists_of_any_length(frame, name, left, right := present(frame, right))
        ) is not None:
            return grown
        left, right = as_it_is_now(frame, left), as_it_is_now(frame, right)
        if not (isinstance(left, Struct) and left.kind is list):
            return None
        items = tuples.joined_or_repeated(frame, name, left, right)
        return None if items is None else make(frame, items)

    def in_place(self, frame: Frame, name: str, left: List, right: AnyValue) -> AnyValue:
        if name != "add" or shape_of(right):
            raise not_in_place(name, left, right)
        frame.call_unnoted(sequences.extend, left, not_none(frame, right))
        return left

    def compare(self, frame: Frame, name: str, left: AnyValue, right: AnyValue) -> AnyValue | None:
        if not (is_list(left) and is_list(right)):
            are_unlike = all(
                is_list(v) or isinstance(v, Struct) or is_none(v) for v in (left, right)
            )
            return boolean(name == "ne") if are_unlike and name in ("eq", "ne") else None
        if GrowingList in (type(left), type(right)):
            test = Static(getattr(operator, name))
            return frame.call_unnoted(sequences.compare, left, right, test)
        return tuples.compare_items(
            frame, name, *(self.unpack(frame, v, None) for v in (left, right))
        )

    def lifted(self, frame: Frame, values: Sequence[AnyValue]) -> Sequence[AnyValue] | None:
        return lifted_by_item(frame, values) if isinstance(values[0], Struct) else None
