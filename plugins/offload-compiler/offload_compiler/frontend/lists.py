"""Lists. One is like a tuple, until the kernel is seen to change it.

Then the translation starts again. If only its numbers are assigned, the place that makes the list
makes a private array, of the type that all its values merge to. Otherwise see `growing`.
"""

from collections.abc import Hashable, Sequence

from offload_compiler import ir
from offload_compiler.frontend import arrays, growing, loops
from offload_compiler.frontend.convert import adopt
from offload_compiler.frontend.frame import Frame, Handler, Unreachable
from offload_compiler.frontend.list_items import List
from offload_compiler.frontend.merge import common_type, is_same, present, widen_lists
from offload_compiler.frontend.values import (
    NONE,
    AnyValue,
    GrowingList,
    Maybe,
    MutableList,
    Refusal,
    Struct,
    boolean,
    constant_integer,
    integer,
)


def site_of(frame: Frame, *which: object) -> Hashable:
    """`which` tells apart the lists that one expression makes."""
    return frame.place(), frame.field, *which


def make(frame: Frame, items: Sequence[AnyValue], *which: object) -> AnyValue:
    site = site_of(frame, *which)
    if (grown := growing.make(frame, items, site)) is not None:
        return grown
    if known := frame.unit.list_types.get(site):
        items = [present(frame, item) for item in items]
    numbers = [item for item in items if isinstance(item, ir.Value)]
    type = known and common_type(known, *(number.type for number in numbers))
    if type is None or not items or len(numbers) < len(items):
        return Struct(list, tuple(items), site)
    made = MutableList(type, (arrays.allocate(frame, [len(items)], type.dtype),), site)

    def put(_: AnyValue, index: AnyValue, value: ir.Value = numbers[0]) -> AnyValue:
        arrays.initialise(frame, made.items[0], [index], adopt(frame, value, type))
        return NONE

    if all(is_same(number, numbers[0]) for number in numbers):
        loops.fold(frame, loops.counted(integer(len(items)), lambda at: at), NONE, put)
    else:
        for index, number in enumerate(numbers):
            put(NONE, integer(index), number)
    return made


def gathered(frame: Frame, fold: loops.Fold) -> AnyValue:
    """Of a length that is known only at run time."""
    return growing.gathered(frame, fold, site_of(frame, "gathered"))


def get_item(frame: Frame, holder: MutableList | GrowingList, index: AnyValue) -> AnyValue:
    if isinstance(holder, GrowingList):
        return growing.get_item(frame, holder, index)
    (item,) = arrays.access(frame, "load", holder.items[0], [arrays.as_index(frame, index)])
    return frame.builder.cast(item, holder.kind)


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


def set_item(frame: Frame, holder: List, keys: Sequence[arrays.Key], value: AnyValue) -> None:
    if len(keys) != 1 or isinstance(index := keys[0], arrays.Slice):
        raise Refusal("a list's items are assigned one at a time in a kernel", "write a loop")
    if isinstance(holder, Struct) and holder.site is not None and not holder.items:
        frame.fail_if(boolean(True), "IndexError", "there are no items to assign")
        raise Unreachable
    number = value.items[1] if isinstance(value, Maybe) else value
    if isinstance(number, ir.Value) and not isinstance(holder, GrowingList):
        widen_lists(frame, [holder], number.type)
        if isinstance(holder, MutableList) and common_type(holder.kind, number.type) is holder.kind:
            present(frame, value)
            stored = frame.builder.cast(
                adopt(frame, number, holder.kind), ir.types.plain(holder.kind)
            )
            arrays.access(
                frame, "store", holder.items[0], [arrays.as_index(frame, index)], [stored]
            )
            return
    growing.set_item(frame, holder, index, value)


METHODS: dict[str, Handler] = {"append": growing.append, "pop": growing.pop, "clear": growing.clear}
"""The others are written with these, in the kernel language. Here `pop` takes no index."""
